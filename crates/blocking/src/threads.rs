//! Starts threads, but no more than the process can have.
//!
//! On Linux each takes four memory mappings. A thread that finds none left for its signal stack
//! aborts the process, after `spawn` has returned.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io, thread};

/// Mappings that are left for the program, its libraries and its allocator.
const OTHER_MAPPINGS: usize = 2000;

/// It is for the whole process, as the kernel's limit is.
static THREADS: LazyLock<Threads> = LazyLock::new(|| {
    let text = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
    Threads::new(text.trim().parse().unwrap_or(usize::MAX))
});

pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let permit = THREADS.permit()?;
    thread::Builder::new().name("mcp-worker".into()).spawn(move || {
        let _permit = permit;
        work();
    })?;
    Ok(())
}

struct Threads {
    limit: usize,
    running: AtomicUsize,
}

struct Permit<'a>(&'a AtomicUsize);

impl Threads {
    fn new(mappings: usize) -> Self {
        Self { limit: mappings.saturating_sub(OTHER_MAPPINGS) / 4, running: AtomicUsize::new(0) }
    }

    fn permit(&self) -> io::Result<Permit<'_>> {
        let (others, permit) = (self.running.fetch_add(1, Ordering::SeqCst), Permit(&self.running));
        if others >= self.limit {
            return Err(io::Error::other("no room for another thread (vm.max_map_count)"));
        }
        Ok(permit)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use super::*;

    #[test]
    fn the_default_mappings_are_never_used_up() {
        let threads = Threads::new(65_530);
        let mut permits: Vec<_> = from_fn(|| threads.permit().ok()).collect();
        assert_eq!(permits.len(), 15_882);
        permits.pop();
        assert!(threads.permit().is_ok());
    }
}
