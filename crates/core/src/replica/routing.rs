//! Finds the replica that must serve a request, or takes its session over.
//!
//! A request is relayed only to a replica that has just said that it holds the session. So one
//! that arrives after a crash has been sent nowhere, and can wait for the takeover and run once.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::vec::Vec;

use bytes::Bytes;

use super::backend::POLL_OUTAGE;
use super::messages::{Body, DELETED};
use super::records::PATIENCE;
use super::relays::Loss;
use super::searches::{Subject, Waiting};
use super::stored::{NOBODY, Stored, read_record};
use super::{Replica, TICK};
use crate::admission::Admitted;
use crate::event::SessionEnd;
use crate::ids::{Exchange, SessionId};
use crate::local::{Context, Life, ReplicaPort};
use crate::refusal::{Reason, Refusal};

/// What has to be found before `admitted` can be served, if anything.
pub(super) fn subject_of(local: &Context, admitted: &Admitted) -> Option<Subject> {
    match admitted.question() {
        Some(question) => (question.node != local.node()).then_some(Subject::Asker(question.node)),
        None => admitted
            .session()
            .filter(|&id| local.sessions().find(id).is_none())
            .map(Subject::Session),
    }
}

impl Replica {
    /// Serves an admitted request, here or at the replica that must.
    pub(crate) fn route(
        &mut self,
        local: &mut ReplicaPort<'_>,
        exchange: Exchange,
        admitted: Admitted,
    ) {
        let is_serving = local.life() != Life::Stopped;
        // If there is no room for a login, the dispatch below says so.
        if is_serving && let (Ok(true), Some(id)) = (local.log_in(&admitted), admitted.session()) {
            self.records.await_login(id);
        }
        if is_serving && self.awaited_by(local, &admitted).is_some() {
            if let Err(refusal) = local.check_room(exchange, &admitted) {
                return local.refuse(exchange, admitted.refuse(refusal));
            }
            let is_poll = admitted.task(local.settings()).is_some();
            let until = local.now().after(if is_poll { PATIENCE + POLL_OUTAGE } else { PATIENCE });
            return self.search(local, exchange, Box::new(Waiting { admitted, until }));
        }
        // A call can outlast its session's stay at this replica, and still wait for an answer.
        let has_moved = admitted.session().is_some_and(|id| local.sessions().find(id).is_none());
        if has_moved && admitted.question().is_some() {
            local.take_answers(exchange, admitted);
        } else if let Some(new_session) = local.dispatch(exchange, admitted) {
            self.open_session(local, exchange, *new_session);
        }
    }

    /// Goes on with one request whose wait is over, and says whether there was one.
    ///
    /// They go one at a time, since the next must find that this one has, say, deleted the session.
    pub(crate) fn resume_one(&mut self, local: &mut ReplicaPort<'_>) -> bool {
        let Some((exchange, waiting)) = self.searches.pop_resumed() else {
            return false;
        };
        match self.awaited_by(local, &waiting.admitted) {
            Some(_) => self.search(local, exchange, waiting),
            None => self.route(local, exchange, waiting.admitted),
        }
        true
    }

    /// What a request must wait for, if anything. That includes the record of a login: a replica
    /// that took the session over from an older record would let anyone have it.
    fn awaited_by(&self, local: &Context, admitted: &Admitted) -> Option<Subject> {
        let login = || admitted.session().filter(|&id| self.records.awaits_login(id));
        let is_elsewhere =
            |&node: &u64| node != local.node() && !self.others.is_gone(node, local.now());
        let home = || admitted.task(&local.config().0).map(|id| id.node).filter(is_elsewhere);
        subject_of(local, admitted)
            .or_else(|| login().map(Subject::Login))
            .or_else(|| home().map(Subject::TaskHome))
    }

    /// Lets requests go on once their session's record shows its login, or the session has left.
    pub(super) fn end_login(&mut self, local: &mut ReplicaPort<'_>, id: SessionId) {
        if self.records.end_login(id) {
            self.resume(local, Subject::Login(id));
        }
    }

    /// Has the requests that waited for `subject` go on.
    fn resume(&mut self, local: &mut ReplicaPort<'_>, subject: Subject) {
        for (exchange, waiting) in self.end_search(subject) {
            self.search(local, exchange, waiting);
        }
    }

    pub(super) fn search(
        &mut self,
        local: &mut ReplicaPort<'_>,
        exchange: Exchange,
        waiting: Box<Waiting>,
    ) {
        let Some(subject) = self.awaited_by(local, &waiting.admitted) else {
            return self.searches.push_resumed(exchange, waiting);
        };
        local.set_deadline(exchange, Some(waiting.until.max(local.now().after(TICK))));
        if !self.searches.join(subject, exchange, waiting) {
            return;
        }
        if let Subject::Session(id) = subject
            && self.others.backend.is_up()
            && let Some(home) = self.searches.take_hint(id)
        {
            return self.others.send(home, who(id));
        }
        self.look_for(local, subject);
    }

    pub(super) fn repeat_searches(&mut self, local: &mut ReplicaPort<'_>) {
        for subject in self.searches.subjects() {
            if self.searches.prune(subject) {
                self.look_for(local, subject);
            }
        }
    }

    fn look_for(&mut self, local: &mut ReplicaPort<'_>, subject: Subject) {
        let outlook = match subject {
            Subject::TaskHome(_) => self.others.backend.check_for_poll(local.now()),
            _ => self.others.backend.check(local.now()),
        };
        if let Err(refusal) = outlook {
            return self.give_up(local, subject, &refusal);
        }
        if !self.others.backend.is_up() {
            return;
        }
        match subject {
            Subject::Login(_) => {}
            Subject::Asker(node) | Subject::TaskHome(node) if self.others.contains(node) => {
                self.relay_waiters(local, subject, node)
            }
            Subject::TaskHome(node) if self.others.is_gone(node, local.now()) => {
                self.resume(local, subject)
            }
            Subject::TaskHome(_) => {}
            // A question does not wait for the backend, so its answer can be here before the first
            // heartbeat of a replica that has just started. So its search waits out the silence
            // first.
            Subject::Asker(node) => {
                let now = local.now();
                if self.searches.has_waited_out(subject, now) && self.others.is_gone(node, now) {
                    let message = "the process that sent the request with this id has stopped";
                    self.give_up(local, subject, &Reason::UnexpectedResponse.because(message));
                }
            }
            Subject::Session(id) if self.records.is_deleting(id) => {
                self.give_up(local, subject, &Refusal::unknown_session())
            }
            Subject::Session(id) => {
                if self.searches.await_store(id) {
                    self.records.start_read(&mut self.others.backend, id);
                }
            }
        }
    }

    pub(super) fn consider_record(
        &mut self,
        local: &mut ReplicaPort<'_>,
        id: SessionId,
        record: Option<Bytes>,
    ) {
        if !self.searches.store_answered(id) {
            return;
        }
        let Some(record) = record else {
            return self.consider_absence(local, id, false);
        };
        let stored = match read_record(local, id, &record) {
            Ok(stored) => stored,
            Err(refusal) => return self.give_up(local, Subject::Session(id), &refusal),
        };
        let home = stored.home;
        // A record of ours without its session is from a claim whose answer was lost.
        if home == NOBODY || home == local.node() || self.others.is_gone(home, local.now()) {
            self.searches.await_store(id);
            self.records.start_claim(local, &mut self.others.backend, stored, record);
        } else if self.others.contains(home) {
            self.others.send(home, Body::Who { session: id.to_string(), recorded: true });
        }
    }

    /// Decides what it means that a session has no record. A store that was emptied has none until
    /// each replica has written its own again, and a replica that has just connected cannot know of
    /// that.
    fn consider_absence(&mut self, local: &mut ReplicaPort<'_>, id: SessionId, is_confirmed: bool) {
        let now = local.now();
        // Doubt can last through many losses, but a home answers `Who` even without a record. So
        // silence ends it.
        let is_unsure = !self.others.is_sure(now) || self.records.may_have_unnoticed_loss(now);
        let is_in_doubt = is_unsure && !self.searches.has_waited_out(Subject::Session(id), now);
        if is_in_doubt || self.records.has_queued(id) || self.others.any_is_restoring() {
            self.others.broadcast(who(id));
        } else if !is_confirmed && self.records.start_confirm(local, &mut self.others.backend, id) {
            self.searches.await_store(id);
        } else {
            self.give_up(local, Subject::Session(id), &Refusal::unknown_session());
        }
    }

    /// Goes on with a search that found no record, now that the canary has been looked at.
    pub(super) fn confirmed(&mut self, local: &mut ReplicaPort<'_>, id: SessionId) {
        if self.searches.store_answered(id) {
            self.consider_absence(local, id, true);
        }
    }

    /// Takes the outcome of a claim: the session, or nothing if another replica was first.
    pub(super) fn claimed(
        &mut self,
        local: &mut ReplicaPort<'_>,
        id: SessionId,
        stored: Option<Stored>,
    ) {
        let subject = Subject::Session(id);
        let Some(Stored { session, replay, .. }) =
            stored.filter(|_| local.sessions().find(id).is_none())
        else {
            if self.searches.store_answered(id) {
                self.look_for(local, subject);
            }
            return;
        };
        let taken = Body::Taken { session: id.to_string(), epoch: session.epoch() };
        match local.take_over(session, replay) {
            Err(refusal) => self.give_up(local, subject, &refusal),
            Ok(()) => {
                self.others.broadcast(taken);
                self.taken_over += 1;
                self.resume(local, subject);
            }
        }
    }

    pub(super) fn asked_for(
        &mut self,
        local: &mut ReplicaPort<'_>,
        asker: u64,
        id: SessionId,
        is_recorded_here: bool,
    ) {
        if local.sessions().find(id).is_some() {
            self.others.send(asker, Body::Mine { session: id.to_string() });
        } else if is_recorded_here && local.life() == Life::Serving {
            self.look_for(local, Subject::Session(id));
        }
    }

    pub(super) fn found(&mut self, local: &mut ReplicaPort<'_>, id: SessionId, home: u64) {
        if self.searches.is_open(Subject::Session(id)) {
            self.searches.add_hint(id, home, local.limits().sessions);
            self.relay_waiters(local, Subject::Session(id), home);
        }
    }

    pub(super) fn taken(
        &mut self,
        local: &mut ReplicaPort<'_>,
        id: SessionId,
        epoch: u32,
        home: u64,
    ) {
        if let Some(key) =
            local.sessions().find(id).filter(|&key| local.sessions()[key].epoch() < epoch)
        {
            let reason = if epoch == DELETED { SessionEnd::Deleted } else { SessionEnd::Moved };
            local.end_session(key, reason);
        }
        self.searches.take_hint(id);
        // The new home is asked first: only after a direct message from it would a lost one show.
        if self.searches.is_open(Subject::Session(id)) {
            self.others.send(home, who(id));
        }
    }

    pub(super) fn lose_relay(
        &mut self,
        local: &mut ReplicaPort<'_>,
        exchange: Exchange,
        loss: Loss,
    ) {
        if let Some(waiting) = self.relays.lose(local, &mut self.others, exchange, loss) {
            self.search(local, exchange, waiting);
        }
    }

    fn relay_waiters(&mut self, local: &mut ReplicaPort<'_>, subject: Subject, node: u64) {
        for (exchange, waiting) in self.end_search(subject) {
            self.relays.open(local, &mut self.others, exchange, waiting, node);
        }
    }

    pub(super) fn give_up(
        &mut self,
        local: &mut ReplicaPort<'_>,
        subject: Subject,
        refusal: &Refusal,
    ) {
        for (exchange, waiting) in self.end_search(subject) {
            local.refuse(exchange, waiting.admitted.refuse(refusal.clone()));
        }
    }

    fn end_search(&mut self, subject: Subject) -> Vec<(Exchange, Box<Waiting>)> {
        let waiters = self.searches.close(subject);
        if let Subject::Session(id) = subject
            && self.records.is_reading_or_claiming(id)
        {
            self.searches.await_store(id);
        }
        waiters
    }
}

fn who(id: SessionId) -> Body {
    Body::Who { session: id.to_string(), recorded: false }
}
