//! Finds the replica that must serve a request, or takes its session over.
//!
//! A request is relayed only to a replica that has just said that it holds the session. So one
//! that arrives after a crash has been sent nowhere, and can wait for the takeover and run once.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::vec::Vec;

use bytes::Bytes;

use super::format::{Message, NOBODY, read_record, write_record};
use super::records::Operation;
use super::{Backend, PATIENCE};
use crate::admission::Admitted;
use crate::cluster::Command;
use crate::refusal::{Reason, Refusal};
use crate::session::{Session, SessionId};
use crate::time::Instant;
use crate::transport::exchange::Phase;
use crate::transport::{Exchange, SessionEnd, Transport};

/// What a request is about that is not in this transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::transport) enum Subject {
    Session(SessionId),
    /// The replica that asked the question which the request answers.
    Asker(u64),
}

#[derive(Debug, Default)]
pub(super) struct Search {
    /// Some may have ended since.
    waiters: Vec<Exchange>,
    pub(super) awaits_store: bool,
}

/// A request that no replica has started on.
#[derive(Debug)]
pub(in crate::transport) struct Waiting {
    pub(in crate::transport) admitted: Admitted,
    until: Instant,
}

impl Transport {
    /// What has to be found before `admitted` can be served, if anything.
    pub(in crate::transport) fn subject_of(&self, admitted: &Admitted) -> Option<Subject> {
        self.cluster.as_ref()?;
        match admitted.question() {
            Some(question) => {
                (question.node != self.node()).then_some(Subject::Asker(question.node))
            }
            None => admitted
                .session()
                .filter(|&id| self.sessions.find(id).is_none())
                .map(Subject::Session),
        }
    }

    pub(in crate::transport) fn send_elsewhere(&mut self, exchange: Exchange, admitted: Admitted) {
        self.search(exchange, Box::new(Waiting { admitted, until: self.now.after(PATIENCE) }));
    }

    pub(super) fn search(&mut self, exchange: Exchange, waiting: Box<Waiting>) {
        let Some(subject) = self.subject_of(&waiting.admitted) else {
            self.set_phase(exchange, Phase::Routing);
            return self.dispatch(exchange, waiting.admitted);
        };
        let until = waiting.until.max(self.now.after(super::TICK));
        self.set_phase(exchange, Phase::Waiting(Some(waiting)));
        self.set_deadline(exchange, Some(until));
        let cluster = self.cluster();
        let waiters = &mut cluster.searches.entry(subject).or_default().waiters;
        waiters.push(exchange);
        match subject {
            _ if waiters.len() > 1 => {}
            Subject::Session(id)
                if cluster.backend == Backend::Up && cluster.hints.contains_key(&id) =>
            {
                let holder = cluster.hints.remove(&id);
                self.send_message(
                    holder,
                    Message::Who { session: id.to_string(), recorded: false },
                    &[],
                );
            }
            _ => self.look_for(subject),
        }
    }

    pub(super) fn repeat_searches(&mut self) {
        for (subject, mut search) in core::mem::take(&mut self.cluster().searches) {
            let is_waiting = |it: &Exchange| {
                self.exchanges.get(*it).is_some_and(|it| matches!(it.phase, Phase::Waiting(_)))
            };
            search.waiters.retain(is_waiting);
            if !search.waiters.is_empty() || search.awaits_store {
                self.cluster().searches.insert(subject, search);
                self.look_for(subject);
            }
        }
    }

    fn look_for(&mut self, subject: Subject) {
        if let Err(refusal) = self.check_backend() {
            return self.give_up_search(subject, &refusal);
        }
        let cluster = self.cluster();
        match subject {
            _ if cluster.backend != Backend::Up => {}
            Subject::Asker(node) if cluster.peers.contains_key(&node) => {
                self.relay_waiters(subject, node)
            }
            Subject::Asker(node) => {
                if self.is_gone(node) {
                    let message = "the process that sent the request with this id has stopped";
                    self.give_up_search(subject, &Reason::UnexpectedResponse.because(message));
                }
            }
            Subject::Session(id) if cluster.is_deleting(id) => {
                self.give_up_search(subject, &SessionId::unknown())
            }
            Subject::Session(id) => {
                let search = cluster.searches.entry(subject).or_default();
                if !core::mem::replace(&mut search.awaits_store, true) {
                    cluster.start(id, Operation::Read, |ticket| Command::Read {
                        ticket,
                        key: id.to_string(),
                    });
                }
            }
        }
    }

    pub(super) fn consider_record(&mut self, id: SessionId, record: Option<Bytes>) {
        let subject = Subject::Session(id);
        let Some(search) = self.cluster().searches.get_mut(&subject) else {
            return;
        };
        search.awaits_store = false;
        let Some(record) = record else {
            return self.consider_absence(id);
        };
        let Some((holder, session)) = read_record(id, &record) else {
            let message = "the session's record is in a format that this replica cannot read";
            return self.give_up_search(subject, &Reason::Unavailable.because(message));
        };
        // A record of ours without its session is from a claim whose answer was lost.
        if holder != NOBODY && holder != self.node() && !self.is_gone(holder) {
            if self.cluster().peers.contains_key(&holder) {
                self.send_message(
                    Some(holder),
                    Message::Who { session: id.to_string(), recorded: true },
                    &[],
                );
            }
            return;
        }
        let (value, time_to_live) =
            (Some(write_record(self.node(), &session)), self.record_lifetime());
        let cluster = self.cluster();
        cluster.chores.remove(&id);
        cluster.searches.entry(subject).or_default().awaits_store = true;
        cluster.start(id, Operation::Claim(Box::new(session)), |ticket| Command::Swap {
            ticket,
            key: id.to_string(),
            prefix: record,
            or_absent: false,
            value,
            time_to_live,
        });
    }

    /// A store that has restarted is empty until each replica has written its records again. One
    /// that has just connected cannot know whether that has happened.
    fn consider_absence(&mut self, id: SessionId) {
        let is_sure = self.cluster.as_ref().is_some_and(|cluster| {
            self.has_passed(cluster.sure_from)
                && !cluster.chores.contains_key(&id)
                && !cluster.peers.values().any(|peer| peer.is_restoring)
        });
        match is_sure {
            true => self.give_up_search(Subject::Session(id), &SessionId::unknown()),
            false => self.send_message(
                None,
                Message::Who { session: id.to_string(), recorded: false },
                &[],
            ),
        }
    }

    /// Takes the outcome of a claim: the session, or nothing if another replica was first.
    pub(super) fn claimed(&mut self, id: SessionId, session: Option<Session>) {
        let subject = Subject::Session(id);
        let Some(session) = session.filter(|_| self.sessions.find(id).is_none()) else {
            if let Some(search) = self.cluster().searches.get_mut(&subject) {
                search.awaits_store = false;
                self.look_for(subject);
            }
            return;
        };
        let taken = Message::Taken { session: id.to_string(), epoch: session.epoch };
        match self.add_session(session) {
            Err(refusal) => self.give_up_search(subject, &refusal),
            Ok(key) => {
                self.send_message(None, taken, &[]);
                self.resynchronise_session(key);
                for (exchange, waiting) in self.end_search(subject) {
                    self.search(exchange, waiting);
                }
            }
        }
    }

    pub(super) fn asked_for(&mut self, asker: u64, id: SessionId, is_recorded_here: bool) {
        if self.sessions.find(id).is_some() {
            self.send_message(Some(asker), Message::Mine { session: id.to_string() }, &[]);
        } else if is_recorded_here && self.life == crate::transport::Life::Serving {
            self.look_for(Subject::Session(id));
        }
    }

    pub(super) fn found(&mut self, id: SessionId, holder: u64) {
        let limit = self.limits().sessions;
        let cluster = self.cluster();
        if cluster.searches.contains_key(&Subject::Session(id)) {
            if cluster.hints.len() >= limit {
                cluster.hints.pop_first();
            }
            cluster.hints.insert(id, holder);
            self.relay_waiters(Subject::Session(id), holder);
        }
    }

    pub(super) fn taken(&mut self, id: SessionId, epoch: u32, holder: u64) {
        if let Some(key) = self.sessions.find(id).filter(|&key| self.sessions[key].epoch < epoch) {
            self.end_session(key, SessionEnd::Moved);
        }
        self.cluster().hints.remove(&id);
        // Only a message to this replica alone starts the numbering that shows a later one lost.
        if self.cluster().searches.contains_key(&Subject::Session(id)) {
            let who = Message::Who { session: id.to_string(), recorded: false };
            self.send_message(Some(holder), who, &[]);
        }
    }

    fn relay_waiters(&mut self, subject: Subject, node: u64) {
        for (exchange, waiting) in self.end_search(subject) {
            self.relay(exchange, waiting, node);
        }
    }

    fn give_up_search(&mut self, subject: Subject, refusal: &Refusal) {
        for (exchange, waiting) in self.end_search(subject) {
            self.refuse(exchange, waiting.admitted.refuse(refusal.clone()));
        }
    }

    /// The entry stays while the store owes it an answer, so that no second claim starts.
    fn end_search(&mut self, subject: Subject) -> Vec<(Exchange, Box<Waiting>)> {
        let cluster = self.cluster();
        let waiters = cluster.searches.remove(&subject).unwrap_or_default().waiters;
        if let Subject::Session(id) = subject
            && cluster
                .operations
                .values()
                .any(|(of, it)| *of == id && !matches!(it, Operation::Chore(..)))
        {
            cluster.searches.insert(subject, Search { waiters: Vec::new(), awaits_store: true });
        }
        let take = |exchange: Exchange| match &mut self.exchanges.get_mut(exchange)?.phase {
            Phase::Waiting(waiting) => Some((exchange, waiting.take()?)),
            _ => None,
        };
        waiters.into_iter().filter_map(take).collect()
    }
}
