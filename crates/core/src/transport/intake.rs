//! Takes a request from its head to its admission.

use alloc::boxed::Box;
use alloc::format;

use bytes::Bytes;

use super::exchange::{ExchangeState, Phase};
use super::{CommandError, Event, Exchange, Life, Transport};
use crate::admission::head::{self, Route};
use crate::admission::{Admission, overloaded};
use crate::admission::{Cors, token_refusal};
use crate::auth::{Principal, TokenError};
use crate::http::{HttpEvent, RequestHead, Response};
use crate::refusal::{Reason, Refusal};
use crate::time::Now;

impl Transport {
    /// Starts an exchange. Follow with its body and [`HttpEvent::End`].
    ///
    /// Read the body once [`Action::Continue`](crate::Action::Continue) asks for it, so that a
    /// request that is refused costs no memory. A body that you have already can follow at once.
    pub fn open(&mut self, now: Now, head: RequestHead) -> Exchange {
        self.now.advance_to(now);
        let cors = Cors::new(&head, self.settings());
        let route = match self.life {
            Life::Stopped => Err(shutting_down()),
            _ => head::route(&head, self.settings()),
        };
        let exchange = self.exchanges.insert(ExchangeState::new(Phase::Routing, cors));
        match route {
            Err(refusal) => self.refuse(exchange, refusal),
            Ok(Route::Answered(response)) => self.reply(exchange, response),
            Ok(Route::Application) => self.consult(exchange, Event::Route { exchange, head }),
            Ok(Route::Endpoint(token)) => {
                self.exchanges[exchange].phase = Phase::Admitting(Admission::new(head));
                match token {
                    Some(token) => self.consult(exchange, Event::Token { exchange, token }),
                    None => self.begin(exchange),
                }
            }
        }
        exchange
    }

    /// Takes what happened next to a request. It is ignored if the exchange has no more use for it.
    pub fn handle_http(&mut self, now: Now, exchange: Exchange, event: HttpEvent) {
        self.now.advance_to(now);
        let Some(state) = self.exchanges.get_mut(exchange) else {
            return;
        };
        match (event, &mut state.phase) {
            (HttpEvent::Closed, phase) => {
                if let &mut Phase::Serving(stream) = phase {
                    self.disconnect(stream);
                }
                self.forget(exchange);
            }
            (HttpEvent::Body(bytes), Phase::Admitting(admission)) if !admission.is_complete => {
                if let Err(refusal) = self.gather(exchange, bytes) {
                    self.refuse(exchange, refusal);
                }
            }
            (HttpEvent::End, Phase::Admitting(admission)) => {
                admission.is_complete = true;
                if admission.has_begun() {
                    self.finish(exchange);
                }
            }
            (HttpEvent::Body(_) | HttpEvent::End, _) => {}
        }
    }

    /// Answers [`Event::Token`]. A principal whose token has expired is refused.
    pub fn answer_token(
        &mut self,
        now: Now,
        exchange: Exchange,
        verdict: Result<Principal, TokenError>,
    ) -> Result<(), CommandError> {
        self.now.advance_to(now);
        let state = self.exchanges.get_mut(exchange).ok_or(CommandError::Ended)?;
        let (admission, resource) = match (&mut state.phase, &self.config.0.resource) {
            (Phase::Admitting(admission), Some(resource)) if !admission.has_begun() => {
                (admission, resource)
            }
            (Phase::Ending, _) => return Err(CommandError::Ended),
            _ => return Err(CommandError::WrongAnswer),
        };
        let has_expired =
            |who: &Principal| who.expiry().is_some_and(|at| at <= now.since_unix_epoch());
        match verdict
            .and_then(|who| if has_expired(&who) { Err(TokenError::Expired) } else { Ok(who) })
        {
            Ok(principal) => {
                admission.principal = Some(principal);
                self.begin(exchange);
            }
            Err(error) => {
                let refusal = token_refusal(error, resource);
                self.refuse(exchange, refusal);
            }
        }
        Ok(())
    }

    /// Answers [`Event::Route`].
    pub fn answer_route(
        &mut self,
        now: Now,
        exchange: Exchange,
        response: Response,
    ) -> Result<(), CommandError> {
        self.now.advance_to(now);
        match self.exchanges.get(exchange).map(|state| &state.phase) {
            Some(Phase::Routing) => self.reply(exchange, response),
            None | Some(Phase::Ending) => return Err(CommandError::Ended),
            Some(_) => return Err(CommandError::WrongAnswer),
        }
        Ok(())
    }

    pub(super) fn exchange_timed_out(&mut self, exchange: Exchange) {
        let refusal = match &self.exchanges[exchange].phase {
            Phase::Admitting(admission) if admission.has_begun() => Reason::TooSlow.because(
                format!("the body took more than {:?} (limits.body_time)", self.limits().body_time),
            ),
            Phase::Waiting(_) => Reason::Unavailable.because(
                "neither the session's replica nor the backend that joins the replicas answered in time",
            ),
            _ => Reason::Unavailable
                .because("the server took too long to decide (limits.decision_time)"),
        };
        self.refuse_waiting(exchange, refusal);
    }

    /// Refuses `exchange` unless its response has been decided.
    pub(super) fn refuse_waiting(&mut self, exchange: Exchange, refusal: Refusal) {
        match self.exchanges.get(exchange).map(|state| &state.phase) {
            Some(Phase::Waiting(Some(waiting))) => {
                self.refuse(exchange, waiting.admitted.refuse(refusal))
            }
            Some(Phase::Admitting(_) | Phase::Routing | Phase::Waiting(None)) => {
                self.refuse(exchange, refusal)
            }
            Some(Phase::Relayed(_)) => self.lose_relay(exchange, super::cluster::Loss::Replica),
            Some(Phase::Serving(_) | Phase::Ending | Phase::Aborting) | None => {}
        }
    }

    fn consult(&mut self, exchange: Exchange, question: Event) {
        self.set_deadline(exchange, Some(self.now.after(self.limits().decision_time)));
        self.events.push_back(question);
    }

    fn begin(&mut self, exchange: Exchange) {
        let state = &mut self.exchanges[exchange];
        let Phase::Admitting(admission) = &mut state.phase else {
            return;
        };
        if let Err(refusal) = admission.begin(&self.config.0) {
            return self.refuse(exchange, refusal);
        }
        if admission.is_complete {
            return self.finish(exchange);
        }
        state.proceed = true;
        self.wake(exchange);
        self.set_deadline(exchange, Some(self.now.after(self.limits().body_time)));
    }

    fn gather(&mut self, exchange: Exchange, bytes: Bytes) -> Result<(), Refusal> {
        let Phase::Admitting(admission) = &mut self.exchanges[exchange].phase else {
            return Ok(());
        };
        let (settings, added) = (&self.config.0, bytes.len());
        admission.push(bytes, settings)?;
        self.counts.gathering_bytes += added;
        match self.counts.gathering_bytes.saturating_add(self.outside.1)
            <= settings.limits.gathering_bytes
        {
            true => Ok(()),
            false => Err(overloaded("bytes of unfinished bodies", "gathering_bytes")),
        }
    }

    fn finish(&mut self, exchange: Exchange) {
        let Phase::Admitting(admission) = self.set_phase(exchange, Phase::Routing) else {
            unreachable!("only an exchange that is being admitted is finished");
        };
        match admission.finish(self.settings()) {
            Err(refusal) => self.refuse(exchange, refusal),
            Ok(admitted) if self.is_front && admitted.needs_shared_state(self.settings()) => {
                self.forget(exchange);
                self.events.push_back(Event::Handoff { admitted: Box::new(admitted) });
            }
            Ok(admitted) => self.dispatch(exchange, admitted),
        }
    }
}

pub(super) fn shutting_down() -> Refusal {
    Reason::Unavailable.because("the server is shutting down")
}
