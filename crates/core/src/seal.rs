//! Request state, sealed so that a client can carry it but neither read nor alter it.
//!
//! Sealed state is unpadded URL-safe Base64 of a byte with its format, a 24-byte nonce, and the
//! XChaCha20-Poly1305 encryption of the expiry (Unix seconds, 8 bytes, big-endian) followed by the
//! state's JSON. The associated data is the format's byte, and then the canonical JSON of a list:
//!
//! | Format | List |
//! |---|---|
//! | 1 | `[principal, method, target, arguments]` |
//! | 2 | `[[name, resource], path, principal, method, target, arguments]` |
//!
//! The name and the resource are the server's identity. The path is null unless the server takes
//! any path, or a router has changed it. It is then the path that the client named. Format 2 is
//! written, and both are read. State that was sealed with no principal opens for anyone, so that a
//! client which logs in keeps it.
//!
//! A bearer token that one replica relays to another is sealed in the same way, with no expiry. Its
//! associated data is the format's byte, `token`, and the JSON of `[name, resource]`.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::hash::Hasher;
use core::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use siphasher::sip128::{Hasher128, SipHasher24};

use crate::auth::Principal;
use crate::http::normal_path;
use crate::json::{Json, Raw};
use crate::message::Request;
use crate::rpc::{Error, Field};

const FORMAT: u8 = 2;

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

    /// A nonce has the random bytes, and then a keyed hash of them and of all that is to be sealed.
    /// So copies of one process, which draw the same bytes, never seal different contents under one
    /// nonce.
    fn nonce(&self, random: [u8; 8], content: &Payload<'_, '_>) -> [u8; 24] {
        let mut hash_key = [0; 16];
        ChaCha20Rng::from_seed(self.0).fill_bytes(&mut hash_key);
        let mut hasher = SipHasher24::new_with_key(&hash_key);
        for part in [&random, &(content.aad.len() as u64).to_be_bytes(), content.aad, content.msg] {
            hasher.write(part);
        }
        let mut nonce = [0; 24];
        nonce[..8].copy_from_slice(&random);
        nonce[8..].copy_from_slice(&hasher.finish128().as_bytes());
        nonce
    }
}

impl fmt::Debug for StateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StateKey(..)")
    }
}

/// Seals and opens the state of one server.
pub(crate) struct Sealer<'a> {
    /// The first key seals, and every key opens.
    pub(crate) keys: &'a [StateKey],
    pub(crate) identity: &'a Json,
    pub(crate) binds_path: bool,
}

impl Sealer<'_> {
    pub(crate) fn seal(
        &self,
        random: [u8; 8],
        request: &Request,
        expiry: Duration,
        state: Raw<'_>,
    ) -> String {
        let plain = [&expiry.as_secs().to_be_bytes(), state.as_bytes()].concat();
        let aad = &self.binding(FORMAT, request, request.principal());
        self.encrypt(random, Payload { msg: &plain, aad })
    }

    /// It takes no random bytes, since the message beside it already shows whose token it is.
    pub(crate) fn seal_token(&self, token: &str) -> String {
        self.encrypt([0; 8], Payload { msg: token.as_bytes(), aad: &self.token_binding(FORMAT) })
    }

    pub(crate) fn open_token(&self, sealed: &str) -> Option<Vec<u8>> {
        self.decrypt(sealed.as_bytes(), |format| self.token_binding(format))
    }

    fn encrypt(&self, random: [u8; 8], content: Payload<'_, '_>) -> String {
        let key = &self.keys[0];
        let nonce = key.nonce(random, &content);
        let sealed = key
            .cipher()
            .encrypt(&nonce.into(), content)
            .expect("a message is far below the cipher's limit of 256 GiB");
        URL_SAFE_NO_PAD.encode([&[FORMAT], &nonce[..], &sealed].concat())
    }

    pub(crate) fn open(
        &self,
        request: &Request,
        now: Duration,
        sealed: Raw<'_>,
    ) -> Result<Json, Error> {
        let (expiry, state) = self.open_state(request, sealed).ok_or_else(|| {
            Error::invalid_params(
                "requestState was altered, or was issued for another request, principal, path, \
                 server or key; all processes of a server need the same state_key",
            )
        })?;
        if now.as_secs() <= expiry {
            Ok(state)
        } else {
            Err(Error::invalid_params("requestState has expired; start the request again"))
        }
    }

    fn open_state(&self, request: &Request, sealed: Raw<'_>) -> Option<(u64, Json)> {
        let sealed = sealed.string()?;
        let open_for = |principal: Option<&Principal>| {
            self.decrypt(&sealed, |format| self.binding(format, request, principal))
        };
        let plain = request.principal().map(Some).into_iter().chain([None]).find_map(open_for)?;
        let (expiry, state) = plain.split_first_chunk()?;
        Some((u64::from_be_bytes(*expiry), Json::from_text(state.to_vec()).ok()?))
    }

    fn decrypt(&self, sealed: &[u8], binding: impl Fn(u8) -> Vec<u8>) -> Option<Vec<u8>> {
        let bytes = URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let [format @ 1..=FORMAT, rest @ ..] = &bytes[..] else {
            return None;
        };
        let (nonce, msg) = rest.split_first_chunk::<24>()?;
        let aad = &binding(*format);
        self.keys
            .iter()
            .find_map(|key| key.cipher().decrypt(nonce.into(), Payload { msg, aad }).ok())
    }

    fn token_binding(&self, format: u8) -> Vec<u8> {
        [&[format][..], b"token", self.identity.as_bytes()].concat()
    }

    fn binding(&self, format: u8, request: &Request, principal: Option<&Principal>) -> Vec<u8> {
        let text = |text: Option<&str>| Json::encode(&text).expect("strings always serialise");
        let mut names = Vec::new();
        if format >= 2 {
            let head = request.head();
            let path = head.original_path().or(self.binds_path.then(|| head.path()));
            let path = path.map(|path| &path[..normal_path(path.as_bytes()).len()]);
            names.extend([self.identity.clone(), text(path)]);
        }
        let principal = principal.map(|principal| principal.name());
        names.extend([principal, Some(request.method()), request.target()].map(text));

        let mut data = Vec::from([format, b'[']);
        for name in names {
            data.extend_from_slice(name.as_bytes());
            data.push(b',');
        }
        let arguments = request.envelope().given(Field::Arguments);
        arguments.unwrap_or(Raw::EMPTY_OBJECT).write_canonical(&mut data);
        data.push(b']');
        data
    }
}
