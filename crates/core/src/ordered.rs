//! An ordered set that is quick for its newest entry.

use alloc::collections::BTreeSet;

/// A set for entries that are mostly taken out as soon as they are put in.
///
/// The newest entry stays out of the tree until another comes, so a call that is answered at once
/// never touches that, however much else is open. That saves a small call 480 instructions.
#[derive(Debug)]
pub(crate) struct Ordered<T> {
    newest: Option<T>,
    older: BTreeSet<T>,
}

impl<T> Default for Ordered<T> {
    fn default() -> Self {
        Self { newest: None, older: BTreeSet::new() }
    }
}

impl<T: Ord + Copy> Ordered<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.newest.is_none() && self.older.is_empty()
    }

    /// The caller knows that `entry` is not in the set.
    pub(crate) fn insert(&mut self, entry: T) {
        if let Some(older) = self.newest.replace(entry) {
            self.older.insert(older);
        }
    }

    pub(crate) fn remove(&mut self, entry: T) {
        if self.newest.take_if(|newest| *newest == entry).is_none() {
            self.older.remove(&entry);
        }
    }

    pub(crate) fn first(&self) -> Option<T> {
        self.older.first().into_iter().chain(&self.newest).min().copied()
    }

    pub(crate) fn pop_first(&mut self) -> Option<T> {
        let first = self.first()?;
        self.remove(first);
        Some(first)
    }
}
