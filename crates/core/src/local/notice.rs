//! What an owner has to tell a part that lies above it, and so cannot call.
//!
//! Notices wait in one queue, which [`Transport::take_notices`](crate::Transport::take_notices)
//! empties at the end of each step.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use crate::event::SessionEnd;
use crate::ids::{CallId, Exchange, SessionId, SubscriptionId};
use crate::json::Json;
use crate::message::{Filter, InputRequest};

#[derive(Debug)]
pub(crate) enum Notice {
    /// The `initialize` that opened this session was cancelled, so nobody has learnt its id.
    UnwantedSession(SessionId),
    Replica(ReplicaNotice),
    Task(TaskNotice),
}

/// What has happened, for the part that joins replicas.
#[derive(Debug)]
pub(crate) enum ReplicaNotice {
    /// The terms of this session have changed.
    SessionChanged(SessionId),
    /// This session has ended, in this epoch.
    SessionEnded(SessionId, u32, SessionEnd),
    /// The client of an admitted request has gone, and the exchange is forgotten.
    Abandoned(Exchange),
    /// This exchange has been aborted, since there was no memory for its response.
    Shed(Exchange),
    /// An admitted request has passed its deadline, and must now be answered.
    Overdue(Exchange),
    /// The server has stopped, so this admitted request must now be answered.
    Stopped(Exchange),
}

/// What has happened, for the part that keeps tasks.
#[derive(Debug)]
pub(crate) enum TaskNotice {
    /// A request about a task, which the part is to answer.
    Request(CallId),
    /// A `subscriptions/listen` that names tasks, which the part is to pass on or answer.
    Listen(CallId, Filter),
    /// The application has accepted a `subscriptions/listen` that the part passed on.
    Subscribed(SubscriptionId, Filter),
    /// A subscription has room again, and has yet to hear of some of its tasks.
    Room(SubscriptionId),
    /// A task's handler has given itself this long from now.
    TimeLimit(CallId, Duration),
    /// A task's handler has reported progress with this message.
    Progress(CallId, String),
    /// A task's handler asks these questions. The response would ask them if the task were a call.
    Asked(CallId, Vec<InputRequest>, Option<Json>),
    /// A call that the part knows of is over, with this response.
    Ended(CallId, Option<Json>),
}

impl From<ReplicaNotice> for Notice {
    fn from(notice: ReplicaNotice) -> Self {
        Self::Replica(notice)
    }
}

impl From<TaskNotice> for Notice {
    fn from(notice: TaskNotice) -> Self {
        Self::Task(notice)
    }
}
