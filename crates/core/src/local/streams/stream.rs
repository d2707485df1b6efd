//! The state of one way back to a client.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use bytes::Bytes;
use smallvec::SmallVec;

use super::interests::Interests;
use super::queue::Queue;
use crate::admission::{Accepts, Framing};
use crate::auth::Principal;
use crate::budget::{Holder, Load, cost};
use crate::http::Payload;
use crate::ids::{CallId, EventId, Exchange, SessionKey, StreamName};
use crate::json::Json;
use crate::refusal::Refusal;
use crate::revision::Revision;
use crate::time::{Instant, earliest};
use crate::topics::Due;

/// One stream. Anyone may read it through its methods, and only `Streams` changes it.
#[derive(Debug)]
pub(in crate::local) struct Stream {
    pub(super) purpose: Purpose,
    pub(super) exchange: Option<Exchange>,
    pub(super) session: Option<SessionKey>,
    pub(super) revision: Revision,
    pub(super) framing: Framing,
    /// Whether its head must wait for its one response, though the client would take a stream.
    pub(super) keeps_json: bool,
    /// Whether the response has become an event stream. Until then its head is held back.
    pub(super) is_open: bool,
    /// Whether its client has said all that it will, and so can neither answer nor cancel.
    pub(super) is_input_over: bool,
    pub(super) is_batch: bool,
    pub(super) has_requests: bool,
    pub(super) calls: SmallVec<[CallId; 1]>,
    /// Those of its calls that wait for room.
    pub(super) blocked: Vec<CallId>,
    /// Why a notification in this POST was not accepted.
    pub(super) refusal: Option<Refusal>,
    /// How far an open stream of a session has been pulled.
    pub(super) position: Option<EventId>,
    pub(super) unsent: Queue,
    /// When its queue began to wait, or last got shorter.
    pub(super) moved_at: Instant,
    pub(super) holder: Option<Holder>,
    /// The memory of its calls and their request, or of its subscription.
    pub(super) kept: usize,
    pub(super) deadlines: Deadlines,
}

/// ```text
/// Calls ──its one call is an accepted listen──▶ Subscription ──closed──▶ Calls, with none left
/// Listener
/// ```
#[derive(Debug)]
pub(super) enum Purpose {
    /// The messages of a POST's calls. It ends when none is left and all has been pulled.
    Calls,
    Subscription(Box<Subscription>),
    /// A session's GET.
    Listener,
}

/// An accepted `subscriptions/listen`.
#[derive(Debug)]
pub(super) struct Subscription {
    pub(super) id: Json,
    /// The end of each notification, which holds the id.
    pub(super) tag: Bytes,
    pub(super) principal: Option<Principal>,
    /// What it listens for.
    pub(super) topics: Interests,
    /// The changes that wait unsent. One that found the queue empty is at its front, and is not
    /// listed.
    pub(super) changes: BTreeSet<Bytes>,
    /// The positions in `topics` of the lists and URIs whose changes have found no room.
    pub(super) due_changes: Due<usize>,
    /// The positions in `topics` of the tasks whose states have found no room.
    pub(super) due_tasks: Due<usize>,
}

/// A stream's deadlines, which share one timer.
#[derive(Debug, Default)]
pub(super) struct Deadlines {
    /// The end of the silence allowed: the stream then opens, or gets a comment.
    pub(super) silence: Option<Instant>,
    pub(super) calls: Option<Instant>,
    pub(super) token: Option<Instant>,
    /// The end of the wait for a resume.
    pub(super) resume: Option<Instant>,
    /// Where the timer stands. It is not moved when a deadline only gets later.
    pub(super) armed: Option<Instant>,
}

impl Stream {
    /// The stream of a POST.
    pub(in crate::local) fn post(
        exchange: Exchange,
        revision: Revision,
        framing: Framing,
        is_batch: bool,
        has_requests: bool,
        kept: usize,
    ) -> Self {
        Self {
            is_batch,
            has_requests,
            kept,
            ..Self::new(Purpose::Calls, Some(exchange), revision, framing)
        }
    }

    /// A stream that carries the response of one call, and nothing before it.
    pub(in crate::local) fn answer_only(
        exchange: Exchange,
        revision: Revision,
        framing: Framing,
        kept: usize,
    ) -> Self {
        Self { keeps_json: true, ..Self::post(exchange, revision, framing, false, true, kept) }
    }

    /// The stream of a task, or of a call that the server makes up. Its messages go nowhere.
    pub(in crate::local) fn unattended(revision: Revision, kept: usize) -> Self {
        Self {
            has_requests: false,
            kept,
            ..Self::new(Purpose::Calls, None, revision, Framing::Http(Accepts::Json))
        }
    }

    pub(super) fn new(
        purpose: Purpose,
        exchange: Option<Exchange>,
        revision: Revision,
        framing: Framing,
    ) -> Self {
        Self {
            purpose,
            exchange,
            session: None,
            revision,
            framing,
            keeps_json: false,
            is_open: false,
            is_input_over: false,
            is_batch: false,
            has_requests: true,
            calls: SmallVec::new(),
            blocked: Vec::new(),
            refusal: None,
            position: None,
            unsent: Queue::default(),
            moved_at: Instant::ORIGIN,
            holder: None,
            kept: 0,
            deadlines: Deadlines::default(),
        }
    }

    pub(in crate::local) fn session(&self) -> Option<SessionKey> {
        self.session.filter(|_| cfg!(feature = "sessions"))
    }

    /// What its event ids call it, if it has any.
    pub(in crate::local) fn name(&self) -> Option<StreamName> {
        self.position.map(|position| position.stream)
    }

    pub(in crate::local) fn exchange(&self) -> Option<Exchange> {
        self.exchange
    }

    pub(in crate::local) fn holder(&self) -> Option<&Holder> {
        self.holder.as_ref()
    }

    pub(super) fn load(&self) -> Load {
        Load {
            calls: self.calls.len(),
            subscriptions: self.subscription().is_some().into(),
            kept: cost::STREAM + self.kept,
            ..self.unsent.load()
        }
    }

    pub(in crate::local) fn unsent_bytes(&self) -> usize {
        self.unsent.bytes()
    }

    pub(in crate::local) fn calls(&self) -> &[CallId] {
        &self.calls
    }

    pub(in crate::local) fn is_connected(&self) -> bool {
        self.exchange.is_some()
    }

    /// Whether it was made [unattended](Self::unattended). Ask this only of a stream that has a
    /// request.
    pub(in crate::local) fn is_unattended(&self) -> bool {
        !self.has_requests
    }

    /// Whether its response has a status, or can still get one.
    pub(in crate::local) fn has_status(&self) -> bool {
        self.is_open || self.is_connected()
    }

    pub(in crate::local) fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    pub(in crate::local) fn is_input_over(&self) -> bool {
        self.is_input_over
    }

    /// Whether it can carry more than responses.
    pub(in crate::local) fn carries_events(&self) -> bool {
        self.may_be_events() && !self.keeps_json && self.is_reachable()
    }

    /// Whether its one call still decides the HTTP status.
    pub(in crate::local) fn can_refuse(&self) -> bool {
        !self.is_open && !self.is_batch && self.is_connected()
    }

    /// Whether nothing is left but to end it.
    pub(in crate::local) fn is_spent(&self) -> bool {
        matches!(self.purpose, Purpose::Calls) && self.calls.is_empty() && self.unsent.is_empty()
    }

    /// Whether a message sent now could reach the client, at once or after a resume.
    pub(super) fn is_reachable(&self) -> bool {
        self.is_connected() || self.position.is_some()
    }

    /// Whether the client would take an event stream for an answer.
    pub(super) fn may_be_events(&self) -> bool {
        self.framing.takes_stream() && self.has_requests
    }

    /// Whether the server may close its connection and count on the client to resume.
    pub(super) fn can_be_polled(&self) -> bool {
        self.session().is_some()
            && self.revision.primes_streams()
            && self.carries_events()
            && self.framing.has_own_connection()
    }

    /// The exchange to which it sends events now.
    pub(super) fn flows_to(&self) -> Option<Exchange> {
        self.exchange.filter(|_| self.is_open)
    }

    pub(super) fn subscription(&self) -> Option<&Subscription> {
        match &self.purpose {
            Purpose::Subscription(subscription) => Some(subscription),
            Purpose::Calls | Purpose::Listener => None,
        }
    }

    pub(super) fn subscription_mut(&mut self) -> Option<&mut Subscription> {
        match &mut self.purpose {
            Purpose::Subscription(subscription) => Some(subscription),
            Purpose::Calls | Purpose::Listener => None,
        }
    }

    /// The one place where the purpose changes, with the memory that it keeps. Gives the old one.
    pub(super) fn set_purpose(&mut self, next: Purpose, kept: usize) -> Purpose {
        self.kept = kept;
        core::mem::replace(&mut self.purpose, next)
    }

    /// Whether the same change waits in a subscription's queue.
    pub(super) fn has_waiting(&self, change: &Bytes) -> bool {
        self.unsent.iter().next().is_some_and(|first| first.shared == *change)
            || self.subscription().is_some_and(|it| it.changes.contains(change))
    }

    pub(super) fn pop_unsent(&mut self) -> Option<Payload> {
        let payload = self.unsent.pop()?;
        if let Purpose::Subscription(subscription) = &mut self.purpose {
            subscription.changes.remove(&payload.shared);
            if self.unsent.is_empty() {
                subscription.changes = BTreeSet::new();
            }
        }
        Some(payload)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let Deadlines { silence, calls, token, resume, .. } = self.deadlines;
        // A token's expiry ends a stream that is flowing, and not a short call that it let in.
        earliest([silence, calls, self.flows_to().and(token), resume])
    }
}
