//! Threads that are kept for a while after their work.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use crate::threads;

const IDLE: Duration = Duration::from_secs(10);

/// A pool whose threads have taken no work for this long, while some waits, is stuck.
const STUCK: Duration = Duration::from_millis(5);

type Work = Box<dyn FnOnce() + Send>;

/// Work never waits for other work to end, since it may be what that waits for. The limit on calls in
/// flight is what bounds the threads. They start one at a time, so a burst of short work needs few.
#[derive(Clone)]
pub(crate) struct Pool(Arc<Shared>);

struct Shared {
    queue: Mutex<Queue>,
    has_work: Condvar,
    /// Past so many threads, another joins only if the pool is stuck.
    usual_threads: usize,
}

#[derive(Default)]
struct Queue {
    work: VecDeque<Work>,
    threads: usize,
    idle: usize,
    /// Whether a thread has been started, and has yet to join.
    is_starting: bool,
    /// Whether work has been taken since the thread that is starting last looked.
    has_moved: bool,
}

impl Pool {
    pub(crate) fn new(usual_threads: usize) -> Self {
        Self(Arc::new(Shared { queue: Mutex::default(), has_work: Condvar::new(), usual_threads }))
    }

    pub(crate) fn run(&self, work: Work) {
        let mut queue = self.lock();
        queue.work.push_back(work);
        let needs_waking = queue.work.len() <= queue.idle;
        self.add_thread(queue);
        if needs_waking {
            self.0.has_work.notify_one();
        }
    }

    /// Starts a thread if some work has none. If the system has none to give, the work waits for one
    /// that finishes.
    fn add_thread(&self, mut queue: MutexGuard<'_, Queue>) {
        if queue.work.len() <= queue.idle || mem::replace(&mut queue.is_starting, true) {
            return;
        }
        drop(queue);
        let pool = self.clone();
        if threads::spawn(move || pool.work()).is_err() {
            self.lock().is_starting = false;
        }
    }

    fn work(&self) {
        if self.join() {
            while let Some(work) = self.next() {
                drop(catch_unwind(AssertUnwindSafe(work)));
            }
        }
    }

    /// Waits until a new thread is needed, or else until the pool has come to rest. Says which.
    fn join(&self) -> bool {
        let mut queue = self.lock();
        queue.has_moved = true;
        while queue.threads >= self.0.usual_threads && mem::take(&mut queue.has_moved) {
            drop(queue);
            thread::sleep(STUCK);
            queue = self.lock();
        }
        let is_needed = queue.work.len() > queue.idle;
        queue.is_starting = false;
        queue.threads += usize::from(is_needed);
        is_needed
    }

    fn next(&self) -> Option<Work> {
        let mut queue = self.lock();
        queue.idle += 1;
        let waited = self.0.has_work.wait_timeout_while(queue, IDLE, |it| it.work.is_empty());
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.idle -= 1;
        let work = queue.work.pop_front();
        queue.has_moved = true;
        queue.threads -= usize::from(work.is_none());
        self.add_thread(queue);
        work
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    #[test]
    fn work_that_blocks_keeps_no_other_work_from_running() {
        let (pool, all_run) = (Pool::new(1), Arc::new(Barrier::new(5)));
        let (sender, done) = mpsc::channel();
        for _ in 0..5 {
            let (all_run, sender) = (all_run.clone(), sender.clone());
            pool.run(Box::new(move || sender.send(all_run.wait().is_leader()).unwrap()));
        }
        assert_eq!(done.iter().take(5).filter(|is_leader| *is_leader).count(), 1);
    }
}
