//! Threads that are kept for a while after their work.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::threads::{self, Kind};

const IDLE: Duration = Duration::from_secs(10);

type Work = Box<dyn FnOnce() + Send>;

/// Work never waits for other work to end, since it may be what that waits for. The limit on calls in
/// flight is what bounds the threads. They start one at a time, so a burst of short work needs few.
#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<(Mutex<Queue>, Condvar)>);

#[derive(Default)]
struct Queue {
    work: VecDeque<Work>,
    idle: usize,
    /// Whether a thread has been started, and has yet to look for work.
    is_starting: bool,
}

impl Pool {
    pub(crate) fn run(&self, work: Work) {
        let mut queue = self.lock();
        queue.work.push_back(work);
        self.0.1.notify_one();
        self.add_thread(queue);
    }

    /// Starts a thread if some work has none. If the system has none to give, the work waits for one
    /// that finishes.
    fn add_thread(&self, mut queue: MutexGuard<'_, Queue>) {
        if queue.work.len() <= queue.idle || mem::replace(&mut queue.is_starting, true) {
            return;
        }
        drop(queue);
        let pool = self.clone();
        let started = threads::spawn(Kind::Worker, move || {
            pool.lock().is_starting = false;
            while let Some(work) = pool.next() {
                work();
            }
        });
        if started.is_err() {
            self.lock().is_starting = false;
        }
    }

    fn next(&self) -> Option<Work> {
        let mut queue = self.lock();
        queue.idle += 1;
        let waited = self.0.1.wait_timeout_while(queue, IDLE, |queue| queue.work.is_empty());
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.idle -= 1;
        let work = queue.work.pop_front();
        self.add_thread(queue);
        work
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
