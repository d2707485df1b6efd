//! Readiness and graceful shutdown.

use std::future::poll_fn;
use std::sync::atomic::Ordering;
use std::task::{Poll, ready};
use std::time::Duration;

use mcp_sansio::Instant;

use crate::app::{Place, Server};
use crate::env::{Alarm, Waiter};

/// How often a shutdown looks at its listeners, and at work that no connection waits for.
const DRAIN_CHECK: Duration = Duration::from_millis(20);

impl Server {
    /// Whether a load balancer should send requests here. For a readiness route.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready.load(Ordering::Relaxed) && self.links().shutdown_since().is_none()
    }

    /// Sets what [`is_ready`](Self::is_ready) says. Requests are served either way.
    ///
    /// Official clients do not retry a 503. So before a shutdown, set this to false and give the
    /// load balancer time to notice.
    pub fn set_ready(&self, is_ready: bool) {
        self.0.is_ready.store(is_ready, Ordering::Relaxed);
    }

    /// Begins a graceful shutdown, and returns at once.
    ///
    /// The server stops accepting, closes idle connections and ends subscriptions. Running calls
    /// get [`Limits::shutdown_time`](mcp_sansio::Limits::shutdown_time) to finish, and then an error.
    /// Within that time, a server without replicas goes on accepting until the outcome of each task
    /// has been fetched.
    pub fn shutdown(&self) {
        let now = self.command(|transport, now| {
            transport.shutdown(now);
            now
        });
        self.links().shut_down(now);
    }

    /// Waits until a [shutdown](Self::shutdown) has begun. A host then stops accepting.
    pub async fn shutting_down(&self) {
        let mut waiter = Waiter::default();
        poll_fn(|cx| {
            let _ = self.links().poll_fewer_than(cx, &mut waiter, 0);
            self.links().shutdown_since().map_or(Poll::Pending, |_| Poll::Ready(()))
        })
        .await;
    }

    /// Waits until a [shutdown](Self::shutdown) is complete. Neither a stalled client nor work that
    /// [runs to its end](crate::api::Call::run_to_end) can hold that up for longer than the limits
    /// on shutdown and lingering together.
    pub async fn stopped(&self) {
        let mut waiter = Waiter::default();
        let mut alarm = Alarm::default();
        poll_fn(|cx| {
            loop {
                let has_no_link = self.links().poll_fewer_than(cx, &mut waiter, 1).is_ready();
                let Some(last) = self.last_moment() else {
                    return Poll::Pending;
                };
                let now = self.now().instant();
                let is_deserted = self.links().is_deserted() && self.env().unfinished().len() == 0;
                if now >= last || (is_deserted && self.has_finished()) {
                    return Poll::Ready(());
                }
                let next = if has_no_link { now + DRAIN_CHECK } else { last };
                ready!(alarm.poll(cx, self.env(), Some(next)));
            }
        })
        .await;
        self.telemetry().stopped(self.env().unfinished().len());
    }

    /// Waits for blocking handlers and for work that runs to its end: until `until`, or during a
    /// shutdown for as long as that lasts.
    pub(super) async fn finish_work(&self, until: Instant) {
        while self.env().unfinished().len() > 0
            && self.now().instant() < self.last_moment().unwrap_or(until)
        {
            self.sleep(DRAIN_CHECK).await;
        }
        self.telemetry().stopped(self.env().unfinished().len());
    }

    /// Waits until a shutdown that has begun needs no more connections for the polls of tasks.
    /// A host that serves tasks awaits it after [`shutting_down`](Self::shutting_down), and only
    /// then stops accepting.
    pub async fn polls_ended(&self) {
        while Place::shared(self).run(|state| state.transport.awaits_polls()) {
            self.sleep(DRAIN_CHECK).await;
        }
    }

    /// When a shutdown that has begun is over, whatever is left.
    fn last_moment(&self) -> Option<Instant> {
        let limits = self.config().limits();
        Some(self.links().shutdown_since()?.instant() + limits.shutdown_time + limits.linger_time)
    }

    /// Whether the shared transport has nothing left to do, or to tell the other replicas.
    fn has_finished(&self) -> bool {
        let now = self.now();
        Place::shared(self).run(|state| {
            let is_idle = state.transport.is_idle();
            if is_idle {
                state.transport.leave(now);
            }
            is_idle && state.is_flushed()
        })
    }
}
