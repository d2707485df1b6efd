//! How a `subscriptions/listen` is accepted and ended.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::format;
use alloc::vec::Vec;

use super::Streams;
use super::interests::Interests;
use super::stream::{Purpose, Subscription};
use crate::auth::{Owner, Principal};
use crate::budget::{Claim, Class, cost};
use crate::event::Event;
use crate::ids::{StreamId, SubscriptionId};
use crate::json::{Json, Object};
use crate::local::context::{Context, Life};
use crate::message::result::Outline;
use crate::message::{Change, Filter, Request, Topic};
use crate::rpc::{Error, Method, key, wire};
use crate::topics::Due;

impl Streams {
    /// What an accepted subscription listens for. `None` once it has ended.
    pub(in crate::local) fn topics_of(&self, id: SubscriptionId) -> Option<&Interests> {
        Some(&self.table.get(id.0)?.subscription()?.topics)
    }

    /// Whose token opened a subscription.
    pub(in crate::local) fn principal_of(&self, id: StreamId) -> Option<&Principal> {
        self.table[id].subscription()?.principal.as_ref()
    }

    /// Whether the stream is a subscription to `topic`, and of `owner` if one is given.
    pub(in crate::local) fn listens_for(
        &self,
        id: StreamId,
        topic: &Topic,
        owner: Option<&Owner>,
    ) -> bool {
        self.table[id].subscription().is_some_and(|it| {
            owner.is_none_or(|owner| *owner == Principal::owner(it.principal.as_ref()))
                && it.topics.position(topic).is_some()
        })
    }

    /// The subscriptions to `topic`, of one owner or else of any.
    pub(in crate::local) fn subscribers(
        &self,
        topic: &Topic,
        owner: Option<&Owner>,
    ) -> Vec<StreamId> {
        let mut found: Vec<StreamId> = self.topics.candidates(Some(topic), owner).collect();
        if let Topic::Resource(_) = topic {
            found.extend(self.topics.candidates(None, owner));
        }
        found.retain(|&id| self.listens_for(id, topic, owner));
        found
    }

    fn has_room_for_subscription(&self, cx: &Context, id: StreamId) -> bool {
        let own = self.table[id].holder().map_or(0, |it| self.ledger.share(it).subscriptions);
        let used = self.ledger.total().subscriptions;
        Claim { limit: cx.limits().subscriptions, used, own, asked: 1, class: Class::Small }
            .check()
            .is_ok()
    }

    /// Makes a subscription of the stream whose one call was `request`.
    pub(in crate::local) fn subscribe(
        &mut self,
        cx: &mut Context,
        stream: StreamId,
        request: &Request,
        filter: &Filter,
    ) {
        let id = request.id().expect("a request has an id").detached();
        let owner = Principal::owner(request.principal());
        let topics = Interests::of(filter);
        let (count, text) = topics.size();
        // Room is checked again, since others may have been accepted while the application decided.
        let stays_open = count > 0
            && self.has_room_for_subscription(cx, stream)
            && cx.life() == Life::Serving
            && !self.table[stream].is_input_over;

        let params = Object::new()
            .raw("notifications", filter.to_json().raw())
            .raw("_meta", meta(&id).raw())
            .finish();
        let acknowledgement =
            wire::notification("notifications/subscriptions/acknowledged", Some(params.raw()));
        for topic in topics.listed() {
            self.topics.add(topic.as_ref(), &owner, stream);
        }
        let subscription = Subscription {
            tag: Change::tag(id.raw()),
            id,
            principal: request.principal().cloned(),
            topics,
            changes: BTreeSet::new(),
            due_changes: Due::default(),
            due_tasks: Due::default(),
        };
        // The application may keep the filter, so the memory is counted as for a whole `Filter`.
        let kept = cost::topics((count, text + 2 * subscription.tag.len()))
            + request.principal().map_or(0, Principal::grant_bytes);
        self.update(stream, |it| {
            it.set_purpose(Purpose::Subscription(Box::new(subscription)), kept)
        });
        self.table[stream].deadlines.calls = None;
        self.send(cx, stream, acknowledgement.into());
        if !stays_open {
            self.close_subscription(cx, stream);
        }
    }

    /// Sends the closing result after all that is queued or due. The stream then ends as any other.
    pub(in crate::local) fn close_subscription(&mut self, cx: &mut Context, stream: StreamId) {
        let Some(subscription) = self.table[stream].subscription() else {
            return;
        };
        if !subscription.due_tasks.is_empty() {
            let why = "it was closed before its client had read the state of each task";
            return self.fail_subscription(cx, stream, why);
        }
        let result = Object::new().raw("_meta", meta(&subscription.id).raw()).finish();
        let outline = Outline::of(result).expect("the result is an object");
        let response =
            outline.modern(subscription.id.raw(), Method::Listen, &cx.settings().description);
        while self.queue_due_change(cx, stream) {}
        self.end_subscription(cx, stream, response);
    }

    /// Ends a subscription whose client has missed something for which no update can stand.
    pub(in crate::local) fn fail_subscription(
        &mut self,
        cx: &mut Context,
        stream: StreamId,
        why: &'static str,
    ) {
        if let Some(subscription) = self.table[stream].subscription() {
            let error = Error::internal(format!("the subscription has missed a message: {why}"));
            let response = wire::error(Some(subscription.id.raw()), &error);
            cx.inform(Event::SubscriptionFailed { subscription: SubscriptionId(stream), why });
            self.end_subscription(cx, stream, response);
        }
    }

    fn end_subscription(&mut self, cx: &mut Context, stream: StreamId, response: Json) {
        let subscription = self.leave_topics(cx, stream);
        self.queue(cx, stream, response.into());
        // A connection of lines has no end of a stream to show, so a cancellation says it.
        if !self.table[stream].framing.has_own_connection() {
            let params = Object::new().raw("requestId", subscription.id.raw()).finish();
            let cancellation = wire::notification("notifications/cancelled", Some(params.raw()));
            self.queue(cx, stream, cancellation.into());
        }
    }

    pub(super) fn leave_topics(&mut self, cx: &mut Context, stream: StreamId) -> Box<Subscription> {
        let purpose = self.update(stream, |it| it.set_purpose(Purpose::Calls, 0));
        let Purpose::Subscription(subscription) = purpose else {
            unreachable!("only a subscription has topics");
        };
        let owner = Principal::owner(subscription.principal.as_ref());
        for topic in subscription.topics.listed() {
            self.topics.remove(topic.as_ref(), &owner, stream);
        }
        cx.emit(Event::SubscriptionEnded { subscription: SubscriptionId(stream) });
        subscription
    }
}

fn meta(subscription: &Json) -> Json {
    Object::new().raw(key::SUBSCRIPTION_ID, subscription.raw()).finish()
}
