//! The way to a transport: takes its lock, and afterwards wakes tasks and starts jobs.

use std::sync::{Arc, Mutex, Weak};
use std::task::Waker;

use mcp_sansio::{CallId, Error, Event, Json, Now, QuestionId, Stats, Transport};
use smallvec::SmallVec;

use crate::job::Job;
use crate::lock;
use crate::server::Server;
use crate::state::{State, Wakers};

/// A handle on one transport: a connection's own, or the server's shared one.
#[derive(Clone)]
pub(crate) struct Hub(Arc<Inner>);

pub(crate) struct Inner {
    server: Server,
    /// A connection's handlers reach its transport from any thread, so it has a lock too. That
    /// lock is not contended.
    front: Option<Box<Mutex<State>>>,
}

/// Work that an input has caused, for the task that gave the input.
#[derive(Default)]
pub(crate) struct Inbox {
    pub(crate) jobs: Vec<Job>,
}

type Events = SmallVec<[Event; 1]>;
impl Hub {
    pub(crate) fn shared(server: &Server) -> Self {
        Self(Arc::new(Inner { server: server.clone(), front: None }))
    }

    pub(crate) fn front(server: &Server) -> Self {
        let mut transport = Transport::front(server.config().clone(), lock(&server.0.seed).fork());
        if let Some(since) = server.0.roster.shutdown_since() {
            transport.shutdown(since);
        }
        let front = Some(Box::new(Mutex::new(State::new(transport))));
        Self(Arc::new(Inner { server: server.clone(), front }))
    }

    /// The connection's transport that has this address, if it is still there.
    pub(crate) fn at(server: &Server, address: u64) -> Option<Self> {
        let found = lock(&server.0.askers).get(&address).cloned();
        found.as_ref().and_then(Weak::upgrade).map(Self)
    }

    pub(crate) fn server(&self) -> &Server {
        &self.0.server
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.0.front.is_none()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Acts on the transport, and spawns whatever work comes of it.
    pub(crate) fn run<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        let mut inbox = Inbox::default();
        let result = self.run_into(&mut inbox, act);
        inbox.jobs.into_iter().for_each(Job::spawn);
        result
    }

    /// Gives the transport a command, with the time.
    pub(crate) fn command<T>(&self, command: impl FnOnce(&mut Transport, Now) -> T) -> T {
        let now = self.server().now();
        self.run(|state| command(&mut state.transport, now))
    }

    /// Gives a command that ends `call`, and wakes those who wait for that.
    pub(crate) fn answer<T>(
        &self,
        call: CallId,
        command: impl FnOnce(&mut Transport, Now) -> T,
    ) -> T {
        let now = self.server().now();
        let (result, watchers) =
            self.run(|state| (command(&mut state.transport, now), state.take_watchers(call)));
        watchers.into_iter().for_each(Waker::wake);
        result
    }

    /// Acts on the transport. Waking, logging and handlers all wait until the lock is released.
    pub(crate) fn run_into<T>(&self, inbox: &mut Inbox, act: impl FnOnce(&mut State) -> T) -> T {
        let (mut wakers, mut events) = (Wakers::new(), Events::new());
        let result = {
            let state = &mut *lock(self.0.state());
            let totals = &self.server().0.totals;
            let (calls, gathering_bytes) = totals.load_beside(&state.reported);
            state.transport.set_outside_load(calls, gathering_bytes);
            let result = act(state);
            while let Some(event) = state.transport.poll_event() {
                if let Some(event) = state.deliver(event, &mut wakers) {
                    events.push(event);
                }
            }
            state.find_wakers(&mut wakers);
            match self.is_shared() {
                true => self.report(state),
                false => self.list(state),
            }
            result
        };
        if !wakers.is_empty() || !events.is_empty() {
            self.follow_up(inbox, &mut wakers, &mut events);
        }
        result
    }

    fn follow_up(&self, inbox: &mut Inbox, wakers: &mut Wakers, events: &mut Events) {
        wakers.drain(..).for_each(Waker::wake);
        for event in events.drain(..) {
            match event {
                event => inbox.jobs.extend(Job::start(self, event)),
            }
        }
    }

    /// Brings the server's totals up to date. A connection does so only before it sleeps, so a
    /// quick call writes to no memory that other threads share.
    pub(crate) fn report(&self, state: &mut State) {
        let stats = state.transport.stats();
        self.server().0.totals.replace(std::mem::replace(&mut state.reported, stats), stats);
    }

    /// A transport that has asked a client something must be found by the answer's connection.
    fn list(&self, state: &mut State) {
        if let Some(address) = state.transport.address().filter(|_| !state.is_listed) {
            state.is_listed = true;
            lock(&self.server().0.askers).insert(address, Arc::downgrade(&self.0));
        }
    }

    /// Asks a question with `ask`, and waits for its answer.
    pub(crate) async fn ask(
        &self,
        ask: impl FnOnce(&mut Transport) -> Result<QuestionId, Error>,
    ) -> Result<Json, Error> {
        struct Waiting<'a>(&'a Hub, QuestionId);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.run(|state| state.forget_answer(self.1));
            }
        }
        let question = self.run(|state| {
            let question = ask(&mut state.transport)?;
            state.await_answer(question);
            Ok::<_, Error>(question)
        })?;
        let _waiting = Waiting(self, question);
        std::future::poll_fn(|cx| self.run(|state| state.poll_answer(cx, question))).await
    }
}

impl Inner {
    fn state(&self) -> &Mutex<State> {
        self.front.as_deref().unwrap_or(&self.server.0.shared)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let Some(state) = self.front.as_deref().map(lock) else {
            return;
        };
        let mut lasting = Stats::default();
        lasting.refusals = state.transport.stats().refusals;
        self.server.0.totals.replace(state.reported, lasting);
        if let Some(address) = state.transport.address() {
            lock(&self.server.0.askers).remove(&address);
        }
    }
}
