//! An issuer of access tokens, on loopback, with a key that lasts as long as this process.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::SystemTime;

use anyhow::Result;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use crate::load::CONNECTIONS;

pub struct Issuer {
    pub url: String,
    /// There is one for each connection, and each names another user.
    pub tokens: Vec<String>,
}

impl Issuer {
    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", listener.local_addr()?);
        let key = KeyPair::generate(KeySize::Rsa2048)?;
        let tokens = (0..CONNECTIONS).map(|user| token(&key, &url, user)).collect::<Result<_>>()?;
        let n = BASE64.encode(key.public_key().modulus().big_endian_without_leading_zero());
        let e = BASE64.encode(key.public_key().exponent().big_endian_without_leading_zero());
        // One document is both the metadata and the set of keys.
        let keys = json!([{ "kty": "RSA", "kid": "bench", "n": n, "e": e }]);
        let document = json!({ "issuer": url, "jwks_uri": format!("{url}/keys"), "keys": keys });
        thread::spawn(move || listener.incoming().flatten().for_each(|it| answer(&it, &document)));
        Ok(Self { url, tokens })
    }
}

/// It has the claims of RFC 9068, and is signed with RS256 as most issuers' are.
fn token(key: &KeyPair, issuer: &str, user: usize) -> Result<String> {
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let header = json!({ "alg": "RS256", "typ": "at+jwt", "kid": "bench" });
    let claims = json!({
        "iss": issuer,
        "aud": "http://localhost/mcp",
        "sub": format!("user-{user:031}"),
        "client_id": "https://client.example/metadata.json",
        "jti": format!("{user:036}"),
        "scope": "openid profile tools:call",
        "iat": now,
        "exp": now + 24 * 60 * 60,
    });
    let message = [header, claims].map(|it| BASE64.encode(it.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)?;
    Ok(format!("{message}.{}", BASE64.encode(signature)))
}

/// A server that gets no answer refuses the tokens, which fails its row.
fn answer(mut stream: &TcpStream, document: &Value) {
    BufReader::new(stream).lines().map_while(Result::ok).find(String::is_empty);
    let body = document.to_string();
    let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    drop(stream.write_all(response.as_bytes()));
}
