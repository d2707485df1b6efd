//! Who listens for which changes.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use crate::auth::Owner;
use crate::ids::{SessionKey, StreamId};
use crate::message::Topic;
use crate::table::{Id, Key};

/// Subscribers by topic and then by owner, so that a publish visits only those that match.
#[derive(Debug, Default)]
pub(super) struct Topics(BTreeSet<(Topic, Owner, Subscriber)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subscriber {
    Stream(StreamId),
    /// A session is listed for its URIs only, since every session hears of list changes.
    Session(SessionKey),
}

impl Topics {
    pub(super) fn add(&mut self, topic: Topic, owner: &Owner, subscriber: Subscriber) {
        self.0.insert((topic, owner.clone(), subscriber));
    }

    pub(super) fn remove(&mut self, topic: Topic, owner: &Owner, subscriber: Subscriber) {
        self.0.remove(&(topic, owner.clone(), subscriber));
    }

    /// The subscribers of `topic`: those of one owner, or all.
    pub(super) fn find(&self, topic: &Topic, owner: Option<&Owner>) -> Vec<Subscriber> {
        let least = Subscriber::Stream(StreamId::wrap(Key::MIN));
        self.0
            .range((topic.clone(), owner.cloned().flatten(), least)..)
            .take_while(|it| it.0 == *topic && owner.is_none_or(|owner| it.1 == *owner))
            .map(|it| it.2)
            .collect()
    }

    /// The topics that have a subscriber.
    pub(super) fn all(&self) -> BTreeSet<Topic> {
        self.0.iter().map(|it| it.0.clone()).collect()
    }
}
