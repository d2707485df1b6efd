//! Who listens for which changes.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use super::interests::Interests;
use crate::auth::Owner;
use crate::ids::{SessionKey, StreamId};
use crate::message::Topic;
use crate::table::{Id, Key};

/// A subscription with more URIs is listed once, and is looked at for every change to a resource.
/// To list each URI would keep the whole server waiting, and the memory limit keeps such ones few.
const LISTED_URIS: usize = 256;
/// The digest under which they are listed.
const ANY_RESOURCE: u64 = 0;

/// Subscribers by topic and then by owner, so that a publish visits only those that match.
///
/// It holds digests, which are quicker to compare than text. Equal ones cost only a second look.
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

    pub(super) fn add_all(&mut self, interests: &Interests, owner: &Owner, stream: StreamId) {
        self.0.extend(entries(interests, owner, stream));
    }

    pub(super) fn remove_all(&mut self, interests: &Interests, owner: &Owner, stream: StreamId) {
        for entry in entries(interests, owner, stream) {
            self.0.remove(&entry);
        }
    }

    /// Those who may be subscribers of `topic`: of one owner, or of any. The caller checks each.
    pub(super) fn candidates(&self, topic: &Topic, owner: Option<&Owner>) -> Vec<Subscriber> {
        let owner = owner.map(digest);
        let least = Subscriber::Stream(StreamId::wrap(Key::MIN));
        let listed = |topic: u64| {
            self.0
                .range((topic, owner.unwrap_or(0), least)..)
                .take_while(move |it| it.0 == topic && owner.is_none_or(|owner| it.1 == owner))
                .map(|it| it.2)
        };
        let broad = matches!(topic, Topic::Resource(_)).then_some(ANY_RESOURCE);
        [digest(topic)].into_iter().chain(broad).flat_map(listed).collect()
    }
}

fn entries(
    interests: &Interests,
    owner: &Owner,
    stream: StreamId,
) -> impl Iterator<Item = (u64, u64, Subscriber)> {
    let mut topics: Vec<u64> = interests.others().iter().map(digest).collect();
    if interests.resources().len() > LISTED_URIS {
        topics.push(ANY_RESOURCE);
    } else {
        topics.extend(interests.resources().map(|topic| digest(&topic)));
    }
    let owner = digest(owner);
    topics.into_iter().map(move |topic| (topic, owner, Subscriber::Stream(stream)))
}

fn digest(value: &impl Hash) -> u64 {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    hasher.finish()
}
