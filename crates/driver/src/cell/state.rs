//! What a cell's lock guards.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::task::{Context, Poll, Waker};

use mcp_sansio::cluster::{Command, Report};
use mcp_sansio::front::Unchecked;
use mcp_sansio::{
    CallId, Error, Event, Exchange, Instant, Json, Now, QuestionId, SessionId, SubscriptionId,
};

use super::Events;
use super::side::Side;
use crate::env::{Waiter, Waiters};

pub(crate) struct State {
    pub(crate) transport: Side,
    /// The link of each exchange, while it sleeps.
    links: BTreeMap<Exchange, Sleeper>,
    /// Those who wait for a call to end or to have room.
    calls: BTreeMap<CallId, Waiters>,
    subscriptions: BTreeMap<SubscriptionId, Waiters>,
    answers: BTreeMap<QuestionId, Answer>,
    /// The sessions whose hook some thread is running, and the events that it must pass on next.
    hooks: BTreeMap<SessionId, VecDeque<Event>>,
    /// The task that calls `keep_time`, while it sleeps.
    timer: Option<Waker>,
    /// When that task wakes. It stays when its deadline goes, or else each quick call would wake
    /// the task.
    alarm: Option<Instant>,
    backend: Backend,
    /// The tasks that `Cell::run` wakes once the lock is released.
    due: Vec<Waker>,
}

struct Sleeper {
    waker: Waker,
    /// A link that has no room is woken only by an abort.
    has_room: bool,
}

enum Answer {
    Awaited(Option<Waker>),
    Given(Result<Json, Error>),
}

enum Backend {
    Idle(Option<Waker>),
    /// The backend has taken commands, and has not come back for more.
    Busy,
}

impl State {
    pub(super) fn new(transport: Side) -> Self {
        Self {
            transport,
            links: BTreeMap::new(),
            calls: BTreeMap::new(),
            subscriptions: BTreeMap::new(),
            answers: BTreeMap::new(),
            hooks: BTreeMap::new(),
            timer: None,
            alarm: None,
            backend: Backend::Idle(None),
            due: Vec::new(),
        }
    }

    /// Sets who is woken by the exchange's abort, and with `has_room` by any action.
    pub(crate) fn set_link(&mut self, exchange: Exchange, waker: Option<&Waker>, has_room: bool) {
        match waker {
            Some(waker) => self.links.insert(exchange, Sleeper { waker: waker.clone(), has_room }),
            None => self.links.remove(&exchange),
        };
    }

    /// Takes back the timer's waker, and acts on deadlines that have passed.
    pub(crate) fn keep_time(&mut self, now: Now) {
        self.timer = None;
        self.alarm.take_if(|at| *at <= now.instant());
        if self.transport.poll_timeout().is_some_and(|at| at <= now.instant()) {
            self.transport.handle_timeout(now);
        }
    }

    /// Gives the time for the next [`Self::keep_time`]. `waker` is woken if an earlier one comes up.
    pub(crate) fn set_timer(&mut self, waker: &Waker) -> Option<Instant> {
        self.timer = Some(waker.clone());
        self.alarm = self.alarm.into_iter().chain(self.transport.poll_timeout()).min();
        self.alarm
    }

    /// Is ready once `call` has ended. Until then, the task is also woken when it has room.
    pub(crate) fn poll_ended(
        &mut self,
        cx: &Context<'_>,
        waiter: &mut Waiter,
        call: CallId,
    ) -> Poll<()> {
        if !self.transport.is_pending(call) {
            return Poll::Ready(());
        }
        self.calls.entry(call).or_default().add(waiter, cx.waker());
        Poll::Pending
    }

    /// Has those who wait on `call` look again. The transport gives no event for an answer.
    pub(crate) fn wake_call(&mut self, call: CallId) {
        if let Some(mut waiters) = self.calls.remove(&call) {
            self.due.extend(waiters.take());
        }
    }

    pub(crate) fn poll_unsubscribed(
        &mut self,
        cx: &Context<'_>,
        waiter: &mut Waiter,
        id: SubscriptionId,
    ) -> Poll<()> {
        if !self.transport.is_subscribed(id) {
            return Poll::Ready(());
        }
        self.subscriptions.entry(id).or_default().add(waiter, cx.waker());
        Poll::Pending
    }

    /// Keeps the answer to `question` from now until it is forgotten.
    pub(crate) fn await_answer(&mut self, question: QuestionId) {
        self.answers.insert(question, Answer::Awaited(None));
    }

    pub(crate) fn poll_answer(
        &mut self,
        cx: &Context<'_>,
        question: QuestionId,
    ) -> Poll<Result<Json, Error>> {
        match self.answers.insert(question, Answer::Awaited(Some(cx.waker().clone()))) {
            Some(Answer::Given(outcome)) => Poll::Ready(outcome),
            _ => Poll::Pending,
        }
    }

    /// Withdraws the question too, unless it has been answered.
    pub(crate) fn forget_answer(&mut self, now: Now, question: QuestionId) {
        self.answers.remove(&question);
        self.transport.withdraw(now, question);
    }

    /// The next event for the thread that has just run a hook of `session`.
    pub(crate) fn next_hook(&mut self, session: SessionId) -> Option<Event> {
        let next = self.hooks.get_mut(&session)?.pop_front();
        if next.is_none() {
            self.hooks.remove(&session);
        }
        next
    }

    pub(crate) fn poll_commands(&mut self, cx: &Context<'_>, most: usize) -> Poll<Vec<Command>> {
        let commands: Vec<Command> =
            std::iter::from_fn(|| self.transport.poll_backend()).take(most).collect();
        if commands.is_empty() {
            self.backend = Backend::Idle(Some(cx.waker().clone()));
            return Poll::Pending;
        }
        self.backend = Backend::Busy;
        Poll::Ready(commands)
    }

    /// Gives back what is to be read outside the lock.
    pub(crate) fn handle_backend(&mut self, now: Now, report: Report) -> Option<Unchecked> {
        if report == Report::Disconnected && matches!(self.backend, Backend::Busy) {
            self.backend = Backend::Idle(None);
        }
        self.transport.as_shared().take_report(now, report)
    }

    /// Whether the backend has carried out every command.
    pub(crate) fn is_flushed(&self) -> bool {
        !self.transport.has_backend_work() && !matches!(self.backend, Backend::Busy)
    }

    /// Finds out what the last inputs have caused: events, and tasks to wake.
    pub(super) fn collect(&mut self, events: &mut Events) {
        while let Some(event) = self.transport.poll_event() {
            self.deliver(event, events);
        }
        while let Some(exchange) = self.transport.poll_ready() {
            if let Entry::Occupied(link) = self.links.entry(exchange)
                && link.get().has_room
            {
                self.due.push(link.remove().waker);
            }
        }
        if let Backend::Idle(waker @ Some(_)) = &mut self.backend
            && self.transport.has_backend_work()
        {
            self.due.extend(waker.take());
        }
        if self.timer.is_some()
            && let Some(deadline) = self.transport.poll_timeout()
            && self.alarm.is_none_or(|alarm| deadline < alarm)
        {
            self.alarm = Some(deadline);
            self.due.extend(self.timer.take());
        }
    }

    /// The tasks to wake.
    pub(super) fn take_due(&mut self) -> Vec<Waker> {
        mem::take(&mut self.due)
    }

    pub(super) fn take_background(&mut self) -> [Option<Waker>; 2] {
        let backend = match &mut self.backend {
            Backend::Idle(waker) => waker.take(),
            Backend::Busy => None,
        };
        [self.timer.take(), backend]
    }

    /// Gives an event to those who wait for it, or else adds it to `events`.
    fn deliver(&mut self, event: Event, events: &mut Events) {
        match event {
            Event::Writable { call, .. } => self.wake_call(call),
            Event::Aborted { exchange, .. } => {
                self.due.extend(self.links.remove(&exchange).map(|link| link.waker));
            }
            Event::Cancelled { call, .. } => {
                self.wake_call(call);
                events.push(event);
            }
            Event::SubscriptionEnded { subscription, .. } => {
                self.due
                    .extend(self.subscriptions.remove(&subscription).unwrap_or_default().take());
            }
            Event::Answer { question, outcome, .. } => {
                if let Some(slot) = self.answers.get_mut(&question)
                    && let Answer::Awaited(waker) = mem::replace(slot, Answer::Given(outcome))
                {
                    self.due.extend(waker);
                }
            }
            // Hooks run outside the lock, where a later one could overtake an earlier one.
            Event::SessionOpened { session, .. }
            | Event::SessionLoggedIn { session, .. }
            | Event::Unsubscribed { session, .. }
            | Event::SessionEnded { session, .. } => match self.hooks.entry(session) {
                Entry::Occupied(running) => running.into_mut().push_back(event),
                Entry::Vacant(idle) => {
                    idle.insert(VecDeque::new());
                    events.push(event);
                }
            },
            other => events.push(other),
        }
    }
}
