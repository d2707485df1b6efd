//! Exchanges that other replicas relay to this one, whose actions are sent back.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::mem;

use super::messages::{Body, Lane, Step};
use super::others::OtherReplicas;
use super::relays::WINDOW;
use crate::http::Action;
use crate::ids::Exchange;
use crate::local::ReplicaPort;

#[derive(Default)]
pub(super) struct Guests {
    open: BTreeMap<Exchange, Guest>,
    /// Each guest, by its node and the number of its relay there.
    by_relay: BTreeMap<(u64, u64), Exchange>,
    /// The node and the number of each relay whose request is being read.
    expected: BTreeSet<(u64, u64)>,
    /// The guests that wait for room on the way to their node.
    waiting: BTreeSet<Exchange>,
}

struct Guest {
    node: u64,
    relay: u64,
    /// Bytes sent that its client is not known to have taken.
    in_flight: usize,
    /// Whether the response was aborted for lack of memory, so that a repeat would fail too.
    is_shed: bool,
}

impl Guests {
    pub(super) fn find(&self, node: u64, relay: u64) -> Option<Exchange> {
        self.by_relay.get(&(node, relay)).copied()
    }

    pub(super) fn relays_of(&self, node: u64) -> Vec<u64> {
        let all = || (node, 0)..=(node, u64::MAX);
        let open = self.by_relay.range(all()).map(|(key, _)| key);
        open.chain(self.expected.range(all())).map(|key| key.1).collect()
    }

    pub(super) fn expect(&mut self, node: u64, relay: u64) {
        self.expected.insert((node, relay));
    }

    /// Says whether a relay was expected, and has not been closed since.
    pub(super) fn take_expected(&mut self, node: u64, relay: u64) -> bool {
        self.expected.remove(&(node, relay))
    }

    pub(super) fn insert(&mut self, exchange: Exchange, node: u64, relay: u64) {
        self.open.insert(exchange, Guest { node, relay, in_flight: 0, is_shed: false });
        self.by_relay.insert((node, relay), exchange);
    }

    /// Sends what a guest has ready, as far as its window allows.
    pub(super) fn serve(
        &mut self,
        local: &mut ReplicaPort<'_>,
        others: &mut OtherReplicas,
        exchange: Exchange,
    ) {
        let Some(guest) = self.open.get_mut(&exchange) else {
            return;
        };
        if !others.takes_response(guest.node, local.ready_bytes(exchange)) {
            self.waiting.insert(exchange);
            return;
        }
        let mut steps = Vec::new();
        let mut bytes = Vec::new();
        // The end goes with the last response, so a relay that has no end has had no response.
        while (guest.in_flight + bytes.len() < WINDOW || local.has_only_its_end(exchange))
            && let Some(action) = local.poll_action(exchange)
        {
            write_step(action, &mut steps, &mut bytes);
        }
        guest.in_flight += bytes.len();
        let Guest { node, relay, is_shed, .. } = *guest;
        match steps.last() {
            None => return,
            Some(Step::End | Step::Abort) => drop(self.remove(node, relay)),
            Some(_) => {}
        }
        others.send_bytes(node, Body::Steps { relay, steps, is_shed }, bytes.into());
    }

    /// Notes that an exchange has been shed. It does nothing to one that is no guest.
    pub(super) fn note_shed(&mut self, exchange: Exchange) {
        self.open.entry(exchange).and_modify(|guest| guest.is_shed = true);
    }

    /// Has the guests that wait for room try again.
    pub(super) fn wake_waiting(&mut self, local: &mut ReplicaPort<'_>) {
        for exchange in mem::take(&mut self.waiting) {
            local.wake(exchange);
        }
    }

    pub(super) fn credit(
        &mut self,
        local: &mut ReplicaPort<'_>,
        node: u64,
        relay: u64,
        bytes: usize,
    ) {
        if let Some(exchange) = self.find(node, relay)
            && let Some(guest) = self.open.get_mut(&exchange)
        {
            guest.in_flight = guest.in_flight.saturating_sub(bytes);
            local.wake(exchange);
        }
    }

    /// Ends a guest whose client has gone.
    pub(super) fn close(
        &mut self,
        local: &mut ReplicaPort<'_>,
        others: &mut OtherReplicas,
        node: u64,
        relay: u64,
    ) {
        others.discard(node, Lane::Guest(relay));
        self.take_expected(node, relay);
        if let Some(exchange) = self.remove(node, relay) {
            local.close(exchange);
        }
    }

    fn remove(&mut self, node: u64, relay: u64) -> Option<Exchange> {
        let exchange = self.by_relay.remove(&(node, relay))?;
        self.open.remove(&exchange);
        self.waiting.remove(&exchange);
        Some(exchange)
    }
}

fn write_step(action: Action, steps: &mut Vec<Step>, bytes: &mut Vec<u8>) {
    let length = action.len();
    let step = match action {
        Action::Continue => return,
        Action::Head(head) => Step::Head {
            status: head.status(),
            length: head.content_length(),
            fields: head.into_fields(),
        },
        Action::Body(body) => {
            bytes.extend_from_slice(&body);
            match steps.pop_if(|last| matches!(last, Step::Body(_))) {
                Some(Step::Body(before)) => Step::Body(before + length),
                _ => Step::Body(length),
            }
        }
        Action::Sse(frame) => {
            for piece in frame.pieces() {
                bytes.extend_from_slice(piece);
            }
            match steps.pop_if(|last| matches!(last, Step::Events(_))) {
                Some(Step::Events(before)) => Step::Events(before + length),
                _ => Step::Events(length),
            }
        }
        Action::End => Step::End,
        Action::Abort => Step::Abort,
    };
    steps.push(step);
}
