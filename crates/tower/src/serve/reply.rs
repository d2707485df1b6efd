//! A service's response, as hyper gets it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::header::CONNECTION;
use http::{HeaderValue, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use mcp_sansio_driver::adapter::SeatHandle;

use super::activity::{Busy, Unsent};
use super::{BoxError, stall};
use crate::body::{LARGE, PIECE};

/// A body whose request counts as under way until hyper has taken all of it.
pub(super) struct Reply<B> {
    body: Pin<Box<B>>,
    /// What is left of a large frame.
    rest: Bytes,
    busy: Busy,
}

/// Data that is counted until hyper has written it.
pub(super) struct Piece {
    bytes: Bytes,
    _unsent: Unsent,
}

impl<B: Body<Error: Into<BoxError>>> Reply<B> {
    pub(super) fn wrap(
        mut response: Response<B>,
        busy: Busy,
        is_http1: bool,
        seat: &SeatHandle,
    ) -> Response<Self> {
        stall::note_response(response.extensions_mut().remove().unwrap_or_default());
        if is_http1 {
            let mut state = busy.activity().state();
            state.note_skipping(response.extensions_mut().remove().unwrap_or_default());
            let closes = state.is_closing() || seat.closes_after(response.status().as_u16());
            if closes && response.status() != StatusCode::SWITCHING_PROTOCOLS {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
        }
        response.map(|body| Self { body: Box::pin(body), rest: Bytes::new(), busy })
    }

    fn poll_bytes(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.rest.is_empty() {
            let Some(frame) = ready!(self.body.as_mut().poll_frame(cx)) else {
                return Poll::Ready(None);
            };
            let frame = frame.map_err(io::Error::other)?;
            let frame = frame.map_data(|mut data| data.copy_to_bytes(data.remaining()));
            match frame.data_ref() {
                Some(data) if data.len() > LARGE => self.rest = data.clone(),
                _ => return Poll::Ready(Some(Ok(frame))),
            }
        }
        // A slice would keep the whole frame in memory for as long as hyper holds it.
        let piece = Bytes::copy_from_slice(&self.rest.split_to(PIECE.min(self.rest.len())));
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for Reply<B> {
    type Data = Piece;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Piece>>>> {
        let polled = self.poll_bytes(cx);
        stall::note_poll(polled.is_ready());
        let count = |bytes: Bytes| Piece { _unsent: self.busy.hand_over(bytes.len()), bytes };
        polled.map_ok(|frame| frame.map_data(count))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact().map(|size| size + self.rest.len() as u64);
        exact.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

impl Buf for Piece {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
