//! What the part that keeps tasks may do.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Deref;

use crate::auth::Owner;
use crate::budget::{Holder, Load, cost};
use crate::event::{CancelReason, Event};
use crate::http::LastMember;
use crate::ids::{CallId, SubscriptionId, TaskId};
use crate::json::Json;
use crate::local::calls::Calls;
use crate::local::context::Context;
use crate::local::room::Room;
use crate::local::streams::Streams;
use crate::message::{Change, Filter, Request, Topic};
use crate::rpc::Error;

pub(crate) struct TaskPort<'a> {
    cx: &'a mut Context,
    streams: &'a mut Streams,
    calls: &'a mut Calls,
}

impl<'a> TaskPort<'a> {
    pub(in crate::local) fn new(
        cx: &'a mut Context,
        streams: &'a mut Streams,
        calls: &'a mut Calls,
    ) -> Self {
        Self { cx, streams, calls }
    }

    pub(crate) fn new_task_id(&mut self) -> TaskId {
        TaskId { node: self.node(), secret: self.cx.draw() }
    }

    /// The request of a call that has not ended.
    pub(crate) fn request_of(&self, call: CallId) -> Option<&Request> {
        self.calls.request_of(call)
    }

    /// Asks to hear of the end of a call that is running.
    pub(crate) fn watch(&mut self, call: CallId) {
        self.calls.watch(call);
    }

    /// Takes a running call off its stream, and gives a new call that stands in for it there.
    pub(crate) fn detach(&mut self, call: CallId) -> CallId {
        self.calls.detach(self.cx, self.streams, call)
    }

    /// Answers a request about a task, or a stand-in, unless it has ended.
    pub(crate) fn conclude(&mut self, call: CallId, outcome: Result<Json, Error>) {
        if self.request_of(call).is_some() {
            self.calls.conclude(self.cx, self.streams, call, outcome);
        }
    }

    /// Answers a poll that has not ended with a `result` and its `last` member.
    pub(crate) fn respond_sharing(&mut self, call: CallId, result: Json, last: &LastMember) {
        self.calls.respond_sharing(self.cx, self.streams, call, result, last);
    }

    pub(crate) fn takes_output(&self, bytes: usize) -> bool {
        self.streams.takes_output(self.cx, bytes)
    }

    /// Gives the application a `subscriptions/listen` that has not ended.
    pub(crate) fn pass_on(&mut self, call: CallId, filter: Filter) {
        let request = self.calls[call].request().clone();
        self.calls.offer_listen(self.cx, call, request, filter);
    }

    /// Starts the next round of a task that waits for input, and gives its call.
    pub(crate) fn resume(&mut self, call: CallId, answers: Vec<(String, Json)>) -> CallId {
        self.calls.resume_task(self.cx, self.streams, call, answers)
    }

    /// Cancels a task's call, unless it has ended.
    pub(crate) fn cancel(&mut self, call: CallId, reason: CancelReason) {
        if self.request_of(call).is_some() {
            self.calls.stop(self.cx, self.streams, call, reason);
        }
    }

    /// Ends a task whose client does not know of it with the `response` that asks its questions.
    pub(crate) fn ask_as_call(&mut self, call: CallId, response: Json) {
        if self.request_of(call).is_some() {
            self.calls.ask_as_call(self.cx, self.streams, call, response);
        }
    }

    /// Sends a task's state to those of `subscriptions` that have room, and says whether any had.
    /// The state is made at most once. For the others the task is due.
    pub(crate) fn offer_state(
        &mut self,
        subscriptions: impl IntoIterator<Item = SubscriptionId>,
        task: &Topic,
        state: impl Fn(&Context) -> Change,
        last: Option<&LastMember>,
    ) -> bool {
        let (mut text, mut is_sent) = (None, false);
        for id in subscriptions {
            let shared = |cx: &Context| text.get_or_insert_with(|| state(cx).untagged()).clone();
            is_sent |= self.streams.offer_task(self.cx, id.0, task, shared, last);
        }
        is_sent
    }

    /// Notes that a subscription has yet to hear of a task.
    pub(crate) fn mark_due(&mut self, id: SubscriptionId, task: &Topic) {
        self.streams.mark_task(id.0, task);
    }

    /// Takes the next task that is due, if the subscription has room for its state.
    pub(crate) fn pop_due(&mut self, id: SubscriptionId) -> Option<Topic> {
        self.streams.pop_due_task(self.cx, id.0)
    }

    pub(crate) fn fail_subscription(&mut self, id: SubscriptionId, why: &'static str) {
        self.streams.fail_subscription(self.cx, id.0, why);
    }

    pub(crate) fn emit(&mut self, event: Event) {
        self.cx.emit(event);
    }

    pub(crate) fn is_subscribed(&self, id: SubscriptionId) -> bool {
        self.streams.topics_of(id).is_some()
    }

    pub(crate) fn subscribers(&self, task: &Topic) -> Vec<SubscriptionId> {
        self.streams.subscribers(task, None).into_iter().map(SubscriptionId).collect()
    }

    /// Counts `after` bytes for a task in place of `before`.
    pub(crate) fn charge_task(&mut self, owner: &Owner, before: usize, after: usize) {
        let holder = self.holder_for(owner);
        self.cx.charge_task(holder.as_ref(), before, after);
    }

    pub(crate) fn has_room_for_result(&self, owner: &Owner, bytes: usize) -> bool {
        let room = Room::new(self.cx, self.streams);
        let own = self.holder_for(owner).map(|holder| room.share(&holder).memory() + bytes);
        let after = self.lasting_load() + Load { output: bytes, ..Load::NONE };
        bytes <= cost::FREE || self.cx.budget().takes_result(after, own)
    }

    pub(crate) fn keeps_fetched_results(&self) -> bool {
        self.cx.budget().keeps_fetched_results(self.lasting_load())
    }

    /// What the server holds and cannot shed. No task gives way to a client that does not read.
    fn lasting_load(&self) -> Load {
        Load { output: self.task_memory(), ..self.streams.whole_load(self.cx) }
    }

    fn holder_for(&self, owner: &Owner) -> Option<Holder> {
        self.cx.config().has_principals().then(|| Holder::Principal(owner.clone()))
    }
}

impl Deref for TaskPort<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.cx
    }
}
