//! Carries one client's requests, one at a time, to the transport that serves each.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use mcp_sansio::{Action, Exchange, HttpEvent, Instant, Now, RequestHead};

use crate::hub::{Hub, Inbox};
use crate::job::Job;
use crate::peer::Peer;
use crate::server::Server;
use crate::state::State;
use crate::time::Alarm;

/// The server as a host with its own HTTP stack sees it: a request goes in, actions come out.
///
/// [`open`](Self::open) a request, give it its body with [`handle_http`](Self::handle_http) once
/// [`Action::Continue`] asks for that, and [`poll_action`](Self::poll_action) until `End` or
/// `Abort`. Dropping the link counts as a disconnect.
pub struct Link {
    pub(crate) server: Server,
    pub(crate) now: Now,
    peer: Arc<dyn Any + Send + Sync>,
    /// This link's own transport, whose jobs and timer it runs.
    front: Option<Hub>,
    shared: Option<Hub>,
    exchange: Option<(Hub, Exchange)>,
    inbox: Inbox,
    alarm: Alarm,
    /// The next deadline of a transport that is not the shared one.
    deadline: Option<Instant>,
    member: usize,
    waker: Option<Waker>,
    is_parked: bool,
    pub(crate) is_shutting_down: bool,
}

impl Link {
    /// A link for one connection, or for one request. The server must have been
    /// [started](crate::adapter::start).
    pub fn new(server: &Server, peer: Peer) -> Self {
        Self {
            member: server.0.roster.join(),
            now: server.now(),
            server: server.clone(),
            peer: Arc::new(peer),
            front: None,
            shared: None,
            exchange: None,
            inbox: Inbox::default(),
            alarm: Alarm::default(),
            deadline: None,
            waker: None,
            is_parked: false,
            is_shutting_down: false,
        }
    }

    /// Starts a request. One that is still under way counts as disconnected.
    pub fn open(&mut self, head: RequestHead) {
        self.handle_http(HttpEvent::Closed);
        self.now = self.server.now();
        self.begin(head);
    }

    /// Takes what happened next to the request.
    pub fn handle_http(&mut self, event: HttpEvent) {
        let (now, is_last) = (self.now, matches!(event, HttpEvent::Closed));
        self.on_exchange(|state, exchange| {
            state.transport.handle_http(now, exchange, event);
            if is_last {
                state.pullers.remove(&exchange);
            }
        });
        if is_last {
            self.end_exchange();
        } else if let Some(admitted) =
            self.on_exchange(|state, exchange| state.transport.take_handoff(exchange)).flatten()
        {
            let asker = admitted.address().and_then(|address| Hub::at(&self.server, address));
            let hub = asker.unwrap_or_else(|| {
                self.shared.get_or_insert_with(|| Hub::shared(&self.server)).clone()
            });
            let exchange =
                hub.run_into(&mut self.inbox, |state| state.transport.adopt(now, *admitted));
            self.exchange = Some((hub, exchange));
        }
    }

    /// The next step of the response. This is also what runs the request's handler and timers.
    pub fn poll_action(&mut self, cx: &mut Context<'_>) -> Poll<Action> {
        loop {
            if let Some(action) = self.pull_one(None) {
                return Poll::Ready(action);
            }
            self.wake_up();
            self.run_jobs(cx);
            if let Some(action) = std::task::ready!(self.park(cx, true, None)) {
                return Poll::Ready(action);
            }
        }
    }

    /// Moves the request's handler to a task of its own. For a host that stops polling while its
    /// client is slow.
    pub fn spawn_handlers(&mut self) {
        self.inbox.jobs.drain(..).for_each(Job::spawn);
    }

    pub(crate) fn begin(&mut self, mut head: RequestHead) {
        head.set_context(self.peer.clone());
        let (hub, now) = (self.front.get_or_insert_with(|| Hub::front(&self.server)), self.now);
        let exchange = hub.run_into(&mut self.inbox, |state| state.transport.open(now, head));
        self.exchange = Some((hub.clone(), exchange));
    }

    /// Reads the clock, and acts on what has come due.
    pub(crate) fn wake_up(&mut self) {
        let now = self.server.now();
        self.now = now;
        if let Some(since) =
            self.server.0.roster.shutdown_since().filter(|_| !self.is_shutting_down)
        {
            self.is_shutting_down = true;
            self.front.iter().for_each(|hub| hub.run(|state| state.transport.shutdown(since)));
        }
        let is_due = self.deadline.is_some_and(|deadline| deadline <= now.instant());
        if is_due || std::mem::take(&mut self.is_parked) {
            self.deadline = None;
            let is_shared = self.exchange.as_ref().is_some_and(|(hub, _)| hub.is_shared());
            // While this task runs, its handlers need not wake it.
            self.on_exchange(|state, exchange| {
                state.pullers.remove(&exchange);
                if !is_shared {
                    state.timekeeper = None;
                    state.transport.handle_timeout(now);
                }
            });
        }
    }

    /// Polls each job once, and says whether there was one.
    ///
    /// A job of another transport can outlive this link. It gets this first poll here all the
    /// same, since most need no other.
    pub(crate) fn run_jobs(&mut self, cx: &mut Context<'_>) -> bool {
        let jobs = &mut self.inbox.jobs;
        let had_jobs = !jobs.is_empty();
        jobs.retain_mut(|job| Pin::new(job).poll(cx).is_pending());
        let is_foreign =
            |job: &mut Job| self.front.as_ref().is_none_or(|front| !job.runs_on(front));
        jobs.extract_if(.., is_foreign).for_each(Job::spawn);
        had_jobs
    }

    /// Arranges to be woken. It is ready if there is something to do after all, perhaps with an
    /// action that has just come.
    pub(crate) fn park(
        &mut self,
        cx: &mut Context<'_>,
        wants_actions: bool,
        own_deadline: Option<Instant>,
    ) -> Poll<Option<Action>> {
        if !self.waker.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
            self.server.0.roster.set_waker(self.member, self.waker.insert(cx.waker().clone()));
        }
        if self.server.0.roster.shutdown_since().is_some() != self.is_shutting_down {
            return Poll::Ready(None);
        }
        if let Some(action) = wants_actions.then(|| self.pull_one(Some(cx.waker()))).flatten() {
            return Poll::Ready(Some(action));
        }
        self.deadline = None;
        if let Some(front) = &self.front {
            let is_serving = self.exchange.as_ref().is_some_and(|(hub, _)| hub.is(front));
            self.is_parked |= is_serving;
            self.deadline = front.run(|state| {
                front.report(state);
                let deadline = state.transport.poll_timeout().filter(|_| is_serving);
                state.timekeeper = is_serving.then(|| (cx.waker().clone(), deadline));
                deadline
            });
            // A stream of the shared transport can stay open for hours.
            if !is_serving && self.exchange.is_some() {
                (self.front, self.inbox) = (None, Inbox::default());
            }
        }
        let deadline = self.deadline.into_iter().chain(own_deadline).min();
        self.alarm.poll(cx, &self.server, deadline).map(|()| None)
    }

    /// Gives `take` actions for as long as it returns true. If they run out first, `waker` is
    /// woken by the next.
    pub(crate) fn pull(&mut self, waker: Option<&Waker>, mut take: impl FnMut(Action) -> bool) {
        let has_ended = self.on_exchange(|state, exchange| {
            while let Some(action) = state.transport.poll_action(exchange) {
                let is_last = matches!(action, Action::End | Action::Abort);
                if is_last {
                    state.pullers.remove(&exchange);
                }
                if !take(action) || is_last {
                    return is_last;
                }
            }
            if let Some(waker) = waker {
                state.pullers.insert(exchange, waker.clone());
            }
            false
        });
        if has_ended == Some(true) {
            self.end_exchange();
        }
    }

    fn pull_one(&mut self, waker: Option<&Waker>) -> Option<Action> {
        let mut pulled = None;
        self.pull(waker, |action| {
            pulled = Some(action);
            false
        });
        pulled
    }

    /// A job that is left has been cancelled, or its deadline has passed. It gets its last poll.
    fn end_exchange(&mut self) {
        (self.exchange, self.deadline, self.is_parked) = (None, None, false);
        if !self.inbox.jobs.is_empty() {
            self.run_jobs(&mut Context::from_waker(Waker::noop()));
            self.inbox.jobs.clear();
        }
    }

    fn on_exchange<T>(&mut self, act: impl FnOnce(&mut State, Exchange) -> T) -> Option<T> {
        let (hub, exchange) = self.exchange.as_ref()?;
        Some(hub.run_into(&mut self.inbox, |state| act(state, *exchange)))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.now = self.server.now();
        self.handle_http(HttpEvent::Closed);
        // A handler's thread may hold the transport for a while yet.
        self.front.iter().for_each(|front| front.run(|state| front.report(state)));
        self.server.0.roster.leave(self.member);
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").finish_non_exhaustive()
    }
}
