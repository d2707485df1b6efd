//! A transport, and the tasks that wait on it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};

use mcp_sansio::{
    Admitted, CallId, Error, Event, Exchange, Instant, Json, Now, QuestionId, Stats,
    SubscriptionId, Transport,
};
use smallvec::SmallVec;

use crate::job::Job;
use crate::server::Server;
use crate::{lock, telemetry};

/// A handle on one transport: a connection's own, or the server's shared one.
#[derive(Clone)]
pub(crate) struct Hub(Arc<Inner>);

pub(crate) struct Inner {
    server: Server,
    /// A connection's handlers reach its transport from any thread, so it has a lock too. That
    /// lock is not contended.
    front: Option<Box<Mutex<State>>>,
}

pub(crate) struct State {
    pub(crate) transport: Transport,
    /// Whoever pulls an exchange's actions, while they sleep.
    pub(crate) pullers: BTreeMap<Exchange, Waker>,
    /// Whoever waits for a call to end or to have room.
    watchers: BTreeMap<CallId, Vec<Waker>>,
    /// Whoever waits for a subscription to end.
    followers: BTreeMap<SubscriptionId, Vec<Waker>>,
    answers: BTreeMap<QuestionId, Answer>,
    /// Whoever runs the timer, and until when they sleep.
    pub(crate) timekeeper: Option<(Waker, Option<Instant>)>,
    /// The backend, while it waits for commands.
    pub(crate) backend: Option<Waker>,
    /// Whether it has taken commands and not come back for more.
    pub(crate) backend_is_busy: bool,
    /// What has been added to the server's totals.
    reported: Stats,
    is_listed: bool,
}

enum Answer {
    Awaited(Option<Waker>),
    Given(Result<Json, Error>),
}

/// Work that an input has caused, for the task that gave the input.
#[derive(Default)]
pub(crate) struct Inbox {
    pub(crate) jobs: Vec<Job>,
    pub(crate) handoff: Option<Box<Admitted>>,
}

type Events = SmallVec<[Event; 1]>;
type Wakers = SmallVec<[Waker; 4]>;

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
                Event::Handoff { admitted, .. } => inbox.handoff = Some(admitted),
                event => inbox.jobs.extend(Job::start(self, event)),
            }
        }
    }

    /// Brings the server's totals up to date. A connection does so only before it sleeps, so a
    /// quick call writes to no memory that other threads share.
    pub(crate) fn report(&self, state: &mut State) {
        let stats = state.transport.stats();
        self.server().0.totals.replace(&std::mem::replace(&mut state.reported, stats), &stats);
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
                self.0.run(|state| state.answers.remove(&self.1));
            }
        }
        let question = self.run(|state| {
            let question = ask(&mut state.transport)?;
            state.answers.insert(question, Answer::Awaited(None));
            Ok::<_, Error>(question)
        })?;
        let _waiting = Waiting(self, question);
        std::future::poll_fn(|cx| {
            self.run(|state| {
                match state.answers.insert(question, Answer::Awaited(Some(cx.waker().clone()))) {
                    Some(Answer::Given(outcome)) => Poll::Ready(outcome),
                    _ => Poll::Pending,
                }
            })
        })
        .await
    }
}

impl State {
    pub(crate) fn new(transport: Transport) -> Self {
        Self {
            transport,
            pullers: BTreeMap::new(),
            watchers: BTreeMap::new(),
            followers: BTreeMap::new(),
            answers: BTreeMap::new(),
            timekeeper: None,
            backend: None,
            backend_is_busy: false,
            reported: Stats::default(),
            is_listed: false,
        }
    }

    /// Is ready once `call` has ended. Until then, the task is also woken when it has room.
    pub(crate) fn poll_ended(&mut self, cx: &Context<'_>, call: CallId) -> Poll<()> {
        if !self.transport.is_pending(call) {
            return Poll::Ready(());
        }
        wait_among(self.watchers.entry(call).or_default(), cx)
    }

    pub(crate) fn poll_unsubscribed(&mut self, cx: &Context<'_>, id: SubscriptionId) -> Poll<()> {
        match self.transport.watch_subscription(id) {
            Ok(()) => wait_among(self.followers.entry(id).or_default(), cx),
            Err(_) => Poll::Ready(()),
        }
    }

    fn take_watchers(&mut self, call: CallId) -> Vec<Waker> {
        self.watchers.remove(&call).unwrap_or_default()
    }

    /// Gives an event to those who wait for it, or else hands it back.
    fn deliver(&mut self, event: Event, wakers: &mut Wakers) -> Option<Event> {
        match event {
            Event::Writable { call } => wakers.extend(self.take_watchers(call)),
            Event::Cancelled { call, .. } => {
                wakers.extend(self.take_watchers(call));
                return Some(event);
            }
            Event::SubscriptionEnded { subscription } => {
                wakers.extend(self.followers.remove(&subscription).unwrap_or_default());
            }
            Event::Answer { question, outcome } => {
                let slot = self.answers.get_mut(&question)?;
                if let Answer::Awaited(waker) = std::mem::replace(slot, Answer::Given(outcome)) {
                    wakers.extend(waker);
                }
            }
            other => return Some(other),
        }
        None
    }

    fn find_wakers(&mut self, wakers: &mut Wakers) {
        while let Some(exchange) = self.transport.poll_ready() {
            if let Some(puller) = self.pullers.remove(&exchange) {
                wakers.push(puller);
            }
        }
        if let Some(backend) = self.backend.take_if(|_| self.transport.has_backend_work()) {
            wakers.push(backend);
        }
        if let Some((_, until)) = &self.timekeeper
            && let Some(deadline) = self.transport.poll_timeout()
            && until.is_none_or(|until| deadline < until)
        {
            wakers.extend(self.timekeeper.take().map(|(waker, _)| waker));
        }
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
        self.server.0.totals.replace(&state.reported, &lasting);
        if let Some(address) = state.transport.address() {
            lock(&self.server.0.askers).remove(&address);
        }
    }
}

fn wait_among(wakers: &mut Vec<Waker>, cx: &Context<'_>) -> Poll<()> {
    if !wakers.iter().any(|waker| waker.will_wake(cx.waker())) {
        wakers.push(cx.waker().clone());
    }
    Poll::Pending
}

/// Logs an event that starts no job, and tells the handler of it if that is its business.
pub(crate) fn note(server: &Server, event: Event) {
    telemetry::event(&event);
    let handler = &server.0.handler;
    crate::job::contain(|| match event {
        Event::SessionOpened { session } => handler.session_opened(session),
        Event::SessionEnded { session, reason } => handler.session_ended(session, reason),
        _ => {}
    });
}
