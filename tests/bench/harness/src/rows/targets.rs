//! The ratios that the project has set itself, each with its interval.

use anyhow::{Context, Result};

use super::pipes;
use crate::Options;
use crate::servers::Kind::{self, Axum, AxumRoute, Hyper, Rmcp, Tokio, TowerMcp};
use crate::table::{self, time};
use crate::turns::Series;
use crate::work::Contest;
use crate::work::Work::{self, Echo, Jwt, Lines, Session};

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// The ratio is there to explain the others.
    None,
}

pub fn measure(options: &Options) -> Result<()> {
    let small = Contest::hold(
        options,
        &[
            (Echo, Rmcp),
            (Echo, AxumRoute),
            (Jwt, Axum),
            (Echo, Axum),
            (Echo, Hyper),
            (Echo, Tokio),
            (Jwt, Tokio),
            (Echo, Hyper),
        ],
    )?;
    let sessions = Contest::hold(options, &[Rmcp, Tokio, TowerMcp, Axum].map(|it| (Session, it)))?;
    let lines = Contest::hold(options, &[Tokio, Hyper, Axum].map(|it| (Lines, it)))?;
    let starts = pipes::starts(options, &[Tokio, Rmcp])?;

    let of = |work: Work, kind: Kind| {
        let mut contests = [&small, &sessions, &lines].into_iter();
        contests.find_map(|it| it.series((work, kind))).context("it has taken part")
    };
    let (hyper, (_, second_hyper)) = (of(Echo, Hyper)?, small.0.last().context("it has entries")?);
    let (tokio, axum) = (of(Echo, Tokio)?, of(Echo, Axum)?);
    let peer = sessions.best_peer(Session).context("the peers have taken part")?;
    let large_hyper = of(Lines, Hyper)?;
    let rows = [
        row("Small call: axum / hyper", axum, hyper, Target::AtMost(1.5)),
        row("Small call: axum / axum-route", axum, of(Echo, AxumRoute)?, Target::None),
        row("Small call: rmcp / axum", of(Echo, Rmcp)?, axum, Target::None),
        row("Small call: tokio / hyper", tokio, hyper, Target::AtMost(1.1)),
        row("With a JWT / with none, on tokio", of(Jwt, Tokio)?, tokio, Target::AtMost(1.3)),
        row("With a JWT / with none, in axum", of(Jwt, Axum)?, axum, Target::AtMost(1.3)),
        row("In a session: best peer / tokio", peer, of(Session, Tokio)?, Target::AtLeast(3.0)),
        row("In a session: best peer / axum", peer, of(Session, Axum)?, Target::None),
        row("1 MiB of lines: tokio / hyper", of(Lines, Tokio)?, large_hyper, Target::AtMost(2.3)),
        row("1 MiB of lines: axum / hyper", of(Lines, Axum)?, large_hyper, Target::None),
        row(
            "stdio, start to first reply: tokio / rmcp",
            &starts[0],
            &starts[1],
            Target::AtMost(1.1),
        ),
        row("Control, which is truly 1x: hyper / hyper", second_hyper, hyper, Target::None),
    ];
    table::print("Targets", &["Work", "Times", "Ratio", "Target", "Verdict"], &rows);
    Ok(())
}

fn row(title: &str, above: &Series, below: &Series, target: Target) -> Vec<String> {
    let ratio = above.over(below);
    let verdict = |is_met: bool, is_missed: bool| match (is_met, is_missed) {
        (true, _) => "met",
        (_, true) => "missed",
        _ => "too close to tell",
    };
    let (target, verdict) = match target {
        Target::AtMost(it) => (format!("≤ {it}x"), verdict(ratio.high <= it, ratio.low > it)),
        Target::AtLeast(it) => (format!("≥ {it}x"), verdict(ratio.low >= it, ratio.high < it)),
        Target::None => (String::new(), ""),
    };
    let times = format!("{} / {}", time(above.cost()), time(below.cost()));
    vec![title.into(), times, ratio.to_string(), target, verdict.into()]
}
