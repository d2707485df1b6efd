//! The connections of a server.

use std::sync::{Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

use mcp_sansio::Now;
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
    /// Open listeners, which can still bring members.
    listeners: usize,
}

/// Counts as an open listener until it is dropped.
pub(crate) struct Listening<'a>(&'a Roster);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        lock(&self.0.lists).listeners -= 1;
    }
}

impl Roster {
    pub(crate) fn listen(&self) -> Listening<'_> {
        lock(&self.lists).listeners += 1;
        Listening(self)
    }

    /// Whether there is no member, and no listener to bring one.
    pub(crate) fn is_deserted(&self) -> bool {
        let lists = lock(&self.lists);
        lists.members.is_empty() && lists.listeners == 0
    }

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
