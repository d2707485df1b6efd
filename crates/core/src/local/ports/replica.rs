//! What the part that joins replicas may do.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::ops::Deref;

use crate::admission::{Admitted, Cors};
use crate::auth::Principal;
use crate::budget::{Class, Load, cost};
use crate::event::{Event, SessionEnd};
use crate::http::Action;
use crate::ids::{Exchange, SessionKey, StreamName};
use crate::local::context::Context;
use crate::local::exchanges::{Arrival, Carrier, Phase};
use crate::local::publish::Publisher;
use crate::local::{Local, NewSession, OpenedSession};
use crate::refusal::Refusal;
use crate::session::{Sent, Session};
use crate::time::Instant;

pub(crate) struct ReplicaPort<'a>(pub(in crate::local) &'a mut Local);

/// Requests that have been admitted, and wait for the replica to say where they are served.
impl ReplicaPort<'_> {
    pub(crate) fn check_room(
        &mut self,
        exchange: Exchange,
        admitted: &Admitted,
    ) -> Result<(), Refusal> {
        self.0.check_room(exchange, admitted)
    }

    /// Serves a request here. An `initialize` that needs a session is returned, for
    /// [`Self::open_session`].
    pub(crate) fn dispatch(
        &mut self,
        exchange: Exchange,
        admitted: Admitted,
    ) -> Option<Box<NewSession>> {
        self.0.dispatch(exchange, admitted)
    }

    /// Takes a client's answers to calls that still run here, although their session has moved.
    pub(crate) fn take_answers(&mut self, exchange: Exchange, admitted: Admitted) {
        self.0.serve_alone(exchange, admitted);
    }

    pub(crate) fn refuse(&mut self, exchange: Exchange, refusal: Refusal) {
        self.0.cx.refuse(exchange, refusal);
    }

    /// Sets when the request is [overdue](crate::local::ReplicaNotice::Overdue).
    pub(crate) fn set_deadline(&mut self, exchange: Exchange, at: Option<Instant>) {
        self.0.cx.exchanges_mut().set_deadline(exchange, at);
    }

    /// Counts output of the exchange that is kept elsewhere, until it is next pulled from here.
    pub(crate) fn count_output(&mut self, exchange: Exchange, bytes: usize) {
        self.0.cx.exchanges_mut().set_outside(exchange, bytes);
    }

    pub(crate) fn takes_output(&self, bytes: usize) -> bool {
        self.0.streams.takes_output(&self.0.cx, bytes)
    }

    /// Notes that the host has pulled an action of a relay.
    pub(crate) fn note_pull(&mut self, exchange: Exchange) {
        self.0.cx.exchanges_mut().note_pull(exchange);
    }

    /// Tells whoever pulls the exchange to look again.
    pub(crate) fn wake(&mut self, exchange: Exchange) {
        self.0.cx.exchanges_mut().wake(exchange);
    }

    /// Drops an exchange whose last action has been given out.
    pub(crate) fn forget(&mut self, exchange: Exchange) {
        self.0.cx.exchanges_mut().remove(exchange);
    }
}

/// Guests, which are the exchanges that another replica relays to this one.
impl ReplicaPort<'_> {
    pub(crate) fn open_guest(&mut self, cors: Cors, admitted: Option<&Admitted>) -> Exchange {
        self.0.intake().adopt(cors, Carrier::Replica, admitted)
    }

    /// Opens an exchange that only counts the `bytes` of a body that is yet to be read, and says
    /// whether those fit. A small body always does, since it may lighten the load.
    pub(crate) fn keep_place(
        &mut self,
        principal: Option<&Principal>,
        bytes: usize,
    ) -> (Exchange, Result<(), Refusal>) {
        let arrival = Arrival {
            cors: Cors::Off,
            carrier: Carrier::Replica,
            holder: self.holder(principal),
            has_connection: false,
            omits_body: false,
            takes_pieces: false,
            request_bytes: bytes,
            outcome: None,
        };
        let place = self.0.cx.exchanges_mut().insert(Phase::Admitted, arrival);
        let kept = if bytes > cost::SMALL { bytes } else { 0 };
        (place, self.0.room().check_claim(place, Load { kept, ..Load::NONE }, Class::Large))
    }

    pub(crate) fn poll_ready_guest(&mut self) -> Option<Exchange> {
        self.0.cx.exchanges_mut().pop_ready(Carrier::Replica)
    }

    pub(crate) fn poll_action(&mut self, exchange: Exchange) -> Option<Action> {
        self.0.poll_action(exchange)
    }

    /// Whether the exchange exists, and has no message of a stream left to give.
    pub(crate) fn has_only_its_end(&self, exchange: Exchange) -> bool {
        self.0.has_only_its_end(exchange)
    }

    /// About how much an exchange has ready to be pulled.
    pub(crate) fn ready_bytes(&self, exchange: Exchange) -> usize {
        match self.exchanges().stream(exchange) {
            Some(stream) => self.0.streams[stream].unsent_bytes(),
            None if self.exchanges().contains(exchange) => self.exchanges().load(exchange).output,
            None => 0,
        }
    }

    /// Ends the exchange's stream if that is a subscription or a listener.
    pub(crate) fn end_listening(&mut self, exchange: Exchange) {
        if let Some(stream) = self.exchanges().stream(exchange) {
            self.0.streams.end_listening(&mut self.0.cx, stream);
        }
    }

    pub(crate) fn close(&mut self, exchange: Exchange) {
        self.0.disconnect(exchange);
    }
}

/// Sessions, which come and go with their records, and news for listeners and the application.
impl ReplicaPort<'_> {
    /// Opens the session, or else refuses the exchange.
    pub(crate) fn open_session(
        &mut self,
        exchange: Exchange,
        new_session: NewSession,
    ) -> Option<OpenedSession> {
        self.0.open_session(exchange, new_session)
    }

    pub(crate) fn confirm_session(&mut self, exchange: Exchange, opened: OpenedSession) {
        self.0.confirm_session(exchange, opened);
    }

    /// Gives the request's session to its principal if it is nobody's, and says whether it was.
    pub(crate) fn log_in(&mut self, admitted: &Admitted) -> Result<bool, Refusal> {
        self.0.sessions().log_in(admitted)
    }

    /// Takes a session from another replica, with the messages that its client may resume.
    pub(crate) fn take_over(&mut self, session: Session, replay: Vec<Sent>) -> Result<(), Refusal> {
        let key = self.0.sessions().add_session(session)?;
        for sent in replay {
            self.0.cx.sessions_mut().change_backlog(key, |backlog| backlog.record(sent));
        }
        self.0.cx.trim_backlog(key);
        self.0.publisher().resynchronise_session(key);
        Ok(())
    }

    pub(crate) fn end_session(&mut self, key: SessionKey, reason: SessionEnd) {
        self.0.sessions().end_session(key, reason);
    }

    /// What the session keeps of the streams whose calls have all ended, oldest first.
    pub(crate) fn finished_streams(
        &self,
        key: SessionKey,
    ) -> impl DoubleEndedIterator<Item = &Sent> {
        let session = &self.sessions()[key];
        let running: BTreeSet<StreamName> =
            session.streams().iter().filter_map(|&id| self.0.streams[id].name()).collect();
        let is_finished = move |name: StreamName| !name.is_listener && !running.contains(&name);
        session.backlog().sent().filter(move |sent| is_finished(sent.id.stream))
    }

    pub(crate) fn publisher(&mut self) -> Publisher<'_> {
        self.0.publisher()
    }

    /// Queues an event that only informs.
    pub(crate) fn inform(&mut self, event: Event) {
        self.0.cx.inform(event);
    }
}

impl Deref for ReplicaPort<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0.cx
    }
}
