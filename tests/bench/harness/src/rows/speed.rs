//! Server CPU for one operation, beside the peers and the floors.

use anyhow::Result;
use serde_json::json;

use crate::Options;
use crate::client::call;
use crate::load::{Load, alternate};
use crate::servers::{Kind, Server, Setup};
use crate::table::{self, ratio, size, time};

/// Calls that are cut off at the end of a turn cost CPU and are not counted, so slow ones are few.
const FEW: usize = 4;

pub fn echo(options: &Options) -> Result<()> {
    let servers = start(options, Setup::PINNED, |_| true)?;
    compare(options, "Small `echo`, 64 connections", servers.iter().map(Load::echo).collect())
}

pub fn session(options: &Options) -> Result<()> {
    let servers = start(options, Setup::SESSIONS, |kind| !kind.is_floor())?;
    let loads = servers.iter().map(Load::echo_in_sessions).collect::<Result<_>>()?;
    compare(options, "Small `echo` in 64 sessions, 64 connections", loads)
}

pub fn large(options: &Options) -> Result<()> {
    echo_text(options, "1 MiB `echo`, 4 connections", &(prose((1 << 20) - 3) + "END"))
}

pub fn lines(options: &Options) -> Result<()> {
    let text = (prose(71) + "\n").repeat((1 << 20) / 72) + &prose(37) + "END";
    echo_text(options, "1 MiB `echo` of short lines, 4 connections", &text)
}

fn echo_text(options: &Options, title: &str, text: &str) -> Result<()> {
    let servers = start(options, Setup { text, ..Setup::PINNED }, |_| true)?;
    let requests = vec![call("echo", json!({ "text": text }))];
    let load =
        |server| Load { server, requests: requests.clone(), connections: FEW, text, events: 0 };
    compare(options, title, servers.iter().map(load).collect())
}

pub fn progress(options: &Options) -> Result<()> {
    let servers = start(options, Setup::PINNED, |kind| !kind.is_floor())?;
    let requests = vec![call("count", json!({ "to": 1000 }))];
    let load = |server| Load {
        server,
        requests: requests.clone(),
        connections: FEW,
        text: "done",
        events: 1000,
    };
    let title = "One progress event, 1,000 a call, none dropped (p99 is for the call)";
    compare(options, title, servers.iter().map(load).collect())
}

pub fn prose(bytes: usize) -> String {
    "some plain words, ".chars().cycle().take(bytes).collect()
}

fn start(options: &Options, setup: Setup<'_>, able: fn(Kind) -> bool) -> Result<Vec<Server>> {
    options.choose(Kind::all(), able)?.iter().map(|kind| kind.start(options, setup)).collect()
}

fn compare(options: &Options, title: &str, loads: Vec<Load<'_>>) -> Result<()> {
    let figures = alternate(options, &loads)?;
    let all = || loads.iter().map(|load| load.server).zip(&figures);
    let least = |among: fn(Kind) -> bool| {
        all().filter(|(server, _)| among(server.kind)).map(|(_, it)| it.cpu).reduce(f64::min)
    };
    let (hyper, peer) = (least(|kind| kind == Kind::Hyper), least(Kind::is_peer));
    let mut rows = Vec::new();
    for (server, it) in all() {
        rows.push(vec![
            server.kind.to_string(),
            time(it.cpu),
            format!("{:.0}%", it.spread * 100.0),
            ratio(hyper.map(|hyper| it.cpu / hyper)),
            ratio(peer.map(|peer| peer / it.cpu)),
            format!("{:.0}", it.rate),
            time(it.p99),
            size(server.memory()?),
        ]);
    }
    let columns = [
        "Server",
        "CPU",
        "Spread",
        "CPU / hyper's",
        "Best peer's / CPU",
        "Per second",
        "p99",
        "Memory",
    ];
    table::print(title, &columns, &rows);
    Ok(())
}
