//! Serves HTTP/1.1 on one byte stream.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};

use futures_io::{AsyncRead, AsyncWrite};
use mcp_sansio::Now;
use mcp_sansio::http1::{self, Status};

use super::host::Rationed;
use super::turn::Link;
use crate::app::{Peer, Server, Turn};
use crate::cell::Kind;

/// A connection yields to other tasks once it has had this many rounds of reading and writing, has
/// begun this many requests, or has moved this many bytes. Each takes about 0.2 ms.
const ROUNDS: usize = 32;
const REQUESTS: usize = 32;
const BYTES: usize = 256 * 1024;

/// This many threads read 64 KiB at a time, and any others 4 KiB. Otherwise the buffer would be most of
/// the memory of a connection that has a thread of its own.
const LARGE_READERS: usize = 128;

/// Each thread that has a large buffer holds a clone.
static READERS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

thread_local! {
    /// Reads go through here, so that a connection that waits holds no buffer.
    static SCRATCH: (RefCell<Box<[u8]>>, Option<Arc<()>>) = {
        let large = Some(READERS.clone()).filter(|it| Arc::strong_count(it) <= LARGE_READERS);
        (RefCell::new(vec![0; if large.is_some() { 64 << 10 } else { 4 << 10 }].into()), large)
    };
}

pub(super) fn with_scratch<T>(read: impl FnOnce(&mut [u8]) -> T) -> T {
    SCRATCH.with(|(buffer, _)| read(&mut buffer.borrow_mut()))
}

/// A future that serves one connection until it closes.
///
/// The stream's `poll_close` must shut down only its write half. Errors of the stream count as a
/// disconnect, so there is nothing to return.
#[derive(Debug)]
#[must_use = "a connection is served only while it is polled"]
pub struct Connection<S> {
    stream: S,
    http: http1::Connection,
    link: Link,
    server: Server,
    turn: Turn,
    needs_flush: bool,
    is_half_closed: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    /// Takes a stream that has been accepted. The server must have been [started](crate::adapter::start).
    pub fn new(server: &Server, stream: S, peer: Peer) -> Self {
        let link = Link::of_kind(server, peer, Kind::Connection, Arc::default());
        let http = http1::Connection::new(server.config().clone(), link.now());
        let (server, turn) = (server.clone(), Turn::default());
        Self { stream, http, link, server, turn, needs_flush: false, is_half_closed: false }
    }

    /// Is ready when the connection is over.
    fn serve(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut now = self.link.now();
        // A socket that has run dry wakes the task, and is not read again until then.
        let mut may_read = true;
        let mut needs_turn = true;
        let (mut requests, mut bytes) = (REQUESTS, 0);
        for _ in 0..ROUNDS {
            if self.link.watch_shutdown(cx) {
                self.http.shutdown(now);
            }
            if may_read && self.http.wants_input() {
                let read = self.read(cx, now)?;
                bytes += read.unwrap_or(0);
                may_read = read.is_some();
                needs_turn |= may_read;
            }
            if needs_turn {
                let before = requests;
                self.link.turn(
                    cx,
                    now,
                    &mut Rationed {
                        http: &mut self.http,
                        requests: &mut requests,
                        server: &self.server,
                    },
                );
                if requests < before {
                    self.link.socket().note_request();
                }
                let was_full = !self.http.has_room();
                let written = self.write(cx, now)?;
                bytes += written;
                if requests == 0 || bytes >= BYTES {
                    break;
                }
                needs_turn = written > 0 && was_full;
                continue;
            }
            // Input that has arrived is read before any deadline is held against the client.
            let deadline = self.http.poll_timeout();
            if deadline.is_some_and(|deadline| deadline <= now.instant()) {
                self.http.handle_timeout(now);
            } else if self.http.status() == Status::Closed
                || self.link.take_eviction()
                || self.is_dismissed(now)
            {
                return Poll::Ready(Ok(()));
            } else {
                self.link.report_buffers(self.http.buffered());
                ready!(self.link.sleep(cx, deadline));
                now = self.link.now();
            }
            needs_turn = true;
        }
        // Input that never runs dry must not put off the deadlines.
        self.http.handle_timeout(now);
        if self.link.take_eviction() || self.is_dismissed(now) {
            return Poll::Ready(Ok(()));
        }
        self.link.report_buffers(self.http.buffered());
        self.link.yield_now(cx);
        Poll::Pending
    }

    /// Notes whether it is idle, and says whether it is to close now and make room for another.
    fn is_dismissed(&self, now: Now) -> bool {
        let is_idle =
            !self.link.has_request() && self.http.output().is_empty() && !self.needs_flush;
        is_idle && self.link.socket().note_idle(now.instant())
    }

    /// Gives the bytes that were written.
    fn write(&mut self, cx: &mut Context<'_>, now: Now) -> io::Result<usize> {
        let mut written = 0;
        while !self.http.output().is_empty() {
            match Pin::new(&mut self.stream).poll_write(cx, self.http.output())? {
                Poll::Ready(0) => return Err(ErrorKind::WriteZero.into()),
                Poll::Ready(count) => {
                    self.http.consume(now, count);
                    written += count;
                }
                Poll::Pending => break,
            }
            self.needs_flush = true;
        }
        if self.needs_flush {
            self.needs_flush = Pin::new(&mut self.stream).poll_flush(cx)?.is_pending();
        }
        if self.http.status() == Status::Lingering && !self.is_half_closed && !self.needs_flush {
            self.is_half_closed = Pin::new(&mut self.stream).poll_close(cx)?.is_ready();
        }
        Ok(written)
    }

    /// Gives the bytes that were read, or `None` if the socket has run dry.
    fn read(&mut self, cx: &mut Context<'_>, now: Now) -> io::Result<Option<usize>> {
        with_scratch(|buffer| {
            let Poll::Ready(count) = Pin::new(&mut self.stream).poll_read(cx, buffer)? else {
                return Ok(None);
            };
            match count {
                0 => self.http.receive_end(),
                _ => self.http.receive(now, &buffer[..count]),
            }
            Ok(Some(count))
        })
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Future for Connection<S> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = &mut *self;
        ready!(this.turn.poll_begin(cx, &this.server, || this.link.socket().principal()));
        let served = this.serve(cx);
        this.turn.end(|| this.link.socket().principal());
        match ready!(served) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Ok(()) | Err(_) => Poll::Ready(()),
        }
    }
}
