//! The application's commands about calls and questions. `Transport` documents each.

use core::time::Duration;

use super::calls::{Answer, Prepared};
use super::{Local, TaskNotice};
use crate::event::{CommandError, Event, NotifyError};
use crate::ids::{CallId, QuestionId, SessionId, SubscriptionId};
use crate::json::{Json, Raw};
use crate::message::{Filter, Notification, Request};
use crate::refusal::NO_MEMORY;
use crate::rpc::{Error, Method};

impl Local {
    pub(crate) fn is_pending(&self, call: CallId) -> bool {
        self.calls.owed(call).is_some()
    }

    /// Whether a call has yet to end, whoever is to answer it.
    pub(crate) fn has_call(&self, call: CallId) -> bool {
        self.calls.request_of(call).is_some()
    }

    pub(crate) fn is_subscribed(&self, id: SubscriptionId) -> bool {
        self.streams.topics_of(id).is_some()
    }

    /// The request of a call to which the application has yet to respond.
    pub(crate) fn running(&self, call: CallId) -> Option<&Request> {
        self.calls.running(call)
    }

    /// Takes the answer to an `Event::Request`. [`Calls::conclude`](super::Calls::conclude) sends
    /// it.
    pub(crate) fn respond(
        &mut self,
        call: CallId,
        mut outcome: Result<Json, Error>,
    ) -> Result<(), CommandError> {
        self.calls.expect(call, Answer::Response)?;
        let bytes = outcome.as_ref().map_or_else(Error::len, |result| result.as_bytes().len());
        if !self.streams.takes_output(&self.cx, bytes) {
            outcome = Err(Error::internal(NO_MEMORY));
        }
        // `initialize` and `logging/setLevel` get here only with `offer_setup`. For those, -32601
        // leaves the answer to the transport.
        let unless_declined = |outcome: Result<Json, Error>| match outcome {
            Err(error) if error.code() == Error::METHOD_NOT_FOUND => Ok(None),
            other => other.map(Some),
        };
        let outcome = match self.calls[call].request().envelope().method {
            Method::Initialize => {
                self.conclude_initialize(call, unless_declined(outcome));
                return Ok(());
            }
            Method::SetLevel => {
                unless_declined(outcome).and_then(|_| self.sessions().set_log_level(call))
            }
            _ => outcome,
        };
        self.calls.conclude(&mut self.cx, &mut self.streams, call, outcome);
        Ok(())
    }

    pub(crate) fn respond_prepared(
        &mut self,
        call: CallId,
        prepared: Prepared,
    ) -> Result<(), CommandError> {
        if !self.streams.takes_output(&self.cx, prepared.bytes) {
            return self.respond(call, Err(Error::internal(NO_MEMORY)));
        }
        self.calls.expect(call, Answer::Response)?;
        self.calls.conclude_prepared(&mut self.cx, &mut self.streams, call, prepared);
        Ok(())
    }

    pub(crate) fn answer_notification(
        &mut self,
        call: CallId,
        verdict: Result<(), Error>,
    ) -> Result<(), CommandError> {
        self.calls.expect(call, Answer::Notification)?;
        match verdict {
            Ok(()) => self.calls.end(&mut self.cx, &mut self.streams, call, None),
            Err(error) => self.calls.fail(&mut self.cx, &mut self.streams, call, error),
        }
        Ok(())
    }

    pub(crate) fn answer_listen(
        &mut self,
        call: CallId,
        verdict: Result<Filter, Error>,
    ) -> Result<(), CommandError> {
        let stream = self.calls.expect(call, Answer::Listen)?;
        if verdict.as_ref().is_ok_and(Filter::withholds_resources)
            && !core::mem::replace(&mut self.has_withheld_resources, true)
        {
            self.cx.emit(Event::ResourcesWithheld);
        }
        match verdict {
            _ if cfg!(feature = "sessions") && self.streams[stream].is_unattended() => {
                self.sessions().finish_recheck(call, verdict)
            }
            Err(error) => self.calls.fail(&mut self.cx, &mut self.streams, call, error),
            Ok(filter) if self.calls[call].request().revision().has_handshake() => {
                let outcome = self.sessions().subscribe_uri(call, &filter);
                self.calls.conclude(&mut self.cx, &mut self.streams, call, outcome);
            }
            Ok(filter) => self.calls.subscribe(&mut self.cx, &mut self.streams, call, &filter),
        }
        Ok(())
    }

    pub(crate) fn notify(
        &mut self,
        call: CallId,
        notification: Notification,
    ) -> Result<(), NotifyError> {
        self.calls.notify(&mut self.cx, &mut self.streams, call, notification)
    }

    pub(crate) fn set_time_limit(
        &mut self,
        call: CallId,
        allowed: Duration,
    ) -> Result<(), CommandError> {
        self.streams.set_time_limit(&self.cx, self.calls.expect(call, Answer::Response)?, allowed);
        if self.calls[call].is_task() {
            self.cx.notice(TaskNotice::TimeLimit(call, allowed));
        }
        Ok(())
    }

    pub(crate) fn close_connection(&mut self, call: CallId) -> Result<(), CommandError> {
        self.streams.close_connection(&mut self.cx, self.calls.expect(call, Answer::Response)?);
        Ok(())
    }

    pub(crate) fn request(
        &mut self,
        call: CallId,
        method: &str,
        params: Option<Raw<'_>>,
    ) -> Result<QuestionId, Error> {
        self.calls.ask(&mut self.cx, &mut self.streams, call, method, params)
    }

    pub(crate) fn request_in_session(
        &mut self,
        session: SessionId,
        method: &str,
        params: Option<Raw<'_>>,
    ) -> Result<QuestionId, Error> {
        let key = self
            .cx
            .sessions()
            .find(session)
            .ok_or_else(|| Error::internal("the session has ended"))?;
        self.calls.ask_session(&mut self.cx, &mut self.streams, key, method, params)
    }

    pub(crate) fn withdraw(&mut self, question: QuestionId) {
        self.calls.withdraw(
            &mut self.cx,
            &mut self.streams,
            question,
            "the server withdrew its question",
        );
    }
}
