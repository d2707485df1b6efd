//! Checks a JWT's signature, issuer, audience and expiry.

use std::error::Error;
use std::fs;
use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{DecodingKey, Validation, decode, decode_header};
use mcp_sansio_tokio::{Principal, Token, TokenError};
use serde::Deserialize;

pub(crate) struct Verifier {
    keys: JwkSet,
    issuer: String,
    audience: String,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: u64,
    #[serde(default)]
    scope: String,
}

impl Verifier {
    /// `keys` names a file with the issuer's public keys, as its `jwks_uri` serves them.
    pub(crate) fn new(issuer: &str, keys: &str, audience: &str) -> Result<Self, Box<dyn Error>> {
        let keys = serde_json::from_slice(&fs::read(keys)?)?;
        Ok(Self { keys, issuer: issuer.into(), audience: audience.into() })
    }

    pub(crate) fn verify(&self, token: &Token) -> Result<Principal, TokenError> {
        let claims = self.claims(token.secret()).map_err(|error| match error.kind() {
            ErrorKind::ExpiredSignature => TokenError::Expired,
            _ => TokenError::Invalid,
        })?;
        Ok(Principal::new(&claims.sub)
            .with_scopes(claims.scope.split_whitespace())
            .with_expiry(Duration::from_secs(claims.exp)))
    }

    fn claims(&self, token: &str) -> jsonwebtoken::errors::Result<Claims> {
        let id = decode_header(token)?.kid.unwrap_or_default();
        let key = DecodingKey::from_jwk(self.keys.find(&id).ok_or(ErrorKind::InvalidToken)?)?;
        // Our key decides which algorithms count. The token's header must not.
        let mut rules = Validation::new_for_family(key.family());
        rules.set_issuer(&[&self.issuer]);
        // This keeps out tokens that the same issuer made for another service.
        rules.set_audience(&[&self.audience]);
        // A claim that is absent is not checked, unless it is required.
        rules.set_required_spec_claims(&["iss", "aud", "exp"]);
        rules.validate_nbf = true;
        Ok(decode(token, &key, &rules)?.claims)
    }
}
