//! JSON-RPC errors.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;

use crate::json::{Json, JsonError, Object, Raw};
use crate::text::Quoted;

/// A JSON-RPC error: what a call fails with.
///
/// The transport picks the HTTP status, and the code that the client's revision expects.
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
    scope: Option<String>,
    /// It is one of the transport's own checks, which a handler has only run.
    is_invalid_message: bool,
}

impl Error {
    pub(crate) const PARSE_ERROR: i64 = -32700;
    pub(crate) const INVALID_REQUEST: i64 = -32600;
    pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
    pub(crate) const INVALID_PARAMS: i64 = -32602;
    pub(crate) const INTERNAL: i64 = -32603;
    pub(crate) const RESOURCE_NOT_FOUND: i64 = -32002;
    pub(crate) const HEADER_MISMATCH: i64 = -32020;
    pub(crate) const MISSING_CAPABILITY: i64 = -32021;
    pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

    /// An error with any code. MCP reserves -32000 to -32099.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            code,
            message: message.into(),
            data: None,
            scope: None,
            is_invalid_message: false,
        }))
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
    /// If the response has not begun it becomes a 403, on which a client asks for more scope.
    pub fn insufficient_scope(scope: &str) -> Self {
        let message = format!("the bearer token needs the scope {}", Quoted(scope));
        let mut error = Self::new(Self::INVALID_REQUEST, message);
        error.0.scope = Some(scope.into());
        error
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
        let mut error = Self::new(Self::INVALID_REQUEST, message);
        error.0.is_invalid_message = true;
        error
    }

    pub(crate) fn is_invalid_message(&self) -> bool {
        self.0.is_invalid_message
    }

    pub(crate) fn scope(&self) -> Option<&str> {
        self.0.scope.as_deref()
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

/// Lets a handler use `?`. What does not parse is -32602, and what does not serialise -32603.
impl From<JsonError> for Error {
    fn from(error: JsonError) -> Self {
        if error.is_encoding {
            Self::internal(format!("the server cannot write its JSON: {error}"))
        } else {
            Self::invalid_params(format!("invalid params: {error}"))
        }
    }
}
