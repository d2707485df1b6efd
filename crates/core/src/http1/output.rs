//! Writes responses, and holds their bytes until the socket has taken them.

use alloc::collections::VecDeque;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

use bytes::{Buf, Bytes};

use crate::http::{Frame, ResponseHead};

/// A body larger than this is sent from where it lies, and not copied.
const COPIED: usize = 32 * 1024;
/// A drained buffer larger than this is freed.
const KEPT: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Output {
    /// These go first, and then `tail` from `sent` on.
    pieces: VecDeque<Bytes>,
    tail: Vec<u8>,
    sent: usize,
    /// The `Date` value, and the second that it stands for.
    date: (u64, String),
}

/// How a response ends, and what becomes of the connection.
#[derive(Clone, Copy, Debug)]
pub(super) struct Framing {
    pub(super) is_http10: bool,
    pub(super) keeps_alive: bool,
}

impl Output {
    pub(super) fn len(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum::<usize>() + self.tail.len() - self.sent
    }

    pub(super) fn next(&self) -> &[u8] {
        self.pieces.front().map_or(&self.tail[self.sent..], |piece| piece)
    }

    pub(super) fn consume(&mut self, count: usize) {
        let count = count.min(self.next().len());
        match self.pieces.front_mut() {
            Some(piece) if piece.len() == count => drop(self.pieces.pop_front()),
            Some(piece) => piece.advance(count),
            None if self.sent + count < self.tail.len() => self.sent += count,
            None => {
                self.sent = 0;
                self.tail.clear();
                if self.tail.capacity() > KEPT {
                    self.tail = Vec::new();
                }
            }
        }
    }

    pub(super) fn head(&mut self, head: &ResponseHead, framing: Framing, now: Duration) {
        if self.date.0 != now.as_secs() || self.date.1.is_empty() {
            self.date = (now.as_secs(), http_date(now));
        }
        let mut number = itoa::Buffer::new();
        self.tail.reserve(512);
        self.write(&[
            b"HTTP/1.1 ",
            number.format(head.status()).as_bytes(),
            b" ",
            phrase(head.status()),
        ]);
        self.tail.extend_from_slice(b"\r\ndate: ");
        self.tail.extend_from_slice(self.date.1.as_bytes());
        for (name, value) in head.headers() {
            self.write(&[b"\r\n", name.as_bytes(), b": ", value.as_bytes()]);
        }
        match head.content_length() {
            Some(_) if matches!(head.status(), 204 | 304) => {}
            Some(length) => {
                self.write(&[b"\r\ncontent-length: ", number.format(length).as_bytes()])
            }
            None if framing.is_http10 => {}
            None => self.write(&[b"\r\ntransfer-encoding: chunked"]),
        }
        self.write(&[match framing {
            Framing { keeps_alive: false, .. } => b"\r\nconnection: close\r\n\r\n",
            Framing { is_http10: true, .. } => b"\r\nconnection: keep-alive\r\n\r\n",
            Framing { .. } => b"\r\n\r\n",
        }]);
    }

    pub(super) fn body(&mut self, body: Bytes) {
        if body.len() <= COPIED {
            return self.write(&[&body]);
        }
        let before =
            Bytes::from(core::mem::take(&mut self.tail)).slice(core::mem::take(&mut self.sent)..);
        self.pieces.extend([before, body].into_iter().filter(|piece| !piece.is_empty()));
    }

    pub(super) fn frame(&mut self, frame: &Frame, is_chunked: bool) {
        if is_chunked {
            let size = frame.len();
            let digits = (0..=size.max(1).ilog2() / 4)
                .rev()
                .map(|at| b"0123456789abcdef"[(size >> (4 * at)) & 15]);
            self.tail.extend(digits);
            self.write(&[b"\r\n"]);
        }
        self.write(&frame.parts());
        if is_chunked {
            self.write(&[b"\r\n"]);
        }
    }

    pub(super) fn write(&mut self, pieces: &[&[u8]]) {
        // A socket that is always a little behind must not keep all that it was ever given.
        if self.sent > self.tail.len() / 2 {
            self.tail.drain(..core::mem::take(&mut self.sent));
        }
        for piece in pieces {
            self.tail.extend_from_slice(piece);
        }
    }
}

fn http_date(since_unix_epoch: Duration) -> String {
    let seconds = i64::try_from(since_unix_epoch.as_secs()).unwrap_or(i64::MAX);
    let date = chrono::DateTime::from_timestamp(seconds, 0).unwrap_or_default();
    date.format("%a, %d %b %Y %H:%M:%S GMT").to_string()
}

/// The phrase is optional (RFC 9112, 4), so only our own statuses have one.
fn phrase(status: u16) -> &'static [u8] {
    match status {
        200 => b"OK",
        202 => b"Accepted",
        204 => b"No Content",
        400 => b"Bad Request",
        401 => b"Unauthorized",
        403 => b"Forbidden",
        404 => b"Not Found",
        405 => b"Method Not Allowed",
        406 => b"Not Acceptable",
        408 => b"Request Timeout",
        413 => b"Content Too Large",
        415 => b"Unsupported Media Type",
        431 => b"Request Header Fields Too Large",
        500 => b"Internal Server Error",
        503 => b"Service Unavailable",
        _ => b"",
    }
}
