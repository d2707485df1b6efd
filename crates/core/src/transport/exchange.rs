//! An exchange's state, and the actions that come out of it.

use alloc::boxed::Box;

use bytes::Bytes;

use super::cluster::{Guest, Relay, Waiting};
use super::{Event, Exchange, StreamId, Timer, Transport};
use crate::admission::Admission;
use crate::admission::Cors;
use crate::http::{Action, Frame, Response, ResponseHead};
use crate::refusal::Refusal;
use crate::time::Instant;

#[derive(Debug)]
pub(super) struct ExchangeState {
    pub(super) phase: Phase,
    pub(super) cors: Cors,
    /// Set if its client is at another replica.
    pub(super) guest: Option<Box<Guest>>,
    pub(super) deadline: Option<Instant>,
    /// These go out in this order, and before anything from the stream.
    pub(super) proceed: bool,
    head: Option<ResponseHead>,
    body: Option<Bytes>,
    pub(super) frame: Option<Frame>,
}

/// An exchange moves down this list, and may skip any step.
#[derive(Debug)]
pub(super) enum Phase {
    /// The token or the body is awaited.
    Admitting(Admission),
    /// The application is to answer for one of its routes.
    Routing,
    /// The replica that must serve this request is being looked for. With no request, the record
    /// of a new session is being stored.
    Waiting(Option<Box<Waiting>>),
    /// Another replica serves it.
    Relayed(Box<Relay>),
    Serving(StreamId),
    /// Once what is queued has been pulled, the response ends.
    Ending,
    Aborting,
}

impl ExchangeState {
    pub(super) fn new(phase: Phase, cors: Cors) -> Self {
        Self {
            phase,
            cors,
            guest: None,
            deadline: None,
            proceed: false,
            head: None,
            body: None,
            frame: None,
        }
    }
}

impl Transport {
    /// An exchange that has had new actions since it was last returned from here.
    ///
    /// One that you leave undrained, because its socket is full, may not come up again: call
    /// [`poll_action`](Self::poll_action) for it when there is room.
    pub fn poll_ready(&mut self) -> Option<Exchange> {
        self.ready.pop_first()
    }

    /// The next step of `exchange`'s response.
    pub fn poll_action(&mut self, exchange: Exchange) -> Option<Action> {
        let state = self.exchanges.get_mut(exchange)?;
        if core::mem::take(&mut state.proceed) {
            return Some(Action::Continue);
        }
        if let Some(head) = state.head.take() {
            return Some(Action::Head(head));
        }
        if let Some(body) = state.body.take() {
            self.counts.unsent_bytes -= body.len();
            return Some(Action::Body(body));
        }
        if let Some(frame) = state.frame.take() {
            return Some(Action::Sse(frame));
        }
        let action = match state.phase {
            Phase::Admitting(_) | Phase::Routing | Phase::Waiting(_) => None,
            Phase::Relayed(_) => self.pull_relay(exchange),
            Phase::Serving(stream) => self.pull(stream),
            Phase::Ending => Some(Action::End),
            Phase::Aborting => Some(Action::Abort),
        };
        match action {
            Some(Action::End | Action::Abort) => self.forget(exchange),
            Some(_) => {}
            None => drop(self.ready.remove(&exchange)),
        }
        action
    }

    /// Gives `exchange` its whole response.
    pub(super) fn reply(&mut self, exchange: Exchange, response: Response) {
        self.set_phase(exchange, Phase::Ending);
        self.send_head(exchange, response.head);
        self.counts.unsent_bytes += response.body.as_ref().map_or(0, Bytes::len);
        self.exchanges[exchange].body = response.body;
    }

    pub(super) fn refuse(&mut self, exchange: Exchange, refusal: Refusal) {
        self.reply(exchange, refusal.response());
        self.counts.refusals += 1;
        self.tell(Event::Refused(refusal));
    }

    pub(super) fn send_head(&mut self, exchange: Exchange, mut head: ResponseHead) {
        let state = &mut self.exchanges[exchange];
        state.cors.apply(&mut head);
        state.head = Some(head);
        self.wake(exchange);
    }

    /// The one place where an exchange leaves a phase, and gives up what it held there.
    pub(super) fn set_phase(&mut self, exchange: Exchange, phase: Phase) -> Phase {
        self.set_deadline(exchange, None);
        let before = core::mem::replace(&mut self.exchanges[exchange].phase, phase);
        if let Phase::Admitting(admission) = &before {
            self.counts.gathering_bytes -= admission.len();
            self.exchanges[exchange].proceed = false;
        } else if let Phase::Relayed(relay) = &before {
            self.end_relay(relay);
        }
        before
    }

    pub(super) fn set_deadline(&mut self, exchange: Exchange, at: Option<Instant>) {
        self.timers.set(Timer::Exchange(exchange), &mut self.exchanges[exchange].deadline, at);
    }

    pub(super) fn forget(&mut self, exchange: Exchange) {
        self.set_phase(exchange, Phase::Ending);
        let state = self.exchanges.remove(exchange).expect("its phase was set just now");
        self.counts.unsent_bytes -= state.body.map_or(0, |body| body.len());
        self.ready.remove(&exchange);
        if let Some(guest) = state.guest {
            self.forget_guest(exchange, &guest);
        }
    }

    /// Tells whoever pulls `exchange` that it has actions.
    pub(super) fn wake(&mut self, exchange: Exchange) {
        match &mut self.cluster {
            Some(cluster) if self.exchanges[exchange].guest.is_some() => {
                cluster.ready_guests.insert(exchange)
            }
            _ => self.ready.insert(exchange),
        };
    }
}
