//! How long each response has waited for its host to pull or to write some of it.
//!
//! A pull comes without the time. So it only leaves a mark, and a response that waits is looked at
//! several times within its limit. A mark counts as progress at the time of that look.

use core::mem;
use core::time::Duration;

use crate::ids::Exchange;
use crate::time::{Instant, Timers};

/// How many looks a response gets within `write_time`.
const LOOKS: u32 = 8;

pub(super) struct Stalls {
    looks: Timers<Exchange>,
    /// How long a response may wait, and the time between two looks at it.
    patience: Duration,
    interval: Duration,
    /// Whether the server has stopped, so that progress no longer earns more time.
    is_final: bool,
}

/// The wait of one response, which its exchange keeps.
#[derive(Default)]
pub(super) struct Wait {
    /// There is none while nothing waits.
    next_look: Option<Instant>,
    since: Instant,
    was_pulled: bool,
}

impl Wait {
    pub(super) fn note_pull(&mut self) {
        self.was_pulled = true;
    }
}

impl Stalls {
    pub(super) fn new(write_time: Duration) -> Self {
        let interval = (write_time / LOOKS).max(Duration::from_nanos(1));
        Self { looks: Timers::default(), patience: write_time, interval, is_final: false }
    }

    /// Starts the wait, unless it has begun.
    pub(super) fn begin(&mut self, id: Exchange, wait: &mut Wait, now: Instant) {
        if wait.next_look.is_none() {
            (wait.since, wait.was_pulled) = (now, false);
            self.looks.set(id, &mut wait.next_look, Some(now + self.interval));
        }
    }

    pub(super) fn end(&mut self, id: Exchange, wait: &mut Wait) {
        self.looks.set(id, &mut wait.next_look, None);
    }

    pub(super) fn note_progress(&self, wait: &mut Wait, now: Instant) {
        if !self.is_final {
            (wait.since, wait.was_pulled) = (now, false);
        }
    }

    /// Gives each response `linger_time` from its last progress, and no more for any later one.
    pub(super) fn stop<'a>(
        &mut self,
        linger_time: Duration,
        waits: impl Iterator<Item = (Exchange, &'a mut Wait)>,
        now: Instant,
    ) {
        for (id, wait) in waits.filter(|it| it.1.next_look.is_some()) {
            if wait.was_pulled {
                self.note_progress(wait, now);
            }
            self.looks.set(id, &mut wait.next_look, Some(now));
        }
        self.patience = self.patience.min(linger_time);
        (self.interval, self.is_final) = (self.patience, true);
    }

    pub(super) fn next_look(&self) -> Option<(Instant, Exchange)> {
        self.looks.first()
    }

    /// Takes a look that is due. If the time is up, it says so and the wait is over.
    pub(super) fn look(&mut self, id: Exchange, wait: &mut Wait, now: Instant) -> bool {
        if mem::take(&mut wait.was_pulled) {
            self.note_progress(wait, now);
        }
        let deadline = wait.since + self.patience;
        let next = (now < deadline).then(|| deadline.min(now + self.interval));
        self.looks.set(id, &mut wait.next_look, next);
        next.is_none()
    }
}
