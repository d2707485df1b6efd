//! Request state, sealed so that a client can carry it but neither read nor alter it.
//!
//! Format 1 is unpadded URL-safe Base64 of the byte 1, a 24-byte nonce, and the
//! XChaCha20-Poly1305 encryption of the expiry (Unix seconds, 8 bytes, big-endian) followed by the
//! state's JSON. The associated data is the byte 1, then the canonical JSON of
//! `[principal, method, target, arguments]`.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};

use crate::json::{Json, Raw};
use crate::message::Request;
use crate::rpc::{Error, Field};

const FORMAT: u8 = 1;

/// A secret key that seals request state. All replicas of a server need the same one.
#[derive(Clone)]
pub struct StateKey([u8; 32]);

impl StateKey {
    /// Takes 32 bytes from a cryptographic source.
    pub fn new(secret: [u8; 32]) -> Self {
        Self(secret)
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.0.into())
    }
}

impl fmt::Debug for StateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StateKey(..)")
    }
}

pub(crate) fn seal(
    key: &StateKey,
    nonce: [u8; 24],
    request: &Request,
    expiry: Duration,
    state: Raw<'_>,
) -> String {
    let plain = [&expiry.as_secs().to_be_bytes(), state.as_bytes()].concat();
    let sealed = key
        .cipher()
        .encrypt(&nonce.into(), Payload { msg: &plain, aad: &binding(request) })
        .expect("a message is far below the cipher's limit of 256 GiB");
    URL_SAFE_NO_PAD.encode([&[FORMAT], &nonce[..], &sealed].concat())
}

pub(crate) fn open(
    keys: &[StateKey],
    request: &Request,
    now: Duration,
    sealed: Raw<'_>,
) -> Result<Json, Error> {
    let (expiry, state) = decrypt(keys, request, sealed).ok_or_else(|| {
        Error::invalid_params(
            "requestState was altered, or was issued for another request, principal or key",
        )
    })?;
    if now.as_secs() <= expiry {
        Ok(state)
    } else {
        Err(Error::invalid_params("requestState has expired; start the request again"))
    }
}

fn decrypt(keys: &[StateKey], request: &Request, sealed: Raw<'_>) -> Option<(u64, Json)> {
    let bytes = URL_SAFE_NO_PAD.decode(sealed.string()?).ok()?;
    let (nonce, msg) = bytes.strip_prefix(&[FORMAT])?.split_first_chunk::<24>()?;
    let aad = &binding(request);
    let plain = keys
        .iter()
        .find_map(|key| key.cipher().decrypt(nonce.into(), Payload { msg, aad }).ok())?;
    let (expiry, state) = plain.split_first_chunk()?;
    Some((u64::from_be_bytes(*expiry), Json::from_text(state.to_vec()).ok()?))
}

fn binding(request: &Request) -> Vec<u8> {
    let principal = request.principal().map(|principal| principal.name());
    let names = Json::encode(&(principal, request.method(), request.target()))
        .expect("strings always serialise");
    let mut data = Vec::from([FORMAT]);
    data.extend_from_slice(names.as_bytes());
    data.pop();
    data.push(b',');
    request
        .envelope()
        .given(Field::Arguments)
        .unwrap_or(Raw::EMPTY_OBJECT)
        .write_canonical(&mut data);
    data.push(b']');
    data
}
