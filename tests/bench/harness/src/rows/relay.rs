//! What a session's call costs when it arrives at a replica that does not hold the session.

use std::process::Command;
use std::rc::Rc;

use anyhow::Result;

use crate::Options;
use crate::load::{Calls, Load};
use crate::servers::{Kind, Server, Setup, number_after, output, start_valkey};
use crate::table::{self, digits, time};
use crate::turns::alternate;

pub fn measure(options: &Options) -> Result<()> {
    let mut rows = Vec::new();
    for kind in options.choose(&[Kind::Tokio], Kind::is_ours)? {
        let valkey = start_valkey(kind, Setup::PINNED.wrapper)?;
        let url = format!("MCP_VALKEY_URL=redis://{}", valkey.address);
        let setup = Setup { wrapper: &["env", &url, "taskset", "-c", "0"], ..Setup::SESSIONS };
        let (holder, other) =
            (Rc::new(kind.start(options, setup)?), Rc::new(kind.start(options, setup)?));
        for (name, server) in [("The holder", &holder), ("Another replica", &other)] {
            let calls = Calls::echo_in_sessions(&holder)?;
            let run =
                |calls: &Calls| alternate(options, || Ok(vec![Load::new(server.clone(), calls)?]));
            let round_trip = 1.0 / run(&Calls::hello(calls.requests[..1].to_vec()))?[0].rate();

            // All three are read over the same calls, so the load's own figure gives their count.
            let read = || {
                Ok::<_, anyhow::Error>([
                    server.cpu()?,
                    holder.cpu()? + other.cpu()?,
                    valkey.cpu()?,
                    commands(&valkey)?,
                ])
            };
            let before = read()?;
            let cpu = run(&calls)?[0].cost();
            let after = read()?;
            let each = |at: usize| (after[at] - before[at]) / ((after[0] - before[0]) / cpu);
            rows.push(vec![
                name.into(),
                time(each(1)),
                time(each(2)),
                digits(each(3)),
                time(round_trip),
            ]);
        }
    }
    let columns = [
        "It arrives at",
        "Replicas' CPU",
        "Valkey's CPU",
        "Commands",
        "Round trip, one connection",
    ];
    table::print(
        "Small `echo` in a session, with two replicas and Valkey on one core",
        &columns,
        &rows,
    );
    Ok(())
}

fn commands(valkey: &Server) -> Result<f64> {
    let port = valkey.address.port().to_string();
    let info = output(Command::new("valkey-cli").args(["-p", &port, "info", "stats"]))?;
    number_after(&info, "total_commands_processed:")
}
