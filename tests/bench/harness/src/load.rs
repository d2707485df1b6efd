//! Puts wrk's load on servers, which take turns.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use mcp_sansio_testkit::wire::HttpRequest;

use crate::Options;
use crate::client::{Client, ID, call, call_in, hello, many};
use crate::servers::{Server, number_after, output};
use crate::table::median;

const CONNECTIONS: usize = 64;

/// Calls for one server, and what each must get.
pub struct Load<'a> {
    pub server: &'a Server,
    pub requests: Vec<HttpRequest>,
    pub connections: usize,
    /// The result's text.
    pub text: &'a str,
    /// The progress events before it. If there are any, figures are for one event.
    pub events: usize,
}

/// Times are in seconds.
pub struct Figures {
    pub cpu: f64,
    pub rate: f64,
    pub p99: f64,
    /// The distance from the cheapest round to the dearest, as a share of `cpu`.
    pub spread: f64,
}

impl<'a> Load<'a> {
    pub fn echo(server: &'a Server) -> Self {
        let requests = vec![call("echo", hello())];
        Self { server, requests, connections: CONNECTIONS, text: "hello", events: 0 }
    }

    /// There are as many sessions as connections.
    pub fn echo_in_sessions(server: &'a Server) -> Result<Self> {
        let mut client = Client::connect(server)?;
        let requests = many(CONNECTIONS, || Ok(call_in(&client.open_session()?, "echo", hello())))?;
        Ok(Self { requests, ..Self::echo(server) })
    }

    fn warm_up(&self, options: &Options) -> Result<()> {
        Client::connect(self.server)?.expect_text(&self.requests[0], self.text)?;
        self.run(options, 1).map(drop)
    }

    fn run(&self, options: &Options, seconds: u32) -> Result<Figures> {
        let file = options.ours.join(format!("requests-{}", std::process::id()));
        let requests: Vec<Vec<u8>> = self.requests.iter().map(HttpRequest::to_bytes).collect();
        fs::write(&file, requests.join(&b'\x0c'))?;
        let ending = format!("{}\"", &self.text[self.text.len().saturating_sub(16)..]);
        let mut wrk = Command::new("taskset");
        wrk.args([
            "-c",
            "1",
            "wrk",
            "-t1",
            "--timeout",
            "30",
            "-s",
            "tests/bench/harness/src/load.lua",
        ]);
        wrk.args([format!("-c{}", self.connections), format!("-d{seconds}")]);
        wrk.arg(format!("http://{}/mcp", self.server.address)).arg("--").arg(&file);
        wrk.args([ID.to_string(), ending, self.events.to_string()]);

        let before = self.server.cpu()?;
        let report = output(&mut wrk)?;
        let cpu = self.server.cpu()? - before;
        fs::remove_file(file)?;
        let (calls, failed) = (number_after(&report, "calls=")?, number_after(&report, "failed=")?);
        ensure!(calls > 0.0 && failed == 0.0, "{failed} of {calls} calls got no real result");
        let operations = calls * self.events.max(1) as f64;
        Ok(Figures {
            cpu: cpu / operations,
            rate: operations / number_after(&report, "micros=")? * 1e6,
            p99: number_after(&report, "p99=")? / 1e6,
            spread: 0.0,
        })
    }
}

/// The medians for each load. Taking turns spreads the machine's moods over all of them.
pub fn alternate(options: &Options, loads: &[Load<'_>]) -> Result<Vec<Figures>> {
    let name = |load: &Load<'_>| format!("with {}", load.server.kind);
    loads.iter().try_for_each(|load| load.warm_up(options).with_context(|| name(load)))?;
    let mut rounds: Vec<Vec<Figures>> = loads.iter().map(|_| Vec::new()).collect();
    for _ in 0..options.rounds {
        for (load, rounds) in loads.iter().zip(&mut rounds) {
            rounds.push(load.run(options, options.seconds).with_context(|| name(load))?);
        }
    }
    let medians = |rounds: &Vec<Figures>| {
        let costs = || rounds.iter().map(|it| it.cpu);
        Figures {
            cpu: median(costs()),
            rate: median(rounds.iter().map(|it| it.rate)),
            p99: median(rounds.iter().map(|it| it.p99)),
            spread: (costs().fold(0.0, f64::max) - costs().fold(f64::MAX, f64::min))
                / median(costs()),
        }
    };
    Ok(rounds.iter().map(medians).collect())
}
