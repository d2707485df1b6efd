//! The tasks extension: calls that have left their streams, and whose outcomes are kept.
//!
//! A task runs where it began, at its home. With replicas it also has a record, from which the
//! others answer once the home is gone.
//!
//! `Held` and `Records` own the state, with `Holders` and `Lookups`. `Tasks` ties them together in
//! `life`, `requests`, `subscribers` and `stored`. The formats of results and records are in `state`.

mod held;
mod holders;
mod life;
mod lookups;
mod records;
mod requests;
mod state;
mod stored;
mod subscribers;

use alloc::collections::BTreeMap;
use core::mem;

use self::held::Held;
use self::life::Candidate;
use self::records::Records;
use self::requests::Listen;
pub(crate) use self::stored::{CheckedRecord, UncheckedRecord};
use self::subscribers::Watch;
use crate::event::Event;
use crate::ids::{CallId, TaskId};
use crate::local::{Context, Life, Local, TaskNotice, TaskPort};
use crate::replica::Replica;
use crate::time::{Instant, Timers, earliest};

#[derive(Default)]
pub(crate) struct Tasks {
    held: Held,
    records: Records,
    /// Calls that may yet become tasks.
    candidates: BTreeMap<CallId, Candidate>,
    delays: Timers<CallId>,
    /// Subscriptions that wait for the records of the tasks that they name.
    listens: BTreeMap<CallId, Listen>,
    /// The tasks of other replicas that have subscribers here.
    watches: BTreeMap<TaskId, Watch>,
    next_poll: Option<Instant>,
    /// Whether the application has been told what the end of a shutdown has lost.
    has_reported_losses: bool,
}

impl Tasks {
    pub(crate) fn take_notice(&mut self, local: &mut TaskPort<'_>, notice: TaskNotice) {
        match notice {
            TaskNotice::Request(call) => self.serve(local, call),
            TaskNotice::Listen(call, filter) => self.listen(local, call, filter),
            TaskNotice::Subscribed(id, filter) => self.subscribed(local, id, &filter),
            TaskNotice::Room(id) => self.feed(local, id),
            TaskNotice::TimeLimit(call, allowed) => self.set_time_limit(local, call, allowed),
            TaskNotice::Progress(call, message) => self.progress(local, call, &message),
            TaskNotice::Asked(call, asked, response) => self.ask(local, call, &asked, response),
            TaskNotice::Ended(call, response) => self.ended(local, call, response),
        }
    }

    /// Acts on one deadline, and says whether one had passed. If none has, it gives the store its
    /// commands. The caller has taken all notices, so that this never meets a call that has ended.
    pub(crate) fn advance(
        &mut self,
        local: &mut TaskPort<'_>,
        replica: Option<&mut Replica>,
    ) -> bool {
        let now = local.now().instant();
        if let Some(call) = self.delays.pop_due(now) {
            self.delay_passed(local, replica.as_deref(), call);
            return true;
        }
        if let Some(id) = self.held.pop_due(now) {
            self.time_out(local, id);
            return true;
        }
        if let Some(id) = self.held.find_surplus(local) {
            self.evict(local, id);
            return true;
        }
        let mut is_storing = false;
        if let Some(replica) = replica {
            self.poll_watched(local);
            self.drive_store(local, replica);
            is_storing = replica.backend().is_up() && self.is_writing();
        }
        if local.life() == Life::Stopped && !is_storing {
            self.report_losses(local);
        }
        false
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        earliest([self.delays.next_deadline(), self.held.next_deadline(), self.next_poll])
    }

    pub(crate) fn len(&self) -> usize {
        self.held.len()
    }

    pub(crate) fn is_writing(&self) -> bool {
        self.records.is_writing()
    }

    /// The bytes of the records that are on their way to the store.
    pub(crate) fn bytes_for_backend(&self) -> usize {
        self.records.store.bytes()
    }

    /// Whether a shutdown has time left, and must wait for an outcome to be fetched or stored.
    pub(crate) fn holds_up_shutdown(&self, local: &Context) -> bool {
        matches!(local.life(), Life::Draining { .. }) && self.held.at_risk() > 0
    }

    fn report_losses(&mut self, local: &mut TaskPort<'_>) {
        let tasks = self.held.at_risk();
        if !mem::replace(&mut self.has_reported_losses, true) && tasks > 0 {
            local.emit(Event::TasksLost { tasks });
        }
    }

    pub(crate) fn audit(&self, local: &Local) {
        self.held.audit(local);
        let mut calls = self.candidates.keys().chain(self.listens.keys());
        assert!(calls.all(|&call| local.has_call(call)));
    }
}
