//! Timers, which one thread serves.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use mcp_sansio_driver::adapter::Timer;

/// Dropping it ends the thread.
#[derive(Default)]
pub(crate) struct Timers(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    /// Signalled when the first deadline gets earlier, and at the end.
    changed: Condvar,
}

/// A deadline, and a number that keeps equal ones apart.
type Key = (Instant, u64);

#[derive(Default)]
struct Queue {
    wakers: BTreeMap<Key, Waker>,
    keys_made: u64,
    is_closed: bool,
}

impl Timers {
    /// What the thread runs.
    pub(crate) fn work(&self) -> impl FnOnce() + use<> {
        let shared = self.0.clone();
        move || {
            while let Some(waker) = shared.next_due() {
                waker.wake();
            }
        }
    }

    pub(crate) fn timer(&self) -> impl Timer + use<> {
        ThreadTimer { shared: self.0.clone(), set: None }
    }
}

impl Drop for Timers {
    fn drop(&mut self) {
        self.0.lock().is_closed = true;
        self.0.changed.notify_one();
    }
}

impl Shared {
    /// Blocks until a deadline passes. `None` at the end.
    fn next_due(&self) -> Option<Waker> {
        let mut queue = self.lock();
        while !queue.is_closed {
            let first = queue.wakers.first_key_value().map(|((deadline, _), _)| *deadline);
            queue = match first.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                Some(wait) if wait.is_zero() => return queue.wakers.pop_first().map(|it| it.1),
                Some(wait) => {
                    self.changed.wait_timeout(queue, wait).unwrap_or_else(PoisonError::into_inner).0
                }
                None => self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner),
            };
        }
        None
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct ThreadTimer {
    shared: Arc<Shared>,
    set: Option<(Key, Waker)>,
}

impl Timer for ThreadTimer {
    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        if deadline <= Instant::now() {
            return Poll::Ready(());
        }
        if self
            .set
            .as_ref()
            .is_some_and(|(key, waker)| key.0 == deadline && waker.will_wake(cx.waker()))
        {
            return Poll::Pending;
        }
        self.clear();
        let mut queue = self.shared.lock();
        queue.keys_made += 1;
        let key = (deadline, queue.keys_made);
        if queue.wakers.first_key_value().is_none_or(|(first, _)| key < *first) {
            self.shared.changed.notify_one();
        }
        queue.wakers.insert(key, cx.waker().clone());
        self.set = Some((key, cx.waker().clone()));
        Poll::Pending
    }
}

impl ThreadTimer {
    fn clear(&mut self) {
        if let Some((key, _waker)) = self.set.take() {
            self.shared.lock().wakers.remove(&key);
        }
    }
}

impl Drop for ThreadTimer {
    fn drop(&mut self) {
        self.clear();
    }
}
