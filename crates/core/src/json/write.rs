//! Puts JSON together from parts that are valid already.

use alloc::vec::Vec;

use bytes::Bytes;
use serde::Serialize;

use super::search::{before, skip_plain};
use super::{Json, Raw};

/// From this size on, text is changed in its own buffer and not copied to a new one.
const LARGE: usize = 32 * 1024;

/// An object being written.
pub(crate) struct Object(Vec<u8>);

impl Object {
    pub(crate) fn new() -> Self {
        Self::with_capacity(128)
    }

    pub(crate) fn with_capacity(capacity: usize) -> Self {
        let mut text = Vec::with_capacity(capacity);
        text.push(b'{');
        Self(text)
    }

    /// Starts with the members of `object`, but for those called one of `except`.
    pub(crate) fn copy(object: Raw<'_>, except: &[&str]) -> Self {
        let mut copy = Self::with_capacity(object.0.len() + 128);
        for (key, value) in object.members() {
            let name = key.string();
            if !except.iter().any(|it| name.as_deref() == Some(it.as_bytes())) {
                copy.key([key.0, b":"]).extend_from_slice(value.0);
            }
        }
        copy
    }

    /// Adds a member whose `key` is a constant of ours, and so needs no escapes.
    pub(crate) fn raw(mut self, key: &'static str, value: Raw<'_>) -> Self {
        self.key([b"\"", key.as_bytes(), b"\":"]).extend_from_slice(value.0);
        self
    }

    pub(crate) fn optional(self, key: &'static str, value: Option<Raw<'_>>) -> Self {
        match value {
            Some(value) => self.raw(key, value),
            None => self,
        }
    }

    /// Adds a member whose value is a string, a number or a list of those.
    pub(crate) fn plain(self, key: &'static str, value: impl Serialize) -> Self {
        let value = serde_json::to_vec(&value).expect("plain values always serialise");
        self.raw(key, Raw(&value))
    }

    /// Adds a member whose key is anyone's text.
    pub(crate) fn insert(&mut self, key: &str, value: Raw<'_>) {
        self.key([Json::string(key).as_bytes(), b":"]).extend_from_slice(value.0);
    }

    /// Adds `key`, and leaves its value and the closing brace to the caller.
    pub(crate) fn open_at(self, key: &'static str) -> Vec<u8> {
        self.raw(key, Raw(b"")).0
    }

    pub(crate) fn finish(mut self) -> Json {
        self.0.push(b'}');
        Json::assembled(self.0)
    }

    fn key<const N: usize>(&mut self, parts: [&[u8]; N]) -> &mut Vec<u8> {
        if self.0.len() > 1 {
            self.0.push(b',');
        }
        for part in parts {
            self.0.extend_from_slice(part);
        }
        &mut self.0
    }
}

impl Json {
    /// An array of `items`, which are only copied.
    pub fn array<'a>(items: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut pieces: Vec<&[u8]> = alloc::vec![b"["];
        pieces.extend(items.into_iter().flat_map(|it| [b",", it.as_bytes()]).skip(1));
        pieces.push(b"]");
        join(&pieces)
    }

    /// A copy of this object in which the member `key` is `value`.
    #[must_use]
    pub fn with(&self, key: &str, value: impl Into<Self>) -> Self {
        let mut object = Object::copy(self.raw(), &[key]);
        object.insert(key, value.into().raw());
        object.finish()
    }
}

/// Joins pieces that make valid JSON, in one allocation.
pub(crate) fn join(pieces: &[&[u8]]) -> Json {
    Json::assembled(pieces.concat())
}

/// Gives `before` and then `object` without its closing brace, in a buffer that has room for `more`
/// bytes.
///
/// A large object stays in its buffer, since fresh memory costs more than the copy does.
pub(crate) fn enclose<const N: usize>(before: [&[u8]; N], object: Json, more: usize) -> Vec<u8> {
    let added = before.iter().map(|piece| piece.len()).sum::<usize>() + more;
    let kept = object.0.len() - 1;
    if kept >= LARGE {
        let mut text = Vec::from(object.0);
        text.truncate(kept);
        text.reserve_exact(added);
        text.splice(..0, before.concat());
        return text;
    }
    let mut text = Vec::with_capacity(kept + added);
    for piece in before {
        text.extend_from_slice(piece);
    }
    text.extend_from_slice(&object.0[..kept]);
    text
}

/// Puts text around `string`, written as a JSON string.
///
/// serde_json would look at one byte at a time, which is most of the cost of a large result.
pub(crate) fn around_string(lead: &[u8], string: &str, after: &[u8]) -> Vec<u8> {
    let length = lead.len() + string.len() + r#""""#.len() + after.len();
    // Large text gets spare room, so that it need not move when it is escaped or enclosed.
    let mut text = Vec::with_capacity(if length < LARGE { length } else { length + length / 8 });
    text.extend_from_slice(lead);
    text.push(b'"');
    let mut rest = string.as_bytes();
    while let stop @ [unquotable, tail @ ..] = skip_plain(rest) {
        text.extend_from_slice(before(rest, stop));
        match *unquotable {
            b'\n' => text.extend_from_slice(br"\n"),
            b'\r' => text.extend_from_slice(br"\r"),
            b'\t' => text.extend_from_slice(br"\t"),
            byte @ (b'"' | b'\\') => text.extend_from_slice(&[b'\\', byte]),
            control => text.extend_from_slice(alloc::format!("\\u{control:04x}").as_bytes()),
        }
        rest = tail;
    }
    text.extend_from_slice(rest);
    text.push(b'"');
    text.extend_from_slice(after);
    text
}

/// Escapes whatever in JSON text some client would take for the end of a line.
///
/// A [`Json`] has no CR or LF, and U+0085, U+2028 and U+2029 can only be in a string.
pub(crate) fn one_line(text: Bytes) -> Bytes {
    if text.is_ascii() {
        return text;
    }
    let (mut line, mut copied) = (Vec::new(), 0);
    for at in memchr::memchr2_iter(0xC2, 0xE2, &text) {
        let (escape, length) = match text[at..] {
            [0xC2, 0x85, ..] => (br"\u0085", 2),
            [0xE2, 0x80, 0xA8, ..] => (br"\u2028", 3),
            [0xE2, 0x80, 0xA9, ..] => (br"\u2029", 3),
            _ => continue,
        };
        line.extend_from_slice(&text[copied..at]);
        line.extend_from_slice(escape);
        copied = at + length;
    }
    if copied == 0 { text } else { [&line, &text[copied..]].concat().into() }
}
