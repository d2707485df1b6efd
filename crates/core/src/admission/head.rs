//! The checks on a request's head, and CORS.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::str;

use super::media::{self, Forms};
use super::{era, origin};
use crate::auth::{Token, TokenError};
use crate::config::{Handshake, ProtectedResource, Settings};
use crate::http::{RequestHead, Response, ResponseHead, is_token};
use crate::refusal::{Quoted, Reason, Refusal};

/// Who answers a request.
pub(crate) enum Route {
    /// The endpoint, once the token, if one is needed, has been verified.
    Endpoint(Option<Token>),
    Application,
    /// The answer follows from the settings.
    Answered(Response),
}

/// The checks that come before authentication.
pub(crate) fn route(head: &RequestHead, settings: &Settings) -> Result<Route, Refusal> {
    origin::check_origin(head, settings)?;
    origin::check_host(head, settings)?;
    let path = normal_path(head.path());
    if settings.routes.iter().any(|route| route == path) {
        return Ok(Route::Application);
    }
    if let Some(resource) = settings.resource.as_ref().filter(|it| it.is_metadata_path(path)) {
        return metadata(head, resource, settings).map(Route::Answered);
    }
    if let Some(endpoint) = settings.path.as_ref().filter(|endpoint| *endpoint != path) {
        let message = format!("nothing is at {}; the MCP endpoint is {endpoint}", Quoted(path));
        return Err(Reason::Path.because(message));
    }
    if head.method() == "OPTIONS" {
        return Ok(Route::Answered(options(head, methods(settings), settings)));
    }
    let token = settings.resource.as_ref().map(|resource| bearer_token(head, resource));
    Ok(Route::Endpoint(token.transpose()?))
}

/// The checks that come after authentication.
pub(super) fn screen(head: &RequestHead, settings: &Settings) -> Result<Forms, Refusal> {
    let has_sessions = || settings.handshake == Handshake::Sessions;
    let forms = match head.method() {
        "POST" => {
            let forms = media::accept_for_post(head, settings.lenient_accept)?;
            media::check_content(head)?;
            forms
        }
        "GET" | "DELETE" if has_sessions() && era::header_is_modern(head) => {
            era::check_version_known(head, settings)?;
            return Err(wrong_method(head, POST_ONLY));
        }
        "GET" if has_sessions() => media::accept_for_get(head, settings.lenient_accept)?,
        "DELETE" if has_sessions() => Forms::Json,
        _ => return Err(wrong_method(head, methods(settings))),
    };
    Ok(forms)
}

pub(super) fn declared_length(head: &RequestHead) -> usize {
    let length =
        head.header("content-length").and_then(|it| str::from_utf8(it).ok()?.parse::<u64>().ok());
    length.map_or(0, |length| length.try_into().unwrap_or(usize::MAX))
}

pub(super) fn check_length(length: usize, settings: &Settings) -> Result<(), Refusal> {
    let limit = settings.limits.body_bytes;
    match length <= limit {
        true => Ok(()),
        false => Err(Reason::BodyTooLarge
            .because(format!("the body is larger than {limit} bytes (limits.body_bytes)"))),
    }
}

/// A path without its trailing slash.
pub(crate) fn normal_path(path: &str) -> &str {
    path.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(path)
}

const POST_ONLY: &str = "POST, OPTIONS";

fn methods(settings: &Settings) -> &'static str {
    match settings.handshake {
        Handshake::Sessions => "GET, POST, DELETE, OPTIONS",
        _ => POST_ONLY,
    }
}

fn wrong_method(head: &RequestHead, allowed: &'static str) -> Refusal {
    let message = format!("{} is not served here; use {allowed}", Quoted(head.method()));
    Reason::Method.because(message).with_header("allow", allowed)
}

fn metadata(
    head: &RequestHead,
    resource: &ProtectedResource,
    settings: &Settings,
) -> Result<Response, Refusal> {
    const ALLOWED: &str = "GET, HEAD, OPTIONS";
    match head.method() {
        "GET" | "HEAD" => Ok(Response::json(200, resource.metadata.clone())),
        "OPTIONS" => Ok(options(head, ALLOWED, settings)),
        _ => Err(wrong_method(head, ALLOWED)),
    }
}

fn bearer_token(head: &RequestHead, resource: &ProtectedResource) -> Result<Token, Refusal> {
    let invalid = || token_refusal(TokenError::Invalid, resource);
    let value = head.single("authorization").map_err(|_| invalid())?.unwrap_or_default();
    match value.split_at_checked("bearer ".len()) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"bearer ") => {
            let token = str::from_utf8(token.trim_ascii()).map_err(|_| invalid())?;
            Ok(Token(token.into()))
        }
        // With no credentials there is no error code (RFC 6750, 3.1).
        _ => Err(Reason::Unauthorized
            .because("this server needs a bearer token in the Authorization header")
            .with_header("www-authenticate", resource.challenge(None, None))),
    }
}

pub(crate) fn token_refusal(error: TokenError, resource: &ProtectedResource) -> Refusal {
    match error {
        TokenError::Unavailable => Reason::Unavailable.because(format!("{error}")),
        TokenError::Invalid | TokenError::Expired => Reason::Unauthorized
            .because(format!("{error}"))
            .with_header("www-authenticate", resource.challenge(Some("invalid_token"), None)),
    }
}

fn options(head: &RequestHead, allowed: &'static str, settings: &Settings) -> Response {
    let response = Response::empty(204).with("allow", allowed);
    if origin::listed_origin(head, settings).is_none() {
        return response;
    }
    // `Mcp-Param-*` cannot be listed ahead, and a listed origin is trusted with any header.
    let asked = head.list("access-control-request-headers").filter(|name| is_token(name));
    let asked: Vec<_> = asked.map(String::from_utf8_lossy).collect();
    let response = match asked.is_empty() {
        true => response,
        false => response.with("access-control-allow-headers", asked.join(", ")),
    };
    response
        .with("access-control-allow-methods", allowed)
        .with("access-control-max-age", "7200")
        .with("vary", "access-control-request-headers")
}

/// What every response to a request tells a browser.
#[derive(Debug)]
pub(crate) enum Cors {
    /// No origin is listed, so no response depends on `Origin`.
    Off,
    Withheld,
    Granted(Box<str>),
}

impl Cors {
    pub(crate) fn new(head: &RequestHead, settings: &Settings) -> Self {
        match origin::listed_origin(head, settings) {
            Some(origin) => Self::Granted(origin.into()),
            None if settings.origins.is_empty() => Self::Off,
            None => Self::Withheld,
        }
    }

    pub(crate) fn apply(&self, head: &mut ResponseHead) {
        if let Self::Granted(origin) = self {
            head.add("access-control-allow-origin", String::from(&**origin));
            head.add(
                "access-control-expose-headers",
                "mcp-session-id, www-authenticate, retry-after",
            );
        }
        if !matches!(self, Self::Off) {
            head.add("vary", "origin");
        }
    }
}
