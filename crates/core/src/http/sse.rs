//! Frames of an event stream.

use alloc::format;
use alloc::vec::Vec;
use core::str;
use core::time::Duration;

use bytes::{Buf, Bytes};

use crate::ids::EventId;
use crate::json::{Json, enclose, one_line};
use crate::time::millis;

const BEFORE: &[u8] = b"event: message\ndata: ";
const AFTER: &[u8] = b"\n\n";
/// The end of a message, and of its result or its params.
const CLOSING: &[u8] = b"}}";

/// One frame of a Server-Sent Events stream: a message, a priming event or a keep-alive comment.
///
/// As a [`Buf`] it gives its bytes without a copy. Its other methods are about the whole frame,
/// however much has been read that way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The lines before the message, or the whole frame if it has none.
    lead: Bytes,
    message: Option<Payload>,
    /// How many bytes have been read through `Buf`.
    read: usize,
}

impl Frame {
    /// The id from which a client can resume. Only the events of a session have one.
    pub fn id(&self) -> Option<&str> {
        str::from_utf8(self.field(b"id: ")?).ok()
    }

    /// The JSON-RPC message, on one line. A priming event and a comment have none.
    pub fn data(&self) -> Option<Bytes> {
        match &self.message {
            Some(Payload { shared, own }) if own.is_empty() => Some(shared.clone()),
            Some(Payload { shared, own }) => Some([&shared[..], own].concat().into()),
            None => {
                self.field(b"data: ").filter(|it| !it.is_empty()).map(|it| self.lead.slice_ref(it))
            }
        }
    }

    /// The frame's bytes in a few pieces, to be sent in order.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.parts().into_iter()
    }

    /// The frame's bytes in one piece.
    pub fn to_vec(&self) -> Vec<u8> {
        self.parts().concat()
    }

    pub(crate) fn len(&self) -> usize {
        let message = self.message.as_ref().map_or(0, |it| BEFORE.len() + it.len() + AFTER.len());
        self.lead.len() + message
    }

    pub(crate) fn write_to(&self, out: &mut Vec<u8>) {
        if !self.lead.is_empty() {
            out.extend_from_slice(&self.lead);
        }
        if let Some(Payload { shared, own }) = &self.message {
            out.extend_from_slice(BEFORE);
            out.extend_from_slice(shared);
            out.extend_from_slice(own);
            out.extend_from_slice(AFTER);
        }
    }

    pub(crate) fn into_message(self) -> Option<Payload> {
        self.message
    }

    /// The frame's bytes in a few owned pieces, without a copy.
    pub(crate) fn into_parts(self) -> impl Iterator<Item = Bytes> {
        let around = |it: Payload| [Bytes::from(BEFORE), it.shared, it.own, Bytes::from(AFTER)];
        core::iter::once(self.lead).chain(self.message.into_iter().flat_map(around))
    }

    fn field(&self, start: &[u8]) -> Option<&[u8]> {
        self.lead.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(start))
    }

    fn parts(&self) -> [&[u8]; 5] {
        match &self.message {
            Some(Payload { shared, own }) => [&self.lead, BEFORE, shared, own, AFTER],
            None => [&self.lead, b"", b"", b"", b""],
        }
    }

    /// Frames that another replica wrote.
    pub(crate) fn relayed(frames: Bytes) -> Self {
        Self { lead: frames, message: None, read: 0 }
    }

    /// Takes off the first of the frames that were relayed together, unless only one is left.
    pub(crate) fn split_first(&mut self) -> Option<Self> {
        let is_end = |at: &usize| self.lead[*at..].starts_with(AFTER);
        let length = memchr::memchr_iter(b'\n', &self.lead).find(is_end)? + AFTER.len();
        (length < self.lead.len()).then(|| Self::relayed(self.lead.split_to(length)))
    }

    pub(crate) fn keep_alive() -> Self {
        Self { lead: Bytes::from_static(b":\n\n"), message: None, read: 0 }
    }

    /// Gives the client a place to resume from. `attempt` keeps its id apart from all others.
    pub(crate) fn priming(id: EventId, attempt: u64, retry: Duration) -> Self {
        let lead = format!("id: {id}.{attempt}\nretry: {}\ndata: \n\n", millis(retry));
        Self { lead: lead.into(), message: None, read: 0 }
    }

    pub(crate) fn message(id: Option<EventId>, payload: Payload) -> Self {
        let lead = id.map_or_else(Bytes::new, |id| format!("id: {id}\n").into());
        Self { lead, message: Some(payload), read: 0 }
    }
}

impl Buf for Frame {
    fn remaining(&self) -> usize {
        self.len() - self.read
    }

    fn chunk(&self) -> &[u8] {
        let mut skipped = self.read;
        for part in self.parts() {
            if skipped < part.len() {
                return &part[skipped..];
            }
            skipped -= part.len();
        }
        &[]
    }

    fn advance(&mut self, count: usize) {
        assert!(count <= self.remaining(), "a Buf cannot be advanced past its end");
        self.read += count;
    }
}

/// A JSON-RPC message on one line.
///
/// It has two pieces so that every subscriber can share the text of a change, and add its own id.
/// With a [`LastMember`] it is the other way round: the second piece is the one that is shared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Payload {
    pub(crate) shared: Bytes,
    pub(crate) own: Bytes,
}

impl Payload {
    pub(crate) fn len(&self) -> usize {
        self.shared.len() + self.own.len()
    }

    /// Adds `member`, without a copy of it, to the result or the params with which this ends.
    pub(crate) fn with_last(self, member: &LastMember) -> Self {
        let mut start = [&self.shared[..], &self.own].concat();
        start.truncate(start.len() - CLOSING.len());
        Self { shared: start.into(), own: member.0.clone() }
    }
}

impl From<Json> for Payload {
    fn from(message: Json) -> Self {
        Self { shared: one_line(message.into_bytes()), own: Bytes::new() }
    }
}

/// A member of a result or of params, written as the end of a message so that many can share it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LastMember(Bytes);

impl LastMember {
    /// `key` is one of ours, and `value` is an object. A large one that nobody shares stays in its buffer.
    pub(crate) fn new(key: &'static str, value: Json) -> Self {
        let mut text = enclose([b",\"", key.as_bytes(), b"\":"], value, "}".len() + CLOSING.len());
        text.push(b'}');
        text.extend_from_slice(CLOSING);
        Self(one_line(text.into_boxed_slice().into()))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn value(&self) -> &[u8] {
        let colon = memchr::memchr(b':', &self.0).expect("a member has a key");
        &self.0[colon + 1..self.len() - CLOSING.len()]
    }

    pub(crate) fn to_json(&self) -> Json {
        Json::assembled(self.value().into())
    }
}
