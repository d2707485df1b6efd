//! The other replicas: which are alive, and whether any of their messages were lost.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use bytes::Bytes;

use super::backend::Backend;
use super::messages::{Body, Lane, ReplicaMessage};
use super::window::{Inbox, Outbox, Outgoing};
use crate::cluster::Command;
use crate::message::{Audience, Change};
use crate::time::{Instant, Now};

/// How often a replica shows that it is alive.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);
/// A replica that is silent for this long counts as gone.
pub(super) const SILENCE: Duration = Duration::from_secs(3);
/// How many replicas that are gone are remembered, so that a repeat of their messages is known as one.
const GONE_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct OtherReplicas {
    /// The way to the other replicas, and to the store.
    pub(super) backend: Backend,
    node: u64,
    /// The digest of the server's identity, which each message carries.
    server: u64,
    known: BTreeMap<u64, OtherReplica>,
    /// The replicas that are gone, each with the number of its last message.
    gone: VecDeque<(u64, u64)>,
    messages_sent: u64,
    changes_published: u64,
    /// From when on a replica's silence means something.
    sure_from: Option<Instant>,
}

#[derive(Default)]
struct OtherReplica {
    heard_at: Instant,
    /// The number of its last message to anyone.
    newest: u64,
    /// The number of its last message to this replica alone.
    received: u64,
    /// The number of this replica's last message to it alone.
    sent: u64,
    changes: u64,
    is_restoring: bool,
    outbox: Outbox,
    inbox: Inbox,
}

/// What the numbers in a replica's message show.
pub(super) struct News {
    pub(super) is_new_replica: bool,
    pub(super) missed_changes: bool,
    pub(super) missed_messages: bool,
}

impl OtherReplicas {
    pub(super) fn new(node: u64, server: u64) -> Self {
        Self { node, server, ..Self::default() }
    }

    pub(super) fn contains(&self, node: u64) -> bool {
        self.known.contains_key(&node)
    }

    pub(super) fn len(&self) -> usize {
        self.known.len()
    }

    pub(super) fn all(&self) -> Vec<u64> {
        self.known.keys().copied().collect()
    }

    pub(super) fn any_is_restoring(&self) -> bool {
        self.known.values().any(|other| other.is_restoring)
    }

    /// Whether this replica has listened for long enough to know all the others.
    pub(super) fn is_sure(&self, now: Now) -> bool {
        self.sure_from.is_some_and(|at| now.has_reached(at))
    }

    /// Draws no conclusion from silence for a while, since this replica may not have been
    /// listening.
    pub(super) fn doubt(&mut self, now: Now) {
        self.sure_from = Some(now.after(SILENCE));
    }

    /// Whether `node` has certainly been silent for too long.
    pub(super) fn is_gone(&self, node: u64, now: Now) -> bool {
        !self.contains(node) && self.is_sure(now)
    }

    pub(super) fn silent(&self, now: Now) -> Vec<u64> {
        let is_silent =
            |other: &OtherReplica| self.is_sure(now) && now.has_reached(other.heard_at + SILENCE);
        self.known.iter().filter(|(_, other)| is_silent(other)).map(|(&node, _)| node).collect()
    }

    pub(super) fn remove(&mut self, node: u64) {
        if let Some(other) = self.known.remove(&node) {
            self.gone.truncate(GONE_KEPT - 1);
            self.gone.push_front((node, other.newest));
        }
    }

    pub(super) fn send(&mut self, node: u64, body: Body) {
        self.send_bytes(node, body, Bytes::new());
    }

    pub(super) fn broadcast(&mut self, body: Body) {
        self.transmit(None, body, None, &[]);
    }

    /// Sends a message with bytes. One that belongs to a relayed exchange waits for room in the
    /// window.
    pub(super) fn send_bytes(&mut self, node: u64, body: Body, bytes: Bytes) {
        match (body.lane(), self.known.get_mut(&node)) {
            (Some(lane), Some(other)) => {
                other.outbox.push(lane, body, bytes);
                self.flush(node);
            }
            _ => drop(self.transmit(Some(node), body, None, &bytes)),
        }
    }

    /// Whether a response of this size may be taken from its guest now.
    pub(super) fn takes_response(&self, node: u64, bytes: usize) -> bool {
        self.known.get(&node).is_none_or(|other| other.outbox.takes_response(bytes))
    }

    pub(super) fn has_unsent(&self) -> bool {
        self.known.values().any(|other| !other.outbox.is_empty())
    }

    /// The bytes of the messages that wait to be sent, or for their last part.
    pub(super) fn bytes(&self) -> usize {
        let each = self.known.values().map(|it| it.outbox.response_bytes() + it.inbox.memory());
        self.backend.queued_bytes() + each.sum::<usize>()
    }

    pub(super) fn discard(&mut self, node: u64, lane: Lane) {
        if let Some(other) = self.known.get_mut(&node) {
            other.outbox.discard(lane);
        }
    }

    /// Notes that `bytes` are no longer on their way to `node`, and sends what now has room.
    pub(super) fn open_window(&mut self, node: u64, bytes: usize) {
        if let Some(other) = self.known.get_mut(&node) {
            other.outbox.received(bytes);
            self.flush(node);
        }
    }

    fn flush(&mut self, node: u64) {
        while let Some(Outgoing { body, bytes, offset }) =
            self.known.get_mut(&node).and_then(|other| other.outbox.pop())
        {
            let length = self.transmit(Some(node), body, offset, &bytes);
            self.known.entry(node).and_modify(|other| other.outbox.sent(length));
        }
    }

    /// Sends to one node or to all, and gives the bytes that this took. A message that is dropped
    /// still takes its number, by which the receiver sees the loss.
    fn transmit(
        &mut self,
        to: Option<u64>,
        body: Body,
        offset: Option<usize>,
        bytes: &[u8],
    ) -> usize {
        self.messages_sent += 1;
        let number = self.messages_sent;
        let after = to.map(|node| {
            self.known.get_mut(&node).map_or(0, |other| mem::replace(&mut other.sent, number))
        });
        if !self.backend.takes_message(matches!(body, Body::Change { .. } | Body::Leaving { .. })) {
            return 0;
        }
        let (from, server, changes) = (self.node, Some(self.server), self.changes_published);
        let message =
            ReplicaMessage { from, server, number, after, changes, offset, body }.write(bytes);
        let length = message.len();
        self.backend.push(match to {
            Some(node) => Command::Send { node, message },
            None => Command::Broadcast(message),
        });
        length
    }

    pub(super) fn publish(&mut self, audience: &Audience, change: &Change) {
        self.changes_published += 1;
        let params = change.params.as_ref().map_or(&[][..], |params| params.as_bytes());
        self.transmit(None, Body::change(audience, change), None, params);
        // After a late change, the others would take this replica for a new one that then crashed.
        if self.backend.has_left() {
            self.say_leaving();
        }
    }

    pub(super) fn beat(&mut self, restoring: bool) {
        self.broadcast(Body::Heartbeat { last: self.last_sent(), restoring, parts: true });
    }

    pub(super) fn say_leaving(&mut self) {
        self.broadcast(Body::Leaving { last: self.last_sent() });
    }

    /// The number of our last message to each replica that has had one.
    fn last_sent(&self) -> Vec<(u64, u64)> {
        self.known.iter().filter(|(_, it)| it.sent > 0).map(|(&node, it)| (node, it.sent)).collect()
    }

    /// Notes a message's numbers. `None` if it is late, repeated or our own. [`Self::unpack`]
    /// must follow.
    pub(super) fn follow(&mut self, now: Now, message: &ReplicaMessage) -> Option<News> {
        if message.from == self.node {
            return None;
        }
        let is_new_replica = !self.contains(message.from);
        let is_past =
            |&(node, newest): &(u64, u64)| node == message.from && message.number <= newest;
        if is_new_replica && self.gone.iter().any(is_past) {
            return None;
        }
        let other = self.known.entry(message.from).or_default();
        if message.number <= other.newest {
            return None;
        }
        other.heard_at = now.instant();
        other.newest = message.number;
        if let Body::Heartbeat { restoring, .. } = message.body {
            other.is_restoring = restoring;
        }

        let is_change = matches!(message.body, Body::Change { .. });
        let missed_changes = message.changes != other.changes.saturating_add(is_change.into());
        other.changes = message.changes;

        let mut missed_messages = false;
        if let Body::Heartbeat { last, .. } | Body::Leaving { last } = &message.body {
            let last =
                last.iter().find(|(node, _)| *node == self.node).map_or(0, |(_, number)| *number);
            missed_messages = other.received != last;
            other.received = last;
        } else if let Some(after) = message.after {
            missed_messages = other.received != after;
            other.received = message.number;
        }
        if missed_messages {
            other.inbox.forget_parts();
        }
        Some(News { is_new_replica, missed_changes, missed_messages })
    }

    /// Counts a message that took `length` bytes, and gives its own bytes once all have come.
    pub(super) fn unpack(
        &mut self,
        message: &ReplicaMessage,
        bytes: Bytes,
        length: usize,
    ) -> Option<Bytes> {
        let other = self.known.get_mut(&message.from)?;
        let is_part = matches!(message.body, Body::Part);
        if is_part || message.body.lane().is_some() {
            other.inbox.count(length);
        }
        let whole = match message.offset {
            Some(offset) => other.inbox.join(offset, &bytes, !is_part),
            None => Some(bytes),
        };
        if let Some(bytes) = other.inbox.poll_received() {
            self.send(message.from, Body::Received { bytes });
        }
        whole
    }

    pub(super) fn audit(&self) {
        self.backend.audit();
        for other in self.known.values() {
            other.outbox.audit();
        }
    }
}
