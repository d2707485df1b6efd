//! What a connection is doing, and until when it may.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use mcp_sansio::Limits;
use tokio::time::Instant;

use super::socket::READ_BYTES;
use crate::lock;
use crate::skip::Skipping;

/// How long an idle connection stays open once it is to close. A request that crosses the close is
/// lost, so a pool gets this long to use the connection once more and be told.
const LAST_CALL: Duration = Duration::from_secs(1);

/// The pipelined requests after which a connection yields. hyper's own yield, after 16, does not have
/// tokio look at the other sockets.
const TURN: usize = 8;

/// A connection's socket, its requests and its `Watch` each have a clone.
#[derive(Clone)]
pub(super) struct Activity(Arc<Mutex<State>>);

pub(super) struct State {
    /// The requests whose responses hyper has not yet taken whole.
    requests: usize,
    has_served: bool,
    /// The requests that have begun since the socket last ran dry.
    streak: usize,
    /// When a request last ended or was still being skipped, or output last left.
    quiet_since: Instant,
    /// When the wait for the current head began, and the bytes of it that have come.
    head: Option<(Instant, usize)>,
    skipping: Skipping,
    /// The bytes of bodies that hyper has taken and not yet written.
    unsent: usize,
    /// Since when the socket has taken no output.
    blocked_since: Option<Instant>,
    closing_since: Option<Instant>,
    /// The task of an HTTP/2 connection, whose requests run in other tasks.
    http2_task: Option<Waker>,
}

/// Why a connection's time is up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lapse {
    /// No request has come.
    Idle,
    /// A head has begun and not ended.
    Head,
    /// The client does not read, memory or connections are short, or a shutdown can wait no longer.
    Over,
}

/// Counts as a request under way until it is dropped.
pub(super) struct Busy(Activity);

/// Counts as output in hyper's buffers until it is dropped.
pub(super) struct Unsent(Activity, usize);

impl Activity {
    /// The activity of a connection that was accepted just now.
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self(Arc::new(Mutex::new(State {
            requests: 0,
            has_served: false,
            streak: 0,
            quiet_since: now,
            head: Some((now, 0)),
            skipping: Skipping::default(),
            unsent: 0,
            blocked_since: None,
            closing_since: None,
            http2_task: None,
        })))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    pub(super) fn begin_request(&self) -> Busy {
        let mut state = self.state();
        state.requests += 1;
        state.has_served = true;
        // hyper would keep the buffer of a long head for as long as the connection lasts.
        if state.head.take().is_some_and(|(_, length)| length > 2 * READ_BYTES) {
            state.begin_closing();
        }
        Busy(self.clone())
    }
}

impl State {
    /// Takes bytes from the socket. Those of HTTP/2 say nothing, since they may be only pings.
    pub(super) fn note_read(&mut self, bytes: &[u8]) {
        if self.requests > 0 || self.http2_task.is_some() {
            return;
        }
        if self.skipping.is_under_way() {
            self.quiet_since = Instant::now();
        } else if let Some((_, length)) = &mut self.head {
            *length += bytes.len();
        } else if bytes.iter().any(|byte| !b"\r\n".contains(byte)) {
            self.head = Some((Instant::now(), bytes.len()));
        }
    }

    pub(super) fn note_dry(&mut self) {
        self.streak = 0;
    }

    /// Counts a request, and says whether other connections are to have a turn before it.
    pub(super) fn ends_turn(&mut self) -> bool {
        self.streak = (self.streak + 1) % TURN;
        self.streak == 0
    }

    /// Whether no request is under way, and nothing is left to write.
    pub(super) fn is_idle(&self) -> bool {
        self.requests == 0 && self.unsent == 0 && self.blocked_since.is_none()
    }

    pub(super) fn note_write(&mut self, is_blocked: bool) {
        self.blocked_since = is_blocked.then(|| self.blocked_since.unwrap_or_else(Instant::now));
    }

    pub(super) fn note_skipping(&mut self, skipping: Skipping) {
        self.skipping = skipping;
    }

    pub(super) fn note_http2(&mut self, task: Waker) {
        self.http2_task = Some(task);
        self.head = self.head.map(|(since, _)| (since, 0));
    }

    /// From now on the connection is open only for a last request.
    pub(super) fn begin_closing(&mut self) {
        self.closing_since.get_or_insert_with(Instant::now);
    }

    pub(super) fn is_closing(&self) -> bool {
        self.closing_since.is_some()
    }

    /// The bytes that hyper holds for the client.
    pub(super) fn buffered(&self) -> usize {
        self.unsent + self.head.map_or(0, |(_, length)| length)
    }

    /// The next deadline. A request under way has none here, since its service times it.
    pub(super) fn deadline(&self, limits: &Limits) -> Option<(Instant, Lapse)> {
        Some(match (self.blocked_since, self.head, self.closing_since) {
            (Some(since), ..) => (since + limits.write_time, Lapse::Over),
            _ if self.requests > 0 => return None,
            // The client of an HTTP/2 connection has not opened its window for the last of a body.
            _ if self.unsent > 0 => (self.quiet_since + limits.write_time, Lapse::Over),
            (_, Some((since, 1..)), _) => (since + limits.head_time, Lapse::Head),
            (.., Some(since)) => {
                // No client tries again on a connection that it has only just opened.
                let quiet = if self.has_served { LAST_CALL } else { limits.linger_time };
                ((since + LAST_CALL).max(self.quiet_since + quiet), Lapse::Idle)
            }
            (_, Some((since, 0)), None) => (since + limits.head_time, Lapse::Idle),
            (_, None, None) => (self.quiet_since + limits.idle_time, Lapse::Idle),
        })
    }

    fn wake_http2_task(&self) {
        self.http2_task.iter().for_each(Waker::wake_by_ref);
    }
}

impl Busy {
    pub(super) fn activity(&self) -> &Activity {
        &self.0
    }

    pub(super) fn hand_over(&self, bytes: usize) -> Unsent {
        let mut state = self.0.state();
        state.unsent += bytes;
        state.wake_http2_task();
        Unsent(self.0.clone(), bytes)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.requests -= 1;
        if state.requests == 0 {
            state.quiet_since = Instant::now();
            state.wake_http2_task();
        }
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.unsent -= self.1;
        state.quiet_since = Instant::now();
    }
}
