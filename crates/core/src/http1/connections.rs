//! Keeps the connections of a bare loop, and their deadlines, in step with one transport.

use alloc::collections::{BTreeMap, VecDeque};
use core::{fmt, mem};

use super::connection::{Connection, Status};
use crate::event::Event;
use crate::ids::Exchange;
use crate::local::Life;
use crate::time::{Instant, Now, Timers, earliest};
use crate::transport::Transport;

/// The steps after which the loop gets a turn of its own, however busy its clients are.
const STEPS: usize = 1024;

/// All the HTTP/1.1 connections of a loop, each under a key of yours, such as that of its socket.
///
/// Say when a socket is [new](Self::open) or [ready](Self::wake). Then do each [`Step`] until
/// [`poll`](Self::poll) has none, and sleep until a socket is ready or the
/// [deadline](Self::poll_timeout) comes. It runs the transport's timer too, takes all of its
/// [`poll_ready`](Transport::poll_ready), and follows its [shutdown](Transport::shutdown).
pub struct Connections<K> {
    all: BTreeMap<K, Entry>,
    owners: BTreeMap<Exchange, K>,
    timers: Timers<K>,
    /// The connections that may have a step, in turn. Some may have closed since.
    due: VecDeque<K>,
    steps: usize,
    is_shutting_down: bool,
}

struct Entry {
    http: Connection,
    armed: Option<Instant>,
    is_due: bool,
    may_read: bool,
    may_write: bool,
    /// Reads and writes alternate, so that neither keeps the other waiting.
    has_just_read: bool,
    is_half_closed: bool,
}

/// Something for the loop to do. It has to do them all, so no variant will be added.
///
/// If a read or a write would block, do nothing. If it fails, call [`Connections::close`].
#[derive(Debug)]
pub enum Step<'a, K> {
    /// Read from the socket, and give [`Connections::receive`] what came.
    Read(K),
    /// Write to the socket, and tell [`Connections::consume`] how much it took.
    Write(K, &'a [u8]),
    /// Shut down the socket's write half.
    HalfClose(K),
    /// Close the socket. Its key is free again.
    Close(K),
    /// Answer this, or give it to [`Transport::answer_by_default`].
    Event(Event),
}

impl<K: Copy + Ord> Connections<K> {
    /// It has none yet.
    pub fn new() -> Self {
        Self {
            all: BTreeMap::new(),
            owners: BTreeMap::new(),
            timers: Timers::default(),
            due: VecDeque::new(),
            steps: 0,
            is_shutting_down: false,
        }
    }

    /// Takes a socket that was accepted just now. False if the key is in use or there are
    /// [too many](crate::Limits::connections), and the socket is then yours to close.
    #[must_use]
    pub fn open(&mut self, now: Now, transport: &Transport, key: K) -> bool {
        if self.all.len() >= transport.config().limits().connections || self.all.contains_key(&key)
        {
            return false;
        }
        let entry = Entry {
            http: Connection::new(transport.config().clone(), now),
            armed: None,
            is_due: false,
            may_read: false,
            may_write: false,
            has_just_read: false,
            is_half_closed: false,
        };
        self.all.insert(key, entry);
        self.wake(key);
        true
    }

    /// The socket may be ready to be read or written. It does no harm if it is not.
    pub fn wake(&mut self, key: K) {
        self.touch(key, |entry| {
            entry.may_read = true;
            entry.may_write = true;
        });
    }

    /// Takes what a read gave. No bytes mean the end of input.
    pub fn receive(&mut self, now: Now, key: K, bytes: &[u8]) {
        self.touch(key, |entry| {
            entry.may_read = true;
            match bytes {
                [] => entry.http.receive_end(),
                _ => entry.http.receive(now, bytes),
            }
        });
    }

    /// Notes that a write took `count` bytes.
    pub fn consume(&mut self, now: Now, key: K, count: usize) {
        self.touch(key, |entry| {
            entry.may_write = count > 0;
            entry.http.consume(now, count);
        });
    }

    /// Gives a client up. [`Step::Close`] follows.
    pub fn close(&mut self, key: K) {
        self.touch(key, |entry| entry.http.receive_error());
    }

    /// The next thing to do. It pauses now and then, with a deadline that has passed.
    pub fn poll(&mut self, now: Now, transport: &mut Transport) -> Option<Step<'_, K>> {
        self.steps += 1;
        while self.steps <= STEPS {
            if let Some(event) = transport.poll_event() {
                return Some(Step::Event(event));
            }
            self.find_due(now, transport);
            let Some(key) = self.due.pop_front() else {
                if let Some(event) = transport.poll_event() {
                    return Some(Step::Event(event));
                }
                break;
            };
            match self.turn(now, transport, key) {
                Some(Step::Write(..)) => {
                    return Some(Step::Write(key, self.all[&key].http.output()));
                }
                Some(step) => return Some(step),
                None => {}
            }
        }
        self.steps = 0;
        None
    }

    /// When to [poll](Self::poll) again, at the latest. Ask after your last command to the transport.
    pub fn poll_timeout(&self, transport: &Transport) -> Option<Instant> {
        let has_work = !self.due.is_empty()
            || transport.context().has_work()
            || self.is_shutdown_new(transport);
        earliest([
            has_work.then_some(Instant::ORIGIN),
            self.timers.next_deadline(),
            transport.poll_timeout(),
        ])
    }

    /// Whether it has no connection, as at the end of a shutdown.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn is_shutdown_new(&self, transport: &Transport) -> bool {
        !self.is_shutting_down && transport.context().life() != Life::Serving
    }

    fn find_due(&mut self, now: Now, transport: &mut Transport) {
        if transport.poll_timeout().is_some_and(|at| now.has_reached(at)) {
            transport.handle_timeout(now);
        }
        if self.is_shutdown_new(transport) {
            self.is_shutting_down = true;
            let not_due = self
                .all
                .iter_mut()
                .filter_map(|(key, it)| (!mem::replace(&mut it.is_due, true)).then_some(*key));
            self.due.extend(not_due);
        }
        while let Some(exchange) = transport.poll_ready() {
            if let Some(&key) = self.owners.get(&exchange) {
                self.touch(key, |_| {});
            }
        }
        while let Some(key) = self.timers.pop_due(now.instant()) {
            self.touch(key, |entry| entry.armed = None);
        }
    }

    /// Drives one connection, and gives its next step. The caller fills in the bytes of a write.
    fn turn(&mut self, now: Now, transport: &mut Transport, key: K) -> Option<Step<'static, K>> {
        let entry = self.all.get_mut(&key)?;
        if self.is_shutting_down {
            entry.http.shutdown(now);
        }
        let before = entry.http.exchange();
        let mut refusal = entry.http.drive(now, transport);
        // Input that has arrived is read before any deadline is held against the client.
        if !(entry.may_read && entry.http.wants_input()) || entry.has_just_read {
            entry.http.handle_timeout(now);
            refusal = refusal.or(entry.http.drive(now, transport));
        }
        let step =
            refusal.map(|it| Step::Event(Event::Refused(it))).or_else(|| entry.next_step(key));

        let is_over = matches!(step, Some(Step::Close(_)));
        let after = entry.http.exchange().filter(|_| !is_over);
        if before != after {
            before.and_then(|exchange| self.owners.remove(&exchange));
            self.owners.extend(after.map(|exchange| (exchange, key)));
        }
        let deadline = entry.http.poll_timeout().filter(|_| step.is_none());
        self.timers.set(key, &mut entry.armed, deadline);
        entry.is_due = step.is_some();
        if is_over {
            self.all.remove(&key);
        } else if entry.is_due {
            self.due.push_back(key);
        }
        step
    }

    fn touch(&mut self, key: K, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.all.get_mut(&key) {
            change(entry);
            if !mem::replace(&mut entry.is_due, true) {
                self.due.push_back(key);
            }
        }
    }
}

impl Entry {
    fn next_step<K>(&mut self, key: K) -> Option<Step<'static, K>> {
        let can_read = self.may_read && self.http.wants_input();
        let can_write = self.may_write && !self.http.output().is_empty();
        let has_just_read = mem::take(&mut self.has_just_read);
        match self.http.status() {
            Status::Closed => Some(Step::Close(key)),
            Status::Lingering if !mem::replace(&mut self.is_half_closed, true) => {
                Some(Step::HalfClose(key))
            }
            _ if can_write && (has_just_read || !can_read) => {
                self.may_write = false;
                Some(Step::Write(key, &[]))
            }
            _ if can_read => {
                self.may_read = false;
                self.has_just_read = true;
                Some(Step::Read(key))
            }
            _ => None,
        }
    }
}

impl<K: Copy + Ord> Default for Connections<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> fmt::Debug for Connections<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connections").field("open", &self.all.len()).finish_non_exhaustive()
    }
}
