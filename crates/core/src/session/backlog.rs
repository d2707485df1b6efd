//! The messages that a session keeps: sent ones for replay, and unsent ones for a listener.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use bytes::Bytes;

use crate::budget::cost;
use crate::http::Payload;
use crate::ids::{EventId, StreamName};
use crate::time::{Instant, earliest};

/// The most marks of ended streams that a session keeps.
const MARKS: usize = 256;

/// Both queues are in order of age, and lose their oldest first. So what is left of any one
/// stream has no gap, and reaches to that stream's last message.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    sent: VecDeque<Sent>,
    waiting: VecDeque<(Instant, Payload)>,
    /// The changes that wait, each with the time at which it last came again. One that came to an
    /// empty queue is first there, and is not listed until it comes again.
    changes: BTreeMap<Bytes, Option<Instant>>,
    sent_bytes: usize,
    waiting_bytes: usize,
    /// How many of `sent` are only marks.
    marks: usize,
}

/// A message that has a place in a stream, or with no payload the mark of a stream's end.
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

    pub(crate) fn memory(&self) -> usize {
        self.bytes() + cost::MESSAGE * self.len()
    }

    /// Its memory, to the first four bits. That is near enough to find the largest, and most
    /// messages leave it as it is.
    pub(crate) fn rank(&self) -> usize {
        let memory = self.memory();
        let dropped = memory.checked_ilog2().unwrap_or(0).saturating_sub(3);
        memory >> dropped << dropped
    }

    /// Counts its bytes from scratch, and panics if the running counts differ.
    pub(super) fn audit(&self) {
        assert_eq!(self.marks, self.sent.len() - self.sent().count());
        assert_eq!(self.sent_bytes, self.sent.iter().map(|it| it.payload.len()).sum::<usize>());
        assert_eq!(self.waiting_bytes, self.waiting.iter().map(|it| it.1.len()).sum::<usize>());
    }

    pub(crate) fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    pub(crate) fn len(&self) -> usize {
        self.sent.len() + self.waiting.len()
    }

    pub(crate) fn messages(&self) -> usize {
        self.len() - self.marks
    }

    pub(crate) fn oldest(&self) -> Option<Instant> {
        earliest([self.sent.front().map(|it| it.at), self.waiting.front().map(|it| it.0)])
    }

    /// The messages, oldest first.
    pub(crate) fn sent(&self) -> impl DoubleEndedIterator<Item = &Sent> {
        self.sent.iter().filter(|sent| sent.payload.len() > 0)
    }

    pub(crate) fn record(&mut self, sent: Sent) {
        self.sent_bytes += sent.payload.len();
        self.sent.push_back(sent);
    }

    /// Notes where a stream has ended, unless its last message shows that.
    pub(crate) fn mark_end(&mut self, now: Instant, id: EventId) {
        if self.marks < MARKS && (id.count == 0 || !self.ends_at(id)) {
            self.marks += 1;
            self.record(Sent {
                at: now,
                id,
                payload: Payload { shared: Bytes::new(), own: Bytes::new() },
                was_pulled: true,
            });
        }
    }

    /// Whether `id` is the last that is known of its stream.
    pub(crate) fn ends_at(&self, id: EventId) -> bool {
        self.sent.iter().rfind(|sent| sent.id.stream == id.stream).is_some_and(|last| last.id == id)
    }

    pub(crate) fn enqueue(&mut self, now: Instant, payload: Payload) {
        self.waiting_bytes += payload.len();
        self.waiting.push_back((now, payload));
    }

    /// Says whether the same change waits already. If not, the caller enqueues it.
    pub(crate) fn merge(&mut self, now: Instant, change: &Payload) -> bool {
        let Some((_, first)) = self.waiting.front() else {
            return false;
        };
        let is_waiting = first == change || self.changes.contains_key(&change.shared);
        self.changes.insert(change.shared.clone(), is_waiting.then_some(now));
        is_waiting
    }

    pub(crate) fn dequeue(&mut self) -> Option<Payload> {
        self.pop_waiting().map(|(payload, _)| payload)
    }

    /// Also gives the time at which it last came again, if it has.
    fn pop_waiting(&mut self) -> Option<(Payload, Option<Instant>)> {
        let (_, payload) = self.waiting.pop_front()?;
        self.waiting_bytes -= payload.len();
        let repeated = self.changes.remove(&payload.shared).flatten();
        shrink(&mut self.waiting);
        if self.waiting.is_empty() {
            self.changes = BTreeMap::new();
        }
        Some((payload, repeated))
    }

    /// A change that has come again is not the oldest after all, and goes to the back.
    fn drop_oldest_waiting(&mut self) -> bool {
        let Some((change, Some(repeated))) = self.pop_waiting() else {
            return true;
        };
        let at = self.waiting.back().map_or(repeated, |(newest, _)| repeated.max(*newest));
        if !self.merge(at, &change) {
            self.enqueue(at, change);
        }
        false
    }

    /// Drops the oldest message, and says whether it never went to a connection.
    pub(crate) fn drop_oldest(&mut self) -> bool {
        if self.sent.front().map(|it| it.at) != self.oldest() {
            return self.drop_oldest_waiting();
        }
        self.sent.pop_front().is_some_and(|sent| {
            self.sent_bytes -= sent.payload.len();
            self.marks -= usize::from(sent.payload.len() == 0);
            shrink(&mut self.sent);
            !sent.was_pulled
        })
    }

    /// Whether the message that follows `id` in its stream is still here.
    pub(crate) fn continues(&self, id: EventId) -> bool {
        self.sent().any(|sent| sent.id.stream == id.stream && sent.id.count - 1 == id.count)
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
    cost::fit(queue);
}
