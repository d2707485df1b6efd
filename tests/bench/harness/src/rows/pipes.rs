//! Small calls over stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::Options;
use crate::servers::{Kind, Server, Setup};
use crate::table::{self, median, ratio, time};

/// Calls that are written at once. Two such batches are under way, and both fit into a pipe.
const BATCH: u64 = 64;

struct Client {
    server: Server,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    sent: u64,
}

pub fn measure(options: &Options) -> Result<()> {
    let usual = [Kind::Tokio, Kind::Smol, Kind::Blocking, Kind::Rmcp];
    let kinds = options.choose(&usual, |kind| usual.contains(&kind))?;
    let mut turns = vec![Vec::new(); kinds.len()];
    for _ in 0..options.rounds {
        for (kind, turns) in kinds.iter().zip(&mut turns) {
            turns.push(turn(options, *kind)?);
        }
    }
    let figures = |turns: &Vec<[f64; 3]>| [0, 1, 2].map(|at| median(turns.iter().map(|it| it[at])));
    let all: Vec<(Kind, [f64; 3])> = kinds.into_iter().zip(turns.iter().map(figures)).collect();
    let peer = all.iter().find(|(kind, _)| kind.is_peer()).map(|(_, [cpu, ..])| cpu);
    let row = |&(kind, [cpu, rate, first]): &(Kind, [f64; 3])| {
        vec![
            kind.to_string(),
            time(cpu),
            ratio(peer.map(|peer| peer / cpu)),
            format!("{rate:.0}"),
            time(first),
        ]
    };
    let columns = ["Server", "CPU", "rmcp's / CPU", "Per second", "Start to first reply"];
    table::print(
        "Small `echo` over pipes, 128 at a time",
        &columns,
        &Vec::from_iter(all.iter().map(row)),
    );
    Ok(())
}

/// Gives the CPU of a call, the calls in a second, and the time to the first reply.
fn turn(options: &Options, kind: Kind) -> Result<[f64; 3]> {
    let began = Instant::now();
    let mut server = kind.spawn(options, Setup { flags: &["--stdio"], ..Setup::PINNED })?;
    let input = server.process.stdin.take().context("it has a pipe")?;
    let output = BufReader::new(server.process.stdout.take().context("it has a pipe")?);
    let mut client = Client { server, input, output, sent: 0 };
    let info = json!({ "name": "bench", "version": "1" });
    let params = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info });
    writeln!(
        client.input,
        "{}",
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
    )?;
    client.expect(1, "serverInfo")?;
    let first = began.elapsed();
    writeln!(client.input, r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#)?;

    let (began, cpu) = (Instant::now(), client.server.cpu()?);
    client.send()?;
    while began.elapsed() < Duration::from_secs(options.seconds.into()) {
        client.send()?;
        client.expect(BATCH, r#""text":"hello""#)?;
    }
    client.expect(BATCH, r#""text":"hello""#)?;
    let calls = client.sent as f64;
    Ok([
        (client.server.cpu()? - cpu) / calls,
        calls / began.elapsed().as_secs_f64(),
        first.as_secs_f64(),
    ])
}

impl Client {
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
