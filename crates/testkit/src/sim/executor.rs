//! Virtual time, and tasks that run one at a time in a fixed order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant, SystemTime};

use mcp_sansio_driver::adapter::{Runtime, Task, Timer};

use super::{Sim, lock};

/// The real time that a blocking function gets, while everything else stands still.
const BLOCKING_TIME: Duration = Duration::from_secs(30);

/// A clock that moves only when it is told to.
#[derive(Clone)]
pub(super) struct Clock {
    /// An `Instant` can only be made from a real one. Nothing depends on which.
    origin: Instant,
    time: Arc<Mutex<Time>>,
}

#[derive(Default)]
struct Time {
    elapsed: Duration,
    sleepers: BTreeMap<(Duration, u64), Waker>,
    timers_made: u64,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self { origin: Instant::now(), time: Arc::default() }
    }

    pub(super) fn elapsed(&self) -> Duration {
        lock(&self.time).elapsed
    }

    pub(super) fn read(&self) -> (Instant, SystemTime) {
        let elapsed = self.elapsed();
        (self.origin + elapsed, SystemTime::UNIX_EPOCH + Sim::START + elapsed)
    }

    pub(super) fn until_next_deadline(&self) -> Option<Duration> {
        let time = lock(&self.time);
        time.sleepers.keys().next().map(|&(at, _)| at - time.elapsed)
    }

    /// Moves to the next deadline and wakes all who wait for it, but goes no further than `limit`.
    pub(super) fn advance(&self, limit: Duration) {
        let mut time = lock(&self.time);
        let next = time.sleepers.keys().next().map_or(limit, |&(at, _)| at.min(limit));
        time.elapsed = next;
        let later = time.sleepers.split_off(&(next, u64::MAX));
        std::mem::replace(&mut time.sleepers, later).into_values().for_each(Waker::wake);
    }

    pub(super) fn timer(&self) -> VirtualTimer {
        let mut time = lock(&self.time);
        time.timers_made += 1;
        VirtualTimer { clock: self.clone(), key: (Duration::ZERO, time.timers_made) }
    }
}

pub(super) struct VirtualTimer {
    clock: Clock,
    key: (Duration, u64),
}

impl VirtualTimer {
    pub(super) fn poll_elapsed(&mut self, cx: &Context<'_>, elapsed: Duration) -> Poll<()> {
        let mut time = lock(&self.clock.time);
        time.sleepers.remove(&self.key);
        if elapsed <= time.elapsed {
            return Poll::Ready(());
        }
        self.key.0 = elapsed;
        time.sleepers.insert(self.key, cx.waker().clone());
        Poll::Pending
    }
}

impl Timer for VirtualTimer {
    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        self.poll_elapsed(cx, deadline.saturating_duration_since(self.clock.origin))
    }
}

impl Drop for VirtualTimer {
    fn drop(&mut self) {
        lock(&self.clock.time).sleepers.remove(&self.key);
    }
}

/// The tasks of one process. Dropping it drops them all.
pub(super) struct Executor {
    turns: Receiver<Turn>,
    tasks: BTreeMap<u64, Task>,
    spawned: u64,
    spawner: Spawner,
}

#[derive(Clone)]
pub(super) struct Spawner {
    turns: Sender<Turn>,
    clock: Clock,
}

enum Turn {
    First(Task),
    Again(Arc<Ticket>),
    Blocking(Box<dyn FnOnce() + Send>),
}

struct Ticket {
    task: u64,
    is_queued: AtomicBool,
    turns: Sender<Turn>,
}

impl Executor {
    pub(super) fn new(clock: &Clock) -> Self {
        let (sender, turns) = channel();
        let spawner = Spawner { turns: sender, clock: clock.clone() };
        Self { turns, tasks: BTreeMap::new(), spawned: 0, spawner }
    }

    pub(super) fn spawner(&self) -> Spawner {
        self.spawner.clone()
    }

    pub(super) fn tasks(&self) -> usize {
        self.tasks.len()
    }

    /// Gives one task its turn, and says whether any was ready.
    pub(super) fn step(&mut self) -> bool {
        self.turns.try_recv().map(|turn| self.take(turn)).is_ok()
    }

    /// The same, but another thread has so much real time to wake one.
    pub(super) fn step_within(&mut self, patience: Duration) -> bool {
        self.turns.recv_timeout(patience).map(|turn| self.take(turn)).is_ok()
    }

    fn take(&mut self, turn: Turn) {
        match turn {
            Turn::First(task) => {
                self.spawned += 1;
                self.tasks.insert(self.spawned, task);
                let turns = self.spawner.turns.clone();
                self.poll(Arc::new(Ticket { task: self.spawned, is_queued: false.into(), turns }));
            }
            Turn::Again(ticket) => self.poll(ticket),
            Turn::Blocking(work) => {
                let (done, wait) = channel();
                std::thread::spawn(move || (work(), done.send(())));
                wait.recv_timeout(BLOCKING_TIME)
                    .expect("in the simulator a blocking function cannot wait for its client");
            }
        }
    }

    fn poll(&mut self, ticket: Arc<Ticket>) {
        ticket.is_queued.store(false, Ordering::Relaxed);
        let id = ticket.task;
        if let Some(task) = self.tasks.get_mut(&id)
            && task.as_mut().poll(&mut Context::from_waker(&ticket.into())).is_ready()
        {
            self.tasks.remove(&id);
        }
    }
}

impl Wake for Ticket {
    fn wake(self: Arc<Self>) {
        if !self.is_queued.swap(true, Ordering::Relaxed) {
            drop(self.turns.clone().send(Turn::Again(self)));
        }
    }
}

/// What is spawned after the process has ended is dropped.
impl Runtime for Spawner {
    fn spawn(&self, task: Task) {
        drop(self.turns.send(Turn::First(task)));
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        drop(self.turns.send(Turn::Blocking(work)));
    }

    fn timer(&self) -> Box<dyn Timer> {
        Box::new(self.clock.timer())
    }
}
