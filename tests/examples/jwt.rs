//! A server that accepts the JWT access tokens of one issuer.
//!
//! ```sh
//! cargo run -p mcp-sansio-tests --example jwt -- https://issuer.example jwks.json 8080
//! ```
//!
//! `jwks.json` holds the issuer's public keys, as its `jwks_uri` serves them.

use std::future::ready;
use std::time::Duration;
use std::{env, fs};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{DecodingKey, Validation, decode, decode_header};
use mcp_sansio_tokio::{
    Authorization, Call, Config, Error, Json, Listener, Principal, Server, Token, TokenError,
    Tools, json, serve, text_result,
};
use serde::Deserialize;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, issuer, keys, port] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: jwt ISSUER JWKS_FILE PORT".into());
    };
    let listener = Listener::localhost(port.parse()?)?;
    // Behind a proxy, this is the URL that clients use.
    let resource = format!("http://{}/mcp", listener.address());
    let verifier = Verifier {
        keys: serde_json::from_slice(&fs::read(keys)?)?,
        issuer: issuer.clone(),
        audience: resource.clone(),
    };

    let tool = |name: &str| json!({ "name": name, "inputSchema": { "type": "object" } });
    let tools = Tools::new().tool(tool("whoami"), whoami)?.tool(tool("erase"), erase)?;
    let authorization = Authorization::new(&resource).issuer(issuer).scope("notes:read");
    let config = Config::builder("notes", "1.0.0").authorization(authorization).build()?;
    let server = Server::builder(config, tools)
        .verify_tokens(move |token| ready(verifier.verify(&token)))
        .build()?;

    println!("{resource}");
    Ok(serve(&server, listener).await?)
}

async fn whoami(call: Call) -> Result<Json, Error> {
    Ok(text_result(call.principal().map_or("nobody", Principal::name)))
}

/// Without the scope the client gets 403, with a challenge that tells it what to ask for.
async fn erase(call: Call) -> Result<Json, Error> {
    call.require_scope("notes:write")?;
    Ok(text_result("erased"))
}

struct Verifier {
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
    fn verify(&self, token: &Token) -> Result<Principal, TokenError> {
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
