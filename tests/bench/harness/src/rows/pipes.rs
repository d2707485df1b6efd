//! Small calls over stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::Options;
use crate::servers::{Kind, Server, Setup};
use crate::table::{self, paired, time};
use crate::turns::{Contender, SERVER_CORE, Series, Turn, alternate, on_core};

/// Calls that are written at once. Two such batches are under way, and both fit into a pipe.
const BATCH: u64 = 64;

struct Client {
    server: Server,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    sent: u64,
}

/// Its turn is one start, and the cost of that is the time to the reply to `initialize`.
struct Start<'a> {
    options: &'a Options,
    kind: Kind,
}

pub fn measure(options: &Options) -> Result<()> {
    let usual = [Kind::Tokio, Kind::Smol, Kind::Blocking, Kind::Rmcp];
    let kinds = options.choose(&usual, |kind| usual.contains(&kind))?;
    let start = |kind: &Kind| Client::start(options, *kind, Setup::PINNED.wrapper);
    let calls = alternate(options, || kinds.iter().map(start).collect())?;
    let starts = starts(options, &kinds)?;
    let peer = kinds.iter().position(|kind| kind.is_peer());
    let row = |(at, kind): (usize, &Kind)| {
        vec![
            kind.to_string(),
            time(calls[at].cost()),
            paired(peer.map(|peer| &calls[peer]), Some(&calls[at])),
            format!("{:.0}", calls[at].rate()),
            time(starts[at].cost()),
            paired(Some(&starts[at]), peer.map(|peer| &starts[peer])),
        ]
    };
    let columns =
        ["Server", "CPU", "rmcp's / CPU", "Per second", "Start to first reply", "Start / rmcp's"];
    let rows = Vec::from_iter(kinds.iter().enumerate().map(row));
    table::print("Small `echo` over pipes, 128 at a time", &columns, &rows);
    Ok(())
}

/// The times from the start of each of `kinds` to its first reply.
pub fn starts(options: &Options, kinds: &[Kind]) -> Result<Vec<Series>> {
    alternate(options, || Ok(kinds.iter().map(|&kind| Start { options, kind }).collect()))
}

impl Contender for Start<'_> {
    /// The server inherits its core, since `taskset` would add its own start to every time.
    fn turn(&mut self, _: Duration) -> Result<Turn> {
        on_core(SERVER_CORE, || {
            let began = Instant::now();
            let _client = Client::start(self.options, self.kind, &[])?;
            let seconds = began.elapsed().as_secs_f64();
            Ok(Turn { cost: seconds, rate: 1.0 / seconds, p99: None })
        })
    }
}

impl Contender for Client {
    fn turn(&mut self, length: Duration) -> Result<Turn> {
        if self.sent == 0 {
            writeln!(self.input, r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#)?;
        }
        let (cpu, sent) = (self.server.cpu()?, self.sent);
        let began = Instant::now();
        self.send()?;
        while began.elapsed() < length {
            self.send()?;
            self.expect(BATCH, r#""text":"hello""#)?;
        }
        self.expect(BATCH, r#""text":"hello""#)?;
        let calls = (self.sent - sent) as f64;
        let rate = calls / began.elapsed().as_secs_f64();
        Ok(Turn { cost: (self.server.cpu_at_rest()? - cpu) / calls, rate, p99: None })
    }
}

impl Client {
    /// Starts a server, and waits for its reply to `initialize`.
    fn start(options: &Options, kind: Kind, wrapper: &[&str]) -> Result<Self> {
        let mut server =
            kind.spawn(options, Setup { wrapper, flags: &["--stdio"], ..Setup::PINNED })?;
        let input = server.process.stdin.take().context("it has a pipe")?;
        let output = BufReader::new(server.process.stdout.take().context("it has a pipe")?);
        let mut client = Self { server, input, output, sent: 0 };
        let info = json!({ "name": "bench", "version": "1" });
        let params =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info });
        let request =
            json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params });
        client.input.write_all(format!("{request}\n").as_bytes())?;
        client.expect(1, "serverInfo")?;
        Ok(client)
    }

    fn send(&mut self) -> Result<()> {
        let mut lines = Vec::new();
        for _ in 0..BATCH {
            self.sent += 1;
            let rest =
                r#""method":"tools/call","params":{"name":"echo","arguments":{"text":"hello"}}"#;
            writeln!(lines, r#"{{"jsonrpc":"2.0","id":{},{rest}}}"#, self.sent)?;
        }
        Ok(self.input.write_all(&lines)?)
    }

    fn expect(&mut self, replies: u64, text: &str) -> Result<()> {
        let mut line = String::new();
        for _ in 0..replies {
            line.clear();
            self.output.read_line(&mut line)?;
            ensure!(line.contains(text), "{} replied {line:?}", self.server.kind);
        }
        Ok(())
    }
}
