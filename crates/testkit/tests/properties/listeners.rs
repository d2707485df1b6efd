//! Compares what listeners have heard with what was published, or told to their sessions.

use std::collections::BTreeSet;

use mcp_sansio_testkit::sim::{Exchange, Op, State};
use serde_json::{Value, json};

use super::delivery::{author, delivered, is_response};
use super::model::{Model, status};
use super::world::principal;

impl Model {
    pub(crate) fn check_listeners(&mut self) {
        let listens = |(_, it): &(usize, &Exchange)| {
            matches!(it.op(), Op::Listen { .. })
                && it.message()["method"] != "resources/subscribe"
                && status(it).is_none_or(|status| status == 200)
        };
        let listeners: Vec<_> = self.sim.exchanges().iter().enumerate().filter(listens).collect();
        let sessions: BTreeSet<_> = listeners.iter().filter_map(|(_, it)| it.session()).collect();
        let mut seen = BTreeSet::new();
        for session in sessions {
            let own = listeners.iter().filter(|(_, it)| it.session() == Some(session));
            seen.extend(self.check_session(session, &own.map(|it| it.0).collect::<Vec<_>>()));
        }
        for (index, exchange) in listeners.into_iter().filter(|(_, it)| it.session().is_none()) {
            seen.extend(self.check_subscription(index, exchange));
        }
        self.seen.extend(seen.into_iter().map(String::from));
    }

    /// The URIs of the changes for `principal`, from the `since`th of all changes on.
    fn changes(&self, since: usize, principal: Option<&str>) -> Vec<Value> {
        let log = self.puppet.log();
        let is_for = |it: &&(_, Option<String>)| it.1.is_none() || it.1.as_deref() == principal;
        log.published[since..].iter().filter(is_for).map(|(uri, _)| json!(uri)).collect()
    }

    fn check_subscription(&self, index: usize, exchange: &Exchange) -> Option<&'static str> {
        let mut messages = delivered(exchange);
        let is_closed = messages.pop_if(|last| is_response(last)).is_some();
        assert_eq!(
            is_closed,
            exchange.state() == State::Complete || (is_closed && self.slowed.contains(&index))
        );
        let (first, rest) = messages.split_first()?;
        assert_eq!(first["method"], "notifications/subscriptions/acknowledged");

        let uris =
            exchange.message()["params"]["notifications"]["resourceSubscriptions"].as_array()?;
        let since = self.puppet.log().subscribed[&index];
        let mut sent = self.changes(since, principal(exchange.token()));
        sent.retain(|uri| uri.is_null() || uris.contains(uri));
        let heard: Vec<Value> = rest.iter().map(|it| it["params"]["uri"].clone()).collect();
        let is_whole = exchange.state() == State::Open;
        if self.world.replicas == 1 {
            assert!(sent.starts_with(&heard), "{index} heard {heard:?} of {sent:?}");
        }
        self.check_changes(&[index], &heard, &sent, is_whole);
        (!heard.is_empty()).then_some("a subscription hears")
    }

    /// A change is heard once. After a fault it may be heard more or less often, but a listener
    /// that stays is never left with a stale list.
    fn check_changes(&self, listeners: &[usize], heard: &[Value], sent: &[Value], is_whole: bool) {
        let count = |uris: &[Value], uri: &Value| uris.iter().filter(|it| *it == uri).count();
        let first = &self.sim.exchanges()[listeners[0]];
        if !self.faults.may_have_resynchronised(self.world.replicas) {
            // What was on its way when the listener came may reach it too.
            let early = self.changes(0, principal(first.token()));
            let allowed = if self.faults.lag { &early } else { sent };
            assert!(
                heard.iter().all(|it| count(heard, it) <= count(allowed, it)),
                "{listeners:?} heard too much"
            );
            // A session hears of a resource only from when it subscribes.
            let mut owed = sent.iter().filter(|it| it.is_null() || first.session().is_none());
            assert!(
                !is_whole || owed.all(|it| count(heard, it) >= count(sent, it)),
                "{listeners:?} missed a change"
            );
        }
        let is_told = |(index, it): (usize, &Exchange)| {
            let before = self.before_last_change.get(index).copied().unwrap_or(0);
            String::from_utf8_lossy(&it.received()[before..]).contains("tools/list_changed")
        };
        let had_begun = self.before_last_change.get(listeners[0]).is_some_and(|bytes| *bytes > 0);
        let mut attempts = listeners.iter().flat_map(|first| self.attempts(*first));
        assert!(
            !(is_whole && had_begun) || attempts.any(is_told),
            "{listeners:?} have a stale list"
        );
    }

    /// Each message goes to one of the session's listeners, in order, and none is lost while the
    /// client keeps them all and the limits allow.
    fn check_session(&self, session: &str, listeners: &[usize]) -> Option<&'static str> {
        let (mut told, mut heard) = (BTreeSet::new(), Vec::new());
        let mut is_whole = !self.world.is_tight && self.sim.elapsed() < self.limits.replay_time;
        for &first in listeners {
            let mut last = None;
            for message in self.messages(first) {
                let number = message["params"]["number"].as_u64();
                if message["method"] == "told" {
                    assert_eq!(message["params"]["to"], session);
                    assert!(last < number && told.insert(number), "{message} is out of order");
                    last = number;
                } else {
                    assert!(author(&message).is_none() && !is_response(&message), "{message}");
                    heard.push(message["params"]["uri"].clone());
                }
            }
            let (_, latest) = self.attempts(first).pop()?;
            is_whole &= latest.state() == State::Open && status(latest) == Some(200);
        }
        let since = self.puppet.log().opened[session];
        let sent = self.changes(since, self.owner(session));
        self.check_changes(listeners, &heard, &sent, is_whole);
        is_whole &= self.faults.sessions_stayed() && !self.faults.loss;
        let all_told = self.puppet.log().told.get(session).copied().unwrap_or(0);
        assert!(!is_whole || told.len() as u64 == all_told, "{session} missed a message");
        (is_whole && !told.is_empty()).then_some("a listener hears all")
    }
}
