//! What the part that keeps tasks may do.

use alloc::string::String;
use alloc::vec::Vec;

use super::calls::Answer;
use super::{Local, TaskNotice};
use crate::auth::Owner;
use crate::budget::{Holder, Load, cost};
use crate::event::CancelReason;
use crate::ids::{CallId, TaskId};
use crate::json::Json;
use crate::message::{Filter, Request};
use crate::rpc::Error;

impl Local {
    pub(crate) fn poll_task_notice(&mut self) -> Option<TaskNotice> {
        cost::fit(&mut self.cx.task_notices);
        self.cx.task_notices.pop_front()
    }

    pub(crate) fn new_task_id(&mut self) -> TaskId {
        TaskId { node: self.node(), secret: self.cx.seed.draw() }
    }

    /// The request of a call that has not ended.
    pub(crate) fn request_of(&self, call: CallId) -> Option<&Request> {
        self.calls.request_of(call)
    }

    /// The same if the application is to respond to it.
    pub(crate) fn running(&self, call: CallId) -> Option<&Request> {
        self.request_of(call).filter(|_| self.calls.owed(call) == Some(Answer::Response))
    }

    /// Asks to hear of the end of a call that is running.
    pub(crate) fn watch(&mut self, call: CallId) {
        self.calls.watch(call);
    }

    /// Takes a call that is running off its stream, and gives the one that stands in for it.
    pub(crate) fn detach(&mut self, call: CallId) -> CallId {
        self.calls.detach(&mut self.cx, &mut self.streams, call)
    }

    /// Answers a request about a task, or a stand-in, unless it has ended.
    pub(crate) fn conclude(&mut self, call: CallId, outcome: Result<Json, Error>) {
        if self.request_of(call).is_some() {
            self.calls.conclude(&mut self.cx, &mut self.streams, call, outcome);
        }
    }

    /// Gives the application a `subscriptions/listen` that has not ended.
    pub(crate) fn pass_on(&mut self, call: CallId, filter: Filter) {
        let request = self.calls[call].request().clone();
        self.calls.offer_listen(&mut self.cx, call, request, filter);
    }

    /// Starts the next round of a task that waits for input, and gives its call.
    pub(crate) fn resume(&mut self, call: CallId, answers: Vec<(String, Json)>) -> CallId {
        self.calls.resume_task(&mut self.cx, &mut self.streams, call, answers)
    }

    /// Cancels a task's call, unless it has ended.
    pub(crate) fn cancel(&mut self, call: CallId, reason: CancelReason) {
        if self.request_of(call).is_some() {
            self.calls.stop(&mut self.cx, &mut self.streams, call, reason);
        }
    }

    /// Counts `after` bytes for a task in place of `before`.
    pub(crate) fn charge_task(&mut self, owner: &Owner, before: usize, after: usize) {
        let load = |output: usize| Load { output, ..Load::NONE };
        self.cx.tasks.replace(self.holder_for(owner).as_ref(), load(before), load(after));
    }

    pub(crate) fn has_room_for_result(&self, owner: &Owner, bytes: usize) -> bool {
        let own = self.holder_for(owner).map(|holder| self.share(&holder).memory() + bytes);
        let after = self.whole_load() + Load { output: bytes, ..Load::NONE };
        bytes <= cost::FREE || self.cx.budget().takes_result(after, own)
    }

    fn holder_for(&self, owner: &Owner) -> Option<Holder> {
        self.config().verifies_tokens().then(|| Holder::Principal(owner.clone()))
    }
}
