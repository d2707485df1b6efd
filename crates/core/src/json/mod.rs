//! JSON that stays as it was written.

mod brief;
mod canonical;
mod cursor;
mod edit;
mod scan;
mod schema;
mod search;
mod write;

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::{fmt, str};

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use self::brief::{Brief, could_swell};
pub(crate) use self::cursor::{Cursor, Raw, Span};
pub(crate) use self::edit::Edit;
pub(crate) use self::scan::{Malformed, Scanner};
pub(crate) use self::schema::{Subschema, without_boolean_properties};
pub(crate) use self::write::{Object, around_string, enclose, join, one_line};
use crate::text::abridged;

/// One valid JSON value, kept as text.
///
/// Cloning is cheap. A value taken from a request shares the request's body, and keeps all of it
/// in memory: store a [`detached`](Self::detached) copy instead. Two values are equal when their
/// text is.
///
/// It is always one line, so it can go into a pipe or a log: line breaks between tokens become
/// spaces when it is made. `Display`, `Debug` and `Serialize` also escape U+0085, U+2028 and U+2029,
/// at which some readers split lines.
///
/// ```
/// use mcp_sansio::{Json, json};
///
/// let value = Json::from(json!({ "to": 3 }));
/// assert_eq!(value.get("to").unwrap().parse::<u32>().unwrap(), 3);
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Bytes);

impl Json {
    /// `{}`.
    pub const fn empty_object() -> Self {
        Self(Bytes::from_static(b"{}"))
    }

    /// Serialises `value`.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Self, JsonError> {
        let text = serde_json::to_vec(value)
            .map_err(|error| JsonError { is_encoding: true, ..JsonError::new(error) })?;
        Ok(Self::checked(text.into()))
    }

    /// Takes JSON text, after checking that it is UTF-8 and well formed.
    pub fn from_text(text: impl Into<Bytes>) -> Result<Self, JsonError> {
        let text: Bytes = text.into();
        // serde_json does not check the UTF-8 of strings that it skips.
        let checked = str::from_utf8(&text).map_err(JsonError::new)?;
        serde_json::from_str::<IgnoredAny>(checked).map_err(JsonError::new)?;
        Ok(Self::checked(text))
    }

    /// Deserialises the value. The result may borrow from it.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, JsonError> {
        self.raw().parse()
    }

    /// The member `key`, if this is an object that has one. The last counts if it is repeated.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.raw().get(key).map(|member| self.share(member))
    }

    /// The text, which is UTF-8 and has no CR or LF.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// A copy that shares no memory with the text that it came from.
    pub fn detached(&self) -> Self {
        self.raw().to_json()
    }

    /// Takes valid JSON from outside this crate. Within the value, every byte keeps its offset.
    fn checked(mut text: Bytes) -> Self {
        if text.trim_ascii().len() < text.len() {
            text = text.slice_ref(text.trim_ascii());
        }
        if memchr::memchr2(b'\n', b'\r', &text).is_none() {
            return Self(text);
        }
        // In valid JSON, a CR or an LF can only stand between tokens.
        Self(text.iter().map(|&it| if matches!(it, b'\n' | b'\r') { b' ' } else { it }).collect())
    }

    /// Takes text that this crate has put together from valid parts, and does not check it.
    pub(crate) fn assembled(mut text: Vec<u8>) -> Self {
        debug_assert!(serde_json::from_slice::<IgnoredAny>(&text).is_ok());
        debug_assert!(memchr::memchr2(b'\n', b'\r', &text).is_none());
        // The memory limit counts only the text's length, so much spare room must not stay.
        if text.capacity() - text.len() > 128 + text.len() / 4 {
            text.shrink_to_fit();
        }
        Self(text.into())
    }

    pub(crate) fn string(text: &str) -> Self {
        Self::encode(text).expect("a string always serialises")
    }

    /// The text without the escapes that `Display` adds, for a value that must be read back equal.
    pub(crate) fn to_exact_string(&self) -> String {
        String::from_utf8_lossy(&self.0).into()
    }

    pub(crate) fn raw(&self) -> Raw<'_> {
        Raw(&self.0)
    }

    pub(crate) fn at(&self, span: Span) -> Raw<'_> {
        Raw(&self.0[span.range()])
    }

    /// A part of this value, without a copy.
    pub(crate) fn share(&self, part: Raw<'_>) -> Self {
        self.share_bytes(part.0)
    }

    /// Does as [`Self::share`] does, for a caller who knows that `part` is one value.
    pub(crate) fn share_bytes(&self, part: &[u8]) -> Self {
        Self(self.0.slice_ref(part))
    }

    /// Where a part of this value lies in it.
    pub(crate) fn span_of(&self, part: Raw<'_>) -> Span {
        let start = part.0.as_ptr().addr() - self.0.as_ptr().addr();
        Span::new(start, start + part.0.len())
    }

    pub(crate) fn slice(&self, span: Span) -> Self {
        Self(self.0.slice(span.range()))
    }

    /// The string at `span`, if that is one.
    pub(crate) fn text(&self, span: Span) -> Option<Text> {
        Some(match self.at(span).string()? {
            Cow::Borrowed(_) => Text::Plain(span),
            Cow::Owned(decoded) => Text::Decoded(decoded.into()),
        })
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        self.0
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::encode(&value).expect("a Value always serialises")
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let line = Self(one_line(self.0.clone()));
        line.parse::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&one_line(self.0.clone())))
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Text that is not JSON, a value that does not fit the type asked for, or one that cannot be
/// serialised.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct JsonError {
    message: String,
    pub(crate) is_encoding: bool,
}

impl JsonError {
    fn new(cause: impl ToString) -> Self {
        Self { message: abridged(&cause.to_string()), is_encoding: false }
    }

    /// What the type has asked for. Unlike the message, this quotes nothing of the text.
    pub(crate) fn expectation(&self) -> &str {
        let is_serdes = |start: &&str| self.message.starts_with(start);
        let mismatches = ["invalid type", "invalid value", "unknown field", "unknown variant"];
        match self.message.rfind(", expected ") {
            Some(at) if mismatches.iter().any(is_serdes) => &self.message[at + ", ".len()..],
            _ if is_serdes(&"missing field") => &self.message,
            _ => "a value does not fit",
        }
    }
}

/// A string inside a [`Json`], which is copied only if it has escapes.
#[derive(Clone, Debug)]
pub(crate) enum Text {
    Plain(Span),
    Decoded(Box<[u8]>),
}

impl Text {
    /// The string's content. `whole` is the value that it came from.
    pub(crate) fn as_bytes<'a>(&'a self, whole: &'a Json) -> &'a [u8] {
        match self {
            Self::Plain(span) => &whole.0[span.range().start + 1..span.range().end - 1],
            Self::Decoded(bytes) => bytes,
        }
    }

    pub(crate) fn as_str<'a>(&'a self, whole: &'a Json) -> &'a str {
        str::from_utf8(self.as_bytes(whole)).expect("a Text is cut from UTF-8 at quotation marks")
    }
}
