//! The commands for the store that wait to be sent, or to be answered.

use alloc::collections::BTreeSet;
use core::mem;

use super::lookups::Lookups;
use super::state::State;
use crate::budget::cost;
use crate::ids::{CallId, TaskId};
use crate::replica::StoreClient;

/// Commands that may be unanswered at once.
const WINDOW: usize = 64;
/// How many of those may read the records of other replicas, which can hold results of any size.
const FOREIGN_READS: usize = 8;

#[derive(Default)]
pub(super) struct Records {
    /// A task is written as it stands when its turn comes, or deleted if it is no longer held.
    small_writes: BTreeSet<TaskId>,
    large_writes: BTreeSet<TaskId>,
    pub(super) lookups: Lookups,
    pub(super) store: StoreClient<(TaskId, Operation), WINDOW>,
    /// What `Replica::losses` gave last.
    pub(super) losses: u64,
}

pub(super) enum Operation {
    Write {
        is_final: bool,
    },
    /// A read for this request, or with `None` for the task's home or its subscribers.
    Read(Option<CallId>),
    /// A lookup's write of this state, for a task whose home is gone. It does not wait for room.
    Fail(Option<CallId>, State),
}

impl Records {
    pub(super) fn is_writing(&self) -> bool {
        let is_write = |(_, it): &(TaskId, Operation)| matches!(it, Operation::Write { .. });
        !self.small_writes.is_empty()
            || !self.large_writes.is_empty()
            || self.store.unanswered().any(is_write)
    }

    pub(super) fn queue_write(&mut self, id: TaskId, bytes: usize) {
        self.small_writes.remove(&id);
        self.large_writes.remove(&id);
        let writes =
            if bytes > cost::LARGE { &mut self.large_writes } else { &mut self.small_writes };
        writes.insert(id);
    }

    /// A large record waits unless the server `has_memory` for its copy.
    pub(super) fn next_write(&mut self, has_memory: bool) -> Option<TaskId> {
        let takes_large = has_memory && self.store.has_room_for_large();
        let large = takes_large.then(|| self.large_writes.pop_first()).flatten();
        large.or_else(|| self.store.has_room_for_small().then(|| self.small_writes.pop_first())?)
    }

    /// The next lookup that the replica `node` has room for.
    pub(super) fn next_lookup(&mut self, node: u64) -> Option<(Option<CallId>, TaskId)> {
        let is_foreign = |(id, _): &&(TaskId, Operation)| id.node != node;
        let fits = self.lookups.peek()?.node == node
            || self.store.unanswered().filter(is_foreign).count() < FOREIGN_READS;
        (fits && self.store.has_room_for_small()).then(|| self.lookups.pop())?
    }

    /// Gives up on the writes that have not been sent.
    pub(super) fn take_writes(&mut self) -> impl Iterator<Item = TaskId> + use<> {
        mem::take(&mut self.small_writes).into_iter().chain(mem::take(&mut self.large_writes))
    }
}
