//! The benchmark and the soak. `tests/bench/run` builds this, and starts it in the project's root.

mod alone;
mod client;
mod hostile;
mod issuer;
mod load;
mod ratio;
mod rows;
mod servers;
mod soak;
mod table;
mod turns;
mod work;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use clap::{Parser, ValueEnum};

use self::ratio::FEWEST_SAMPLES;
use self::servers::Kind;
use self::work::Work;

/// Measures mcp-sansio beside its peers, and prints Markdown tables.
///
/// It needs Linux and two cores. Each server runs on core 0 and the load on core 1. Servers take
/// short turns, and each ratio is that of turns from the same round, with its 95% interval.
/// Everything is built apart, with fat LTO and one codegen unit, in BENCH_DIR (default:
/// target/bench).
#[derive(Parser)]
#[command(name = "tests/bench/run", bin_name = "tests/bench/run")]
struct Options {
    /// What to measure [default: all but targets, tasks, soak and hostile].
    rows: Vec<Row>,
    /// Only these servers. `targets` ignores this.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Kind>,
    /// Sets of four turns for each server. More narrow the intervals [default: 12, and 40 for targets].
    #[arg(long, value_parser = clap::value_parser!(u32).range(i64::from(FEWEST_SAMPLES)..=1000))]
    sets: Option<u32>,
    /// Length of a turn, in milliseconds.
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u32).range(1..))]
    millis: u32,
    /// Only these shapes of `hostile`. One that is not known lists them.
    #[arg(long, value_delimiter = ',')]
    shapes: Vec<String>,
    /// Run `hostile` only with Valkey, or only without [default: both].
    #[arg(long, value_name = "BOOL")]
    valkey: Option<bool>,
    /// Use the programs as they were last built.
    #[arg(long)]
    no_build: bool,
    /// Use the peers and the floors as they were last built, even from another checkout.
    #[arg(long)]
    keep_peers: bool,
    /// The row that is being measured.
    #[arg(skip)]
    row: Option<Row>,
    /// The programs that are up to date.
    #[arg(skip)]
    built: Mutex<BTreeSet<String>>,
    #[arg(long, env = "BENCH_DIR", hide = true)]
    dir: PathBuf,
    #[arg(long, env = "BENCH_OURS", hide = true)]
    ours: PathBuf,
    /// Runs one case of `core` this many times and prints nothing, for a profiler.
    #[arg(long, num_args = 2, value_names = ["CASE", "COUNT"])]
    repeat: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    /// The ratios for which the project has a target, each with a verdict.
    Targets,
    /// A small `echo` on 64 connections.
    Echo,
    /// The same in sessions.
    Session,
    /// A small `echo` with a JWT, beside the same call with no token.
    Jwt,
    /// A small `echo` whose arguments the validator checks, beside one that it skips.
    Checked,
    /// A read of a resource through a template.
    Template,
    /// A task from its start to its result.
    Task,
    /// A 1 MiB `echo`.
    Large,
    /// The same with a line break to escape every 72 bytes.
    Lines,
    /// Progress events, 1,000 a call.
    Progress,
    /// Small calls over stdio, many at a time, and the time from a start to the first reply.
    Pipes,
    /// The memory of an idle `subscriptions/listen` stream.
    IdleStreams,
    /// The memory of an idle session.
    IdleSessions,
    /// Crates in `cargo tree -e normal`.
    Crates,
    /// The core alone: time, instructions and allocations. It needs valgrind.
    Core,
    /// A call's cost beside many streams and many sessions.
    Growth,
    /// One publish to 10,000 listeners.
    FanOut,
    /// One thread and two.
    Threads,
    /// The memory of a connection, a call in flight and a byte being gathered.
    Limits,
    /// A call that one replica relays to another. It needs `valkey-server` and `valkey-cli`.
    Relay,
    /// Quick tasks a second, with the default limits.
    Tasks,
    /// Faults and steady load on each adapter, for two minutes. It fails if one falls short.
    Soak,
    /// Each way to exhaust a server, beside a client that behaves. It needs Valkey too.
    Hostile,
}

fn main() -> Result<()> {
    let mut options = Options::parse();
    if let [case, count] = &options.repeat[..] {
        return alone::repeat(case, count.parse()?);
    }
    let all = Row::value_variants()
        .iter()
        .filter(|row| !matches!(row, Row::Targets | Row::Tasks | Row::Soak | Row::Hostile))
        .copied()
        .collect();
    for row in if options.rows.is_empty() { all } else { options.rows.clone() } {
        options.row = Some(row);
        let measure: fn(&Options) -> Result<()> = match row {
            Row::Targets => rows::targets::measure,
            Row::Echo => |it| rows::speed::measure(it, Work::Echo),
            Row::Session => |it| rows::speed::measure(it, Work::Session),
            Row::Jwt => |it| rows::speed::measure(it, Work::Jwt),
            Row::Checked => |it| rows::speed::measure(it, Work::Checked),
            Row::Template => |it| rows::speed::measure(it, Work::Template),
            Row::Task => |it| rows::speed::measure(it, Work::Task),
            Row::Large => |it| rows::speed::measure(it, Work::Large),
            Row::Lines => |it| rows::speed::measure(it, Work::Lines),
            Row::Progress => |it| rows::speed::measure(it, Work::Progress),
            Row::Pipes => rows::pipes::measure,
            Row::IdleStreams => rows::size::idle_streams,
            Row::IdleSessions => rows::size::idle_sessions,
            Row::Crates => rows::size::crates,
            Row::Core => alone::measure,
            Row::Growth => rows::scale::growth,
            Row::FanOut => rows::scale::fan_out,
            Row::Threads => rows::scale::threads,
            Row::Limits => rows::size::limits,
            Row::Relay => rows::relay::measure,
            Row::Tasks => rows::tasks::measure,
            Row::Soak => soak::run,
            Row::Hostile => hostile::run,
        };
        measure(&options)?;
    }
    Ok(())
}

impl Options {
    /// The servers for a row: those that were asked for and `able`, or else its `usual` ones.
    fn choose(&self, usual: &[Kind], able: impl Fn(Kind) -> bool) -> Result<Vec<Kind>> {
        let asked = if self.only.is_empty() { usual } else { &self.only };
        let chosen: Vec<Kind> = asked.iter().copied().filter(|kind| able(*kind)).collect();
        chosen.iter().try_for_each(|kind| self.build(*kind))?;
        Ok(chosen)
    }

    /// Brings a server's program up to date, unless it is or is to be kept.
    fn build(&self, kind: Kind) -> Result<()> {
        let is_kept = self.no_build || self.keep_peers && !kind.is_ours();
        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        if !is_kept && built.insert(kind.program(self)) { kind.build(self) } else { Ok(()) }
    }

    fn sets(&self) -> u32 {
        self.sets.unwrap_or(if self.row == Some(Row::Targets) { 40 } else { 12 })
    }

    /// Whether our side is the tests' fixture, which has tools that the peers lack.
    fn needs_fixture(&self) -> bool {
        matches!(self.row, Some(Row::Tasks | Row::Soak | Row::Hostile))
    }
}
