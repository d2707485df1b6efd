//! A transport behind its lock, and the tasks that wait on it.
//!
//! # Locks
//!
//! They are taken in this order: a front's cell, the shared cell, a waiter's slot. The lock of
//! [`Links`] comes before a socket's, and is never held together with a cell's. No handler, waker or log runs under any.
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
//! | A link whose client is slow      | Its eviction, or the abort of its exchange  |
//! | The backend                      | A command                                   |

mod links;
mod side;
mod sockets;
mod state;
mod totals;
mod usage;

use std::task::Waker;

use mcp_sansio::front::{Front, Shared};
use mcp_sansio::{Config, Event, Stats};

pub(crate) use self::links::{Kind, LinkKey, Links};
pub(crate) use self::side::Side;
pub(crate) use self::sockets::{Socket, is_crowded};
pub(crate) use self::state::State;
use self::totals::Totals;
use crate::env::{Mutex, lock};

/// Events for the application. `Place::run_with` makes jobs of them once the lock is released.
#[derive(Default)]
pub(crate) struct Events {
    /// Most runs have one or none. Keeping that out of the list saves a small call 300 instructions.
    pub(crate) first: Option<Event>,
    pub(crate) later: Vec<Event>,
}

/// What all cells of a server can reach.
pub(crate) struct Common {
    /// The one transport that holds sessions, subscriptions and questions.
    pub(crate) shared: Cell,
    pub(crate) links: Links,
    totals: Totals,
}

pub(crate) struct Cell {
    state: Mutex<State>,
}

impl Events {
    fn push(&mut self, event: Event) {
        match self.first {
            None => self.first = Some(event),
            Some(_) => self.later.push(event),
        }
    }
}

impl Common {
    pub(crate) fn new(shared: Shared) -> Self {
        let shared = Cell { state: Mutex::new(State::new(Side::shared(shared))) };
        Self { shared, links: Links::default(), totals: Totals::default() }
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = lock(&self.shared.state).transport.as_shared().stats();
        self.totals.add_fronts_to(&mut stats);
        stats
    }

    /// Gives the shared transport the limits that fit the machine, before it serves anything.
    pub(crate) fn lower_limits(&self, config: Config) {
        lock(&self.shared.state).transport.as_shared().lower_limits(config);
    }

    /// Audits the shared transport without taking a step, since a step could mend a fault first.
    pub(crate) fn audit(&self) {
        lock(&self.shared.state).transport.audit();
    }

    /// Has the shared side act on what a front has told it.
    fn settle(&self, events: &mut Events) {
        self.shared.run(self, events, |_| {});
    }
}

impl Cell {
    /// A connection's own transport. Its handlers reach it from any thread, so it has a lock too,
    /// which is not contended.
    pub(crate) fn front(front: Front, link: LinkKey) -> Self {
        Self { state: Mutex::new(State::new(Side::front(front, link))) }
    }

    /// The only way to change the transport, so that nothing can do so and wake nobody.
    pub(crate) fn run<T>(
        &self,
        common: &Common,
        events: &mut Events,
        act: impl FnOnce(&mut State) -> T,
    ) -> T {
        let mut state = lock(&self.state);
        state.transport.learn(common, None);
        let result = act(&mut state);
        let (has_told_shared, evicted) = match &mut state.transport {
            Side::Front(front) => (front.report(common), Vec::new()),
            Side::Shared(shared) => (false, shared.settle(common)),
        };
        state.collect(events);
        let due = state.take_due();
        drop(state);
        due.into_iter().for_each(Waker::wake);
        evicted.into_iter().for_each(|link| common.links.evict(link));
        if has_told_shared {
            common.settle(events);
        }
        result
    }

    /// Takes a front that is going away out of what its server counts.
    pub(crate) fn retire(&self, common: &Common) {
        if let Side::Front(front) = &mut lock(&self.state).transport {
            front.retire(common);
        }
    }
}

/// Lets the timer task and the backend end.
impl Drop for Cell {
    fn drop(&mut self) {
        let mut state = lock(&self.state);
        if let Side::Shared(_) = state.transport {
            let wakers = state.take_background();
            drop(state);
            wakers.into_iter().flatten().for_each(Waker::wake);
        }
    }
}
