//! What the driver needs from a runtime.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

/// A future for a [`Runtime`] to run.
pub type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The memory of an open [`Connection`](crate::adapter::Connection) that no limit counts.
pub const CONNECTION_BYTES: usize = 10 * 1024;

/// Spawning and timers. Any thread may call these methods.
pub trait Runtime: Send + Sync + 'static {
    /// Runs `task` in the background until it ends.
    fn spawn(&self, task: Task);

    /// Runs `work` on a thread where it may block.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);

    /// A timer that is not set. Each connection makes one, and uses it for all its deadlines.
    fn timer(&self) -> Box<dyn Timer>;

    /// The memory of each open connection that [`Limits::memory_bytes`](mcp_sansio::Limits::memory_bytes)
    /// does not count, so that the server's limits can be fitted to the machine.
    fn connection_bytes(&self) -> usize {
        CONNECTION_BYTES
    }
}

/// A timer that can be set again and again.
pub trait Timer: Send {
    /// Is ready once `deadline` has passed. Until then it arranges to wake `cx`'s waker at that
    /// time, which need not be that of the task.
    ///
    /// The deadline is mostly the same as in the last call, so that case should be cheap.
    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()>;

    /// Wakes `cx`'s waker once other tasks have had a turn.
    ///
    /// Implement it if the runtime looks at its sockets only now and then while tasks are ready, so
    /// that a busy connection does not keep it from seeing the others' requests.
    fn yield_now(&mut self, cx: &mut Context<'_>) {
        cx.waker().wake_by_ref();
    }
}
