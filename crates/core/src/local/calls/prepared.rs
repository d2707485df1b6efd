//! Makes a handler's result ready for its client.
//!
//! This takes longer the larger the result is, or the arguments if state is sealed. It needs nothing
//! of a call but its request, so the driver can have it done outside the shared transport.

use alloc::boxed::Box;
use alloc::vec::Vec;

use crate::json::{Json, Object, Raw};
use crate::local::context::Context;
use crate::message::result::Outline;
use crate::message::{InputRequest, Request, fit_question, input_requests, with_next_state};
use crate::rpc::{Error, Field};

/// A handler's result, ready for the one request for which it was made.
#[derive(Debug)]
pub struct Prepared {
    /// The size of the result.
    pub(in crate::local) bytes: usize,
    pub(super) form: Result<Form, Error>,
}

#[derive(Debug)]
pub(super) enum Form {
    Response { response: Json, is_tool_error: bool, names_task: bool },
    Input(Box<Input>),
}

/// An `input_required` result.
#[derive(Debug)]
pub(super) struct Input {
    pub(super) requests: Vec<InputRequest>,
    pub(super) state: Option<Json>,
    /// The response with its state sealed, for a 2026-07-28 client.
    pub(super) response: Option<Json>,
}

impl Prepared {
    pub(crate) fn new(cx: &mut Context, request: &Request, result: Json) -> Self {
        Self { bytes: result.as_bytes().len(), form: Form::of(cx, request, result) }
    }
}

impl Form {
    pub(super) fn of(cx: &mut Context, request: &Request, result: Json) -> Result<Self, Error> {
        let outline = Outline::of(result)?;
        if outline.asks_for_input() {
            return Ok(Self::Input(Box::new(Input::of(cx, request, outline.result)?)));
        }
        let (is_tool_error, names_task) = (outline.is_tool_error, outline.is_task());
        Ok(Self::Response { response: response(cx, request, outline), is_tool_error, names_task })
    }
}

impl Input {
    fn of(cx: &mut Context, request: &Request, result: Json) -> Result<Self, Error> {
        if !request.envelope().method.takes_input() {
            return Err(Error::internal(
                "the server asked for input, which only tools/call, prompts/get and resources/read can do",
            ));
        }
        let is_out_of_rounds = request.0.rounds >= cx.limits().input_rounds;
        let result = with_next_state(result, request, is_out_of_rounds, || cx.draw())?;
        let mut requests = input_requests(&result, &request.0.client)?;
        let state = result.get("requestState").filter(|state| !state.raw().is_null());
        if !request.revision().has_handshake() {
            let sealed = Outline::of(seal(cx, request, &result, state.as_ref().map(Json::raw)))?;
            return Ok(Self { requests, state, response: Some(response(cx, request, sealed)) });
        }
        for InputRequest { method, params, .. } in &mut requests {
            let given = params.as_ref().map(Json::raw);
            let fitted = fit_question(method, given, &request.0.client, || cx.draw())?;
            *params = fitted.or(params.take());
        }
        Ok(Self { requests, state, response: None })
    }
}

pub(super) fn response(cx: &Context, request: &Request, outline: Outline) -> Json {
    let id = request.envelope().get(Field::Id).expect("a request has an id");
    outline.response(id, request, &cx.settings().description)
}

fn seal(cx: &mut Context, request: &Request, result: &Json, state: Option<Raw<'_>>) -> Json {
    let rest = Object::copy(result.raw(), &["requestState"]);
    let Some(state) = state else {
        return rest.finish();
    };
    let random = cx.draw();
    let expiry = cx.now().since_unix_epoch().saturating_add(cx.limits().state_time);
    rest.plain("requestState", cx.sealer().seal(random, request, expiry, state)).finish()
}
