//! Finds the parts of JSON that is known to be valid, without building a tree.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec::Vec;
use core::num::NonZeroU32;
use core::ops::Range;
use core::{iter, str};

use serde::Deserialize;

use super::brief::{Brief, could_swell};
use super::search::{before, skip_digits, skip_plain};
use super::{Json, JsonError};

/// The text of one valid value, with no space around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Raw<'a>(pub(super) &'a [u8]);

impl<'a> Raw<'a> {
    pub(crate) const EMPTY_OBJECT: Raw<'static> = Raw(b"{}");

    pub(crate) fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub(crate) fn is_object(self) -> bool {
        self.0.starts_with(b"{")
    }

    pub(crate) fn is_object_of_objects(self) -> bool {
        self.is_object() && self.members().all(|(_, member)| member.is_object())
    }

    /// `[]`, which is also how PHP writes an empty object.
    pub(crate) fn is_empty_array(self) -> bool {
        matches!(self.0, [b'[', inside @ .., _] if inside.trim_ascii_start().is_empty())
    }

    pub(crate) fn is_string(self) -> bool {
        self.0.starts_with(b"\"")
    }

    pub(crate) fn is_null(self) -> bool {
        self.0 == b"null"
    }

    pub(crate) fn is_true(self) -> bool {
        self.0 == b"true"
    }

    /// Whether this can be a request id or a progress token: a string, or an integer of any size.
    pub(crate) fn is_id(self) -> bool {
        self.is_string()
            || skip_digits(self.0.strip_prefix(b"-").unwrap_or(self.0)).is_empty()
            || self.integer().is_some()
    }

    /// A key for this id, which is equal for all its spellings and differs for any other id.
    pub(crate) fn id_key(self) -> Vec<u8> {
        match (self.string(), self.integer()) {
            (Some(text), _) => [b"s", &*text].concat(),
            (None, Some(number)) => itoa::Buffer::new().format(number).into(),
            (None, None) => self.0.into(),
        }
    }

    /// Whether it is longer than `limit`. A string is measured by what it stands for.
    pub(crate) fn exceeds(self, limit: usize) -> bool {
        self.0.len() > limit && self.string().is_none_or(|text| text.len() > limit)
    }

    /// The decoded bytes of a string. `None` also for half a surrogate pair, which is no text.
    pub(crate) fn string(self) -> Option<Cow<'a, [u8]>> {
        let [b'"', content @ .., _] = self.0 else {
            return None;
        };
        if !skip_plain(content).is_empty() {
            return self.unescaped();
        }
        Some(Cow::Borrowed(content))
    }

    /// The number, boolean, array or object that a string holds as text.
    pub(crate) fn json_in_string(self) -> Option<Json> {
        let start = self.0.strip_prefix(b"\"")?.trim_ascii_start();
        // A long string that is plainly something else is not copied to find that out.
        start.first().filter(|it| br"{[tf-\".contains(it) || it.is_ascii_digit())?;
        let inner = Json::from_text(self.string()?.into_owned()).ok()?;
        (!inner.raw().is_string() && !inner.raw().is_null()).then_some(inner)
    }

    fn unescaped(self) -> Option<Cow<'a, [u8]>> {
        self.parse::<String>().ok().map(|text| Cow::Owned(text.into_bytes()))
    }

    /// Whether this is the string `expected`, which is a constant of ours that needs no escapes.
    pub(crate) fn is_text(self, expected: &'static str) -> bool {
        matches!(self.0, [b'"', content @ .., _] if content == expected.as_bytes())
            // An escape takes up to six bytes for one, so a longer string need not be read.
            || (self.0.len() / 6 <= expected.len() && self.string().is_some_and(|text| *text == *expected.as_bytes()))
    }

    /// The value of a whole number, also when it is written `42.0` or `4.2e1`.
    pub(crate) fn integer(self) -> Option<i128> {
        let text = str::from_utf8(self.0).ok()?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let fraction = fraction.trim_end_matches('0');
        let (sign, whole) = whole.strip_prefix('-').map_or((1, whole), |rest| (-1, rest));
        let scale = exponent.parse::<isize>().ok()?.checked_sub_unsigned(fraction.len())?;
        if !(-38..=38).contains(&scale) {
            return None;
        }
        let written = whole.len() + fraction.len();
        let before_point = written.saturating_add_signed(scale);
        let digits = whole.chars().chain(fraction.chars()).chain(iter::repeat('0'));
        // Every written digit must fit in 128 bits, even after the point. Sealed state depends on
        // that.
        let (mut all, mut integer) = (0_i128, 0);
        for (at, digit) in digits.take(written.max(before_point)).enumerate() {
            all = all.checked_mul(10)?.checked_add((sign * digit.to_digit(10)? as i8).into())?;
            if at < before_point {
                integer = all;
            } else if digit != '0' {
                return None;
            }
        }
        Some(integer)
    }

    pub(crate) fn parse<T: Deserialize<'a>>(self) -> Result<T, JsonError> {
        // Checking the UTF-8 once here spares serde_json a check for each string.
        let text = str::from_utf8(self.0).map_err(JsonError::new)?;
        if could_swell(self.0) {
            return T::deserialize(Brief::<_>::new(&mut serde_json::Deserializer::from_str(text)))
                .map_err(JsonError::new);
        }
        serde_json::from_str(text).map_err(JsonError::new)
    }

    /// What follows, if the text starts with `lead` and then a string. `lead` ends before a value.
    pub(crate) fn after_string_at(self, lead: &[u8]) -> Option<&'a [u8]> {
        let content = self.0.strip_prefix(lead)?.strip_prefix(b"\"")?;
        Some(after_string(content).0)
    }

    pub(crate) fn to_json(self) -> Json {
        Json(self.0.to_vec().into())
    }

    pub(crate) fn get(self, key: &str) -> Option<Self> {
        self.all(key).last()
    }

    /// Every member called `key`.
    pub(crate) fn all(self, key: &str) -> impl Iterator<Item = Self> {
        self.walk().filter_map(move |(name, has_escapes, value)| {
            let is_key = if has_escapes {
                name.unescaped().is_some_and(|name| *name == *key.as_bytes())
            } else {
                name.0[1..name.0.len() - 1] == *key.as_bytes()
            };
            is_key.then_some(value)
        })
    }

    /// The decoded keys of an object, and their values. Anything but an object has none.
    pub(crate) fn fields(self) -> impl Iterator<Item = (Cow<'a, [u8]>, Self)> {
        self.walk().map(|(key, has_escapes, value)| (key.name(has_escapes), value))
    }

    /// A key, decoded. Half a surrogate pair stays as it is written, which is no key of ours.
    fn name(self, has_escapes: bool) -> Cow<'a, [u8]> {
        let plain = Cow::Borrowed(&self.0[1..self.0.len() - 1]);
        if has_escapes { self.unescaped().unwrap_or(plain) } else { plain }
    }

    /// The keys and values of an object. Anything else has none.
    pub(crate) fn members(self) -> impl Iterator<Item = (Self, Self)> {
        self.walk().map(|(key, _, value)| (key, value))
    }

    fn walk(self) -> Members<'a> {
        let mut cursor = Cursor::new(self);
        let entered = cursor.enter(b'{');
        Members(entered.then_some(cursor))
    }

    /// The items of an array. Anything else has none.
    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        let mut cursor = Cursor::new(self);
        let entered = cursor.enter(b'[');
        iter::from_fn(move || (entered && cursor.has_next()).then(|| cursor.value()))
    }
}

/// Each key of an object, whether it has escapes, and its value.
struct Members<'a>(Option<Cursor<'a>>);

impl<'a> Iterator for Members<'a> {
    type Item = (Raw<'a>, bool, Raw<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let cursor = self.0.as_mut()?;
        let (key, has_escapes) = cursor.next_key()?;
        Some((key, has_escapes, cursor.value()))
    }
}

/// Where a value lies in the text that was scanned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    start: u32,
    /// It is never zero, since no value is empty.
    end: NonZeroU32,
}

impl Span {
    pub(super) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: NonZeroU32::new(end as u32).unwrap_or(NonZeroU32::MIN) }
    }

    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.end.get() as usize
    }
}

/// A position in valid JSON, at the start of a value or just after one.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(value: Raw<'a>) -> Self {
        Self { rest: value.0 }
    }

    pub(crate) fn rest(self) -> &'a [u8] {
        self.rest
    }

    /// The text from here to a later position.
    pub(crate) fn until(self, later: Cursor<'_>) -> &'a [u8] {
        before(self.rest, later.rest)
    }

    /// The first member called `key`, if an object begins here.
    pub(crate) fn member(self, key: &str) -> Option<Raw<'a>> {
        Raw(self.rest).all(key).next()
    }

    pub(crate) fn enter(&mut self, bracket: u8) -> bool {
        // Not `usize::from(found)` bytes on: rustc 1.95 miscompiles a comparison that is both
        // converted and branched on, when it optimises (rust-lang/rust#158206).
        let Some(rest) = self.rest.strip_prefix(&[bracket]) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// Passes over the closing bracket, and gives it.
    pub(crate) fn leave(&mut self) -> u8 {
        *self.rest.split_off_first().expect("valid JSON closes its brackets")
    }

    /// Passes over the next value, and gives it.
    pub(crate) fn value(&mut self) -> Raw<'a> {
        let start = self.rest;
        match start {
            [b'"', content @ ..] => self.rest = after_string(content).0,
            [b'{' | b'[', ..] => self.rest = after_nested(start),
            _ => self.skip_while(|byte| !matches!(byte, b',' | b']' | b'}' | ..=b' ')),
        }
        Raw(before(start, self.rest))
    }

    /// Moves to the next item or key, or else to the closing bracket.
    pub(crate) fn has_next(&mut self) -> bool {
        self.skip_while(|byte| byte == b',' || byte <= b' ');
        !matches!(self.rest, [b']' | b'}', ..])
    }

    /// The next key, decoded.
    pub(crate) fn next_name(&mut self) -> Option<Cow<'a, [u8]>> {
        self.next_key().map(|(key, has_escapes)| key.name(has_escapes))
    }

    /// The next key, and whether it has escapes.
    pub(super) fn next_key(&mut self) -> Option<(Raw<'a>, bool)> {
        self.skip_while(|byte| !matches!(byte, b'"' | b'}'));
        let start = self.rest;
        let (rest, has_escapes) = after_string(start.strip_prefix(b"\"")?);
        self.rest = &rest[1..];
        self.skip_while(|byte| byte == b':' || byte <= b' ');
        Some((Raw(before(start, rest)), has_escapes))
    }

    fn skip_while(&mut self, skipped: impl Fn(u8) -> bool) {
        while let [first, rest @ ..] = self.rest
            && skipped(*first)
        {
            self.rest = rest;
        }
    }
}

/// Skips a string from after its first quotation mark, and says whether it has escapes.
fn after_string(content: &[u8]) -> (&[u8], bool) {
    match skip_plain(content) {
        [b'"', rest @ ..] => (rest, false),
        escaped => (after_escapes(escaped), true),
    }
}

/// Skips to after the next quotation mark that no odd run of backslashes hides.
fn after_escapes(text: &[u8]) -> &[u8] {
    let is_end =
        |&at: &usize| text[..at].iter().rev().take_while(|&&it| it == b'\\').count() % 2 == 0;
    let end = memchr::memchr_iter(b'"', text).find(is_end);
    &text[end.expect("valid JSON closes its strings") + 1..]
}

fn after_nested(mut text: &[u8]) -> &[u8] {
    let mut depth = 0;
    while let Some(&byte) = text.split_off_first() {
        match byte {
            b'"' => {
                text = after_string(text).0;
                // A colon or a comma nearly always follows, and skipping it here saves a round.
                if let [b':' | b',', rest @ ..] = text {
                    text = rest;
                }
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    text
}
