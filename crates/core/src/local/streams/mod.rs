//! Each way back to a client: its state, its calls and its exchange.
//!
//! `Streams` lists calls and never ends one. Where calls must end, it returns the reason.

mod deadlines;
mod delivery;
mod listeners;
mod replay;
mod stream;
mod subscriptions;

use alloc::vec::Vec;
use core::ops::Index;

pub(super) use self::replay::expire_backlogs;
pub(super) use self::stream::Stream;
use super::context::Context;
use crate::admission::Forms;
use crate::auth::Principal;
use crate::http::Payload;
use crate::ids::{CallId, SessionKey, StreamId};
use crate::refusal::Refusal;
use crate::table::Table;
use crate::time::Timers;

pub(super) struct Streams {
    table: Table<StreamId, Stream>,
    timers: Timers<StreamId>,
    counts: Counts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Counts {
    pub(super) open: usize,
    pub(super) subscriptions: usize,
    pub(super) unsent_bytes: usize,
}

impl Streams {
    pub(super) fn new() -> Self {
        Self { table: Table::new(), timers: Timers::new(), counts: Counts::default() }
    }

    pub(super) fn counts(&self) -> Counts {
        self.counts
    }

    pub(super) fn all(&self) -> Vec<StreamId> {
        self.table.ids().collect()
    }

    pub(super) fn contains(&self, id: StreamId) -> bool {
        self.table.get(id).is_some()
    }

    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        cx: &mut Context,
        mut stream: Stream,
        session: Option<SessionKey>,
        principal: Option<&Principal>,
    ) -> StreamId {
        stream.session = session;
        stream.deadlines.token = deadlines::token_expiry(cx, principal);
        let id = self.table.insert(stream);
        if let Some(session) = session {
            cx.sessions.add_stream(session, id);
        }
        id
    }

    /// The one place where a stream is dropped. Its calls have ended.
    fn remove(&mut self, cx: &mut Context, id: StreamId) {
        if self.table[id].session.is_some() {
            self.leave_session(cx, id);
        }
        if self.table[id].subscription().is_some() {
            self.leave_topics(cx, id);
        }
        self.timers.set(id, &mut self.table[id].deadlines.armed, None);
        self.counts.replace(Counts::of(&self.table[id]), Counts::default());
        self.table.remove(id);
    }

    pub(super) fn add_call(&mut self, id: StreamId, call: CallId) {
        self.table[id].calls.push(call);
    }

    pub(super) fn remove_call(&mut self, id: StreamId, call: CallId) {
        let stream = &mut self.table[id];
        stream.calls.retain(|other| *other != call);
        stream.blocked.retain(|other| *other != call);
    }

    /// Keeps `refusal` for the response of a POST that has nothing else to say.
    pub(super) fn note_refusal(&mut self, id: StreamId, refusal: Refusal) {
        self.table[id].refusal = Some(refusal);
    }

    /// Keeps the response one JSON object, if it still can be.
    pub(super) fn keep_json(&mut self, id: StreamId) {
        let stream = &mut self.table[id];
        if !stream.is_open && !stream.is_batch && stream.forms == Forms::Both {
            stream.keeps_json = true;
            stream.deadlines.silence = None;
        }
    }

    /// Counts from scratch, and panics if a running count differs.
    pub(super) fn audit(&self) {
        let mut counts = Counts::default();
        for stream in self.table.values() {
            assert_eq!(
                stream.unsent.bytes(),
                stream.unsent.iter().map(Payload::len).sum::<usize>()
            );
            counts.replace(Counts::default(), Counts::of(stream));
        }
        assert_eq!(self.counts, counts);
    }

    /// Makes a change that may alter what the stream holds.
    fn update<T>(&mut self, id: StreamId, change: impl FnOnce(&mut Stream) -> T) -> T {
        let stream = &mut self.table[id];
        let before = Counts::of(stream);
        let result = change(stream);
        self.counts.replace(before, Counts::of(stream));
        result
    }
}

impl Index<StreamId> for Streams {
    type Output = Stream;

    fn index(&self, id: StreamId) -> &Stream {
        &self.table[id]
    }
}

impl Counts {
    fn of(stream: &Stream) -> Self {
        Self {
            open: stream.is_open.into(),
            subscriptions: stream.subscription().is_some().into(),
            unsent_bytes: stream.unsent.bytes(),
        }
    }

    /// The one place where what streams hold is counted.
    fn replace(&mut self, before: Self, after: Self) {
        self.open = self.open - before.open + after.open;
        self.subscriptions = self.subscriptions - before.subscriptions + after.subscriptions;
        self.unsent_bytes = self.unsent_bytes - before.unsent_bytes + after.unsent_bytes;
    }
}
