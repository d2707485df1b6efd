//! The checks that a request passes before anything acts on it. They need only the settings.
//!
//! They run in this order, and the first that fails decides the answer:
//!
//! 1. [`head::route`]: `Origin`, `Host`, the path, and `OPTIONS`.
//! 2. The application checks the head, if it wants to, and names the principal or verifies the
//!    [token](bearer::token).
//! 3. [`Admission::begin`]: the method, `Accept`, `Content-Type` and the declared length.
//! 4. [`Admission::finish`]: JSON, JSON-RPC, and the rules of the message's era.

pub(crate) mod bearer;
mod bindings;
mod cors;
mod era;
pub(crate) mod head;
mod media;
mod mirror;
mod origin;

use alloc::boxed::Box;
use alloc::vec::Vec;

use bytes::Bytes;
use smallvec::SmallVec;

pub use self::bindings::{HeaderBindings, SchemaError};
pub(crate) use self::cors::Cors;
pub(crate) use self::era::{header_is_modern, without_mark};
pub(crate) use self::media::{Accepts, Framing};

use crate::auth::Principal;
use crate::budget::{Class, cost};
use crate::config::Settings;
use crate::http::RequestHead;
use crate::ids::{QuestionId, SessionId, TaskId};
use crate::refusal::Refusal;
use crate::revision::Revision;
use crate::rpc::{Envelope, Field, Kind, Method, key};

/// A request whose head or body is still being checked.
#[derive(Debug)]
pub(crate) struct Admission {
    pub(crate) head: RequestHead,
    pub(crate) principal: Option<Principal>,
    /// Whether the application has yet to check the head.
    pub(crate) awaits_check: bool,
    /// The forms of reply that the client takes. It is set once the head has passed every check.
    accepts: Option<Accepts>,
    declared: usize,
    body: Body,
    pub(crate) is_complete: bool,
}

/// Most bodies come in one piece, and are never copied.
#[derive(Debug)]
enum Body {
    Piece(Bytes),
    Gathered(Vec<u8>),
}

/// A request that has passed admission, on its way to the transport that will serve it.
///
/// It comes from `Front::take_handoff`, and goes to `Shared::adopt`.
pub struct Admitted {
    pub(crate) head: RequestHead,
    pub(crate) principal: Option<Principal>,
    pub(crate) framing: Framing,
    /// The whole body, which only a replica keeps, since it may have to relay the request.
    pub(crate) body: Option<Bytes>,
    /// The bytes that its head and its body take up.
    pub(crate) size: usize,
    pub(crate) operation: Operation,
}

#[derive(Debug)]
pub(crate) enum Operation {
    Post(Post),
    Listen(SessionId),
    Delete(SessionId),
}

#[derive(Debug)]
pub(crate) struct Post {
    pub(crate) messages: SmallVec<[Box<Envelope>; 1]>,
    pub(crate) is_batch: bool,
    /// The revision that the request names. One of the handshake era may name none.
    pub(crate) revision: Option<Revision>,
    pub(crate) session: Option<SessionId>,
}

impl Post {
    /// The first message. There is one, since an empty batch is not admitted.
    pub(crate) fn first(&self) -> &Envelope {
        &self.messages.as_slice()[0]
    }
}

impl Admission {
    /// Takes a head, and its whole body if that has come with it.
    pub(crate) fn new(head: RequestHead, body: Option<Bytes>) -> Self {
        Self {
            head,
            principal: None,
            awaits_check: false,
            accepts: None,
            declared: 0,
            is_complete: body.is_some(),
            body: Body::Piece(body.unwrap_or_default()),
        }
    }

    /// Runs the checks that follow authentication on a request that is all there.
    pub(crate) fn whole(
        head: RequestHead,
        principal: Option<Principal>,
        body: Bytes,
        settings: &Settings,
    ) -> Result<Admitted, Refusal> {
        let mut admission = Self { principal, ..Self::new(head, Some(body)) };
        admission.begin(settings)?;
        admission.finish(settings)
    }

    /// Runs the checks on the head that follow authentication.
    pub(crate) fn begin(&mut self, settings: &Settings) -> Result<(), Refusal> {
        let accepts = head::screen(&self.head, settings)?;
        self.declared = self.head.declared_length();
        head::check_length(self.declared.max(self.len()), settings)?;
        self.accepts = Some(accepts);
        Ok(())
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.accepts.is_some()
    }

    fn len(&self) -> usize {
        match &self.body {
            Body::Piece(piece) => piece.len(),
            Body::Gathered(body) => body.len(),
        }
    }

    /// The bytes that its head and its body take up, with the room that is reserved for more.
    pub(crate) fn size(&self) -> usize {
        self.head.len()
            + match &self.body {
                Body::Piece(piece) => piece.len(),
                Body::Gathered(body) => body.capacity(),
            }
    }

    /// Whether it is [small](cost::SMALL), as far as can be told.
    pub(crate) fn is_small(&self) -> bool {
        self.head.len().saturating_add(self.declared.max(self.len())) <= cost::SMALL
    }

    /// Whether all of its body has come, and it is small enough to be kept with no check for room.
    pub(crate) fn is_small_and_whole(&self) -> bool {
        let has_declared_length = self.declared > 0 && self.declared == self.len();
        (has_declared_length && self.is_small()) || self.is_free()
    }

    /// The bytes that count against `Limits::gathering_bytes`.
    pub(crate) fn gathering(&self) -> usize {
        if self.is_free() { 0 } else { self.len() }
    }

    /// Whether it cannot grow, and fits in what a connection may hold uncounted.
    fn is_free(&self) -> bool {
        self.is_complete && self.size() <= cost::FREE
    }

    pub(crate) fn push(&mut self, more: Bytes, settings: &Settings) -> Result<(), Refusal> {
        let length = self.len().saturating_add(more.len());
        head::check_length(length, settings)?;
        match &mut self.body {
            Body::Piece(piece) if piece.is_empty() && length >= self.declared => *piece = more,
            // A first piece can come in a buffer with room for the rest, from `http1::spare`.
            Body::Piece(piece) if piece.is_empty() => self.body = Body::Gathered(more.into()),
            Body::Piece(piece) => self.body = Body::Gathered([&piece[..], &more].concat()),
            Body::Gathered(body) => {
                if body.capacity() < length {
                    // A declared length is not believed, so the room is at most twice what has come.
                    let most = if length <= self.declared {
                        self.declared
                    } else {
                        settings.limits.body_bytes
                    };
                    let doubled = body.capacity().saturating_mul(2);
                    body.reserve_exact(length.max(doubled).min(most) - body.len());
                }
                body.extend_from_slice(&more);
            }
        }
        Ok(())
    }

    /// Runs the checks on a body that is complete, and reads its messages.
    pub(crate) fn finish(self, settings: &Settings) -> Result<Admitted, Refusal> {
        let size = self.size();
        let Self { head, principal, accepts, body, .. } = self;
        let framing =
            Framing::Http(accepts.expect("an admission is finished only after it has begun"));
        let body = match body {
            Body::Piece(piece) => piece,
            Body::Gathered(body) => body.into(),
        };
        let kept = settings.is_replicated().then(|| body.clone());
        let of_head = |refusal: Refusal| refusal.with_context(head.host_context());
        let session = || era::required_session(&head).map_err(of_head);
        let operation = match head.method() {
            "GET" if settings.has_sessions() => Operation::Listen(session()?),
            "DELETE" if settings.has_sessions() => Operation::Delete(session()?),
            _ => Operation::Post(era::read_post(&head, body, settings).map_err(of_head)?),
        };
        Ok(Admitted { head, principal, framing, body: kept, size, operation })
    }
}

impl Admitted {
    /// Admits a line of a connection that may have a session.
    pub(crate) fn line(
        head: RequestHead,
        principal: Option<Principal>,
        line: Bytes,
        session: Option<SessionId>,
        settings: &Settings,
    ) -> Result<Self, Refusal> {
        let size = line.len();
        let operation = Operation::Post(era::read_line(&head, line, session, settings)?);
        Ok(Self { head, principal, framing: Framing::Lines, body: None, size, operation })
    }

    /// The question that this request answers, if that decides where it must go.
    pub(crate) fn question(&self) -> Option<QuestionId> {
        let Operation::Post(Post { messages, session, .. }) = &self.operation else {
            return None;
        };
        let is_answer = |message: &Envelope| message.kind == Kind::Response;
        let decides = session.is_none() || messages.iter().all(|message| is_answer(message));
        QuestionId::read(messages.iter().find(|it| is_answer(it)).filter(|_| decides)?.id()?)
    }

    /// The task that this request is about, if the transport answers for tasks.
    pub(crate) fn task(&self, settings: &Settings) -> Option<TaskId> {
        let message =
            self.only_message().filter(|it| settings.has_tasks() && it.method.is_about_task())?;
        TaskId::read(message.target().filter(|_| takes_tasks(message))?)
    }

    pub(crate) fn session(&self) -> Option<SessionId> {
        match &self.operation {
            _ if !cfg!(feature = "sessions") => None,
            Operation::Post(post) => post.session,
            Operation::Listen(session) | Operation::Delete(session) => Some(*session),
        }
    }

    pub(crate) fn class(&self) -> Class {
        match self.messages().len() {
            _ if self.size > cost::SMALL => Class::Large,
            0 => Class::Urgent,
            1 => Class::Small,
            _ => Class::Large,
        }
    }

    /// The memory that it takes while its calls run.
    pub(crate) fn cost(&self) -> usize {
        let each = cost::CALL + cost::FIELD * self.head.field_count();
        cost::input(self.size) + each * self.messages().len()
    }

    pub(crate) fn messages(&self) -> &[Box<Envelope>] {
        match &self.operation {
            Operation::Post(post) => &post.messages,
            Operation::Listen(_) | Operation::Delete(_) => &[],
        }
    }

    pub(crate) fn has_only_notifications(&self) -> bool {
        matches!(&self.operation, Operation::Post(post) if post.messages.iter().all(|it| it.kind == Kind::Notification))
    }

    /// Whether serving this takes state that other connections can reach.
    pub(crate) fn needs_shared_state(&self, settings: &Settings) -> bool {
        let Operation::Post(post) = &self.operation else {
            return true;
        };
        if post.revision.is_some_and(|revision| !revision.has_handshake()) {
            return post.first().is_request(Method::Listen)
                || (settings.has_tasks() && concerns_tasks(post.first()));
        }
        settings.has_sessions()
            // A call that outlives its connection cannot stay with that connection's transport.
            || !settings.cancel_sessionless
            // An answer comes on any connection, or by way of another replica.
            || settings.asks_sessionless()
            || settings.is_replicated()
            || post.messages.iter().any(|message| message.kind == Kind::Response)
    }

    /// Addresses `refusal` to the request's message, if it has just one.
    pub(crate) fn refuse(&self, refusal: Refusal) -> Refusal {
        let refusal = refusal.with_context(self.head.host_context());
        match self.only_message() {
            Some(message) => refusal.addressed_to(message),
            None => refusal,
        }
    }

    pub(crate) fn only_message(&self) -> Option<&Envelope> {
        match &self.operation {
            Operation::Post(post) if !post.is_batch => Some(post.first()),
            _ => None,
        }
    }
}

fn concerns_tasks(message: &Envelope) -> bool {
    message.method.is_about_task() || (message.method == Method::CallTool && takes_tasks(message))
}

fn takes_tasks(message: &Envelope) -> bool {
    let declared = || message.get(Field::Capabilities)?.get("extensions")?.get(key::TASKS);
    message.kind == Kind::Request && declared().is_some_and(|it| it.is_object() || it.is_true())
}

/// Shows no body, since it can hold secrets.
impl core::fmt::Debug for Admitted {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Admitted")
            .field("head", &self.head)
            .field("operation", &self.operation)
            .finish_non_exhaustive()
    }
}
