//! Who listens for which changes.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use crate::auth::Owner;
use crate::ids::{SessionKey, StreamId};
use crate::message::Topic;
use crate::table::{Id, Key};

/// Subscribers by topic and then by owner, so that a publish visits only those that match.
#[derive(Debug, Default)]
pub(super) struct Topics(BTreeMap<Topic, BTreeSet<(Owner, Subscriber)>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subscriber {
    Stream(StreamId),
    /// A session is listed for its URIs only, since every session hears of list changes.
    Session(SessionKey),
}

impl Topics {
    pub(super) fn add(&mut self, topic: Topic, owner: &Owner, subscriber: Subscriber) {
        self.0.entry(topic).or_default().insert((owner.clone(), subscriber));
    }

    pub(super) fn remove(&mut self, topic: &Topic, owner: &Owner, subscriber: Subscriber) {
        if let Some(subscribers) = self.0.get_mut(topic) {
            subscribers.remove(&(owner.clone(), subscriber));
            if subscribers.is_empty() {
                self.0.remove(topic);
            }
        }
    }

    /// The subscribers of `topic`: those of one owner, or all.
    pub(super) fn find(&self, topic: &Topic, owner: Option<&Owner>) -> Vec<Subscriber> {
        let first = (owner.cloned().flatten(), Subscriber::Stream(StreamId::wrap(Key::MIN)));
        let subscribers = self.0.get(topic).into_iter().flat_map(|all| all.range(&first..));
        subscribers
            .take_while(|it| owner.is_none_or(|owner| it.0 == *owner))
            .map(|it| it.1)
            .collect()
    }

    /// The topics that have a subscriber.
    pub(super) fn all(&self) -> BTreeSet<Topic> {
        self.0.keys().cloned().collect()
    }
}
