//! The ways in which a call ends, and what its client is told.

use alloc::string::ToString;

use super::prepared::{self, Form, Prepared};
use super::{Answer, Awaiting, Call, Calls};
use crate::admission::{bearer, header_is_modern};
use crate::event::{CancelReason, Event, Outcome, Verdict};
use crate::http::{LastMember, Payload};
use crate::ids::{CallId, Exchange, SessionId, StreamId};
use crate::json::{Json, Raw};
use crate::local::context::Context;
use crate::local::exchanges::Phase;
use crate::local::notice::{Notice, ReplicaNotice};
use crate::local::streams::{Stream, Streams};
use crate::message::result::Outline;
use crate::message::urls_as_input;
use crate::refusal::{Reason, Refusal};
use crate::rpc::{Cause, Error, Kind, Method, wire};

impl Calls {
    /// Ends a request with a result or an error, or starts a round of input.
    pub(in crate::local) fn conclude(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        outcome: Result<Json, Error>,
    ) {
        let form = outcome.and_then(|result| Form::of(cx, &self.table[call].request, result));
        self.conclude_prepared(cx, streams, call, Prepared { bytes: 0, form });
    }

    pub(in crate::local) fn conclude_prepared(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        prepared: Prepared,
    ) {
        if let Err(error) = prepared.form.and_then(|form| self.succeed(cx, streams, call, form)) {
            match urls_as_input(&error, &self.table[call].request) {
                Some(input) => self.conclude(cx, streams, call, Ok(input)),
                None => self.fail(cx, streams, call, error),
            }
        }
    }

    fn succeed(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        form: Form,
    ) -> Result<(), Error> {
        let (request, is_task) = (&self.table[call].request, self.table[call].is_task());
        let (response, is_tool_error) = match form {
            Form::Input(input) if is_task => return self.ask_through_task(cx, call, *input),
            Form::Input(input) => match input.response {
                Some(response) => (response, false),
                None => return self.begin_round(cx, streams, call, *input),
            },
            Form::Response { names_task: true, .. }
                if request.revision().has_handshake() || is_task =>
            {
                return Err(Error::internal(
                    "the server answered with a task, which neither a handshake-era call nor a task can have",
                ));
            }
            Form::Response { response, is_tool_error, names_task } => {
                if names_task {
                    request.require_tasks()?;
                }
                (response, is_tool_error)
            }
        };
        self.end(cx, streams, call, Some((response, Verdict::Result { is_tool_error })));
        Ok(())
    }

    /// Ends a task whose client does not know of it with the `response` that asks its
    /// questions, as an ordinary call ends.
    pub(in crate::local) fn ask_as_call(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        response: Json,
    ) {
        self.reattach(cx, streams, call);
        self.end(cx, streams, call, Some((response, Verdict::Result { is_tool_error: false })));
    }

    /// Answers a poll with a `result` that lacks its `last` member, which all readers share.
    pub(in crate::local) fn respond_sharing(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        id: CallId,
        result: Json,
        last: &LastMember,
    ) {
        let outline = Outline::of(result).expect("the result is an object");
        let start = prepared::response(cx, &self.table[id].request, outline);
        let response = Payload::from(start).with_last(last);
        let call = self.remove(cx, streams, id);
        call.notice_end(cx, id, None);
        call.report(cx, |outcome| {
            let sent = (response.len(), Verdict::Result { is_tool_error: false });
            describe(outcome, &call, &streams[call.stream], Some(sent));
        });
        streams.finish(cx, call.stream, response);
    }

    /// Ends a call with an error: as an HTTP error if it has one and the head has not gone out.
    pub(in crate::local) fn fail(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        mut error: Error,
    ) {
        let Call { stream, ref request, .. } = self.table[call];
        let mut refusal = bearer::caller_refusal(&error, Some(&request.0.client), cx.settings());
        let Some(id) = request.id() else {
            let refusal = refusal.unwrap_or_else(|| Reason::NotificationRefused.with_error(error));
            streams.note_refusal(stream, refusal.with_context(request.head().host_context()));
            return self.end(cx, streams, call, None);
        };
        if !request.revision().has_handshake() {
            error = match error.code() {
                Error::RESOURCE_NOT_FOUND => error.with_code(Error::INVALID_PARAMS),
                Error::URLS_REQUIRED => error.with_code(Error::INTERNAL),
                _ => error,
            };
            refusal = refusal.or_else(|| Some(modern_reason(&error)?.with_error(error.clone())));
        } else if error.code() == Error::HEADER_MISMATCH && header_is_modern(request.head()) {
            refusal = Some(Reason::HeaderMismatch.with_error(error.clone()));
        }
        // A task that its client does not know of yet is no reason to lose the status.
        if refusal.is_some() {
            self.reattach(cx, streams, call);
        }
        match refusal {
            Some(refusal) if streams[self.table[call].stream].can_refuse() => {
                self.refuse(cx, streams, call, refusal)
            }
            _ => {
                let response = wire::error(Some(id.raw()), &error);
                self.end(cx, streams, call, Some((response, Verdict::Error(error.code()))))
            }
        }
    }

    /// Ends a call with an HTTP error. It is the only call of its stream, which has not opened.
    pub(in crate::local) fn refuse(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        refusal: Refusal,
    ) {
        self.table[call].notice_end(cx, call, None);
        let call = self.remove(cx, streams, call);
        let refusal = refusal.addressed_to(call.request.envelope());
        call.report(cx, |outcome| outcome.set_refusal(&refusal));
        streams.refuse(cx, call.stream, refusal.with_context(call.request.head().host_context()));
    }

    /// Ends every call of a stream against the application's will.
    ///
    /// A client that is still there gets an error, since some wait a minute on a stream that
    /// simply ends.
    pub(in crate::local) fn give_up(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        stream: StreamId,
        reason: CancelReason,
    ) {
        for call in streams[stream].calls().to_vec() {
            self.announce_cancel(cx, call, reason);
            if self.owed(call) == Some(Answer::Notification) {
                streams.note_refusal(stream, Reason::Unavailable.because(reason.to_string()));
                self.end(cx, streams, call, None);
            } else {
                self.fail(cx, streams, call, Error::internal(reason.to_string()));
            }
        }
    }

    /// The client of an exchange has gone. Its calls end, unless they can go on without it.
    pub(in crate::local) fn disconnect(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        exchange: Exchange,
    ) {
        if cx.exchanges().phase(exchange).is_none() {
            return;
        }
        // Once a request is admitted, its calls report its outcome, here or at another replica.
        if !matches!(cx.exchanges().phase(exchange), Some(Phase::Admitted | Phase::Serving(_))) {
            cx.finish(exchange, |it| it.set_cancelled(Some(CancelReason::Disconnected)));
        }
        let phase = cx.exchanges_mut().take(exchange);
        self.lose_client(cx, streams, exchange, phase);
    }

    /// Deals with what an exchange was doing, in `phase`, when it lost its client.
    pub(in crate::local) fn lose_client(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        exchange: Exchange,
        phase: Phase,
    ) {
        match phase {
            Phase::Admitted => cx.notice(ReplicaNotice::Abandoned(exchange)),
            Phase::Serving(stream) => {
                if let Some(reason) = streams.disconnect(cx, stream) {
                    self.give_up(cx, streams, stream, reason);
                }
            }
            _ => {}
        }
    }

    /// Acts on `notifications/cancelled`.
    pub(in crate::local) fn cancel(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        session: SessionId,
        id: Raw<'_>,
    ) {
        for call in self.names.find(&self.table, session, id) {
            // A call in the cancellation's own batch has not begun, and is left alone.
            if !matches!(self.table[call].awaiting, Awaiting::Start) {
                self.stop(cx, streams, call, CancelReason::Requested);
            }
        }
    }

    /// Drops a call, and leaves its `response` to [`Streams::call_ended`].
    pub(in crate::local) fn end(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        id: CallId,
        response: Option<(Json, Verdict)>,
    ) {
        let sent = response.as_ref().map(|(text, verdict)| (text.as_bytes().len(), *verdict));
        let response = response.map(|(text, _)| text);
        let call = self.remove(cx, streams, id);
        call.notice_end(cx, id, response.as_ref());
        call.report(cx, |outcome| describe(outcome, &call, &streams[call.stream], sent));
        streams.call_ended(cx, call.stream, response);
    }

    pub(super) fn announce_cancel(&mut self, cx: &mut Context, call: CallId, reason: CancelReason) {
        self.table[call].cancelled = Some(reason);
        let request = &self.table[call].request;
        if let Some(session) =
            request.session().filter(|_| request.envelope().is_request(Method::Initialize))
        {
            cx.notice(Notice::UnwantedSession(session));
        }
        if self.owed(call).is_some() {
            cx.emit(Event::Cancelled { call, reason });
        }
    }
}

/// The errors for which 2026-07-28 has an HTTP status.
fn modern_reason(error: &Error) -> Option<Reason> {
    match error.code() {
        Error::METHOD_NOT_FOUND => Some(Reason::UnknownMethod),
        _ if *error.cause() == Cause::InvalidMessage => Some(Reason::InvalidMessage),
        Error::HEADER_MISMATCH => Some(Reason::HeaderMismatch),
        Error::MISSING_CAPABILITY => Some(Reason::MissingCapability),
        Error::UNSUPPORTED_VERSION => Some(Reason::UnsupportedVersion),
        _ => None,
    }
}

fn describe(outcome: &mut Outcome, call: &Call, stream: &Stream, sent: Option<(usize, Verdict)>) {
    if !stream.has_status() && !call.is_task() {
        return;
    }
    match (call.request.envelope().kind, stream.refusal()) {
        (Kind::Notification, Some(refusal)) => outcome.set_refusal(refusal),
        (Kind::Notification, None) => outcome.set_status(202),
        _ => outcome.set_status(200),
    }
    if let Some((bytes, verdict)) = sent {
        outcome.set_message_sent(bytes, verdict);
    }
}
