//! What a session's holder owes the others: a record from its start, and a handover at shutdown.

use core::time::Duration;

use super::Replica;
use super::format::{NOBODY, write_record};
use super::records::{PATIENCE, Write};
use crate::event::SessionEnd;
use crate::ids::{Exchange, SessionId};
use crate::local::{Life, Local, Opening};

/// At shutdown, how long a session with running calls stays. After that they finish without it.
const STAY: Duration = Duration::from_secs(2);

impl Replica {
    /// Holds the answer to `initialize` until every replica can find the session.
    pub(super) fn open_session(&mut self, local: &mut Local, exchange: Exchange, opening: Opening) {
        if let Err(refusal) = self.peers.backend.check(local.now()) {
            return local.refuse(exchange, opening.refuse(refusal));
        }
        if let Some(welcome) = local.open_session(exchange, opening) {
            local.set_deadline(exchange, Some(local.now().after(PATIENCE)));
            self.records.queue(welcome.session(), Write::Save);
            self.welcomes.insert(exchange, welcome);
        }
    }

    pub(super) fn welcome(&mut self, local: &mut Local, id: SessionId) {
        if let Some((exchange, welcome)) = self.welcomes.take(id) {
            local.welcome(exchange, welcome);
        }
    }

    /// Ends the sessions whose first record cannot be written.
    pub(super) fn refuse_welcomes(&mut self, local: &mut Local) {
        while let Err(refusal) = self.peers.backend.check(local.now())
            && let Some(id) = self.welcomes.first()
        {
            if let Some((exchange, _)) = self.welcomes.take(id) {
                local.refuse(exchange, refusal);
            }
            if let Some(key) = local.sessions().find(id) {
                local.end_session(key, SessionEnd::Closed);
            }
        }
    }

    /// Takes the outcome of a write for a session that had `epoch`.
    pub(super) fn written(
        &mut self,
        local: &mut Local,
        id: SessionId,
        write: &Write,
        epoch: Option<u32>,
        done: bool,
    ) {
        self.welcome(local, id);
        // Another replica took this one for dead, and has the session now.
        if !done
            && matches!(write, Write::Save)
            && let Some(key) = local.sessions().find(id)
            && Some(local.sessions()[key].epoch()) == epoch
        {
            local.end_session(key, SessionEnd::Moved);
        }
    }

    /// During a shutdown, lets go of each session as soon as it can.
    pub(super) fn hand_over(&mut self, local: &mut Local) {
        let time_is_up = match local.life() {
            _ if !self.peers.backend.is_up() => return,
            Life::Serving => return,
            Life::Draining { since, until } => local.now().has_reached(until.min(since + STAY)),
            Life::Stopped => true,
        };
        for key in local.sessions().all() {
            let session = &local.sessions()[key];
            if time_is_up || session.streams().is_empty() {
                self.records.queue(session.id(), Write::Release(write_record(NOBODY, session)));
                local.end_session(key, SessionEnd::Moved);
            }
        }
    }
}
