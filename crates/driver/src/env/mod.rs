//! What the driver takes from its surroundings: clocks, entropy, a runtime, locks and threads.

mod aside;
mod block;
mod join;
mod machine;
mod runtime;
mod time;
mod unfinished;
mod waiters;

use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering};
#[cfg(not(test))]
pub(crate) use std::sync::{Mutex, MutexGuard};
use std::sync::{OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use mcp_sansio::{Now, Principal, Seed};
// The unit tests run under shuttle, which switches threads at each lock.
#[cfg(test)]
pub(crate) use shuttle::sync::{Mutex, MutexGuard};

use self::aside::Aside;
pub use self::block::block_on;
pub(crate) use self::block::block_on_until;
pub(crate) use self::join::join;
pub(crate) use self::machine::{Machine, reserve_descriptors};
pub use self::runtime::{CONNECTION_BYTES, Runtime, Task, Timer};
use self::time::Clock;
pub(crate) use self::time::{Alarm, ReadClocks};
use self::unfinished::Unfinished;
pub(crate) use self::waiters::{Waiter, Waiters};

pub(crate) struct Env {
    clock: Clock,
    seed: Mutex<Seed>,
    reseeds: AtomicUsize,
    runtime: OnceLock<Box<dyn Runtime>>,
    /// The tasks that wait for the runtime. It is `None` once they have been spawned.
    early: Mutex<Option<Vec<Task>>>,
    unfinished: Unfinished,
    aside: OnceLock<Aside>,
    /// Counting them reads several files, which a start need not wait for.
    cores: OnceLock<usize>,
    /// Whether its clocks are a test's, so that nothing may depend on the machine or on real time.
    pub(crate) is_simulated: bool,
}

impl Env {
    pub(crate) fn new(seed: Seed, read_clocks: ReadClocks, is_simulated: bool) -> Self {
        Self {
            clock: Clock::new(read_clocks),
            seed: Mutex::new(seed),
            reseeds: AtomicUsize::new(0),
            runtime: OnceLock::new(),
            early: Mutex::new(Some(Vec::new())),
            unfinished: Unfinished::default(),
            aside: OnceLock::new(),
            cores: OnceLock::new(),
            is_simulated,
        }
    }

    pub(crate) fn now(&self) -> Now {
        self.clock.now()
    }

    pub(crate) async fn sleep(&self, duration: Duration) {
        let until = self.now().instant() + duration;
        let mut alarm = Alarm::default();
        poll_fn(|cx| alarm.poll(cx, self, Some(until))).await;
    }

    pub(crate) fn fork_seed(&self) -> Seed {
        lock(&self.seed).fork()
    }

    /// Changes the seed from which all others are forked.
    pub(crate) fn reseed(&self, change: impl FnOnce(&mut Seed)) {
        change(&mut lock(&self.seed));
        self.reseeds.fetch_add(1, Ordering::Release);
    }

    /// How often the seed has been changed.
    pub(crate) fn reseeds(&self) -> usize {
        self.reseeds.load(Ordering::Acquire)
    }

    /// Sets the runtime unless there is one, and says whether this call has set it.
    pub(crate) fn start<R: Runtime>(&self, runtime: impl FnOnce() -> R) -> bool {
        let mut is_first = false;
        self.runtime.get_or_init(|| {
            is_first = true;
            Box::new(runtime())
        });
        if is_first {
            let early = lock(&self.early).take();
            early.into_iter().flatten().for_each(|task| self.runtime().spawn(task));
        }
        is_first
    }

    /// Spawns `task` as soon as there is a runtime.
    pub(crate) fn spawn(&self, task: Task) {
        if let Some(early) = &mut *lock(&self.early) {
            return early.push(task);
        }
        self.runtime().spawn(task);
    }

    /// Runs `work` off the workers, when it is `principal`'s turn.
    pub(crate) fn aside(
        &self,
        principal: Option<&Principal>,
        work: impl FnOnce() + Send + 'static,
    ) {
        let span = tracing::Span::current();
        // One core is left for small calls.
        let aside = self.aside.get_or_init(|| Aside::new((self.cores() - 1).max(1)));
        aside.run(self.runtime(), principal, Box::new(move || span.in_scope(work)));
    }

    pub(crate) fn cores(&self) -> usize {
        let count = || thread::available_parallelism().map_or(1, usize::from);
        if self.is_simulated { 1 } else { *self.cores.get_or_init(count) }
    }

    pub(crate) fn unfinished(&self) -> &Unfinished {
        &self.unfinished
    }

    pub(crate) fn runtime(&self) -> &dyn Runtime {
        &**self.runtime.get().expect("an adapter calls `start` before it serves")
    }
}

pub(crate) fn system_seed() -> Result<Seed, getrandom::Error> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)?;
    Ok(Seed::new(random))
}

/// Takes a lock, even a poisoned one. No handler runs under our locks, so their data stays whole.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
