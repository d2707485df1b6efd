//! Threads that are kept for a while after their work.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::threads::{self, Kind};

const IDLE: Duration = Duration::from_secs(10);

type Work = Box<dyn FnOnce() + Send>;

/// Work never waits for other work, since it may be what that waits for. The limit on calls in
/// flight is what bounds the threads.
#[derive(Default)]
pub(crate) struct Pool(Arc<(Mutex<Queue>, Condvar)>);

#[derive(Default)]
struct Queue {
    work: VecDeque<Work>,
    idle: usize,
}

impl Pool {
    pub(crate) fn run(&self, work: Work) {
        let mut queue = self.lock();
        queue.work.push_back(work);
        let has_thread = queue.work.len() <= queue.idle;
        drop(queue);
        if has_thread {
            return self.0.1.notify_one();
        }
        // If the system has no thread to give, the work waits for one that finishes.
        let pool = Self(self.0.clone());
        drop(threads::spawn(Kind::Worker, move || {
            while let Some(work) = pool.next() {
                work();
            }
        }));
    }

    fn next(&self) -> Option<Work> {
        let mut queue = self.lock();
        queue.idle += 1;
        let waited = self.0.1.wait_timeout_while(queue, IDLE, |queue| queue.work.is_empty());
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.idle -= 1;
        queue.work.pop_front()
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
