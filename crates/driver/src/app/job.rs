//! One piece of the application's work, from the event that asks for it to the command that
//! answers.

use std::future::ready;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use mcp_sansio::{
    CallId, Error, Event, Exchange, Filter, Json, Principal, Request, Response, SubscriptionId,
    TokenError, front,
};
use tracing::Span;

use super::call::Call;
use super::faults::contain;
use super::handler::Boxed;
use super::place::{Place, Reply};
use super::subscription::Subscription;
use super::turns::{has_tasks, in_turns};
use super::{hooks, telemetry};
use crate::env::Waiter;

/// A future of the application's, which answers its event even if it panics or is dropped.
pub(crate) struct Job {
    place: Place,
    span: Span,
    work: Option<Work>,
    /// Its place among those who wait for its call to end.
    waiter: Waiter,
    /// Its request, unless that is small and in a front, where the job has no need of it.
    request: Option<Request>,
    /// Whether the request is large, until the first poll. That is when a handler reads its arguments.
    is_large: bool,
}

enum Work {
    Call(CallId, Boxed<Result<Json, Error>>),
    Notification(CallId, Boxed<Result<(), Error>>),
    Listen(CallId, Boxed<Result<Filter, Error>>, Option<(SubscriptionId, Request)>),
    Token(Exchange, Boxed<Result<Principal, TokenError>>),
    Route(Exchange, Boxed<Response>),
    Head(Exchange, Boxed<Result<Option<Principal>, Error>>),
}

impl Job {
    /// Makes a job of an event that needs an answer, and acts on any other at once.
    pub(crate) fn start(place: &Place, event: Event) -> Option<Self> {
        let server = place.server();
        let handler = &server.0.handler;
        let request = match &event {
            Event::Request { request, .. }
            | Event::Notification { request, .. }
            | Event::Listen { request, .. } => Some(request),
            _ => None,
        };
        let is_large = request.is_some_and(front::is_large);
        let request = request.filter(|_| is_large || place.is_shared()).cloned();
        let span = |request: &Request| server.telemetry().span(request, || handler.knows(request));
        let (span, work) = match event {
            Event::Request { call, request, .. } => {
                (span(&request), Work::Call(call, handler.call(Call::new(place, call, request))))
            }
            Event::Notification { call, request, .. } => {
                (span(&request), Work::Notification(call, handler.notification(request)))
            }
            Event::Listen { call, request, filter, subscription, .. } => {
                let opens = subscription.map(|id| (id, request.clone()));
                (
                    span(&request),
                    Work::Listen(
                        call,
                        Box::pin(hooks::listen(server.clone(), request, filter)),
                        opens,
                    ),
                )
            }
            Event::Token { exchange, token, .. } => {
                (Span::none(), Work::Token(exchange, hooks::verify(server, token)))
            }
            Event::Route { exchange, head, .. } => {
                (Span::none(), Work::Route(exchange, Box::pin(hooks::route(server.clone(), head))))
            }
            Event::Head { exchange, head, .. } => {
                (Span::none(), Work::Head(exchange, Box::pin(hooks::check(server.clone(), head))))
            }
            Event::Update(mut update) => {
                let rule = server.0.hooks.visibility.as_ref()?;
                contain(|| rule.narrow_update(&mut update))?;
                place.command(|transport, now| transport.deliver(now, update));
                return None;
            }
            other => {
                note(place, other);
                return None;
            }
        };
        Some(Self {
            place: place.clone(),
            span,
            work: Some(work),
            waiter: Waiter::default(),
            request,
            is_large,
        })
    }

    /// Gives it a task of its own. A large one first has its first poll off the workers.
    pub(crate) fn spawn(mut self) {
        let server = self.place.server().clone();
        let own = self.request.as_ref().map(|request| request.principal().cloned());
        let principal = own.unwrap_or_else(|| self.place.principal());
        if mem::take(&mut self.is_large) {
            server.env().aside(principal.as_ref(), || self.begin());
        } else {
            let task = in_turns(Some(server.clone()), move || principal.clone(), self);
            server.env().runtime().spawn(Box::pin(task));
        }
    }

    /// Gives it its first poll here, which is all that most need, and spawns it otherwise.
    pub(crate) fn begin(mut self) {
        let cx = &mut Context::from_waker(Waker::noop());
        if self.is_large() || Pin::new(&mut self).poll(cx).is_pending() {
            self.spawn();
        }
    }

    /// Whether it must be spawned before it is polled.
    pub(crate) fn is_large(&self) -> bool {
        self.is_large
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.place.is_shared()
    }

    /// Polls the work. If that admits a request whose body has come, `take` gets the jobs of that.
    ///
    /// The caller passes the reply on: with [`Self::send`], or under a hold of the lock that it needs anyway.
    pub(crate) fn run(
        &mut self,
        cx: &mut Context<'_>,
        take: &mut dyn FnMut(Self),
    ) -> Poll<Option<Reply>> {
        let _entered = (!self.span.is_none()).then(|| self.span.clone().entered());
        // The work is polled first, so a cancelled handler sees that once before it is dropped.
        if let Poll::Ready(reply) = self.advance(Some(cx), take) {
            return Poll::Ready(reply);
        }
        if let Some(Work::Call(call, _) | Work::Notification(call, _) | Work::Listen(call, ..)) =
            self.work
        {
            ready!(self.place.run(|state| state.poll_ended(cx, &mut self.waiter, call)));
            telemetry::cancelled(&self.span);
            self.discard();
            return Poll::Ready(None);
        }
        Poll::Pending
    }

    pub(crate) fn send(&self, reply: Option<Reply>) {
        if let Some(reply) = reply {
            let now = self.place.server().now();
            self.place.run(|state| reply.give(state, now));
        }
    }

    /// Polls the work, or with no `cx` gives up on it, and passes on any answer but a call's.
    fn advance(
        &mut self,
        cx: Option<&mut Context<'_>>,
        take: &mut dyn FnMut(Self),
    ) -> Poll<Option<Reply>> {
        let mut reply = None;
        let (place, waker) = (&self.place, cx.as_ref().map(|cx| cx.waker()));
        match &mut self.work {
            None => {}
            Some(Work::Call(call, future)) => {
                let outcome = ready!(step(future, cx)).unwrap_or_else(failed);
                telemetry::answered(&self.span, outcome.as_ref());
                reply = Some(place.reply(*call, self.request.as_ref(), outcome));
            }
            Some(Work::Notification(call, future)) => {
                let verdict = ready!(step(future, cx)).unwrap_or_else(failed);
                place.answer(*call, |it, now| it.answer_notification(now, *call, verdict));
            }
            Some(Work::Listen(call, future, opens)) => {
                let verdict = ready!(step(future, cx)).unwrap_or_else(failed);
                let accepted = verdict.as_ref().ok().cloned();
                if place.answer(*call, |it, now| it.answer_listen(now, *call, verdict))
                    && let (Some((id, request)), Some(filter)) = (opens.take(), accepted)
                {
                    let opened = Subscription { place: place.clone(), id, request, filter };
                    contain(|| place.server().0.handler.subscription_opened(opened));
                }
            }
            Some(Work::Token(exchange, future)) => {
                let verdict = ready!(step(future, cx)).unwrap_or(Err(TokenError::Unavailable));
                if poll_join(place, verdict.as_ref().ok(), waker).is_pending() {
                    *future = Box::pin(ready(verdict));
                    return Poll::Pending;
                }
                place.answer_token(*exchange, verdict, take);
            }
            Some(Work::Route(exchange, future)) => {
                let response = ready!(step(future, cx)).unwrap_or(Response::empty(500));
                place.command(|it, now| it.answer_route(now, *exchange, response).ok());
            }
            Some(Work::Head(exchange, future)) => {
                let verdict = ready!(step(future, cx)).unwrap_or_else(failed);
                if poll_join(place, verdict.iter().flatten().next(), waker).is_pending() {
                    *future = Box::pin(ready(verdict));
                    return Poll::Pending;
                }
                let now = place.server().now();
                place.run_with(take, |state| match verdict {
                    Ok(Some(principal)) => state.transport.admit_as(now, *exchange, principal).ok(),
                    other => state.transport.answer_head(now, *exchange, other.map(drop)).ok(),
                });
            }
        }
        self.discard();
        Poll::Ready(reply)
    }

    /// Drops the work. A panic is contained, since a future's destructors are the application's
    /// code too.
    fn discard(&mut self) {
        let work = self.work.take();
        contain(|| drop(work));
    }
}

impl Future for Job {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.run(cx, &mut Self::spawn).map(|reply| self.send(reply))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.work.is_some()
            && let Poll::Ready(reply) = self.advance(None, &mut Self::spawn)
        {
            self.send(reply);
        }
    }
}

/// Counts a front's socket as `principal`'s. If it was not, and that one has other tasks, this
/// yields, so that the request is served in that one's turn.
fn poll_join(place: &Place, principal: Option<&Principal>, waker: Option<&Waker>) -> Poll<()> {
    if principal.is_some_and(|it| place.note_principal(it) && has_tasks(place.server(), it))
        && let Some(waker) = waker
    {
        waker.wake_by_ref();
        return Poll::Pending;
    }
    Poll::Ready(())
}

/// Logs an event that starts no job, and tells the handler of it if that is its business.
fn note(place: &Place, event: Event) {
    let handler = &place.server().0.handler;
    let mut next = Some(event);
    while let Some(event) = next {
        place.server().telemetry().event(&event);
        let session = match event {
            Event::SessionOpened { session, .. } => {
                contain(|| handler.session_opened(session));
                session
            }
            Event::SessionEnded { session, reason, .. } => {
                contain(|| handler.session_ended(session, reason));
                session
            }
            Event::SessionLoggedIn { session, principal, .. } => {
                contain(|| handler.session_logged_in(session, &principal));
                session
            }
            Event::Unsubscribed { session, uri, .. } => {
                contain(|| handler.resource_unsubscribed(session, &uri));
                session
            }
            Event::Finished(outcome) => {
                for observe in &place.server().0.hooks.observers {
                    contain(|| observe(&outcome));
                }
                return;
            }
            _ => return,
        };
        // What has happened to the session meanwhile was kept for this thread.
        next = place.run(|state| state.next_hook(session));
    }
}

fn failed<T>() -> Result<T, Error> {
    Err(Error::internal("the server failed while it handled the request"))
}

/// Polls a future. It gives `Ready(None)` if the future panics, or if there is no `cx`.
fn step<T>(future: &mut Boxed<T>, cx: Option<&mut Context<'_>>) -> Poll<Option<T>> {
    match cx.and_then(|cx| contain(|| future.as_mut().poll(cx))) {
        Some(poll) => poll.map(Some),
        None => Poll::Ready(None),
    }
}
