//! Keeps the store's records in step with the sessions held here.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::ToString;
use core::mem;
use core::time::Duration;

use bytes::Bytes;

use super::backend::Backend;
use super::canary::{Canary, Outcome};
use super::others::SILENCE;
use super::store::{StoreClient, Swap};
use super::stored::{MARKER, Stored, record_prefix, write_record};
use crate::cluster::Ticket;
use crate::config::Limits;
use crate::ids::SessionId;
use crate::local::Context;
use crate::session::Session;
use crate::time::{Instant, Now};

/// The longest that a request waits for a session or for the store.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// Commands for the store that may be unanswered at once, so that a search never queues for long.
const WINDOW: usize = 256;

#[derive(Default)]
pub(super) struct Records {
    /// The writes to send. A later one for a session replaces an earlier one, here and in
    /// `refused`.
    queued: BTreeMap<SessionId, Write>,
    /// The writes that the store has refused, which wait to be tried again.
    refused: BTreeMap<SessionId, Write>,
    /// Whether a write has been refused since the last retry.
    is_refusing: bool,
    /// Whether a write has been refused since the last refresh.
    has_refused: bool,
    store: StoreClient<(SessionId, StoreOperation), WINDOW>,
    canary: Canary,
    /// The canary's regular write, until the store has answered it. No search waits for this one.
    routine: Option<Ticket>,
    next_refresh: Option<Instant>,
    /// Whether records that the store may have lost are still being written.
    is_restoring: bool,
    /// By when every other replica will have noticed that the store last lost records.
    noticed_by: Instant,
    /// The sessions whose record may still say that they are nobody's.
    unsaved_logins: BTreeSet<SessionId>,
}

/// What is to become of a session's record. Each can safely be done twice.
pub(super) enum Write {
    Save,
    /// Write a record that lets any replica take the session. `smaller` is for a store that is full.
    Release {
        record: Bytes,
        smaller: Option<Bytes>,
    },
    /// Delete the record, unless another replica has taken the session.
    Expire,
    /// Delete the record. If another replica has taken the session, `Mark` follows.
    Delete,
    /// Put [`MARKER`] in the record's place, whoever has the session.
    Mark,
}

/// A command that the store has not answered.
pub(super) enum StoreOperation {
    /// A write, with the epoch that its session had if that is held here.
    Write(Write, Option<u32>),
    Read,
    /// A look at the canary, after the record was not found.
    Confirm,
    Claim(Box<Stored>),
}

impl Records {
    pub(super) fn is_busy(&self) -> bool {
        !self.queued.is_empty() || self.store.unanswered().next().is_some()
    }

    pub(super) fn bytes(&self) -> usize {
        self.store.bytes()
    }

    pub(super) fn can_start_write(&self) -> bool {
        !self.queued.is_empty() && self.store.has_room()
    }

    pub(super) fn has_queued(&self, id: SessionId) -> bool {
        self.queued.contains_key(&id)
    }

    pub(super) fn await_login(&mut self, id: SessionId) {
        self.unsaved_logins.insert(id);
    }

    pub(super) fn awaits_login(&self, id: SessionId) -> bool {
        self.unsaved_logins.contains(&id)
    }

    /// Stops waiting for the record of a login, and says whether the session was waiting.
    pub(super) fn end_login(&mut self, id: SessionId) -> bool {
        self.unsaved_logins.remove(&id)
    }

    pub(super) fn is_deleting(&self, id: SessionId) -> bool {
        let sent = self.unanswered_for(id).filter_map(|operation| match operation {
            StoreOperation::Write(write, _) => Some(write),
            _ => None,
        });
        let mut all = sent.chain(self.queued.get(&id)).chain(self.refused.get(&id));
        all.any(|write| matches!(write, Write::Expire | Write::Delete | Write::Mark))
    }

    pub(super) fn is_reading_or_claiming(&self, id: SessionId) -> bool {
        self.unanswered_for(id).any(|it| !matches!(it, StoreOperation::Write(..)))
    }

    fn unanswered_for(&self, id: SessionId) -> impl Iterator<Item = &StoreOperation> {
        self.store.unanswered().filter(move |(of, _)| *of == id).map(|(_, operation)| operation)
    }

    pub(super) fn queue(&mut self, id: SessionId, write: Write) {
        self.refused.remove(&id);
        self.queued.insert(id, write);
    }

    /// Queues the last write of a session. While too many wait, its record is left to expire
    /// instead.
    pub(super) fn queue_end(&mut self, id: SessionId, write: Write, limits: &Limits) {
        if self.queued.len() + self.refused.len() < limits.sessions.saturating_mul(2) {
            self.queue(id, write);
        }
    }

    /// Keeps a write that the store has refused, unless a later one has taken its place.
    pub(super) fn keep_refused(&mut self, id: SessionId, write: Write) {
        let is_later = |it: &StoreOperation| {
            matches!(it, StoreOperation::Write(..) | StoreOperation::Claim(_))
        };
        if self.has_queued(id) || self.unanswered_for(id).any(is_later) {
            return;
        }
        if let Write::Release { smaller: Some(record), .. } = write {
            return self.queue(id, Write::Release { record, smaller: None });
        }
        self.is_refusing = true;
        self.has_refused = true;
        self.refused.insert(id, write);
    }

    /// Queues a few of the refused writes again, or all if the last few have gone through.
    pub(super) fn retry_refused(&mut self) {
        let most = if mem::take(&mut self.is_refusing) { WINDOW } else { usize::MAX };
        self.queued.extend(core::iter::from_fn(|| self.refused.pop_first()).take(most));
    }

    /// Writes every record again: the store may have lost them, or given some to others.
    pub(super) fn restore(&mut self, local: &Context) {
        self.save_all(local);
        self.is_restoring = !self.queued.is_empty();
        self.noticed_by = local.now().after(SILENCE);
    }

    /// Whether the store may have lost records of a replica that does not know of it yet.
    pub(super) fn may_have_unnoticed_loss(&self, now: Now) -> bool {
        !now.has_reached(self.noticed_by)
    }

    /// Whether the writes since the last `restore` are still under way.
    pub(super) fn poll_restoring(&mut self) -> bool {
        self.is_restoring &=
            self.is_busy() || self.refused.values().any(|write| matches!(write, Write::Save));
        self.is_restoring
    }

    /// Writes every record again, well before it would expire.
    pub(super) fn refresh(&mut self, local: &Context) {
        if self.next_refresh.is_some_and(|at| local.now().has_reached(at)) {
            // A busy replica always has writes under way, so a refresh ends its restoring too.
            self.is_restoring &= mem::take(&mut self.has_refused);
            self.save_all(local);
        }
    }

    fn save_all(&mut self, local: &Context) {
        for key in local.sessions().all() {
            self.queue(local.sessions()[key].id(), Write::Save);
        }
        self.next_refresh = Some(local.now().after(refresh_interval(local.limits())));
    }

    pub(super) fn start_write(&mut self, local: &Context, backend: &mut Backend) {
        let Some((id, write)) = self.queued.pop_first() else {
            return;
        };
        let session = local.sessions().find(id).map(|key| &local.sessions()[key]);
        let ours = record_prefix(local.node());
        let (prefix, value) = match (&write, session) {
            (Write::Save, Some(session)) if !session.is_bound() => {
                (ours, Some(write_record(local, local.node(), session, &[])))
            }
            (Write::Save, _) => return,
            (Write::Release { record, .. }, _) => (ours, Some(record.clone())),
            (Write::Expire | Write::Delete, _) => (ours, None),
            (Write::Mark, _) => (Bytes::new(), Some(MARKER)),
        };
        let swap = Swap {
            key: id.to_string(),
            prefix,
            or_absent: true,
            value,
            time_to_live: lifetime(local.limits()),
        };
        self.store.swap(
            backend,
            swap,
            (id, StoreOperation::Write(write, session.map(Session::epoch))),
        );
    }

    pub(super) fn start_read(&mut self, backend: &mut Backend, id: SessionId) {
        self.store.read(backend, id.to_string(), (id, StoreOperation::Read));
    }

    /// Takes a session for this replica, if its record is still `record`.
    pub(super) fn start_claim(
        &mut self,
        local: &Context,
        backend: &mut Backend,
        stored: Stored,
        record: Bytes,
    ) {
        let id = stored.session.id();
        let value = Some(write_record(local, local.node(), &stored.session, &[]));
        self.queued.remove(&id);
        self.refused.remove(&id);
        let swap = Swap {
            key: id.to_string(),
            prefix: record,
            or_absent: false,
            value,
            time_to_live: lifetime(local.limits()),
        };
        self.store.swap(backend, swap, (id, StoreOperation::Claim(Box::new(stored))));
    }

    /// Writes the canary, unless that is under way.
    pub(super) fn start_routine(&mut self, local: &Context, backend: &mut Backend) {
        if self.routine.is_none() {
            self.routine = Some(self.canary.swap(local.node()).send(backend));
        }
    }

    /// Asks whether the store has been emptied. False if the canary could not tell yet.
    pub(super) fn start_confirm(
        &mut self,
        local: &Context,
        backend: &mut Backend,
        id: SessionId,
    ) -> bool {
        if self.canary == Canary::Unwritten {
            return false;
        }
        self.store.swap(backend, self.canary.swap(local.node()), (id, StoreOperation::Confirm));
        true
    }

    /// Says whether this outcome shows that the store may have been emptied. [`Self::finish`] follows.
    pub(super) fn shows_loss(&mut self, ticket: Ticket, outcome: Outcome) -> bool {
        let is_routine = self.routine.take_if(|routine| *routine == ticket).is_some();
        let is_confirm = matches!(self.store.get(ticket), Some((_, StoreOperation::Confirm)));
        let is_loss = (is_routine || is_confirm) && self.canary.apply(outcome);
        if is_loss {
            // A write that is under way expects the lost canary, so a new one must be allowed.
            self.routine = None;
        }
        is_loss
    }

    pub(super) fn finish(&mut self, ticket: Ticket) -> Option<(SessionId, StoreOperation)> {
        self.store.finish(ticket)
    }

    /// Gives up on the store's answers. Writes are queued again, and searches restart by
    /// themselves.
    pub(super) fn abandon(&mut self) {
        self.canary = Canary::default();
        self.routine = None;
        for (id, operation) in self.store.abandon().rev() {
            if let StoreOperation::Write(write, _) = operation {
                self.queued.entry(id).or_insert(write);
            }
        }
    }
}

fn refresh_interval(limits: &Limits) -> Duration {
    limits.session_idle_time / 4
}

/// How long a record lasts. It must outlive a session that was used just before its home crashed.
fn lifetime(limits: &Limits) -> Duration {
    limits.session_idle_time.saturating_add(refresh_interval(limits)).saturating_add(PATIENCE)
}
