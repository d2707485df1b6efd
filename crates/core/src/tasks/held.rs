//! The tasks that began here, with their memory and their deadlines.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use super::holders::{Holders, Ranking, Standing};
use super::state::State;
use crate::auth::Owner;
use crate::budget::{Claim, Class, cost, is_little};
use crate::ids::{CallId, TaskId};
use crate::json::Json;
use crate::local::{Context, Local, TaskPort};
use crate::rpc::Error;
use crate::time::{Instant, Timers, earliest};

/// An outcome that nobody has fetched is safe for this many of its client's polls.
const SAFE_POLLS: u32 = 5;

#[derive(Default)]
pub(super) struct Held {
    all: BTreeMap<TaskId, Entry>,
    /// Each task, by its call and by its stand-in.
    by_call: BTreeMap<CallId, TaskId>,
    holders: Holders,
    timers: Timers<TaskId>,
    /// How many tasks are [at risk](Task::is_at_risk).
    at_risk: usize,
}

struct Entry {
    task: Task,
    armed: Option<Instant>,
}

/// One task. Anyone may read it, and it changes only in [`Held::update`].
pub(super) struct Task {
    pub(super) owner: Owner,
    /// What its client is shown.
    pub(super) state: State,
    /// Its final state, until the store has taken that.
    pub(super) ending: Option<State>,
    /// The call of its handler, until that is done.
    pub(super) call: Option<CallId>,
    /// The call that holds its place on the client's stream, until the client has been told of it.
    pub(super) stand_in: Option<CallId>,
    /// Whether the reply that names it, and its record, wait for its handler's first steps.
    pub(super) is_quiet: bool,
    /// The `input_required` response of this round, while its client has not been told of the task.
    pub(super) asked: Option<Json>,
    /// Whether a client has been sent its final state, or has cancelled it.
    pub(super) is_fetched: bool,
    pub(super) round: usize,
    /// The answers that have come in this round.
    pub(super) answers: Vec<(String, Json)>,
    /// When subscribers and the store were last told of it, and when they must next be.
    pub(super) announced_at: Instant,
    pub(super) announce_at: Option<Instant>,
    pub(super) write_at: Option<Instant>,
    pub(super) expires_at: Option<Instant>,
}

impl Held {
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn at_risk(&self) -> usize {
        self.at_risk
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = TaskId> {
        self.all.keys().copied()
    }

    pub(super) fn get(&self, id: TaskId) -> Option<&Task> {
        self.all.get(&id).map(|entry| &entry.task)
    }

    /// The task that has this call or this stand-in.
    pub(super) fn find(&self, call: CallId) -> Option<(TaskId, &Task)> {
        let id = *self.by_call.get(&call)?;
        Some((id, &self.all[&id].task))
    }

    /// Checks that `owner` may have one more task, and gives the finished one that must go for it.
    ///
    /// An outcome that nobody has fetched is lost only if the new task `is_required`.
    pub(super) fn find_room(
        &self,
        local: &Context,
        owner: &Owner,
        is_required: bool,
    ) -> Result<Option<TaskId>, Error> {
        // Without tokens a holder is a connection, which has no other.
        let own = if local.config().has_principals() { self.holders.tasks_of(owner) } else { 0 };
        let (limit, used) = (local.limits().tasks, self.len());
        let Err(denial) = Claim { limit, used, own, asked: 1, class: Class::Small }.check() else {
            return Ok(None);
        };
        let safe_for = local.limits().task_poll_time.saturating_mul(SAFE_POLLS);
        let fetched = self.holders.oldest(Ranking::Fetched);
        let unfetched = self.holders.oldest(Ranking::Unfetched).filter(|it| {
            is_required && it.share >= own && local.now().has_reached(it.since + safe_for)
        });
        match fetched.filter(|it| it.share >= own || !is_little(it.share, limit)).or(unfetched) {
            Some(oldest) => Ok(Some(oldest.id)),
            None => Err(denial.refusal("tasks", "tasks").into_unavailable()),
        }
    }

    /// A fetched task that must go because memory is short.
    pub(super) fn find_surplus(&self, local: &TaskPort<'_>) -> Option<TaskId> {
        if local.keeps_fetched_results() {
            return None;
        }
        let oldest = self.holders.oldest(Ranking::FetchedBytes)?;
        (!is_little(oldest.share, local.limits().memory_bytes)).then_some(oldest.id)
    }

    pub(super) fn insert(&mut self, local: &mut TaskPort<'_>, id: TaskId, task: Task) {
        self.holders.replace(&task.owner, id, None, Some(task.standing()));
        local.charge_task(&task.owner, 0, task.memory());
        self.by_call.extend(task.calls().map(|call| (call, id)));
        self.at_risk += usize::from(task.is_at_risk(local));
        self.all.insert(id, Entry { task, armed: None });
    }

    /// The one place where a task changes. It does nothing if there is none.
    pub(super) fn update<T>(
        &mut self,
        local: &mut TaskPort<'_>,
        id: TaskId,
        change: impl FnOnce(&mut TaskPort<'_>, &mut Task) -> T,
    ) -> Option<T> {
        let Entry { task, armed } = self.all.get_mut(&id)?;
        let (before, standing) = (task.memory(), task.standing());
        for call in task.calls() {
            self.by_call.remove(&call);
        }
        self.at_risk -= usize::from(task.is_at_risk(local));
        let result = change(local, task);
        self.at_risk += usize::from(task.is_at_risk(local));
        self.by_call.extend(task.calls().map(|call| (call, id)));
        local.charge_task(&task.owner, before, task.memory());
        self.holders.replace(&task.owner, id, Some(standing), Some(task.standing()));
        self.timers.set(id, armed, earliest([task.announce_at, task.write_at, task.expires_at]));
        Some(result)
    }

    pub(super) fn remove(&mut self, local: &mut TaskPort<'_>, id: TaskId) -> Option<Task> {
        let Entry { task, mut armed } = self.all.remove(&id)?;
        self.timers.set(id, &mut armed, None);
        self.at_risk -= usize::from(task.is_at_risk(local));
        for call in task.calls() {
            self.by_call.remove(&call);
        }
        local.charge_task(&task.owner, task.memory(), 0);
        self.holders.replace(&task.owner, id, Some(task.standing()), None);
        Some(task)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.timers.next_deadline()
    }

    /// A task with a deadline that has passed. The caller updates or removes it.
    pub(super) fn pop_due(&mut self, now: Instant) -> Option<TaskId> {
        let id = self.timers.pop_due(now)?;
        self.all.get_mut(&id)?.armed = None;
        Some(id)
    }

    pub(super) fn audit(&self, local: &Local) {
        let tasks = || self.all.values().map(|entry| &entry.task);
        assert_eq!(local.context().task_memory(), tasks().map(Task::memory).sum::<usize>());
        let mut holders = Holders::default();
        for (&id, Entry { task, .. }) in &self.all {
            holders.replace(&task.owner, id, None, Some(task.standing()));
        }
        assert!(self.holders == holders);
        assert_eq!(self.at_risk, tasks().filter(|it| it.is_at_risk(local.context())).count());
        assert_eq!(self.by_call.len(), tasks().flat_map(Task::calls).count());
        assert!(self.by_call.keys().all(|&call| local.has_call(call)));
        assert!(tasks().all(|task| task.call.is_some() != task.expires_at.is_some()));
    }
}

impl Task {
    /// The state that its record is to have.
    pub(super) fn latest(&self) -> &State {
        self.ending.as_ref().unwrap_or(&self.state)
    }

    /// Whether its outcome would be lost with this process. A state is final only once it is stored.
    fn is_at_risk(&self, local: &Context) -> bool {
        if local.settings().is_replicated() { !self.state.is_final() } else { !self.is_fetched }
    }

    fn standing(&self) -> Standing {
        let since = self.announced_at;
        match (self.state.is_final() && self.stand_in.is_none(), self.is_fetched) {
            (false, _) => Standing::Unfinished,
            (true, false) => Standing::Unfetched { since },
            (true, true) => Standing::Fetched { since, bytes: self.memory() },
        }
    }

    fn calls(&self) -> impl Iterator<Item = CallId> {
        self.call.into_iter().chain(self.stand_in)
    }

    fn memory(&self) -> usize {
        let answers =
            self.answers.iter().map(|(key, it)| cost::MESSAGE + key.len() + it.as_bytes().len());
        cost::TASK
            + self.state.len()
            + self.ending.as_ref().map_or(0, State::len)
            + self.asked.as_ref().map_or(0, |it| it.as_bytes().len())
            + answers.sum::<usize>()
    }
}
