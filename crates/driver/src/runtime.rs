//! What the driver needs from a runtime.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use crate::cluster::Port;
use crate::hub::Hub;
use crate::lock;
use crate::server::Server;
use crate::time::Alarm;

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

/// Gives `server` the runtime that it spawns on, and starts its timer and its backend there.
///
/// An adapter calls this before it serves anything. Only the first call counts.
pub fn start<R: Runtime>(server: &Server, runtime: impl FnOnce() -> R) {
    let mut is_first = false;
    let runtime = server.0.runtime.get_or_init(|| {
        is_first = true;
        Box::new(runtime())
    });
    if is_first {
        let (weak, mut alarm) = (Arc::downgrade(&server.0), Alarm::default());
        runtime.spawn(Box::pin(poll_fn(move |cx| match weak.upgrade() {
            Some(shared) => keep_time(&Server(shared), cx, &mut alarm),
            None => Poll::Ready(()),
        })));
        let backend = lock(&server.0.backend).take();
        backend.into_iter().for_each(|start| start(Port::new(server)));
    }
}

/// The one timer of the shared transport.
fn keep_time(server: &Server, cx: &mut Context<'_>, alarm: &mut Alarm) -> Poll<()> {
    let hub = Hub::shared(server);
    loop {
        let now = server.now();
        let deadline = hub.run(|state| {
            state.transport.handle_timeout(now);
            let deadline = state.transport.poll_timeout();
            state.timekeeper = Some((cx.waker().clone(), deadline));
            deadline
        });
        std::task::ready!(alarm.poll(cx, server, deadline));
    }
}
