//! The rest of a request's body, when the response has come first.
//!
//! Many clients read nothing until they have sent everything. A host closes the connection as soon
//! as the body is dropped, and such a client then gets a broken pipe in place of its 401 or 413.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};

use bytes::Buf;
use http::header::{CONNECTION, EXPECT};
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode, Version};
use http_body::Body;
use mcp_sansio::{Config, Limits};
use tokio::time::{Instant, timeout_at};

/// A connection is kept for the next request if no more than this is left of the body.
const SMALL: u64 = 64 * 1024;
/// A body of up to this size is not worth holding back, since the host has it in memory either way.
const TINY: u64 = 2 * 1024;

/// A request's body that has not ended.
pub(crate) struct Unread<B> {
    pub(crate) body: B,
    is_http1: bool,
    expects_continue: bool,
}

/// An extension of a response. While it is under way, what the client sends is still the request.
#[derive(Clone, Default)]
pub(crate) struct Skipping(Weak<()>);

impl<B: Body> Unread<B> {
    pub(crate) fn new(parts: &Parts, body: B) -> Self {
        let is_http1 = parts.version <= Version::HTTP_11;
        Self { body, is_http1, expects_continue: parts.headers.contains_key(EXPECT) }
    }

    /// Whether the body may be taken from the host before the server has asked for it.
    pub(crate) fn can_come_early(&self) -> bool {
        !self.expects_continue && self.body.size_hint().upper().is_some_and(|left| left <= TINY)
    }
}

impl<B: Body + Unpin + Send + 'static> Unread<B> {
    /// Reads the body and drops it, in a task of its own, so that `response` does not wait.
    pub(crate) fn skip<T>(self, response: &mut Response<T>, config: Config) {
        if self.body.is_end_stream() {
            return;
        }
        // A body that was too slow to read is too slow to skip (RFC 9110, 15.5.9).
        let is_slow = response.status() == StatusCode::REQUEST_TIMEOUT;
        let is_small = self.body.size_hint().upper().is_some_and(|left| left <= SMALL);
        // A client that waits for `100 Continue` may or may not send its body after a refusal.
        if self.is_http1 && (is_slow || !is_small || self.expects_continue) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let allowance = if is_slow { 0 } else { config.limits().body_bytes };
        let token = Arc::new(());
        response.extensions_mut().insert(Skipping(Arc::downgrade(&token)));
        tokio::spawn(async move {
            self.read_on(config.limits(), allowance).await;
            drop(token);
        });
    }

    /// Reads for `linger_time`. Each piece within `allowance` renews that, up to `body_time`.
    async fn read_on(mut self, limits: &Limits, mut allowance: usize) {
        let start = Instant::now();
        let mut deadline = start + limits.linger_time;
        while let Ok(Some(length)) = timeout_at(deadline, skip_frame(&mut self.body)).await {
            let now = Instant::now();
            allowance = allowance.saturating_sub(length);
            if allowance > 0 && now < start + limits.body_time {
                deadline = now + limits.linger_time;
            } else if now >= deadline {
                return;
            }
            // A body that is always ready must not keep the thread.
            tokio::task::coop::consume_budget().await;
        }
    }
}

impl Skipping {
    pub(crate) fn is_under_way(&self) -> bool {
        self.0.strong_count() > 0
    }
}

/// The length of the next frame's data, or `None` if the body has ended or failed.
async fn skip_frame(body: &mut (impl Body + Unpin)) -> Option<usize> {
    let frame = poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx)).await?.ok()?;
    Some(frame.data_ref().map_or(0, Buf::remaining))
}
