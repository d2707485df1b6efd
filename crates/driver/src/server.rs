//! What all connections of a server share.

use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use mcp_sansio::{
    Audience, Change, Config, Error, Json, Notification, Now, Principal, RequestHead, Response,
    Seed, SessionId, Stats, Token, TokenError, Transport,
};

use crate::builder::{BuildError, Route, ServerBuilder, StartBackend, Verifier};
use crate::call::Ended;
use crate::cluster::Port;
use crate::handler::{AnyHandler, Boxed, Handler};
use crate::hub::{self, Hub, State};
use crate::lock;
use crate::roster::{Roster, Totals};
use crate::runtime::{Alarm, Clock, ReadClocks, Runtime};

/// How often a shutdown looks at calls that no connection waits for.
const DRAIN_CHECK: Duration = Duration::from_millis(20);

/// An MCP server: a config and a handler, for an adapter to serve.
///
/// Clones are handles on the same server, and work from any thread.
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
}

pub(crate) struct Shared {
    config: Config,
    pub(crate) handler: Arc<dyn AnyHandler>,
    verifier: Option<Verifier>,
    routes: Vec<(String, Route)>,
    runtime: OnceLock<Box<dyn Runtime>>,
    /// The backend, until there is a runtime for the work that it brings.
    backend: Mutex<Option<StartBackend>>,
    pub(crate) clock: Clock,
    pub(crate) seed: Mutex<Seed>,
    pub(crate) shared: Mutex<State>,
    /// The connections' transports that have asked their client something, by address.
    pub(crate) askers: Mutex<BTreeMap<u64, Weak<hub::Inner>>>,
    pub(crate) roster: Roster,
    pub(crate) totals: Totals,
    is_ready: AtomicBool,
}

impl Server {
    /// A server that needs no tokens and has no other routes.
    pub fn new(config: Config, handler: impl Handler) -> Result<Self, BuildError> {
        Self::builder(config, handler).build()
    }

    /// Starts on a server with more parts.
    pub fn builder(config: Config, handler: impl Handler) -> ServerBuilder {
        ServerBuilder {
            config,
            handler: Arc::new(handler),
            verifier: None,
            routes: Vec::new(),
            backend: None,
            environment: None,
        }
    }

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
        self.command(|transport, now| transport.notify_session(now, session, notification))
            .map_err(|_| Ended)
    }

    /// Sends a request that belongs to no call to a session's client, and waits for its result.
    pub async fn request_in_session(
        &self,
        session: SessionId,
        method: &str,
        params: Option<Json>,
    ) -> Result<Json, Error> {
        let now = self.now();
        Hub::shared(self)
            .ask(|transport| transport.request_in_session(now, session, method, params))
            .await
    }

    /// Ends a session.
    pub fn close_session(&self, session: SessionId) -> Result<(), Ended> {
        self.command(|transport, now| transport.close_session(now, session)).map_err(|_| Ended)
    }

    /// Counts of what the server holds. A call that never has to wait is not in them.
    pub fn stats(&self) -> Stats {
        self.0.totals.load()
    }

    /// The number of open connections.
    pub fn connections(&self) -> usize {
        self.0.roster.len()
    }

    /// The settings.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Whether a load balancer should send requests here. For a readiness route.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready.load(Ordering::Relaxed) && self.0.roster.shutdown_since().is_none()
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
    pub fn shutdown(&self) {
        let now = self.command(|transport, now| {
            transport.shutdown(now);
            now
        });
        self.0.roster.shut_down(now);
    }

    /// Waits until a [shutdown](Self::shutdown) has begun. A host then stops accepting.
    pub async fn shutting_down(&self) {
        poll_fn(|cx| {
            let _ = self.0.roster.poll_fewer_than(cx, 0);
            self.0.roster.shutdown_since().map_or(Poll::Pending, |_| Poll::Ready(()))
        })
        .await;
    }

    /// Waits until a [shutdown](Self::shutdown) is complete. A stalled client cannot hold that up
    /// for longer than the limits on shutdown and lingering together.
    pub async fn stopped(&self) {
        let mut alarm = Alarm::default();
        poll_fn(|cx| {
            loop {
                let is_empty = self.0.roster.poll_fewer_than(cx, 1).is_ready();
                let Some(since) = self.0.roster.shutdown_since() else {
                    return Poll::Pending;
                };
                let limits = self.config().limits();
                let (now, last) = (
                    self.now().instant(),
                    since.instant() + limits.shutdown_time + limits.linger_time,
                );
                if now >= last || (is_empty && self.has_finished()) {
                    return Poll::Ready(());
                }
                std::task::ready!(alarm.poll(
                    cx,
                    self,
                    Some(if is_empty { now + DRAIN_CHECK } else { last })
                ));
            }
        })
        .await;
    }

    /// Gives the server the runtime that it spawns on. Only the first call counts.
    ///
    /// This is for adapters, which call it before they serve anything.
    pub fn start<R: Runtime>(&self, runtime: impl FnOnce() -> R) {
        let mut is_first = false;
        let runtime = self.0.runtime.get_or_init(|| {
            is_first = true;
            Box::new(runtime())
        });
        if is_first {
            let (server, mut alarm) = (Arc::downgrade(&self.0), Alarm::default());
            runtime.spawn(Box::pin(poll_fn(move |cx| match server.upgrade() {
                Some(server) => Self(server).keep_time(cx, &mut alarm),
                None => Poll::Ready(()),
            })));
            let backend = lock(&self.0.backend).take();
            backend.into_iter().for_each(|start| start(Port::new(self)));
        }
    }

    /// Whether the shared transport has nothing left to do, or to tell the other replicas.
    fn has_finished(&self) -> bool {
        let now = self.now();
        Hub::shared(self).run(|state| {
            let is_idle = state.transport.is_idle();
            if is_idle {
                state.transport.leave(now);
            }
            let is_flushed = !state.transport.has_backend_work() && !state.backend_is_busy;
            is_idle && is_flushed
        })
    }

    /// The one timer of the shared transport.
    fn keep_time(&self, cx: &mut Context<'_>, alarm: &mut Alarm) -> Poll<()> {
        let hub = Hub::shared(self);
        loop {
            let now = self.now();
            let deadline = hub.run(|state| {
                state.transport.handle_timeout(now);
                let deadline = state.transport.poll_timeout();
                state.timekeeper = Some((cx.waker().clone(), deadline));
                deadline
            });
            std::task::ready!(alarm.poll(cx, self, deadline));
        }
    }

    pub(crate) fn assemble(parts: ServerBuilder, mut seed: Seed, read_clocks: ReadClocks) -> Self {
        Self(Arc::new(Shared {
            shared: Mutex::new(State::new(Transport::new(parts.config.clone(), seed.fork()))),
            config: parts.config,
            handler: parts.handler,
            verifier: parts.verifier,
            routes: parts.routes,
            runtime: OnceLock::new(),
            backend: Mutex::new(parts.backend),
            clock: Clock::new(read_clocks),
            seed: Mutex::new(seed),
            askers: Mutex::default(),
            roster: Roster::default(),
            totals: Totals::default(),
            is_ready: AtomicBool::new(true),
        }))
    }

    pub(crate) fn now(&self) -> Now {
        self.0.clock.now()
    }

    pub(crate) fn runtime(&self) -> &dyn Runtime {
        &**self.0.runtime.get().expect("an adapter calls Server::start before it serves")
    }

    pub(crate) fn verify(&self, token: Token) -> Boxed<Result<Principal, TokenError>> {
        let server = self.clone();
        Box::pin(async move {
            let verify =
                server.0.verifier.as_ref().expect("a server that requires tokens has a verifier");
            verify(&server, token).await
        })
    }

    pub(crate) fn route(&self, head: RequestHead) -> Boxed<Response> {
        let server = self.clone();
        Box::pin(async move {
            let wanted = head.path().trim_end_matches('/');
            let route =
                server.0.routes.iter().find(|(path, _)| path.trim_end_matches('/') == wanted);
            route.map_or(Response::empty(404), |(_, answer)| answer(&server, &head))
        })
    }

    fn command<T>(&self, command: impl FnOnce(&mut Transport, Now) -> T) -> T {
        Hub::shared(self).command(command)
    }
}

/// Lets the timer task and the backend end.
impl Drop for Shared {
    fn drop(&mut self) {
        let mut state = lock(&self.shared);
        let timekeeper = state.timekeeper.take().map(|(waker, _)| waker);
        timekeeper.into_iter().chain(state.backend.take()).for_each(std::task::Waker::wake);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
