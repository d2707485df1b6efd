//! The other replicas: which are alive, and whether any of their messages were lost.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use super::backend::Backend;
use super::format::{Body, PeerMessage};
use crate::cluster::Command;
use crate::message::{Audience, Change};
use crate::time::{Instant, Now};

/// How often a replica shows that it is alive.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);
/// A replica that is silent for this long counts as gone.
const SILENCE: Duration = Duration::from_secs(3);

pub(super) struct Peers {
    /// The way to them, which `Records` uses too.
    pub(super) backend: Backend,
    node: u64,
    known: BTreeMap<u64, Peer>,
    messages_sent: u64,
    changes_published: u64,
    next_heartbeat: Option<Instant>,
    /// From when on a peer's silence, or a record's absence, means something.
    sure_from: Option<Instant>,
}

struct Peer {
    heard_at: Instant,
    /// The numbers of its last message, of its last one to us, and of our last one to it.
    newest: u64,
    received: u64,
    sent: u64,
    changes: u64,
    is_restoring: bool,
}

/// What the numbers in a peer's message show.
pub(super) struct News {
    pub(super) is_new_peer: bool,
    pub(super) missed_changes: bool,
    pub(super) missed_messages: bool,
}

impl Peers {
    pub(super) fn new(node: u64) -> Self {
        Self {
            backend: Backend::default(),
            node,
            known: BTreeMap::new(),
            messages_sent: 0,
            changes_published: 0,
            next_heartbeat: None,
            sure_from: None,
        }
    }

    pub(super) fn contains(&self, node: u64) -> bool {
        self.known.contains_key(&node)
    }

    pub(super) fn all(&self) -> Vec<u64> {
        self.known.keys().copied().collect()
    }

    pub(super) fn any_is_restoring(&self) -> bool {
        self.known.values().any(|peer| peer.is_restoring)
    }

    /// Whether this replica has listened for long enough to know all the others.
    pub(super) fn is_sure(&self, now: Now) -> bool {
        self.sure_from.is_some_and(|at| now.has_reached(at))
    }

    /// This replica may not have been listening until now.
    pub(super) fn doubt(&mut self, now: Now) {
        self.sure_from = Some(now.after(SILENCE));
    }

    /// Whether `node` has certainly been silent for too long.
    pub(super) fn is_gone(&self, node: u64, now: Now) -> bool {
        !self.contains(node) && self.is_sure(now)
    }

    pub(super) fn silent(&self, now: Now) -> Vec<u64> {
        let is_silent = |peer: &Peer| self.is_sure(now) && now.has_reached(peer.heard_at + SILENCE);
        self.known.iter().filter(|(_, peer)| is_silent(peer)).map(|(&node, _)| node).collect()
    }

    pub(super) fn remove(&mut self, node: u64) {
        self.known.remove(&node);
    }

    pub(super) fn send(&mut self, node: u64, body: Body) {
        self.send_bytes(Some(node), body, &[]);
    }

    pub(super) fn broadcast(&mut self, body: Body) {
        self.send_bytes(None, body, &[]);
    }

    /// Sends to one node, or to all. A message that is dropped still takes its number, by which
    /// the receiver sees the loss.
    pub(super) fn send_bytes(&mut self, to: Option<u64>, body: Body, bytes: &[u8]) {
        self.messages_sent += 1;
        let number = self.messages_sent;
        let after = to.map(|node| {
            self.known.get_mut(&node).map_or(0, |peer| mem::replace(&mut peer.sent, number))
        });
        if !self.backend.takes_message(matches!(body, Body::Change { .. } | Body::Leaving { .. })) {
            return;
        }
        let message =
            PeerMessage { from: self.node, number, after, changes: self.changes_published, body }
                .write(bytes);
        self.backend.push(match to {
            Some(node) => Command::Send { node, message },
            None => Command::Broadcast(message),
        });
    }

    pub(super) fn publish(&mut self, audience: &Audience, change: &Change) {
        self.changes_published += 1;
        let params = change.params.as_ref().map_or(&[][..], |params| params.as_bytes());
        self.send_bytes(None, Body::change(audience, change), params);
        // The others would take this replica for a new one, and then for one that crashed.
        if self.backend.has_left() {
            self.say_leaving();
        }
    }

    pub(super) fn owes_heartbeat(&self, now: Now) -> bool {
        self.next_heartbeat.is_none_or(|at| now.has_reached(at))
    }

    pub(super) fn beat(&mut self, now: Now, restoring: bool) {
        self.next_heartbeat = Some(now.after(HEARTBEAT));
        self.broadcast(Body::Heartbeat { last: self.last_sent(), restoring });
    }

    pub(super) fn say_leaving(&mut self) {
        self.broadcast(Body::Leaving { last: self.last_sent() });
    }

    /// The number of our last message to each peer that has had one.
    fn last_sent(&self) -> Vec<(u64, u64)> {
        self.known.iter().filter(|(_, it)| it.sent > 0).map(|(&node, it)| (node, it.sent)).collect()
    }

    /// Notes a message's numbers. `None` if it is late, repeated or our own.
    pub(super) fn follow(&mut self, now: Now, message: &PeerMessage) -> Option<News> {
        if message.from == self.node {
            return None;
        }
        let is_new_peer = !self.contains(message.from);
        let fresh = Peer {
            heard_at: now.instant(),
            newest: 0,
            received: 0,
            sent: 0,
            changes: 0,
            is_restoring: false,
        };
        let peer = self.known.entry(message.from).or_insert(fresh);
        if message.number <= peer.newest {
            return None;
        }
        peer.heard_at = now.instant();
        peer.newest = message.number;
        if let Body::Heartbeat { restoring, .. } = message.body {
            peer.is_restoring = restoring;
        }

        let is_change = matches!(message.body, Body::Change { .. });
        let missed_changes = message.changes != peer.changes.saturating_add(is_change.into());
        peer.changes = message.changes;

        let mut missed_messages = false;
        if let Body::Heartbeat { last, .. } | Body::Leaving { last } = &message.body {
            let last =
                last.iter().find(|(node, _)| *node == self.node).map_or(0, |(_, number)| *number);
            missed_messages = peer.received != last;
            peer.received = last;
        } else if let Some(after) = message.after {
            missed_messages = peer.received != after;
            peer.received = message.number;
        }
        Some(News { is_new_peer, missed_changes, missed_messages })
    }
}
