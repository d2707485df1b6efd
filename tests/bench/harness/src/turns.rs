//! Has servers take short turns, so that each turn can be set against one from the same moment.
//!
//! In a *round* each server has one turn. A *set* is a few rounds with the same processes. A process
//! can be some percent faster than the next for all its life, by where its memory lies, so only
//! whole sets count as independent samples.

use std::time::Duration;

use anyhow::Result;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::Options;
use crate::ratio::{Ratio, median};

pub const SERVER_CORE: usize = 0;
const CLIENT_CORE: usize = 1;
/// Every other round goes backwards, so that with an even number no server is always the earlier.
const ROUNDS: usize = 4;

/// A server with its client.
pub trait Contender {
    /// Works for about `length`, and leaves nothing under way.
    fn turn(&mut self, length: Duration) -> Result<Turn>;
}

/// Times are in seconds.
#[derive(Clone, Copy)]
pub struct Turn {
    /// What one operation has cost. Unless its row says otherwise, this is the server's CPU.
    pub cost: f64,
    /// Operations in a second.
    pub rate: f64,
    /// It is measured only over HTTP.
    pub p99: Option<f64>,
}

/// All turns of one contender, in order.
#[derive(Default)]
pub struct Series(Vec<Turn>);

impl Series {
    pub fn cost(&self) -> f64 {
        self.median(|turn| turn.cost)
    }

    pub fn rate(&self) -> f64 {
        self.median(|turn| turn.rate)
    }

    pub fn p99(&self) -> f64 {
        median(self.0.iter().filter_map(|turn| turn.p99))
    }

    /// The share of the time in which the server was at work. Below 1, the client has held it back.
    pub fn busy(&self) -> f64 {
        self.median(|turn| turn.cost * turn.rate)
    }

    fn median(&self, figure: impl Fn(&Turn) -> f64) -> f64 {
        median(self.0.iter().map(figure))
    }

    /// The cost of each turn, divided by that of the turn of `other` in the same round.
    pub fn over(&self, other: &Self) -> Ratio {
        let turns = self.0.iter().zip(&other.0);
        let ratios = Vec::from_iter(turns.map(|(own, other)| own.cost / other.cost));
        Ratio::of(ratios.chunks(ROUNDS).map(|set| median(set.iter().copied())).collect())
    }
}

/// Gives a series for each of the contenders, which `start` makes anew for each set.
pub fn alternate<T: Contender>(
    options: &Options,
    mut start: impl FnMut() -> Result<Vec<T>>,
) -> Result<Vec<Series>> {
    let length = Duration::from_millis(options.millis.into());
    let mut all = Vec::new();
    on_core(CLIENT_CORE, || {
        for _ in 0..options.sets() {
            let mut contenders = start()?;
            all.resize_with(contenders.len(), Series::default);
            // The first turn warms a server up, and does not count.
            contenders.iter_mut().try_for_each(|it| it.turn(length).map(drop))?;
            let mut order = Vec::from_iter(contenders.iter_mut().zip(&mut all));
            for _ in 0..ROUNDS {
                for (contender, series) in &mut order {
                    series.0.push(contender.turn(length)?);
                }
                order.reverse();
            }
        }
        Ok(())
    })?;
    Ok(all)
}

/// Keeps this thread on `core` during `work`. A process that it starts stays there.
pub fn on_core<T>(core: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let this_thread = Pid::from_raw(0);
    let (before, mut only) = (sched_getaffinity(this_thread)?, CpuSet::new());
    only.set(core)?;
    sched_setaffinity(this_thread, &only)?;
    let outcome = work();
    sched_setaffinity(this_thread, &before)?;
    outcome
}
