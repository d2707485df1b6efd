//! The messages that a session keeps: sent ones for replay, and unsent ones for a listener.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use crate::http::Payload;
use crate::ids::{EventId, StreamName};
use crate::time::{Instant, earliest};

/// Both queues are in order of age, and lose their oldest first. So what is left of any one
/// stream has no gap, and reaches to that stream's last message.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    sent: VecDeque<Sent>,
    waiting: VecDeque<(Instant, Payload)>,
    sent_bytes: usize,
    waiting_bytes: usize,
}

/// A message that has a place in a stream.
#[derive(Debug)]
pub(crate) struct Sent {
    pub(crate) at: Instant,
    pub(crate) id: EventId,
    pub(crate) payload: Payload,
    /// False if its stream had no connection, so that only a resume can deliver it.
    pub(crate) was_pulled: bool,
}

impl Backlog {
    pub(crate) fn bytes(&self) -> usize {
        self.sent_bytes + self.waiting_bytes
    }

    /// Counts its bytes from scratch, and panics if the running counts differ.
    pub(super) fn audit(&self) {
        assert_eq!(self.sent_bytes, self.sent.iter().map(|it| it.payload.len()).sum::<usize>());
        assert_eq!(self.waiting_bytes, self.waiting().map(Payload::len).sum::<usize>());
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = &Payload> {
        self.waiting.iter().map(|(_, payload)| payload)
    }

    pub(crate) fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    pub(crate) fn len(&self) -> usize {
        self.sent.len() + self.waiting.len()
    }

    pub(crate) fn oldest(&self) -> Option<Instant> {
        earliest([self.sent.front().map(|it| it.at), self.waiting.front().map(|it| it.0)])
    }

    pub(crate) fn record(&mut self, sent: Sent) {
        self.sent_bytes += sent.payload.len();
        self.sent.push_back(sent);
    }

    pub(crate) fn enqueue(&mut self, now: Instant, payload: Payload) {
        self.waiting_bytes += payload.len();
        self.waiting.push_back((now, payload));
    }

    pub(crate) fn dequeue(&mut self) -> Option<Payload> {
        let (_, payload) = self.waiting.pop_front()?;
        self.waiting_bytes -= payload.len();
        shrink(&mut self.waiting);
        Some(payload)
    }

    /// Drops the oldest message, and says whether it never went to a connection.
    pub(crate) fn drop_oldest(&mut self) -> bool {
        if self.sent.front().map(|it| it.at) != self.oldest() {
            return self.dequeue().is_some();
        }
        self.sent.pop_front().is_some_and(|sent| {
            self.sent_bytes -= sent.payload.len();
            shrink(&mut self.sent);
            !sent.was_pulled
        })
    }

    /// Whether the message that follows `id` in its stream is still here.
    pub(crate) fn continues(&self, id: EventId) -> bool {
        self.sent.iter().any(|sent| sent.id.stream == id.stream && sent.id.count - 1 == id.count)
    }

    /// Takes out the messages of `stream` that come after its first `count`.
    pub(crate) fn take_after(&mut self, stream: StreamName, count: u64) -> Vec<Payload> {
        let mut taken = Vec::new();
        self.sent.retain(|Sent { id, payload, .. }| {
            let is_wanted = id.stream == stream && id.count > count;
            taken.extend(is_wanted.then(|| payload.clone()));
            !is_wanted
        });
        self.sent_bytes -= taken.iter().map(Payload::len).sum::<usize>();
        shrink(&mut self.sent);
        taken
    }
}

/// An idle session should hold no buffer.
fn shrink<T>(queue: &mut VecDeque<T>) {
    if queue.is_empty() {
        *queue = VecDeque::new();
    }
}
