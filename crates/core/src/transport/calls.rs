//! A call, and the application's commands about it.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::bridge::Round;
use super::exchange::Phase;
use super::{CallId, CommandError, NotifyError, StreamId, Transport};
use crate::admission::Forms;
use crate::json::Json;
use crate::message::{Content, Error, Field, LogLevel, Notification, Request};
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
    /// Answers [`Event::Request`](super::Event::Request), which ends the call.
    ///
    /// The response always fits, however full the stream is.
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

    /// Answers [`Event::Notification`](super::Event::Notification) with 202, or for an error 400.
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
}
