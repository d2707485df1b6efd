//! How our costs change with the size of the server.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use crate::Options;
use crate::client::{Client, call, many, tool_changes};
use crate::load::{Calls, Load};
use crate::servers::{Kind, Server, Setup};
use crate::table::{self, paired, size, time};
use crate::turns::alternate;

/// Calls in sessions are measured, since they share a transport with the streams and sessions.
pub fn growth(options: &Options) -> Result<()> {
    // The load's own 64 sessions are among those counted.
    let crowds = [(0, 64), (100, 64), (1000, 64), (10_000, 64), (0, 1000), (0, 100_000)];
    let mut rows = Vec::new();
    for kind in options.choose(&[Kind::Tokio], Kind::is_ours)? {
        let servers = many(crowds.len(), || kind.start(options, Setup::SESSIONS).map(Rc::new))?;
        let (mut calls, mut open) = (Vec::new(), Vec::new());
        for (server, (streams, sessions)) in servers.iter().zip(crowds) {
            let mut client = Client::connect(server)?;
            many(sessions - 64, || client.open_session())?;
            open.extend(many(streams, || Client::subscribed(server, tool_changes()))?);
            calls.push(Calls::echo_in_sessions(server)?);
        }
        // A crowd takes seconds to gather, so all sets have the same processes.
        let load = |(server, calls): (&Rc<Server>, _)| Load::new(server.clone(), calls);
        let figures = alternate(options, || servers.iter().zip(&calls).map(load).collect())?;
        for ((server, (streams, sessions)), it) in servers.iter().zip(crowds).zip(&figures) {
            rows.push(vec![
                kind.to_string(),
                streams.to_string(),
                sessions.to_string(),
                time(it.cost()),
                paired(Some(it), figures.first()),
                time(it.p99()),
                size(server.memory()?),
            ]);
        }
    }
    let columns =
        ["Server", "Open streams", "Sessions", "CPU", "CPU / first row's", "p99", "Memory"];
    table::print("Growth: small `echo` in a session", &columns, &rows);
    Ok(())
}

/// Each publish is a call of `announce`, and the next waits until every listener has heard it.
pub fn fan_out(options: &Options) -> Result<()> {
    let matches = [0, 10, 1000, 10_000];
    let uri = |matching: usize| format!("test://{matching}");
    let mut rows = Vec::new();
    for kind in options.choose(&[Kind::Tokio], Kind::is_ours)? {
        let server = &kind.start(options, Setup::PINNED)?;
        let listen = |place: usize| {
            let uris = Vec::from_iter(matches.into_iter().filter(|it| place < *it).map(uri));
            Client::subscribed(server, json!({ "resourceSubscriptions": uris }))
        };
        let mut listeners = (0..10_000).map(listen).collect::<Result<Vec<_>>>()?;
        let mut publisher = Client::connect(server)?;
        for matching in matches {
            let announce = call("announce", json!({ "uri": uri(matching) }));
            let heard = format!("\"uri\":\"{}\"", uri(matching));
            let (start, before, mut count) = (Instant::now(), server.cpu()?, 0.0);
            while start.elapsed() < Duration::from_secs(2) {
                publisher.expect_text(&announce, "announced")?;
                listeners[..matching].iter_mut().try_for_each(|it| it.skip_past(&heard))?;
                count += 1.0;
            }
            let cpu = (server.cpu()? - before) / count;
            let each = if matching == 0 { "-".into() } else { time(cpu / matching as f64) };
            rows.push(vec![kind.to_string(), matching.to_string(), time(cpu), each]);
        }
    }
    let columns = ["Server", "Listeners that match", "CPU for a publish", "For each that matches"];
    table::print("One publish to 10,000 listeners", &columns, &rows);
    Ok(())
}

/// The server may use both cores, and shares one with the load.
pub fn threads(options: &Options) -> Result<()> {
    let mut rows = Vec::new();
    let able = |kind: Kind| kind.is_ours() && kind != Kind::Blocking;
    for kind in options.choose(&[Kind::Tokio], able)? {
        for (work, in_sessions) in [("`echo`", false), ("in a session", true)] {
            let load = |threads: usize| {
                let setup =
                    Setup { wrapper: &["taskset", "-c", "0,1"], threads, ..Setup::SESSIONS };
                let server = kind.start(options, setup)?;
                let calls =
                    if in_sessions { Calls::echo_in_sessions(&server)? } else { Calls::echo() };
                Load::new(server, &Calls { sleeps: true, ..calls })
            };
            let figures = alternate(options, || [1, 2].into_iter().map(load).collect())?;
            for (threads, it) in (1..).zip(&figures) {
                rows.push(vec![
                    format!("{kind}, {work}"),
                    format!("{threads}"),
                    time(it.cost()),
                    paired(Some(it), figures.first()),
                    format!("{:.0}", it.rate()),
                    time(it.p99()),
                ]);
            }
        }
    }
    let columns = ["Server", "Threads", "CPU", "CPU / one thread's", "Per second", "p99"];
    table::print("Two threads", &columns, &rows);
    Ok(())
}
