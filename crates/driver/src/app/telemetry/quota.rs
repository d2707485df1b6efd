//! Limits the rate of the log lines that clients can cause.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use mcp_sansio::{Instant, Reason};
use tracing::info;

use super::TARGET;
use crate::env::{Env, Mutex, lock};

/// So many lines of each kind are written in a window.
const LINES: usize = 10;
const WINDOW: Duration = Duration::from_secs(10);

/// Each kind has its own quota, so that a flood of one hides no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Refused(Reason),
    Dropped,
    SubscriptionFailed,
    AcceptFailed,
    ConnectionLimit,
}

pub(super) struct Quota {
    env: Arc<Env>,
    windows: Mutex<HashMap<Kind, Window>>,
}

struct Window {
    until: Instant,
    written: usize,
    left_out: usize,
}

impl Quota {
    pub(super) fn new(env: Arc<Env>) -> Self {
        Self { env, windows: Mutex::default() }
    }

    /// Whether a line of this kind may be written now. If not, one at the window's end counts it.
    pub(super) fn allows(self: &Arc<Self>, kind: Kind) -> bool {
        let now = self.env.now().instant();
        let mut windows = lock(&self.windows);
        let window = windows.entry(kind).or_insert(Window { until: now, written: 0, left_out: 0 });
        if window.until <= now {
            window.until = now + WINDOW;
            window.written = 0;
        }
        if window.written < LINES {
            window.written += 1;
            return true;
        }
        window.left_out += 1;
        let (is_first, wait) = (window.left_out == 1, window.until.saturating_duration_since(now));
        drop(windows);
        if is_first {
            let quota = self.clone();
            self.env.spawn(Box::pin(async move {
                quota.env.sleep(wait).await;
                quota.count_left_out(Some(kind));
            }));
        }
        false
    }

    /// Says how many lines were left out, of one kind or of each.
    pub(super) fn count_left_out(&self, only: Option<Kind>) {
        let counts: Vec<(Kind, usize)> = lock(&self.windows)
            .iter_mut()
            .filter(|(kind, window)| window.left_out > 0 && only.is_none_or(|only| only == **kind))
            .map(|(kind, window)| (*kind, mem::take(&mut window.left_out)))
            .collect();
        for (kind, lines) in counts {
            info!(target: TARGET, ?kind, lines, "log lines were left out");
        }
    }
}
