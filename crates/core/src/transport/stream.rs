//! The state of one way back to a client.

use alloc::boxed::Box;
use alloc::collections::VecDeque;

use smallvec::SmallVec;

use super::subscriptions::Subscription;
use super::{CallId, Exchange};
use crate::admission::Forms;
use crate::http::Payload;
use crate::refusal::Refusal;
use crate::revision::Revision;
use crate::session::{EventId, SessionKey};
use crate::time::{Instant, earliest};

#[derive(Debug)]
pub(super) struct Stream {
    pub(super) purpose: Purpose,
    pub(super) exchange: Option<Exchange>,
    pub(super) session: Option<SessionKey>,
    pub(super) revision: Revision,
    pub(super) forms: Forms,
    /// Whether the application wants one JSON object, though the client would take a stream.
    pub(super) keeps_json: bool,
    /// Whether the response has become an event stream. Until then its head is held back.
    pub(super) is_open: bool,
    pub(super) is_batch: bool,
    pub(super) has_requests: bool,
    /// Whether a sender waits for room.
    pub(super) is_awaited: bool,
    pub(super) calls: SmallVec<[CallId; 1]>,
    /// Why a notification in this POST was not accepted.
    pub(super) refusal: Option<Refusal>,
    /// How far an open stream of a session has been pulled.
    pub(super) position: Option<EventId>,
    pub(super) unsent: VecDeque<Payload>,
    pub(super) unsent_bytes: usize,
    pub(super) clocks: Clocks,
}

#[derive(Debug)]
pub(super) enum Purpose {
    /// The messages of a POST's calls. It ends when none is left and all has been pulled.
    Calls,
    Subscription(Box<Subscription>),
    /// A session's GET.
    Listener,
}

/// A stream's deadlines, which share one timer.
#[derive(Debug, Default)]
pub(super) struct Clocks {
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
    pub(super) fn new(
        purpose: Purpose,
        exchange: Exchange,
        revision: Revision,
        forms: Forms,
    ) -> Self {
        Self {
            purpose,
            exchange: Some(exchange),
            session: None,
            revision,
            forms,
            keeps_json: false,
            is_open: false,
            is_batch: false,
            has_requests: true,
            is_awaited: false,
            calls: SmallVec::new(),
            refusal: None,
            position: None,
            unsent: VecDeque::new(),
            unsent_bytes: 0,
            clocks: Clocks::default(),
        }
    }

    /// Whether a message sent now could reach the client, at once or after a resume.
    pub(super) fn is_reachable(&self) -> bool {
        self.exchange.is_some() || self.position.is_some()
    }

    /// Whether it can carry more than responses.
    pub(super) fn carries_events(&self) -> bool {
        self.may_be_events() && !self.keeps_json && self.is_reachable()
    }

    /// Whether the client would take an event stream for an answer.
    pub(super) fn may_be_events(&self) -> bool {
        self.forms != Forms::Json && self.has_requests
    }

    /// Whether the server may close its connection and count on the client to resume.
    pub(super) fn can_be_polled(&self) -> bool {
        self.session.is_some() && self.revision.primes_streams() && self.carries_events()
    }

    /// Whether nothing is left but to end it.
    pub(super) fn is_spent(&self) -> bool {
        matches!(self.purpose, Purpose::Calls) && self.calls.is_empty() && self.unsent.is_empty()
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let Clocks { silence, calls, token, resume, .. } = self.clocks;
        // A token's expiry ends a stream that is flowing, and not a short call that it let in.
        let token = token.filter(|_| self.is_open && self.exchange.is_some());
        earliest([silence, calls, token, resume])
    }
}
