//! The other replicas: which are alive, and whether any of their messages were lost.

use alloc::vec::Vec;

use bytes::Bytes;

use super::format::{self, Letter, Message};
use super::relay::Loss;
use super::{HEARTBEAT, SILENCE};
use crate::cluster::Command;
use crate::session::SessionId;
use crate::time::Instant;
use crate::transport::Transport;

/// Messages are dropped while this much waits for the backend. Their receivers notice.
const QUEUED_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(super) struct Peer {
    heard_at: Instant,
    /// The numbers of its last message, of its last one to us, and of our last one to it.
    newest: u64,
    received: u64,
    sent: u64,
    changes: u64,
    pub(super) is_restoring: bool,
}

impl Transport {
    /// Sends to one node, or to all.
    pub(super) fn send_message(&mut self, to: Option<u64>, message: Message, bytes: &[u8]) {
        let from = self.node();
        let cluster = self.cluster();
        cluster.messages_sent += 1;
        let number = cluster.messages_sent;
        let after = to.map(|node| {
            cluster.peers.get_mut(&node).map_or(0, |it| core::mem::replace(&mut it.sent, number))
        });
        if !cluster.backend.carries(&message) || cluster.command_bytes >= QUEUED_BYTES {
            return;
        }
        let message = Letter { from, number, after, changes: cluster.changes_published, message }
            .write(bytes);
        cluster.command_bytes += message.len();
        cluster.commands.push_back(match to {
            Some(node) => Command::Send { node, message },
            None => Command::Broadcast(message),
        });
    }

    pub(super) fn beat(&mut self) {
        let next = self.now.after(HEARTBEAT);
        let cluster = self.cluster();
        cluster.next_heartbeat = Some(next);
        cluster.is_restoring &= !cluster.chores.is_empty() || !cluster.operations.is_empty();
        let restoring = cluster.is_restoring;
        let message = Message::Heartbeat { last: self.last_sent(), restoring };
        self.send_message(None, message, &[]);
    }

    pub(super) fn say_leaving(&mut self) {
        let message = Message::Leaving { last: self.last_sent() };
        self.send_message(None, message, &[]);
    }

    /// The number of our last message to each peer that has had one.
    fn last_sent(&mut self) -> Vec<(u64, u64)> {
        let peers = self.cluster().peers.iter();
        peers.filter(|(_, it)| it.sent > 0).map(|(&node, it)| (node, it.sent)).collect()
    }

    /// A message that cannot be read counts as lost.
    pub(super) fn receive(&mut self, message: &Bytes) {
        let Some((letter, bytes)) = Letter::read(message) else {
            return;
        };
        if letter.from == self.node() || !self.follow(&letter) {
            return;
        }
        let from = letter.from;
        match letter.message {
            Message::Heartbeat { .. } => {}
            Message::Leaving { .. } => self.drop_peer(from, Loss::Departure),
            Message::Missed => self.drop_relays(from, Loss::Messages),
            Message::Change { audience, topic, method } => {
                if let Some((audience, change)) =
                    format::read_change(audience, topic, method, bytes)
                {
                    self.deliver(&audience, &change);
                }
            }
            Message::Who { session, recorded } => {
                SessionId::parse(&session)
                    .into_iter()
                    .for_each(|id| self.asked_for(from, id, recorded));
            }
            Message::Mine { session } => {
                SessionId::parse(&session).into_iter().for_each(|id| self.found(id, from))
            }
            Message::Taken { session, epoch } => {
                SessionId::parse(&session).into_iter().for_each(|id| self.taken(id, epoch, from));
            }
            Message::Request { relay, head, principal } => {
                self.host(
                    from,
                    relay,
                    head.into_head(),
                    principal.map(|it| it.into_principal()),
                    bytes,
                );
            }
            Message::Moved { relay } => self.relay_moved(from, relay),
            Message::Steps { relay, steps } => self.relay_steps(from, relay, steps, bytes),
            Message::Credit { relay, bytes } => self.credit_guest(from, relay, bytes),
            Message::Draining { relay } => self.end_guest_listener(from, relay),
            Message::Closed { relay } => self.close_guest(from, relay),
        }
    }

    /// Notes a letter's numbers, and makes up for what they show to be lost. False if it is late.
    fn follow(&mut self, letter: &Letter) -> bool {
        let (me, now) = (self.node(), self.now.instant());
        let peers = &mut self.cluster().peers;
        let is_new = !peers.contains_key(&letter.from);
        let fresh = Peer {
            heard_at: now,
            newest: 0,
            received: 0,
            sent: 0,
            changes: 0,
            is_restoring: false,
        };
        let peer = peers.entry(letter.from).or_insert(fresh);
        if letter.number <= peer.newest {
            return false;
        }
        (peer.heard_at, peer.newest) = (now, letter.number);

        let is_change = matches!(letter.message, Message::Change { .. });
        let expected =
            core::mem::replace(&mut peer.changes, letter.changes).saturating_add(is_change.into());
        let mut missed_messages = false;
        if let Message::Heartbeat { restoring, .. } = letter.message {
            peer.is_restoring = restoring;
        }
        if let Message::Heartbeat { last, .. } | Message::Leaving { last } = &letter.message {
            let last = last.iter().find(|(node, _)| *node == me).map_or(0, |(_, number)| *number);
            missed_messages = core::mem::replace(&mut peer.received, last) != last;
        } else if let Some(after) = letter.after {
            missed_messages = core::mem::replace(&mut peer.received, letter.number) != after;
        }

        if is_new {
            self.beat();
        }
        if letter.changes != expected {
            self.resynchronise();
        }
        if missed_messages {
            self.drop_relays(letter.from, Loss::Messages);
            if !matches!(letter.message, Message::Leaving { .. }) {
                self.send_message(Some(letter.from), Message::Missed, &[]);
            }
        }
        true
    }

    /// Whether `node` has certainly been silent for too long.
    pub(super) fn is_gone(&self, node: u64) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| {
            !cluster.peers.contains_key(&node) && self.has_passed(cluster.sure_from)
        })
    }

    pub(super) fn drop_silent_peers(&mut self) {
        let now = self.now.instant();
        let cluster = self.cluster();
        let is_sure = cluster.sure_from.is_some_and(|at| at <= now);
        let silent =
            cluster.peers.iter().filter(|(_, peer)| is_sure && peer.heard_at + SILENCE <= now);
        let silent: Vec<u64> = silent.map(|(&node, _)| node).collect();
        for &node in &silent {
            self.drop_peer(node, Loss::Replica);
        }
        // Its last changes may never have been sent.
        if !silent.is_empty() {
            self.resynchronise();
        }
    }

    /// Gives up on what goes through the backend. The peers themselves may be well.
    pub(super) fn drop_peers(&mut self) {
        for node in self.cluster().peers.keys().copied().collect::<Vec<_>>() {
            self.drop_relays(node, Loss::Messages);
        }
    }

    fn drop_peer(&mut self, node: u64, loss: Loss) {
        let cluster = self.cluster();
        cluster.peers.remove(&node);
        cluster.hints.retain(|_, holder| *holder != node);
        self.drop_relays(node, loss);
    }
}
