//! The state machine.
//!
//! Three things are kept apart. An *exchange* is one HTTP request and its response. A *stream* is
//! the way back to the client for one POST or GET; in a session it can outlive its exchange and be
//! given another. A *call* is one JSON-RPC message that the application has yet to answer.
//!
//! A request passes through `intake`, `dispatch`, `calls`, `outcome` and `delivery`, and leaves by
//! `exchange`.

mod bridge;
mod calls;
mod cluster;
mod deadlines;
mod delivery;
mod dispatch;
mod event;
mod exchange;
mod front;
mod intake;
mod listeners;
mod outcome;
mod publish;
mod questions;
mod replay;
mod sessions;
mod stats;
mod stream;
mod subscriptions;
mod terms;

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::fmt;

use self::calls::{Call, Duty};
use self::cluster::Cluster;
pub use self::event::{CancelReason, CommandError, Event, NotifyError, SessionEnd};
use self::exchange::ExchangeState;
use self::publish::Topics;
use self::questions::Question;
pub use self::stats::Stats;
use self::stream::Stream;
pub use self::subscriptions::SubscriptionId;
use crate::config::{Config, Limits, Settings};
use crate::seed::Seed;
use crate::session::{QuestionId, Sessions};
use crate::table::{Table, id};
use crate::time::{Instant, Now, Timers, earliest};

id! {
    /// Names one HTTP request and its response, within one transport. Never reused.
    pub struct Exchange;
}

id! {
    /// Names one message that the application has yet to answer, within one transport. Never
    /// reused.
    pub struct CallId;
}

id! { pub(crate) struct StreamId; }

/// Events that only inform are dropped while this many events wait to be polled.
const NEWS_KEPT: usize = 4096;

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
///   [`poll_timeout`](Self::poll_timeout) for the timer.
/// - **Getters**, such as [`stats`](Self::stats).
///
/// Any order of calls is legal, and nothing has to be drained between inputs. Output counts
/// against its stream's limit until it is pulled, so backpressure is only a matter of not calling
/// `poll_action` for a socket that is full. The [crate's documentation](crate) shows the loop.
pub struct Transport {
    config: Config,
    seed: Seed,
    now: Now,
    is_front: bool,
    address: Option<u64>,
    exchanges: Table<Exchange, ExchangeState>,
    streams: Table<StreamId, Stream>,
    calls: Table<CallId, Call>,
    questions: BTreeMap<QuestionId, Question>,
    question_timers: Timers<QuestionId>,
    sessions: Sessions,
    topics: Topics,
    timers: Timers<Timer>,
    ready: BTreeSet<Exchange>,
    events: VecDeque<Event>,
    life: Life,
    cluster: Option<Box<Cluster>>,
    /// The counts that no collection's length gives.
    counts: Stats,
    /// The calls and gathering bytes of the server's other transports.
    outside: (usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Exchange(Exchange),
    Stream(StreamId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    Serving,
    Draining { since: Instant, until: Instant },
    Stopped,
}

impl Transport {
    /// A transport that serves everything itself. It allocates nothing until it is used.
    pub fn new(config: Config, seed: Seed) -> Self {
        Self::with_role(config, seed, false)
    }

    fn with_role(config: Config, seed: Seed, is_front: bool) -> Self {
        Self {
            cluster: (config.0.is_replicated && !is_front).then(Box::default),
            config,
            seed,
            now: Now::new(Default::default(), Default::default()),
            is_front,
            address: None,
            exchanges: Table::new(),
            streams: Table::new(),
            calls: Table::new(),
            questions: BTreeMap::new(),
            question_timers: Timers::new(),
            sessions: Sessions::new(),
            topics: Topics::default(),
            timers: Timers::new(),
            ready: BTreeSet::new(),
            events: VecDeque::new(),
            life: Life::Serving,
            counts: Stats::default(),
            outside: (0, 0),
        }
    }

    /// Acts on every deadline that has passed. It does no harm to call it early.
    pub fn handle_timeout(&mut self, now: Now) {
        self.now.advance_to(now);
        let now = self.now.instant();
        if matches!(self.life, Life::Draining { until, .. } if until <= now) {
            self.stop();
        }
        while let Some(question) = self.question_timers.pop_due(now) {
            self.question_timed_out(question);
        }
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::Exchange(exchange) => self.exchange_timed_out(exchange),
                Timer::Stream(stream) => self.stream_timed_out(stream),
            }
        }
        self.expire_sessions();
        self.tick();
    }

    /// Begins a graceful shutdown.
    ///
    /// Subscriptions get their closing result and listeners end. Calls go on, and requests that
    /// still arrive are served, until [`Limits::shutdown_time`] has passed. Then the calls that
    /// remain get an error, and later requests 503. The transport is done when
    /// [`is_idle`](Self::is_idle).
    pub fn shutdown(&mut self, now: Now) {
        self.now.advance_to(now);
        if self.life == Life::Serving {
            let until = self.now.after(self.limits().shutdown_time);
            self.life = Life::Draining { since: self.now.instant(), until };
            for stream in self.streams.ids().collect::<Vec<_>>() {
                self.end_listening(stream);
            }
            for exchange in self.exchanges.ids().collect::<Vec<_>>() {
                self.drain_relay(exchange);
            }
            self.hand_over();
        }
    }

    /// The next thing for the application to answer or know.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) next. Any input or command can
    /// change it.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let shutdown = match self.life {
            Life::Draining { until, .. } => Some(until),
            Life::Serving | Life::Stopped => None,
        };
        earliest([
            self.timers.first().map(|(at, _)| at),
            self.question_timers.first().map(|(at, _)| at),
            self.next_session_deadline(),
            self.cluster_deadline(),
            shutdown,
        ])
    }

    /// The settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What the transport holds now.
    pub fn stats(&self) -> Stats {
        Stats {
            exchanges: self.exchanges.len(),
            calls: self.calls.len(),
            sessions: self.sessions.len(),
            questions: self.questions.len(),
            replay_bytes: self.sessions.backlog_bytes(),
            ..self.counts
        }
    }

    /// Whether `call` still waits for the application's answer.
    pub fn is_pending(&self, call: CallId) -> bool {
        self.calls.get(call).is_some_and(|call| !matches!(call.duty, Duty::Input(_)))
    }

    /// Whether no exchange and no call is under way, and no session is being handed over.
    pub fn is_idle(&self) -> bool {
        self.exchanges.len() == 0 && self.calls.len() == 0 && !self.is_handing_over()
    }

    fn stop(&mut self) {
        self.life = Life::Stopped;
        for stream in self.streams.ids().collect::<Vec<_>>() {
            self.give_up(stream, CancelReason::Shutdown);
        }
        for exchange in self.exchanges.ids().collect::<Vec<_>>() {
            self.refuse_waiting(exchange, intake::shutting_down());
        }
    }

    /// Queues an event that needs no answer.
    fn tell(&mut self, event: Event) {
        if self.events.len() < NEWS_KEPT {
            self.events.push_back(event);
        }
    }

    fn settings(&self) -> &Settings {
        &self.config.0
    }

    fn limits(&self) -> &Limits {
        &self.config.0.limits
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport")
            .field("life", &self.life)
            .field("stats", &self.stats())
            .finish_non_exhaustive()
    }
}
