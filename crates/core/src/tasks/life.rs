//! A task from the call that it was, through its questions, to when it is forgotten.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use super::Tasks;
use super::held::Task;
use super::state::{State, Status};
use crate::auth::Principal;
use crate::event::CancelReason;
use crate::ids::{CallId, TaskId};
use crate::json::{Json, Object};
use crate::local::{Context, Life, TaskPort};
use crate::message::{InputRequest, TaskPolicy};
use crate::refusal::{NO_MEMORY, Refusal};
use crate::replica::Replica;
use crate::rpc::{Envelope, Error, wire};
use crate::time::Instant;

#[derive(Default)]
pub(super) struct Candidate {
    scopes: String,
    at: Option<Instant>,
}

impl Tasks {
    /// Takes a `tools/call` that is running, and whose client takes tasks. A task that begins
    /// now and `is_quiet` waits for [`Self::speak_up`].
    pub(crate) fn propose(
        &mut self,
        local: &mut TaskPort<'_>,
        replica: Option<&Replica>,
        call: CallId,
        policy: &TaskPolicy,
        is_quiet: bool,
    ) -> Result<(), Error> {
        if let Some((id, _)) = self.held.find(call) {
            if self.held.update(local, id, |_, it| add_scopes(&mut it.state.scopes, policy))
                == Some(true)
            {
                self.announce(local, id);
            }
            return Ok(());
        }
        local.watch(call);
        let candidate = self.candidates.entry(call).or_default();
        add_scopes(&mut candidate.scopes, policy);
        if policy.delay != Duration::ZERO {
            let at = local.now().after(policy.delay);
            let at = candidate.at.map_or(at, |earlier| earlier.min(at));
            self.delays.set(call, &mut candidate.at, Some(at));
            return Ok(());
        }
        let begun = check_outlook(local, replica)
            .map_err(Refusal::into_unavailable)
            .and_then(|()| self.begin(local, call, is_quiet, policy.is_required));
        if policy.is_required { begun } else { Ok(()) }
    }

    /// Makes a task of a call whose delay is over. If that fails it stays a call, since it has
    /// begun.
    pub(super) fn delay_passed(
        &mut self,
        local: &mut TaskPort<'_>,
        replica: Option<&Replica>,
        call: CallId,
    ) {
        self.candidates.entry(call).and_modify(|candidate| candidate.at = None);
        if check_outlook(local, replica).is_ok() {
            let _ = self.begin(local, call, false, false);
        }
    }

    fn begin(
        &mut self,
        local: &mut TaskPort<'_>,
        call: CallId,
        is_quiet: bool,
        is_required: bool,
    ) -> Result<(), Error> {
        let request = local.request_of(call).expect("a candidate is dropped when its call ends");
        let owner = Principal::owner(request.principal());
        if let Some(finished) = self.held.find_room(local, &owner, is_required)? {
            self.evict(local, finished);
        }
        let scopes = self.drop_candidate(call);
        let id = local.new_task_id();
        let task = Task {
            state: State::new(local, &owner, scopes),
            owner,
            ending: None,
            call: Some(call),
            stand_in: Some(local.detach(call)),
            is_quiet,
            asked: None,
            is_fetched: false,
            round: 0,
            answers: Vec::new(),
            announced_at: Instant::ORIGIN,
            announce_at: None,
            write_at: None,
            expires_at: None,
        };
        self.held.insert(local, id, task);
        self.save(local, id);
        Ok(())
    }

    /// Lets the store and the client know of a task that has begun quietly.
    pub(crate) fn speak_up(&mut self, local: &mut TaskPort<'_>, call: CallId) {
        if let Some((id, _)) = self.held.find(call).filter(|(_, task)| task.is_quiet) {
            self.held.update(local, id, |_, task| task.is_quiet = false);
            self.save(local, id);
        }
    }

    pub(super) fn set_time_limit(
        &mut self,
        local: &mut TaskPort<'_>,
        call: CallId,
        allowed: Duration,
    ) {
        if let Some((id, _)) = self.held.find(call) {
            self.held.update(local, id, |local, task| task.state.set_time_limit(local, allowed));
            self.announce_soon(local, id);
        }
    }

    /// Forgets that a call may become a task, and gives the scopes that the task would need.
    fn drop_candidate(&mut self, call: CallId) -> String {
        let mut candidate = self.candidates.remove(&call).unwrap_or_default();
        self.delays.set(call, &mut candidate.at, None);
        candidate.scopes
    }

    pub(super) fn progress(&mut self, local: &mut TaskPort<'_>, call: CallId, message: &str) {
        if let Some((id, _)) = self.held.find(call) {
            self.held.update(local, id, |local, task| {
                task.state = task.state.with_message(local, Some(message));
            });
            self.announce_soon(local, id);
        }
    }

    /// Has a task's new state announced: at most one in each poll interval, however often it
    /// changes.
    fn announce_soon(&mut self, local: &mut TaskPort<'_>, id: TaskId) {
        self.held.update(local, id, |local, task| {
            task.announce_at = Some(task.announced_at + local.limits().task_poll_time);
        });
    }

    /// Shows a task's questions. Each key gets its round's number in front, since none may be used
    /// twice.
    pub(super) fn ask(
        &mut self,
        local: &mut TaskPort<'_>,
        call: CallId,
        asked: &[InputRequest],
        response: Option<Json>,
    ) {
        let Some((id, task)) = self.held.find(call) else {
            return;
        };
        let round = task.round + 1;
        let mut questions = Object::new();
        for InputRequest { key, whole, .. } in asked {
            questions.insert(&format!("{round}.{key}"), whole.raw());
        }
        self.held.update(local, id, |_, task| {
            task.round = round;
            task.is_quiet = false;
            task.asked = task.stand_in.and(response);
        });
        self.await_answers(local, id, questions.finish());
    }

    /// Takes the answers of a `tasks/update`. One that answers no open question is ignored.
    pub(super) fn take_answers(&mut self, local: &mut TaskPort<'_>, id: TaskId, update: &Envelope) {
        let running = self.held.get(id).filter(|task| task.call.is_some());
        let Some(questions) = running.and_then(|task| task.state.questions()) else {
            return;
        };
        let (mut open, mut answers) = (Object::new(), Vec::new());
        for (key, question) in questions.raw().members() {
            let key = key.parse::<String>().unwrap_or_default();
            match update.task_answer(&key).zip(key.split_once('.')) {
                Some((answer, (_, own_key))) => answers.push((own_key.into(), answer.detached())),
                None => open.insert(&key, question),
            }
        }
        if !answers.is_empty() {
            self.held.update(local, id, |_, task| task.answers.extend(answers));
            self.await_answers(local, id, open.finish());
        }
    }

    /// Shows the `questions` that are still open. With none left, the handler goes on.
    fn await_answers(&mut self, local: &mut TaskPort<'_>, id: TaskId, questions: Json) {
        self.held.update(local, id, |local, task| {
            if questions != Json::empty_object() {
                task.state = task.state.with_status(local, Status::InputRequired, Some(questions));
            } else if let Some(call) = task.call.filter(|&call| local.request_of(call).is_some()) {
                task.state = task.state.with_status(local, Status::Working, None);
                task.asked = None;
                task.call = Some(local.resume(call, mem::take(&mut task.answers)));
            }
        });
        self.announce(local, id);
    }

    pub(super) fn ended(&mut self, local: &mut TaskPort<'_>, call: CallId, response: Option<Json>) {
        self.drop_candidate(call);
        self.listens.remove(&call);
        self.records.lookups.forget(call);
        let Some((id, task)) = self.held.find(call) else {
            return;
        };
        if task.stand_in == Some(call) {
            // The client left before it had the task's id, so nobody could ever ask for the task.
            if let Some(running) = self.held.remove(local, id).and_then(|task| task.call) {
                local.cancel(running, CancelReason::Disconnected);
            }
            return;
        }
        let ending = final_state(local, task, response);
        self.held.update(local, id, |local, task| {
            task.ending = Some(ending);
            task.is_quiet = false;
            task.stop(local);
        });
        self.save(local, id);
    }

    /// Shows a final state, which the store has if there is one.
    pub(super) fn settle(&mut self, local: &mut TaskPort<'_>, id: TaskId, state: State) {
        let running = self.held.update(local, id, |local, task| {
            task.state = state;
            task.ending = None;
            task.announced_at = local.now().instant();
            task.stop(local)
        });
        self.publish(local, id);
        if let Some(Some(call)) = running {
            local.cancel(call, CancelReason::CutOff);
        }
    }

    /// Tells the client of the task, unless that has been done.
    pub(super) fn introduce(&mut self, local: &mut TaskPort<'_>, id: TaskId) {
        self.held.update(local, id, |local, task| {
            task.asked = None;
            if let Some(stand_in) = task.stand_in.take() {
                local.conclude(stand_in, Ok(task.state.creation(local, id)));
            }
        });
    }

    /// Tells subscribers and the store of a task that runs.
    fn announce(&mut self, local: &mut TaskPort<'_>, id: TaskId) {
        self.held.update(local, id, |local, task| {
            task.announced_at = local.now().instant();
            task.announce_at = None;
        });
        self.publish(local, id);
        self.save(local, id);
    }

    pub(super) fn time_out(&mut self, local: &mut TaskPort<'_>, id: TaskId) {
        let now = local.now();
        let is_due = |at: Option<Instant>| at.is_some_and(|at| now.has_reached(at));
        match self.held.get(id) {
            Some(task) if is_due(task.expires_at) => self.forget(local, id),
            Some(task) if is_due(task.announce_at) => self.announce(local, id),
            _ => self.save(local, id),
        }
    }

    /// Drops a finished task before its time, and has its record deleted.
    pub(super) fn evict(&mut self, local: &mut TaskPort<'_>, id: TaskId) {
        self.forget(local, id);
        self.save(local, id);
    }

    /// Drops a task that has finished. A client that still waits to hear of it gets its outcome.
    pub(super) fn forget(&mut self, local: &mut TaskPort<'_>, id: TaskId) {
        if let Some(task) = self.held.remove(local, id)
            && let Some(stand_in) = task.stand_in
        {
            local.conclude(stand_in, task.latest().outcome());
        }
    }
}

impl Task {
    /// Starts the time for which it is kept, and gives the call that it had.
    fn stop(&mut self, local: &Context) -> Option<CallId> {
        self.answers = Vec::new();
        self.asked = None;
        self.announce_at = None;
        self.expires_at.get_or_insert(local.now().after(local.limits().task_result_time));
        self.call.take()
    }
}

/// Fails if a client could not come back for a task that began now.
fn check_outlook(local: &Context, replica: Option<&Replica>) -> Result<(), Refusal> {
    match replica {
        Some(replica) => replica.backend().check(local.now()),
        None if local.life() == Life::Serving => Ok(()),
        None => Err(Refusal::shutting_down()),
    }
}

/// Adds the policy's scopes to `scopes`, and says whether it has any.
fn add_scopes(scopes: &mut String, policy: &TaskPolicy) -> bool {
    let Some(more) = policy.scopes.as_deref() else {
        return false;
    };
    *scopes = [scopes.as_str(), more].join(" ").trim().into();
    true
}

fn final_state(local: &TaskPort<'_>, task: &Task, response: Option<Json>) -> State {
    let Some(response) = response else {
        return task.state.with_status(local, Status::Cancelled, None);
    };
    if !local.has_room_for_result(&task.owner, response.as_bytes().len()) {
        return task.state.failed(local, &Error::internal(NO_MEMORY));
    }
    if let Some(result) = wire::result_in(&response) {
        // The result can then keep the buffer that the two share.
        drop(response);
        return task.state.with_status(local, Status::Completed, Some(result));
    }
    let error = response.raw().get("error").and_then(Error::read);
    task.state.failed(local, &error.expect("a response has a result or an error"))
}
