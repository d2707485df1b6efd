//! Results that ask the client for input.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::Client;
use crate::json::{Json, Object, Raw};
use crate::rpc::Error;
use crate::text::Quoted;

/// The member by which a result tells the transport of its [`Reading`]. No client gets it.
pub(super) const READING: &str = "mcp-sansio/reading";

/// A result that asks the client for input before the call can finish.
///
/// The handler is then called again, and finds the answers in
/// [`Request::input_response`](crate::Request::input_response). That holds in every revision: the
/// transport puts the questions to a handshake-era client itself. Only `tools/call`,
/// `prompts/get` and `resources/read` may give this result.
///
/// ```
/// use mcp_sansio::{InputRequired, Json, json};
///
/// let schema = json!({ "type": "object", "properties": { "ok": { "type": "boolean" } } });
/// let result: Json = InputRequired::new()
///     .elicit("sure", "Delete 3 files?", schema)
///     .state(json!({ "files": 3 }))
///     .into();
/// assert!(result.get("inputRequests").unwrap().get("sure").is_some());
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct InputRequired {
    pub(super) requests: Vec<(String, Json)>,
    pub(super) state: Option<Json>,
    pub(super) reading: Option<Reading>,
}

/// Why [`InputRequired::answer`] gave no answer.
#[derive(Clone, Debug)]
pub(super) enum Reading {
    Unanswered,
    Misfit(String),
}

impl InputRequired {
    /// A result that asks nothing yet. It needs at least one question, or state.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks `elicitation/create`, `sampling/createMessage` or `roots/list`, under `key`.
    pub fn ask(mut self, key: &str, method: &str, params: impl Into<Json>) -> Self {
        let request = Object::new().plain("method", method).raw("params", params.into().raw());
        self.requests.retain(|(asked, _)| asked != key);
        self.requests.push((key.into(), request.finish()));
        self
    }

    /// Asks the user to fill in a form, under `key`.
    pub fn elicit(self, key: &str, message: &str, schema: impl Into<Json>) -> Self {
        let params =
            Object::new().plain("message", message).raw("requestedSchema", schema.into().raw());
        self.ask(key, "elicitation/create", params.finish())
    }

    /// Asks the user to open `url`, under `key`: for a login, a payment or anything else that the
    /// client must not see. Accepting says that they agreed to open it, and not that they are done.
    ///
    /// The URL is part of the question, so it must be the same in each round.
    pub fn elicit_url(self, key: &str, message: &str, url: &str) -> Self {
        let params = Object::new().plain("mode", "url").plain("message", message).plain("url", url);
        self.ask(key, "elicitation/create", params.finish())
    }

    /// Sets what [`Request::state`](crate::Request::state) gives in the next round. The client
    /// can neither read nor change it.
    pub fn state(mut self, state: impl Into<Json>) -> Self {
        self.state = Some(state.into());
        self
    }
}

impl From<InputRequired> for Json {
    fn from(input: InputRequired) -> Self {
        let mut result = Object::new().plain("resultType", "input_required");
        if !input.requests.is_empty() {
            let mut requests = Object::new();
            for (key, request) in &input.requests {
                requests.insert(key, request.raw());
            }
            result = result.raw("inputRequests", requests.finish().raw());
        }
        let reading = input.reading.map(|reading| match reading {
            Reading::Unanswered => Self::empty_object(),
            Reading::Misfit(reason) => Object::new().plain("misfit", reason).finish(),
        });
        result
            .optional("requestState", input.state.as_ref().map(Self::raw))
            .optional(READING, reading.as_ref().map(Self::raw))
            .finish()
    }
}

/// One entry of `inputRequests`.
#[derive(Debug)]
pub(crate) struct InputRequest {
    pub(crate) key: String,
    pub(crate) whole: Json,
    pub(crate) method: String,
    pub(crate) params: Option<Json>,
}

/// The questions in a handler's `input_required` result, if `client` may be asked them all.
pub(crate) fn input_requests(result: &Json, client: &Client) -> Result<Vec<InputRequest>, Error> {
    let mut requests = Vec::new();
    for (key, request) in result.raw().get("inputRequests").into_iter().flat_map(Raw::members) {
        let method = request.get("method").and_then(|method| method.parse::<String>().ok());
        let method = method.unwrap_or_default();
        let params = request.get("params").filter(|params| !params.is_null());
        if needed_capability(&method, params).is_none() || params.is_some_and(|it| !it.is_object())
        {
            return Err(Error::internal(format!(
                "the server asked for input with {}, which is not a well-formed elicitation, \
                 sampling or roots request",
                Quoted(&method)
            )));
        }
        check_capability(&method, params, client)?;
        let (whole, params) = (result.share(request), params.map(|it| result.share(it)));
        requests.push(InputRequest { key: key.parse()?, whole, method, params });
    }
    if requests.is_empty() && result.raw().get("requestState").is_none_or(Raw::is_null) {
        return Err(Error::internal(
            "the server asked for input, but gave no question and no state",
        ));
    }
    Ok(requests)
}

/// Fails unless `client` has declared the capability that this request from the server needs.
pub(crate) fn check_capability(
    method: &str,
    params: Option<Raw<'_>>,
    client: &Client,
) -> Result<(), Error> {
    let Some(capability) = needed_capability(method, params) else {
        return Ok(());
    };
    client.require(&capability[..1])?;
    client.require(capability)
}

fn needed_capability(method: &str, params: Option<Raw<'_>>) -> Option<&'static [&'static str]> {
    let param = |name: &str| params?.get(name).filter(|value| !value.is_null());
    Some(match method {
        "elicitation/create" if param("mode").is_some_and(|mode| mode.is_text("url")) => {
            &["elicitation", "url"]
        }
        "elicitation/create" => &["elicitation", "form"],
        "sampling/createMessage" if param("tools").or(param("toolChoice")).is_some() => {
            &["sampling", "tools"]
        }
        "sampling/createMessage" => &["sampling"],
        "roots/list" => &["roots"],
        _ => return None,
    })
}
