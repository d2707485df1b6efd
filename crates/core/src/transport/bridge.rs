//! Plays the modern client's part in `input_required` for a handshake-era client.
//!
//! Each input request goes out as a request on the call's stream. When all are answered, the
//! application is called again with the answers and its state, which never leaves the process.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::calls::Duty;
use super::questions::Asker;
use super::{CallId, Event, Transport};
use crate::json::{Json, Object, Raw};
use crate::message::{Error, InputRequest};
use crate::refusal::Quoted;

#[derive(Debug)]
pub(super) struct Round {
    state: Option<Json>,
    answers: Vec<(String, Json)>,
}

impl Transport {
    pub(super) fn begin_round(
        &mut self,
        call: CallId,
        result: &Json,
        requests: Vec<InputRequest<'_>>,
    ) -> Result<(), Error> {
        let limit = self.limits().input_rounds;
        if self.calls[call].rounds >= limit {
            return Err(Error::internal(format!(
                "the server asked for input more than {limit} times (limits.input_rounds)"
            )));
        }
        self.withdraw_questions(call);
        for InputRequest { key, method, params } in requests {
            let named = self.name_elicitation(&method, params);
            let params = named.as_ref().map(Json::raw).or(params);
            self.ask_on_stream(call, Asker::Round(call, key), &method, params)?;
        }
        let state = result.get("requestState").filter(|state| !state.raw().is_null());
        self.calls[call].duty = Duty::Input(Box::new(Round { state, answers: Vec::new() }));
        self.end_round_if_answered(call);
        Ok(())
    }

    pub(super) fn continue_round(&mut self, call: CallId, key: &str, outcome: Result<Json, Error>) {
        match (outcome, &mut self.calls[call].duty) {
            (Ok(answer), Duty::Input(round)) => {
                round.answers.push((key.into(), answer));
                self.end_round_if_answered(call);
            }
            (Ok(_), _) => unreachable!("a round's questions are withdrawn when it ends"),
            (Err(error), _) => {
                let message = format!("the server got no input for {}: {error}", Quoted(key));
                self.fail(call, Error::internal(message));
            }
        }
    }

    /// The next round is a new call, so that what is left of the last one cannot act on it.
    fn end_round_if_answered(&mut self, last: CallId) {
        if !self.calls[last].questions.is_empty() {
            return;
        }
        let mut next = self.remove_call(last);
        let Duty::Input(round) = core::mem::replace(&mut next.duty, Duty::Request) else {
            unreachable!("only a call that waits for input has a round to end");
        };
        let mut answers = Object::new();
        for (key, answer) in &round.answers {
            answers.insert(key, answer.raw());
        }
        let answers = (!round.answers.is_empty()).then(|| answers.finish());
        next.request = next.request.with_input(answers, round.state);
        next.rounds += 1;
        next.awaits_room = false;
        next.restart_progress();
        let (stream, request) = (next.stream, next.request.clone());
        let call = self.calls.insert(next);
        self.streams[stream].calls.push(call);
        self.events.push_back(Event::Request { call, request });
    }

    /// 2025-11-25 wants an id on a URL elicitation, and 2026-07-28 has none.
    fn name_elicitation(&mut self, method: &str, params: Option<Raw<'_>>) -> Option<Json> {
        let params = params.filter(|params| {
            method == "elicitation/create"
                && params.get("mode").is_some_and(|mode| mode.is_text("url"))
                && params.get("elicitationId").is_none()
        })?;
        let id = format!("{:032x}", u128::from_be_bytes(self.seed.draw()));
        Some(Object::copy(params, &[]).plain("elicitationId", id).finish())
    }
}
