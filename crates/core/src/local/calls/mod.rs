//! Messages that the application has yet to answer, their questions and their rounds of input.

mod asking;
mod detached;
mod names;
mod notify;
mod outcome;
mod prepared;
mod questions;
mod rounds;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Index;

use self::names::Names;
use self::notify::Progress;
pub use self::prepared::Prepared;
pub(super) use self::questions::Asked;
use self::questions::Questions;
use self::rounds::Round;
use super::context::Context;
use super::notice::TaskNotice;
use super::streams::Streams;
use crate::event::{CancelReason, CommandError, Event, Outcome};
use crate::ids::{CallId, QuestionId, StreamId, SubscriptionId};
use crate::json::Json;
use crate::message::{Filter, Request};
use crate::table::Table;

#[derive(Default)]
pub(super) struct Calls {
    table: Table<CallId, Call>,
    names: Names,
    questions: Questions,
}

/// One call. Anyone may read it through its methods, and only `Calls` changes it.
#[derive(Debug)]
pub(super) struct Call {
    stream: StreamId,
    request: Request,
    awaiting: Awaiting,
    role: Role,
    questions: Vec<QuestionId>,
    progress: Progress,
    cancelled: Option<CancelReason>,
}

/// What a call is to the part that keeps tasks, which hears of the end of all but plain ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Plain,
    Watched,
    /// The call is a task. It has left its stream to this stand-in, which ends once the client
    /// knows of the task.
    Task(CallId),
    /// The call holds a task's place on the client's stream, until the reply can name the task.
    StandIn,
}

/// What a call waits for. It ends from any of these, and its next round is a new call.
///
/// ```text
/// Start ──▶ Answer(Response) ──input_required, in a task or the handshake era──▶ Input
///   ├─────▶ Answer(Notification)
///   ├─────▶ Answer(Listen)
///   └─────▶ Tasks ──▶ Answer(Listen)
/// ```
#[derive(Debug)]
enum Awaiting {
    /// It waits for its turn among the messages of its POST.
    Start,
    Answer(Answer),
    /// It waits for the part that keeps tasks.
    Tasks,
    /// It waits for the client's answers to its questions.
    Input(Box<Round>),
}

/// The commands by which the application ends a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Response,
    Notification,
    Listen,
}

impl Calls {
    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    /// The command that the application owes for `call`, if any.
    pub(super) fn owed(&self, call: CallId) -> Option<Answer> {
        match self.table.get(call)?.awaiting {
            Awaiting::Answer(answer) => Some(answer),
            Awaiting::Start | Awaiting::Tasks | Awaiting::Input(_) => None,
        }
    }

    /// The stream of a call that waits for `answer`.
    pub(super) fn expect(&self, call: CallId, answer: Answer) -> Result<StreamId, CommandError> {
        if self.owed(call).ok_or(CommandError::Ended)? != answer {
            return Err(CommandError::WrongAnswer);
        }
        Ok(self.table[call].stream)
    }

    /// Sets the deadlines of a stream whose calls have all started.
    pub(super) fn start_deadlines(&self, cx: &Context, streams: &mut Streams, stream: StreamId) {
        let is_work = |&call: &CallId| self.owed(call) == Some(Answer::Response);
        let has_work = streams[stream].calls().iter().any(is_work);
        let allowed = if has_work { cx.limits().call_time } else { cx.limits().decision_time };
        streams.start_deadlines(cx, stream, allowed);
    }

    pub(super) fn insert(
        &mut self,
        streams: &mut Streams,
        stream: StreamId,
        request: Request,
    ) -> CallId {
        let call = Call {
            stream,
            request,
            awaiting: Awaiting::Start,
            role: Role::Plain,
            questions: Vec::new(),
            progress: Progress::NONE,
            cancelled: None,
        };
        self.add(streams, call)
    }

    /// Gives a request to the application, whose answer comes to
    /// [`Local::respond`](super::Local::respond).
    pub(super) fn offer_request(&mut self, cx: &mut Context, call: CallId, request: Request) {
        self.table[call].wait_for(Awaiting::Answer(Answer::Response));
        if request.0.state.is_some() {
            // The state of the next round is made from that of this one, which has been opened.
            self.table[call].request = request.clone();
        }
        cx.emit(Event::Request { call, request });
    }

    pub(super) fn offer_notification(&mut self, cx: &mut Context, call: CallId, request: Request) {
        self.table[call].wait_for(Awaiting::Answer(Answer::Notification));
        cx.emit(Event::Notification { call, request });
    }

    pub(super) fn offer_listen(
        &mut self,
        cx: &mut Context,
        call: CallId,
        request: Request,
        filter: Filter,
    ) {
        let filter = filter.guarded(cx.settings().guards_resources());
        let state = &mut self.table[call];
        state.wait_for(Awaiting::Answer(Answer::Listen));
        let is_modern = !request.revision().has_handshake();
        let subscription = is_modern.then_some(SubscriptionId(state.stream));
        cx.emit(Event::Listen { call, request, filter, subscription });
    }

    /// Ends a `subscriptions/listen`, whose stream goes on as a subscription.
    pub(super) fn subscribe(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        call: CallId,
        filter: &Filter,
    ) {
        let call = self.remove(cx, streams, call);
        call.report(cx, |outcome| outcome.set_status(200));
        streams.subscribe(cx, call.stream, &call.request, filter);
        if call.role == Role::Watched {
            let notice = TaskNotice::Subscribed(SubscriptionId(call.stream), filter.clone());
            cx.notice(notice);
        }
    }

    fn add(&mut self, streams: &mut Streams, call: Call) -> CallId {
        let (stream, session) = (call.stream, call.request.session());
        let id = self.table.insert(call);
        if cfg!(feature = "sessions") && session.is_some() {
            self.names.add(&self.table, id);
        }
        streams.add_call(stream, id);
        id
    }

    /// The one place where a call is dropped.
    fn remove(&mut self, cx: &mut Context, streams: &mut Streams, id: CallId) -> Call {
        self.withdraw_questions(cx, streams, id);
        let call = self.table.remove(id).expect("a call is removed once");
        if cfg!(feature = "sessions") && call.request.session().is_some() {
            self.names.remove(id, &call);
        }
        streams.remove_call(call.stream, id);
        call
    }
}

impl Index<CallId> for Calls {
    type Output = Call;

    fn index(&self, id: CallId) -> &Call {
        &self.table[id]
    }
}

impl Call {
    pub(super) fn stream(&self) -> StreamId {
        self.stream
    }

    pub(super) fn request(&self) -> &Request {
        &self.request
    }

    pub(super) fn is_task(&self) -> bool {
        matches!(self.role, Role::Task(_))
    }

    /// Tells the part that keeps tasks that the call has ended, if that part knows of the call.
    fn notice_end(&self, cx: &mut Context, id: CallId, response: Option<&Json>) {
        if self.role != Role::Plain {
            cx.notice(TaskNotice::Ended(id, response.cloned()));
        }
    }

    /// Queues an `Event::Finished` for the call, if outcomes are reported.
    fn report(&self, cx: &mut Context, amend: impl FnOnce(&mut Outcome)) {
        if self.request.head().arrival().is_some() && self.role != Role::StandIn {
            let was_offered = !matches!(self.awaiting, Awaiting::Start | Awaiting::Tasks);
            let mut outcome = Outcome::of_call(&self.request, was_offered);
            outcome.set_cancelled(self.cancelled);
            amend(&mut outcome);
            cx.report(outcome);
        }
    }

    /// The one place where `awaiting` changes.
    fn wait_for(&mut self, next: Awaiting) {
        debug_assert!(matches!(
            (&self.awaiting, &next),
            (Awaiting::Start, Awaiting::Answer(_) | Awaiting::Tasks)
                | (Awaiting::Tasks, Awaiting::Answer(Answer::Listen))
                | (Awaiting::Answer(Answer::Response), Awaiting::Input(_))
        ));
        self.awaiting = next;
    }
}
