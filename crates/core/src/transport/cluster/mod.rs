//! Makes several transports act as one server.
//!
//! A session lives in one transport, its holder. Others `search` for the holder and `relay` their
//! exchanges to it, where each is a `guest`. Once `peers` shows that the holder is gone, they take
//! the session over from its entry in `records`. `format` has all that is written.

mod format;
mod guest;
mod peers;
mod records;
mod relay;
mod search;

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use core::time::Duration;

use self::format::Message;
pub(super) use self::guest::Guest;
use self::peers::Peer;
use self::records::{Chore, Operation};
pub(super) use self::relay::{Loss, Relay};
pub(super) use self::search::Waiting;
use self::search::{Search, Subject};
use super::{Exchange, Life, Transport};
use crate::cluster::{Command, Report, Ticket};
use crate::http::Response;
use crate::message::{Audience, Change};
use crate::session::SessionId;
use crate::time::{Instant, Now};

/// How often searches are repeated and silent peers are looked for.
const TICK: Duration = Duration::from_millis(250);
/// How often a replica shows that it is alive.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A replica that is silent for this long counts as gone.
const SILENCE: Duration = Duration::from_secs(3);
/// The longest that a request waits for a session or for the store.
const PATIENCE: Duration = Duration::from_secs(5);
/// An outage shorter than this makes requests wait, and not fail.
const BLIP: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Cluster {
    backend: Backend,
    next_tick: Option<Instant>,
    next_heartbeat: Option<Instant>,
    /// From when on a peer's silence, or a record's absence, means something.
    sure_from: Option<Instant>,
    commands: VecDeque<Command>,
    /// The size of the messages among `commands`.
    command_bytes: usize,

    peers: BTreeMap<u64, Peer>,
    messages_sent: u64,
    changes_published: u64,

    searches: BTreeMap<Subject, Search>,
    /// Where sessions were last found.
    hints: BTreeMap<SessionId, u64>,

    /// Our exchanges that others serve, by their relay's number.
    relays: BTreeMap<u64, Exchange>,
    relays_opened: u64,
    /// Others' exchanges that we serve, by their node and that number.
    guests: BTreeMap<(u64, u64), Exchange>,
    pub(super) ready_guests: BTreeSet<Exchange>,

    chores: BTreeMap<SessionId, Chore>,
    operations: BTreeMap<Ticket, (SessionId, Operation)>,
    tickets: u64,
    /// Answers to `initialize` that wait for their session's record.
    welcomes: BTreeMap<SessionId, (Exchange, Response, Option<crate::http::Frame>)>,
    next_refresh: Option<Instant>,
    /// Whether records that the store may have lost are still being written.
    is_restoring: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Backend {
    #[default]
    Starting,
    Up,
    Down {
        since: Instant,
    },
    /// The replica has said that it is leaving, and now sends only the changes that come late.
    Left {
        is_connected: bool,
    },
}

impl Backend {
    fn carries(self, message: &Message) -> bool {
        let is_late = matches!(message, Message::Change { .. } | Message::Leaving { .. });
        self == Self::Up || (self == Self::Left { is_connected: true } && is_late)
    }
}

impl Transport {
    /// The id of this replica, for [`Command::Send`]. It is random, and new at each start.
    pub fn node(&self) -> u64 {
        self.seed.node()
    }

    /// Takes what the backend has to tell. A transport that is not replicated ignores it.
    pub fn handle_backend(&mut self, now: Now, report: Report) {
        self.now.advance_to(now);
        let Some(cluster) = &self.cluster else {
            return;
        };
        match (report, cluster.backend) {
            (report @ (Report::Connected | Report::Disconnected), Backend::Left { .. }) => {
                let is_connected = report == Report::Connected;
                self.cluster().backend = Backend::Left { is_connected };
            }
            (_, Backend::Left { .. }) | (Report::Connected, Backend::Up) => {}
            (Report::Connected, _) => self.connected(),
            (Report::Disconnected, Backend::Starting | Backend::Up) => self.disconnected(),
            (Report::Message(bytes), Backend::Up) => self.receive(&bytes),
            (Report::Read { ticket, value }, _) => self.record_read(ticket, value),
            (Report::Swapped { ticket, done }, _) => self.record_swapped(ticket, done),
            (Report::Disconnected | Report::Message(_), _) => {}
        }
    }

    /// The next thing for the backend to do. Pull no faster than the backend works.
    pub fn poll_backend(&mut self) -> Option<Command> {
        while self.cluster.as_ref()?.commands.is_empty() && self.has_backend_work() {
            if !self.serve_guest() {
                self.do_chore();
            }
        }
        let cluster = self.cluster.as_mut()?;
        let command = cluster.commands.pop_front()?;
        if let Command::Broadcast(message) | Command::Send { message, .. } = &command {
            cluster.command_bytes -= message.len();
        }
        Some(command)
    }

    /// Whether [`poll_backend`](Self::poll_backend) may have something.
    pub fn has_backend_work(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| {
            !cluster.commands.is_empty()
                || (cluster.backend == Backend::Up
                    && (!cluster.ready_guests.is_empty() || cluster.has_chore()))
        })
    }

    /// Tells the other replicas that this one has stopped. Call it once a
    /// [shutdown](Self::shutdown) is over, and then drain [`poll_backend`](Self::poll_backend).
    pub fn leave(&mut self, now: Now) {
        self.now.advance_to(now);
        if self.cluster.is_some() && !self.has_left() {
            let cluster = self.cluster();
            let is_connected = cluster.backend == Backend::Up;
            (cluster.backend, cluster.next_tick) = (Backend::Left { is_connected }, None);
            // The aborts of any guests are not carried, so their replicas see a loss.
            self.drop_peers();
            self.say_leaving();
        }
    }

    pub(super) fn cluster_deadline(&self) -> Option<Instant> {
        self.cluster.as_ref()?.next_tick
    }

    /// Whether there is a session or a record that a shutdown has yet to hand over.
    pub(super) fn is_handing_over(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| {
            let has_work =
                self.sessions.len() + cluster.chores.len() + cluster.operations.len() > 0;
            cluster.backend == Backend::Up && self.life != Life::Serving && has_work
        })
    }

    pub(super) fn share_change(&mut self, audience: &Audience, change: &Change) {
        if let Some(cluster) = &mut self.cluster {
            cluster.changes_published += 1;
            let params = change.params.as_ref().map_or(&[][..], |params| params.as_bytes());
            self.send_message(None, Message::change(audience, change), params);
            // The others would take this replica for a new one, and then for one that crashed.
            if self.has_left() {
                self.say_leaving();
            }
        }
    }

    pub(super) fn tick(&mut self) {
        let now = self.now;
        let Some(due) = self.cluster_deadline().filter(|due| *due <= now.instant()) else {
            return;
        };
        let cluster = self.cluster();
        cluster.next_tick = Some(now.after(TICK));
        // If this process was paused, it is not the others who have been silent.
        if due + HEARTBEAT < now.instant() {
            cluster.sure_from = Some(now.after(SILENCE));
        }
        if cluster.backend == Backend::Up {
            if cluster.next_heartbeat.is_none_or(|at| at <= now.instant()) {
                self.beat();
            }
            self.drop_silent_peers();
            self.refresh_records();
            self.hand_over();
        } else if self.check_backend().is_err() {
            self.drop_peers();
            self.refuse_welcomes();
        }
        self.repeat_searches();
    }

    fn connected(&mut self) {
        let now = self.now;
        let cluster = self.cluster();
        cluster.backend = Backend::Up;
        cluster.next_tick = Some(now.after(TICK));
        cluster.sure_from = Some(now.after(SILENCE));
        self.save_all();
        self.beat();
        self.resynchronise();
        self.repeat_searches();
    }

    fn disconnected(&mut self) {
        let now = self.now;
        let cluster = self.cluster();
        cluster.backend = Backend::Down { since: now.instant() };
        cluster.next_tick = Some(now.after(TICK));
        cluster.command_bytes = 0;
        cluster.commands.clear();
        self.abandon_operations();
    }

    /// Fails once the backend has been down for longer than a blip.
    pub(super) fn check_backend(&self) -> Result<(), crate::refusal::Refusal> {
        match self.cluster.as_ref().map(|cluster| cluster.backend) {
            Some(Backend::Down { since }) if self.now.instant() < since + BLIP => Ok(()),
            Some(Backend::Down { .. } | Backend::Left { .. }) => Err(crate::refusal::Reason::Unavailable
                .because("this request needs the backend that joins the server's replicas, and it cannot be reached")),
            Some(Backend::Starting | Backend::Up) | None => Ok(()),
        }
    }

    fn has_left(&self) -> bool {
        self.cluster.as_ref().is_some_and(|it| matches!(it.backend, Backend::Left { .. }))
    }

    fn has_passed(&self, instant: Option<Instant>) -> bool {
        instant.is_some_and(|instant| instant <= self.now.instant())
    }

    fn cluster(&mut self) -> &mut Cluster {
        self.cluster.as_mut().expect("only a replicated transport gets this far")
    }
}
