//! What a transport tells the application, and the ways in which a command can fail.

mod outcome;
mod update;

use alloc::sync::Arc;

pub use self::outcome::Outcome;
pub(crate) use self::outcome::Verdict;
pub use self::update::Update;
use crate::auth::Principal;
use crate::http::{RequestHead, Token};
use crate::ids::{CallId, Exchange, QuestionId, SessionId, SubscriptionId};
use crate::json::Json;
use crate::message::{Filter, Notification, Request};
use crate::refusal::Refusal;
use crate::rpc::Error;

/// Something that the application must answer, or may want to know.
///
/// Each event that needs an answer names the command that gives it. One that is never answered
/// ends in an error for the client, at a deadline from [`Limits`](crate::Limits).
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A client calls a method. Answer with [`respond`](crate::Transport::respond).
    #[non_exhaustive]
    Request {
        /// Names the call in commands.
        call: CallId,
        /// What the client sent.
        request: Request,
    },
    /// A client sends a notification. Answer with
    /// [`answer_notification`](crate::Transport::answer_notification).
    #[non_exhaustive]
    Notification {
        /// Names the notification in the answer.
        call: CallId,
        /// What the client sent.
        request: Request,
    },
    /// A client wants to hear of changes, by `subscriptions/listen` or `resources/subscribe`.
    /// Answer with [`answer_listen`](crate::Transport::answer_listen).
    ///
    /// When a session's token changes its scopes or its claims, as at a login, one more
    /// `resources/subscribe` has all of that session's URIs in its filter.
    #[non_exhaustive]
    Listen {
        /// Names the request in the answer.
        call: CallId,
        /// What the client sent.
        request: Request,
        /// What it would hear of.
        filter: Filter,
        /// What it opens once it is accepted. There is none for `resources/subscribe`, whose
        /// changes go to its session.
        subscription: Option<SubscriptionId>,
    },
    /// A bearer token needs verifying. Answer with [`answer_token`](crate::Transport::answer_token).
    #[non_exhaustive]
    Token {
        /// The exchange that waits.
        exchange: Exchange,
        /// The token.
        token: Token,
    },
    /// A request for one of the application's own routes. Answer with
    /// [`answer_route`](crate::Transport::answer_route).
    #[non_exhaustive]
    Route {
        /// The exchange that waits.
        exchange: Exchange,
        /// The request.
        head: RequestHead,
    },
    /// A call has ended without the application's answer. Stop working on it.
    #[non_exhaustive]
    Cancelled {
        /// The call.
        call: CallId,
        /// Why.
        reason: CancelReason,
    },
    /// A call whose [`notify`](crate::Transport::notify) found its stream full has room again.
    #[non_exhaustive]
    Writable {
        /// The call.
        call: CallId,
    },
    /// A request to a client was answered, or never will be. Each question gets one such event.
    #[non_exhaustive]
    Answer {
        /// What [`request`](crate::Transport::request) returned.
        question: QuestionId,
        /// The client's result or error, or ours.
        outcome: Result<Json, Error>,
    },
    /// A subscription that was accepted is over.
    #[non_exhaustive]
    SubscriptionEnded {
        /// The subscription.
        subscription: SubscriptionId,
    },
    /// A session has begun, or has moved here from another replica.
    #[non_exhaustive]
    SessionOpened {
        /// The session.
        session: SessionId,
    },
    /// A session is over.
    #[non_exhaustive]
    SessionEnded {
        /// The session.
        session: SessionId,
        /// Why.
        reason: SessionEnd,
    },
    /// A subscription was ended with an error, since its client has missed a message for which no
    /// later update can stand.
    #[non_exhaustive]
    SubscriptionFailed {
        /// The subscription.
        subscription: SubscriptionId,
        /// The cause, as the client is told it.
        why: &'static str,
    },
    /// A shutdown's time is up, and the outcomes of some tasks were neither fetched nor stored.
    #[non_exhaustive]
    TasksLost {
        /// How many.
        tasks: usize,
    },
    /// Messages for a session were dropped unsent, because they were too many or too old. A change
    /// to a list or a resource is never among them.
    #[non_exhaustive]
    Dropped {
        /// The session.
        session: SessionId,
        /// How many.
        messages: usize,
    },
    /// A request got an HTTP error.
    Refused(Refusal),
    /// Another replica has been heard from, for the first time or after it was gone.
    #[non_exhaustive]
    PeerJoined {
        /// Its [`node`](crate::Transport::node) id.
        node: u64,
    },
    /// Another replica is gone.
    #[non_exhaustive]
    PeerGone {
        /// Its [`node`](crate::Transport::node) id.
        node: u64,
        /// Whether it said that it was stopping. If not, it has fallen silent.
        has_left: bool,
    },
    /// Sessions have moved here from other replicas. It comes once a second at most.
    #[non_exhaustive]
    SessionsTakenOver {
        /// How many since the last such event.
        sessions: usize,
    },
    /// A request has come to a server that [checks heads](crate::ConfigBuilder::check_heads) or
    /// [names principals](crate::ConfigBuilder::name_principals). Answer with
    /// [`answer_head`](crate::Transport::answer_head) or [`admit_as`](crate::Transport::admit_as).
    #[non_exhaustive]
    Head {
        /// The exchange that waits.
        exchange: Exchange,
        /// The request.
        head: RequestHead,
    },
    /// A session that began without a token now belongs to a principal.
    #[non_exhaustive]
    SessionLoggedIn {
        /// The session.
        session: SessionId,
        /// Whose it is.
        principal: Principal,
    },
    /// A request is over. It comes only after
    /// [`report_outcomes`](crate::Transport::report_outcomes).
    Finished(Outcome),
    /// A resource has been updated, on a server that
    /// [checks updates](crate::ConfigBuilder::check_updates). Answer with
    /// [`deliver`](crate::Transport::deliver).
    Update(Update),
    /// A client has subscribed to a resource, and [`Filter::by_default`] has left that out. It
    /// comes only the first time.
    ResourcesWithheld,
    /// The transport has given up on a response, and its next action is
    /// [`Abort`](crate::Action::Abort). Break it off now, even if its socket is full.
    #[non_exhaustive]
    Aborted {
        /// The exchange.
        exchange: Exchange,
    },
    /// A session no longer hears of a resource that an [`Event::Listen`] had accepted. Its client
    /// has unsubscribed, its new token may not see the resource, or the URI did not fit.
    ///
    /// [`Event::SessionEnded`] stands for all the URIs that a session has left.
    #[non_exhaustive]
    Unsubscribed {
        /// The session.
        session: SessionId,
        /// The resource.
        uri: Arc<str>,
    },
}

/// Why a call was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CancelReason {
    /// The client disconnected, and did not or could not resume.
    #[error("the client disconnected")]
    Disconnected,
    /// The client sent `notifications/cancelled` or `tasks/cancel`.
    #[error("the client cancelled the call")]
    Requested,
    /// The call ran out of time.
    #[error(
        "the server gave up on the call, which took too long (limits.call_time, limits.task_time, limits.decision_time)"
    )]
    Deadline,
    /// The call's bearer token expired while its stream was open.
    #[error("the bearer token expired during the call")]
    TokenExpired,
    /// The call's session ended.
    #[error("the session ended during the call")]
    SessionEnded,
    /// The server shut down, and the call did not finish in time.
    #[error("the server shut down before the call finished")]
    Shutdown,
    /// The server was out of memory, and the call's client was among the slowest to read.
    #[error("the server is out of memory, and the client reads too slowly (limits.memory_bytes)")]
    Overloaded,
    /// The call had no token, and its session has since been taken by a login.
    #[error("the session's client logged in during the call")]
    LoggedIn,
    /// The call was a task, and another replica has failed it because this one was cut off.
    #[error("the task's replica stopped, or was cut off from the others")]
    CutOff,
}

/// Why a session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionEnd {
    /// The client sent DELETE.
    Deleted,
    /// It was idle too long.
    Expired,
    /// It was idle or only listened, and made room for others.
    Evicted,
    /// The application ended it.
    Closed,
    /// It goes on at another replica.
    Moved,
}

/// A command about something that cannot take it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CommandError {
    /// It has been answered or cancelled, or has ended. A client can cause this at any moment, so
    /// it is safe to ignore.
    #[error("the call, exchange or session has ended")]
    Ended,
    /// It waits for another kind of answer.
    #[error("this command does not answer the event that is waiting")]
    WrongAnswer,
}

/// Why a notification was not sent.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum NotifyError {
    /// The stream is full. Send this again after [`Event::Writable`].
    #[error("the stream is full")]
    Full(Notification),
    /// Progress was not finite, or no more than before.
    #[error("progress must rise with each report")]
    NotRising,
    /// The call cannot take notifications.
    #[error(transparent)]
    Command(#[from] CommandError),
}
