//! Spawned tasks, which have a thread only while they are polled.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Wake, Waker};

use mcp_sansio_driver::adapter::Task;

use crate::pool::Pool;

struct Spawned {
    pool: Pool,
    /// The task until it ends. Its own waker keeps it alive, so that nobody drops it with a waker.
    task: Mutex<Option<(Task, Waker)>>,
    /// Whether the pool has a poll of it that has yet to begin.
    is_queued: AtomicBool,
}

pub(crate) fn spawn(pool: &Pool, task: Task) {
    let (pool, is_queued) = (pool.clone(), AtomicBool::new(false));
    let spawned = Arc::new(Spawned { pool, task: Mutex::new(None), is_queued });
    let waker = Waker::from(spawned.clone());
    *spawned.task.lock().unwrap_or_else(PoisonError::into_inner) = Some((task, waker));
    spawned.wake();
}

impl Spawned {
    fn poll(&self) {
        let mut slot = self.task.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_queued.swap(false, Ordering::AcqRel);
        if let Some((mut task, waker)) = slot.take()
            && task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
        {
            *slot = Some((task, waker));
        }
    }
}

impl Wake for Spawned {
    fn wake(self: Arc<Self>) {
        if !self.is_queued.swap(true, Ordering::AcqRel) {
            self.pool.clone().run(Box::new(move || self.poll()));
        }
    }
}
