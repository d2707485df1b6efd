//! Handlers that block, on a thread of their own.

use std::future::poll_fn;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use mcp_sansio::{Error, Json, LogLevel, Notification};

use crate::call::{Call, Ended};
use crate::handler::Handler;
use crate::lock;
use crate::server::Server;

/// Makes a [`Handler`] of a function that blocks. It works on every adapter.
///
/// The function runs on another thread, so the connection still sends keep-alives and notices a
/// disconnect. A thread cannot be stopped from outside: after a cancellation its sends and sleeps
/// fail, and long work should look at [`Call::has_ended`].
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// let motd = json!({ "name": "motd", "inputSchema": { "type": "object" } });
/// let tools = Tools::new().tool(motd, blocking(|_| {
///     let text = std::fs::read_to_string("/etc/motd");
///     Ok(text_result(&text.map_err(|_| Error::internal("there is no message today"))?))
/// }))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn blocking<F>(function: F) -> impl Handler
where
    F: Fn(BlockingCall) -> Result<Json, Error> + Send + Sync + 'static,
{
    let function = Arc::new(function);
    move |call: Call| {
        let (function, server) = (function.clone(), call.server().clone());
        async move {
            // It may have waited for a thread until nobody wants it.
            let run = move || {
                if call.has_ended() { Err(Ended.into()) } else { function(BlockingCall(call)) }
            };
            unblock(&server, run).await
        }
    }
}

/// A [`Call`] whose methods block where the call's own would wait.
#[derive(Clone, Debug)]
pub struct BlockingCall(Call);

impl BlockingCall {
    /// See [`Call::progress`].
    pub fn progress(
        &self,
        done: f64,
        total: Option<f64>,
        message: Option<&str>,
    ) -> Result<(), Ended> {
        wait(self.0.progress(done, total, message))
    }

    /// See [`Call::log`].
    pub fn log(&self, level: LogLevel, data: impl Into<Json>) -> Result<(), Ended> {
        wait(self.0.log(level, data))
    }

    /// See [`Call::notify`].
    pub fn notify(&self, notification: Notification) -> Result<(), Ended> {
        wait(self.0.notify(notification))
    }

    /// See [`Call::request`].
    pub fn request(&self, method: &str, params: Option<Json>) -> Result<Json, Error> {
        wait(self.0.request(method, params))
    }

    /// Sleeps, but fails as soon as the call has ended.
    pub fn sleep(&self, duration: Duration) -> Result<(), Ended> {
        match wait_until(self.0.ended(), Instant::now().checked_add(duration)) {
            Some(()) => Err(Ended),
            None => Ok(()),
        }
    }
}

impl Deref for BlockingCall {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.0
    }
}

/// Runs `work` on one of the runtime's threads for that. Its panic becomes the caller's.
pub(crate) async fn unblock<T: Send + 'static>(
    server: &Server,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    let slot = Arc::new(Mutex::new((None::<thread::Result<T>>, Waker::noop().clone())));
    let (filled, span) = (slot.clone(), tracing::Span::current());
    server.runtime().spawn_blocking(Box::new(move || {
        let result = catch_unwind(AssertUnwindSafe(|| span.in_scope(work)));
        let (_, waker) =
            std::mem::replace(&mut *lock(&filled), (Some(result), Waker::noop().clone()));
        waker.wake();
    }));
    let result = poll_fn(|cx| {
        let (result, waker) = &mut *lock(&slot);
        waker.clone_from(cx.waker());
        result.take().map_or(Poll::Pending, Poll::Ready)
    });
    result.await.unwrap_or_else(|panic| resume_unwind(panic))
}

pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    wait_until(future, None).expect("with no deadline, only the future ends the wait")
}

fn wait_until<T>(future: impl Future<Output = T>, deadline: Option<Instant>) -> Option<T> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());

    let mut future = pin!(future);
    WAKER.with(|waker| {
        loop {
            if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(waker)) {
                return Some(value);
            }
            match deadline {
                Some(deadline) => {
                    thread::park_timeout(deadline.checked_duration_since(Instant::now())?)
                }
                None => thread::park(),
            }
        }
    })
}
