//! The commands about one call, and the ways in which a call ends.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;

use super::bridge::Round;
use super::exchange::Phase;
use super::{CallId, CancelReason, CommandError, Event, NotifyError, StreamId, Transport};
use crate::admission::Forms;
use crate::json::{Json, Object};
use crate::message::result::Outline;
use crate::message::{
    Content, Error, Field, LogLevel, Notification, Request, input_requests, wire,
};
use crate::refusal::{Reason, Refusal};
use crate::seal;
use crate::session::QuestionId;
use crate::time::Now;

#[derive(Debug)]
pub(super) struct Call {
    pub(super) stream: StreamId,
    pub(super) request: Request,
    pub(super) duty: Duty,
    pub(super) questions: Vec<QuestionId>,
    pub(super) rounds: usize,
    pub(super) awaits_room: bool,
    progress: f64,
    /// How far the client saw progress get in earlier rounds.
    earlier_progress: f64,
}

/// What the call waits for.
#[derive(Debug)]
pub(super) enum Duty {
    /// The application's `respond`.
    Request,
    /// Its `answer_notification`.
    Notification,
    /// Its `answer_listen`.
    Listen,
    /// The client's answers to an `input_required` result.
    Input(Box<Round>),
}

impl Call {
    pub(super) fn new(stream: StreamId, request: Request) -> Self {
        Self {
            stream,
            request,
            duty: Duty::Request,
            questions: Vec::new(),
            rounds: 0,
            awaits_room: false,
            progress: f64::NEG_INFINITY,
            earlier_progress: f64::NEG_INFINITY,
        }
    }

    /// A handler may count from the start in each round, as it can for a modern client.
    pub(super) fn restart_progress(&mut self) {
        self.earlier_progress = self.earlier_progress.max(self.progress);
        self.progress = f64::NEG_INFINITY;
    }
}

impl Transport {
    /// Answers [`Event::Request`], which ends the call. The response always fits.
    ///
    /// A result is a JSON object. It gets what the client's revision demands, and loses what that
    /// revision would reject. An [`InputRequired`](crate::InputRequired) result leads to a new
    /// `Event::Request` once the client has answered. A result that cannot be sent becomes -32603.
    pub fn respond(
        &mut self,
        now: Now,
        call: CallId,
        outcome: Result<Json, Error>,
    ) -> Result<(), CommandError> {
        self.running(now, call)?;
        self.conclude(call, outcome);
        Ok(())
    }

    /// Answers [`Event::Notification`]: `Ok` gives 202, and an error gives 400.
    pub fn answer_notification(
        &mut self,
        now: Now,
        call: CallId,
        verdict: Result<(), Error>,
    ) -> Result<(), CommandError> {
        self.expect(now, call, |duty| matches!(duty, Duty::Notification))?;
        match verdict {
            Ok(()) => self.end_call(call, None),
            Err(error) => self.fail(call, error),
        }
        Ok(())
    }

    /// Sends a notification on the call's stream, which it opens.
    ///
    /// What the client did not ask for, or has no way to receive, is left out without an error.
    /// A stream takes messages until it holds [`Limits::stream_bytes`](crate::Limits::stream_bytes).
    pub fn notify(
        &mut self,
        now: Now,
        call: CallId,
        notification: Notification,
    ) -> Result<(), NotifyError> {
        let id = self.running(now, call)?;
        if !self.is_wanted(call, &notification.0)? || !self.streams[id].carries_events() {
            return Ok(());
        }
        let (state, stream) = (&mut self.calls[call], &mut self.streams[id]);
        // Only held responses can fill a stream that is not open, and opening lets them out.
        if stream.unsent_bytes >= self.config.0.limits.stream_bytes {
            (state.awaits_room, stream.is_awaited) = (true, true);
            self.open_events(id);
            return Err(NotifyError::Full(notification));
        }
        if let Content::Progress { done, .. } = notification.0 {
            state.progress = done;
        }
        let token = state.request.envelope().get(Field::ProgressToken);
        if let Some(message) = notification.0.into_message(token) {
            self.send(id, message.into());
        }
        Ok(())
    }

    /// Makes the call's response an event stream now, if the client takes one.
    pub fn open_stream(&mut self, now: Now, call: CallId) -> Result<(), CommandError> {
        let id = self.running(now, call)?;
        if self.streams[id].carries_events() {
            self.open_events(id);
        }
        Ok(())
    }

    /// Keeps the call's response one JSON object, however long it takes, unless a stream has
    /// opened or the client takes nothing else. Its notifications are then left out.
    pub fn keep_json(&mut self, now: Now, call: CallId) -> Result<(), CommandError> {
        let id = self.running(now, call)?;
        let stream = &mut self.streams[id];
        if !stream.is_open && !stream.is_batch && stream.forms == Forms::Both {
            stream.keeps_json = true;
            stream.clocks.silence = None;
        }
        Ok(())
    }

    /// Closes the call's connection while the call goes on, if the client will come back for the
    /// rest. Only a 2025-11-25 client with a session does. For any other this does nothing.
    pub fn close_connection(&mut self, now: Now, call: CallId) -> Result<(), CommandError> {
        let id = self.running(now, call)?;
        if self.streams[id].can_be_polled() {
            self.open_events(id);
            self.hang_up(id, Phase::Ending);
        }
        Ok(())
    }

    /// The stream of a call that waits for its response.
    pub(super) fn running(&mut self, now: Now, call: CallId) -> Result<StreamId, CommandError> {
        self.expect(now, call, |duty| matches!(duty, Duty::Request))
    }

    pub(super) fn expect(
        &mut self,
        now: Now,
        call: CallId,
        is_expected: impl Fn(&Duty) -> bool,
    ) -> Result<StreamId, CommandError> {
        self.now.advance_to(now);
        match self.calls.get(call) {
            None | Some(Call { duty: Duty::Input(_), .. }) => Err(CommandError::Ended),
            Some(call) if is_expected(&call.duty) => Ok(call.stream),
            Some(_) => Err(CommandError::WrongAnswer),
        }
    }

    fn is_wanted(&self, call: CallId, content: &Content) -> Result<bool, NotifyError> {
        let call = &self.calls[call];
        let envelope = call.request.envelope();
        Ok(match *content {
            Content::Progress { done, .. } if !done.is_finite() || done <= call.progress => {
                return Err(NotifyError::NotRising);
            }
            Content::Progress { done, .. } => {
                done > call.earlier_progress
                    && envelope.get(Field::ProgressToken).is_some_and(|it| it.is_id())
            }
            Content::Log { level, .. } => match self.streams[call.stream].session {
                Some(session) => level >= self.sessions[session].terms.log_level,
                None if call.request.revision().has_handshake() => level >= LogLevel::UNSET,
                None => envelope
                    .get(Field::LogLevel)
                    .and_then(LogLevel::read)
                    .is_some_and(|it| level >= it),
            },
            Content::Other { .. } => true,
        })
    }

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
