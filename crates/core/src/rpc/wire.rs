//! The JSON-RPC envelopes that we send.

use alloc::format;

use super::Error;
use crate::json::{Json, Object, Raw, enclose};
use crate::text::Quoted;

pub(crate) fn result(id: Raw<'_>, result: Json) -> Json {
    let mut text = enclose(before_result(id), result, "}}".len());
    text.extend_from_slice(b"}}");
    Json::assembled(text)
}

pub(crate) fn before_result(id: Raw<'_>) -> [&[u8]; 3] {
    [br#"{"jsonrpc":"2.0","id":"#, id.as_bytes(), br#","result":"#]
}

/// The result in a response that was made here, found without reading it.
pub(crate) fn result_in(response: &Json) -> Option<Json> {
    let (_, id) = response.raw().members().nth(1)?;
    let mut before = before_result(id).into_iter();
    let result = before.try_fold(response.as_bytes(), <[u8]>::strip_prefix)?.strip_suffix(b"}")?;
    Some(response.share_bytes(result))
}

pub(crate) fn error(id: Option<Raw<'_>>, error: &Error) -> Json {
    start().optional("id", id).raw("error", error.to_json().raw()).finish()
}

pub(crate) fn notification(method: &str, params: Option<Raw<'_>>) -> Json {
    start().plain("method", method).optional("params", params).finish()
}

pub(crate) fn request(id: &str, method: &str, params: Option<Raw<'_>>) -> Json {
    start().plain("id", id).plain("method", method).optional("params", params).finish()
}

/// Fails unless the params that the application gave are an object.
pub(crate) fn check_params(method: &str, params: Raw<'_>) -> Result<(), Error> {
    let fault = || format!("the params of the server's {} are not a JSON object", Quoted(method));
    params.is_object().then_some(()).ok_or_else(|| Error::internal(fault()))
}

pub(crate) fn start() -> Object {
    Object::new().plain("jsonrpc", "2.0")
}

/// The members of an object, without the braces.
pub(crate) fn inside(object: Raw<'_>) -> &[u8] {
    let text = object.as_bytes();
    text[1..text.len() - 1].trim_ascii()
}
