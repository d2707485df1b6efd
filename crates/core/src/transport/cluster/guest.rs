//! Serves an exchange that another replica relays, and sends its actions back.

use alloc::boxed::Box;
use alloc::vec::Vec;

use bytes::Bytes;

use super::format::{Message, Step};
use super::relay::{WINDOW, size};
use crate::admission::{Admission, Cors};
use crate::auth::Principal;
use crate::http::{Action, HttpEvent, RequestHead};
use crate::transport::exchange::{ExchangeState, Phase};
use crate::transport::{Exchange, Transport};

#[derive(Debug)]
pub(in crate::transport) struct Guest {
    node: u64,
    relay: u64,
    in_flight: usize,
}

impl Transport {
    /// Serves another replica's exchange, which is admitted again from its bytes.
    pub(super) fn host(
        &mut self,
        node: u64,
        relay: u64,
        head: RequestHead,
        principal: Option<Principal>,
        body: Bytes,
    ) {
        self.close_guest(node, relay);
        let mut state = ExchangeState::new(Phase::Routing, Cors::new(&head, self.settings()));
        state.guest = Some(Box::new(Guest { node, relay, in_flight: 0 }));
        let (mut admission, settings) = (Admission::new(head), self.settings());
        admission.principal = principal;
        let admitted = admission.begin(settings).and_then(|()| admission.push(body, settings));
        let admitted = admitted.and_then(|()| admission.finish(settings));
        if admitted.as_ref().is_ok_and(|admitted| self.subject_of(admitted).is_some()) {
            return self.send_message(Some(node), Message::Moved { relay }, &[]);
        }
        let exchange = self.exchanges.insert(state);
        self.cluster().guests.insert((node, relay), exchange);
        match admitted {
            Ok(admitted) => self.dispatch(exchange, admitted),
            Err(refusal) => self.refuse(exchange, refusal),
        }
    }

    /// Sends what one guest has ready. False if none is.
    pub(super) fn serve_guest(&mut self) -> bool {
        let Some(exchange) = self.cluster().ready_guests.pop_first() else {
            return false;
        };
        let Some(&Guest { node, relay, in_flight }) =
            self.exchanges.get(exchange).and_then(|it| it.guest.as_deref())
        else {
            return true;
        };
        let (mut steps, mut bytes) = (Vec::new(), Vec::new());
        // The end goes with the last response, so a relay that has no end has had no response.
        while (in_flight + bytes.len() < WINDOW || self.has_only_its_end(exchange))
            && let Some(action) = self.poll_action(exchange)
        {
            write_step(action, &mut steps, &mut bytes);
        }
        if let Some(guest) = self.exchanges.get_mut(exchange).and_then(|it| it.guest.as_mut()) {
            guest.in_flight += bytes.len();
        }
        if !steps.is_empty() {
            self.send_message(Some(node), Message::Steps { relay, steps }, &bytes);
        }
        true
    }

    fn has_only_its_end(&self, exchange: Exchange) -> bool {
        self.exchanges.get(exchange).is_some_and(|state| match state.phase {
            Phase::Serving(stream) => self.streams[stream].is_spent(),
            _ => true,
        })
    }

    pub(super) fn credit_guest(&mut self, node: u64, relay: u64, bytes: usize) {
        if let Some(&exchange) = self.cluster().guests.get(&(node, relay))
            && let Some(guest) = &mut self.exchanges[exchange].guest
        {
            guest.in_flight = guest.in_flight.saturating_sub(bytes);
            self.wake(exchange);
        }
    }

    pub(super) fn end_guest_listener(&mut self, node: u64, relay: u64) {
        if let Some(&exchange) = self.cluster().guests.get(&(node, relay))
            && let Phase::Serving(stream) = self.exchanges[exchange].phase
        {
            self.end_listening(stream);
        }
    }

    pub(super) fn close_guest(&mut self, node: u64, relay: u64) {
        if let Some(&exchange) = self.cluster().guests.get(&(node, relay)) {
            self.handle_http(self.now, exchange, HttpEvent::Closed);
        }
    }

    pub(in crate::transport) fn forget_guest(&mut self, exchange: Exchange, guest: &Guest) {
        self.cluster().guests.remove(&(guest.node, guest.relay));
        self.cluster().ready_guests.remove(&exchange);
    }
}

fn write_step(action: Action, steps: &mut Vec<Step>, bytes: &mut Vec<u8>) {
    let length = size(&action);
    let step = match action {
        Action::Continue => return,
        Action::Head(head) => Step::Head {
            status: head.status(),
            length: head.content_length(),
            fields: head.into_fields(),
        },
        Action::Body(body) => {
            bytes.extend_from_slice(&body);
            Step::Body(length)
        }
        Action::Sse(frame) => {
            frame.pieces().for_each(|piece| bytes.extend_from_slice(piece));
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
