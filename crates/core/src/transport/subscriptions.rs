//! How a `subscriptions/listen` is accepted, fed and ended.

use alloc::boxed::Box;
use alloc::vec::Vec;

use bytes::Bytes;

use super::calls::Duty;
use super::publish::Subscriber;
use super::stream::Purpose;
use super::{CallId, CommandError, Event, Life, StreamId, Transport};
use crate::admission::overloaded;
use crate::auth::{Owner, Principal};
use crate::http::Payload;
use crate::json::{Json, Object};
use crate::message::result::Outline;
use crate::message::{Change, Error, Filter, Request, Topic, key, wire};
use crate::refusal::{Reason, Refusal};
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

    /// Whether a subscription has been accepted, and has not ended.
    pub fn is_subscribed(&self, id: SubscriptionId) -> bool {
        self.subscription(id).is_ok()
    }

    fn subscription(&self, id: SubscriptionId) -> Result<&Subscription, CommandError> {
        match self.streams.get(id.0).map(|stream| &stream.purpose) {
            Some(Purpose::Subscription(subscription)) => Ok(subscription),
            _ => Err(CommandError::Ended),
        }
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
        let is_modern = !request.revision().has_handshake();
        let subscription = is_modern.then_some(SubscriptionId(self.calls[call].stream));
        self.events.push_back(Event::Listen { call, request, filter, subscription });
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
        let subscription = Subscription { tag: Change::tag(id.raw()), id, owner, topics };
        self.streams[stream].purpose = Purpose::Subscription(Box::new(subscription));
        self.streams[stream].clocks.calls = None;
        self.send(stream, ack.into());
        if !stays_open {
            self.close_subscription(stream);
        }
    }

    pub(super) fn send_to_subscription(&mut self, id: StreamId, shared: Bytes) {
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
        self.events.push_back(Event::SubscriptionEnded { subscription: SubscriptionId(stream) });
        Some(subscription)
    }
}

fn meta(subscription: &Json) -> Json {
    Object::new().raw(key::SUBSCRIPTION_ID, subscription.raw()).finish()
}
