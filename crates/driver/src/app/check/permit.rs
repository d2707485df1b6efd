//! Bounds the validator's working memory, which `Limits::memory_bytes` does not count.

use std::sync::{Condvar, Mutex, PoisonError};

use mcp_sansio::front::LARGE_BYTES;

/// The bytes of the large texts that a process checks at once. A longer text is checked alone.
const AT_ONCE: usize = 4 << 20;

static UNDER_WAY: Mutex<usize> = Mutex::new(0);
static RELEASED: Condvar = Condvar::new();
/// Whoever waits for room holds this, so that shorter texts do not keep passing a long one.
static NEXT: Mutex<()> = Mutex::new(());

/// Room for one text, until this is dropped.
pub(super) struct Permit(usize);

impl Permit {
    /// Blocks until there is room. A small text needs none, and a large one is seldom on a worker.
    pub(super) fn wait(bytes: usize) -> Option<Self> {
        (bytes > LARGE_BYTES).then(|| {
            let _next = NEXT.lock();
            let under_way = UNDER_WAY.lock().unwrap_or_else(PoisonError::into_inner);
            let waited = RELEASED.wait_while(under_way, |it| *it > 0 && *it + bytes > AT_ONCE);
            *waited.unwrap_or_else(PoisonError::into_inner) += bytes;
            Self(bytes)
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *UNDER_WAY.lock().unwrap_or_else(PoisonError::into_inner) -= self.0;
        RELEASED.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use super::*;

    #[test]
    fn the_texts_under_way_fit_together_or_are_alone() {
        let held = AtomicUsize::new(0);
        let check = |bytes: usize| {
            for _ in 0..200 {
                let _permit = Permit::wait(bytes);
                let others = held.fetch_add(bytes, Ordering::SeqCst);
                assert!(others == 0 || others + bytes <= AT_ONCE);
                thread::yield_now();
                held.fetch_sub(bytes, Ordering::SeqCst);
            }
        };
        thread::scope(|scope| {
            for mib in [1, 1, 2, 3, 4, 9] {
                scope.spawn(move || check(mib << 20));
            }
        });
    }
}
