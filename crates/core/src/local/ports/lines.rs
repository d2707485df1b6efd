//! What a connection of lines may do. Each line is an exchange that skips the checks of a head.

use core::ops::Deref;

use bytes::Bytes;

use crate::admission::{Admitted, Cors, Framing};
use crate::auth::Principal;
use crate::event::{CancelReason, Outcome};
use crate::http::{Action, Payload, RequestHead};
use crate::ids::{Exchange, SessionId};
use crate::json::one_line;
use crate::local::Local;
use crate::local::context::{Context, Life};
use crate::local::exchanges::{Arrival, Carrier, Phase};
use crate::refusal::Refusal;

pub(crate) struct LinePort<'a>(pub(in crate::local) &'a mut Local);

/// What an exchange has next for a connection of lines.
pub(crate) enum Line {
    /// All that the exchange has to say: a response, a batch of them, or a refusal.
    Reply(Payload),
    /// One message of a stream.
    Message(Payload),
    End,
    /// The server has given up on the exchange, and has dropped what it had yet to send.
    Abort,
}

impl LinePort<'_> {
    pub(crate) fn open_anchor(&mut self, principal: Option<&Principal>) -> Exchange {
        let arrival = Arrival { has_connection: true, ..self.arrival(Carrier::Host, principal) };
        self.0.cx.exchanges_mut().insert(Phase::Anchor, arrival)
    }

    /// Opens the exchange of one line, which then waits for [`Self::serve_line`] or a refusal.
    pub(crate) fn open_line(
        &mut self,
        anchor: Exchange,
        head: &RequestHead,
        principal: Option<&Principal>,
    ) -> Exchange {
        let outcome = head.arrival().map(|_| Outcome::new(head));
        let arrival = Arrival { outcome, ..self.arrival(Carrier::Lines(anchor), principal) };
        self.0.cx.exchanges_mut().insert(Phase::Admitted, arrival)
    }

    /// Serves a line, and gives the session that it has opened, if any.
    pub(crate) fn serve_line(
        &mut self,
        exchange: Exchange,
        admitted: Admitted,
    ) -> Option<SessionId> {
        self.0
            .cx
            .exchanges_mut()
            .amend_outcome(exchange, |outcome| outcome.set_admitted(&admitted));
        let new_session = self.0.dispatch(exchange, admitted)?;
        let opened = self.0.open_session(exchange, *new_session)?;
        let session = opened.session();
        let key = self.sessions().find(session)?;
        self.0.cx.sessions_mut().wake(key, true);
        self.0.confirm_session(exchange, opened);
        Some(session)
    }

    /// Opens a listener for the session's messages, unless the session or the server is ending.
    pub(crate) fn listen_on_lines(
        &mut self,
        anchor: Exchange,
        session: SessionId,
        principal: Option<&Principal>,
    ) -> Option<Exchange> {
        let key = self.0.cx.sessions().find(session).filter(|_| self.life() == Life::Serving)?;
        let arrival = self.arrival(Carrier::Lines(anchor), principal);
        let exchange = self.0.cx.exchanges_mut().insert(Phase::Admitted, arrival);
        self.0.streams.listen(&mut self.0.cx, exchange, Framing::Lines, key, None, None);
        Some(exchange)
    }

    pub(crate) fn next_ready_line(&mut self, anchor: Exchange, last: Exchange) -> Option<Exchange> {
        if self.exchanges().contains(anchor) {
            self.0.cx.exchanges_mut().rest(anchor);
        }
        self.0.cx.exchanges().next_ready_line(anchor, last)
    }

    pub(crate) fn poll_line(&mut self, exchange: Exchange) -> Option<Line> {
        core::iter::from_fn(|| self.0.poll_action(exchange)).find_map(|action| match action {
            Action::Continue | Action::Head(_) => None,
            Action::Body(body) => {
                Some(Line::Reply(Payload { shared: one_line(body), own: Bytes::new() }))
            }
            Action::Sse(frame) => frame.into_message().map(Line::Message),
            Action::End => Some(Line::End),
            Action::Abort => Some(Line::Abort),
        })
    }

    /// Whether the exchange exists, and has no message of a stream left to give.
    pub(crate) fn has_only_its_end(&self, exchange: Exchange) -> bool {
        self.0.has_only_its_end(exchange)
    }

    pub(crate) fn refuse(&mut self, exchange: Exchange, refusal: Refusal) {
        self.0.cx.refuse(exchange, refusal);
    }

    /// Ends a session, unless the application has done so.
    pub(crate) fn close_session(&mut self, session: SessionId) {
        let _ = self.0.sessions().close_session(session);
    }

    /// Ends the exchange if it listens, and fails its questions, now and from now on.
    pub(crate) fn end_input(&mut self, exchange: Exchange) {
        if let Some(stream) = self.exchanges().stream(exchange) {
            if let Some(session) = self.0.streams[stream].session() {
                self.0.calls.session_ended(&mut self.0.cx, &mut self.0.streams, session);
            }
            self.0.streams.end_input(&mut self.0.cx, stream);
        }
        if let Some(stream) = self.exchanges().stream(exchange) {
            self.0.calls.end_input(&mut self.0.cx, &mut self.0.streams, stream);
        }
    }

    /// Ends the exchange's calls with an error.
    pub(crate) fn give_up(&mut self, exchange: Exchange, reason: CancelReason) {
        if let Some(stream) = self.exchanges().stream(exchange) {
            self.0.calls.give_up(&mut self.0.cx, &mut self.0.streams, stream, reason);
        }
    }

    /// Ends the exchange's calls, and forgets it with all that it had yet to send.
    pub(crate) fn drop_line(&mut self, exchange: Exchange, reason: CancelReason) {
        if let Some(stream) = self.exchanges().stream(exchange) {
            for call in self.0.streams[stream].calls().to_vec() {
                self.0.calls.stop(&mut self.0.cx, &mut self.0.streams, call, reason);
            }
        }
        self.0.disconnect(exchange);
    }

    fn arrival(&self, carrier: Carrier, principal: Option<&Principal>) -> Arrival {
        let holder = self.0.cx.holder(principal);
        Arrival {
            cors: Cors::Off,
            carrier,
            holder,
            has_connection: false,
            omits_body: false,
            takes_pieces: false,
            request_bytes: 0,
            outcome: None,
        }
    }
}

impl Deref for LinePort<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0.cx
    }
}
