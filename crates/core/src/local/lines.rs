//! What a connection of lines may do. Each line is an exchange that skips the checks of a head.

use super::exchanges::{Arrival, Phase};
use super::{Life, Local, Puller};
use crate::admission::{Admitted, Cors, Forms};
use crate::auth::Principal;
use crate::event::{CancelReason, Outcome};
use crate::http::RequestHead;
use crate::ids::{Exchange, SessionId, StreamId};

impl Local {
    pub(crate) fn open_anchor(&mut self, principal: Option<&Principal>) -> Exchange {
        self.install_session_hooks();
        let arrival = Arrival { has_connection: true, ..self.arrival(Puller::Host, principal) };
        self.cx.exchanges.insert(Phase::Anchor, arrival)
    }

    pub(crate) fn has_exchange(&self, exchange: Exchange) -> bool {
        self.cx.exchanges.phase(exchange).is_some()
    }

    /// The exchange waits for [`Self::serve_line`] or a refusal.
    pub(crate) fn open_line(
        &mut self,
        anchor: Exchange,
        head: &RequestHead,
        principal: Option<&Principal>,
    ) -> Exchange {
        let outcome = head.arrival().map(|_| Outcome::new(head));
        let arrival = Arrival { outcome, ..self.arrival(Puller::Lines(anchor), principal) };
        self.cx.exchanges.insert(Phase::Admitted, arrival)
    }

    /// Gives the session that the line has opened, if any.
    pub(crate) fn serve_line(
        &mut self,
        exchange: Exchange,
        admitted: Admitted,
    ) -> Option<SessionId> {
        self.cx.exchanges.amend_outcome(exchange, |outcome| outcome.set_admitted(&admitted));
        let opening = self.dispatch(exchange, admitted)?;
        let welcome = self.open_session(exchange, *opening)?;
        let session = welcome.session();
        self.cx.sessions.wake(self.cx.sessions.find(session)?, true);
        self.welcome(exchange, welcome);
        Some(session)
    }

    /// Opens the way for a session's messages that belong to no call, if it can have any more.
    pub(crate) fn listen_on_lines(
        &mut self,
        anchor: Exchange,
        session: SessionId,
        principal: Option<&Principal>,
    ) -> Option<Exchange> {
        let key = self.cx.sessions.find(session).filter(|_| self.life() == Life::Serving)?;
        let arrival = self.arrival(Puller::Lines(anchor), principal);
        let exchange = self.cx.exchanges.insert(Phase::Admitted, arrival);
        self.streams.listen(&mut self.cx, exchange, Forms::Lines, key, None, None);
        Some(exchange)
    }

    pub(crate) fn next_ready_line(&mut self, anchor: Exchange, last: Exchange) -> Option<Exchange> {
        if self.has_exchange(anchor) {
            self.cx.exchanges.rest(anchor);
        }
        self.cx.exchanges.next_ready_line(anchor, last)
    }

    /// Ends the exchange if it listens, and fails its questions, now and from now on.
    pub(crate) fn end_input(&mut self, exchange: Exchange) {
        if let Some(stream) = self.stream_of(exchange) {
            if let Some(session) = self.streams[stream].session() {
                self.calls.session_ended(&mut self.cx, &mut self.streams, session);
            }
            self.streams.end_input(&mut self.cx, stream);
        }
        if let Some(stream) = self.stream_of(exchange) {
            self.calls.end_input(&mut self.cx, &mut self.streams, stream);
        }
    }

    /// Ends the exchange's calls with an error.
    pub(crate) fn give_up(&mut self, exchange: Exchange, reason: CancelReason) {
        if let Some(stream) = self.stream_of(exchange) {
            self.calls.give_up(&mut self.cx, &mut self.streams, stream, reason);
        }
    }

    /// Ends the exchange's calls, and forgets it with all that it had yet to send.
    pub(crate) fn drop_line(&mut self, exchange: Exchange, reason: CancelReason) {
        if let Some(stream) = self.stream_of(exchange) {
            for call in self.streams[stream].calls().to_vec() {
                self.calls.stop(&mut self.cx, &mut self.streams, call, reason);
            }
        }
        if self.has_exchange(exchange) {
            self.close(exchange);
        }
    }

    fn stream_of(&self, exchange: Exchange) -> Option<StreamId> {
        match self.cx.exchanges.phase(exchange)? {
            Phase::Serving(stream) => Some(*stream),
            _ => None,
        }
    }

    fn arrival(&self, puller: Puller, principal: Option<&Principal>) -> Arrival {
        let holder = self.cx.holder(principal);
        Arrival {
            cors: Cors::Off,
            puller,
            holder,
            has_connection: false,
            request_bytes: 0,
            outcome: None,
        }
    }
}
