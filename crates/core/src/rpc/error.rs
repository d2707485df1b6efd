//! JSON-RPC errors.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use core::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::json::{Json, JsonError, Object, Raw};
use crate::text::Quoted;

/// A JSON-RPC error: what a call fails with.
///
/// The transport picks the HTTP status, and the code that the client's revision expects.
///
/// With serde it is JSON-RPC's error object: `code`, `message` and perhaps `data`. That has no place for
/// an HTTP status, so one such as [`login_required`](Self::login_required) comes back as a plain error.
///
/// ```
/// use mcp_sansio::{Error, json};
///
/// let error = Error::invalid_params("'to' must be positive").with_data(json!({ "to": -1 }));
/// assert_eq!(error.code(), -32602);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} ({})", .0.message, .0.code)]
pub struct Error(Box<Inner>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Inner {
    code: i64,
    message: String,
    data: Option<Json>,
    cause: Cause,
}

/// What an error stands for beyond its code, which decides its HTTP status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Plain,
    /// The message has failed one of the transport's own checks, which a handler ran for it.
    InvalidMessage,
    Login,
    /// The token lacks a scope. This has all that the call needs, with spaces between.
    Scopes(String),
    /// The caller is over its rate, and is to wait this many seconds.
    Rate(u64),
    /// A limit on load is reached, or the backend is down.
    Unavailable,
}

impl Error {
    pub(crate) const PARSE_ERROR: i64 = -32700;
    pub(crate) const INVALID_REQUEST: i64 = -32600;
    pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
    pub(crate) const INVALID_PARAMS: i64 = -32602;
    pub(crate) const INTERNAL: i64 = -32603;
    pub(crate) const RESOURCE_NOT_FOUND: i64 = -32002;
    pub(crate) const URLS_REQUIRED: i64 = -32042;
    pub(crate) const HEADER_MISMATCH: i64 = -32020;
    pub(crate) const MISSING_CAPABILITY: i64 = -32021;
    pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

    /// An error with any code. MCP reserves -32000 to -32099.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self(Box::new(Inner { code, message: message.into(), data: None, cause: Cause::Plain }))
    }

    /// -32601: the server has no such method.
    pub fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format!("there is no method {}", Quoted(method)))
    }

    /// -32602: the params are wrong.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    /// -32603: the server failed. The client sees `message`.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Self::INTERNAL, message)
    }

    /// There is no resource at `uri`: -32602, or -32002 for a handshake-era client.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::new(Self::RESOURCE_NOT_FOUND, format!("there is no resource {}", Quoted(uri)))
            .with_data(Object::new().plain("uri", uri).finish())
    }

    /// The token lacks `scope`, which may list several with spaces between.
    ///
    /// If the response has not begun it becomes a 403, on which a client asks for more scope. A
    /// client that sent no token gets a 401.
    pub fn insufficient_scope(scope: &str) -> Self {
        let message = format!("the bearer token needs the scope {}", Quoted(scope));
        Self::caused(Cause::Scopes(scope.into()), message)
    }

    /// The caller must log in. If the response has not begun it becomes the 401 that starts that.
    pub fn login_required() -> Self {
        Self::caused(Cause::Login, "this call needs a bearer token; log in first".into())
    }

    /// The caller is over its rate, and may try again after `wait`.
    ///
    /// If the response has not begun it becomes a 429 with `Retry-After`.
    pub fn too_many_requests(wait: Duration) -> Self {
        let seconds = wait.as_secs().saturating_add((wait.subsec_nanos() > 0).into()).max(1);
        Self::caused(Cause::Rate(seconds), format!("too many requests; try again in {seconds} s"))
    }

    /// Attaches `data`.
    #[must_use]
    pub fn with_data(mut self, data: impl Into<Json>) -> Self {
        self.0.data = Some(data.into());
        self
    }

    /// The code.
    pub fn code(&self) -> i64 {
        self.0.code
    }

    /// The message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The attached data.
    pub fn data(&self) -> Option<&Json> {
        self.0.data.as_ref()
    }

    pub(crate) fn invalid_message(message: String) -> Self {
        Self::caused(Cause::InvalidMessage, message)
    }

    pub(crate) fn malformed_answers() -> Self {
        Self::invalid_params("inputResponses must be an object whose values are objects")
    }

    /// The server cannot take the call just now. If the response has not begun it becomes a 503.
    pub fn unavailable(message: String) -> Self {
        Self::caused(Cause::Unavailable, message)
    }

    fn caused(cause: Cause, message: String) -> Self {
        let mut error = Self::new(Self::INVALID_REQUEST, message);
        error.0.cause = cause;
        error
    }

    /// The bytes of its message and its data.
    pub(crate) fn len(&self) -> usize {
        self.0.message.len() + self.data().map_or(0, |data| data.as_bytes().len())
    }

    pub(crate) fn cause(&self) -> &Cause {
        &self.0.cause
    }

    pub(crate) fn with_code(mut self, code: i64) -> Self {
        self.0.code = code;
        self
    }

    /// Reads the `error` member of a client's response.
    pub(crate) fn read(error: Raw<'_>) -> Option<Self> {
        let code = error.get("code")?.integer()?.try_into().ok()?;
        let mut read = Self::new(code, error.get("message")?.parse::<String>().ok()?);
        read.0.data = error.get("data").map(Raw::to_json);
        Some(read)
    }

    pub(crate) fn to_json(&self) -> Json {
        let error = Object::new().plain("code", self.0.code).plain("message", &self.0.message);
        error.optional("data", self.0.data.as_ref().map(Json::raw)).finish()
    }
}

/// The members of JSON-RPC's error object.
#[derive(Serialize, Deserialize)]
struct Members<Text, Data> {
    code: i64,
    message: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Data>,
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Members { code: self.code(), message: self.message(), data: self.data() }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Members::<String, serde_json::Value> { code, message, data } =
            Members::deserialize(deserializer)?;
        Ok(data.into_iter().fold(Self::new(code, message), Self::with_data))
    }
}

/// Lets a handler use `?`. What does not parse is -32602, and what does not serialise -32603. The
/// JSON may be the server's own, so the client is shown none of it.
impl From<JsonError> for Error {
    fn from(error: JsonError) -> Self {
        if error.is_encoding {
            Self::internal("the server cannot write its JSON")
        } else {
            Self::invalid_params(format!("invalid params: {}", error.expectation()))
        }
    }
}
