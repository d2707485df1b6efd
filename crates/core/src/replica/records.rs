//! Keeps the store's records in step with the sessions held here.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::ToString;
use core::mem;
use core::time::Duration;

use bytes::Bytes;

use super::backend::Backend;
use super::format::{record_prefix, write_record};
use crate::cluster::{Command, Ticket};
use crate::config::Limits;
use crate::ids::SessionId;
use crate::local::Local;
use crate::session::Session;
use crate::time::Instant;

/// The longest that a request waits for a session or for the store.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// Commands for the store that may be unanswered at once, so that a search never queues for long.
const WINDOW: usize = 256;

#[derive(Default)]
pub(super) struct Records {
    /// A later write for a session replaces an earlier one.
    queued: BTreeMap<SessionId, Write>,
    unanswered: BTreeMap<Ticket, (SessionId, StoreOperation)>,
    tickets: u64,
    next_refresh: Option<Instant>,
    /// Whether records that the store may have lost are still being written.
    is_restoring: bool,
}

/// What is to become of a session's record. Each can safely be done twice.
pub(super) enum Write {
    Save,
    /// Write this record, which lets any replica take the session.
    Release(Bytes),
    Delete,
}

/// A command that the store has not answered.
pub(super) enum StoreOperation {
    /// With the epoch that the session had, if it is held here.
    Write(Write, Option<u32>),
    Read,
    Claim(Box<Session>),
}

impl Records {
    pub(super) fn is_busy(&self) -> bool {
        !self.queued.is_empty() || !self.unanswered.is_empty()
    }

    pub(super) fn can_start_write(&self) -> bool {
        !self.queued.is_empty() && self.unanswered.len() < WINDOW
    }

    pub(super) fn has_queued(&self, id: SessionId) -> bool {
        self.queued.contains_key(&id)
    }

    pub(super) fn is_deleting(&self, id: SessionId) -> bool {
        matches!(self.queued.get(&id), Some(Write::Delete))
            || self
                .unanswered_for(id)
                .any(|it| matches!(it, StoreOperation::Write(Write::Delete, _)))
    }

    pub(super) fn is_reading_or_claiming(&self, id: SessionId) -> bool {
        self.unanswered_for(id).any(|it| !matches!(it, StoreOperation::Write(..)))
    }

    fn unanswered_for(&self, id: SessionId) -> impl Iterator<Item = &StoreOperation> {
        self.unanswered.values().filter(move |(of, _)| *of == id).map(|(_, operation)| operation)
    }

    pub(super) fn queue(&mut self, id: SessionId, write: Write) {
        self.queued.insert(id, write);
    }

    /// While too many writes wait, the record is left to expire instead.
    pub(super) fn queue_delete(&mut self, id: SessionId, limits: &Limits) {
        if self.queued.len() < limits.sessions.saturating_mul(2) {
            self.queue(id, Write::Delete);
        }
    }

    /// Writes every record again: the store may have lost them, or given some to others.
    pub(super) fn restore(&mut self, local: &Local) {
        self.save_all(local);
        self.is_restoring = !self.queued.is_empty();
    }

    /// Whether the writes since the last `restore` are still under way.
    pub(super) fn poll_restoring(&mut self) -> bool {
        self.is_restoring &= self.is_busy();
        self.is_restoring
    }

    /// Writes every record again, well before it would expire.
    pub(super) fn refresh(&mut self, local: &Local) {
        if self.next_refresh.is_some_and(|at| local.now().has_reached(at)) {
            self.save_all(local);
            self.is_restoring = false;
        }
    }

    fn save_all(&mut self, local: &Local) {
        for key in local.sessions().all() {
            self.queue(local.sessions()[key].id(), Write::Save);
        }
        self.next_refresh = Some(local.now().after(refresh_interval(local.limits())));
    }

    pub(super) fn start_write(&mut self, local: &Local, backend: &mut Backend) {
        let Some((id, write)) = self.queued.pop_first() else {
            return;
        };
        let session = local.sessions().find(id).map(|key| &local.sessions()[key]);
        let value = match (&write, session) {
            (Write::Save, Some(session)) => Some(write_record(local.node(), session)),
            (Write::Save, None) => return,
            (Write::Release(record), _) => Some(record.clone()),
            (Write::Delete, _) => None,
        };
        backend.push(Command::Swap {
            ticket: self.start(id, StoreOperation::Write(write, session.map(Session::epoch))),
            key: id.to_string(),
            prefix: record_prefix(local.node()),
            or_absent: true,
            value,
            time_to_live: lifetime(local.limits()),
        });
    }

    pub(super) fn start_read(&mut self, backend: &mut Backend, id: SessionId) {
        backend.push(Command::Read {
            ticket: self.start(id, StoreOperation::Read),
            key: id.to_string(),
        });
    }

    /// Takes `session` for this replica, if its record is still `record`.
    pub(super) fn start_claim(
        &mut self,
        local: &Local,
        backend: &mut Backend,
        session: Session,
        record: Bytes,
    ) {
        let id = session.id();
        let value = Some(write_record(local.node(), &session));
        self.queued.remove(&id);
        backend.push(Command::Swap {
            ticket: self.start(id, StoreOperation::Claim(Box::new(session))),
            key: id.to_string(),
            prefix: record,
            or_absent: false,
            value,
            time_to_live: lifetime(local.limits()),
        });
    }

    fn start(&mut self, id: SessionId, operation: StoreOperation) -> Ticket {
        self.tickets += 1;
        self.unanswered.insert(Ticket(self.tickets), (id, operation));
        Ticket(self.tickets)
    }

    pub(super) fn finish(&mut self, ticket: Ticket) -> Option<(SessionId, StoreOperation)> {
        self.unanswered.remove(&ticket)
    }

    /// No answer will come. Writes are queued again, and searches start again by themselves.
    pub(super) fn abandon(&mut self) {
        for (id, operation) in mem::take(&mut self.unanswered).into_values().rev() {
            if let StoreOperation::Write(write, _) = operation {
                self.queued.entry(id).or_insert(write);
            }
        }
    }
}

fn refresh_interval(limits: &Limits) -> Duration {
    limits.session_idle_time / 4
}

/// A record outlives a session that was last used just before its holder crashed.
fn lifetime(limits: &Limits) -> Duration {
    limits.session_idle_time.saturating_add(refresh_interval(limits)).saturating_add(PATIENCE)
}
