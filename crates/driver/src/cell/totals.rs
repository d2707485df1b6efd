//! The sum of every transport's [`Stats`].

use std::sync::atomic::{AtomicUsize, Ordering};

use mcp_sansio::Stats;

#[derive(Default)]
pub(crate) struct Totals([AtomicUsize; COUNTS]);

const COUNTS: usize = 10;

/// The two that bound the whole server come first.
fn counts(stats: &mut Stats) -> [&mut usize; COUNTS] {
    [
        &mut stats.calls,
        &mut stats.gathering_bytes,
        &mut stats.exchanges,
        &mut stats.streams,
        &mut stats.subscriptions,
        &mut stats.sessions,
        &mut stats.questions,
        &mut stats.unsent_bytes,
        &mut stats.replay_bytes,
        &mut stats.refusals,
    ]
}

impl Totals {
    /// Takes one transport's `new` counts in place of its `old` ones.
    pub(crate) fn replace(&self, mut old: Stats, mut new: Stats) {
        for ((total, old), new) in self.0.iter().zip(counts(&mut old)).zip(counts(&mut new)) {
            if old != new {
                total.fetch_add(new.wrapping_sub(*old), Ordering::Relaxed);
            }
        }
    }

    pub(crate) fn load(&self) -> Stats {
        let mut stats = Stats::default();
        for (count, total) in counts(&mut stats).into_iter().zip(&self.0) {
            *count = total.load(Ordering::Relaxed);
        }
        stats
    }

    /// The calls and gathering bytes of everyone but the transport that reported `own`.
    pub(crate) fn load_beside(&self, own: &Stats) -> (usize, usize) {
        let [calls, gathering_bytes, ..] = &self.0;
        let beside =
            |total: &AtomicUsize, own: usize| total.load(Ordering::Relaxed).saturating_sub(own);
        (beside(calls, own.calls), beside(gathering_bytes, own.gathering_bytes))
    }
}

// A count that is added to `Stats` must be added above.
const _: () = assert!(size_of::<Stats>() == size_of::<Totals>());
