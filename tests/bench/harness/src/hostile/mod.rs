//! One principal tries to exhaust a server, while another measures how it is served.

mod greedy;
mod machine;
mod memory;
mod modest;
mod shapes;
mod site;

use std::fs::File;
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::greedy::Greedy;
use self::modest::{Modest, Timed};
use self::shapes::{BUSY, COMBINED, NOTHING, SEPARATE, Shape};
use self::site::Site;
use crate::Options;
use crate::client::many;
use crate::servers::Kind;
use crate::table::{self, size, time};

/// The combined shapes run again and again for this long.
const TOGETHER: Duration = Duration::from_secs(3);
/// The other principal's p99 and its slowest call must be under these, in seconds.
const P99: f64 = 0.01;
const SLOWEST: f64 = 0.1;

const COLUMNS: &[&str] = &[
    "Load",
    "Most counted",
    "Most resident",
    "Allowed",
    "Refused",
    "Failed tasks",
    "p99",
    "Slowest",
    "Falls short in",
];

pub fn run(options: &Options) -> Result<()> {
    let alone = [&NOTHING, &BUSY].into_iter().chain(SEPARATE).chain(COMBINED);
    let together =
        Shape { name: "together", title: "The last twelve together", length: TOGETHER, ..NOTHING };
    let mut trials: Vec<(&Shape, &[Shape])> = alone.map(|it| (it, slice::from_ref(it))).collect();
    trials.push((&together, COMBINED));
    let names: Vec<&str> = trials.iter().map(|it| it.0.name).collect();
    ensure!(
        options.shapes.iter().all(|it| names.contains(&&**it)),
        "the shapes are {}",
        names.join(",")
    );
    trials.retain(|it| {
        options.shapes.is_empty() || options.shapes.iter().any(|name| name == it.0.name)
    });

    // Linux stops each thread that opens a socket while the table of descriptors grows. That would
    // count as the server's delay, so the table grows now.
    drop(many(8000, || Ok(File::open("/dev/null")?))?);

    let mut failures = 0;
    for kind in options.choose(Kind::all(), Kind::is_ours)? {
        for has_valkey in
            [false, true].into_iter().filter(|it| options.valkey.is_none_or(|only| only == *it))
        {
            let mut rows = Vec::new();
            for (trial, shapes) in &trials {
                let site = Site::start(options, kind, trial, has_valkey)?;
                let (row, holds) = measure(&site, trial, shapes)?;
                failures += usize::from(!holds && trial.name != BUSY.name);
                rows.push(row);
            }
            let with = if has_valkey { ", with Valkey" } else { "" };
            table::print(&format!("Hostile load on {kind}{with}"), COLUMNS, &rows);
        }
    }
    ensure!(failures == 0, "{failures} trials fell short");
    Ok(())
}

/// Gives a row of the table, and whether the server has met every target.
fn measure(site: &Site, trial: &Shape, shapes: &[Shape]) -> Result<(Vec<String>, bool)> {
    let (mut modest, is_over) = (Modest::new(site)?, AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| modest.watch(&is_over, !trial.cuts_valkey));
        attack(site, shapes, trial);
        is_over.store(true, Ordering::Relaxed);
    });
    if let Err(error) = modest.look_back() {
        modest.refusals.push(format!("{error:#}"));
    }
    if let Some(refusal) = modest.refusals.first() {
        eprintln!("{}: the other principal got {refusal}", trial.name);
    }

    // Of two replicas, the row is about the one that took more, unless the other took too much.
    let mut memories = Vec::new();
    for (server, most) in site.servers().zip(modest.most) {
        memories.push((most.memory, server.peak_memory()?, site.allowed_memory(trial, most)));
    }
    let worst = memories.into_iter().max_by_key(|it| (it.1 > it.2, it.1 as u64));
    let (counted, peak, allowed) = worst.expect("there is a server");
    let requests = &mut modest.requests;
    requests.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let (p99, slowest) = (requests[(requests.len() - 1) / 100].seconds, requests[0].seconds);
    if p99 >= P99 || slowest >= SLOWEST {
        let describe =
            |it: &Timed| format!("{} {} ({})", it.name, time(it.seconds), time(it.queued));
        let worst = Vec::from_iter(requests.iter().take(8).map(describe)).join(", ");
        eprintln!("{}: the slowest, each with its client's wait for a core: {worst}", trial.name);
    }
    let misses = [
        (peak > allowed, "memory"),
        (!modest.refusals.is_empty(), "refusals"),
        (modest.has_lost_its_task, "tasks"),
        (p99 >= P99, "p99"),
        (slowest >= SLOWEST, "slowest"),
    ];
    let misses: Vec<&str> = misses.iter().filter(|it| it.0).map(|it| it.1).collect();
    let row = vec![
        trial.title.into(),
        size(counted),
        size(peak),
        size(allowed),
        format!("{} of {}", modest.refusals.len(), requests.len()),
        usize::from(modest.has_lost_its_task).to_string(),
        time(p99),
        time(slowest),
        misses.join(", "),
    ];
    Ok((row, misses.is_empty()))
}

/// Runs each shape once, and again until the trial's length has passed.
fn attack(site: &Site, shapes: &[Shape], trial: &Shape) {
    let (start, length) = (Instant::now(), site.length_of(trial));
    let repeat = |shape: &Shape| {
        while start.elapsed() < length {
            let mut greedy = Greedy::new(site, site.length_of(shape));
            // The server may turn it away, and not always politely.
            if let Err(error) = (shape.run)(&mut greedy)
                && shapes.len() == 1
            {
                eprintln!("{}: the greedy principal stopped at {error:#}", shape.name);
            }
            // Even a shape that took long keeps what it has got for a moment.
            sleep(greedy.until.saturating_duration_since(Instant::now()).max(shape.length / 4));
            greedy.leave();
        }
    };
    thread::scope(|scope| {
        for shape in shapes {
            scope.spawn(|| repeat(shape));
        }
    });
}
