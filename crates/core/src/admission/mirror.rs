//! Headers that mirror the body.
//!
//! Proxies route on these headers while we act on the body, so the two must agree.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::http::RequestHead;
use crate::text::Quoted;

/// One mirrored header. Each error is the message of a -32020.
pub(super) struct Mirror<'a> {
    name: &'a str,
    value: Option<Cow<'a, [u8]>>,
}

impl<'a> Mirror<'a> {
    pub(super) fn read(head: &'a RequestHead, name: &'a str) -> Result<Self, String> {
        let value = head.single(name).map_err(|_| format!("the {name} header is repeated"))?;
        let is_plain = |byte: &u8| matches!(byte, b' '..=b'~' | b'\t');
        if value.is_some_and(|value| !value.iter().all(is_plain)) {
            return Err(format!(
                "the {name} header must be printable ASCII; send other text as =?base64?...?="
            ));
        }
        Ok(Self { name, value: value.map(Cow::Borrowed) })
    }

    /// Undoes `=?base64?...?=`. Half of that is ordinary text.
    pub(super) fn decoded(mut self) -> Result<Self, String> {
        let value = self.value.as_deref().unwrap_or_default();
        if let Some(encoded) =
            value.strip_prefix(b"=?base64?").and_then(|it| it.strip_suffix(b"?="))
        {
            let malformed = |_| format!("the {} header is not padded Base64", self.name);
            self.value = Some(STANDARD.decode(encoded).map_err(malformed)?.into());
        }
        Ok(self)
    }

    pub(super) fn expect_equal(&self, body: &[u8]) -> Result<(), String> {
        self.expect(body, |header| header == body)
    }

    pub(super) fn expect(&self, body: &[u8], agrees: impl Fn(&[u8]) -> bool) -> Result<(), String> {
        let (name, body) = (self.name, Quoted(body));
        match self.value.as_deref() {
            Some(header) if agrees(header) => Ok(()),
            Some(header) => {
                Err(format!("the {name} header says {}, but the body says {body}", Quoted(header)))
            }
            None => Err(format!("the {name} header is missing; it must mirror the body's {body}")),
        }
    }

    pub(super) fn expect_absent(&self) -> Result<(), String> {
        match self.value {
            None => Ok(()),
            Some(_) => Err(format!("the {} header mirrors nothing in the body", self.name)),
        }
    }
}
