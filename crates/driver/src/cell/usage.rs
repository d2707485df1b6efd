//! What each connection holds outside the shared transport: in its front, and in its buffers.
//!
//! The fronts are in the server's totals already. They are listed here so that the shared transport
//! can be told whose they are, and which connections are the slowest.

use std::collections::BTreeMap;

use mcp_sansio::front::{Backlog, Caller, Front, Load, Shared};
use mcp_sansio::{Exchange, Instant};

use super::LinkKey;

#[derive(Default)]
pub(super) struct Usage {
    /// What each connection holds. One that holds nothing is not listed.
    connections: BTreeMap<LinkKey, Held>,
    buffers: usize,
    /// The connections that must close, and have yet to be told.
    evicted: Vec<LinkKey>,
    /// The output that such connections have let go, until the shared transport is told.
    freed: usize,
}

/// What one connection holds.
struct Held {
    caller: Option<Caller>,
    front: Load,
    buffers: usize,
    /// The exchange that it has in the shared transport.
    exchange: Option<Exchange>,
    /// When its output began to wait, or last got less.
    since: Instant,
    is_evicted: bool,
}

impl Usage {
    /// The bytes in the buffers of all connections.
    pub(super) fn buffers(&self) -> usize {
        self.buffers
    }

    /// What `caller` holds anywhere but in the front of `link`.
    pub(super) fn share_beside(&self, shared: &Shared, link: LinkKey, caller: &Caller) -> Load {
        let own = self.connections.get(&link).filter(|it| it.caller.as_ref() == Some(caller));
        shared.share(caller) - own.map_or(Load::default(), |it| it.front)
    }

    /// Takes what the front of `link` holds, or with `None` that it no longer matters.
    pub(super) fn set_front(
        &mut self,
        shared: &mut Shared,
        now: Instant,
        link: LinkKey,
        front: Option<&Front>,
    ) {
        self.update(now, link, |held| {
            if let Some(caller) = &held.caller {
                shared.charge(caller, held.front, Load::default());
            }
            held.caller = front.and_then(|front| front.caller(None));
            held.front = front.map(Front::load).unwrap_or_default();
            if let Some(caller) = &held.caller {
                shared.charge(caller, Load::default(), held.front);
            }
        });
    }

    pub(super) fn set_buffers(
        &mut self,
        now: Instant,
        link: LinkKey,
        bytes: usize,
        exchange: Option<Exchange>,
    ) {
        self.update(now, link, |held| (held.buffers, held.exchange) = (bytes, exchange));
    }

    /// Has the shared transport give up on the slowest readers, here and among its own.
    pub(super) fn shed(&mut self, shared: &mut Shared) {
        let waiting = self.connections.iter().filter(|(_, held)| held.output() > 0);
        let chosen = shared.shed(waiting.map(|(link, held)| Backlog {
            key: link.0,
            caller: held.caller.as_ref(),
            exchange: held.exchange,
            bytes: held.output(),
            since: held.since,
            is_closing: held.is_evicted,
        }));
        chosen.into_iter().for_each(|link| self.evict(LinkKey(link)));
    }

    pub(super) fn take_evicted(&mut self) -> Vec<LinkKey> {
        std::mem::take(&mut self.evicted)
    }

    pub(super) fn take_freed(&mut self) -> usize {
        std::mem::take(&mut self.freed)
    }

    fn evict(&mut self, link: LinkKey) {
        if let Some(held) = self.connections.get_mut(&link).filter(|held| !held.is_evicted) {
            held.is_evicted = true;
            self.evicted.push(link);
        }
    }

    /// The one place where an entry changes, and its buffers are counted.
    fn update(&mut self, now: Instant, link: LinkKey, change: impl FnOnce(&mut Held)) {
        let held = self.connections.entry(link).or_insert(Held {
            caller: None,
            front: Load::default(),
            buffers: 0,
            exchange: None,
            since: now,
            is_evicted: false,
        });
        let waiting = held.output();
        self.buffers -= held.buffers;
        change(held);
        self.buffers += held.buffers;
        if held.is_evicted {
            self.freed += waiting.saturating_sub(held.output());
        }
        if waiting == 0 || held.output() < waiting {
            held.since = now;
        }
        if held.front == Load::default() && held.buffers == 0 {
            self.connections.remove(&link);
        }
    }
}

impl Held {
    fn output(&self) -> usize {
        self.front.output + self.buffers
    }
}
