//! Keeps the store's records in step with the sessions held here.

use alloc::string::ToString;
use core::time::Duration;

use bytes::Bytes;

use super::format::{NOBODY, record_prefix, write_record};
use super::{Cluster, PATIENCE};
use crate::cluster::{Command, Ticket};
use crate::http::{Frame, Response};
use crate::session::{Session, SessionId, SessionKey};
use crate::transport::exchange::Phase;
use crate::transport::{Exchange, Life, SessionEnd, Transport};

/// Commands for the store that may be unanswered at once, so that a search never queues for long.
const WINDOW: usize = 256;
/// At shutdown, how long a session with running calls stays. After that they finish without it.
const STAY: Duration = Duration::from_secs(2);

/// What a session's record is still to have done to it. A later chore replaces an earlier one.
#[derive(Debug)]
pub(super) enum Chore {
    Save,
    /// Write this record, which lets any replica take the session.
    Release(Bytes),
    Delete,
}

/// A command that the store has not answered.
#[derive(Debug)]
pub(super) enum Operation {
    /// With the epoch that the session had, if it is held here.
    Chore(Chore, Option<u32>),
    Read,
    Claim(alloc::boxed::Box<Session>),
}

impl Cluster {
    pub(super) fn has_chore(&self) -> bool {
        !self.chores.is_empty() && self.operations.len() < WINDOW
    }

    pub(super) fn is_deleting(&self, id: SessionId) -> bool {
        matches!(self.chores.get(&id), Some(Chore::Delete))
            || self
                .operations
                .values()
                .any(|it| matches!(it, (of, Operation::Chore(Chore::Delete, _)) if *of == id))
    }

    pub(super) fn start(
        &mut self,
        id: SessionId,
        operation: Operation,
        command: impl FnOnce(Ticket) -> Command,
    ) {
        self.tickets += 1;
        self.operations.insert(Ticket(self.tickets), (id, operation));
        self.commands.push_back(command(Ticket(self.tickets)));
    }
}

impl Transport {
    /// The session's terms are new or have changed.
    pub(in crate::transport) fn save(&mut self, session: SessionKey) {
        if let Some(cluster) = &mut self.cluster {
            cluster.chores.insert(self.sessions[session].id, Chore::Save);
        }
    }

    pub(in crate::transport) fn unsave(&mut self, id: SessionId, reason: SessionEnd) {
        let Some(cluster) = self.cluster.as_mut().filter(|_| reason != SessionEnd::Moved) else {
            return;
        };
        // Past this, a record is left to expire.
        if cluster.chores.len() < self.config.0.limits.sessions.saturating_mul(2) {
            cluster.chores.insert(id, Chore::Delete);
        }
        self.welcome(id);
    }

    /// Holds the answer to `initialize` until every replica can find the session.
    pub(in crate::transport) fn await_record(
        &mut self,
        session: SessionKey,
        exchange: Exchange,
        response: Response,
        frame: Option<Frame>,
    ) {
        let id = self.sessions[session].id;
        self.set_phase(exchange, Phase::Waiting(None));
        self.set_deadline(exchange, Some(self.now.after(PATIENCE)));
        self.cluster().welcomes.insert(id, (exchange, response, frame));
        self.save(session);
    }

    pub(super) fn refuse_welcomes(&mut self) {
        while let Err(refusal) = self.check_backend()
            && let Some((id, (exchange, ..))) = self.cluster().welcomes.pop_first()
        {
            self.refuse_waiting(exchange, refusal);
            self.sessions
                .find(id)
                .into_iter()
                .for_each(|key| self.end_session(key, SessionEnd::Closed));
        }
    }

    fn welcome(&mut self, id: SessionId) {
        if let Some((exchange, response, frame)) = self.cluster().welcomes.remove(&id)
            && let Some(state) = self.exchanges.get_mut(exchange)
            && matches!(state.phase, Phase::Waiting(_))
        {
            state.frame = frame;
            self.reply(exchange, response);
        }
    }

    /// Writes every record again: the store may have lost them, or given some to others.
    pub(super) fn save_all(&mut self) {
        for session in self.sessions.all() {
            self.save(session);
        }
        let next = self.now.after(self.refresh_interval());
        let cluster = self.cluster();
        (cluster.next_refresh, cluster.is_restoring) = (Some(next), !cluster.chores.is_empty());
    }

    pub(super) fn refresh_records(&mut self) {
        if self.cluster.as_ref().is_some_and(|cluster| self.has_passed(cluster.next_refresh)) {
            self.save_all();
            self.cluster().is_restoring = false;
        }
    }

    fn refresh_interval(&self) -> Duration {
        self.limits().session_idle_time / 4
    }

    /// A record outlives a session that was last used just before its holder crashed.
    pub(super) fn record_lifetime(&self) -> Duration {
        self.limits()
            .session_idle_time
            .saturating_add(self.refresh_interval())
            .saturating_add(PATIENCE)
    }

    /// During a shutdown, lets go of each session as soon as it can.
    pub(in crate::transport) fn hand_over(&mut self) {
        let is_up =
            self.cluster.as_ref().is_some_and(|cluster| cluster.backend == super::Backend::Up);
        let time_is_up = match self.life {
            _ if !is_up => return,
            Life::Serving => return,
            Life::Draining { since, until } => self.has_passed(Some(until.min(since + STAY))),
            Life::Stopped => true,
        };
        for key in self.sessions.all() {
            let session = &self.sessions[key];
            if time_is_up || session.streams.is_empty() {
                let (id, record) = (session.id, write_record(NOBODY, session));
                self.end_session(key, SessionEnd::Moved);
                self.cluster().chores.insert(id, Chore::Release(record));
            }
        }
    }

    pub(super) fn do_chore(&mut self) {
        let Some((id, chore)) = self.cluster().chores.pop_first() else {
            return;
        };
        let session = self.sessions.find(id).map(|key| &self.sessions[key]);
        let value = match (&chore, session) {
            (Chore::Save, Some(session)) => Some(write_record(self.node(), session)),
            (Chore::Save, None) => return,
            (Chore::Release(record), _) => Some(record.clone()),
            (Chore::Delete, _) => None,
        };
        let operation = Operation::Chore(chore, session.map(|session| session.epoch));
        let (key, prefix, time_to_live) =
            (id.to_string(), record_prefix(self.node()), self.record_lifetime());
        self.cluster().start(id, operation, |ticket| Command::Swap {
            ticket,
            key,
            prefix,
            or_absent: true,
            value,
            time_to_live,
        });
    }

    pub(super) fn record_read(&mut self, ticket: Ticket, value: Option<Bytes>) {
        if let Some((id, Operation::Read)) = self.cluster().operations.remove(&ticket) {
            self.consider_record(id, value);
        }
    }

    pub(super) fn record_swapped(&mut self, ticket: Ticket, done: bool) {
        match self.cluster().operations.remove(&ticket) {
            Some((id, Operation::Claim(session))) => self.claimed(id, done.then_some(*session)),
            Some((id, Operation::Chore(chore, epoch))) => {
                self.welcome(id);
                // Another replica took this one for dead, and has the session now.
                if let (false, Chore::Save, Some(key)) = (done, chore, self.sessions.find(id))
                    && Some(self.sessions[key].epoch) == epoch
                {
                    self.end_session(key, SessionEnd::Moved);
                }
            }
            Some((_, Operation::Read)) | None => {}
        }
    }

    /// Each chore can safely be done twice, and searches start again by themselves.
    pub(super) fn abandon_operations(&mut self) {
        let cluster = self.cluster();
        for (id, operation) in core::mem::take(&mut cluster.operations).into_values().rev() {
            if let Operation::Chore(chore, _) = operation {
                cluster.chores.entry(id).or_insert(chore);
            }
        }
        cluster.searches.values_mut().for_each(|search| search.awaits_store = false);
    }
}
