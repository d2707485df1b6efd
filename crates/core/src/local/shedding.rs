//! Which clients lose their unsent output when that takes the server too far past its memory.

use alloc::collections::{BTreeMap, BinaryHeap};
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::calls::Calls;
use super::context::Context;
use super::exchanges::Phase;
use super::notice::ReplicaNotice;
use super::streams::Streams;
use crate::budget::{Caller, Holder};
use crate::event::CancelReason;
use crate::ids::{Exchange, StreamId};
use crate::time::Instant;

/// Output that waits for a connection's client, in its front or in its buffers.
#[derive(Debug)]
pub struct Backlog<'a> {
    /// What the host calls the connection.
    pub key: u64,
    /// Whose share the output counts towards, if tokens are on.
    pub caller: Option<&'a Caller>,
    /// The exchange that the connection has in the shared transport.
    pub exchange: Option<Exchange>,
    /// How much waits.
    pub bytes: usize,
    /// When it began to wait, or last got less.
    pub since: Instant,
    /// Whether the connection has been told to close already.
    pub is_closing: bool,
}

/// The way to one client that has output waiting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reader {
    Exchange(Exchange),
    /// A stream that has lost its connection.
    Stream(StreamId),
    Connection(u64),
}

/// How much output waits for a reader, since when, and whose it is.
struct Behind {
    bytes: usize,
    since: Instant,
    holder: Option<Holder>,
}

/// The part of a server that gives up on clients to free their output.
pub(crate) struct Shedder<'a> {
    cx: &'a mut Context,
    streams: &'a mut Streams,
    calls: &'a mut Calls,
}

impl<'a> Shedder<'a> {
    pub(super) fn new(cx: &'a mut Context, streams: &'a mut Streams, calls: &'a mut Calls) -> Self {
        Self { cx, streams, calls }
    }

    /// Frees `excess` bytes by dropping the slowest reader of whoever has most output, again and
    /// again. Gives the connections that the host must close.
    pub(super) fn shed(&mut self, excess: usize, outside: &[Backlog<'_>]) -> Vec<u64> {
        let (mut readers, mut freed) = self.readers(outside);
        // The newest reader is spared: it has had no chance to read, and its one result may exceed
        // the limit.
        if let Some((&newest, _)) = readers.iter().max_by_key(|(_, it)| it.since) {
            readers.remove(&newest);
        }
        // Readers without a holder are taken as one holder, so that the slowest of them goes first.
        let mut by_holder = BTreeMap::<Option<Holder>, BinaryHeap<_>>::new();
        for (reader, Behind { bytes, since, holder }) in readers {
            let holder = holder.or_else(|| self.cx.holder(None));
            by_holder.entry(holder).or_default().push(Reverse((since, reader, bytes)));
        }
        let mut queues: Vec<_> = by_holder.into_values().collect();
        let totals = queues.iter().map(|own| own.iter().map(|it| it.0.2).sum::<usize>());
        let mut by_output: BinaryHeap<(usize, usize)> = totals.zip(0..).collect();
        let mut closed = Vec::new();
        while freed < excess
            && let Some((held, queue)) = by_output.pop()
            && let Some(Reverse((_, reader, bytes))) = queues[queue].pop()
        {
            match reader {
                Reader::Exchange(exchange) => {
                    self.cx.notice(ReplicaNotice::Shed(exchange));
                    self.shed_exchange(exchange);
                }
                Reader::Stream(stream) => self.shed_stream(stream),
                Reader::Connection(key) => closed.push(key),
            }
            freed += bytes;
            by_output.push((held - bytes, queue));
        }
        closed
    }

    /// The readers that can be dropped, and the bytes of those that are being dropped already.
    ///
    /// One reader can have output in its exchange, in its stream and in its connection.
    fn readers(&self, outside: &[Backlog<'_>]) -> (BTreeMap<Reader, Behind>, usize) {
        let exchanges = self.cx.exchanges();
        let mut readers = BTreeMap::<Reader, Behind>::new();
        let mut going = 0;
        let mut add = |exchange: Option<Exchange>,
                       other: Option<Reader>,
                       bytes,
                       since,
                       holder: Option<&Holder>| {
            let (reader, holder) = match (exchange, other) {
                (Some(id), _) if !exchanges.is_aborted(id) => {
                    (Reader::Exchange(id), exchanges.holder(id))
                }
                (None, Some(reader)) => (reader, holder),
                _ => return going += bytes,
            };
            let behind = readers.entry(reader).or_insert(Behind {
                bytes: 0,
                since,
                holder: holder.cloned(),
            });
            behind.bytes += bytes;
            behind.since = behind.since.min(since);
        };
        for (id, bytes, since) in exchanges.with_output() {
            add(Some(id), None, bytes, since, None);
        }
        for (id, bytes, since) in self.streams.with_output() {
            let stream = &self.streams[id];
            add(stream.exchange(), Some(Reader::Stream(id)), bytes, since, stream.holder());
        }
        for it in outside {
            let exchange = it.exchange.filter(|&id| exchanges.contains(id));
            let connection = (!it.is_closing).then_some(Reader::Connection(it.key));
            add(exchange, connection, it.bytes, it.since, it.caller.map(|it| &it.0));
        }
        (readers, going)
    }

    pub(super) fn shed_exchange(&mut self, exchange: Exchange) {
        self.cx.finish(exchange, |it| it.set_cancelled(Some(CancelReason::Overloaded)));
        match self.cx.abort(exchange) {
            Phase::Admitted => self.cx.notice(ReplicaNotice::Abandoned(exchange)),
            Phase::Serving(stream) => {
                // The calls end here, even those that would outlive a disconnect.
                let _ = self.streams.disconnect(self.cx, stream);
                self.shed_stream(stream);
            }
            _ => {}
        }
    }

    /// Ends a stream's calls. What a session's stream has not sent becomes replay, under its
    /// limits.
    fn shed_stream(&mut self, stream: StreamId) {
        if self.streams.contains(stream) {
            self.calls.give_up(self.cx, self.streams, stream, CancelReason::Overloaded);
        }
    }
}
