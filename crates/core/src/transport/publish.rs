//! Who listens for which changes, and how a change reaches them.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use bytes::Bytes;

use super::{StreamId, Transport};
use crate::auth::Owner;
use crate::http::Payload;
use crate::message::{Audience, Change, Topic};
use crate::session::SessionKey;
use crate::table::{Id, Key};
use crate::time::Now;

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

    fn find(&self, topic: &Topic, owner: Option<&Owner>) -> Vec<Subscriber> {
        let first = (owner.cloned().flatten(), Subscriber::Stream(StreamId::wrap(Key::MIN)));
        let subscribers = self.0.get(topic).into_iter().flat_map(|all| all.range(&first..));
        subscribers
            .take_while(|it| owner.is_none_or(|owner| it.0 == *owner))
            .map(|it| it.1)
            .collect()
    }
}

impl Transport {
    /// Tells those in `audience` who listen for it about a change.
    ///
    /// It never waits. A subscription that is too far behind is ended, and a session without a
    /// listener keeps the message for a while.
    pub fn publish(&mut self, now: Now, audience: &Audience, change: &Change) {
        self.now.advance_to(now);
        self.deliver(audience, change);
        self.share_change(audience, change);
    }

    pub(super) fn deliver(&mut self, audience: &Audience, change: &Change) {
        let (mut for_streams, mut for_sessions) = (None, None);
        for subscriber in self.subscribers(audience, &change.topic) {
            match subscriber {
                Subscriber::Stream(stream) => {
                    let shared = for_streams.get_or_insert_with(|| change.untagged());
                    self.send_to_subscription(stream, shared.clone());
                }
                Subscriber::Session(session) => {
                    let payload: &Payload =
                        for_sessions.get_or_insert_with(|| change.message().into());
                    self.send_to_session(session, payload.clone());
                }
            }
        }
    }

    fn subscribers(&self, audience: &Audience, topic: &Topic) -> Vec<Subscriber> {
        let is_list = Topic::LISTS.iter().any(|(list, _)| list == topic)
            && topic.is_offered(&self.settings().description);
        let owner: Option<Owner> = match audience {
            Audience::Everyone => None,
            Audience::Principal(name) => Some(Some(name.as_str().into())),
            Audience::Session(id) => {
                let listens = |&key: &SessionKey| match topic {
                    Topic::Resource(uri) => self.sessions[key].terms.uris.contains(uri),
                    _ => is_list,
                };
                return self
                    .sessions
                    .find(*id)
                    .filter(listens)
                    .map(Subscriber::Session)
                    .into_iter()
                    .collect();
            }
        };
        let mut subscribers = self.topics.find(topic, owner.as_ref());
        if is_list {
            let sessions =
                owner.map_or_else(|| self.sessions.all(), |it| self.sessions.owned_by(&it));
            subscribers.extend(sessions.into_iter().map(Subscriber::Session));
        }
        subscribers
    }

    /// Tells all who listen here, and may have missed a change, that everything has changed.
    pub(super) fn resynchronise(&mut self) {
        let mut topics: BTreeSet<Topic> = self.topics.0.keys().cloned().collect();
        topics.extend(Topic::LISTS.map(|(list, _)| list));
        for topic in topics {
            match Change::of(&topic) {
                Some(change) => self.deliver(&Audience::Everyone, &change),
                // What an extension would have said cannot be made up.
                None => {
                    for subscriber in self.topics.find(&topic, None) {
                        if let Subscriber::Stream(stream) = subscriber {
                            self.close_subscription(stream);
                        }
                    }
                }
            }
        }
    }

    /// The same for one session, but for what waits for its listener already.
    pub(super) fn resynchronise_session(&mut self, key: SessionKey) {
        let session = &self.sessions[key];
        let queued: BTreeSet<&Bytes> = session.backlog().waiting().map(|it| &it.shared).collect();
        let uris = session.terms.uris.iter().cloned().map(Topic::Resource);
        let topics = Topic::LISTS.into_iter().map(|(list, _)| list).chain(uris);
        let changes: Vec<Change> = topics
            .filter_map(|topic| Change::of(&topic))
            .filter(|change| !queued.contains(&Payload::from(change.message()).shared))
            .collect();
        let audience = Audience::Session(session.id);
        for change in changes {
            self.deliver(&audience, &change);
        }
    }
}
