//! The ways in which a call ends, and what its client is told.

use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;

use super::calls::{Call, Duty};
use super::{CallId, CancelReason, Event, StreamId, Transport};
use crate::json::{Json, Object, Raw};
use crate::message::result::Outline;
use crate::message::{Error, Field, Request, input_requests, wire};
use crate::refusal::{Reason, Refusal};
use crate::seal;
use crate::session::SessionKey;

impl Transport {
    /// Ends a request with a result or an error, or starts a round of input.
    pub(super) fn conclude(&mut self, call: CallId, outcome: Result<Json, Error>) {
        if let Err(error) = outcome.and_then(|result| self.succeed(call, result)) {
            self.fail(call, error);
        }
    }

    fn succeed(&mut self, call: CallId, result: Json) -> Result<(), Error> {
        let mut outline = Outline::of(result)?;
        if outline.asks_for_input() {
            let (request, result) = (self.calls[call].request.clone(), &outline.result);
            if !request.envelope().takes_input() {
                return Err(Error::internal(
                    "the server asked for input, which only tools/call, prompts/get and resources/read can do",
                ));
            }
            let questions = input_requests(result.raw(), &request.0.client)?;
            if request.revision().has_handshake() {
                return self.begin_round(call, result, questions);
            }
            outline = Outline::of(self.seal_state(&request, result))?;
        }
        let request = &self.calls[call].request;
        let id = request.envelope().get(Field::Id).expect("a request has an id");
        let response = outline.response(id, request, &self.settings().description);
        self.end_call(call, Some(response));
        Ok(())
    }

    fn seal_state(&mut self, request: &Request, result: &Json) -> Json {
        let rest = Object::copy(result.raw(), &["requestState"]);
        let Some(state) = result.raw().get("requestState").filter(|state| !state.is_null()) else {
            return rest.finish();
        };
        let nonce = self.seed.draw();
        let expiry = self.now.since_unix_epoch().saturating_add(self.limits().state_time);
        rest.plain("requestState", seal::seal(&self.state_keys()[0], nonce, request, expiry, state))
            .finish()
    }

    /// Ends a call with an error: as an HTTP error if it has one and the head has not gone out.
    pub(super) fn fail(&mut self, call: CallId, error: Error) {
        let Call { stream: id, ref request, .. } = self.calls[call];
        let is_modern = !request.revision().has_handshake();
        let Some(request_id) = request.id() else {
            let refusal = self.scope_refusal(&error);
            self.streams[id].refusal =
                refusal.or(Some(Reason::NotificationRefused.with_error(error)));
            return self.end_call(call, None);
        };
        let error = match error.code() {
            Error::RESOURCE_NOT_FOUND if is_modern => error.with_code(Error::INVALID_PARAMS),
            _ => error,
        };
        let reason = match error.code() {
            _ if !is_modern => None,
            Error::METHOD_NOT_FOUND => Some(Reason::UnknownMethod),
            _ if error.is_invalid_message() => Some(Reason::InvalidMessage),
            Error::HEADER_MISMATCH => Some(Reason::HeaderMismatch),
            Error::MISSING_CAPABILITY => Some(Reason::MissingCapability),
            Error::UNSUPPORTED_VERSION => Some(Reason::UnsupportedVersion),
            _ => None,
        };
        match self.scope_refusal(&error).or_else(|| Some(reason?.with_error(error.clone()))) {
            Some(refusal) if self.can_refuse(id) => self.refuse_call(call, refusal),
            _ => self.end_call(call, Some(wire::error(Some(request_id.raw()), &error))),
        }
    }

    fn scope_refusal(&self, error: &Error) -> Option<Refusal> {
        let scope = error.scope()?;
        let refusal = Reason::InsufficientScope.with_error(error.clone());
        Some(match &self.settings().resource {
            Some(resource) => refusal.with_header(
                "www-authenticate",
                resource.challenge(Some("insufficient_scope"), Some(scope)),
            ),
            None => refusal,
        })
    }

    /// Whether the stream's one call still decides the HTTP status.
    pub(super) fn can_refuse(&self, id: StreamId) -> bool {
        let stream = &self.streams[id];
        !stream.is_open && !stream.is_batch && stream.exchange.is_some()
    }

    pub(super) fn refuse_call(&mut self, call: CallId, refusal: Refusal) {
        let call = self.remove_call(call);
        if let Some(exchange) = self.remove_stream(call.stream).exchange {
            self.refuse(exchange, call.request.envelope().refuse(refusal));
        }
    }

    /// Ends every call of a stream against the application's will.
    ///
    /// A client that is still there gets an error, since some wait a minute on a stream that
    /// simply ends.
    pub(super) fn give_up(&mut self, id: StreamId, reason: CancelReason) {
        for call in self.streams[id].calls.clone() {
            self.announce_cancel(call, reason);
            if matches!(self.calls[call].duty, Duty::Notification) {
                self.streams[id].refusal = Some(Reason::Unavailable.because(reason.to_string()));
                self.end_call(call, None);
            } else {
                self.fail(call, Error::internal(format!("{reason}")));
            }
        }
    }

    /// Acts on `notifications/cancelled`. Without a session the id could be anyone's.
    pub(super) fn cancel_by_id(&mut self, session: Option<SessionKey>, id: Option<Raw<'_>>) {
        let (Some(session), Some(id)) = (session, id) else {
            return;
        };
        let calls = self.sessions[session].streams.iter().flat_map(|&it| &self.streams[it].calls);
        let is_named = |call: &CallId| {
            self.calls[*call].request.envelope().id().is_some_and(|own| own.is_same_id(id))
        };
        for call in calls.copied().filter(is_named).collect::<Vec<_>>() {
            self.announce_cancel(call, CancelReason::Requested);
            self.end_call(call, None);
        }
    }

    pub(super) fn announce_cancel(&mut self, call: CallId, reason: CancelReason) {
        if !matches!(self.calls[call].duty, Duty::Input(_)) {
            self.events.push_back(Event::Cancelled { call, reason });
        }
    }

    pub(super) fn end_call(&mut self, call: CallId, response: Option<Json>) {
        let stream = self.remove_call(call).stream;
        self.call_ended(stream, response);
    }

    /// The one place where a call is dropped.
    pub(super) fn remove_call(&mut self, id: CallId) -> Call {
        self.withdraw_questions(id);
        let call = self.calls.remove(id).expect("a call is removed once");
        self.streams[call.stream].calls.retain(|other| *other != id);
        call
    }
}
