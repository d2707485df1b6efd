//! Keeps the records of the tasks held here, and reads those of other replicas.
//!
//! Every write expects a record that still runs. So the first final state stays, whoever writes it.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::iter;
use core::time::Duration;

use bytes::Bytes;

use super::Tasks;
use super::held::Task;
use super::lookups::Asker;
use super::records::Operation;
use super::state::{State, prefix};
use crate::auth::Principal;
use crate::cluster::{Report, Ticket};
use crate::event::CancelReason;
use crate::ids::{CallId, TaskId};
use crate::local::TaskPort;
use crate::replica::{Replica, Swap};
use crate::rpc::Error;

/// The wait before a write that has failed is tried again.
const RETRY: Duration = Duration::from_secs(1);

/// A task's record as the store has given it. Its command counts as unanswered until it has been read.
pub(crate) struct UncheckedRecord {
    ticket: Ticket,
    id: TaskId,
    pub(crate) bytes: Bytes,
}

/// The state in a record, unless its format is unknown.
pub(crate) struct CheckedRecord(Ticket, Option<State>);

impl UncheckedRecord {
    pub(crate) fn check(self) -> CheckedRecord {
        CheckedRecord(self.ticket, State::read(self.id, &self.bytes))
    }
}

impl Tasks {
    /// Has the task's record written, or deleted if the task is gone. Without a store, that is as
    /// good as done.
    pub(super) fn save(&mut self, local: &mut TaskPort<'_>, id: TaskId) {
        if self.held.get(id).is_some_and(|task| task.is_quiet) {
            return;
        }
        if !local.settings().is_replicated() {
            return self.written(local, id, true);
        }
        self.held.update(local, id, |_, task| task.write_at = None);
        self.queue_write(id);
    }

    fn queue_write(&mut self, id: TaskId) {
        self.records.queue_write(id, self.held.get(id).map_or(0, |task| task.latest().len()));
    }

    pub(super) fn look_up(&mut self, local: &mut TaskPort<'_>, id: TaskId, call: CallId) {
        let Some(request) = local.request_of(call) else {
            return;
        };
        let asker = if local.config().has_principals() {
            Asker::Principal(Principal::owner(request.principal()))
        } else {
            Asker::Request(call)
        };
        self.records.lookups.admit(call, asker);
        self.records.lookups.push(id, Some(call));
    }

    pub(super) fn drive_store(&mut self, local: &mut TaskPort<'_>, replica: &mut Replica) {
        if replica.backend().is_up() {
            return self.send_commands(local, replica);
        }
        if replica.backend().check(local.now()).is_err() {
            for id in self.records.take_writes() {
                self.write_failed(local, id);
            }
        }
        if let Err(refusal) = replica.backend().check_for_poll(local.now()) {
            for (call, id) in iter::from_fn(|| self.records.lookups.pop()).collect::<Vec<_>>() {
                self.lookup_failed(local, id, call, &refusal.to_string());
            }
        }
    }

    fn send_commands(&mut self, local: &mut TaskPort<'_>, replica: &mut Replica) {
        if core::mem::replace(&mut self.records.losses, replica.losses()) != replica.losses() {
            for id in self.held.ids().collect::<Vec<TaskId>>() {
                self.save(local, id);
            }
        }
        while let Some(id) = self.records.next_write(local.takes_output(usize::MAX)) {
            let delete = || (deletion(id), Operation::Write { is_final: false });
            let (swap, operation) = self.prepare_write(local, id).unwrap_or_else(delete);
            self.records.store.swap(replica.backend_mut(), swap, (id, operation));
        }
        // Writes go first, so that a lookup sees the small ones that were queued before it.
        while let Some((call, id)) = self.records.next_lookup(local.node()) {
            self.records.store.read(replica.backend_mut(), key(id), (id, Operation::Read(call)));
        }
    }

    /// The record of a task that runs is renewed, so that it outlives a crash by no more than a
    /// result would.
    fn prepare_write(&mut self, local: &mut TaskPort<'_>, id: TaskId) -> Option<(Swap, Operation)> {
        let (now, kept) = (local.now(), local.limits().task_result_time);
        let renewal = (kept / 4).max(RETRY);
        self.held.update(local, id, |_, task| {
            let is_final = task.latest().is_final();
            task.write_at = (!is_final).then(|| now.after(renewal));
            let left = task.expires_at.map(|at| at.saturating_duration_since(now.instant()));
            let time_to_live = left.unwrap_or(kept.saturating_add(renewal));
            (swap(id, task.latest().write(id), time_to_live), Operation::Write { is_final })
        })
    }

    /// Takes what the backend has to tell. It ignores the answers that are not for tasks, and
    /// gives a record back, for [`Self::take_record`].
    pub(crate) fn take_report(
        &mut self,
        local: &mut TaskPort<'_>,
        report: &Report,
    ) -> Option<UncheckedRecord> {
        if let &Report::Read { ticket, value: Some(ref bytes) } = report
            && let Some(&(id, Operation::Read(_))) = self.records.store.get(ticket)
        {
            return Some(UncheckedRecord { ticket, id, bytes: bytes.clone() });
        }
        self.take_other_report(local, report);
        None
    }

    fn take_other_report(&mut self, local: &mut TaskPort<'_>, report: &Report) {
        let ticket = match *report {
            Report::Read { ticket, .. }
            | Report::Swapped { ticket, .. }
            | Report::Refused { ticket } => ticket,
            Report::Disconnected => return self.abandon(),
            Report::Connected | Report::Message(_) => return,
        };
        let Some((id, operation)) = self.records.store.finish(ticket) else {
            return;
        };
        match (operation, report) {
            (Operation::Write { is_final }, Report::Swapped { done: true, .. }) => {
                self.written(local, id, is_final)
            }
            (Operation::Write { .. }, Report::Swapped { .. }) => self.overruled(id),
            (Operation::Write { .. }, _) => self.write_failed(local, id),
            (Operation::Read(call), Report::Read { .. }) => self.found(local, id, call, None),
            (Operation::Fail(call, failed), Report::Swapped { done: true, .. }) => {
                self.found(local, id, call, Some(failed))
            }
            (Operation::Fail(call, _), Report::Swapped { .. }) => {
                self.records.lookups.push(id, call)
            }
            (Operation::Read(call) | Operation::Fail(call, _), _) => {
                let why = "the backend that joins the server's replicas would not keep the task; it may be full";
                self.lookup_failed(local, id, call, why);
            }
        }
    }

    /// No answer will come, so all is queued again.
    fn abandon(&mut self) {
        for (id, operation) in self.records.store.abandon() {
            match operation {
                Operation::Write { .. } => self.queue_write(id),
                Operation::Read(call) | Operation::Fail(call, _) => {
                    self.records.lookups.push(id, call)
                }
            }
        }
    }

    fn written(&mut self, local: &mut TaskPort<'_>, id: TaskId, may_be_final: bool) {
        self.introduce(local, id);
        if let Some(ending) =
            self.held.get(id).filter(|_| may_be_final).and_then(|it| it.ending.clone())
        {
            self.settle(local, id, ending);
        }
    }

    /// Reads a record that a write has found to be final. Another replica wrote it, or our answer
    /// was lost.
    fn overruled(&mut self, id: TaskId) {
        if self.held.get(id).is_some_and(|task| !task.state.is_final()) {
            self.records.lookups.push(id, None);
        }
    }

    /// Retries a write later. A client that has yet to hear of the task gets its outcome or its
    /// questions instead.
    fn write_failed(&mut self, local: &mut TaskPort<'_>, id: TaskId) {
        match self.held.get(id) {
            Some(Task { stand_in: Some(_), ending: Some(_), .. }) => self.forget(local, id),
            Some(Task { asked: Some(asked), call: Some(call), .. }) => {
                local.ask_as_call(*call, asked.clone());
                self.held.remove(local, id);
            }
            _ => {
                let retry = Some(local.now().after(RETRY));
                self.held.update(local, id, |_, task| task.write_at = retry);
            }
        }
    }

    pub(crate) fn take_record(
        &mut self,
        local: &mut TaskPort<'_>,
        replica: &mut Replica,
        CheckedRecord(ticket, state): CheckedRecord,
    ) {
        // If the backend was lost while the record was read, its lookup has been queued again.
        let Some((id, Operation::Read(call))) = self.records.store.finish(ticket) else {
            return;
        };
        match state {
            None => {
                let why = "the task's record is in a format that this replica cannot read";
                self.lookup_failed(local, id, call, why);
            }
            Some(state) if !local.identity().owns(state.server) => {
                self.found(local, id, call, None)
            }
            Some(state)
                if !state.is_final()
                    && id.node != local.node()
                    && replica.is_gone(id.node, local.now()) =>
            {
                let failed =
                    state.failed(local, &Error::internal(CancelReason::CutOff.to_string()));
                let swap = swap(id, failed.write(id), local.limits().task_result_time);
                let purpose = (id, Operation::Fail(call, failed));
                self.records.store.swap(replica.backend_mut(), swap, purpose);
            }
            state => self.found(local, id, call, state),
        }
    }

    fn found(
        &mut self,
        local: &mut TaskPort<'_>,
        id: TaskId,
        call: Option<CallId>,
        state: Option<State>,
    ) {
        let foreign = state.as_ref().filter(|_| id.node != local.node());
        match (self.held.get(id).filter(|task| !task.state.is_final()), &state) {
            (Some(_), Some(stored)) if stored.is_final() => {
                self.introduce(local, id);
                self.settle(local, id, stored.clone());
            }
            (Some(_), _) if call.is_none() => self.write_failed(local, id),
            (None, _) if call.is_none() => self.watched(local, id, foreign),
            _ => {}
        }
        if let Some(call) = call {
            self.answer(local, call, id, foreign);
        }
    }

    fn lookup_failed(
        &mut self,
        local: &mut TaskPort<'_>,
        id: TaskId,
        call: Option<CallId>,
        why: &str,
    ) {
        match call {
            Some(call) => local.conclude(call, Err(Error::unavailable(why.into()))),
            None if id.node == local.node() => self.write_failed(local, id),
            None => self.watched(local, id, None),
        }
    }
}

fn swap(id: TaskId, record: Bytes, time_to_live: Duration) -> Swap {
    Swap {
        key: key(id),
        prefix: prefix(id, false),
        or_absent: true,
        value: Some(record),
        time_to_live: time_to_live.max(Duration::from_millis(1)),
    }
}

fn deletion(id: TaskId) -> Swap {
    Swap { prefix: Bytes::new(), value: None, ..swap(id, Bytes::new(), Duration::ZERO) }
}

fn key(id: TaskId) -> String {
    format!("task-{id}")
}
