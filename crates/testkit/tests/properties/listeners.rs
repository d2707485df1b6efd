//! Compares what listeners have heard with what was published, or told to their sessions.

use std::collections::BTreeSet;

use mcp_sansio_testkit::sim::{Exchange, Op, State};
use serde_json::{Value, json};

use super::delivery::{author, delivered, is_response};
use super::faults::{Fault, LOSSES, MOVES};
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

    /// The place among all changes and the URI of each one for `principal`, from `since` on.
    fn changes(&self, since: usize, principal: Option<&str>) -> Vec<(usize, Value)> {
        let log = self.puppet.log();
        let all = log.published.iter().enumerate().skip(since);
        let own = all.filter(|(_, it)| it.1.is_none() || it.1.as_deref() == principal);
        own.map(|(place, (uri, _))| (place, json!(uri))).collect()
    }

    /// The step from which on a listener is owed changes: its session's first, or else its own.
    fn start_of(&self, listener: usize) -> usize {
        let exchanges = self.sim.exchanges();
        let session = exchanges[listener].session();
        let gave = |it: &Exchange| {
            session.is_some() && it.response().and_then(|it| it.header("mcp-session-id")) == session
        };
        self.steps[exchanges.iter().position(gave).unwrap_or(listener)].0
    }

    /// Whether one of `listeners` has received word of `uri` since it had `before` bytes.
    fn is_told(&self, listeners: &[usize], before: &[usize], uri: &Value) -> bool {
        let word =
            if uri.is_null() { "tools/list_changed".into() } else { format!(r#""uri":{uri}"#) };
        listeners.iter().flat_map(|first| self.attempts(*first)).any(|(index, it)| {
            let before = before.get(index).copied().unwrap_or(0);
            String::from_utf8_lossy(&it.received()[before..]).contains(&word)
        })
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
        sent.retain(|(_, uri)| uri.is_null() || uris.contains(uri));
        let heard: Vec<Value> = rest.iter().map(|it| it["params"]["uri"].clone()).collect();
        let is_whole = exchange.state() == State::Open;
        if self.world.replicas == 1 {
            // It hears each in turn, but for one that a slow listener has not been sent yet.
            let mut next = 0;
            for (_, uri) in &sent {
                if heard.get(next) == Some(uri) {
                    next += 1;
                } else if next < heard.len() {
                    let is_merged = self.slowed.contains(&index) && heard[..next].contains(uri);
                    assert!(is_merged, "{index} heard {heard:?} of {sent:?}");
                }
            }
            assert_eq!(next, heard.len(), "{index} heard {heard:?} of {sent:?}");
        }
        self.check_changes(&[index], &heard, &sent, is_whole);
        (!heard.is_empty()).then_some("a subscription hears")
    }

    /// A change is heard once, or with the same one that still waited for its listener. After a fault it may be heard more or less often, but a listener
    /// that stays is never left with a stale list.
    fn check_changes(
        &self,
        listeners: &[usize],
        heard: &[Value],
        sent: &[(usize, Value)],
        is_whole: bool,
    ) {
        let times_heard = |uri: &Value| heard.iter().filter(|it| *it == uri).count();
        let count =
            |all: &[(usize, Value)], uri: &Value| all.iter().filter(|it| it.1 == *uri).count();
        let first = &self.sim.exchanges()[listeners[0]];
        let start = self.start_of(listeners[0]);
        let lags = self.faults.since(start, &[Fault::Lag]);
        // "A listener that may have missed one is told that all its lists and resources changed."
        let may_be_told_all =
            [MOVES, LOSSES, &[Fault::Start]].iter().any(|it| self.faults.since(start, it));
        if self.world.replicas == 1 || !may_be_told_all {
            // What was on its way when the listener came may reach it too.
            let early = self.changes(0, principal(first.token()));
            let allowed = if lags { &early } else { sent };
            assert!(
                heard.iter().all(|it| times_heard(it) <= count(allowed, it)),
                "{listeners:?} heard too much"
            );
            // A session hears of a resource only from when it subscribes.
            let is_owed = |uri: &Value| is_whole && (uri.is_null() || first.session().is_none());
            let can_wait = first.session().is_some() || self.slowed.contains(&listeners[0]) || lags;
            for (place, uri) in sent.iter().filter(|it| is_owed(&it.1)) {
                let is_told = self.is_told(listeners, &self.before_change[*place], uri);
                let is_merged = times_heard(uri) < count(sent, uri);
                assert!(is_told && (can_wait || !is_merged), "{listeners:?} missed a change");
            }
        }
        let had_begun = self.before_last_change.get(listeners[0]).is_some_and(|bytes| *bytes > 0);
        assert!(
            !(is_whole && had_begun)
                || self.is_told(listeners, &self.before_last_change, &Value::Null),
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
        // "The listener's queue" is lost in a move, and what a relay holds when messages are lost.
        let start = self.start_of(listeners[0]);
        is_whole &= !self.faults.since(start, MOVES) && !self.faults.since(start, LOSSES);
        let all_told = self.puppet.log().told.get(session).copied().unwrap_or(0);
        assert!(!is_whole || told.len() as u64 == all_told, "{session} missed a message");
        (is_whole && !told.is_empty()).then_some("a listener hears all")
    }
}
