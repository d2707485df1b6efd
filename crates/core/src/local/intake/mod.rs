//! Takes a request from its head to its admission.
//!
//! A request that passes is returned to [`Transport::serve`](crate::Transport::serve), which
//! decides where it is served. Its exchange then waits for a dispatch, a handoff or an answer.

mod callers;

use alloc::format;

use bytes::Bytes;

use super::context::{Context, Life};
use super::exchanges::{Arrival, Carrier, Phase};
use super::notice::ReplicaNotice;
use super::room::Room;
use super::streams::Streams;
use crate::admission::head::{self, Route};
use crate::admission::{Admission, Admitted, Cors};
use crate::budget::cost;
use crate::event::{CommandError, Event, Outcome};
use crate::http::{HttpEvent, RequestHead, Response};
use crate::ids::Exchange;
use crate::refusal::{Reason, Refusal};
use crate::time::millis;

/// The part of a server that reads and checks requests. It looks at streams only to count them.
pub(crate) struct Intake<'a> {
    cx: &'a mut Context,
    streams: &'a Streams,
}

impl<'a> Intake<'a> {
    pub(super) fn new(cx: &'a mut Context, streams: &'a Streams) -> Self {
        Self { cx, streams }
    }

    /// Makes an exchange, and runs the checks on its head. Its body comes to
    /// [`Self::handle_http`], unless it is given here. Then the request may be admitted at once.
    pub(crate) fn open(
        &mut self,
        mut head: RequestHead,
        body: Option<Bytes>,
    ) -> (Exchange, Option<Admitted>) {
        self.cx.stamp(&mut head);
        let outcome = head.arrival().map(|_| Outcome::new(&head));
        let route = match self.cx.life() {
            Life::Stopped => Err(Refusal::shutting_down()),
            _ => head::route(&head, self.cx.settings()),
        };
        // Whoever has accepted a whole connection for it has kept the limit on those.
        let route = match route {
            Ok(Route::Endpoint | Route::Application) if !head.has_connection() => {
                self.room().check_arrival().and(route)
            }
            _ => route,
        };
        let request_bytes = head.len() + body.as_ref().map_or(0, Bytes::len);
        let arrival = Arrival {
            cors: Cors::new(&head, self.cx.settings()),
            carrier: Carrier::Host,
            holder: self.cx.holder(None),
            has_connection: head.has_connection(),
            omits_body: head.method() == "HEAD",
            takes_pieces: head.is_from_http1(),
            request_bytes,
            outcome,
        };
        if let Ok(Route::Endpoint) = route {
            let phase = Phase::Admitting(Admission::new(head, body));
            let exchange = self.cx.exchanges_mut().insert(phase, arrival);
            if request_bytes > cost::FREE
                && let Err(refusal) = self.room().check_intake(exchange)
            {
                self.cx.refuse(exchange, refusal);
            } else if self.cx.settings().checks_heads || self.cx.settings().names_principals() {
                self.offer_head(exchange);
            } else {
                return (exchange, self.authenticate(exchange));
            }
            return (exchange, None);
        }
        let exchange = self.cx.exchanges_mut().insert(Phase::Routing, arrival);
        match route {
            Err(refusal) => self.cx.refuse(exchange, refusal.with_context(head.host_context())),
            Ok(Route::Answered(response)) => self.cx.reply(exchange, response),
            Ok(_) => self.consult(exchange, Event::Route { exchange, head }),
        }
        (exchange, None)
    }

    /// Opens an exchange for a request that was admitted, or refused, elsewhere.
    pub(crate) fn adopt(
        &mut self,
        cors: Cors,
        carrier: Carrier,
        admitted: Option<&Admitted>,
    ) -> Exchange {
        let outcome = admitted.filter(|it| it.head.arrival().is_some()).map(|admitted| {
            let mut outcome = Outcome::new(&admitted.head);
            outcome.set_admitted(admitted);
            outcome
        });
        let arrival = Arrival {
            cors,
            carrier,
            holder: self.cx.holder(admitted.and_then(|it| it.principal.as_ref())),
            has_connection: admitted.is_some_and(|it| it.head.has_connection()),
            omits_body: false,
            takes_pieces: carrier == Carrier::Replica
                || admitted.is_some_and(|it| it.head.is_from_http1()),
            request_bytes: admitted.map_or(0, |it| it.size),
            outcome,
        };
        self.cx.exchanges_mut().insert(Phase::Admitted, arrival)
    }

    /// Takes more of a body, its end, or a write. `Local::disconnect` takes the loss of a client.
    pub(crate) fn handle_http(&mut self, exchange: Exchange, event: HttpEvent) -> Option<Admitted> {
        match (event, self.cx.exchanges().phase(exchange)?) {
            (HttpEvent::Body(bytes), Phase::Admitting(admission)) if !admission.is_complete => {
                if let Err(refusal) = self.gather(exchange, bytes) {
                    self.cx.refuse(exchange, refusal);
                }
            }
            (HttpEvent::End, Phase::Admitting(admission)) if admission.has_begun() => {
                return self.finish(exchange);
            }
            (HttpEvent::End, Phase::Admitting(_)) => {
                self.cx.exchanges_mut().change_admission(exchange, |it| it.is_complete = true);
            }
            (HttpEvent::Written, _) => self.cx.exchanges_mut().note_written(exchange),
            _ => {}
        }
        None
    }

    pub(crate) fn answer_route(
        &mut self,
        exchange: Exchange,
        response: Response,
    ) -> Result<(), CommandError> {
        match self.cx.exchanges().phase(exchange) {
            Some(Phase::Routing) => self.cx.reply(exchange, response),
            None | Some(Phase::Ending) => return Err(CommandError::Ended),
            Some(_) => return Err(CommandError::WrongAnswer),
        }
        Ok(())
    }

    pub(super) fn expire_exchanges(&mut self) {
        let now = self.cx.now().instant();
        while let Some(exchange) = self.cx.exchanges_mut().pop_overdue(now) {
            match self.cx.exchanges().phase(exchange) {
                Some(Phase::Admitted) => self.cx.notice(ReplicaNotice::Overdue(exchange)),
                Some(Phase::Admitting(admission)) if admission.has_begun() => {
                    let limit = millis(self.cx.limits().body_time);
                    let message = format!("the body took more than {limit} ms (limits.body_time)");
                    self.cx.refuse(exchange, Reason::TooSlow.because(message));
                }
                _ => {
                    let message = "the server took too long to decide (limits.decision_time)";
                    self.cx.refuse(exchange, Reason::Unavailable.because(message));
                }
            }
        }
    }

    /// Refuses every exchange whose response has not been decided.
    pub(super) fn refuse_undecided(&mut self) {
        for exchange in self.cx.exchanges().all() {
            match self.cx.exchanges().phase(exchange) {
                Some(Phase::Routing | Phase::Admitting(_)) => {
                    self.cx.refuse(exchange, Refusal::shutting_down())
                }
                Some(Phase::Admitted) => self.cx.notice(ReplicaNotice::Stopped(exchange)),
                _ => {}
            }
        }
    }

    /// Queues an event that the exchange waits on. Its answer comes to one of the `answer_`
    /// methods.
    fn consult(&mut self, exchange: Exchange, event: Event) {
        let until = self.cx.now().after(self.cx.limits().decision_time);
        self.cx.exchanges_mut().set_deadline(exchange, Some(until));
        self.cx.emit(event);
    }

    /// Runs the checks that follow authentication, and asks for the body unless it has all come.
    fn begin(&mut self, exchange: Exchange) -> Option<Admitted> {
        let is_complete = self.cx.change_admission(exchange, |admission, settings| {
            admission.begin(settings).map(|()| admission.is_complete)
        })?;
        match is_complete {
            Ok(true) => return self.finish(exchange),
            Ok(false) => {
                let until = self.cx.now().after(self.cx.limits().body_time);
                self.cx.exchanges_mut().ask_for_body(exchange, until);
            }
            Err(refusal) => self.cx.refuse(exchange, refusal),
        }
        None
    }

    fn gather(&mut self, exchange: Exchange, bytes: Bytes) -> Result<(), Refusal> {
        self.cx.change_admission(exchange, |it, settings| it.push(bytes, settings)).transpose()?;
        self.room().check_intake(exchange)
    }

    /// Runs the checks on a complete body, and returns the request if it passes.
    fn finish(&mut self, exchange: Exchange) -> Option<Admitted> {
        let Phase::Admitting(admission) = self.cx.exchanges_mut().enter(exchange, Phase::Admitted)
        else {
            unreachable!("only an exchange that is being admitted is finished");
        };
        match admission.finish(self.cx.settings()) {
            Ok(admitted) => {
                self.cx
                    .exchanges_mut()
                    .amend_outcome(exchange, |outcome| outcome.set_admitted(&admitted));
                Some(admitted)
            }
            Err(refusal) => {
                self.cx.refuse(exchange, refusal);
                None
            }
        }
    }

    fn room(&self) -> Room<'_> {
        Room::new(self.cx, self.streams)
    }
}
