//! `Accept`, `Content-Type` and `Content-Encoding`.

use alloc::format;

use crate::http::{Header, RequestHead, is_named, split};
use crate::refusal::{Reason, Refusal};
use crate::text::Quoted;

const JSON: &[u8] = b"application/json";

/// The forms of reply that an HTTP client's `Accept` covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accepts {
    Both,
    Json,
    Events,
}

/// How a request came, and so how the messages for it go back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Http(Accepts),
    /// Each message is a line of one connection, which all of that client's requests share.
    Lines,
}

impl Framing {
    /// Whether a response can go back by itself, with no stream around it.
    pub(crate) fn takes_lone_response(self) -> bool {
        self != Self::Http(Accepts::Events)
    }

    /// Whether other messages can go back ahead of a response.
    pub(crate) fn takes_stream(self) -> bool {
        self != Self::Http(Accepts::Json)
    }

    /// Whether a stream has a connection to itself. Such a stream must be kept alive, can be
    /// resumed, and shows its end by closing.
    pub(crate) fn has_own_connection(self) -> bool {
        self != Self::Lines
    }
}

pub(super) fn accept_for_post(head: &RequestHead, lenient: bool) -> Result<Accepts, Refusal> {
    match covered(head) {
        [true, true] => Ok(Accepts::Both),
        [true, false] if lenient => Ok(Accepts::Json),
        [false, true] if lenient => Ok(Accepts::Events),
        _ if lenient && head.list(Header::Accept).next().is_none() => Ok(Accepts::Json),
        _ if lenient => {
            Err(Reason::Accept.because("Accept must list application/json or text/event-stream"))
        }
        _ => Err(Reason::Accept.because(
            "Accept must list both application/json and text/event-stream; with the server's \
             lenient_accept setting one would do",
        )),
    }
}

pub(super) fn accept_for_get(head: &RequestHead, lenient: bool) -> Result<Accepts, Refusal> {
    let [_, events] = covered(head);
    if events || (lenient && head.list(Header::Accept).next().is_none()) {
        Ok(Accepts::Events)
    } else {
        Err(Reason::Accept.because("Accept must list text/event-stream"))
    }
}

pub(super) fn check_content(head: &RequestHead) -> Result<(), Refusal> {
    let is_json = |value: &[u8]| {
        value.split_at_checked(JSON.len()).is_some_and(|(name, rest)| {
            is_named(name, "application/json") && matches!(rest.trim_ascii_start(), [] | [b';', ..])
        })
    };
    let is_plain = matches!(head.single(Header::ContentType), Ok(Some(it)) if it == JSON);
    if !is_plain
        && (!head.has(Header::ContentType) || !head.copies(Header::ContentType).all(is_json))
    {
        return Err(Reason::MediaType.because("Content-Type must be application/json"));
    }
    if !head.has(Header::ContentEncoding) {
        return Ok(());
    }
    match head.list(Header::ContentEncoding).find(|name| !name.eq_ignore_ascii_case(b"identity")) {
        None => Ok(()),
        Some(name) => Err(Reason::MediaType
            .because(format!("the body is encoded as {}; send it plain", Quoted(name)))
            .with_header("accept-encoding", "identity")),
    }
}

/// Whether `Accept` covers JSON, and event streams.
fn covered(head: &RequestHead) -> [bool; 2] {
    match head.single(Header::Accept) {
        // Every official client sends exactly this.
        Ok(Some(value)) if value == b"application/json, text/event-stream" => [true; 2],
        _ => covered_by_ranges(head),
    }
}

/// For JSON and for event streams, the most specific range that matches decides (RFC 9110, 12.5.1).
fn covered_by_ranges(head: &RequestHead) -> [bool; 2] {
    const RANGES: [[&[u8]; 3]; 2] =
        [[b"*/*", b"application/*", JSON], [b"*/*", b"text/*", b"text/event-stream"]];
    let mut best = [None, None];
    for item in head.list(Header::Accept) {
        let mut parts = split(item, b';');
        let range = parts.next().unwrap_or_default();
        let is_wanted = !parts.any(is_zero_weight);
        for (best, ranges) in best.iter_mut().zip(RANGES) {
            let rank = ranges.iter().position(|known| range.eq_ignore_ascii_case(known));
            *best = (*best).max(rank.map(|rank| (rank, is_wanted)));
        }
    }
    best.map(|best| best.is_some_and(|(_, is_wanted)| is_wanted))
}

fn is_zero_weight(parameter: &[u8]) -> bool {
    let mut parts = split(parameter, b'=');
    parts.next().is_some_and(|name| name.eq_ignore_ascii_case(b"q"))
        && parts.next().is_some_and(|weight| {
            weight.contains(&b'0') && weight.iter().all(|byte| matches!(byte, b'0' | b'.'))
        })
}
