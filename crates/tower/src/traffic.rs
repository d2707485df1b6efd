//! What passes between the host and a link, until the host has a response to give.

use std::mem;

use bytes::Bytes;
use mcp_sansio::http1::Input;
use mcp_sansio::{Action, HttpEvent, Now, RequestHead, ResponseHead};
use mcp_sansio_driver::adapter::Host;

use crate::body::LARGE;

/// The input that waits for the link, and what has come of the response.
pub(crate) struct Traffic {
    request: Option<RequestHead>,
    piece: Option<Bytes>,
    /// Whether the end of the request's body follows `piece`.
    has_end: bool,
    wants_body: bool,
    response: Progress,
}

/// ```text
/// Awaited ──▶ Begun ──▶ Whole, or Large
///    └──────▶ Stream              any ──▶ Aborted
/// ```
#[derive(Default)]
pub(crate) enum Progress {
    #[default]
    Awaited,
    Begun(ResponseHead, Bytes),
    Whole(ResponseHead, Bytes),
    /// The link counts the body for as long as it lasts.
    Large(ResponseHead, Bytes),
    /// The events are still to come from the link.
    Stream(ResponseHead),
    Aborted,
}

impl Traffic {
    pub(crate) fn new(head: RequestHead) -> Self {
        let response = Progress::Awaited;
        Self { request: Some(head), piece: None, has_end: false, wants_body: false, response }
    }

    /// Whether it takes another piece of the body. It keeps only one, since any can be the one that
    /// gets the request refused.
    pub(crate) fn has_room(&self) -> bool {
        self.piece.is_none()
    }

    pub(crate) fn wants_body(&self) -> bool {
        self.wants_body
    }

    pub(crate) fn push(&mut self, piece: Option<Bytes>, is_last: bool) {
        (self.piece, self.has_end) = (piece, is_last);
    }

    pub(crate) fn take_response(&mut self) -> Progress {
        mem::take(&mut self.response)
    }
}

impl Host for Traffic {
    fn poll_input(&mut self) -> Option<Input> {
        if !self.wants_body {
            return self.request.take().map(Input::Head);
        }
        let end = || mem::take(&mut self.has_end).then_some(HttpEvent::End);
        self.piece.take().map(HttpEvent::Body).or_else(end).map(Input::Http)
    }

    fn take_body(&mut self) -> Option<Bytes> {
        mem::take(&mut self.has_end).then(|| self.piece.take().unwrap_or_default())
    }

    fn wants_actions(&self) -> bool {
        matches!(self.response, Progress::Awaited | Progress::Begun(..))
    }

    fn send(&mut self, _: Now, action: Action) {
        self.wants_body = matches!(action, Action::Continue);
        self.response = match (self.take_response(), action) {
            (awaited, Action::Continue) => awaited,
            (_, Action::Head(head)) if head.content_length().is_none() => Progress::Stream(head),
            (_, Action::Head(head)) => Progress::Begun(head, Bytes::new()),
            (Progress::Begun(head, _), Action::Body(body)) if body.len() > LARGE => {
                Progress::Large(head, body)
            }
            (Progress::Begun(head, _), Action::Body(body)) => Progress::Begun(head, body),
            (Progress::Begun(head, body), Action::End) => Progress::Whole(head, body),
            _ => Progress::Aborted,
        };
    }
}
