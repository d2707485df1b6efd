//! The public face. Each method that takes the time goes through [`Transport::step`].

pub(crate) mod backend;
mod commands;
mod poll;

use alloc::boxed::Box;
use core::fmt;

use bytes::Bytes;

pub use self::poll::Output;
use crate::admission::Admitted;
use crate::auth::{Principal, TokenError};
use crate::config::Config;
use crate::event::{CommandError, Event};
use crate::http::{Action, HttpEvent, RequestHead, Response};
use crate::ids::Exchange;
use crate::local::{Context, Local, Notice};
use crate::replica::Replica;
use crate::rpc::Error;
use crate::seed::Seed;
use crate::stats::Stats;
use crate::tasks::Tasks;
use crate::time::{Instant, Now, earliest};

/// The server side of MCP's Streamable HTTP transport, for any number of exchanges.
///
/// Its methods fall into four families.
///
/// - **Inputs** say what happened: [`open`](Self::open), [`handle_http`](Self::handle_http) and
///   [`handle_timeout`](Self::handle_timeout).
/// - **Commands** say what the application wants: [`respond`](Self::respond),
///   [`notify`](Self::notify), [`publish`](Self::publish), [`shutdown`](Self::shutdown) and more.
/// - **Outputs** say what to do next: [`poll_event`](Self::poll_event) for the application,
///   [`poll_ready`](Self::poll_ready) and [`poll_action`](Self::poll_action) for HTTP, and
///   [`poll_timeout`](Self::poll_timeout) for the timer. [`poll`](Self::poll) stands for the first two,
///   and acts on the timer.
/// - **Getters**, such as [`stats`](Self::stats).
///
/// Any order of calls is legal, and nothing has to be drained between inputs. Output counts
/// against its stream's limit until it is pulled, so backpressure is only a matter of not calling
/// `poll_action` for a socket that is full.
///
/// # The loop
///
/// An input can cause an event, the answer to an event can make an exchange ready, and pulling an
/// action can cause another event. So after each of those, call `poll` until it has nothing. Then
/// sleep until there is input, a full socket has room, or `poll_timeout` comes.
///
/// ```
/// use core::time::Duration;
/// use mcp_sansio::{Action, Config, Event, HttpEvent, Now, Output, RequestHead, Seed, Transport, json};
///
/// // Time and entropy are inputs. A real server reads its clocks and takes 32 random bytes.
/// let now = Now::new(Duration::ZERO, Duration::from_secs(1_800_000_000));
/// let mut transport = Transport::new(Config::builder("notes", "1.0.0").build()?, Seed::new([7; 32]));
///
/// // Your HTTP stack has parsed a request.
/// let fields = [("host", "localhost"), ("accept", "*/*"), ("content-type", "application/json")];
/// let exchange = transport.open(now, RequestHead::new("POST", "/mcp", fields));
/// let body = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
/// transport.handle_http(now, exchange, HttpEvent::Body(body.into()));
/// transport.handle_http(now, exchange, HttpEvent::End);
///
/// let mut sent = Vec::new();
/// while let Some(output) = transport.poll(now) {
///     match output {
///         Output::Event(Event::Request { call, .. }) => {
///             transport.respond(now, call, Ok(json!({ "tools": [] }).into()))?;
///         }
///         Output::Event(other) => transport.answer_by_default(now, other),
///         // A real host stops when the socket is full, and goes on when that has room.
///         Output::Ready(exchange) => {
///             while let Some(action) = transport.poll_action(exchange) {
///                 sent.push(action);
///             }
///         }
///         Output::Aborted(_) => unreachable!("this client reads at once"),
///     }
/// }
///
/// assert!(matches!(sent[..], [Action::Head(_), Action::Body(_), Action::End]));
/// assert_eq!(transport.poll_timeout(), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Transport {
    local: Local,
    replica: Option<Box<Replica>>,
    tasks: Option<Box<Tasks>>,
    role: Role,
}

/// What a transport is to its server. The last two are made through [`crate::front`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It is the only one.
    Whole,
    /// It has one connection, and hands off the requests that need shared state.
    Front,
    /// It has that state. Its host decides when to shed, since only that knows the connections.
    Shared,
}

impl Transport {
    /// A transport that serves everything itself. It allocates nothing until it is used.
    pub fn new(config: Config, seed: Seed) -> Self {
        Self::with_role(config, seed, Role::Whole)
    }

    /// Starts an exchange. Follow with its body and [`HttpEvent::End`].
    ///
    /// Read the body once [`Action::Continue`](crate::Action::Continue) asks for it, so that a
    /// request that is refused costs no memory.
    pub fn open(&mut self, now: Now, head: RequestHead) -> Exchange {
        self.open_with_body(now, head, None)
    }

    /// Starts an exchange whose whole body may be at hand already. If it is, neither the body nor
    /// its end is to follow. That saves a small call about 1,100 instructions.
    pub fn open_with_body(&mut self, now: Now, head: RequestHead, body: Option<Bytes>) -> Exchange {
        self.step(now, |it| {
            let (exchange, admitted) = it.local.intake().open(head, body);
            if let Some(admitted) = admitted {
                it.serve(exchange, admitted);
            }
            exchange
        })
    }

    /// Takes what happened next to a request. It is ignored if the exchange has no more use for it.
    pub fn handle_http(&mut self, now: Now, exchange: Exchange, event: HttpEvent) {
        self.step(now, |it| {
            if let HttpEvent::Closed = event {
                it.local.disconnect(exchange);
            } else if let Some(admitted) = it.local.intake().handle_http(exchange, event) {
                it.serve(exchange, admitted);
            }
        });
    }

    /// Answers [`Event::Head`].
    ///
    /// An error refuses the request with 403, or with 503 if it is [internal](Error::internal).
    /// [`Error::too_many_requests`] and [`Error::login_required`] keep their own statuses.
    pub fn answer_head(
        &mut self,
        now: Now,
        exchange: Exchange,
        verdict: Result<(), Error>,
    ) -> Result<(), CommandError> {
        self.judge_head(now, exchange, verdict.map(|()| None))
    }

    /// Answers [`Event::Head`] with who calls, at a server that
    /// [names principals](crate::ConfigBuilder::name_principals). The request then needs no token.
    pub fn admit_as(
        &mut self,
        now: Now,
        exchange: Exchange,
        principal: Principal,
    ) -> Result<(), CommandError> {
        self.judge_head(now, exchange, Ok(Some(principal)))
    }

    fn judge_head(
        &mut self,
        now: Now,
        exchange: Exchange,
        verdict: Result<Option<Principal>, Error>,
    ) -> Result<(), CommandError> {
        self.step(now, |it| {
            if let Some(admitted) = it.local.intake().answer_head(exchange, verdict)? {
                it.serve(exchange, admitted);
            }
            Ok(())
        })
    }

    /// Answers [`Event::Token`]. A principal whose token has expired is refused.
    pub fn answer_token(
        &mut self,
        now: Now,
        exchange: Exchange,
        verdict: Result<Principal, TokenError>,
    ) -> Result<(), CommandError> {
        self.step(now, |it| {
            if let Some(admitted) = it.local.intake().answer_token(exchange, verdict)? {
                it.serve(exchange, admitted);
            }
            Ok(())
        })
    }

    /// Answers [`Event::Route`].
    pub fn answer_route(
        &mut self,
        now: Now,
        exchange: Exchange,
        response: Response,
    ) -> Result<(), CommandError> {
        self.step(now, |it| it.local.intake().answer_route(exchange, response))
    }

    /// Answers an event that the application has no use for. A loop that gives this every event which
    /// it does not handle is correct, also for the events of later releases.
    ///
    /// A request gets -32601, and a route 404. A notification is accepted, and so is a subscription,
    /// [less what no rule has allowed](crate::Filter::by_default). An event that guards access, such
    /// as a token or an update, is refused.
    pub fn answer_by_default(&mut self, now: Now, event: Event) {
        // Each fails only if its client has gone.
        let _ = match event {
            Event::Request { call, request } => {
                self.respond(now, call, Err(Error::method_not_found(request.method())))
            }
            Event::Notification { call, .. } => self.answer_notification(now, call, Ok(())),
            Event::Listen { call, filter, .. } => {
                self.answer_listen(now, call, Ok(filter.by_default()))
            }
            Event::Token { exchange, .. } => {
                self.answer_token(now, exchange, Err(TokenError::Invalid))
            }
            Event::Head { exchange, .. } => {
                let error =
                    Error::new(Error::INVALID_REQUEST, "the server has not allowed the request");
                self.answer_head(now, exchange, Err(error))
            }
            Event::Route { exchange, .. } => self.answer_route(now, exchange, Response::empty(404)),
            Event::Cancelled { .. }
            | Event::Writable { .. }
            | Event::Answer { .. }
            | Event::SubscriptionEnded { .. }
            | Event::SubscriptionFailed { .. }
            | Event::TasksLost { .. }
            | Event::SessionOpened { .. }
            | Event::SessionLoggedIn { .. }
            | Event::SessionEnded { .. }
            | Event::SessionsTakenOver { .. }
            | Event::Dropped { .. }
            | Event::Refused(_)
            | Event::PeerJoined { .. }
            | Event::PeerGone { .. }
            | Event::Update(_)
            | Event::ResourcesWithheld
            | Event::Aborted { .. }
            | Event::Unsubscribed { .. }
            | Event::Finished(_) => Ok(()),
        };
    }

    /// Acts on every deadline that has passed. It does no harm to call it early.
    pub fn handle_timeout(&mut self, now: Now) {
        self.step(now, |it| {
            it.local.handle_timeout();
            // The driver cannot make another HTTP stack let go of a body.
            it.local.abort_stalled(it.role != Role::Whole);
            // A replica's tick must find the sessions that have just expired among its deletions.
            it.take_notices();
            if let Some(replica) = replica(&mut it.replica) {
                replica.handle_timeout(&mut it.local.replica_port());
            }
        });
    }

    /// Begins a graceful shutdown.
    ///
    /// Subscriptions get their closing result and listeners end. Calls go on, and requests that
    /// still arrive are served, until [`shutdown_time`](crate::Limits::shutdown_time) has passed.
    /// Then the calls that remain get an error, and later requests 503, and output may wait for
    /// only [`linger_time`](crate::Limits::linger_time). The transport is done when
    /// [`is_idle`](Self::is_idle).
    pub fn shutdown(&mut self, now: Now) {
        self.step(now, |it| {
            // A front learns of its server's shutdown late, when its own clock may be further on.
            let since = if it.role == Role::Front { now } else { it.context().now() };
            if it.local.shutdown(since.instant())
                && let Some(replica) = replica(&mut it.replica)
            {
                replica.shutdown(&mut it.local.replica_port());
            }
        });
    }

    /// Draws all later secrets from `fresh`. Call it when a snapshot of the process has been restored,
    /// before any request, or each copy would give out the same ids of sessions, tasks and questions.
    ///
    /// What was given out before stays good, sealed state too. The [`node`](Self::node) id stays as
    /// well, and replicas must differ in it: make a replica's transport after the restore instead.
    pub fn reseed(&mut self, fresh: Seed) {
        self.local.context_mut().reseed(fresh);
    }

    /// Sets whether each request that begins from now on ends in an [`Event::Finished`]. Off at
    /// first. None is left out, so they must be polled.
    pub fn report_outcomes(&mut self, is_on: bool) {
        self.local.context_mut().report_outcomes(is_on);
    }

    /// The next thing for the application to answer or know. An event is left out if the call or
    /// the request that it asks about has ended meanwhile.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.local.poll_event()
    }

    /// An exchange that has had new actions since it was last returned from here.
    ///
    /// One that you leave undrained, because its socket is full, may not come up again: call
    /// [`poll_action`](Self::poll_action) for it when there is room.
    pub fn poll_ready(&mut self) -> Option<Exchange> {
        self.local.poll_ready()
    }

    /// The next step of `exchange`'s response.
    pub fn poll_action(&mut self, exchange: Exchange) -> Option<Action> {
        if let Some(replica) = replica(&mut self.replica)
            && let Some(action) = replica.poll_action(&mut self.local.replica_port(), exchange)
        {
            return Some(action);
        }
        let action = self.local.poll_action(exchange);
        // A subscription may now have room for the state of a task.
        if self.context().has_notice() {
            self.settle();
        }
        action
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) next. Any input or command can
    /// change it.
    pub fn poll_timeout(&self) -> Option<Instant> {
        earliest([
            self.local.next_deadline(),
            self.replica().and_then(Replica::next_deadline),
            self.tasks().and_then(Tasks::next_deadline),
        ])
    }

    /// The settings.
    pub fn config(&self) -> &Config {
        self.context().config()
    }

    /// What the transport holds now.
    pub fn stats(&self) -> Stats {
        let peers = self.replica().and_then(Replica::others_heard);
        Stats {
            tasks: self.tasks().map_or(0, Tasks::len),
            peers: peers.unwrap_or(0),
            is_connected: peers.is_some(),
            ..self.local.stats()
        }
    }

    /// Whether no exchange and no call is under way, and no session or task is being stored.
    /// During a shutdown, the outcome of each task must also have been fetched or stored.
    pub fn is_idle(&self) -> bool {
        let is_storing = |replica: &Replica| {
            let has_tasks_to_write = self.tasks().is_some_and(Tasks::is_writing);
            replica.is_handing_over(self.context())
                || (has_tasks_to_write && replica.others_heard().is_some())
        };
        self.local.is_idle() && !self.replica().is_some_and(is_storing) && !self.waits_for_tasks()
    }

    /// Whether a shutdown waits for clients to fetch the outcomes of tasks, which no other replica
    /// could give them. Go on accepting connections for as long as it does. Once the shutdown is
    /// a second old, their new calls get 503.
    pub fn awaits_polls(&self) -> bool {
        self.replica().is_none() && self.waits_for_tasks()
    }

    /// Whether the exchange's next action is [`Action::Abort`]. That needs no room, so a host whose
    /// socket is full can pull it. [`Event::Aborted`] says when this becomes true.
    pub fn is_aborted(&self, exchange: Exchange) -> bool {
        self.context().exchanges().is_aborted(exchange)
    }

    /// Counts all that it holds from scratch, and panics if a running count differs. Call it after
    /// each step of a property test or a fuzzer.
    pub fn audit(&self) {
        self.local.audit();
        self.replica().inspect(|replica| replica.audit());
        self.tasks().inspect(|tasks| tasks.audit(&self.local));
    }

    pub(crate) fn with_role(config: Config, seed: Seed, role: Role) -> Self {
        let (settings, has_parts) = (&config.0, role != Role::Front);
        let replica = (has_parts && settings.is_replicated())
            .then(|| Box::new(Replica::new(seed.node(), settings.identity.digest())));
        let tasks = (has_parts && settings.has_tasks()).then(Box::default);
        Self { local: Local::new(config, seed), replica, tasks, role }
    }

    pub(crate) fn context(&self) -> &Context {
        self.local.context()
    }

    pub(crate) fn local(&self) -> &Local {
        &self.local
    }

    pub(crate) fn local_mut(&mut self) -> &mut Local {
        &mut self.local
    }

    /// The one way in. It advances the clock, acts, and then deals with all that has come of that.
    pub(crate) fn step<T>(&mut self, now: Now, act: impl FnOnce(&mut Self) -> T) -> T {
        self.local.context_mut().advance_to(now);
        let result = act(self);
        self.settle();
        result
    }

    /// Serves a request that [`Intake`](crate::local::intake::Intake) has admitted: here, at
    /// another replica, or by a handoff.
    pub(crate) fn serve(&mut self, exchange: Exchange, admitted: Admitted) {
        if self.role == Role::Front && admitted.needs_shared_state(self.context().settings()) {
            self.local.hand_off(exchange, admitted);
        } else if let Some(replica) = replica(&mut self.replica) {
            replica.route(&mut self.local.replica_port(), exchange, admitted);
        } else {
            self.local.serve(exchange, admitted);
        }
    }

    /// Keeps the limit on memory, and lets the parts act until none has more to do.
    fn settle(&mut self) {
        // A front has no replay and no parts, and the shared transport sheds for it.
        if self.role != Role::Front || self.context().has_notice() {
            self.settle_parts();
        }
    }

    /// Keeps the limit on memory, and lets the parts act on the notices until none is left.
    fn settle_parts(&mut self) {
        if self.role == Role::Whole && self.local.must_shed() {
            self.local.shed(&[]);
        }
        self.local.trim_replay();
        loop {
            // A part must not act while a notice waits, or it could meet a call or a session that
            // has ended.
            self.take_notices();
            if !self.advance_parts() && !self.context().has_notice() {
                return self.count_backend();
            }
        }
    }

    fn count_backend(&mut self) {
        if let Some(replica) = self.replica() {
            let bytes =
                replica.bytes_for_backend() + self.tasks().map_or(0, Tasks::bytes_for_backend);
            self.local.context_mut().count_backend(bytes);
        }
    }

    /// The one way up: gives each notice to the part that it is for.
    fn take_notices(&mut self) {
        while let Some(notice) = self.local.context_mut().poll_notice() {
            match (notice, replica(&mut self.replica), tasks(&mut self.tasks)) {
                (Notice::UnwantedSession(session), ..) if cfg!(feature = "sessions") => {
                    // It may have ended meanwhile.
                    let _ = self.local.sessions().close_session(session);
                }
                (Notice::Replica(notice), Some(replica), _) => {
                    replica.take_notice(&mut self.local.replica_port(), notice)
                }
                (Notice::Task(notice), _, Some(tasks)) => {
                    tasks.take_notice(&mut self.local.task_port(), notice)
                }
                _ => {}
            }
        }
    }

    /// Has a part do one thing that was waiting, and says whether there was one.
    fn advance_parts(&mut self) -> bool {
        let mut replica = replica(&mut self.replica);
        replica.as_mut().is_some_and(|it| it.resume_one(&mut self.local.replica_port()))
            || tasks(&mut self.tasks)
                .is_some_and(|it| it.advance(&mut self.local.task_port(), replica))
    }

    fn replica(&self) -> Option<&Replica> {
        self.replica.as_deref().filter(|_| cfg!(feature = "replicas"))
    }

    fn waits_for_tasks(&self) -> bool {
        self.tasks().is_some_and(|tasks| tasks.holds_up_shutdown(self.context()))
    }

    fn tasks(&self) -> Option<&Tasks> {
        self.tasks.as_deref().filter(|_| cfg!(feature = "tasks"))
    }
}

/// The replica, if any. This takes the field, so that the caller can still use its `Local`.
fn replica(field: &mut Option<Box<Replica>>) -> Option<&mut Replica> {
    field.as_deref_mut().filter(|_| cfg!(feature = "replicas"))
}

/// The tasks, if they are on. This takes the field, so that the caller can still use its `Local`.
fn tasks(field: &mut Option<Box<Tasks>>) -> Option<&mut Tasks> {
    field.as_deref_mut().filter(|_| cfg!(feature = "tasks"))
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport")
            .field("life", &self.context().life())
            .field("stats", &self.stats())
            .finish_non_exhaustive()
    }
}
