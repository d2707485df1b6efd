//! Requests from the server to a handshake-era client, and their answers.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::{CallId, Event, Transport};
use crate::auth::{Owner, Principal};
use crate::json::{Json, Object, Raw};
use crate::message::{Client, Envelope, Error, check_capability, wire};
use crate::refusal::{Reason, Refusal};
use crate::session::{QuestionId, SessionId, SessionKey};
use crate::time::{Instant, Now};

#[derive(Debug)]
pub(super) struct Question {
    asker: Asker,
    /// Only this session, or without one this principal, may answer.
    session: Option<SessionId>,
    owner: Owner,
    deadline: Option<Instant>,
}

#[derive(Debug)]
pub(super) enum Asker {
    /// The application, on a call's stream.
    Call(CallId),
    /// The bridge, for this key of a call's `inputRequests`.
    Round(CallId, String),
    /// The application, on a session's listener.
    Session(SessionKey),
}

impl Transport {
    /// Sends a request to the client on the call's stream. [`Event::Answer`] follows.
    ///
    /// Only handshake-era clients can be asked so. Prefer an
    /// [`InputRequired`](crate::InputRequired) result, which works for all. The error is fit to
    /// end the call with.
    pub fn request(
        &mut self,
        now: Now,
        call: CallId,
        method: &str,
        params: Option<Json>,
    ) -> Result<QuestionId, Error> {
        self.running(now, call).map_err(|error| Error::internal(format!("{error}")))?;
        let request = &self.calls[call].request;
        if !request.revision().has_handshake() {
            return Err(Error::internal(format!(
                "the server cannot send a request in protocol version {}; it must answer with input_required",
                request.revision()
            )));
        }
        let params = params.as_ref().map(Json::raw);
        check(method, params, &request.0.client)?;
        self.ask_on_stream(call, Asker::Call(call), method, params)
    }

    /// Sends a request to a session's client on its listener. [`Event::Answer`] follows.
    pub fn request_in_session(
        &mut self,
        now: Now,
        session: SessionId,
        method: &str,
        params: Option<Json>,
    ) -> Result<QuestionId, Error> {
        self.now.advance_to(now);
        let key =
            self.sessions.find(session).ok_or_else(|| Error::internal("the session has ended"))?;
        let session = &self.sessions[key];
        let params = params.as_ref().map(Json::raw);
        check(method, params, &session.client(session.terms.revision, None))?;
        self.check_room(session.questions.len())?;
        let id =
            self.add_question(Asker::Session(key), Some(session.id), session.terms.owner.clone());
        self.sessions[key].questions.push(id);
        self.send_to_session(key, wire::request(&id.to_wire(), method, params).into());
        Ok(id)
    }

    pub(super) fn ask_on_stream(
        &mut self,
        call: CallId,
        asker: Asker,
        method: &str,
        params: Option<Raw<'_>>,
    ) -> Result<QuestionId, Error> {
        let state = &self.calls[call];
        let stream = state.stream;
        if !self.streams[stream].carries_events() {
            return Err(Error::internal(
                "the server needs input, but has no event stream on which to ask",
            ));
        }
        self.check_room(state.questions.len())?;
        let owner = Principal::owner(state.request.principal());
        let id = self.add_question(asker, state.request.session(), owner);
        self.calls[call].questions.push(id);
        self.send(stream, wire::request(&id.to_wire(), method, params).into());
        Ok(id)
    }

    fn check_room(&self, pending: usize) -> Result<(), Error> {
        match pending < self.limits().questions {
            true => Ok(()),
            false => {
                Err(Error::internal("the server has too many questions open (limits.questions)"))
            }
        }
    }

    fn add_question(
        &mut self,
        asker: Asker,
        session: Option<SessionId>,
        owner: Owner,
    ) -> QuestionId {
        let transport = *self.address.get_or_insert_with(|| u64::from_le_bytes(self.seed.draw()));
        let id = QuestionId { node: self.seed.node(), transport, secret: self.seed.draw() };
        let mut question = Question { asker, session, owner, deadline: None };
        let deadline = self.now.after(self.limits().question_time);
        self.question_timers.set(id, &mut question.deadline, Some(deadline));
        self.questions.insert(id, question);
        id
    }

    /// The question that `response` answers, if this client is the one who was asked.
    pub(super) fn find_question(
        &self,
        response: &Envelope,
        session: Option<SessionId>,
        owner: &Owner,
    ) -> Result<QuestionId, Refusal> {
        let was_asked = |id: &QuestionId| {
            self.questions.get(id).is_some_and(|it| it.session == session && it.owner == *owner)
        };
        response.id().and_then(QuestionId::read).filter(was_asked).ok_or_else(|| {
            Reason::UnexpectedResponse.because(
                "no request with this id waits for an answer from this client; it may have timed \
                 out, or have been sent by another process",
            )
        })
    }

    /// Takes a response that has passed `find_question`.
    pub(super) fn take_answer(&mut self, response: &Envelope) {
        if let Some(id) = response.id().and_then(QuestionId::read) {
            self.settle(id, response.outcome());
        }
    }

    pub(super) fn question_timed_out(&mut self, id: QuestionId) {
        self.retract(id);
        let error = Error::internal("the client did not answer in time (limits.question_time)");
        self.settle(id, Err(error));
    }

    /// Drops the questions of a call that is ending.
    pub(super) fn withdraw_questions(&mut self, call: CallId) {
        for id in core::mem::take(&mut self.calls[call].questions) {
            self.retract(id);
            if let Some(Asker::Call(_)) = self.remove_question(id) {
                let outcome = Err(Error::internal("the call ended before the client answered"));
                self.events.push_back(Event::Answer { question: id, outcome });
            }
        }
    }

    pub(super) fn fail_questions(&mut self, questions: Vec<QuestionId>, why: &str) {
        for id in questions {
            self.settle(id, Err(Error::internal(why)));
        }
    }

    /// Tells the client to stop asking its user.
    fn retract(&mut self, id: QuestionId) {
        let params = Object::new().plain("requestId", id.to_wire()).finish();
        let message = wire::notification("notifications/cancelled", Some(params.raw()));
        match self.questions[&id].asker {
            Asker::Call(call) | Asker::Round(call, _) => {
                self.queue(self.calls[call].stream, message.into())
            }
            Asker::Session(session) => self.send_to_session(session, message.into()),
        }
    }

    fn settle(&mut self, id: QuestionId, outcome: Result<Json, Error>) {
        match self.remove_question(id) {
            Some(Asker::Round(call, key)) => self.continue_round(call, &key, outcome),
            Some(_) => self.events.push_back(Event::Answer { question: id, outcome }),
            // A batch can answer one question twice, or end a call with its first answer.
            None => {}
        }
    }

    fn remove_question(&mut self, id: QuestionId) -> Option<Asker> {
        let mut question = self.questions.remove(&id)?;
        self.question_timers.set(id, &mut question.deadline, None);
        let listed = match question.asker {
            Asker::Call(call) | Asker::Round(call, _) => &mut self.calls[call].questions,
            Asker::Session(session) => &mut self.sessions[session].questions,
        };
        listed.retain(|other| *other != id);
        Some(question.asker)
    }
}

fn check(method: &str, params: Option<Raw<'_>>, client: &Client) -> Result<(), Error> {
    params.map_or(Ok(()), |params| wire::check_params(method, params))?;
    check_capability(method, params, client)
}
