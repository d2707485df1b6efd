//! Who listens for which changes, and how a change reaches them.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use bytes::Bytes;

use super::calls::Duty;
use super::stream::Purpose;
use super::{CallId, CommandError, Event, Life, StreamId, Transport};
use crate::admission::overloaded;
use crate::auth::{Owner, Principal};
use crate::http::Payload;
use crate::json::{Json, Object};
use crate::message::result::Outline;
use crate::message::{Audience, Change, Error, Filter, Request, Topic, key, wire};
use crate::refusal::{Reason, Refusal};
use crate::session::SessionKey;
use crate::table::{Id, Key};
use crate::time::Now;

/// Names one `subscriptions/listen`, within one transport. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubscriptionId(StreamId);

/// An accepted `subscriptions/listen`.
#[derive(Debug)]
pub(super) struct Subscription {
    id: Json,
    /// The end of each notification, which holds the id.
    tag: Bytes,
    owner: Owner,
    /// In order.
    topics: Vec<Topic>,
    is_watched: bool,
}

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
    /// Answers [`Event::Listen`] with the filter to honour, or with an error.
    pub fn answer_listen(
        &mut self,
        now: Now,
        call: CallId,
        verdict: Result<Filter, Error>,
    ) -> Result<(), CommandError> {
        let stream = self.expect(now, call, |duty| matches!(duty, Duty::Listen))?;
        match verdict {
            Err(error) => self.fail(call, error),
            Ok(filter) if self.streams[stream].revision.has_handshake() => {
                let outcome = self.subscribe_uri(call, &filter);
                self.conclude(call, outcome);
            }
            Ok(filter) => self.subscribe(call, stream, &filter),
        }
        Ok(())
    }

    /// Tells those in `audience` who listen for it about a change.
    ///
    /// It never waits. A subscription that is too far behind is ended, and a session without a
    /// listener keeps the message for a while.
    pub fn publish(&mut self, now: Now, audience: &Audience, change: &Change) {
        self.now.advance_to(now);
        self.deliver(audience, change);
        self.share_change(audience, change);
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

    /// The subscription that `call` opens once it is [accepted](Self::answer_listen). There is
    /// none for `resources/subscribe`, whose changes go to its session.
    pub fn subscription_of(&self, call: CallId) -> Option<SubscriptionId> {
        let call = self.calls.get(call).filter(|call| matches!(call.duty, Duty::Listen))?;
        (!call.request.revision().has_handshake()).then_some(SubscriptionId(call.stream))
    }

    /// Tells one subscription about a change, if it listens for it. It never waits.
    pub fn publish_to_subscription(
        &mut self,
        now: Now,
        id: SubscriptionId,
        change: &Change,
    ) -> Result<(), CommandError> {
        self.now.advance_to(now);
        if self.subscription(id)?.topics.binary_search(&change.topic).is_ok() {
            self.send_to_subscription(id.0, change.untagged());
        }
        Ok(())
    }

    /// Ends a subscription with its closing result.
    pub fn end_subscription(&mut self, now: Now, id: SubscriptionId) -> Result<(), CommandError> {
        self.now.advance_to(now);
        self.subscription(id)?;
        self.close_subscription(id.0);
        Ok(())
    }

    /// Asks for an [`Event::SubscriptionEnded`] when a subscription ends.
    pub fn watch_subscription(&mut self, id: SubscriptionId) -> Result<(), CommandError> {
        self.subscription(id).map(|subscription| subscription.is_watched = true)
    }

    fn subscription(&mut self, id: SubscriptionId) -> Result<&mut Subscription, CommandError> {
        match self.streams.get_mut(id.0).map(|stream| &mut stream.purpose) {
            Some(Purpose::Subscription(subscription)) => Ok(subscription),
            _ => Err(CommandError::Ended),
        }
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

    pub(super) fn check_subscriptions(&self) -> Result<(), Refusal> {
        match self.counts.subscriptions < self.limits().subscriptions {
            true => Ok(()),
            false => Err(overloaded("subscriptions", "subscriptions")),
        }
    }

    pub(super) fn propose_subscription(
        &mut self,
        call: CallId,
        request: Request,
    ) -> Result<(), Error> {
        if !self.streams[self.calls[call].stream].carries_events() {
            let refusal = Reason::Accept
                .because("subscriptions/listen needs Accept to list text/event-stream");
            self.refuse_call(call, refusal);
            return Ok(());
        }
        let filter = Filter::read(request.envelope().param("notifications"), self.settings())?;
        self.propose(call, request, filter);
        Ok(())
    }

    pub(super) fn propose(&mut self, call: CallId, request: Request, filter: Filter) {
        self.calls[call].duty = Duty::Listen;
        self.events.push_back(Event::Listen { call, request, filter });
    }

    fn subscribe(&mut self, call: CallId, stream: StreamId, filter: &Filter) {
        // Others may have been accepted while the application decided on this one.
        let is_full = self.check_subscriptions().is_err();
        let request = self.remove_call(call).request;
        let id = request.id().expect("a request has an id").detached();
        let owner = Principal::owner(request.principal());
        let topics: Vec<Topic> = filter.topics().cloned().collect();
        let stays_open = !topics.is_empty() && !is_full && self.life == Life::Serving;

        let params = Object::new()
            .raw("notifications", filter.to_json().raw())
            .raw("_meta", meta(&id).raw());
        let ack = wire::notification(
            "notifications/subscriptions/acknowledged",
            Some(params.finish().raw()),
        );
        for topic in &topics {
            self.topics.add(topic.clone(), &owner, Subscriber::Stream(stream));
        }
        self.counts.subscriptions += 1;
        let subscription =
            Subscription { tag: Change::tag(id.raw()), id, owner, topics, is_watched: false };
        self.streams[stream].purpose = Purpose::Subscription(Box::new(subscription));
        self.streams[stream].clocks.calls = None;
        self.send(stream, ack.into());
        if !stays_open {
            self.close_subscription(stream);
        }
    }

    fn send_to_subscription(&mut self, id: StreamId, shared: Bytes) {
        let stream = &self.streams[id];
        match &stream.purpose {
            Purpose::Subscription(_) if stream.unsent_bytes >= self.limits().stream_bytes => {
                self.close_subscription(id);
            }
            Purpose::Subscription(it) => self.queue(id, Payload { shared, own: it.tag.clone() }),
            Purpose::Calls | Purpose::Listener => {
                unreachable!("only subscriptions are listed by topic")
            }
        }
    }

    /// Sends the closing result after what is queued. The stream then ends as any other does.
    pub(super) fn close_subscription(&mut self, stream: StreamId) {
        if let Some(subscription) = self.leave_topics(stream) {
            let result = Object::new().raw("_meta", meta(&subscription.id).raw()).finish();
            let outline = Outline::of(result).expect("the result is an object");
            let response = outline.modern(subscription.id.raw(), b"", &self.settings().description);
            self.queue(stream, response.into());
        }
    }

    pub(super) fn leave_topics(&mut self, stream: StreamId) -> Option<Box<Subscription>> {
        let purpose = core::mem::replace(&mut self.streams[stream].purpose, Purpose::Calls);
        let Purpose::Subscription(subscription) = purpose else {
            return None;
        };
        for topic in &subscription.topics {
            self.topics.remove(topic, &subscription.owner, Subscriber::Stream(stream));
        }
        self.counts.subscriptions -= 1;
        if subscription.is_watched {
            self.events
                .push_back(Event::SubscriptionEnded { subscription: SubscriptionId(stream) });
        }
        Some(subscription)
    }
}

fn meta(subscription: &Json) -> Json {
    Object::new().raw(key::SUBSCRIPTION_ID, subscription.raw()).finish()
}
