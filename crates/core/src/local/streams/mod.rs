//! Each way back to a client: its state, its calls and its exchange.
//!
//! `Streams` lists calls and never ends one. Where calls must end, it returns the reason.

mod deadlines;
mod delivery;
mod feeding;
mod interests;
mod listeners;
mod queue;
mod replay;
mod stream;
mod subscriptions;

use alloc::vec::Vec;
use core::ops::Index;

use self::stream::Purpose;
pub(super) use self::stream::Stream;
use super::context::Context;
use crate::auth::Principal;
use crate::budget::{Ledger, Load, cost};
use crate::event::Event;
use crate::http::Payload;
use crate::ids::{CallId, SessionKey, StreamId};
use crate::refusal::Refusal;
use crate::table::Table;
use crate::time::{Instant, Timers};
use crate::topics::Topics;

const ONE_CALL: Load = Load { calls: 1, ..Load::NONE };

#[derive(Default)]
pub(super) struct Streams {
    table: Table<StreamId, Stream>,
    timers: Timers<StreamId>,
    ledger: Ledger,
    counts: Counts,
    topics: Topics<StreamId>,
}

/// The counts that only `Stats` needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Counts {
    pub(super) open: usize,
    /// The memory of subscriptions and listeners.
    pub(super) listening: usize,
}

impl Streams {
    pub(super) fn counts(&self) -> Counts {
        self.counts
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// What the whole server holds.
    pub(super) fn whole_load(&self, cx: &Context) -> Load {
        cx.outside().load + cx.load() + self.ledger.total()
    }

    /// The check that a call's output, a task's state or record and a relayed step pass to be queued.
    ///
    /// What is small always passes, since shedding keeps up with that.
    pub(super) fn takes_output(&self, cx: &Context, bytes: usize) -> bool {
        bytes <= cost::LARGE || !cx.budget().is_exhausted(self.whole_load(cx))
    }

    /// The streams that have output: how much, and since when.
    pub(super) fn with_output(&self) -> impl Iterator<Item = (StreamId, usize, Instant)> {
        let each = self.table.ids().map(|id| (id, &self.table[id]));
        each.map(|(id, it)| (id, it.load().output, it.moved_at)).filter(|it| it.1 > 0)
    }

    pub(super) fn all(&self) -> Vec<StreamId> {
        self.table.ids().collect()
    }

    pub(super) fn contains(&self, id: StreamId) -> bool {
        self.table.get(id).is_some()
    }

    pub(super) fn insert(
        &mut self,
        cx: &mut Context,
        make: impl FnOnce() -> Stream,
        session: Option<SessionKey>,
        principal: Option<&Principal>,
    ) -> StreamId {
        let id = self.table.insert_with(make);
        let stream = &mut self.table[id];
        stream.session = session;
        stream.deadlines.token = deadlines::token_expiry(cx, principal);
        stream.holder = match stream.exchange {
            Some(exchange) => cx.exchanges().holder(exchange).cloned(),
            None => cx.holder(principal),
        };
        self.ledger.replace(stream.holder.as_ref(), Load::NONE, stream.load());
        self.counts.replace(Counts::default(), Counts::of(stream));
        if let Some(session) = session {
            cx.sessions_mut().add_stream(session, id);
        }
        id
    }

    /// The one place where a stream is dropped. Its calls have ended.
    fn remove(&mut self, cx: &mut Context, id: StreamId) {
        self.leave_session(cx, id);
        if self.table[id].subscription().is_some() {
            self.leave_topics(cx, id);
        }
        let stream = &mut self.table[id];
        self.timers.set(id, &mut stream.deadlines.armed, None);
        self.ledger.replace(stream.holder.as_ref(), stream.load(), Load::NONE);
        self.counts.replace(Counts::of(stream), Counts::default());
        self.table.discard(id);
    }

    pub(super) fn add_call(&mut self, id: StreamId, call: CallId) {
        let stream = &mut self.table[id];
        stream.calls.push(call);
        self.ledger.replace(stream.holder.as_ref(), Load::NONE, ONE_CALL);
    }

    pub(super) fn remove_call(&mut self, id: StreamId, call: CallId) {
        let stream = &mut self.table[id];
        stream.calls.retain(|other| *other != call);
        stream.blocked.retain(|other| *other != call);
        self.ledger.replace(stream.holder.as_ref(), ONE_CALL, Load::NONE);
    }

    /// Moves the one call of `from`, with its memory, to a new stream that is unattended.
    pub(super) fn detach(
        &mut self,
        cx: &mut Context,
        from: StreamId,
        call: CallId,
        principal: Option<&Principal>,
    ) -> StreamId {
        if self.table[from].blocked.contains(&call) {
            cx.emit(Event::Writable { call });
        }
        self.remove_call(from, call);
        let (revision, kept) = self.update(from, |it| (it.revision, core::mem::take(&mut it.kept)));
        let id = self.insert(cx, || Stream::unattended(revision, kept), None, principal);
        self.add_call(id, call);
        self.set_time_limit(cx, id, cx.limits().task_time);
        id
    }

    /// Counts more memory for the stream's calls, until the last of them has ended.
    pub(super) fn charge(&mut self, id: StreamId, bytes: usize) {
        self.update(id, |stream| stream.kept += bytes);
    }

    /// Keeps `refusal` for the response of a POST that has nothing else to say.
    pub(super) fn note_refusal(&mut self, id: StreamId, refusal: Refusal) {
        self.table[id].refusal = Some(refusal);
    }

    pub(super) fn end_input(&mut self, cx: &mut Context, id: StreamId) {
        self.table[id].is_input_over = true;
        self.end_listening(cx, id);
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
        self.ledger.audit(self.table.values().map(|it| (it.holder.as_ref(), it.load())));
    }

    /// Makes a change that may alter what the stream holds.
    fn update<T>(&mut self, id: StreamId, change: impl FnOnce(&mut Stream) -> T) -> T {
        let stream = &mut self.table[id];
        let (load, counts) = (stream.load(), Counts::of(stream));
        let result = change(stream);
        self.ledger.replace(stream.holder.as_ref(), load, stream.load());
        self.counts.replace(counts, Counts::of(stream));
        result
    }

    /// Makes a change that alters nothing that the stream holds but its queue.
    fn update_queue<T>(&mut self, id: StreamId, change: impl FnOnce(&mut Stream) -> T) -> T {
        let stream = &mut self.table[id];
        let load = stream.unsent.load();
        let result = change(stream);
        self.ledger.replace(stream.holder.as_ref(), load, stream.unsent.load());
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
        let is_listening = !matches!(stream.purpose, Purpose::Calls);
        Self {
            open: stream.is_open.into(),
            listening: if is_listening { stream.load().kept } else { 0 },
        }
    }

    fn replace(&mut self, before: Self, after: Self) {
        self.open = self.open - before.open + after.open;
        self.listening = self.listening - before.listening + after.listening;
    }
}
