//! Finds out what a line was meant to be, when it cannot be read as a message.
//!
//! Lines have no status, so only an error with the request's id ends a client's wait. That id can
//! follow megabytes of params, and is looked for as the bytes go by.

use alloc::string::String;
use alloc::vec::Vec;
use core::mem;

use crate::json::Json;

/// The longest spelling of one byte of a string is `\u0000`.
const ESCAPE: usize = 6;

/// The members of a line's outermost object that tell what kind of message it is.
///
/// It follows only strings and brackets, and keeps no more than one key or one id.
#[derive(Default)]
pub(super) struct Outline {
    id_bytes: usize,
    position: Position,
    /// The start of the key or value of the outermost object that is being read.
    token: Vec<u8>,
    /// The key whose value is being read.
    key: Option<String>,
    id: Id,
    has_method: bool,
    has_outcome: bool,
}

/// What a line was meant to be.
pub(super) enum Intent {
    Request(Json),
    Notification,
    Response(Option<Json>),
    Unknown,
}

/// ```text
/// Before ──▶ Between ◀──▶ InString ◀──▶ Escaped
///    │          └──▶ After ──▶ Lost
///    └─────────────────────────▲
/// ```
///
/// The number is how many brackets are open.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Position {
    #[default]
    Before,
    Between(usize),
    InString(usize),
    Escaped(usize),
    After,
    /// The line is not one object.
    Lost,
}

#[derive(Default)]
enum Id {
    #[default]
    Absent,
    Usable(Json),
    /// The id is repeated, too long, or neither a string nor an integer.
    Unusable,
}

impl Outline {
    /// Begins with the first `bytes` of a line.
    pub(super) fn new(bytes: &[u8], id_bytes: usize) -> Self {
        let mut outline = Self { id_bytes, ..Self::default() };
        outline.extend(bytes);
        outline
    }

    pub(super) fn extend(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.position = self.step(byte);
        }
    }

    pub(super) fn intent(self) -> Intent {
        match (self.has_method, self.has_outcome, self.id) {
            _ if self.position != Position::After => Intent::Unknown,
            (true, _, Id::Usable(id)) => Intent::Request(id),
            (true, _, Id::Absent) => Intent::Notification,
            (false, true, Id::Usable(id)) => Intent::Response(Some(id)),
            (false, true, _) => Intent::Response(None),
            _ => Intent::Unknown,
        }
    }

    fn step(&mut self, byte: u8) -> Position {
        use Position::{After, Before, Between, Escaped, InString, Lost};
        let next = match (self.position, byte) {
            (Before, b'{') => return Between(1),
            // The last three are those of a byte order mark.
            (Before, b' ' | b'\t' | b'\r' | 0xEF | 0xBB | 0xBF) | (After, b' ' | b'\t' | b'\r') => {
                return self.position;
            }
            (Before | After | Lost, _) => return Lost,
            (Between(1), b':') => {
                self.key = serde_json::from_slice(&mem::take(&mut self.token)).ok();
                return Between(1);
            }
            (Between(1), b',' | b'}') => {
                self.end_member();
                return if byte == b',' { Between(1) } else { After };
            }
            (Between(1), b']') => return Lost,
            (Between(1), b' ' | b'\t' | b'\r') if self.token.is_empty() => return Between(1),
            (Between(depth), b'{' | b'[') => Between(depth.saturating_add(1)),
            (Between(depth), b'}' | b']') => Between(depth - 1),
            (Between(depth), b'"') | (Escaped(depth), _) => InString(depth),
            (InString(depth), b'\\') => Escaped(depth),
            (InString(depth), b'"') => Between(depth),
            (other, _) => other,
        };
        // A token that is cut off here is too long for an id, and for any key that matters.
        if self.token.len() / ESCAPE <= self.id_bytes.max("method".len()) {
            self.token.push(byte);
        }
        next
    }

    fn end_member(&mut self) {
        let value = mem::take(&mut self.token);
        match self.key.take().as_deref() {
            Some("method") => self.has_method = value.starts_with(b"\""),
            Some("result" | "error") => self.has_outcome = true,
            Some("id") if matches!(self.id, Id::Absent) => {
                let is_usable = |id: &Json| id.raw().is_id() && !id.raw().exceeds(self.id_bytes);
                let id = Json::from_text(value).ok().filter(is_usable);
                self.id = id.map_or(Id::Unusable, Id::Usable);
            }
            Some("id") => self.id = Id::Unusable,
            _ => {}
        }
    }
}
