//! Keeps a panic of the application from spreading, and notes what the application has done wrong.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local!(static FAULT: Cell<Option<&'static str>> = const { Cell::new(None) });

/// Runs the application's code, and gives `None` if it panics. The panic hook has shown the message.
pub(super) fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).inspect_err(|_| panicked()).ok()
}

fn panicked() {
    note_fault("a handler panicked");
    tracing::error!(target: "mcp_sansio", "a handler panicked");
}

pub(super) fn note_fault(fault: &'static str) {
    FAULT.set(Some(fault));
}

/// What a handler has last done wrong on this thread, for the testkit's simulator.
pub fn take_fault() -> Option<&'static str> {
    FAULT.take()
}
