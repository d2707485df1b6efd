//! A value that every call reads, and that seldom changes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwapOption;

/// A reader takes no lock, and writes to no memory that other threads share.
///
/// The application's code never runs under the lock of a change, so what a change displaces is to be
/// dropped afterwards. A change copies the value only while a reader is using it.
pub(super) struct Snapshots<T> {
    latest: Mutex<Arc<T>>,
    /// It is `latest`, from the first read after a change until the next change.
    published: ArcSwapOption<T>,
}

impl<T: Clone> Snapshots<T> {
    pub(super) fn new(value: T) -> Self {
        Self { latest: Mutex::new(Arc::new(value)), published: ArcSwapOption::empty() }
    }

    pub(super) fn read<R>(&self, read: impl FnOnce(&Arc<T>) -> R) -> R {
        match &*self.published.load() {
            Some(value) => read(value),
            None => read(&self.publish()),
        }
    }

    pub(super) fn snapshot(&self) -> Arc<T> {
        self.read(Arc::clone)
    }

    pub(super) fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut latest = self.lock();
        self.published.store(None);
        change(Arc::make_mut(&mut latest))
    }

    fn publish(&self) -> Arc<T> {
        let latest = self.lock();
        self.published.store(Some(latest.clone()));
        latest.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Arc<T>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
