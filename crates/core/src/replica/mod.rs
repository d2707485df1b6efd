//! Makes several transports act as one server.
//!
//! A session lives in one transport, its *home*. The others search for the home and relay their
//! exchanges to it, where each is a guest. Once the home is gone, they take the session over from
//! its record.
//!
//! `OtherReplicas`, `Records`, `Searches`, `Relays`, `Guests` and `UnsavedSessions` own the state.
//! `Replica` ties them together in `routing`, `inbox` and `home`. The formats of what is sent and
//! stored are in `messages` and `stored`.

mod backend;
mod canary;
mod guests;
mod home;
mod inbox;
mod messages;
mod others;
mod records;
mod relays;
mod routing;
mod searches;
mod store;
mod stored;
mod unsaved;
mod window;

use core::mem;
use core::time::Duration;

pub(crate) use self::backend::Backend;
use self::backend::Input;
use self::canary::Outcome;
use self::guests::Guests;
pub(crate) use self::inbox::{CheckedGuest, UncheckedGuest};
use self::others::{HEARTBEAT, OtherReplicas};
use self::records::{Records, StoreOperation, Write};
use self::relays::{Loss, Relays};
use self::searches::{Searches, Subject};
pub(crate) use self::store::{StoreClient, Swap};
use self::unsaved::UnsavedSessions;
use crate::cluster::{Command, Report, Ticket};
use crate::event::Event;
use crate::http::Action;
use crate::ids::Exchange;
use crate::local::{Context, Life, ReplicaNotice, ReplicaPort};
use crate::message::{Audience, Change};
use crate::refusal::{Reason, Refusal};
use crate::time::{Instant, Now};

/// How often searches are repeated and silent replicas are looked for.
const TICK: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Replica {
    others: OtherReplicas,
    records: Records,
    searches: Searches,
    relays: Relays,
    guests: Guests,
    unsaved: UnsavedSessions,
    next_tick: Option<Instant>,
    /// When the next heartbeat is due, with the work that goes with it.
    next_second: Instant,
    /// The sessions that have been taken over since the application was last told.
    taken_over: usize,
    /// How many times the store may have lost its records. Tasks write theirs again when this
    /// rises.
    losses: u64,
}

impl Replica {
    /// Takes the node id, and the digest of the server's identity.
    pub(crate) fn new(node: u64, server: u64) -> Self {
        Self { others: OtherReplicas::new(node, server), ..Self::default() }
    }

    pub(crate) fn take_notice(&mut self, local: &mut ReplicaPort<'_>, notice: ReplicaNotice) {
        match notice {
            ReplicaNotice::SessionChanged(id) => self.records.queue(id, Write::Save),
            ReplicaNotice::SessionEnded(id, epoch, reason) => self.ended(local, id, epoch, reason),
            ReplicaNotice::Abandoned(exchange) => {
                self.searches.leave(exchange);
                self.unsaved.leave(exchange);
                self.relays.close(&mut self.others, exchange);
            }
            ReplicaNotice::Shed(exchange) => self.guests.note_shed(exchange),
            ReplicaNotice::Overdue(exchange) => {
                let message = "neither the session's replica nor the backend that joins the replicas answered in time";
                self.stop_waiting(local, exchange, Reason::Unavailable.because(message));
            }
            ReplicaNotice::Stopped(exchange) => {
                self.stop_waiting(local, exchange, Refusal::shutting_down())
            }
        }
    }

    pub(crate) fn handle_timeout(&mut self, local: &mut ReplicaPort<'_>) {
        if let Some(due) = self.next_tick.filter(|due| local.now().has_reached(*due)) {
            self.tick(local, due);
        }
    }

    /// Gives the request that another replica has relayed, if the report completes one.
    pub(crate) fn handle_backend(
        &mut self,
        local: &mut ReplicaPort<'_>,
        report: Report,
    ) -> Option<UncheckedGuest> {
        let backend = &mut self.others.backend;
        match report {
            Report::Connected if backend.apply(Input::Connected, local.now()) => {
                self.connected(local)
            }
            Report::Disconnected if backend.apply(Input::Disconnected, local.now()) => {
                self.next_tick = Some(local.now().after(TICK));
                self.records.abandon();
                self.searches.store_lost();
            }
            Report::Message(message) if backend.is_up() => return self.receive(local, &message),
            Report::Read { ticket, value } if !backend.has_left() => {
                if let Some((id, StoreOperation::Read)) = self.records.finish(ticket) {
                    self.consider_record(local, id, value);
                }
            }
            Report::Swapped { ticket, done } if !backend.has_left() => {
                let outcome = if done { Outcome::Done } else { Outcome::NotAsExpected };
                self.swapped(local, ticket, outcome);
            }
            Report::Refused { ticket } if !backend.has_left() => {
                self.swapped(local, ticket, Outcome::Refused)
            }
            _ => {}
        }
        None
    }

    /// Tells the others of a change.
    pub(crate) fn publish(&mut self, audience: &Audience, change: &Change) {
        self.others.publish(audience, change);
    }

    pub(crate) fn shutdown(&mut self, local: &mut ReplicaPort<'_>) {
        self.relays.drain(&mut self.others);
        self.hand_over(local);
    }

    pub(crate) fn leave(&mut self, local: &mut ReplicaPort<'_>) {
        if self.others.backend.apply(Input::Leave, local.now()) {
            self.next_tick = None;
            // The backend takes no more messages, so the replicas of any guests see a loss and not
            // an abort.
            self.cut_all_ties(local);
            self.others.say_leaving();
        }
    }

    /// The next action of an exchange that another replica serves.
    pub(crate) fn poll_action(
        &mut self,
        local: &mut ReplicaPort<'_>,
        exchange: Exchange,
    ) -> Option<Action> {
        self.relays.pull(local, &mut self.others, exchange)
    }

    pub(crate) fn poll_backend(&mut self, local: &mut ReplicaPort<'_>) -> Option<Command> {
        while !self.others.backend.has_commands() && self.has_backend_work(local) {
            match local.poll_ready_guest() {
                Some(guest) => self.guests.serve(local, &mut self.others, guest),
                None => self.records.start_write(local, &mut self.others.backend),
            }
        }
        self.others.backend.pop()
    }

    pub(crate) fn has_backend_work(&self, local: &Context) -> bool {
        let backend = &self.others.backend;
        let can_make_more = local.exchanges().has_ready_guest() || self.records.can_start_write();
        backend.has_commands() || (backend.is_up() && can_make_more)
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.next_tick
    }

    /// Whether there is a session or a record that a shutdown has yet to hand over.
    pub(crate) fn is_handing_over(&self, local: &Context) -> bool {
        let has_work =
            local.sessions().len() > 0 || self.records.is_busy() || self.others.has_unsent();
        self.others.backend.is_up() && local.life() != Life::Serving && has_work
    }

    /// How many other replicas there are, or `None` while the backend cannot be reached.
    pub(crate) fn others_heard(&self) -> Option<usize> {
        self.others.backend.is_up().then(|| self.others.len())
    }

    pub(crate) fn backend(&self) -> &Backend {
        &self.others.backend
    }

    pub(crate) fn backend_mut(&mut self) -> &mut Backend {
        &mut self.others.backend
    }

    /// Whether `node` has left, or has certainly been silent for too long.
    pub(crate) fn is_gone(&self, node: u64, now: Now) -> bool {
        self.others.is_gone(node, now)
    }

    pub(crate) fn losses(&self) -> u64 {
        self.losses
    }

    /// The bytes of the messages and the records that are on their way through the backend.
    pub(crate) fn bytes_for_backend(&self) -> usize {
        self.others.bytes() + self.records.bytes()
    }

    pub(crate) fn audit(&self) {
        self.others.audit();
        self.relays.audit();
    }

    /// Ends an exchange that waits for a search, a record or another replica.
    fn stop_waiting(&mut self, local: &mut ReplicaPort<'_>, exchange: Exchange, refusal: Refusal) {
        if let Some(waiting) = self.searches.leave(exchange) {
            local.refuse(exchange, waiting.admitted.refuse(refusal));
        } else if self.unsaved.leave(exchange) {
            local.refuse(exchange, refusal);
        } else {
            self.lose_relay(local, exchange, Loss::Replica);
        }
    }

    fn connected(&mut self, local: &mut ReplicaPort<'_>) {
        self.next_tick = Some(local.now().after(TICK));
        self.next_second = local.now().after(HEARTBEAT);
        self.doubt_silence(local.now());
        self.restore(local);
        local.publisher().resynchronise();
        self.repeat_searches(local);
    }

    /// Starts again to measure the silence of others, since this replica may have missed messages.
    fn doubt_silence(&mut self, now: Now) {
        self.others.doubt(now);
        self.searches.forget_silence();
    }

    /// Writes all that the store may have lost. The canary goes first, so that no later loss is
    /// missed.
    fn restore(&mut self, local: &Context) {
        self.records.start_routine(local, &mut self.others.backend);
        self.records.restore(local);
        self.losses += 1;
        self.beat();
    }

    fn swapped(&mut self, local: &mut ReplicaPort<'_>, ticket: Ticket, outcome: Outcome) {
        if self.records.shows_loss(ticket, outcome) {
            self.restore(local);
        }
        let Some((id, operation)) = self.records.finish(ticket) else {
            return;
        };
        match operation {
            StoreOperation::Write(write, epoch) => self.written(local, id, write, epoch, outcome),
            StoreOperation::Confirm => self.confirmed(local, id),
            StoreOperation::Claim(stored) if outcome != Outcome::Refused => {
                self.claimed(local, id, (outcome == Outcome::Done).then_some(*stored))
            }
            StoreOperation::Claim(_) | StoreOperation::Read => {
                self.give_up(local, Subject::Session(id), &store_refusal())
            }
        }
    }

    fn tick(&mut self, local: &mut ReplicaPort<'_>, due: Instant) {
        let now = local.now();
        self.next_tick = Some(now.after(TICK));
        // If this process was paused, it is not the others who have been silent.
        if due + HEARTBEAT < now.instant() {
            self.doubt_silence(now);
        }
        if self.others.backend.is_up() {
            if now.has_reached(self.next_second) {
                self.each_second(local);
            }
            self.drop_silent_replicas(local);
            self.records.refresh(local);
            self.hand_over(local);
        } else if self.others.backend.check(now).is_err() {
            self.cut_all_ties(local);
            self.refuse_unsaved_sessions(local);
        }
        self.repeat_searches(local);
    }

    fn each_second(&mut self, local: &mut ReplicaPort<'_>) {
        self.next_second = local.now().after(HEARTBEAT);
        self.beat();
        self.records.start_routine(local, &mut self.others.backend);
        self.records.retry_refused();
        if self.taken_over > 0 {
            local.inform(Event::SessionsTakenOver { sessions: mem::take(&mut self.taken_over) });
        }
    }

    fn beat(&mut self) {
        self.others.beat(self.records.poll_restoring());
    }
}

fn store_refusal() -> Refusal {
    Reason::Unavailable.because(
        "the backend that joins the server's replicas would not keep the session; it may be full",
    )
}
