//! The `jwt` example, with an issuer of our own.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, encode, get_current_timestamp};
use mcp_sansio_testkit::wire::{HttpRequest, HttpResponse};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{Program, call, text};

const ISSUER: &str = "https://issuer.example";

struct Deployment {
    key: EncodingKey,
    server: Program,
}

impl Deployment {
    fn new() -> Self {
        let key = new_key();
        let mut public = Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap();
        public.common.key_id = Some("first".into());
        let file = NamedTempFile::new().unwrap();
        serde_json::to_writer(&file, &json!({ "keys": [public] })).unwrap();
        Self { key, server: Program::example("jwt", &[ISSUER, file.path().to_str().unwrap(), "0"]) }
    }

    /// Good claims, but for `changes`. A null removes a claim.
    fn claims(&self, changes: Value) -> Value {
        let expiry = get_current_timestamp() + 600;
        let mut claims =
            json!({ "iss": ISSUER, "aud": self.server.url, "sub": "ada", "exp": expiry });
        let members = claims.as_object_mut().unwrap();
        members.extend(changes.as_object().unwrap().clone());
        members.retain(|_, value| !value.is_null());
        claims
    }

    fn token(&self, changes: Value) -> String {
        sign(&self.key, Algorithm::ES256, &self.claims(changes))
    }

    fn send(&self, request: HttpRequest, token: &str) -> HttpResponse {
        self.server.send(&request.header("Authorization", &format!("Bearer {token}")))
    }
}

fn new_key() -> EncodingKey {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    EncodingKey::from_ec_der(&pair.serialize_der())
}

fn sign(key: &EncodingKey, algorithm: Algorithm, claims: &Value) -> String {
    let mut header = Header::new(algorithm);
    header.kid = Some("first".into());
    encode(&header, claims, key).unwrap()
}

fn challenge(response: &HttpResponse) -> (u16, &str) {
    (response.status(), response.header("www-authenticate").unwrap_or_default())
}

#[test]
fn a_good_token_names_the_principal() {
    let it = Deployment::new();
    assert_eq!(text(&it.send(call("whoami", json!({})), &it.token(json!({})))), "ada");
}

#[test]
fn a_token_with_any_flaw_gets_401() {
    let it = Deployment::new();
    let (good, now) = (it.claims(json!({})), get_current_timestamp());
    let shared = EncodingKey::from_secret(&[7; 32]).unwrap();
    let unsigned = [&json!({ "alg": "none", "kid": "first" }), &good]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()) + ".");
    for (flaw, token) in [
        ("another key", sign(&new_key(), Algorithm::ES256, &good)),
        ("another algorithm", sign(&shared, Algorithm::HS256, &good)),
        ("no signature", unsigned.concat()),
        ("another issuer", it.token(json!({ "iss": "https://other.example" }))),
        ("no issuer", it.token(json!({ "iss": null }))),
        ("another audience", it.token(json!({ "aud": "https://other.example/mcp" }))),
        ("no audience", it.token(json!({ "aud": null }))),
        ("expired long ago", it.token(json!({ "exp": now - 600 }))),
        ("expired just now", it.token(json!({ "exp": now - 1 }))),
        ("no expiry", it.token(json!({ "exp": null }))),
        ("not valid yet", it.token(json!({ "nbf": now + 300 }))),
        ("no subject", it.token(json!({ "sub": null }))),
        ("not a JWT", "open-sesame".into()),
    ] {
        let response = it.send(call("whoami", json!({})), &token);
        let (status, challenge) = challenge(&response);
        assert_eq!(status, 401, "{flaw}");
        assert!(challenge.starts_with(r#"Bearer error="invalid_token""#), "{flaw}: {challenge}");
    }
}

#[test]
fn one_tool_asks_for_a_further_scope() {
    let it = Deployment::new();
    let erase = |scope| it.send(call("erase", json!({})), &it.token(json!({ "scope": scope })));
    let refused = erase("notes:read");
    let (status, challenge) = challenge(&refused);
    assert_eq!(status, 403);
    assert!(challenge.starts_with(r#"Bearer error="insufficient_scope""#), "{challenge}");
    assert!(challenge.contains("notes:write"), "{challenge}");
    assert_eq!(text(&erase("notes:read notes:write")), "erased");
}

#[test]
fn a_subscription_ends_when_its_token_expires() {
    let it = Deployment::new();
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let expiry = get_current_timestamp() + 4;
    let token = it.token(json!({ "exp": expiry }));
    let response = it.send(HttpRequest::modern(1, "subscriptions/listen", filter), &token);
    assert!(get_current_timestamp() >= expiry - 1);
    let [acknowledgement, end] = &response.messages()[..] else { panic!("{response:?}") };
    assert_eq!(acknowledgement["method"], "notifications/subscriptions/acknowledged");
    assert_eq!(end["id"], 1);
}
