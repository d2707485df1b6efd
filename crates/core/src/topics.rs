//! An index of who listens for which changes, and the topics that a listener has yet to hear of.

use alloc::collections::BTreeSet;
use core::hash::{Hash, Hasher};
use core::ops::Bound::{Excluded, Unbounded};

use siphasher::sip::SipHasher13;

use crate::auth::Owner;
use crate::message::Topic;
use crate::table::{Id, Key};

/// Listeners by topic, and by topic and principal, so that a publish visits only those that match.
///
/// It holds digests, which are quicker to compare than text. A collision only adds a candidate. The
/// topic `None` is a place for listeners whose topics are too many to list.
#[derive(Debug)]
pub(crate) struct Topics<K>(BTreeSet<(u64, K)>);

impl<K> Default for Topics<K> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}

impl<K: Id + Ord> Topics<K> {
    pub(crate) fn add(&mut self, topic: Option<&Topic>, owner: &Owner, listener: K) {
        self.0.extend(digests(topic, owner).map(|digest| (digest, listener)));
    }

    pub(crate) fn remove(&mut self, topic: Option<&Topic>, owner: &Owner, listener: K) {
        for digest in digests(topic, owner) {
            self.0.remove(&(digest, listener));
        }
    }

    /// The candidates for `topic`, of one owner or else of any. The caller checks that each
    /// listens.
    pub(crate) fn candidates(
        &self,
        topic: Option<&Topic>,
        owner: Option<&Owner>,
    ) -> impl Iterator<Item = K> + use<'_, K> {
        let wanted = digest(topic, owner.and_then(Option::as_deref));
        let from_first = self.0.range((wanted, K::wrap(Key::MIN))..);
        from_first.take_while(move |(digest, _)| *digest == wanted).map(|&(_, listener)| listener)
    }
}

/// The topics that have changed while their listener had no room.
///
/// They come out in turn, so that one which keeps changing does not hold up the others.
#[derive(Debug, Default)]
pub(crate) struct Due<T> {
    topics: BTreeSet<T>,
    /// The topic that came out last.
    last: Option<T>,
}

impl<T: Clone + Ord> Due<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub(crate) fn insert(&mut self, topic: T) {
        self.topics.insert(topic);
    }

    /// Takes a topic out, and says whether it was due.
    pub(crate) fn remove(&mut self, topic: &T) -> bool {
        let was_due = self.topics.remove(topic);
        if self.topics.is_empty() {
            // An emptied tree would keep its last node.
            (self.topics, self.last) = (BTreeSet::new(), None);
        }
        was_due
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let after = |last: &T| self.topics.range((Excluded(last), Unbounded)).next();
        let next = self.last.as_ref().and_then(after).or(self.topics.first())?.clone();
        self.last = Some(next.clone());
        self.remove(&next);
        Some(next)
    }
}

/// The digests under which one listener for `topic` is listed.
fn digests(topic: Option<&Topic>, owner: &Owner) -> impl Iterator<Item = u64> + use<> {
    [digest(topic, None)].into_iter().chain(owner.as_deref().map(|it| digest(topic, Some(it))))
}

fn digest(topic: Option<&Topic>, principal: Option<&str>) -> u64 {
    let mut hasher = SipHasher13::new();
    (topic, principal).hash(&mut hasher);
    hasher.finish()
}
