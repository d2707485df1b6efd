//! How a request ended.

use alloc::boxed::Box;
use core::time::Duration;

use super::CancelReason;
use crate::admission::{Admitted, Operation};
use crate::auth::Principal;
use crate::http::{RequestHead, Response};
use crate::ids::SessionId;
use crate::json::Json;
use crate::message::Request;
use crate::refusal::{Reason, Refusal};
use crate::revision::Revision;
use crate::rpc::{Envelope, Field, Method};
use crate::time::Instant;

/// How one request ended, for metrics and audit logs.
///
/// Each JSON-RPC request and notification has one, also within a batch. So does each HTTP request
/// that had none served. A subscription or a GET stream counts as over once it has been accepted.
///
/// It holds the whole body, so do not keep it. Its texts are the client's own.
#[derive(Clone, Debug)]
pub struct Outcome(Box<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    head: RequestHead,
    message: Option<Envelope>,
    principal: Option<Principal>,
    revision: Option<Revision>,
    session: Option<SessionId>,
    status: Option<u16>,
    error_code: Option<i64>,
    is_tool_error: bool,
    refusal: Option<Reason>,
    cancelled: Option<CancelReason>,
    was_offered: bool,
    duration: Duration,
    request_bytes: usize,
    response_bytes: usize,
}

/// What a response says, as far as an [`Outcome`] tells of it.
#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Result { is_tool_error: bool },
    Error(i64),
}

impl Outcome {
    /// The head of the HTTP request.
    pub fn head(&self) -> &RequestHead {
        &self.0.head
    }

    /// The JSON-RPC method, if the request had one and passed the checks on its form.
    pub fn method(&self) -> Option<&str> {
        Some(self.0.message.as_ref()?.method_name()).filter(|name| !name.is_empty())
    }

    /// What [`Request::target`] gives.
    pub fn target(&self) -> Option<&str> {
        self.0.message.as_ref()?.target()
    }

    /// The name in a `tools/call`, whether there is such a tool or not.
    pub fn tool(&self) -> Option<&str> {
        self.0.message.as_ref().filter(|it| it.method == Method::CallTool)?.target()
    }

    /// The client's revision, if that was known.
    pub fn revision(&self) -> Option<Revision> {
        self.0.revision
    }

    /// The session that the request named, or that it opened.
    pub fn session(&self) -> Option<SessionId> {
        self.0.session
    }

    /// Whose token had been verified.
    pub fn principal(&self) -> Option<&Principal> {
        self.0.principal.as_ref()
    }

    /// The HTTP status, unless the client left before it had one.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The code of the JSON-RPC error.
    pub fn error_code(&self) -> Option<i64> {
        self.0.error_code
    }

    /// Whether the result had `isError`.
    pub fn is_tool_error(&self) -> bool {
        self.0.is_tool_error
    }

    /// Why the request got an HTTP error.
    pub fn refusal(&self) -> Option<Reason> {
        self.0.refusal
    }

    /// Why it ended without the application's answer.
    pub fn cancelled(&self) -> Option<CancelReason> {
        self.0.cancelled
    }

    /// The time from its head until its response was ready to be sent.
    pub fn duration(&self) -> Duration {
        self.0.duration
    }

    /// The bytes of its message, or else the declared length of its body.
    pub fn request_bytes(&self) -> usize {
        self.0.request_bytes
    }

    /// The bytes of its response, without the notifications that came before that.
    pub fn response_bytes(&self) -> usize {
        self.0.response_bytes
    }

    /// Whether the application was given the call. If not, the transport answered it.
    pub fn was_offered(&self) -> bool {
        self.0.was_offered
    }

    /// The JSON-RPC id, if the request had one.
    pub fn id(&self) -> Option<Json> {
        self.0.message.as_ref()?.share(Field::Id)
    }

    /// A member of `params._meta`, such as `traceparent`.
    pub fn meta(&self, key: &str) -> Option<Json> {
        self.0.message.as_ref()?.share(Field::Meta)?.get(key)
    }

    pub(crate) fn new(head: &RequestHead) -> Self {
        Self(Box::new(Inner {
            head: head.clone(),
            message: None,
            principal: None,
            revision: None,
            session: None,
            status: None,
            error_code: None,
            is_tool_error: false,
            refusal: None,
            cancelled: None,
            was_offered: false,
            duration: Duration::ZERO,
            request_bytes: head.declared_length(),
            response_bytes: 0,
        }))
    }

    pub(crate) fn of_call(request: &Request, was_offered: bool) -> Self {
        let mut outcome = Self::new(request.head());
        outcome.set_message(request.envelope());
        outcome.set_principal(request.principal());
        outcome.set_terms(Some(request.revision()), request.session());
        outcome.0.was_offered = was_offered;
        outcome
    }

    pub(crate) fn set_admitted(&mut self, admitted: &Admitted) {
        if let Some(message) = admitted.only_message() {
            self.set_message(message);
        }
        let revision = match &admitted.operation {
            Operation::Post(post) => post.revision,
            Operation::Listen(_) | Operation::Delete(_) => None,
        };
        self.set_principal(admitted.principal.as_ref());
        self.set_terms(revision, admitted.session());
    }

    pub(crate) fn set_principal(&mut self, principal: Option<&Principal>) {
        self.0.principal = principal.cloned();
    }

    pub(crate) fn set_terms(&mut self, revision: Option<Revision>, session: Option<SessionId>) {
        self.0.revision = revision;
        self.0.session = session;
    }

    pub(crate) fn set_status(&mut self, status: u16) {
        self.0.status = Some(status);
    }

    pub(crate) fn set_message_sent(&mut self, bytes: usize, verdict: Verdict) {
        match verdict {
            Verdict::Result { is_tool_error } => self.0.is_tool_error = is_tool_error,
            Verdict::Error(code) => self.0.error_code = Some(code),
        }
        self.0.response_bytes = bytes;
    }

    pub(crate) fn set_response(&mut self, response: &Response) {
        self.set_status(response.head.status());
        self.0.response_bytes = response.head.content_length().unwrap_or(0);
    }

    pub(crate) fn set_refusal(&mut self, refusal: &Refusal) {
        self.set_response(&refusal.response());
        self.0.error_code = Some(refusal.error().code());
        self.0.refusal = Some(refusal.reason());
    }

    pub(crate) fn set_cancelled(&mut self, reason: Option<CancelReason>) {
        self.0.cancelled = reason;
    }

    pub(crate) fn end(&mut self, now: Instant) {
        self.0.duration = now.saturating_duration_since(self.0.head.arrival().unwrap_or(now));
    }

    fn set_message(&mut self, message: &Envelope) {
        self.0.request_bytes = message.len();
        self.0.message = Some(message.clone());
    }
}
