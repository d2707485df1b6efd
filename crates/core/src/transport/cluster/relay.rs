//! An exchange whose client is at one replica, and whose session is at another.
//!
//! At the first it is a *relay*, and at the second a *guest*.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;

use bytes::Bytes;

use super::format::{Message, Step, WireHead, WirePrincipal};
use super::search::Waiting;
use crate::admission::Work;
use crate::http::{Action, Frame, ResponseHead};
use crate::json::Json;
use crate::message::{Error, Kind, wire};
use crate::refusal::Reason;
use crate::transport::exchange::Phase;
use crate::transport::{Exchange, Life, Transport};

/// The bytes that a guest may send ahead of what its client has taken.
pub(super) const WINDOW: usize = 128 * 1024;

#[derive(Debug)]
pub(in crate::transport) struct Relay {
    node: u64,
    /// A request that is sent again gets a new one, so that no step of the first attempt reaches it.
    number: u64,
    /// Until the response begins.
    request: Option<Box<Waiting>>,
    /// The id of the request, if there is just one.
    id: Option<Json>,
    actions: VecDeque<Action>,
    /// Bytes pulled that the guest has not been told of.
    taken: usize,
    is_complete: bool,
}

/// Why relays end early.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::transport) enum Loss {
    Replica,
    /// The replica has left, and all that it sent has arrived.
    Departure,
    Messages,
}

impl Transport {
    pub(super) fn relay(&mut self, exchange: Exchange, waiting: Box<Waiting>, node: u64) {
        self.cluster().relays_opened += 1;
        let (number, admitted) = (self.cluster().relays_opened, &waiting.admitted);
        let message = Message::Request {
            relay: number,
            head: WireHead::new(&admitted.head),
            principal: admitted.principal.as_ref().map(WirePrincipal::new),
        };
        self.send_message(Some(node), message, &admitted.body);
        let id = match &admitted.work {
            Work::Post(post) if !post.is_batch && post.messages[0].kind == Kind::Request => {
                post.messages[0].id()
            }
            _ => None,
        };
        let id = id.map(|id| id.to_json());
        let relay = Relay {
            node,
            number,
            request: Some(waiting),
            id,
            actions: VecDeque::new(),
            taken: 0,
            is_complete: false,
        };
        self.set_phase(exchange, Phase::Relayed(Box::new(relay)));
        self.cluster().relays.insert(number, exchange);
        if self.life != Life::Serving {
            self.drain_relay(exchange);
        }
    }

    /// Only the other replica knows whether this is a listener, and can end it without a loss.
    pub(in crate::transport) fn drain_relay(&mut self, exchange: Exchange) {
        if let Phase::Relayed(relay) = &self.exchanges[exchange].phase {
            self.send_message(Some(relay.node), Message::Draining { relay: relay.number }, &[]);
        }
    }

    pub(super) fn relay_moved(&mut self, node: u64, number: u64) {
        if let Some((exchange, relay)) = self.find_relay(node, number)
            && let Some(waiting) = relay.request.take()
        {
            relay.is_complete = true;
            self.search(exchange, waiting);
        }
    }

    pub(super) fn relay_steps(
        &mut self,
        node: u64,
        number: u64,
        steps: Vec<Step>,
        mut bytes: Bytes,
    ) {
        let Some((exchange, relay)) = self.find_relay(node, number) else {
            return;
        };
        if let (Some(_), [Step::Abort]) = (&relay.request, &steps[..]) {
            return self.lose_relay(exchange, Loss::Messages);
        }
        relay.request = None;
        let size = bytes.len();
        let mut take = |length: usize| bytes.split_to(length.min(bytes.len()));
        for step in steps {
            relay.is_complete |= matches!(step, Step::End | Step::Abort);
            relay.actions.push_back(match step {
                Step::Head { status, length, fields } => {
                    Action::Head(ResponseHead::relayed(status, length, fields))
                }
                Step::Body(length) => Action::Body(take(length)),
                Step::Events(length) => Action::Sse(Frame::relayed(take(length))),
                Step::End => Action::End,
                Step::Abort => Action::Abort,
            });
        }
        self.counts.unsent_bytes += size - bytes.len();
        self.wake(exchange);
    }

    pub(in crate::transport) fn pull_relay(&mut self, exchange: Exchange) -> Option<Action> {
        let Phase::Relayed(relay) = &mut self.exchanges[exchange].phase else {
            return None;
        };
        let action = relay.actions.pop_front()?;
        self.counts.unsent_bytes -= size(&action);
        relay.taken += size(&action);
        if relay.taken >= WINDOW / 2 && !relay.is_complete {
            let (node, bytes) = (relay.node, core::mem::take(&mut relay.taken));
            let credit = Message::Credit { relay: relay.number, bytes };
            self.send_message(Some(node), credit, &[]);
        }
        Some(action)
    }

    /// An exchange has left the phase in which it was this relay.
    pub(in crate::transport) fn end_relay(&mut self, relay: &Relay) {
        self.cluster().relays.remove(&relay.number);
        self.counts.unsent_bytes -= relay.actions.iter().map(size).sum::<usize>();
        if !relay.is_complete {
            self.send_message(Some(relay.node), Message::Closed { relay: relay.number }, &[]);
        }
    }

    /// Ends everything that goes to or comes from `node`.
    pub(super) fn drop_relays(&mut self, node: u64, loss: Loss) {
        let cluster = self.cluster();
        let guests: Vec<u64> =
            cluster.guests.range((node, 0)..=(node, u64::MAX)).map(|(key, _)| key.1).collect();
        for number in cluster.relays.keys().copied().collect::<Vec<_>>() {
            if let Some((exchange, _)) = self.find_relay(node, number) {
                self.lose_relay(exchange, loss);
            }
        }
        for relay in guests {
            self.close_guest(node, relay);
            self.send_message(
                Some(node),
                Message::Steps { relay, steps: Vec::from([Step::Abort]) },
                &[],
            );
        }
    }

    /// A POST that was sent may have run, so it is sent again only if its replica has said otherwise.
    pub(in crate::transport) fn lose_relay(&mut self, exchange: Exchange, loss: Loss) {
        let Phase::Relayed(relay) = &mut self.exchanges[exchange].phase else {
            return;
        };
        if relay.is_complete {
            return;
        }
        let lost =
            "contact with the replica that had this request was lost; it may or may not have run";
        match (relay.request.take(), &relay.id) {
            (Some(waiting), _)
                if loss != Loss::Departure && matches!(waiting.admitted.work, Work::Post(_)) =>
            {
                self.refuse(exchange, waiting.admitted.refuse(Reason::Unavailable.because(lost)));
            }
            (Some(waiting), _) => self.search(exchange, waiting),
            (None, id) => {
                // While the replica lives, so does the call, and its client can resume.
                let last = match id.as_ref().filter(|_| loss != Loss::Messages) {
                    Some(id) => {
                        let error = wire::error(Some(id.raw()), &Error::internal(lost));
                        Vec::from([Action::Sse(Frame::message(None, error.into())), Action::End])
                    }
                    None => Vec::from([Action::Abort]),
                };
                self.counts.unsent_bytes += last.iter().map(size).sum::<usize>();
                relay.actions.extend(last);
                relay.is_complete = true;
                let (node, closed) = (relay.node, Message::Closed { relay: relay.number });
                self.send_message(Some(node), closed, &[]);
                self.wake(exchange);
            }
        }
    }

    fn find_relay(&mut self, node: u64, number: u64) -> Option<(Exchange, &mut Relay)> {
        let exchange = *self.cluster().relays.get(&number)?;
        match &mut self.exchanges[exchange].phase {
            Phase::Relayed(relay) if relay.node == node && !relay.is_complete => {
                Some((exchange, relay))
            }
            _ => None,
        }
    }
}

pub(super) fn size(action: &Action) -> usize {
    match action {
        Action::Body(body) => body.len(),
        Action::Sse(frame) => frame.len(),
        Action::Continue | Action::Head(_) | Action::End | Action::Abort => 0,
    }
}
