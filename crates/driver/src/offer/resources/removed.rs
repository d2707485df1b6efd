//! The rules and scopes of entries that have been removed.
//!
//! They go on guarding those entries' URIs. The application publishes a change for what it has
//! removed, and a wider template can take the URI over. Neither may show it to anyone new.

use std::collections::BTreeMap;
use std::sync::Arc;

use mcp_sansio::Access;

use super::OfResources;
use super::index::Index;
use crate::app::Rule;
use crate::offer::shelf::Entry;

/// What a caller must pass in order to see the URIs of one entry.
#[derive(Clone)]
pub(super) struct Guard {
    pub(super) access: Access,
    pub(super) rules: Vec<Rule>,
}

#[derive(Clone, Default)]
pub(super) struct Removed {
    /// Each is kept until an entry with its key is added.
    guards: BTreeMap<Arc<str>, Guard>,
    /// The templates that are served and those of `guards`, which compete for a URI as they did before.
    index: Index,
}

impl Removed {
    pub(super) fn note_added(&mut self, entry: &Entry<OfResources>) {
        self.guards.remove(&entry.key);
        if !entry.item.template.is_fixed() {
            self.index.add(&entry.key);
        }
    }

    /// `served` has the templates that are left.
    pub(super) fn note_removed(&mut self, entry: &Entry<OfResources>, served: &Index) {
        let Entry { key, access, rules, .. } = entry.clone();
        if access.scopes().is_some() || !rules.is_empty() {
            self.guards.insert(key, Guard { access, rules });
        } else if !entry.item.template.is_fixed() {
            self.index = served.clone();
            self.guards.keys().filter(|key| key.contains('{')).for_each(|key| self.index.add(key));
        }
    }

    /// The guard of the removed entry that a URI in the normal spelling would lead to, if no
    /// fixed resource that is served had that URI.
    pub(super) fn guard(&self, normal: &str) -> Option<&Guard> {
        if self.guards.is_empty() {
            return None;
        }
        self.guards.get(normal).or_else(|| self.guards.get(self.index.find(normal)?.key))
    }
}
