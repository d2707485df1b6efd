//! Principals take turns on the workers.
//!
//! A runtime polls tasks in the order in which they were woken, so a principal with a thousand busy
//! tasks would keep another's request waiting for a thousand polls. Each poll of a connection or of a
//! spawned job therefore passes its principal's queue. Only a few of one principal's tasks are let in
//! at a time, and once they have worked for a slice the rest wait until the runtime has served others.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use std::{fmt, mem};

use mcp_sansio::{Instant, Principal};

use super::server::Server;
use crate::env::{Alarm, Mutex, lock};

/// How long a principal works on each core before the others go first.
const SLICE: Duration = Duration::from_micros(500);
/// A principal who works for less than one part in this many of the time never uses up a slice.
const LIGHT: u32 = 8;
/// For this long after a poll that took a whole slice, the principal's next ones are expected to.
const HEAVY: Duration = Duration::from_millis(20);
/// Where a token is required, a new connection gets this many polls to show one before it waits with
/// those who have none. It can do little in them, and would otherwise wait behind a whole flood.
const FREE_POLLS: u8 = 2;
/// A task that was let in this long ago may be blocked, and no longer keeps another out.
const STUCK: Duration = Duration::from_millis(10);

/// The queue of each principal who has a task. All callers who have no principal share one.
#[derive(Default)]
pub(super) struct Turns(Mutex<BTreeMap<Option<String>, Weak<Queue>>>);

/// One task's place in its principal's queue.
#[derive(Default)]
pub(crate) struct Turn {
    queue: Option<Arc<Queue>>,
    /// It has a number while it waits or runs. Lower numbers go first.
    number: Option<u64>,
    began: Option<Instant>,
    polls: u8,
}

struct Queue {
    server: Server,
    name: Option<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    numbers: u64,
    waiting: BTreeMap<u64, Waker>,
    /// The tasks that have been let in and have yet to end their poll, and since when.
    admitted: Vec<(u64, Instant)>,
    /// When the work of this slice will have been forgotten.
    forgotten_at: Option<Instant>,
    /// When a poll last took a whole slice, while the server had other callers.
    heavy_at: Option<Instant>,
    /// Whether a task runs [`Queue::keep`], and its waker unless it is awake.
    has_keeper: bool,
    keeper: Option<Waker>,
}

/// Polls `task` only in the turns of whoever `principal` names at the time. With no `server` it does
/// not wait.
pub(crate) fn in_turns<F: Future + Unpin>(
    server: Option<Server>,
    principal: impl Fn() -> Option<Principal>,
    mut task: F,
) -> impl Future<Output = F::Output> {
    let mut turn = Turn::default();
    poll_fn(move |cx| {
        if let Some(server) = &server {
            ready!(turn.poll_begin(cx, server, &principal));
        }
        let polled = Pin::new(&mut task).poll(cx);
        turn.end(&principal);
        polled
    })
}

pub(super) fn has_tasks(server: &Server, principal: &Principal) -> bool {
    lock(&server.0.turns.0).contains_key(&Some(principal.name().into()))
}

impl Turn {
    /// Is ready when the task may work, which [`Self::end`] must follow. It always is on a server
    /// that does not tell its callers apart.
    pub(crate) fn poll_begin(
        &mut self,
        cx: &Context<'_>,
        server: &Server,
        principal: impl FnOnce() -> Option<Principal>,
    ) -> Poll<()> {
        if !server.config().has_principals() {
            return Poll::Ready(());
        }
        let queue = self.queue.get_or_insert_with(|| Queue::of(server, principal().as_ref()));
        let now = server.now().instant();
        if queue.name.is_none() && self.polls < FREE_POLLS && server.config().requires_token() {
            self.polls += 1;
        } else {
            ready!(queue.poll_enter(cx, &mut self.number, now));
        }
        self.began = Some(now);
        Poll::Ready(())
    }

    /// Ends the task's work, which counts for whoever `principal` names now.
    pub(crate) fn end(&mut self, principal: impl FnOnce() -> Option<Principal>) {
        let (Some(began), Some(queue)) = (self.began.take(), &mut self.queue) else {
            return;
        };
        let principal = principal();
        if queue.name.as_deref() != principal.as_ref().map(Principal::name) {
            queue.leave(self.number.take(), None);
            *queue = Queue::of(&queue.server, principal.as_ref());
        }
        queue.leave(self.number.take(), Some(began));
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let (Some(queue), Some(_)) = (&self.queue, self.number) {
            queue.leave(self.number, None);
        }
    }
}

impl Queue {
    fn of(server: &Server, principal: Option<&Principal>) -> Arc<Self> {
        let name = principal.map(|it| it.name().to_owned());
        let mut queues = lock(&server.0.turns.0);
        queues.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let state = Mutex::default();
            let queue = Arc::new(Self { server: server.clone(), name: name.clone(), state });
            queues.insert(name, Arc::downgrade(&queue));
            queue
        })
    }

    fn poll_enter(
        self: &Arc<Self>,
        cx: &Context<'_>,
        number: &mut Option<u64>,
        now: Instant,
    ) -> Poll<()> {
        let mut state = lock(&self.state);
        let was_called = number.is_some_and(|it| !state.waiting.contains_key(&it));
        state.numbers += 1;
        let number = *number.get_or_insert(state.numbers);
        state.admitted.retain(|it| it.0 != number);
        if (was_called && !self.is_spent(&state, now))
            || (state.waiting.is_empty() && self.has_room(&state, now))
        {
            state.admitted.push((number, now));
            return Poll::Ready(());
        }
        state.waiting.insert(number, cx.waker().clone());
        if !mem::replace(&mut state.has_keeper, true) {
            drop(state);
            self.server.env().runtime().spawn(Box::pin(self.clone().keep()));
        }
        Poll::Pending
    }

    /// Takes the task `number` out, counts the work that `began` then, and lets the next in.
    fn leave(&self, number: Option<u64>, began: Option<Instant>) {
        let now = self.server.now().instant();
        let took = began.map(|began| now.saturating_duration_since(began));
        let is_heavy = took.is_some_and(|it| it > SLICE && lock(&self.server.0.turns.0).len() > 1);
        let mut state = lock(&self.state);
        if let Some(number) = number {
            state.admitted.retain(|it| it.0 != number);
            state.waiting.remove(&number);
        }
        if let Some(took) = took {
            state.forgotten_at = Some(state.forgotten_at.unwrap_or(now).max(now) + took * LIGHT);
            state.heavy_at = is_heavy.then_some(now).or(state.heavy_at);
        }
        let keeper = if self.is_spent(&state, now) { state.keeper.take() } else { None };
        let called = self.call(&mut state, now);
        drop(state);
        called.into_iter().chain(keeper).for_each(Waker::wake);
    }

    /// Runs while tasks wait. It starts each new slice once the runtime has served the others, and
    /// lets tasks in past those that are stuck.
    fn keep(self: Arc<Self>) -> impl Future<Output = ()> {
        let (mut alarm, mut has_yielded) = (Alarm::default(), false);
        poll_fn(move |cx| {
            loop {
                let (env, now) = (self.server.env(), self.server.now().instant());
                let mut state = lock(&self.state);
                state.keeper = None;
                if mem::take(&mut has_yielded) {
                    state.forgotten_at = None;
                } else if self.is_spent(&state, now) {
                    drop(state);
                    has_yielded = true;
                    alarm.yield_now(cx, env);
                    return Poll::Pending;
                }
                state.admitted.retain(|&(_, since)| now < since + STUCK);
                let called = self.call(&mut state, now);
                let is_needed = !state.waiting.is_empty();
                (state.has_keeper, state.keeper) =
                    (is_needed, is_needed.then(|| cx.waker().clone()));
                drop(state);
                called.into_iter().for_each(Waker::wake);
                if !is_needed {
                    return Poll::Ready(());
                }
                ready!(alarm.poll(cx, env, Some(now + STUCK)));
            }
        })
    }

    /// Lets in as many of those who wait as there is room for. The caller wakes them.
    fn call(&self, state: &mut State, now: Instant) -> Vec<Waker> {
        let mut called = Vec::new();
        while self.has_room(state, now)
            && let Some((number, waker)) = state.waiting.pop_first()
        {
            state.admitted.push((number, now));
            called.push(waker);
        }
        called
    }

    /// Long polls leave a core for the others. Short ones come two to a core, so that none is idle.
    fn has_room(&self, state: &State, now: Instant) -> bool {
        let cores = self.server.env().cores();
        let is_heavy = state.heavy_at.is_some_and(|at| now < at + HEAVY);
        let most = if is_heavy { (cores - 1).max(1) } else { 2 * cores };
        state.admitted.len() < most && !self.is_spent(state, now)
    }

    fn is_spent(&self, state: &State, now: Instant) -> bool {
        let cores = self.server.env().cores() as u32;
        state.forgotten_at.is_some_and(|at| at > now + SLICE * cores * LIGHT)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let mut queues = lock(&self.server.0.turns.0);
        // The principal may have got a new queue since the last handle on this one went.
        if queues.get(&self.name).is_some_and(|it| it.strong_count() == 0) {
            queues.remove(&self.name);
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("number", &self.number).finish_non_exhaustive()
    }
}
