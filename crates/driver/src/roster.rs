//! What the server knows of all its connections together.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

use mcp_sansio::{Now, Stats};
use slab::Slab;

use crate::lock;

/// The connections, to count them and to wake them for a shutdown.
#[derive(Default)]
pub(crate) struct Roster {
    shutdown: OnceLock<Now>,
    lists: Mutex<Lists>,
}

#[derive(Default)]
struct Lists {
    members: Slab<Waker>,
    /// Those who wait for a member to leave, or for the shutdown.
    waiters: Vec<Waker>,
    /// The largest count that any of them waits for.
    awaited: usize,
}

impl Roster {
    pub(crate) fn join(&self) -> usize {
        lock(&self.lists).members.insert(Waker::noop().clone())
    }

    /// Look at [`Self::shutdown_since`] afterwards, in case it began just before.
    pub(crate) fn set_waker(&self, member: usize, waker: &Waker) {
        lock(&self.lists).members[member].clone_from(waker);
    }

    pub(crate) fn leave(&self, member: usize) {
        let mut lists = lock(&self.lists);
        lists.members.remove(member);
        if lists.members.len() < lists.awaited {
            lists.awaited = 0;
            let waiters = std::mem::take(&mut lists.waiters);
            drop(lists);
            waiters.into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn len(&self) -> usize {
        lock(&self.lists).members.len()
    }

    /// Is ready if there are fewer members than `count`. Either way, a shutdown wakes the task.
    pub(crate) fn poll_fewer_than(&self, cx: &Context<'_>, count: usize) -> Poll<()> {
        let mut lists = lock(&self.lists);
        if !lists.waiters.iter().any(|waker| waker.will_wake(cx.waker())) {
            lists.waiters.push(cx.waker().clone());
        }
        if lists.members.len() < count {
            return Poll::Ready(());
        }
        lists.awaited = lists.awaited.max(count);
        Poll::Pending
    }

    pub(crate) fn shut_down(&self, now: Now) {
        if self.shutdown.set(now).is_ok() {
            let mut lists = lock(&self.lists);
            let mut wakers = std::mem::take(&mut lists.waiters);
            wakers.extend(lists.members.iter().map(|(_, waker)| waker.clone()));
            drop(lists);
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn shutdown_since(&self) -> Option<Now> {
        self.shutdown.get().copied()
    }
}

/// The sum of every transport's [`Stats`], in the order of [`Stats::combine`].
#[derive(Default)]
pub(crate) struct Totals {
    counts: [AtomicUsize; 16],
    /// The two that are read on every input, on their own.
    calls: AtomicUsize,
    gathering_bytes: AtomicUsize,
}

impl Totals {
    pub(crate) fn replace(&self, old: &Stats, new: &Stats) {
        if old == new {
            return;
        }
        let shift = |total: &AtomicUsize, old: usize, new: usize| match old == new {
            true => 0,
            false => total.fetch_add(new.wrapping_sub(old), Ordering::Relaxed),
        };
        let mut counts = self.counts.iter();
        let _ =
            old.combine(*new, |old, new| counts.next().map_or(0, |total| shift(total, old, new)));
        shift(&self.calls, old.calls, new.calls);
        shift(&self.gathering_bytes, old.gathering_bytes, new.gathering_bytes);
    }

    pub(crate) fn load(&self) -> Stats {
        let mut counts = self.counts.iter().map(|total| total.load(Ordering::Relaxed));
        Stats::default().combine(Stats::default(), |_, _| counts.next().unwrap_or(0))
    }

    /// The calls and gathering bytes of everyone but the transport that reported `own`.
    pub(crate) fn load_beside(&self, own: &Stats) -> (usize, usize) {
        let beside =
            |total: &AtomicUsize, own: usize| total.load(Ordering::Relaxed).saturating_sub(own);
        (beside(&self.calls, own.calls), beside(&self.gathering_bytes, own.gathering_bytes))
    }
}
