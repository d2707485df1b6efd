//! One piece of the application's work, from the event that asks for it to the command that
//! answers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use mcp_sansio::{
    CallId, Error, Event, Exchange, Filter, Json, Principal, Request, Response, SubscriptionId,
    TokenError,
};
use tracing::Span;

use crate::call::Call;
use crate::handler::Boxed;
use crate::hub::Hub;
use crate::server::Server;
use crate::subscription::Subscription;
use crate::telemetry;

/// It always answers, even if it panics or is dropped.
pub(crate) struct Job {
    hub: Hub,
    span: Span,
    work: Option<Work>,
}

enum Work {
    Call(CallId, Boxed<Result<Json, Error>>),
    Notification(CallId, Boxed<Result<(), Error>>),
    Listen(CallId, Boxed<Result<Filter, Error>>, Option<(SubscriptionId, Request)>),
    Token(Exchange, Boxed<Result<Principal, TokenError>>),
    Route(Exchange, Boxed<Response>),
}

impl Job {
    pub(crate) fn start(hub: &Hub, event: Event) -> Option<Self> {
        let server = hub.server();
        let handler = || server.0.handler.clone();
        let (span, work) = match event {
            Event::Request { call, request, .. } => (
                telemetry::span(&request),
                Work::Call(call, handler().call(Call::new(hub, call, request))),
            ),
            Event::Notification { call, request, .. } => (
                telemetry::span(&request),
                Work::Notification(call, handler().notification(request)),
            ),
            Event::Listen { call, request, filter, subscription, .. } => {
                let opens = subscription.map(|id| (id, request.clone()));
                (
                    telemetry::span(&request),
                    Work::Listen(call, handler().listen(request, filter), opens),
                )
            }
            Event::Token { exchange, token, .. } => {
                (Span::none(), Work::Token(exchange, server.verify(token)))
            }
            Event::Route { exchange, head, .. } => {
                (Span::none(), Work::Route(exchange, server.route(head)))
            }
            other => {
                note(server, other);
                return None;
            }
        };
        Some(Self { hub: hub.clone(), span, work: Some(work) })
    }

    pub(crate) fn spawn(self) {
        let server = self.hub.server().clone();
        server.runtime().spawn(Box::pin(self));
    }

    /// Whether it belongs to `hub`'s connection, and so has no reason to outlive it.
    pub(crate) fn runs_on(&self, hub: &Hub) -> bool {
        self.hub.is(hub)
    }

    /// Polls the work, or with no `cx` gives up on it, and passes on the answer if there is one.
    fn advance(&mut self, cx: Option<&mut Context<'_>>) -> Poll<()> {
        let hub = &self.hub;
        match &mut self.work {
            None => {}
            Some(Work::Call(call, future)) => {
                let outcome = ready!(step(future, cx)).unwrap_or_else(failed);
                telemetry::outcome(&self.span, outcome.as_ref());
                hub.answer(*call, |transport, now| transport.respond(now, *call, outcome).ok());
            }
            Some(Work::Notification(call, future)) => {
                let verdict = ready!(step(future, cx)).unwrap_or_else(failed);
                hub.answer(*call, |it, now| it.answer_notification(now, *call, verdict).ok());
            }
            Some(Work::Listen(call, future, opens)) => {
                let verdict = ready!(step(future, cx)).unwrap_or_else(failed);
                answer_listen(hub, *call, opens.take(), verdict);
            }
            Some(Work::Token(exchange, future)) => {
                let verdict = ready!(step(future, cx)).unwrap_or(Err(TokenError::Unavailable));
                hub.command(|transport, now| transport.answer_token(now, *exchange, verdict).ok());
            }
            Some(Work::Route(exchange, future)) => {
                let response = ready!(step(future, cx)).unwrap_or(Response::empty(500));
                hub.command(|transport, now| transport.answer_route(now, *exchange, response).ok());
            }
        }
        self.discard();
        Poll::Ready(())
    }

    /// A future's destructors are the application's code too.
    fn discard(&mut self) {
        let work = self.work.take();
        contain(|| drop(work));
    }
}

impl Future for Job {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let _entered = self.span.clone().entered();
        // The work is polled first, so a cancelled handler sees that once before it is dropped.
        if self.advance(Some(cx)).is_ready() {
            return Poll::Ready(());
        }
        if let Some(Work::Call(call, _) | Work::Notification(call, _) | Work::Listen(call, ..)) =
            self.work
        {
            ready!(self.hub.run(|state| state.poll_ended(cx, call)));
            telemetry::cancelled(&self.span);
            self.discard();
            return Poll::Ready(());
        }
        Poll::Pending
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.work.is_some() {
            let _ = self.advance(None);
        }
    }
}

fn answer_listen(
    hub: &Hub,
    call: CallId,
    opens: Option<(SubscriptionId, Request)>,
    verdict: Result<Filter, Error>,
) {
    let accepted = verdict.as_ref().ok().cloned();
    let answered = hub.answer(call, |transport, now| transport.answer_listen(now, call, verdict));
    if let (Ok(()), Some((id, request)), Some(filter)) = (answered, opens, accepted) {
        let opened = Subscription { hub: hub.clone(), id, request, filter };
        contain(|| hub.server().0.handler.subscription_opened(opened));
    }
}

/// Logs an event that starts no job, and tells the handler of it if that is its business.
fn note(server: &Server, event: Event) {
    telemetry::event(&event);
    let handler = &server.0.handler;
    contain(|| match event {
        Event::SessionOpened { session, .. } => handler.session_opened(session),
        Event::SessionEnded { session, reason, .. } => handler.session_ended(session, reason),
        _ => {}
    });
}

fn failed<T>() -> Result<T, Error> {
    Err(Error::internal("the server failed while it handled the request"))
}

/// `Ready(None)` if the future panicked, or is not to be polled.
fn step<T>(future: &mut Boxed<T>, cx: Option<&mut Context<'_>>) -> Poll<Option<T>> {
    match cx.and_then(|cx| contain(|| future.as_mut().poll(cx))) {
        Some(poll) => poll.map(Some),
        None => Poll::Ready(None),
    }
}

/// Runs the application's code. The panic hook has already shown what a panic said.
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).inspect_err(|_| telemetry::panicked()).ok()
}
