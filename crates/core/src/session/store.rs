//! All sessions, in the orders in which they expire and make room.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Index;

use super::{Backlog, Session, spelled};
use crate::auth::Owner;
use crate::ids::{EventId, SessionId, SessionKey, StreamId, StreamName};
use crate::message::LogLevel;
use crate::table::Table;
use crate::time::{Instant, Timers};

/// How many ended listeners a session can resume when they have missed nothing.
const STOPPED_KEPT: usize = 8;

#[derive(Debug)]
pub(crate) struct Sessions {
    table: Table<SessionKey, Box<Session>>,
    by_id: BTreeMap<SessionId, SessionKey>,
    by_owner: BTreeMap<Owner, Holdings>,
    /// Owners who have an idle session, by how many sessions they hold.
    ranking: BTreeSet<(usize, Owner)>,
    /// Idle sessions, by when they were last used.
    idle: Timers<SessionKey>,
    /// Sessions that keep messages, by the age of the oldest.
    backlogs: Timers<SessionKey>,
    backlog_bytes: usize,
}

#[derive(Debug, Default)]
struct Holdings {
    all: BTreeSet<SessionKey>,
    /// Those never used come first, and then the longest idle.
    idle: BTreeSet<(bool, Instant, SessionKey)>,
}

impl Holdings {
    fn rank(&self) -> Option<usize> {
        (!self.idle.is_empty()).then_some(self.all.len())
    }
}

impl Sessions {
    pub(crate) fn new() -> Self {
        Self {
            table: Table::new(),
            by_id: BTreeMap::new(),
            by_owner: BTreeMap::new(),
            ranking: BTreeSet::new(),
            idle: Timers::new(),
            backlogs: Timers::new(),
            backlog_bytes: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }

    pub(crate) fn backlog_bytes(&self) -> usize {
        self.backlog_bytes
    }

    pub(crate) fn find(&self, id: SessionId) -> Option<SessionKey> {
        self.by_id.get(&id).copied()
    }

    pub(crate) fn all(&self) -> Vec<SessionKey> {
        self.table.ids().collect()
    }

    pub(crate) fn owned_by(&self, owner: &Owner) -> Vec<SessionKey> {
        self.by_owner.get(owner).into_iter().flat_map(|it| it.all.iter().copied()).collect()
    }

    pub(crate) fn insert(&mut self, now: Instant, session: Session) -> SessionKey {
        let id = session.id;
        let key = self.table.insert(Box::new(session));
        self.by_id.insert(id, key);
        self.change_holdings(key, |holdings| holdings.all.insert(key));
        self.set_idle(key, Some(now));
        key
    }

    pub(crate) fn remove(&mut self, key: SessionKey) -> Box<Session> {
        self.change_backlog(key, core::mem::take);
        self.set_idle(key, None);
        self.change_holdings(key, |holdings| holdings.all.remove(&key));
        let session = self.table.remove(key).expect("the session was just found by this key");
        self.by_id.remove(&session.id);
        session
    }

    /// Marks the session as busy, and as used if `is_use`.
    pub(crate) fn wake(&mut self, key: SessionKey, is_use: bool) {
        self.set_idle(key, None);
        self.table[key].is_used |= is_use;
    }

    /// Starts the session's idle time, unless it has a stream.
    pub(crate) fn rest(&mut self, now: Instant, key: SessionKey) {
        if self.table[key].streams.is_empty() {
            self.set_idle(key, Some(now));
        }
    }

    pub(crate) fn set_log_level(&mut self, key: SessionKey, level: LogLevel) {
        self.table[key].terms.log_level = level;
    }

    pub(crate) fn add_uri(&mut self, key: SessionKey, uri: Arc<str>) {
        let session = &mut self.table[key];
        let bytes = spelled(&uri);
        if session.terms.uris.insert(uri) {
            session.uri_bytes += bytes;
        }
    }

    pub(crate) fn remove_uri(&mut self, key: SessionKey, uri: &str) {
        let session = &mut self.table[key];
        if session.terms.uris.remove(uri) {
            session.uri_bytes -= spelled(uri);
        }
    }

    pub(crate) fn add_stream(&mut self, key: SessionKey, stream: StreamId) {
        self.table[key].streams.push(stream);
    }

    /// Makes one of the session's streams its newest listener.
    pub(crate) fn add_listener(&mut self, key: SessionKey, stream: StreamId) {
        self.table[key].listeners.push(stream);
    }

    /// Gives the listener that has become the newest by this, if any.
    pub(crate) fn remove_stream(
        &mut self,
        now: Instant,
        key: SessionKey,
        stream: StreamId,
    ) -> Option<StreamId> {
        let session = &mut self.table[key];
        let was_newest = session.listeners.last() == Some(&stream);
        session.streams.retain(|other| *other != stream);
        session.listeners.retain(|other| *other != stream);
        let successor = session.listeners.last().copied().filter(|_| was_newest);
        self.rest(now, key);
        successor
    }

    /// The start of a new stream.
    pub(crate) fn name_stream(&mut self, key: SessionKey, is_listener: bool) -> EventId {
        let session = &mut self.table[key];
        session.streams_named += 1;
        let stream =
            StreamName { is_listener, epoch: session.epoch, number: session.streams_named };
        EventId { stream, count: 0 }
    }

    pub(crate) fn listener_stopped(&mut self, key: SessionKey, place: EventId) {
        let stopped = &mut self.table[key].stopped;
        if stopped.len() == STOPPED_KEPT {
            stopped.remove(0);
        }
        stopped.push(place);
    }

    pub(crate) fn stream_resumed(&mut self, key: SessionKey, stream: StreamName) {
        self.table[key].stopped.retain(|stopped| stopped.stream != stream);
    }

    /// Counts from scratch, and panics if a running count differs.
    pub(crate) fn audit(&self) {
        let mut backlog_bytes = 0;
        for session in self.table.values() {
            session.backlog.audit();
            let uri_bytes: usize = session.terms.uris.iter().map(|uri| spelled(uri)).sum();
            assert_eq!(session.uri_bytes, uri_bytes);
            backlog_bytes += session.backlog.bytes();
        }
        assert_eq!(self.backlog_bytes, backlog_bytes);
        assert_eq!(self.by_id.len(), self.len());
        assert_eq!(self.by_owner.values().map(|it| it.all.len()).sum::<usize>(), self.len());
    }

    /// The session that has been idle longest, and since when.
    pub(crate) fn longest_idle(&self) -> Option<(Instant, SessionKey)> {
        self.idle.first()
    }

    /// The session that keeps the oldest message, and that message's time.
    pub(crate) fn oldest_backlog(&self) -> Option<(Instant, SessionKey)> {
        self.backlogs.first()
    }

    /// The session to end when there are too many. It is taken from whoever holds most, so that
    /// one principal's flood cannot push out the others.
    pub(crate) fn most_expendable(&self) -> Option<SessionKey> {
        let (_, owner) = self.ranking.last()?;
        self.by_owner[owner].idle.first().map(|&(_, _, key)| key)
    }

    /// The one place where a backlog changes, and its bytes are counted.
    pub(crate) fn change_backlog<T>(
        &mut self,
        key: SessionKey,
        change: impl FnOnce(&mut Backlog) -> T,
    ) -> T {
        let session = &mut *self.table[key];
        self.backlog_bytes -= session.backlog.bytes();
        let result = change(&mut session.backlog);
        self.backlog_bytes += session.backlog.bytes();
        self.backlogs.set(key, &mut session.backlog_entry, session.backlog.oldest());
        result
    }

    fn set_idle(&mut self, key: SessionKey, since: Option<Instant>) {
        let session = &mut *self.table[key];
        let Session { idle_entry: before, is_used, .. } = *session;
        if before == since {
            return;
        }
        self.idle.set(key, &mut session.idle_entry, since);
        self.change_holdings(key, |holdings| {
            if let Some(before) = before {
                holdings.idle.remove(&(is_used, before, key));
            }
            holdings.idle.extend(since.map(|since| (is_used, since, key)));
        });
    }

    fn change_holdings<T>(&mut self, key: SessionKey, change: impl FnOnce(&mut Holdings) -> T) {
        let owner = &self.table[key].terms.owner;
        let holdings = self.by_owner.entry(owner.clone()).or_default();
        let before = holdings.rank();
        change(holdings);
        let after = holdings.rank();
        if holdings.all.is_empty() {
            self.by_owner.remove(owner);
        }
        if before != after {
            if let Some(before) = before {
                self.ranking.remove(&(before, owner.clone()));
            }
            self.ranking.extend(after.map(|after| (after, owner.clone())));
        }
    }
}

impl Index<SessionKey> for Sessions {
    type Output = Session;

    fn index(&self, key: SessionKey) -> &Session {
        &self.table[key]
    }
}
