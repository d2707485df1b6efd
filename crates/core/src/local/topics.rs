//! Who listens for which changes.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use crate::auth::Owner;
use crate::ids::{SessionKey, StreamId};
use crate::message::Topic;
use crate::table::{Id, Key};

/// Subscribers by topic and then by owner, so that a publish visits only those that match.
///
/// It holds digests, since one filter can add thousands of entries, and comparing their text would
/// keep the whole server waiting. In a tree, equal digests cost only a second look.
#[derive(Debug, Default)]
pub(super) struct Topics(BTreeSet<(u64, u64, Subscriber)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subscriber {
    Stream(StreamId),
    /// A session is listed for its URIs only, since every session hears of list changes.
    Session(SessionKey),
}

impl Topics {
    pub(super) fn add(&mut self, topic: &Topic, owner: &Owner, subscriber: Subscriber) {
        self.0.insert((digest(topic), digest(owner), subscriber));
    }

    pub(super) fn remove(&mut self, topic: &Topic, owner: &Owner, subscriber: Subscriber) {
        self.0.remove(&(digest(topic), digest(owner), subscriber));
    }

    /// Those who may be subscribers of `topic`: of one owner, or of any. The caller checks each.
    pub(super) fn candidates(&self, topic: &Topic, owner: Option<&Owner>) -> Vec<Subscriber> {
        let (topic, owner) = (digest(topic), owner.map(digest));
        let least = Subscriber::Stream(StreamId::wrap(Key::MIN));
        self.0
            .range((topic, owner.unwrap_or(0), least)..)
            .take_while(|it| it.0 == topic && owner.is_none_or(|owner| it.1 == owner))
            .map(|it| it.2)
            .collect()
    }
}

fn digest(value: &impl Hash) -> u64 {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    hasher.finish()
}
