//! Requests from the server to a handshake-era client, and their answers.

use alloc::format;
use alloc::string::ToString;

use super::questions::{Asked, Asker};
use super::{Answer, Calls};
use crate::auth::Principal;
use crate::event::Event;
use crate::ids::{CallId, QuestionId, SessionKey, StreamId};
use crate::json::{Json, Object, Raw};
use crate::local::context::Context;
use crate::local::streams::Streams;
use crate::message::{Client, check_capability, fit_question};
use crate::refusal::{Reason, Refusal};
use crate::rpc::{Envelope, Error, wire};
use crate::time::Instant;

/// Requests to clients come with the feature for sessions.
const CAN_ASK: bool = cfg!(feature = "sessions");
const INPUT_OVER: &str = "the client has closed its side of the connection, and cannot answer";

impl Calls {
    pub(in crate::local) fn open_questions(&self) -> usize {
        self.questions.len()
    }

    /// Sends the application's request on a call's stream.
    pub(in crate::local) fn ask(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        method: &str,
        params: Option<Raw<'_>>,
    ) -> Result<QuestionId, Error> {
        self.expect(call, Answer::Response).map_err(|error| Error::internal(error.to_string()))?;
        let request = &self.table[call].request;
        if !request.revision().has_handshake() {
            return Err(Error::internal(format!(
                "the server cannot send a request in protocol version {}; it must answer with input_required",
                request.revision()
            )));
        }
        check(method, params, &request.0.client)?;
        if request.session().is_none() && !request.0.client.presumed_capable {
            return Err(Error::internal(
                "the server cannot send a request to a client without a session, unless it has the \
                 ask_sessionless_clients setting",
            ));
        }
        let fitted = fit_question(method, params, &request.0.client, || cx.draw())?;
        let params = fitted.as_ref().map(Json::raw).or(params);
        self.ask_on_stream(cx, streams, call, Asker::Call(call), method, params)
    }

    /// Sends the application's request on a session's listener.
    pub(in crate::local) fn ask_session(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        key: SessionKey,
        method: &str,
        params: Option<Raw<'_>>,
    ) -> Result<QuestionId, Error> {
        let session = &cx.sessions()[key];
        let client = session.client(session.terms().revision, None);
        check(method, params, &client)?;
        check_room(cx, self.questions.on_listener(key))?;
        let asked = Asked { session: Some(session.id()), owner: session.terms().owner.clone() };
        let fitted = fit_question(method, params, &client, || cx.draw())?;
        let params = fitted.as_ref().map(Json::raw).or(params);
        let id = self.add_question(cx, Asker::Session(key), asked);
        streams.send_to_session(cx, key, wire::request(&id.to_wire(), method, params).into());
        Ok(id)
    }

    pub(super) fn ask_on_stream(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        asker: Asker,
        method: &str,
        params: Option<Raw<'_>>,
    ) -> Result<QuestionId, Error> {
        let state = &self.table[call];
        let stream = state.stream;
        if !CAN_ASK || !streams[stream].carries_events() {
            return Err(Error::internal(
                "the server needs input, but has no event stream on which to ask",
            ));
        }
        if streams[stream].is_input_over() {
            return Err(Error::internal(INPUT_OVER));
        }
        check_room(cx, &state.questions)?;
        let owner = Principal::owner(state.request.principal());
        let id = self.add_question(cx, asker, Asked { session: state.request.session(), owner });
        self.table[call].questions.push(id);
        streams.send(cx, stream, wire::request(&id.to_wire(), method, params).into());
        Ok(id)
    }

    fn add_question(&mut self, cx: &mut Context, asker: Asker, asked: Asked) -> QuestionId {
        let id = QuestionId { node: cx.node(), secret: cx.draw() };
        self.questions.insert(id, asker, asked, cx.now().after(cx.limits().question_time));
        id
    }

    /// Fails unless `response` answers a question that was put to this client.
    pub(in crate::local) fn check_answer(
        &self,
        response: &Envelope,
        client: &Asked,
    ) -> Result<(), Refusal> {
        let id = response.id().filter(|_| CAN_ASK).and_then(QuestionId::read);
        if !id.is_some_and(|id| self.questions.was_put_to(id, client)) {
            return Err(Reason::UnexpectedResponse.because(
                "no request with this id waits for an answer from this client; it may have timed \
                 out, or have been sent by another process",
            ));
        }
        Ok(())
    }

    /// Takes a response that has been [checked](Self::check_answer).
    pub(in crate::local) fn take_answer(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        response: &Envelope,
    ) {
        if CAN_ASK && let Some(id) = response.id().and_then(QuestionId::read) {
            self.settle(cx, streams, id, response.outcome());
        }
    }

    /// Gives a question its outcome, unless it has had one: a batch can answer one question twice,
    /// or end a call with its first answer.
    fn settle(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        id: QuestionId,
        outcome: Result<Json, Error>,
    ) {
        match self.remove_question(id) {
            Some(Asker::Round(call, key)) => self.continue_round(cx, streams, call, key, outcome),
            Some(_) => cx.emit(Event::Answer { question: id, outcome }),
            None => {}
        }
    }

    /// Ends a question with an error, and tells the client to stop asking its user.
    pub(in crate::local) fn withdraw(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        id: QuestionId,
        why: &str,
    ) {
        self.retract(cx, streams, id);
        self.settle(cx, streams, id, Err(Error::internal(why)));
    }

    pub(in crate::local) fn next_deadline(&self) -> Option<Instant> {
        self.questions.next_deadline()
    }

    pub(in crate::local) fn handle_timeout(&mut self, cx: &mut Context, streams: &mut Streams) {
        while CAN_ASK && let Some(id) = self.questions.pop_overdue(cx.now().instant()) {
            let why = "the client did not answer in time (limits.question_time)";
            self.withdraw(cx, streams, id, why);
        }
    }

    pub(in crate::local) fn session_ended(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        session: SessionKey,
    ) {
        while let Some(&id) = self.questions.on_listener(session).first() {
            self.settle(cx, streams, id, Err(Error::internal("the session ended")));
        }
    }

    /// Fails the questions of a stream's calls.
    pub(in crate::local) fn end_input(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        stream: StreamId,
    ) {
        for call in streams[stream].calls().to_vec() {
            // The call can vanish in this loop, since a question that fails ends its round's call.
            while let Some(&id) = self.table.get(call).and_then(|call| call.questions.first()) {
                self.withdraw(cx, streams, id, INPUT_OVER);
            }
        }
    }

    /// Drops the questions of a call that is ending.
    pub(super) fn withdraw_questions(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
    ) {
        while CAN_ASK && let Some(&id) = self.table[call].questions.first() {
            self.retract(cx, streams, id);
            if let Some(Asker::Call(_)) = self.remove_question(id) {
                let outcome = Err(Error::internal("the call ended before the client answered"));
                cx.emit(Event::Answer { question: id, outcome });
            }
        }
    }

    /// Tells the client that a question is cancelled.
    fn retract(&self, cx: &mut Context, streams: &mut Streams, id: QuestionId) {
        let message = || {
            let params = Object::new().plain("requestId", id.to_wire()).finish();
            wire::notification("notifications/cancelled", Some(params.raw())).into()
        };
        match self.questions.asker(id) {
            Some(&(Asker::Call(call) | Asker::Round(call, _))) => {
                streams.queue(cx, self.table[call].stream, message())
            }
            Some(&Asker::Session(session)) => streams.send_to_session(cx, session, message()),
            None => {}
        }
    }

    fn remove_question(&mut self, id: QuestionId) -> Option<Asker> {
        let asker = self.questions.remove(id)?;
        if let Asker::Call(call) | Asker::Round(call, _) = asker {
            self.table[call].questions.retain(|other| *other != id);
        }
        Some(asker)
    }
}

fn check(method: &str, params: Option<Raw<'_>>, client: &Client) -> Result<(), Error> {
    if let Some(params) = params {
        wire::check_params(method, params)?;
    }
    check_capability(method, params, client)
}

fn check_room(cx: &Context, open: &[QuestionId]) -> Result<(), Error> {
    if open.len() >= cx.limits().questions {
        return Err(Error::internal("the server has too many questions open (limits.questions)"));
    }
    Ok(())
}
