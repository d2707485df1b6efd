//! Resident memory for one of each thing, and the number of crates.

use std::collections::BTreeSet;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mcp_sansio_testkit::wire::HttpRequest;
use serde_json::json;

use crate::Options;
use crate::client::{Client, call, hello, many, tool_changes};
use crate::servers::{Kind, MANIFEST, Server, Setup, output};
use crate::table::{self, digits, size};

const COUNT: usize = 4000;

pub fn idle_streams(options: &Options) -> Result<()> {
    let title = "Idle `subscriptions/listen` stream (for a floor, an idle connection)";
    compare(
        options,
        title,
        Setup::PINNED,
        |_| true,
        |server| {
            bytes_each(server, COUNT, || match server.kind.is_floor() {
                true => used_connection(server),
                false => Client::subscribed(server, tool_changes()),
            })
        },
    )
}

pub fn idle_sessions(options: &Options) -> Result<()> {
    compare(
        options,
        "Idle session",
        Setup::SESSIONS,
        |kind| !kind.is_floor(),
        |server| {
            let mut client = Client::connect(server)?;
            bytes_each(server, COUNT, || client.open_session())
        },
    )
}

/// What one unit of `Limits::connections`, `calls` and `gathering_bytes` costs.
pub fn limits(options: &Options) -> Result<()> {
    const SENT: usize = 3 << 20;
    let slow_call = call("count", json!({ "to": 1, "delay_ms": 600_000 })).to_bytes();
    let body = HttpRequest::post(vec![b' '; 4 << 20]);
    let unfinished = [&body.head_bytes(), &body.body()[..SENT]].concat();
    let mut rows = Vec::new();
    for kind in options.choose(Kind::ADAPTERS, Kind::is_ours)? {
        let server = &kind.start(options, Setup::PINNED)?;
        let connection = bytes_each(server, COUNT, || used_connection(server))?;
        // Each is made only once the server holds the one before.
        let held = |bytes: &[u8], count: usize, stat: &str, step: usize| {
            let server = &kind.start(options, Setup::PINNED)?;
            let mut watcher = Client::connect(server)?;
            bytes_each(server, count, || {
                let (wanted, start) = (watcher.stat(stat)? + step, Instant::now());
                let client = Client::sending(server, bytes)?;
                while watcher.stat(stat)? < wanted {
                    ensure!(
                        start.elapsed() < Duration::from_secs(30),
                        "{stat} stays below {wanted}"
                    );
                }
                Ok(client)
            })
        };
        let call = held(&slow_call, COUNT / 4, "calls", 1)?;
        let byte = held(&unfinished, 50, "memoryBytes", SENT)? / SENT as f64;
        rows.push(vec![
            kind.to_string(),
            size(connection),
            size(call),
            format!("{} B", digits(byte)),
        ]);
    }
    let columns =
        ["Server", "Open connection", "Call in flight, with its connection", "Byte being gathered"];
    table::print("Memory behind the limits", &columns, &rows);
    Ok(())
}

pub fn crates(options: &Options) -> Result<()> {
    let mut rows = Vec::new();
    for &kind in if options.only.is_empty() { Kind::all() } else { &options.only } {
        let (manifest, package) = match kind {
            Kind::Axum => ("Cargo.toml", "mcp-sansio-tower".into()),
            _ if kind.is_ours() => ("Cargo.toml", format!("mcp-sansio-{kind}")),
            _ => (MANIFEST, kind.program(options)),
        };
        let mut cargo = Command::new("cargo");
        cargo.args(["tree", "-e", "normal", "--prefix", "none", "--manifest-path", manifest]);
        cargo.args(kind.is_peer().then_some("--no-default-features"));
        let tree = output(cargo.args(["-p", &package]))?;
        let crates = tree.lines().filter(|line| !line.starts_with("bench-"));
        let crates = BTreeSet::from_iter(crates.map(|line| line.split(" (").next()));
        rows.push(vec![package.replace("bench-", ""), crates.len().to_string()]);
    }
    table::print("Crates in `cargo tree -e normal`", &["Package", "Crates"], &rows);
    Ok(())
}

/// A few are made first, so that what is paid only once does not count.
fn bytes_each<T>(
    server: &Server,
    count: usize,
    mut make: impl FnMut() -> Result<T>,
) -> Result<f64> {
    let settled = || {
        thread::sleep(Duration::from_millis(200));
        server.memory()
    };
    let (_first, before) = (many(count / 20, &mut make)?, settled()?);
    let (_rest, after) = (many(count, &mut make)?, settled()?);
    Ok((after - before) / count as f64)
}

fn used_connection(server: &Server) -> Result<Client> {
    let mut client = Client::connect(server)?;
    client.expect_text(&call("echo", hello()), "hello")?;
    Ok(client)
}

fn compare(
    options: &Options,
    title: &str,
    setup: Setup<'_>,
    able: fn(Kind) -> bool,
    measure: impl Fn(&Server) -> Result<f64>,
) -> Result<()> {
    let mut rows = Vec::new();
    for kind in options.choose(Kind::all(), able)? {
        rows.push(vec![kind.to_string(), size(measure(&kind.start(options, setup)?)?)]);
    }
    table::print(title, &["Server", "Memory each"], &rows);
    Ok(())
}
