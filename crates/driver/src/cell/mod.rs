//! A transport behind its lock, and the tasks that wait on it.
//!
//! # Locks
//!
//! They are taken in this order: a front's cell, the shared cell, a waiter's slot. The lock of
//! [`Links`] is never held together with a cell's. No handler, waker or log runs under any.
//!
//! # Who wakes whom
//!
//! A task looks and leaves its waker under one hold of the lock. Whoever next changes what it
//! waits for finds the waker at the end of [`Cell::run`], and wakes it after the lock is released.
//!
//! | Waits                            | For                                         |
//! |----------------------------------|---------------------------------------------|
//! | A link                           | Its exchange to be ready                    |
//! | A job, a sender, `Call::ended`   | The call to end, or its stream to have room |
//! | `Subscription::ended`            | The subscription to end                     |
//! | An asker                         | The answer, or the end of the question      |
//! | A front's link, or the timer task | A deadline before the one it sleeps until  |
//! | The backend                      | A command                                   |

mod links;
mod state;
mod totals;

use std::task::Waker;

use mcp_sansio::{Event, Stats, Transport};
use smallvec::SmallVec;

pub(crate) use self::links::{Kind, Links};
pub(crate) use self::state::State;
pub(crate) use self::totals::Totals;
use crate::env::{Mutex, lock};

/// Events for the application. The caller acts on them once the lock is released.
pub(crate) type Events = SmallVec<[Event; 1]>;

pub(crate) struct Cell {
    state: Mutex<State>,
    is_shared: bool,
}

impl Cell {
    /// The one transport of a server that holds sessions, subscriptions and questions.
    pub(crate) fn shared(transport: Transport) -> Self {
        Self { state: Mutex::new(State::new(transport)), is_shared: true }
    }

    /// A connection's own transport. Its handlers reach it from any thread, so it has a lock too,
    /// which is not contended.
    pub(crate) fn front(transport: Transport) -> Self {
        Self { state: Mutex::new(State::new(transport)), is_shared: false }
    }

    /// The only way to the transport, so that nothing can change it and wake nobody.
    pub(crate) fn run<T>(
        &self,
        totals: &Totals,
        events: &mut Events,
        act: impl FnOnce(&mut State) -> T,
    ) -> T {
        let mut state = lock(&self.state);
        state.learn_load(totals);
        let result = act(&mut state);
        state.collect(events);
        // A front reports only before its link sleeps, so that a quick call writes to no memory
        // that other threads share.
        if self.is_shared {
            state.report(totals);
        }
        if let Some(wakers) = state.take_due() {
            drop(state);
            wakers.into_iter().for_each(Waker::wake);
        }
        result
    }

    /// Takes a front that is going away out of the totals. Its refusals stay counted.
    pub(crate) fn retire(&self, totals: &Totals) {
        let mut state = lock(&self.state);
        let mut lasting = Stats::default();
        lasting.refusals = state.transport.stats().refusals;
        state.report_as(totals, lasting);
    }
}

/// Lets the timer task and the backend end.
impl Drop for Cell {
    fn drop(&mut self) {
        if self.is_shared {
            let wakers = lock(&self.state).take_background();
            wakers.into_iter().flatten().for_each(Waker::wake);
        }
    }
}
