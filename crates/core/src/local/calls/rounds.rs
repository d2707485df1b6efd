//! Plays the modern client's part in `input_required`, for a handshake-era client or a task.
//!
//! Each input request goes out on the call's stream, or in the task. When all are answered, the
//! application is called again with the answers and its state, which never leaves the process.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::prepared::Input;
use super::questions::Asker;
use super::{Awaiting, Call, Calls};
use crate::budget::cost;
use crate::ids::CallId;
use crate::json::{Json, Object};
use crate::local::context::Context;
use crate::local::notice::TaskNotice;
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
        Input { requests, state, .. }: Input,
    ) -> Result<(), Error> {
        self.check_rounds(cx, call)?;
        self.withdraw_questions(cx, streams, call);
        for InputRequest { key, method, params, .. } in requests {
            let params = params.as_ref().map(Json::raw);
            self.ask_on_stream(cx, streams, call, Asker::Round(call, key), &method, params)?;
        }
        self.await_input(call, state);
        self.end_round_if_answered(cx, streams, call);
        Ok(())
    }

    pub(super) fn ask_through_task(
        &mut self,
        cx: &mut Context,
        call: CallId,
        input: Input,
    ) -> Result<(), Error> {
        self.check_rounds(cx, call)?;
        self.await_input(call, input.state);
        cx.notice(TaskNotice::Asked(call, input.requests, input.response));
        Ok(())
    }

    /// Takes all the answers for a task, and gives the call of its next round.
    pub(in crate::local) fn resume_task(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        answers: Vec<(String, Json)>,
    ) -> CallId {
        for (key, answer) in answers {
            self.add_answer(streams, call, key, answer);
        }
        self.end_round(cx, streams, call)
    }

    pub(super) fn continue_round(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        key: String,
        outcome: Result<Json, Error>,
    ) {
        match outcome {
            Ok(answer) => {
                self.add_answer(streams, call, key, answer);
                self.end_round_if_answered(cx, streams, call);
            }
            Err(error) => {
                let message = format!("the server got no input for {}: {error}", Quoted(key));
                self.fail(cx, streams, call, Error::internal(message));
            }
        }
    }

    fn check_rounds(&self, cx: &Context, call: CallId) -> Result<(), Error> {
        let limit = cx.limits().input_rounds;
        if self.table[call].request.0.rounds >= limit {
            return Err(Error::internal(format!(
                "the server asked for input more than {limit} times (limits.input_rounds)"
            )));
        }
        Ok(())
    }

    fn await_input(&mut self, call: CallId, state: Option<Json>) {
        self.table[call].wait_for(Awaiting::Input(Box::new(Round { state, answers: Vec::new() })));
    }

    fn add_answer(&mut self, streams: &mut Streams, call: CallId, key: String, answer: Json) {
        let Call { stream, awaiting: Awaiting::Input(round), .. } = &mut self.table[call] else {
            unreachable!("a round's questions are withdrawn when it ends");
        };
        streams.charge(*stream, cost::MESSAGE + cost::input(answer.as_bytes().len()));
        round.answers.push((key, answer));
    }

    fn end_round_if_answered(&mut self, cx: &mut Context, streams: &mut Streams, call: CallId) {
        if self.table[call].questions.is_empty() {
            self.end_round(cx, streams, call);
        }
    }

    /// Offers the next round as a new call, so that work left over from the last cannot act on it.
    fn end_round(&mut self, cx: &mut Context, streams: &mut Streams, call: CallId) -> CallId {
        let last = self.remove(cx, streams, call);
        let Awaiting::Input(round) = last.awaiting else {
            unreachable!("only a call that waits for input has a round to end");
        };
        let mut answers = Object::new();
        for (key, answer) in &round.answers {
            answers.insert(key, answer.raw());
        }
        let answers = (!round.answers.is_empty()).then(|| answers.finish());
        let request = last.request.for_later_round(answers, round.state);
        let next = Call {
            request: request.clone(),
            awaiting: Awaiting::Start,
            progress: last.progress.next_round(),
            ..last
        };
        let next = self.add(streams, next);
        self.offer_request(cx, next, request);
        next
    }
}
