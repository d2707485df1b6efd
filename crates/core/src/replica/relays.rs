//! Exchanges whose client is here, and which another replica serves as its guests.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::mem;

use bytes::Bytes;

use super::messages::{Body, Lane, Step, WireHead, WirePrincipal};
use super::others::OtherReplicas;
use super::searches::Waiting;
use crate::admission::Operation;
use crate::budget::cost;
use crate::http::{Action, Frame, ResponseHead};
use crate::ids::Exchange;
use crate::json::{Json, Raw};
use crate::local::{Life, ReplicaPort};
use crate::refusal::{NO_MEMORY, Reason};
use crate::rpc::{Error, Kind, wire};

/// The bytes that a guest may send ahead of what its client has taken.
pub(super) const WINDOW: usize = 128 * 1024;

const LOST: &str =
    "contact with the replica that had this request was lost; it may or may not have run";

#[derive(Default)]
pub(super) struct Relays {
    open: BTreeMap<Exchange, Relay>,
    by_number: BTreeMap<u64, Exchange>,
    opened: u64,
}

struct Relay {
    node: u64,
    /// A request that is sent again gets a new number, so that no step of its first attempt reaches
    /// it.
    number: u64,
    /// The request, which is kept until the response begins.
    request: Option<Box<Waiting>>,
    /// The id of the request, if there is just one.
    id: Option<Json>,
    actions: VecDeque<Action>,
    /// The memory that `actions` take.
    memory: usize,
    /// Bytes pulled that the guest has not been told of.
    taken: usize,
    /// Whether the other replica is done with it.
    is_complete: bool,
}

/// Why relays end early.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loss {
    Replica,
    /// The replica has left, and all that it sent has arrived.
    Departure,
    Messages,
    /// The replica had no memory for the response, and would have none for a repeat.
    Shed,
}

impl Relays {
    /// The exchange of a relay that `node` still serves.
    pub(super) fn find(&self, node: u64, number: u64) -> Option<Exchange> {
        let exchange = *self.by_number.get(&number)?;
        let relay = &self.open[&exchange];
        (relay.node == node && !relay.is_complete).then_some(exchange)
    }

    pub(super) fn served_by(&self, node: u64) -> Vec<Exchange> {
        self.by_number.keys().filter_map(|&number| self.find(node, number)).collect()
    }

    pub(super) fn open(
        &mut self,
        local: &mut ReplicaPort<'_>,
        others: &mut OtherReplicas,
        exchange: Exchange,
        waiting: Box<Waiting>,
        node: u64,
    ) {
        self.opened += 1;
        let number = self.opened;
        let admitted = &waiting.admitted;
        let head = WireHead::new(&admitted.head, local);
        let principal = admitted.principal.as_ref().map(WirePrincipal::new);
        others.send_bytes(
            node,
            Body::Request { relay: number, head, principal },
            admitted.body.clone().expect("a replica keeps each body"),
        );
        if local.life() != Life::Serving {
            others.send(node, Body::Draining { relay: number });
        }
        let id = match &admitted.operation {
            Operation::Post(post) if !post.is_batch && post.first().kind == Kind::Request => {
                post.first().id().map(Raw::to_json)
            }
            _ => None,
        };
        let relay = Relay {
            node,
            number,
            request: Some(waiting),
            id,
            actions: VecDeque::new(),
            memory: 0,
            taken: 0,
            is_complete: false,
        };
        self.open.insert(exchange, relay);
        self.by_number.insert(number, exchange);
        local.set_deadline(exchange, None);
    }

    /// Tells each relay's replica of a shutdown. Only that one knows if it is a listener, which can
    /// end.
    pub(super) fn drain(&self, others: &mut OtherReplicas) {
        for relay in self.open.values() {
            others.send(relay.node, Body::Draining { relay: relay.number });
        }
    }

    /// Ends a relay whose replica has not touched the request, and returns that request.
    pub(super) fn moved(
        &mut self,
        others: &mut OtherReplicas,
        exchange: Exchange,
    ) -> Option<Box<Waiting>> {
        let relay = self.open.get_mut(&exchange)?;
        let waiting = relay.request.take()?;
        relay.is_complete = true;
        self.close(others, exchange);
        Some(waiting)
    }

    /// Whether the response has yet to begin.
    pub(super) fn is_unanswered(&self, exchange: Exchange) -> bool {
        self.open.get(&exchange).is_some_and(|relay| relay.request.is_some())
    }

    pub(super) fn take_steps(
        &mut self,
        local: &mut ReplicaPort<'_>,
        exchange: Exchange,
        steps: Vec<Step>,
        mut bytes: Bytes,
    ) {
        let mut take = |length: usize| bytes.split_to(length.min(bytes.len()));
        let actions = steps.into_iter().map(|step| match step {
            Step::Head { status, length, fields } => {
                Action::Head(ResponseHead::relayed(status, length, fields))
            }
            Step::Body(length) => Action::Body(take(length)),
            Step::Events(length) => Action::Sse(Frame::relayed(take(length))),
            Step::End => Action::End,
            Step::Abort => Action::Abort,
        });
        self.push(local, exchange, actions);
    }

    /// Breaks the response off, as that of a reader who is shed.
    pub(super) fn abort(
        &mut self,
        local: &mut ReplicaPort<'_>,
        others: &mut OtherReplicas,
        exchange: Exchange,
    ) {
        self.open[&exchange].hang_up(others);
        self.push(local, exchange, [Action::Abort]);
    }

    fn push(
        &mut self,
        local: &mut ReplicaPort<'_>,
        exchange: Exchange,
        actions: impl IntoIterator<Item = Action>,
    ) {
        let Some(relay) = self.open.get_mut(&exchange) else {
            return;
        };
        relay.request = None;
        for action in actions {
            relay.is_complete |= matches!(action, Action::End | Action::Abort);
            relay.memory += cost::MESSAGE + action.len();
            relay.actions.push_back(action);
        }
        local.count_output(exchange, relay.memory);
        local.wake(exchange);
    }

    fn pop(&mut self, exchange: Exchange) -> Option<Action> {
        let relay = self.open.get_mut(&exchange)?;
        if let Action::Sse(frames) = relay.actions.front_mut()?
            && let Some(first) = frames.split_first()
        {
            relay.memory -= first.len();
            return Some(Action::Sse(first));
        }
        let action = relay.actions.pop_front()?;
        relay.memory -= cost::MESSAGE + action.len();
        Some(action)
    }

    pub(super) fn pull(
        &mut self,
        local: &mut ReplicaPort<'_>,
        others: &mut OtherReplicas,
        exchange: Exchange,
    ) -> Option<Action> {
        let action = self.pop(exchange)?;
        let relay = self.open.get_mut(&exchange)?;
        local.count_output(exchange, relay.memory + action.len());
        local.note_pull(exchange);
        relay.taken += action.len();
        if relay.taken >= WINDOW / 2 && !relay.is_complete {
            others.send(
                relay.node,
                Body::Credit { relay: relay.number, bytes: mem::take(&mut relay.taken) },
            );
        }
        if matches!(action, Action::End | Action::Abort) {
            self.close(others, exchange);
            local.forget(exchange);
        }
        Some(action)
    }

    /// The one place where a relay is dropped.
    pub(super) fn close(&mut self, others: &mut OtherReplicas, exchange: Exchange) {
        let Some(relay) = self.open.remove(&exchange) else {
            return;
        };
        self.by_number.remove(&relay.number);
        if !relay.is_complete {
            relay.hang_up(others);
        }
    }

    /// Ends a relay early, and returns its request if that can be sent again. A POST that was sent
    /// may have run, so it can only if its replica has said otherwise, or if it is about a task.
    #[must_use]
    pub(super) fn lose(
        &mut self,
        local: &mut ReplicaPort<'_>,
        others: &mut OtherReplicas,
        exchange: Exchange,
        loss: Loss,
    ) -> Option<Box<Waiting>> {
        let relay = self.open.get_mut(&exchange).filter(|relay| !relay.is_complete)?;
        if let Some(waiting) = relay.request.take() {
            self.close(others, exchange);
            let can_repeat = !matches!(waiting.admitted.operation, Operation::Post(_))
                || waiting.admitted.task(&local.config().0).is_some();
            if loss == Loss::Departure || (can_repeat && loss != Loss::Shed) {
                return Some(waiting);
            }
            let why = if loss == Loss::Shed { NO_MEMORY } else { LOST };
            local.refuse(exchange, waiting.admitted.refuse(Reason::Unavailable.because(why)));
            return None;
        }
        relay.hang_up(others);
        // While the replica lives, so does the call, and its client can resume.
        match relay.id.as_ref().filter(|_| loss != Loss::Messages) {
            Some(id) => {
                let error = wire::error(Some(id.raw()), &Error::internal(LOST));
                self.push(
                    local,
                    exchange,
                    [Action::Sse(Frame::message(None, error.into())), Action::End],
                );
            }
            None => self.push(local, exchange, [Action::Abort]),
        }
        None
    }

    /// Counts from scratch, and panics if the running count differs.
    pub(super) fn audit(&self) {
        assert_eq!(self.by_number.len(), self.open.len());
        for relay in self.open.values() {
            let queued: usize = relay.actions.iter().map(|it| cost::MESSAGE + it.len()).sum();
            assert_eq!(relay.memory, queued);
        }
    }
}

impl Relay {
    /// Tells the other replica that the client has gone, and drops what has yet to be sent to it.
    fn hang_up(&self, others: &mut OtherReplicas) {
        others.discard(self.node, Lane::Relay(self.number));
        others.send(self.node, Body::Closed { relay: self.number });
    }
}
