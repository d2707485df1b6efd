//! A transport, and the tasks that wait on it.

use std::collections::BTreeMap;
use std::task::{Context, Poll, Waker};

use mcp_sansio::{
    CallId, Error, Event, Exchange, Instant, Json, QuestionId, Stats, SubscriptionId, Transport,
};
use smallvec::SmallVec;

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
    pub(crate) reported: Stats,
    /// Whether the server can find it by its address.
    pub(crate) is_listed: bool,
}

enum Answer {
    Awaited(Option<Waker>),
    Given(Result<Json, Error>),
}

pub(crate) type Wakers = SmallVec<[Waker; 4]>;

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
        if !self.transport.is_subscribed(id) {
            return Poll::Ready(());
        }
        wait_among(self.followers.entry(id).or_default(), cx)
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

    pub(crate) fn forget_answer(&mut self, question: QuestionId) {
        self.answers.remove(&question);
    }

    pub(crate) fn take_watchers(&mut self, call: CallId) -> Vec<Waker> {
        self.watchers.remove(&call).unwrap_or_default()
    }

    /// Gives an event to those who wait for it, or else hands it back.
    pub(crate) fn deliver(&mut self, event: Event, wakers: &mut Wakers) -> Option<Event> {
        match event {
            Event::Writable { call, .. } => wakers.extend(self.take_watchers(call)),
            Event::Cancelled { call, .. } => {
                wakers.extend(self.take_watchers(call));
                return Some(event);
            }
            Event::SubscriptionEnded { subscription, .. } => {
                wakers.extend(self.followers.remove(&subscription).unwrap_or_default());
            }
            Event::Answer { question, outcome, .. } => {
                let slot = self.answers.get_mut(&question)?;
                if let Answer::Awaited(waker) = std::mem::replace(slot, Answer::Given(outcome)) {
                    wakers.extend(waker);
                }
            }
            other => return Some(other),
        }
        None
    }

    pub(crate) fn find_wakers(&mut self, wakers: &mut Wakers) {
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

fn wait_among(wakers: &mut Vec<Waker>, cx: &Context<'_>) -> Poll<()> {
    if !wakers.iter().any(|waker| waker.will_wake(cx.waker())) {
        wakers.push(cx.waker().clone());
    }
    Poll::Pending
}
