//! What the driver needs from a runtime.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Instant, SystemTime};

use mcp_sansio::Now;

use crate::server::Server;

/// A future for a [`Runtime`] to run.
pub type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Spawning and timers. Any thread may call these methods.
pub trait Runtime: Send + Sync + 'static {
    /// Runs `task` in the background until it ends.
    fn spawn(&self, task: Task);

    /// Runs `work` on a thread where it may block.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);

    /// A timer that is not set. Each connection makes one, and uses it for all its deadlines.
    fn timer(&self) -> Box<dyn Timer>;
}

/// A timer that can be set again and again.
pub trait Timer: Send {
    /// Is ready once `deadline` has passed. Until then it arranges to wake the task at that time.
    ///
    /// The deadline is mostly the same as in the last call, so that case should be cheap.
    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()>;
}

pub(crate) type ReadClocks = Box<dyn Fn() -> (Instant, SystemTime) + Send + Sync>;

/// Turns the system's time into the core's, and back.
pub(crate) struct Clock {
    origin: Instant,
    read: ReadClocks,
}

impl Clock {
    pub(crate) fn new(read: ReadClocks) -> Self {
        Self { origin: read().0, read }
    }

    pub(crate) fn now(&self) -> Now {
        let (instant, wall) = (self.read)();
        let unix = wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Now::new(instant.saturating_duration_since(self.origin), unix)
    }
}

/// Wakes a task no later than its deadline, and perhaps earlier.
///
/// Each request pushes its connection's deadline back. Leaving the timer where it is, and setting
/// it again only after it has fired, keeps timers out of the cost of a request.
#[derive(Default)]
pub(crate) struct Alarm {
    timer: Option<Box<dyn Timer>>,
    armed: Option<mcp_sansio::Instant>,
}

impl Alarm {
    /// Is ready when it is time to look at the clock again.
    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        server: &Server,
        deadline: Option<mcp_sansio::Instant>,
    ) -> Poll<()> {
        let Some(deadline) = deadline else {
            return Poll::Pending;
        };
        let at = *self.armed.insert(self.armed.map_or(deadline, |armed| armed.min(deadline)));
        let timer = self.timer.get_or_insert_with(|| server.runtime().timer());
        std::task::ready!(timer.poll_until(cx, server.0.clock.origin + at.since_origin()));
        self.armed = None;
        Poll::Ready(())
    }
}
