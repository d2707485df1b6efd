//! Finds the bearer token in a request, and words the refusal of a caller.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

use super::era;
use crate::auth::{Principal, TokenError};
use crate::config::{ProtectedResource, Settings};
use crate::http::{Header, RequestHead, Token};
use crate::message::Client;
use crate::refusal::{Reason, Refusal};
use crate::rpc::{Cause, Error};

/// Marks `head` if it has a token. The request's bearer token, or `None` if it has none and needs
/// none.
pub(crate) fn token(
    head: &mut RequestHead,
    resource: &ProtectedResource,
) -> Result<Option<Token>, Refusal> {
    let mut fields = head.values(Header::Authorization);
    if fields.next().is_some_and(|first| fields.any(|other| other != first)) {
        // A proxy may have acted on either of them (RFC 6750, 3.1).
        let refusal = Reason::AmbiguousCredentials.because("the Authorization headers differ");
        let challenge = resource.challenge(Some("invalid_request"), &[]);
        return Err(refusal.with_header("www-authenticate", challenge));
    }
    head.mark_token();
    match Token::of(head) {
        Some(token) => Ok(Some(token)),
        None if Token::find(head).is_some() => {
            Err(token_refusal(TokenError::Invalid, Some(resource)))
        }
        None if resource.is_optional => Ok(None),
        None => {
            let message = "this server needs a bearer token in the Authorization header";
            // With no credentials there is no error code (RFC 6750, 3.1).
            Err(ask_to_log_in(Reason::Unauthorized.because(message), resource, None, ""))
        }
    }
}

/// Refuses a principal that has expired, or that lacks a scope which every request needs. `now` is
/// the time since the Unix epoch.
pub(crate) fn check_principal(
    principal: &Principal,
    head: &RequestHead,
    now: Duration,
    settings: &Settings,
) -> Result<(), Refusal> {
    if principal.expiry().is_some_and(|at| at <= now) {
        return Err(token_refusal(TokenError::Expired, settings.resource()));
    }
    let Some(resource) = settings.resource().filter(|it| !it.admits(principal)) else {
        return Ok(());
    };
    let error = Error::insufficient_scope(&resource.required);
    Err(ask_for_scopes(error, "", principal, !era::header_is_modern(head), resource))
}

pub(crate) fn token_refusal(error: TokenError, resource: Option<&ProtectedResource>) -> Refusal {
    let refusal = |reason: Reason| reason.because(error.to_string());
    match (error, resource) {
        (TokenError::Unavailable, _) => refusal(Reason::Unavailable),
        (_, None) => refusal(Reason::Forbidden),
        (_, Some(resource)) => {
            ask_to_log_in(refusal(Reason::Unauthorized), resource, Some("invalid_token"), "")
        }
    }
}

/// The HTTP error for an application's `error` that is about who calls, how often, or when.
pub(crate) fn caller_refusal(
    error: &Error,
    client: Option<&Client>,
    settings: &Settings,
) -> Option<Refusal> {
    let refusal = |reason: Reason| reason.with_error(error.clone());
    let needed = match error.cause() {
        Cause::Plain | Cause::InvalidMessage => return None,
        Cause::Unavailable => return Some(refusal(Reason::Unavailable)),
        Cause::Rate(seconds) => {
            let refusal = refusal(Reason::TooManyRequests);
            return Some(refusal.with_header("retry-after", seconds.to_string()));
        }
        Cause::Login => "",
        Cause::Scopes(needed) => needed,
    };
    let known = client.and_then(|it| Some((it.principal.as_ref()?, it.revision)));
    Some(match (settings.resource(), known.filter(|_| *error.cause() != Cause::Login)) {
        // Without authorization there is nowhere to send the client.
        (None, None) if !settings.names_principals() => Reason::InsufficientScope.because(
            "this call is for callers who have logged in, and the server has no authorization setting",
        ),
        (None, _) => refusal(Reason::InsufficientScope),
        (Some(resource), None) => {
            ask_to_log_in(refusal(Reason::Unauthorized), resource, None, needed)
        }
        (Some(resource), Some((principal, revision))) => {
            ask_for_scopes(error.clone(), needed, principal, revision.has_handshake(), resource)
        }
    })
}

/// The 403 that names the scopes which every request needs, and the `needed` ones.
fn ask_for_scopes(
    error: Error,
    needed: &str,
    principal: &Principal,
    has_handshake: bool,
    resource: &ProtectedResource,
) -> Refusal {
    // A handshake-era client asks for exactly what it is told, and would lose what it has.
    let granted = principal.scopes().filter(|_| has_handshake);
    let lists = [&resource.required, needed].into_iter().flat_map(|list| list.split(' '));
    let scopes: Vec<&str> = granted.chain(lists).collect();
    let challenge = resource.challenge(Some("insufficient_scope"), &scopes);
    Reason::InsufficientScope.with_error(error).with_header("www-authenticate", challenge)
}

fn ask_to_log_in(
    refusal: Refusal,
    resource: &ProtectedResource,
    error: Option<&'static str>,
    needed: &str,
) -> Refusal {
    let first = resource.scopes.iter().map(String::as_str);
    let scopes: Vec<&str> = first.chain(needed.split(' ')).collect();
    refusal.with_header("www-authenticate", resource.challenge(error, &scopes))
}
