//! Finds the fields of a type that a value sets twice, which is how an alias shows.
//!
//! An untagged enum and a flattened `Option` drop the errors of what they hold. So each error is
//! noted when it is raised. serde gives an error's constructor no context, so the notes are the thread's.

use std::cell::RefCell;
use std::fmt::Display;

use mcp_sansio::Reader;
use serde::de::{self, DeserializeOwned};

thread_local! {
    static REPEATED: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

#[derive(Debug, thiserror::Error)]
#[error("the value does not fill the type")]
struct Noted;

pub(super) fn of<T: DeserializeOwned>(text: &[u8]) -> Vec<&'static str> {
    // A type that has panicked has left its notes.
    REPEATED.take();
    _ = Reader::try_fill::<T, Noted>(text);
    REPEATED.take()
}

impl de::Error for Noted {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }

    fn duplicate_field(field: &'static str) -> Self {
        REPEATED.with_borrow_mut(|all| all.extend((!all.contains(&field)).then_some(field)));
        Self
    }
}
