//! One whole server, which knows of no other.
//!
//! Three things are kept apart. An *exchange* is one HTTP request and its response. A *stream* is
//! the way back to the client for one POST or GET; in a session it can outlive its exchange and be
//! given another. A *call* is one JSON-RPC message that the application has yet to answer.
//!
//! Each has an owner, whose fields are private. `Calls` may use `Streams`, and both may use what is
//! in the `Context`. What must go the other way is returned, or queued as a [`Notice`].
//!
//! A POST takes this way, from its head to its last action:
//!
//! 1. [`Intake::open`] checks its head, and [`Intake::handle_http`] its body.
//! 2. [`Local::serve`] gives it a stream, makes its calls, and queues an event for each.
//! 3. [`Local::respond`] ends a call, and queues the response on the stream or on the exchange.
//! 4. [`Local::poll_action`] gives that out, and forgets the exchange after its last action.
//!
//! `Local` has the owners, and dispatches requests to them. Each other job that needs several
//! owners is a struct that borrows those: [`Room`], [`Intake`], [`Publisher`], `Shedder` and
//! [`SessionControl`]. Replicas, tasks and lines get no `Local`, only one of the [`ports`].

mod calls;
mod commands;
mod context;
mod dispatch;
mod exchanges;
mod intake;
mod notice;
mod opening;
mod ports;
mod publish;
mod room;
mod sessions;
mod shedding;
mod stalls;
mod streams;

use alloc::boxed::Box;
use alloc::vec::Vec;

use self::calls::Calls;
pub use self::calls::Prepared;
pub use self::context::Outside;
pub(crate) use self::context::{Context, Life};
pub(crate) use self::exchanges::Carrier;
use self::exchanges::Next;
use self::intake::Intake;
pub(crate) use self::notice::{Notice, ReplicaNotice, TaskNotice};
pub(crate) use self::opening::{NewSession, OpenedSession};
pub(crate) use self::ports::{Line, LinePort, ReplicaPort, TaskPort};
use self::publish::Publisher;
use self::room::Room;
use self::sessions::SessionControl;
pub use self::shedding::Backlog;
use self::shedding::Shedder;
use self::streams::Streams;
use crate::admission::Admitted;
use crate::config::Config;
use crate::event::{CancelReason, Event};
use crate::http::Action;
use crate::ids::Exchange;
use crate::seed::Seed;
use crate::stats::{Memory, Stats};
use crate::time::{Instant, earliest};

pub(crate) struct Local {
    cx: Context,
    streams: Streams,
    calls: Calls,
    /// The excess of output that the last shedding has left.
    shed_excess: usize,
    /// Whether the application has been told that the default answer leaves resources out.
    has_withheld_resources: bool,
}

impl Local {
    pub(crate) fn new(config: Config, seed: Seed) -> Self {
        Self {
            cx: Context::new(config, seed),
            streams: Streams::default(),
            calls: Calls::default(),
            shed_excess: 0,
            has_withheld_resources: false,
        }
    }

    pub(crate) fn context(&self) -> &Context {
        &self.cx
    }

    pub(crate) fn context_mut(&mut self) -> &mut Context {
        &mut self.cx
    }

    pub(crate) fn room(&self) -> Room<'_> {
        Room::new(&self.cx, &self.streams)
    }

    pub(crate) fn intake(&mut self) -> Intake<'_> {
        Intake::new(&mut self.cx, &self.streams)
    }

    pub(crate) fn publisher(&mut self) -> Publisher<'_> {
        Publisher::new(&mut self.cx, &mut self.streams)
    }

    pub(crate) fn sessions(&mut self) -> SessionControl<'_> {
        SessionControl::new(&mut self.cx, &mut self.streams, &mut self.calls)
    }

    pub(crate) fn replica_port(&mut self) -> ReplicaPort<'_> {
        ReplicaPort(self)
    }

    pub(crate) fn task_port(&mut self) -> TaskPort<'_> {
        TaskPort::new(&mut self.cx, &mut self.streams, &mut self.calls)
    }

    pub(crate) fn line_port(&mut self) -> LinePort<'_> {
        LinePort(self)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.cx.exchanges().len() == 0 && self.calls.len() == 0
    }

    pub(crate) fn stats(&self) -> Stats {
        let load = self.room().load();
        let streams = self.streams.counts();
        Stats {
            exchanges: self.cx.exchanges().len(),
            calls: self.calls.len(),
            streams: streams.open,
            subscriptions: load.subscriptions,
            sessions: self.cx.sessions().len(),
            questions: self.calls.open_questions(),
            gathering_bytes: load.gathering,
            refusals: self.cx.exchanges().refusals(),
            memory: Memory {
                requests: load.kept - streams.listening - self.cx.sessions().memory(),
                output: load.output - self.cx.task_memory(),
                tasks: self.cx.task_memory(),
                replay: self.cx.sessions().backlog_memory(),
                subscriptions: streams.listening,
                sessions: self.cx.sessions().memory(),
                connections: 0,
            },
            tasks: 0,
            peers: 0,
            is_connected: false,
        }
    }

    /// Counts from scratch, and panics if a running count differs.
    pub(crate) fn audit(&self) {
        self.cx.exchanges().audit();
        self.cx.sessions().audit();
        self.streams.audit();
        assert_eq!(self.calls.len(), self.room().load().calls);
    }

    /// Takes the news that the client of an exchange has gone.
    pub(crate) fn disconnect(&mut self, exchange: Exchange) {
        self.calls.disconnect(&mut self.cx, &mut self.streams, exchange);
    }

    pub(crate) fn take_handoff(&mut self, exchange: Exchange) -> Option<Box<Admitted>> {
        self.cx.exchanges_mut().take_handoff(exchange)
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        self.cx.poll_event(|call| self.calls.owed(call).is_some())
    }

    pub(crate) fn poll_ready(&mut self) -> Option<Exchange> {
        self.cx.exchanges_mut().pop_ready(Carrier::Host)
    }

    /// The exchange's next action: first those that it holds itself, and then those of its stream.
    pub(crate) fn poll_action(&mut self, exchange: Exchange) -> Option<Action> {
        match self.cx.exchanges_mut().next(exchange) {
            Next::Action(action) => Some(action),
            Next::Last(action) => {
                self.cx.exchanges_mut().remove(exchange);
                Some(action)
            }
            Next::Stream(stream) => self.streams.pull(&mut self.cx, stream, exchange),
            Next::Nothing => None,
        }
    }

    /// Drops the replay that does not fit beside all else that the server holds.
    pub(crate) fn trim_replay(&mut self) {
        if cfg!(feature = "sessions") && self.cx.sessions().backlog_memory() > 0 {
            let memory = self.cx.budget().for_replay(self.room().whole_load());
            for dropped in self.cx.sessions_mut().trim_all_backlogs(memory) {
                self.cx.inform(dropped);
            }
        }
    }

    /// Whether output has taken the server so far past its memory that [`Self::shed`] is due.
    ///
    /// Shedding visits every reader, so the next waits until there is a good deal more to free.
    pub(crate) fn must_shed(&mut self) -> bool {
        let excess = self.excess();
        self.shed_excess = self.shed_excess.min(excess);
        excess > self.shed_excess + self.cx.limits().memory_bytes / 32
    }

    /// Notes that output which was shed has gone. What has come in its place is then new excess.
    pub(crate) fn note_freed(&mut self, bytes: usize) {
        self.shed_excess = self.shed_excess.saturating_sub(bytes);
    }

    /// Gives up on the slowest readers, and says which connections the host must close for that.
    pub(crate) fn shed(&mut self, outside: &[Backlog<'_>]) -> Vec<u64> {
        let excess = self.excess();
        let closed =
            Shedder::new(&mut self.cx, &mut self.streams, &mut self.calls).shed(excess, outside);
        self.shed_excess = self.excess();
        closed
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let (sessions, limits) = (self.cx.sessions(), self.cx.limits());
        earliest([
            self.cx.exchanges().next_deadline(),
            self.streams.next_deadline(),
            self.calls.next_deadline(),
            sessions.longest_idle().map(|(since, _)| since + limits.session_idle_time),
            sessions.oldest_backlog().map(|(since, _)| since + limits.replay_time),
            self.end_of_draining(),
        ])
    }

    pub(crate) fn handle_timeout(&mut self) {
        self.cx.tidy();
        if self.end_of_draining().is_some_and(|at| self.cx.now().has_reached(at)) {
            self.stop();
        }
        self.calls.handle_timeout(&mut self.cx, &mut self.streams);
        self.intake().expire_exchanges();
        while let Some((stream, reason)) = self.streams.handle_timeout(&mut self.cx) {
            self.calls.give_up(&mut self.cx, &mut self.streams, stream, reason);
        }
        if cfg!(feature = "sessions") {
            self.sessions().expire_sessions();
        }
    }

    /// Aborts the responses whose output has waited too long. Their clients count as gone.
    ///
    /// What the host has pulled and not written stays counted only if `host_keeps_output`.
    pub(crate) fn abort_stalled(&mut self, host_keeps_output: bool) {
        while let Some(exchange) = self.cx.exchanges_mut().pop_stalled() {
            let phase = self.cx.abort(exchange);
            self.calls.lose_client(&mut self.cx, &mut self.streams, exchange, phase);
            if !host_keeps_output {
                self.cx.exchanges_mut().set_outside(exchange, 0);
            }
        }
    }

    /// Begins the shutdown, unless it has begun. Says whether this call has begun it.
    pub(crate) fn shutdown(&mut self, since: Instant) -> bool {
        if self.cx.life() != Life::Serving {
            return false;
        }
        self.cx.advance_life(since);
        for stream in self.streams.all() {
            self.streams.end_listening(&mut self.cx, stream);
        }
        true
    }

    fn excess(&self) -> usize {
        self.cx.budget().excess(self.room().whole_load()).unwrap_or(0)
    }

    fn end_of_draining(&self) -> Option<Instant> {
        match self.cx.life() {
            Life::Draining { until, .. } => Some(until),
            Life::Serving | Life::Stopped => None,
        }
    }

    fn has_only_its_end(&self, exchange: Exchange) -> bool {
        match self.cx.exchanges().stream(exchange) {
            Some(stream) => self.streams[stream].is_spent(),
            None => self.cx.exchanges().contains(exchange),
        }
    }

    fn stop(&mut self) {
        self.cx.advance_life(self.cx.now().instant());
        let linger_time = self.cx.limits().linger_time;
        self.cx.exchanges_mut().stop(linger_time);
        for stream in self.streams.all() {
            self.calls.give_up(&mut self.cx, &mut self.streams, stream, CancelReason::Shutdown);
        }
        self.intake().refuse_undecided();
    }
}
