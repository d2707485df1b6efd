//! The server of one trial, alone or with Valkey and a second replica.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::shapes::Shape;
use crate::Options;
use crate::client::Client;
use crate::servers::{Kind, Server, Setup, output, start_valkey};

const MIB: f64 = 1048576.0;
/// A replica is taken for dead after 3 s of silence.
const SILENCE: Duration = Duration::from_millis(3500);

/// What a server counts.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub memory: f64,
    pub connections: f64,
}

pub struct Site {
    pub server: Server,
    other: Option<Server>,
    valkey: Option<Server>,
}

impl Site {
    pub fn start(options: &Options, kind: Kind, shape: &Shape, has_valkey: bool) -> Result<Self> {
        let valkey = has_valkey.then(|| start_valkey(kind, &["env"])).transpose()?;
        let mut wrapper = format!("env MCP_STATE_KEY={}", "7".repeat(64));
        if let Some(valkey) = &valkey {
            wrapper += &format!(" MCP_VALKEY_URL=redis://{}", valkey.address);
        }
        // The cap stands for a small container. The server fits its limits to it, and aborts past it.
        if shape.memory_mib <= 256 && !has_valkey {
            wrapper += " prlimit --data=536870912";
        }
        if let Some(descriptors) = shape.descriptors {
            wrapper += &format!(" prlimit --nofile={descriptors}");
        }
        let flags = format!(
            "--memory-mib {} --max-connections {} --token greedy=greedy --token modest=modest \
             --resource http://localhost/mcp",
            shape.memory_mib, shape.connections
        );
        let [wrapper, flags] = [&wrapper, &flags].map(|it| Vec::from_iter(it.split(' ')));
        let setup = Setup { wrapper: &wrapper, threads: 2, flags: &flags, ..Setup::SESSIONS };
        let server = kind.start(options, setup)?;
        let other = has_valkey.then(|| kind.start(options, setup)).transpose()?;
        let site = Self { server, other, valkey };
        site.wait_until_joined()?;
        Ok(site)
    }

    /// The second replica, or else the only server.
    pub fn other(&self) -> &Server {
        self.other.as_ref().unwrap_or(&self.server)
    }

    /// Closes every connection to Valkey, if there is one.
    pub fn cut_valkey(&self) -> Result<()> {
        let Some(valkey) = &self.valkey else { return Ok(()) };
        for kind in ["normal", "pubsub"] {
            let port = valkey.address.port().to_string();
            output(Command::new("valkey-cli").args(["-p", &port, "client", "kill", "type", kind]))?;
        }
        Ok(())
    }

    pub fn wait_until_joined(&self) -> Result<()> {
        for server in self.other.iter().flat_map(|other| [&self.server, other]) {
            Client::connect_as(server, "modest")?.wait_for_stat("peers", 1)?;
        }
        Ok(())
    }

    /// The sum of docs/configuration.md, for the `most` that a server has counted. It is stricter than
    /// the docs for that memory and for a connection on axum, so that a trial fails before a container would.
    pub fn allowed_memory(&self, shape: &Shape, most: Counts) -> f64 {
        // The count can pass the limit. Below the limit, the sum must hold for the count too.
        let memory = most.memory.min(shape.memory_mib as f64 * MIB);
        let each = if self.server.kind == Kind::Axum { 32.0 } else { 10.0 } * 1024.0;
        let base = if self.valkey.is_some() { 128.0 } else { 64.0 } * MIB;
        let checks = if shape.is_validated { 21.0 * 4.0 * MIB } else { 0.0 };
        1.5 * memory + base + checks + most.connections * each
    }

    pub fn length_of(&self, shape: &Shape) -> Duration {
        if shape.outlasts_heartbeats && self.valkey.is_some() { SILENCE } else { shape.length }
    }

    /// The server, and then the second replica if there is one.
    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        [&self.server].into_iter().chain(&self.other)
    }
}
