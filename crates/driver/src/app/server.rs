//! What all connections of a server share.

use std::fmt;
use std::future::poll_fn;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::task::Poll;
use std::time::Duration;

use mcp_sansio::{
    Audience, Change, Config, Notification, Now, Principal, SessionId, Stats, Transport,
};

use super::ended::Ended;
use super::faults::contain;
use super::handler::Erased;
use super::hooks::Hooks;
use super::place::Place;
use super::telemetry::{self, Telemetry};
use super::turns::Turns;
use crate::cell::{Common, Links};
use crate::env::{Env, Mutex};

/// An MCP server: a config and a handler, for an adapter to serve.
///
/// Clones are handles on the same server, and work from any thread.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// let server = Server::new(Config::builder("notes", "1.0.0").build()?, Tools::new())?;
/// assert!(server.is_ready());
///
/// let handle = server.clone();
/// std::thread::spawn(move || handle.shutdown()).join().unwrap();
/// assert!(!server.is_ready());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Server(pub(crate) Arc<Shared>);

/// A handle that does not keep its [`Server`] alive, so the server's own handler can hold it.
#[derive(Clone, Debug)]
pub struct WeakServer(pub(crate) Weak<Shared>);

impl WeakServer {
    /// The server, unless it has been dropped.
    pub fn upgrade(&self) -> Option<Server> {
        self.0.upgrade().map(Server)
    }

    pub(crate) fn is(&self, server: &Server) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&server.0)
    }
}

pub(super) type StartBackend = Box<dyn FnOnce(&Server) + Send>;

pub(crate) struct Shared {
    pub(super) config: Config,
    /// The config with lower limits, if the start has found that the machine needs those.
    pub(super) fitted: OnceLock<Config>,
    pub(crate) handler: Arc<dyn Erased>,
    pub(super) hooks: Hooks,
    pub(crate) stdio_principal: Option<Principal>,
    pub(super) telemetry: Telemetry,
    pub(super) turns: Turns,
    pub(super) env: Arc<Env>,
    /// The backend, until there is a runtime for the work that it brings.
    pub(super) backend: Mutex<Option<StartBackend>>,
    pub(super) is_replica: bool,
    pub(super) common: Common,
    pub(crate) is_ready: AtomicBool,
}

impl Server {
    /// Tells every client that listens for it about a change. It never waits.
    pub fn publish(&self, change: &Change) {
        self.publish_to(&Audience::Everyone, change);
    }

    /// Tells only some clients about a change.
    pub fn publish_to(&self, audience: &Audience, change: &Change) {
        self.command(|transport, now| transport.publish(now, audience, change));
    }

    /// Sends a notification that belongs to no call to a session's client.
    pub fn notify_session(
        &self,
        session: SessionId,
        notification: Notification,
    ) -> Result<(), Ended> {
        self.telemetry().sending(&notification);
        self.command(|transport, now| transport.notify_session(now, session, notification))
            .map_err(|_| Ended)
    }

    /// Ends a session.
    pub fn close_session(&self, session: SessionId) -> Result<(), Ended> {
        self.command(|transport, now| transport.close_session(now, session)).map_err(|_| Ended)
    }

    /// Runs `task` in the background, on whichever runtime serves the server, from when one does.
    ///
    /// A shutdown does not wait for it. [`shutting_down`](Self::shutting_down) tells it of one.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut task = Box::pin(task);
        let contained =
            poll_fn(move |cx| contain(|| task.as_mut().poll(cx)).unwrap_or(Poll::Ready(())));
        self.env().spawn(Box::pin(contained));
    }

    /// Sleeps on that runtime.
    ///
    /// # Panics
    ///
    /// If no adapter serves the server yet. In a [spawned](Self::spawn) task, one does.
    pub async fn sleep(&self, duration: Duration) {
        self.env().sleep(duration).await;
    }

    /// Counts of what the server holds. A call that never has to wait is not in them.
    pub fn stats(&self) -> Stats {
        self.0.common.stats()
    }

    /// The number of open connections.
    pub fn connections(&self) -> usize {
        self.links().counted()
    }

    /// The settings. Once an adapter serves, the limits are those that fit the machine.
    pub fn config(&self) -> &Config {
        self.0.fitted.get().unwrap_or(&self.0.config)
    }

    pub(crate) fn downgrade(&self) -> WeakServer {
        WeakServer(Arc::downgrade(&self.0))
    }

    pub(crate) fn env(&self) -> &Env {
        &self.0.env
    }

    pub(crate) fn telemetry(&self) -> &Telemetry {
        &self.0.telemetry
    }

    pub(crate) fn links(&self) -> &Links {
        &self.0.common.links
    }

    pub(crate) fn now(&self) -> Now {
        self.0.env.now()
    }

    /// Whether a transport is to report outcomes. The spans of the library's own methods come from
    /// those.
    pub(crate) fn wants_outcomes(&self) -> bool {
        !self.0.hooks.observers.is_empty() || telemetry::has_spans()
    }

    /// Tells a new transport what the server's other transports have been told.
    pub(super) fn prepare(&self, transport: &mut Transport) {
        transport.report_outcomes(self.wants_outcomes());
        if let Some(since) = self.links().shutdown_since() {
            transport.shutdown(since);
        }
    }

    pub(crate) fn command<T>(&self, command: impl FnOnce(&mut Transport, Now) -> T) -> T {
        Place::shared(self).command(command)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
