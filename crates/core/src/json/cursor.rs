//! Finds the parts of JSON that serde_json has already validated, without building a tree.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec::Vec;
use core::num::NonZeroU32;
use core::ops::Range;
use core::str;

use serde::Deserialize;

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

    pub(crate) fn is_array(self) -> bool {
        self.0.starts_with(b"[")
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
        let digits = self.0.strip_prefix(b"-").unwrap_or(self.0);
        self.is_string() || digits.iter().all(u8::is_ascii_digit) || self.integer().is_some()
    }

    /// Whether two ids are the same, however each is spelled.
    pub(crate) fn is_same_id(self, other: Raw<'_>) -> bool {
        self.0 == other.0
            || self.string().is_some_and(|text| other.string() == Some(text))
            || self.integer().is_some_and(|value| other.integer() == Some(value))
    }

    /// The decoded bytes of a string. `None` also for half a surrogate pair, which is no text.
    pub(crate) fn string(self) -> Option<Cow<'a, [u8]>> {
        let content = self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        if content.contains(&b'\\') {
            self.parse::<String>().ok().map(|text| Cow::Owned(text.into_bytes()))
        } else {
            Some(Cow::Borrowed(content))
        }
    }

    pub(crate) fn is_text(self, expected: &str) -> bool {
        self.string().is_some_and(|text| *text == *expected.as_bytes())
    }

    /// The value of a whole number, also when it is written `42.0` or `4.2e1`.
    pub(crate) fn integer(self) -> Option<i128> {
        let text = str::from_utf8(self.0).ok()?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let fraction = fraction.trim_end_matches('0');
        let digits: i128 = [whole, fraction].concat().parse().ok()?;
        let scale = exponent.parse::<i64>().ok()?.checked_sub(fraction.len() as i64)?;
        let power = 10_i128.checked_pow(u32::try_from(scale.unsigned_abs()).ok()?)?;
        match scale {
            0.. => digits.checked_mul(power),
            _ => (digits % power == 0).then_some(digits / power),
        }
    }

    pub(crate) fn parse<T: Deserialize<'a>>(self) -> Result<T, JsonError> {
        serde_json::from_slice(self.0).map_err(JsonError::new)
    }

    pub(crate) fn to_json(self) -> Json {
        Json(self.0.to_vec().into())
    }

    pub(crate) fn get(self, key: &str) -> Option<Self> {
        self.all(key).last()
    }

    /// Every member called `key`.
    pub(crate) fn all(self, key: &str) -> impl Iterator<Item = Self> {
        self.members().filter(move |(name, _)| name.is_text(key)).map(|(_, value)| value)
    }

    /// The keys and values of an object. Anything else has none.
    pub(crate) fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut cursor = Cursor::new(self);
        let entered = cursor.enter(b'{');
        core::iter::from_fn(move || {
            let (key, _) = entered.then(|| cursor.next_key())??;
            Some((key, cursor.value()))
        })
    }

    /// The items of an array. Anything else has none.
    pub(crate) fn items(self) -> Vec<Self> {
        let mut cursor = Cursor::new(self);
        let mut items = Vec::new();
        if cursor.enter(b'[') {
            while cursor.has_next() {
                items.push(cursor.value());
            }
        }
        items
    }

    /// Whether arrays and objects nest more than `limit` deep.
    pub(crate) fn is_deeper_than(self, limit: usize) -> bool {
        if memchr::memchr2_iter(b'{', b'[', self.0).nth(limit).is_none() {
            return false;
        }
        let mut cursor = Cursor::new(self);
        cursor.skip();
        cursor.deepest > limit
    }
}

/// Where a value lies in the text that a [`Cursor`] walked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    start: u32,
    /// No value is empty.
    end: NonZeroU32,
}

impl Span {
    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.end.get() as usize
    }
}

/// A position in valid JSON, at the start of a value or just after one.
pub(crate) struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
    deepest: usize,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(value: Raw<'a>) -> Self {
        Self { text: value.0, at: 0, deepest: 0 }
    }

    /// Passes over the next value. If it is an object, `member` must pass over each of its values.
    pub(crate) fn object(&mut self, mut member: impl FnMut(&[u8], &mut Self)) -> Span {
        let start = self.at;
        if !self.enter(b'{') {
            return self.skip();
        }
        while let Some((key, has_escapes)) = self.next_key() {
            if has_escapes {
                member(&key.string().unwrap_or_default(), self)
            } else {
                member(&key.0[1..key.0.len() - 1], self)
            }
        }
        self.leave();
        self.span_from(start)
    }

    /// Passes over the next value.
    pub(crate) fn skip(&mut self) -> Span {
        let start = self.at;
        match self.peek() {
            b'"' => drop(self.skip_string()),
            b'{' | b'[' => self.skip_nested(),
            _ => self.skip_while(|byte| !matches!(byte, b',' | b']' | b'}' | ..=b' ')),
        }
        self.span_from(start)
    }

    pub(super) fn enter(&mut self, bracket: u8) -> bool {
        // Not `at += usize::from(found)`: rustc 1.95 miscompiles a comparison that is both
        // converted and branched on, when it optimises.
        if self.peek() != bracket {
            return false;
        }
        self.at += 1;
        true
    }

    /// Passes over the closing bracket, and gives it.
    pub(super) fn leave(&mut self) -> u8 {
        self.at += 1;
        self.text[self.at - 1]
    }

    /// Passes over the next value, and gives it.
    pub(super) fn value(&mut self) -> Raw<'a> {
        let text = self.text;
        Raw(&text[self.skip().range()])
    }

    /// Moves to the next item or key, or else to the closing bracket.
    pub(super) fn has_next(&mut self) -> bool {
        self.skip_while(|byte| matches!(byte, b',' | ..=b' '));
        !matches!(self.peek(), b']' | b'}')
    }

    /// The next key, and whether it has escapes.
    pub(super) fn next_key(&mut self) -> Option<(Raw<'a>, bool)> {
        if !self.has_next() {
            return None;
        }
        let start = self.at;
        let has_escapes = self.skip_string();
        let key = Raw(&self.text[start..self.at]);
        self.skip_while(|byte| matches!(byte, b':' | ..=b' '));
        Some((key, has_escapes))
    }

    /// Says whether the string has escapes.
    fn skip_string(&mut self) -> bool {
        self.at += 1;
        self.at += find_quote_or_backslash(&self.text[self.at..]);
        if self.peek() == b'"' {
            self.at += 1;
            return false;
        }
        // From here on only quotation marks matter, and whether an odd run of backslashes hides them.
        let rest = &self.text[self.at..];
        let is_end =
            |&at: &usize| rest[..at].iter().rev().take_while(|&&it| it == b'\\').count() % 2 == 0;
        self.at += 1 + memchr::memchr_iter(b'"', rest)
            .find(is_end)
            .expect("valid JSON closes its strings");
        true
    }

    fn skip_nested(&mut self) {
        let mut depth = 0;
        loop {
            match self.peek() {
                b'"' => {
                    self.skip_string();
                    continue;
                }
                b'{' | b'[' => {
                    depth += 1;
                    self.deepest = self.deepest.max(depth);
                }
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            self.at += 1;
            if depth == 0 {
                return;
            }
        }
    }

    fn skip_while(&mut self, skipped: impl Fn(u8) -> bool) {
        while self.text.get(self.at).is_some_and(|&byte| skipped(byte)) {
            self.at += 1;
        }
    }

    fn peek(&self) -> u8 {
        self.text[self.at]
    }

    fn span_from(&self, start: usize) -> Span {
        let offset = |at: usize| u32::try_from(at).expect("a message is smaller than 4 GiB");
        Span {
            start: offset(start),
            end: NonZeroU32::new(offset(self.at)).unwrap_or(NonZeroU32::MIN),
        }
    }
}

/// Most strings are short, and end within a few words, before `memchr` would have started.
fn find_quote_or_backslash(text: &[u8]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Sets the top bit of the first byte that is `byte`, and perhaps of later ones.
    let matches = |word: u64, byte: u8| {
        let differences = word ^ (ONES * u64::from(byte));
        differences.wrapping_sub(ONES) & !differences & (ONES << 7)
    };
    let mut at = 0;
    while let Some(&word) = text[at..].first_chunk().filter(|_| at < 64) {
        let word = u64::from_le_bytes(word);
        match matches(word, b'"') | matches(word, b'\\') {
            0 => at += 8,
            found => return at + found.trailing_zeros() as usize / 8,
        }
    }
    at + memchr::memchr2(b'"', b'\\', &text[at..]).expect("valid JSON closes its strings")
}
