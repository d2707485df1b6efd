//! A handler's view of one call.

use std::fmt;
use std::future::{pending, poll_fn};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_channel::oneshot;
use mcp_sansio::{
    CallId, CommandError, Error, Json, LogLevel, Notification, NotifyError, Request, TaskPolicy,
};
use tracing::Instrument;

use super::ended::Ended;
use super::peer::Peer;
use super::place::Place;
use super::server::Server;
use super::visibility::{Verdict, Visibility};
use super::{check, telemetry};
use crate::env::{Waiter, join};

/// How long the reply that names a task waits for a handler whose first steps no poll of ours takes.
const HEAD_START: Duration = Duration::from_millis(50);

/// One request, and the way back to its client.
///
/// It dereferences to the [`Request`]. Clones can go to other tasks; once the call has ended
/// they send nothing.
///
/// When a call is cancelled, its handler's future is dropped at the `await` where it stands. Give
/// work that must not stop halfway to [`run_to_end`](Self::run_to_end).
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// # use std::time::Duration;
/// async fn count(call: Call) -> Result<Json, Error> {
///     for done in 1..=3 {
///         call.sleep(Duration::from_secs(1)).await;
///         call.progress(done.into(), Some(3.0), None).await?;
///     }
///     Ok(text_result("Counted."))
/// }
/// ```
pub struct Call {
    pub(super) place: Place,
    pub(super) id: CallId,
    request: Request,
    /// A sender yields each time that this wraps, so a tight loop lets the socket be written.
    sends: AtomicU8,
    /// Under `run_as_task`, whether the handler takes its first steps on another thread or task.
    starts_elsewhere: Option<Arc<AtomicBool>>,
}

impl Call {
    pub(crate) fn new(place: &Place, id: CallId, request: Request) -> Self {
        request.check_answers_with(check::answer);
        Self { place: place.clone(), id, request, sends: AtomicU8::new(0), starts_elsewhere: None }
    }

    /// Reports progress, if the client asked for it. A report that does not rise is left out.
    pub async fn progress(
        &self,
        done: f64,
        total: Option<f64>,
        message: Option<&str>,
    ) -> Result<(), Ended> {
        self.notify(Notification::progress(done, total, message)).await
    }

    /// Sends a log message, if the client asked for its level.
    pub async fn log(&self, level: LogLevel, data: impl Into<Json>) -> Result<(), Ended> {
        self.notify(Notification::log(level, None, data)).await
    }

    /// Sends any notification. It waits while the client is too far behind.
    pub async fn notify(&self, notification: Notification) -> Result<(), Ended> {
        self.server().telemetry().sending(&notification);
        let mut must_yield = self.sends.fetch_add(1, Ordering::Relaxed) == u8::MAX;
        let mut unsent = Some(notification);
        let mut waiter = Waiter::default();
        let sent = poll_fn(|cx| {
            if std::mem::take(&mut must_yield) {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            let notification = unsent.take().expect("it is put back unless the future is ready");
            let now = self.server().now();
            self.place.run(|state| match state.transport.notify(now, self.id, notification) {
                Err(NotifyError::Full(notification)) => {
                    unsent = Some(notification);
                    // A host that has stopped pulling does not sleep in our code, and so does not report.
                    state.transport.ask_to_report();
                    state
                        .poll_ended(cx, &mut waiter, self.id)
                        .map(|()| Err(CommandError::Ended.into()))
                }
                sent => Poll::Ready(sent),
            })
        });
        match sent.await {
            Err(NotifyError::NotRising) => telemetry::progress_left_out(),
            Err(_) => return Err(Ended),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Closes the connection while the call goes on, if this client will come back for the rest.
    pub fn close_connection(&self) -> Result<(), Ended> {
        self.place.command(|it, now| it.close_connection(now, self.id)).map_err(|_| Ended)
    }

    /// Makes the call a task, when and if `policy` says so. The handler goes on as before.
    ///
    /// For a handler that decides itself, say once its questions are answered. Most need only
    /// [`Tool::task`](mcp_sansio::Tool::task).
    pub fn detach(&self, policy: &TaskPolicy) -> Result<(), Error> {
        self.place.command(|transport, now| transport.detach(now, self.id, policy))
    }

    /// Runs `handler` under `policy`, as [`Tool::task`](mcp_sansio::Tool::task) does.
    ///
    /// The client hears of the task only after the handler's first poll. So an error that has an
    /// HTTP status, such as a missing scope, keeps it if it comes before the handler first waits.
    pub async fn run_as_task<F: Future<Output = Result<Json, Error>>>(
        mut self,
        policy: &TaskPolicy,
        handler: impl FnOnce(Self) -> F,
    ) -> Result<Json, Error> {
        self.place.command(|transport, now| transport.detach_quietly(now, self.id, policy))?;
        let starts_elsewhere = self.starts_elsewhere.insert(Arc::default()).clone();
        let mut work = pin!(handler(self.clone()));
        let mut announcement = pin!(async {
            if starts_elsewhere.load(Ordering::Relaxed) {
                self.sleep(HEAD_START).await;
            }
            self.place.command(|transport, now| transport.announce_task(now, self.id));
            pending::<()>().await;
        });
        poll_fn(|cx| {
            let outcome = work.as_mut().poll(cx);
            if outcome.is_pending() {
                let _ = announcement.as_mut().poll(cx);
            }
            outcome
        })
        .await
    }

    /// Says that the handler hands its work to another thread or task. Under
    /// [`run_as_task`](Self::run_as_task), that work then has 50 ms in place of the first poll.
    pub fn starts_elsewhere(&self) {
        self.starts_elsewhere.iter().for_each(|flag| flag.store(true, Ordering::Relaxed));
    }

    /// Gives the call this long from now, in place of the limit on calls or on tasks.
    pub fn set_time_limit(&self, allowed: Duration) -> Result<(), Ended> {
        self.place.command(|it, now| it.set_time_limit(now, self.id, allowed)).map_err(|_| Ended)
    }

    /// Sleeps on whichever runtime serves the call.
    pub async fn sleep(&self, duration: Duration) {
        self.server().sleep(duration).await;
    }

    /// Runs `work` to its end in a task of its own, whatever becomes of the call and its client,
    /// and gives its output. A panic of `work` becomes the caller's.
    ///
    /// A shutdown waits for it, for at most [`shutdown_time`](mcp_sansio::Limits::shutdown_time)
    /// and [`linger_time`](mcp_sansio::Limits::linger_time) together. `serve_stdio` waits until
    /// `linger_time` after the end of its input.
    ///
    /// ```
    /// # use mcp_sansio_driver::api::*;
    /// # async fn withdraw() {}
    /// # async fn deposit() {}
    /// async fn transfer(call: Call) -> Result<Json, Error> {
    ///     let both = async {
    ///         withdraw().await;
    ///         deposit().await;
    ///     };
    ///     call.run_to_end(both).await?;
    ///     Ok(text_result("Transferred."))
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If as many futures and blocking handlers are running as [`calls`](mcp_sansio::Limits::calls)
    /// allows. `work` has then not begun.
    pub async fn run_to_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Error> {
        let (env, limit) = (self.server().env(), self.server().config().limits().calls);
        let underway = env.unfinished().begin();
        // A client that cancels each call could otherwise pile up work without bound.
        if env.unfinished().len() > limit {
            let cause = "the server has too much work that must run to its end (limits.calls)";
            return Err(Error::unavailable(cause.into()));
        }
        let (sender, outcome) = oneshot::channel();
        let task = async move {
            let _underway = underway;
            let mut work = pin!(work);
            let caught = poll_fn(|cx| {
                let polled = catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(cx)));
                polled.map_or_else(|panic| Poll::Ready(Err(panic)), |poll| poll.map(Ok))
            });
            let _ = sender.send(caught.await);
        };
        self.server().spawn(task.in_current_span());
        Ok(join(outcome).await)
    }

    /// Whether the call has been cancelled or answered.
    pub fn has_ended(&self) -> bool {
        !self.place.run(|state| state.transport.is_pending(self.id))
    }

    /// Waits until the call has been cancelled or answered. For work that a handler has spawned.
    pub async fn ended(&self) {
        let mut waiter = Waiter::default();
        poll_fn(|cx| self.place.run(|state| state.poll_ended(cx, &mut waiter, self.id))).await;
    }

    /// Whether the caller may know of the resource at `uri`, by the server's rules and the
    /// resource's scopes. For a tool or a prompt that names resources in its own text.
    pub fn sees(&self, uri: &str) -> bool {
        let visibility = self.server().0.hooks.visibility.as_ref();
        visibility.is_none_or(|it| it.judge(self.principal(), uri) != Verdict::Denied)
    }

    /// Fails if the handler that is about to run has a rule for resources that the server lacks.
    pub(crate) fn check_rule_is_known(&self, own: Option<&Visibility>) -> Result<(), Error> {
        own.map_or(Ok(()), |own| own.check_part_of(self.server().0.hooks.visibility.as_ref()))
    }

    /// The rules that hold for every resource of the server.
    #[cfg(feature = "schemars")]
    pub(crate) fn server_rules(&self) -> &[super::visibility::Rule] {
        self.server().0.hooks.visibility.as_ref().map_or(&[], |it| it.rules())
    }

    /// The other end of the connection.
    pub fn peer(&self) -> &Peer {
        Peer::of(self.request.head())
    }

    /// The server, to publish changes.
    pub fn server(&self) -> &Server {
        self.place.server()
    }
}

impl Clone for Call {
    fn clone(&self) -> Self {
        let starts_elsewhere = self.starts_elsewhere.clone();
        Self { starts_elsewhere, ..Self::new(&self.place, self.id, self.request.clone()) }
    }
}

impl Deref for Call {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.request).finish()
    }
}
