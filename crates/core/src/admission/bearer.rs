//! Finds the bearer token in a request, and words the refusal of one.

use alloc::format;
use core::str;

use crate::auth::{Token, TokenError};
use crate::config::ProtectedResource;
use crate::http::{Header, RequestHead};
use crate::refusal::{Reason, Refusal};

pub(super) fn token(head: &RequestHead, resource: &ProtectedResource) -> Result<Token, Refusal> {
    let invalid = || token_refusal(TokenError::Invalid, resource);
    let value = head.single(Header::Authorization).map_err(|_| invalid())?.unwrap_or_default();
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
