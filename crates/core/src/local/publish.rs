//! How a change reaches those who listen for it.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use bytes::Bytes;

use super::Local;
use super::interests::Interests;
use super::topics::Subscriber;
use crate::auth::Owner;
use crate::event::CommandError;
use crate::http::Payload;
use crate::ids::{SessionKey, SubscriptionId};
use crate::message::{Audience, Change, Topic};
use crate::rpc::key;

impl Local {
    pub(crate) fn publish(&mut self, audience: &Audience, change: &Change) {
        let mut for_streams: Option<Bytes> = None;
        let mut for_sessions: Option<Payload> = None;
        let mut subscribers = self.subscribers(audience, &change.topic);
        if !change.within.is_empty() {
            subscribers.extend(change.folders().flat_map(|it| self.subscribers(audience, &it)));
            let mut seen = BTreeSet::new();
            subscribers.retain(|it| seen.insert(*it));
        }
        for subscriber in subscribers {
            match subscriber {
                Subscriber::Stream(stream) => {
                    let shared = for_streams.get_or_insert_with(|| change.untagged());
                    self.streams.send_to_subscription(&mut self.cx, stream, change, shared.clone());
                }
                Subscriber::Session(session) => {
                    let payload = for_sessions.get_or_insert_with(|| change.message().into());
                    self.streams.send_change_to_session(&mut self.cx, session, payload);
                }
            }
        }
    }

    pub(crate) fn publish_to_subscription(
        &mut self,
        id: SubscriptionId,
        change: &Change,
    ) -> Result<(), CommandError> {
        let topics = self.streams.topics_of(id).ok_or(CommandError::Ended)?;
        if topics.contains(&change.topic) || change.folders().any(|it| topics.contains(&it)) {
            self.streams.send_to_subscription(&mut self.cx, id.0, change, change.untagged());
        }
        Ok(())
    }

    pub(crate) fn end_subscription(&mut self, id: SubscriptionId) -> Result<(), CommandError> {
        self.streams.topics_of(id).ok_or(CommandError::Ended)?;
        self.streams.close_subscription(&mut self.cx, id.0);
        Ok(())
    }

    pub(crate) fn is_subscribed(&self, id: SubscriptionId) -> bool {
        self.streams.topics_of(id).is_some()
    }

    pub(crate) fn has_subscribers(&self, topic: &Topic) -> bool {
        !self.subscribers(&Audience::Everyone, topic).is_empty()
    }

    /// Tells all who listen here, and may have missed a change, that everything has changed.
    pub(crate) fn resynchronise(&mut self) {
        for id in self.streams.all().into_iter().map(SubscriptionId) {
            for topic in self.streams.topics_of(id).map(Interests::to_vec).unwrap_or_default() {
                // Tasks are read from the store, and miss nothing.
                if matches!(&topic, Topic::Keyed(list, _) if **list == *key::TASK_IDS && self.config().has_tasks())
                {
                    continue;
                }
                // It has ended already if it has fallen too far behind.
                let _ = match Change::of(&topic) {
                    Some(change) => self.publish_to_subscription(id, &change),
                    // What an extension would have said cannot be made up.
                    None => self.end_subscription(id),
                };
            }
        }
        for key in self.cx.sessions.all() {
            self.resynchronise_session(key);
        }
    }

    /// The same for one session.
    pub(crate) fn resynchronise_session(&mut self, key: SessionKey) {
        let session = &self.cx.sessions[key];
        let uris = session.terms().uris.iter().cloned().map(Topic::Resource);
        let topics = Topic::LISTS.into_iter().map(|(list, _)| list).chain(uris);
        let changes: Vec<Change> = topics.filter_map(|topic| Change::of(&topic)).collect();
        let audience = Audience::Session(session.id());
        for change in changes {
            self.publish(&audience, &change);
        }
    }

    fn subscribers(&self, audience: &Audience, topic: &Topic) -> Vec<Subscriber> {
        let sessions = &self.cx.sessions;
        let is_list = Topic::LISTS.iter().any(|(list, _)| list == topic)
            && topic.is_offered(&self.cx.settings().description);
        let has_uri = |&key: &SessionKey| matches!(topic, Topic::Resource(uri) if sessions[key].terms().uris.contains(uri));
        let owner: Option<Owner> = match audience {
            Audience::Everyone => None,
            Audience::Principal(name) => Some(Some(name.as_str().into())),
            Audience::Session(id) => {
                let listens = |key: &SessionKey| is_list || has_uri(key);
                return Vec::from_iter(sessions.find(*id).filter(listens).map(Subscriber::Session));
            }
        };
        let mut subscribers = self.cx.topics.candidates(topic, owner.as_ref());
        subscribers.retain(|subscriber| match *subscriber {
            Subscriber::Stream(id) => self.streams.listens_for(id, topic, owner.as_ref()),
            Subscriber::Session(key) => {
                has_uri(&key) && owner.as_ref().is_none_or(|it| *it == sessions[key].terms().owner)
            }
        });
        if is_list {
            let keys = owner.map_or_else(|| sessions.all(), |it| sessions.owned_by(&it));
            subscribers.extend(keys.into_iter().map(Subscriber::Session));
        }
        subscribers
    }
}
