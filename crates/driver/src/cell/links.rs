//! The links of a server, to count them and to wake them for a shutdown.

use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};

use mcp_sansio::Now;
use slab::Slab;

use crate::env::{Mutex, Waiter, Waiters, lock};

#[derive(Default)]
pub(crate) struct Links {
    shutdown: OnceLock<Now>,
    lists: Mutex<Lists>,
}

#[derive(Default)]
struct Lists {
    links: Slab<Waker>,
    /// How many of them are of `Kind::Connection`.
    connections: usize,
    /// Open listeners, which can still bring links.
    listeners: usize,
    /// Those who wait for a link to leave, or for the shutdown.
    waiters: Waiters,
    /// They are woken when there are fewer links than this.
    awaited: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It is part of a `Connection`, and ends by itself when a shutdown's time is up.
    Connection,
    /// It lasts for as long as its host keeps it.
    Hosted,
}

/// Counts as an open listener until it is dropped.
pub(crate) struct Listening<'a>(&'a Links);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        lock(&self.0.lists).listeners -= 1;
    }
}

impl Links {
    pub(crate) fn len(&self) -> usize {
        lock(&self.lists).links.len()
    }

    pub(crate) fn listen(&self) -> Listening<'_> {
        lock(&self.lists).listeners += 1;
        Listening(self)
    }

    /// Whether there is no link, and no listener to bring one.
    pub(crate) fn is_deserted(&self) -> bool {
        let lists = lock(&self.lists);
        lists.links.is_empty() && lists.listeners == 0
    }

    /// Gives the new link's key.
    pub(crate) fn join(&self, kind: Kind) -> usize {
        let mut lists = lock(&self.lists);
        lists.connections += usize::from(kind == Kind::Connection);
        lists.links.insert(Waker::noop().clone())
    }

    /// Look at [`Self::shutdown_since`] afterwards, in case it began just before.
    pub(crate) fn set_waker(&self, key: usize, waker: &Waker) {
        lock(&self.lists).links[key].clone_from(waker);
    }

    pub(crate) fn leave(&self, key: usize, kind: Kind) {
        let mut lists = lock(&self.lists);
        lists.connections -= usize::from(kind == Kind::Connection);
        lists.links.remove(key);
        if lists.links.len() < lists.awaited {
            lists.awaited = 0;
            let wakers: Vec<Waker> = lists.waiters.take().collect();
            drop(lists);
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    /// Is ready if there are fewer links than `count`. Either way, a shutdown wakes the task.
    pub(crate) fn poll_fewer_than(
        &self,
        cx: &Context<'_>,
        waiter: &mut Waiter,
        count: usize,
    ) -> Poll<()> {
        let mut lists = lock(&self.lists);
        lists.waiters.add(waiter, cx.waker());
        if lists.links.len() < count {
            return Poll::Ready(());
        }
        lists.awaited = lists.awaited.max(count);
        Poll::Pending
    }

    pub(crate) fn poll_no_connections(&self, cx: &Context<'_>, waiter: &mut Waiter) -> Poll<()> {
        let mut lists = lock(&self.lists);
        if lists.connections == 0 {
            return Poll::Ready(());
        }
        lists.waiters.add(waiter, cx.waker());
        lists.awaited = usize::MAX;
        Poll::Pending
    }

    /// The time is set before the lock is taken. So whoever left a waker too late to be found here
    /// sees the time when they look afterwards.
    pub(crate) fn shut_down(&self, now: Now) {
        if self.shutdown.set(now).is_ok() {
            let mut lists = lock(&self.lists);
            let mut wakers: Vec<Waker> = lists.waiters.take().collect();
            wakers.extend(lists.links.iter().map(|(_, waker)| waker.clone()));
            drop(lists);
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn shutdown_since(&self) -> Option<Now> {
        self.shutdown.get().copied()
    }
}
