//! Serves HTTP/1.1 on one byte stream.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_io::{AsyncRead, AsyncWrite};
use mcp_sansio::http1::{self, Input, Status};

use crate::link::Link;
use crate::peer::Peer;
use crate::server::Server;
use crate::telemetry;

/// Rounds of reading and writing before other tasks get a turn.
const ROUNDS: usize = 32;

thread_local! {
    /// Reads go through here, so that a connection that waits holds no buffer.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; 64 * 1024].into());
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
    needs_flush: bool,
    is_half_closed: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    /// Takes a stream that has been accepted. The server must have been [started](crate::adapter::start).
    pub fn new(server: &Server, stream: S, peer: Peer) -> Self {
        let link = Link::new(server, peer);
        let http = http1::Connection::new(server.config().clone(), link.now);
        Self { stream, http, link, needs_flush: false, is_half_closed: false }
    }

    fn wake_up(&mut self) {
        self.link.wake_up();
        if self.link.is_shutting_down {
            self.http.shutdown(self.link.now);
        }
    }

    /// Passes requests one way and actions the other, until neither side has more.
    fn exchange(&mut self, cx: &mut Context<'_>, jobs_are_due: &mut bool) {
        loop {
            if self.http.wants_actions() {
                let (http, now) = (&mut self.http, self.link.now);
                self.link.pull(None, |action| {
                    http.send(now, action);
                    http.wants_actions()
                });
            }
            match self.http.poll_input() {
                Some(Input::Head(head)) => self.link.begin(head),
                Some(Input::Http(event)) => self.link.handle_http(event),
                Some(Input::Refused(refusal)) => telemetry::refused(&refusal),
                None if std::mem::take(jobs_are_due) && self.link.run_jobs(cx) => continue,
                None => return,
            }
            *jobs_are_due = true;
        }
    }

    /// Says whether anything was written.
    fn write(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        let mut has_written = false;
        while !self.http.output().is_empty() {
            match Pin::new(&mut self.stream).poll_write(cx, self.http.output())? {
                Poll::Ready(0) => return Err(ErrorKind::WriteZero.into()),
                Poll::Ready(count) => self.http.consume(self.link.now, count),
                Poll::Pending => break,
            }
            (has_written, self.needs_flush) = (true, true);
        }
        if self.needs_flush {
            self.needs_flush = Pin::new(&mut self.stream).poll_flush(cx)?.is_pending();
        }
        if self.http.status() == Status::Lingering && !self.is_half_closed && !self.needs_flush {
            self.is_half_closed = Pin::new(&mut self.stream).poll_close(cx)?.is_ready();
        }
        Ok(has_written)
    }

    /// Says whether anything was read.
    fn read(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        SCRATCH.with_borrow_mut(|buffer| {
            match Pin::new(&mut self.stream).poll_read(cx, buffer)? {
                Poll::Ready(0) => self.http.receive_end(),
                Poll::Ready(count) => self.http.receive(self.link.now, &buffer[..count]),
                Poll::Pending => return Ok(false),
            }
            Ok(true)
        })
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Future for Connection<S> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = &mut *self;
        this.wake_up();
        // A handler that yields is not polled again until the next wake. Nor is a dry socket.
        let (mut jobs_are_due, mut may_read) = (true, true);
        for _ in 0..ROUNDS {
            this.exchange(cx, &mut jobs_are_due);
            let was_full = !this.http.has_room();
            let moved = this.write(cx).and_then(|has_written| {
                let has_read = may_read && this.http.wants_input() && {
                    may_read = this.read(cx)?;
                    may_read
                };
                Ok(has_read || (has_written && was_full))
            });
            match moved {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(_) => return Poll::Ready(()),
            }
            // Input that has arrived is read before any deadline is held against the client.
            if this.http.poll_timeout().is_some_and(|deadline| deadline <= this.link.now.instant())
            {
                this.http.handle_timeout(this.link.now);
                continue;
            }
            if this.http.status() == Status::Closed {
                return Poll::Ready(());
            }
            match std::task::ready!(this.link.park(
                cx,
                this.http.wants_actions(),
                this.http.poll_timeout()
            )) {
                Some(action) => this.http.send(this.link.now, action),
                None => this.wake_up(),
            }
        }
        // Input that never runs dry must not put off the deadlines.
        this.http.handle_timeout(this.link.now);
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
