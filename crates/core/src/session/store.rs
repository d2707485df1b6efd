//! All sessions, in the orders in which they expire and make room.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Index;

use super::owners::{Owners, Standing};
use super::{Backlog, Session, Subjects, spelled};
use crate::auth::{Owner, Principal};
use crate::http::Payload;
use crate::ids::{CallId, EventId, SessionId, SessionKey, StreamId, StreamName};
use crate::message::{Change, LogLevel, Topic};
use crate::table::Table;
use crate::time::{Instant, Timers};
use crate::topics::Topics;

/// How many ended listeners a session can resume when they have missed nothing.
const STOPPED_KEPT: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Sessions {
    table: Table<SessionKey, Box<Session>>,
    by_id: BTreeMap<SessionId, SessionKey>,
    owners: Owners,
    /// A session is listed for its URIs only, since every session hears of changes to lists.
    topics: Topics<SessionKey>,
    memory: usize,
    /// Idle sessions, by when they were last used.
    idle: Timers<SessionKey>,
    /// Sessions that keep messages, by the age of the oldest.
    backlogs: Timers<SessionKey>,
    backlog_memory: usize,
}

impl Sessions {
    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }

    pub(crate) fn backlog_memory(&self) -> usize {
        self.backlog_memory
    }

    /// The memory of all sessions, without their backlogs.
    pub(crate) fn memory(&self) -> usize {
        self.memory
    }

    pub(crate) fn memory_of(&self, owner: &Owner) -> usize {
        self.owners.get(owner).map_or(0, |it| it.memory)
    }

    pub(crate) fn find(&self, id: SessionId) -> Option<SessionKey> {
        self.by_id.get(&id).copied()
    }

    pub(crate) fn contains(&self, key: SessionKey) -> bool {
        self.table.get(key).is_some()
    }

    pub(crate) fn all(&self) -> Vec<SessionKey> {
        self.table.ids().collect()
    }

    pub(crate) fn owned_by(&self, owner: &Owner) -> Vec<SessionKey> {
        self.owners.get(owner).into_iter().flat_map(|it| it.all.iter().copied()).collect()
    }

    /// The sessions that have subscribed to `topic`, of one owner or else of any.
    pub(crate) fn subscribers(&self, topic: &Topic, owner: Option<&Owner>) -> Vec<SessionKey> {
        let is_match = |&key: &SessionKey| {
            let session = &self.table[key];
            session.has_subscribed_to(topic) && owner.is_none_or(|it| *it == session.terms.owner)
        };
        self.topics.candidates(Some(topic), owner).filter(is_match).collect()
    }

    pub(crate) fn insert(&mut self, now: Instant, session: Session) -> SessionKey {
        let id = session.id;
        let key = self.table.insert(Box::new(session));
        self.by_id.insert(id, key);
        let terms = &self.table[key].terms;
        for uri in &terms.uris {
            self.topics.add(Some(&Topic::Resource(uri.clone())), &terms.owner, key);
        }
        self.owners.change(&self.table[key].terms.owner, |it| it.all.extend([key]));
        self.recount(key, 0, self.table[key].memory());
        self.rest(now, key);
        key
    }

    pub(crate) fn remove(&mut self, key: SessionKey) -> Box<Session> {
        self.change_backlog(key, core::mem::take);
        self.set_standing(key, Standing::Busy);
        self.recount(key, self.table[key].memory(), 0);
        self.owners.change(&self.table[key].terms.owner, |it| {
            it.all.remove(&key);
        });
        let session = self.table.remove(key).expect("the session was just found by this key");
        self.by_id.remove(&session.id);
        for uri in &session.terms.uris {
            self.topics.remove(Some(&Topic::Resource(uri.clone())), &session.terms.owner, key);
        }
        session
    }

    /// Marks the session as busy, and as used if `is_use`.
    pub(crate) fn wake(&mut self, key: SessionKey, is_use: bool) {
        self.set_standing(key, Standing::Busy);
        self.table[key].is_used |= is_use;
    }

    /// Lets the session be evicted, unless it has a call. With no stream, its idle time starts too.
    pub(crate) fn rest(&mut self, now: Instant, key: SessionKey) {
        let Session { streams, listeners, is_used, is_bound, .. } = &*self.table[key];
        let standing = match streams.len() {
            _ if *is_bound => Standing::Busy,
            0 if *is_used => Standing::Idle(now),
            0 => Standing::Unused(now),
            count if count == listeners.len() => Standing::Listening(now),
            _ => return,
        };
        self.set_standing(key, standing);
    }

    pub(crate) fn set_log_level(&mut self, key: SessionKey, level: LogLevel) {
        self.table[key].terms.log_level = level;
    }

    pub(crate) fn add_uri(&mut self, key: SessionKey, uri: Arc<str>) {
        let session = &mut self.table[key];
        let (before, bytes) = (session.memory(), spelled(&uri));
        if session.terms.uris.insert(uri.clone()) {
            self.topics.add(Some(&Topic::Resource(uri)), &session.terms.owner, key);
            session.uri_bytes += bytes;
            self.recount(key, before, self.table[key].memory());
        }
    }

    pub(crate) fn remove_uri(&mut self, key: SessionKey, uri: &str) {
        let session = &mut self.table[key];
        let before = session.memory();
        session.unchecked.remove(uri);
        session.due_uris.remove(&uri.into());
        if session.terms.uris.remove(uri) {
            self.topics.remove(Some(&Topic::Resource(uri.into())), &session.terms.owner, key);
            session.uri_bytes -= spelled(uri);
            self.recount(key, before, self.table[key].memory());
        }
    }

    pub(crate) fn set_principal(&mut self, key: SessionKey, principal: Option<Principal>) {
        let before = self.table[key].memory();
        self.table[key].principal = principal;
        self.recount(key, before, self.table[key].memory());
    }

    /// Keeps the session from hearing of any of its URIs until each is [allowed](Self::allow_uri).
    pub(crate) fn suspend_uris(&mut self, key: SessionKey) {
        let Session { terms, unchecked, due_uris, .. } = &mut *self.table[key];
        for uri in &terms.uris {
            *unchecked.entry(uri.clone()).or_default() |= due_uris.remove(uri);
        }
    }

    /// Notes a change to `uri` for later if that is suspended, and says whether it is.
    pub(crate) fn hold_back(&mut self, key: SessionKey, uri: &str) -> bool {
        self.table[key].unchecked.get_mut(uri).map(|has_changed| *has_changed = true).is_some()
    }

    /// Ends the suspension of `uri`, and says whether a change was held back.
    pub(crate) fn allow_uri(&mut self, key: SessionKey, uri: &str) -> bool {
        self.table[key].unchecked.remove(uri) == Some(true)
    }

    /// Notes that those of `topics` which the session listens for have changed. Its listener gets
    /// one update of each when it has room.
    pub(crate) fn fold(&mut self, key: SessionKey, topics: &[Topic]) {
        for topic in topics {
            if let Some(at) = Topic::LISTS.iter().position(|(list, _)| list == topic) {
                self.table[key].due_lists[at] = true;
            } else if let Topic::Resource(uri) = topic
                && !self.hold_back(key, uri)
                && let Some(own) = self.table[key].terms.uris.get(uri).cloned()
            {
                self.table[key].due_uris.insert(own);
            }
        }
    }

    /// The next message for the session's listener. One folded update joins the queue in its place.
    pub(crate) fn take_waiting(&mut self, now: Instant, key: SessionKey) -> Option<Payload> {
        while let Some(change) = self.table[key].pop_due().as_ref().and_then(Change::of) {
            let about: Subjects = change.topics().collect();
            if !self.table[key].backlog.has_waiting(&about) {
                self.change_backlog(key, |it| {
                    it.enqueue(now, change.message().into(), Some(about))
                });
                break;
            }
        }
        self.change_backlog(key, Backlog::dequeue)
    }

    pub(crate) fn set_check(&mut self, key: SessionKey, call: CallId) {
        self.table[key].check = Some(call);
    }

    pub(crate) fn add_stream(&mut self, key: SessionKey, stream: StreamId) {
        self.table[key].streams.push(stream);
    }

    /// Makes one of the session's streams its newest listener.
    pub(crate) fn add_listener(&mut self, key: SessionKey, stream: StreamId) {
        self.table[key].listeners.push(stream);
    }

    /// Takes a stream off its session. If that was the newest listener, it gives the next newest.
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

    /// Names a new stream of the session, and gives the event id of its start.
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
        let sum =
            |part: fn(&Session) -> usize| self.table.values().map(|it| part(it)).sum::<usize>();
        for session in self.table.values() {
            session.backlog.audit();
            let uri_bytes: usize = session.terms.uris.iter().map(|uri| spelled(uri)).sum();
            assert_eq!(session.uri_bytes, uri_bytes);
        }
        assert_eq!(self.backlog_memory, sum(|it| it.backlog.memory()));
        assert_eq!(self.memory, sum(Session::memory));
        assert_eq!(self.by_id.len(), self.len());
        assert_eq!(self.owners.audit(), (self.len(), self.memory));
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
        self.owners.most_expendable()
    }

    pub(crate) fn most_expendable_of(&self, owner: &Owner) -> Option<SessionKey> {
        self.owners.get(owner)?.most_expendable()
    }

    /// How many sessions of `owner` only listen, and the one of them, other than `spared`, that has
    /// gone longest without a request.
    pub(crate) fn quietest(
        &self,
        owner: &Owner,
        spared: Option<SessionId>,
    ) -> Option<(usize, SessionKey)> {
        let holdings = self.owners.get(owner)?;
        let key = holdings.listeners().find(|&key| Some(self.table[key].id) != spared)?;
        Some((holdings.listening(), key))
    }

    /// The session with most replay, of the owner with most.
    pub(super) fn largest_backlog(&self) -> Option<SessionKey> {
        self.owners.largest_backlog()
    }

    /// The one place where a backlog changes, and its memory is counted.
    pub(crate) fn change_backlog<T>(
        &mut self,
        key: SessionKey,
        change: impl FnOnce(&mut Backlog) -> T,
    ) -> T {
        let Session { backlog, backlog_entry, terms, .. } = &mut *self.table[key];
        let rank = backlog.rank();
        self.backlog_memory -= backlog.memory();
        let result = change(backlog);
        self.backlog_memory += backlog.memory();
        self.backlogs.set(key, backlog_entry, backlog.oldest());
        if backlog.rank() != rank {
            self.owners.change(&terms.owner, |it| it.move_backlog(key, rank, backlog.rank()));
        }
        result
    }

    /// The one place where a session's own memory is counted.
    fn recount(&mut self, key: SessionKey, before: usize, after: usize) {
        self.memory = self.memory - before + after;
        self.owners
            .change(&self.table[key].terms.owner, |it| it.memory = it.memory - before + after);
    }

    /// The one place where a session's standing changes.
    fn set_standing(&mut self, key: SessionKey, after: Standing) {
        let session = &mut *self.table[key];
        let before = core::mem::replace(&mut session.standing, after);
        if before == after {
            return;
        }
        let idle_since = match after {
            Standing::Unused(since) | Standing::Idle(since) => Some(since),
            Standing::Listening(_) | Standing::Busy => None,
        };
        self.idle.set(key, &mut session.idle_entry, idle_since);
        self.owners.change(&session.terms.owner, |it| it.move_session(key, before, after));
    }
}

impl Index<SessionKey> for Sessions {
    type Output = Session;

    fn index(&self, key: SessionKey) -> &Session {
        &self.table[key]
    }
}
