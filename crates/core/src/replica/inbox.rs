//! Acts on the messages of other replicas, and on their loss.

use alloc::vec::Vec;

use bytes::Bytes;

use super::Replica;
use super::messages::{self, Body, ReplicaMessage, Step, WirePrincipal};
use super::relays::Loss;
use super::routing::subject_of;
use crate::admission::{Admission, Admitted, Cors};
use crate::auth::Principal;
use crate::budget::cost;
use crate::config::Config;
use crate::event::Event;
use crate::http::RequestHead;
use crate::ids::{Exchange, SessionId};
use crate::local::ReplicaPort;
use crate::refusal::Refusal;

/// A request that another replica has relayed, and whose body is yet to be read.
pub(crate) struct UncheckedGuest {
    /// It counts the body against the limits meanwhile.
    place: Exchange,
    node: u64,
    relay: u64,
    head: RequestHead,
    pub(crate) principal: Option<Principal>,
    body: Bytes,
}

/// A request that another replica has relayed, and that has been admitted or refused.
pub(crate) struct CheckedGuest {
    place: Exchange,
    node: u64,
    relay: u64,
    cors: Cors,
    admitted: Result<Admitted, Refusal>,
}

impl UncheckedGuest {
    /// Only the body of a POST is parsed.
    pub(crate) fn is_large(&self) -> bool {
        self.body.len() > cost::LARGE && self.head.method() == "POST"
    }

    /// Admits the request again from its bytes.
    pub(crate) fn check(self, config: &Config) -> CheckedGuest {
        let Self { place, node, relay, head, principal, body } = self;
        let cors = Cors::new(&head, &config.0);
        let admitted = Admission::whole(head, principal, body, &config.0);
        CheckedGuest { place, node, relay, cors, admitted }
    }
}

impl Replica {
    /// Takes a message from the bus. One that cannot be read counts as lost, and another server's
    /// is ignored.
    pub(super) fn receive(
        &mut self,
        local: &mut ReplicaPort<'_>,
        message: &Bytes,
    ) -> Option<UncheckedGuest> {
        let length = message.len();
        let (message, bytes) = ReplicaMessage::read(message)?;
        if !local.identity().owns(message.server) {
            return None;
        }
        let news = self.others.follow(local.now(), &message)?;
        let from = message.from;
        if news.is_new_replica {
            local.inform(Event::PeerJoined { node: from });
            self.beat();
        }
        if news.missed_changes {
            local.publisher().resynchronise();
        }
        if news.missed_messages {
            self.cut_ties(local, from, Loss::Messages);
            if !matches!(message.body, Body::Leaving { .. }) {
                self.others.send(from, Body::Missed);
            }
        }
        let bytes = self.others.unpack(&message, bytes, length)?;
        self.act_on(local, from, message.body, bytes)
    }

    /// Acts on a whole message, or gives it back if it is a relayed request.
    fn act_on(
        &mut self,
        local: &mut ReplicaPort<'_>,
        from: u64,
        body: Body,
        bytes: Bytes,
    ) -> Option<UncheckedGuest> {
        match body {
            // Guests try again at each heartbeat, since discarded messages make room with no
            // `Received`.
            Body::Heartbeat { .. } => self.guests.wake_waiting(local),
            Body::Part => {}
            Body::Received { bytes } => {
                self.others.open_window(from, bytes);
                self.guests.wake_waiting(local);
            }
            Body::Leaving { .. } => self.drop_replica(local, from, Loss::Departure),
            Body::Missed => self.cut_ties(local, from, Loss::Messages),
            Body::Change { audience, topic, method, within } => {
                let (audience, change) =
                    messages::read_change(audience, topic, method, within, bytes)?;
                local.publisher().publish(&audience, &change);
            }
            Body::Who { session, recorded } => {
                self.asked_for(local, from, SessionId::parse(&session)?, recorded)
            }
            Body::Mine { session } => self.found(local, SessionId::parse(&session)?, from),
            Body::Taken { session, epoch } => {
                self.taken(local, SessionId::parse(&session)?, epoch, from)
            }
            Body::Request { relay, head, principal } => {
                let principal = principal.map(WirePrincipal::into_principal);
                let mut head = head.into_head(local);
                local.stamp(&mut head);
                self.guests.close(local, &mut self.others, from, relay);
                self.guests.expect(from, relay);
                let (place, room) = local.keep_place(principal.as_ref(), bytes.len());
                let Err(refusal) = room else {
                    let body = bytes;
                    return Some(UncheckedGuest {
                        place,
                        node: from,
                        relay,
                        head,
                        principal,
                        body,
                    });
                };
                let (cors, admitted) = (Cors::new(&head, local.settings()), Err(refusal));
                self.admit_guest(local, CheckedGuest { place, node: from, relay, cors, admitted });
            }
            Body::Moved { relay } => {
                let exchange = self.relays.find(from, relay)?;
                let waiting = self.relays.moved(&mut self.others, exchange)?;
                self.search(local, exchange, waiting);
            }
            Body::Steps { relay, steps, is_shed } => {
                let exchange = self.relays.find(from, relay)?;
                if self.relays.is_unanswered(exchange) && matches!(steps[..], [Step::Abort]) {
                    let loss = if is_shed { Loss::Shed } else { Loss::Messages };
                    self.lose_relay(local, exchange, loss);
                } else if !local.takes_output(bytes.len()) {
                    self.relays.abort(local, &mut self.others, exchange);
                } else {
                    self.relays.take_steps(local, exchange, steps, bytes);
                }
            }
            Body::Credit { relay, bytes } => self.guests.credit(local, from, relay, bytes),
            Body::Draining { relay } => local.end_listening(self.guests.find(from, relay)?),
            Body::Closed { relay } => self.guests.close(local, &mut self.others, from, relay),
        }
        None
    }

    /// Serves another replica's exchange.
    pub(crate) fn admit_guest(&mut self, local: &mut ReplicaPort<'_>, request: CheckedGuest) {
        let CheckedGuest { place, node, relay, cors, admitted } = request;
        local.forget(place);
        // The client or either replica may have gone while the body was read.
        if !self.guests.take_expected(node, relay) {
            return;
        }
        if admitted.as_ref().is_ok_and(|admitted| subject_of(local, admitted).is_some()) {
            return self.others.send(node, Body::Moved { relay });
        }
        let exchange = local.open_guest(cors, admitted.as_ref().ok());
        self.guests.insert(exchange, node, relay);
        match admitted {
            Ok(admitted) => self.route(local, exchange, admitted),
            Err(refusal) => local.refuse(exchange, refusal),
        }
    }

    pub(super) fn drop_silent_replicas(&mut self, local: &mut ReplicaPort<'_>) {
        let silent = self.others.silent(local.now());
        for &node in &silent {
            self.drop_replica(local, node, Loss::Replica);
        }
        // A replica that has fallen silent may never have sent its last changes.
        if !silent.is_empty() {
            local.publisher().resynchronise();
        }
    }

    /// Gives up on what goes through the backend. The replicas themselves may be well.
    pub(super) fn cut_all_ties(&mut self, local: &mut ReplicaPort<'_>) {
        for node in self.others.all() {
            self.cut_ties(local, node, Loss::Messages);
        }
    }

    fn drop_replica(&mut self, local: &mut ReplicaPort<'_>, node: u64, loss: Loss) {
        local.inform(Event::PeerGone { node, has_left: loss == Loss::Departure });
        self.others.remove(node);
        self.searches.forget_home(node);
        self.cut_ties(local, node, loss);
    }

    /// Ends everything that goes to or comes from `node`.
    fn cut_ties(&mut self, local: &mut ReplicaPort<'_>, node: u64, loss: Loss) {
        for exchange in self.relays.served_by(node) {
            self.lose_relay(local, exchange, loss);
        }
        for relay in self.guests.relays_of(node) {
            self.guests.close(local, &mut self.others, node, relay);
            let steps = Vec::from([Step::Abort]);
            self.others.send(node, Body::Steps { relay, steps, is_shed: false });
        }
        // Lost bytes will never be confirmed, so the whole window opens.
        self.others.open_window(node, usize::MAX);
    }
}
