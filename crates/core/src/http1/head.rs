//! Finds a request's head in the input, and how its body is framed.

use alloc::format;
use core::mem::MaybeUninit;
use core::str;

use bytes::{Buf, BytesMut};
use smallvec::SmallVec;

use super::body::Body;
use crate::config::Limits;
use crate::http::RequestHead;
use crate::refusal::{Reason, Refusal};

pub(super) struct Parsed {
    pub(super) head: RequestHead,
    pub(super) body: Body,
    pub(super) is_http10: bool,
}

/// Remembers how far it has looked, so that a head that trickles in costs no more than its size.
#[derive(Debug, Default)]
pub(super) struct HeadReader {
    searched: usize,
    checked: usize,
}

impl HeadReader {
    pub(super) fn read(
        &mut self,
        input: &mut BytesMut,
        limits: &Limits,
    ) -> Result<Option<Parsed>, Refusal> {
        // Empty lines before a request are ignored (RFC 9112, 2.2).
        while let [b'\n', ..] | [b'\r', b'\n', ..] = input[..] {
            input.advance(if input[0] == b'\n' { 1 } else { 2 });
            *self = Self::default();
        }
        let window = input.len().min(limits.head_bytes);
        let from = core::mem::replace(&mut self.searched, window).saturating_sub(2);
        let length = match find_empty_line(&input[from..window]) {
            Some(end) => from + end,
            None if window == limits.head_bytes => window,
            // Garbage is refused early. Looking only at these lengths keeps the cost linear, and
            // the outcome the same however the bytes were split.
            None => match window.checked_ilog2().map(|log| 1 << log) {
                Some(length) if length > self.checked => length,
                _ => return Ok(None),
            },
        };
        self.checked = length;
        match parse(input, length, limits)? {
            None if length == limits.head_bytes => Err(Reason::HeadTooLarge.because(format!(
                "the request's head is larger than {length} bytes (limits.head_bytes)"
            ))),
            None => Ok(None),
            parsed => {
                *self = Self::default();
                Ok(parsed)
            }
        }
    }
}

/// The offset just past the first empty line.
fn find_empty_line(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', text).find_map(|at| match text[at + 1..] {
        [b'\n', ..] => Some(at + 2),
        [b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    })
}

fn parse(input: &mut BytesMut, length: usize, limits: &Limits) -> Result<Option<Parsed>, Refusal> {
    let mut fields = SmallVec::<[_; 100]>::from_elem(MaybeUninit::uninit(), limits.head_fields);
    let mut request = httparse::Request::new(&mut []);
    let end = match request.parse_with_uninit_headers(&input[..length], &mut fields) {
        Ok(httparse::Status::Complete(end)) => end,
        Ok(httparse::Status::Partial) => return Ok(None),
        Err(httparse::Error::TooManyHeaders) => {
            return Err(Reason::HeadTooLarge.because(format!(
                "the request has more than {} header fields (limits.head_fields)",
                limits.head_fields
            )));
        }
        Err(error) => return Err(malformed(&format!("this is not plain HTTP/1.1: {error}"))),
    };
    let is_http10 = request.version == Some(0);
    let located = RequestHead::locate(input, &request);
    drop(fields);
    let head = located(input.split_to(end).freeze());
    match head.single("host") {
        Err(_) => return Err(malformed("the Host header is repeated")),
        Ok(None) if !is_http10 => return Err(malformed("the Host header is missing")),
        Ok(_) => {}
    }
    Ok(Some(Parsed { body: framing(&head, is_http10)?, head, is_http10 }))
}

/// Anything that a proxy might read differently is refused (RFC 9112, 6.3).
fn framing(head: &RequestHead, is_http10: bool) -> Result<Body, Refusal> {
    let length =
        head.single("content-length").map_err(|_| malformed("Content-Length is repeated"))?;
    let coding =
        head.single("transfer-encoding").map_err(|_| malformed("Transfer-Encoding is repeated"))?;
    match (length, coding) {
        (None, None) => Ok(Body::Counted(0)),
        (Some(_), Some(_)) => {
            Err(malformed("Content-Length and Transfer-Encoding exclude each other"))
        }
        (Some(digits), None) => {
            let digits = str::from_utf8(digits)
                .ok()
                .filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()));
            let length = digits.and_then(|digits| digits.parse().ok());
            length
                .map(Body::Counted)
                .ok_or_else(|| malformed("Content-Length must be plain digits"))
        }
        (None, Some(coding)) if coding.eq_ignore_ascii_case(b"chunked") && !is_http10 => {
            Ok(Body::chunked())
        }
        (None, Some(_)) => {
            Err(malformed("the only Transfer-Encoding is chunked, from HTTP/1.1 on"))
        }
    }
}

pub(super) fn malformed(message: &str) -> Refusal {
    Reason::MalformedHttp.because(message)
}
