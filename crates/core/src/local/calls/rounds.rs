//! Plays the modern client's part in `input_required` for a handshake-era client.
//!
//! Each input request goes out as a request on the call's stream. When all are answered, the
//! application is called again with the answers and its state, which never leaves the process.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::questions::Asker;
use super::{Awaiting, Call, Calls};
use crate::budget::cost;
use crate::ids::CallId;
use crate::json::{Json, Object, Raw};
use crate::local::context::Context;
use crate::local::streams::Streams;
use crate::message::InputRequest;
use crate::rpc::Error;
use crate::text::Quoted;

#[derive(Debug)]
pub(super) struct Round {
    state: Option<Json>,
    answers: Vec<(String, Json)>,
}

impl Calls {
    pub(super) fn begin_round(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        result: &Json,
        requests: Vec<InputRequest<'_>>,
    ) -> Result<(), Error> {
        let limit = cx.limits().input_rounds;
        if self.table[call].rounds >= limit {
            return Err(Error::internal(format!(
                "the server asked for input more than {limit} times (limits.input_rounds)"
            )));
        }
        self.withdraw_questions(cx, streams, call);
        for InputRequest { key, method, params } in requests {
            let named = name_elicitation(cx, &method, params);
            let params = named.as_ref().map(Json::raw).or(params);
            self.ask_on_stream(cx, streams, call, Asker::Round(call, key), &method, params)?;
        }
        let state = result.get("requestState").filter(|state| !state.raw().is_null());
        self.table[call].wait_for(Awaiting::Input(Box::new(Round { state, answers: Vec::new() })));
        self.end_round_if_answered(cx, streams, call);
        Ok(())
    }

    pub(super) fn continue_round(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        key: String,
        outcome: Result<Json, Error>,
    ) {
        let Awaiting::Input(round) = &mut self.table[call].awaiting else {
            unreachable!("a round's questions are withdrawn when it ends");
        };
        match outcome {
            Ok(answer) => {
                let bytes = cost::MESSAGE + cost::input(answer.as_bytes().len());
                round.answers.push((key, answer));
                streams.charge(self.table[call].stream, bytes);
                self.end_round_if_answered(cx, streams, call);
            }
            Err(error) => {
                let message = format!("the server got no input for {}: {error}", Quoted(key));
                self.fail(cx, streams, call, Error::internal(message));
            }
        }
    }

    /// The next round is a new call, so that what is left of the last one cannot act on it.
    fn end_round_if_answered(&mut self, cx: &mut Context, streams: &mut Streams, call: CallId) {
        if !self.table[call].questions.is_empty() {
            return;
        }
        let last = self.remove(cx, streams, call);
        let Awaiting::Input(round) = last.awaiting else {
            unreachable!("only a call that waits for input has a round to end");
        };
        let mut answers = Object::new();
        for (key, answer) in &round.answers {
            answers.insert(key, answer.raw());
        }
        let answers = (!round.answers.is_empty()).then(|| answers.finish());
        let request = last.request.with_input(answers, round.state);
        let next = Call {
            request: request.clone(),
            awaiting: Awaiting::Start,
            rounds: last.rounds + 1,
            progress: last.progress.next_round(),
            ..last
        };
        let next = self.add(streams, next);
        self.offer_request(cx, next, request);
    }
}

/// 2025-11-25 wants an id on a URL elicitation, and 2026-07-28 has none.
fn name_elicitation(cx: &mut Context, method: &str, params: Option<Raw<'_>>) -> Option<Json> {
    let params = params.filter(|params| {
        method == "elicitation/create"
            && params.get("mode").is_some_and(|mode| mode.is_text("url"))
            && params.get("elicitationId").is_none()
    })?;
    let id = format!("{:032x}", u128::from_be_bytes(cx.seed.draw()));
    Some(Object::copy(params, &[]).plain("elicitationId", id).finish())
}
