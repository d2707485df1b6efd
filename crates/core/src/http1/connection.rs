//! The state of one HTTP/1.1 connection.

use alloc::format;
use core::fmt;
use core::time::Duration;

use bytes::Bytes;

use super::body::Body;
use super::head::{HeadReader, Parsed};
use super::input::Buffer;
use super::output::{Framing, Output};
use super::spare::Spare;
use crate::budget::cost;
use crate::config::{Config, Limits};
use crate::http::{Action, Header, HttpEvent, RequestHead};
use crate::ids::Exchange;
use crate::refusal::{Reason, Refusal};
use crate::time::{Instant, Now, earliest, millis};
use crate::transport::Transport;

/// The body of a refused request is read and dropped, to keep the connection, if it is no larger.
const SKIPPED_BYTES: u64 = 64 * 1024;
/// How long an idle connection stays open at shutdown. A request that crosses the close is lost, so
/// a pool gets this long to use each of its connections once more and read `Connection: close`.
const LAST_CALL: Duration = Duration::from_secs(1);

/// One HTTP/1.1 connection: bytes in, requests out; actions in, bytes out.
///
/// With one [`Transport`], the loop for each socket is:
///
/// 1. While [`wants_input`](Self::wants_input), read, and call [`receive`](Self::receive) or
///    [`receive_end`](Self::receive_end). Keep reading while a response is pending: that is how a
///    disconnect is noticed.
/// 2. Call [`drive`](Self::drive).
/// 3. Write [`output`](Self::output) and [`consume`](Self::consume) it. If that made room, go to 2.
/// 4. Act on [`status`](Self::status), and wait for the socket, for
///    [`poll_timeout`](Self::poll_timeout), or for the transport to name this
///    [`exchange`](Self::exchange) as ready.
///
/// End with [`close`](Self::close). [`Connections`](super::Connections) does all of this for any number of sockets.
/// To choose a transport for each request, use [`poll_input`](Self::poll_input) and
/// [`send`](Self::send) in place of `drive`.
pub struct Connection {
    config: Config,
    now: Now,
    input: Buffer,
    output: Output,
    output_limit: usize,
    spare: Spare,
    reading: Reading,
    /// The request that has been given out, until its response has ended.
    pending: Option<Pending>,
    /// When the last request was over.
    served_at: Option<Instant>,
    peer_is_gone: bool,
    /// Whether `poll_input` has yet to give `HttpEvent::Closed`. The `refusal` follows that.
    closed: bool,
    written: bool,
    refusal: Option<Refusal>,
    /// When the wait in `reading` began. `written_at` is when a write last made progress.
    reading_since: Instant,
    written_at: Instant,
    shutdown_at: Option<Instant>,
    exchange: Option<Exchange>,
}

/// ```text
/// Idle ◀──▶ Head ──▶ Body ──▶ Paused ────┐   answered, and kept alive
///  ▲         ▲        └─────▶ Skipping ──┤
///  └─────────┴───────────────────────────┘
/// any ──▶ Closing ──▶ Closed          any ──▶ Closed
/// ```
#[derive(Debug)]
enum Reading {
    /// Between requests.
    Idle,
    Head(HeadReader),
    Body(Body),
    /// The request is complete. Input is kept for the next one.
    Paused,
    /// The body of a request that has been answered.
    Skipping(Body),
    /// No request will follow. Input is dropped while the output drains, and for a while after.
    Closing,
    Closed,
}

#[derive(Debug)]
struct Pending {
    framing: Framing,
    head_bytes: usize,
    /// Whether the connection can go on if the answer comes before the body.
    can_skip_body: bool,
    expects_continue: bool,
    wants_body: bool,
    has_begun: bool,
    is_chunked: bool,
}

/// What a [`Connection`] has read.
#[derive(Debug)]
pub enum Input {
    /// A request begins, for [`Transport::open`].
    Head(RequestHead),
    /// That request goes on, for [`Transport::handle_http`].
    Http(HttpEvent),
    /// The connection has refused something by itself. There is nothing to do but log it.
    Refused(Refusal),
}

/// What to do with the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Carry on.
    Open,
    /// All has been written. Shut down the socket's write half, and keep reading: closing with
    /// input unread would send a reset, which can overtake the response.
    Lingering,
    /// Close the socket.
    Closed,
}

impl Connection {
    /// A connection that was accepted just now.
    pub fn new(config: Config, now: Now) -> Self {
        Self {
            output_limit: config.limits().output_bytes(),
            config,
            now,
            input: Buffer::default(),
            output: Output::default(),
            spare: Spare::default(),
            reading: Reading::Head(HeadReader::default()),
            pending: None,
            served_at: None,
            peer_is_gone: false,
            closed: false,
            written: false,
            refusal: None,
            reading_since: now.instant(),
            written_at: now.instant(),
            shutdown_at: None,
            exchange: None,
        }
    }

    /// Takes bytes from the socket.
    pub fn receive(&mut self, now: Now, bytes: &[u8]) {
        self.now.advance_to(now);
        match self.reading {
            Reading::Closing | Reading::Closed => return,
            Reading::Idle => self.enter(Reading::Head(HeadReader::default())),
            _ => {}
        }
        self.input.extend(bytes);
    }

    /// Takes the end of the socket's input. A request that is not yet answered counts as given up.
    pub fn receive_end(&mut self) {
        self.peer_is_gone = true;
    }

    /// Takes a failure of the socket, for a caller of [`poll_input`](Self::poll_input). One who
    /// calls [`drive`](Self::drive) has [`close`](Self::close).
    pub fn receive_error(&mut self) {
        self.give_up();
    }

    /// Acts on a deadline that has passed. It does no harm to call it early.
    pub fn handle_timeout(&mut self, now: Now) {
        self.now.advance_to(now);
        self.spare.expire(self.now.instant());
        let is_due =
            |deadline: Option<Instant>| deadline.is_some_and(|at| at <= self.now.instant());
        if is_due(earliest([self.write_deadline(), self.last_moment()])) {
            self.give_up();
        } else if is_due(self.read_deadline()) {
            match self.reading {
                Reading::Head(_) if !self.input.is_empty() => {
                    self.refuse(Reason::TooSlow.because(format!(
                        "the head took more than {} ms (limits.head_time)",
                        millis(self.limits().head_time)
                    )))
                }
                Reading::Skipping(_) => self.enter(Reading::Closing),
                _ => self.give_up(),
            }
        }
    }

    /// Begins a graceful shutdown: the connection closes after its next response, or soon if it
    /// is idle, and in any case shortly after [`Limits::shutdown_time`].
    pub fn shutdown(&mut self, now: Now) {
        self.now.advance_to(now);
        self.shutdown_at.get_or_insert(self.now.instant());
    }

    /// Has the connection close after the pending response. Call it before that one's head is sent.
    pub fn close_after_response(&mut self) {
        if let Some(pending) = &mut self.pending {
            pending.framing.keeps_alive = false;
        }
    }

    /// Passes input to `transport` and takes its actions, until neither has more. Gives what the
    /// connection itself refused, if anything.
    pub fn drive(&mut self, now: Now, transport: &mut Transport) -> Option<Refusal> {
        let mut refused = None;
        loop {
            while let Some(action) = self
                .exchange
                .filter(|&it| self.wants_actions() || transport.is_aborted(it))
                .and_then(|it| transport.poll_action(it))
            {
                self.send(now, action);
            }
            match (self.poll_input(), self.exchange) {
                (Some(Input::Head(head)), _) => {
                    self.exchange = Some(transport.open_with_body(now, head, self.take_body()));
                }
                (Some(Input::Http(event)), Some(exchange)) => {
                    transport.handle_http(now, exchange, event)
                }
                (Some(Input::Http(_)), None) => {}
                (Some(Input::Refused(refusal)), _) => refused = Some(refusal),
                (None, _) => return refused,
            }
        }
    }

    /// Ends the connection, whatever its state, and its request in `transport`. Call it whenever you
    /// let go of a socket: a connection that is only dropped leaves its request running.
    pub fn close(mut self, now: Now, transport: &mut Transport) {
        self.give_up();
        self.drive(now, transport);
    }

    /// Takes the next step of the pending response.
    pub fn send(&mut self, now: Now, action: Action) {
        self.now.advance_to(now);
        let Some(pending) = &mut self.pending else {
            return;
        };
        if self.output.is_empty() {
            self.written_at = self.now.instant();
        }
        match action {
            Action::Continue => {
                pending.wants_body = true;
                if pending.expects_continue {
                    self.output.write([b"HTTP/1.1 100 Continue\r\n\r\n"]);
                }
            }
            Action::Head(head) => {
                let is_stream = head.content_length().is_none();
                let is_early = matches!(self.reading, Reading::Body(_));
                pending.has_begun = true;
                pending.is_chunked = is_stream && !pending.framing.is_http10;
                pending.framing.keeps_alive &= self.shutdown_at.is_none()
                    && (pending.is_chunked || !is_stream)
                    // A body that was too slow to read is too slow to skip (RFC 9110, 15.5.9).
                    && (!is_early || (pending.can_skip_body && head.status() != 408));
                self.output.head(&head, pending.framing, self.now.since_unix_epoch());
                self.input.tidy(is_stream);
            }
            Action::Body(body) => self.output.body(body),
            Action::Sse(frame) => self.output.frame(frame, pending.is_chunked),
            Action::End => self.end_response(),
            Action::Abort => {
                self.pending = None;
                self.give_up();
            }
        }
    }

    /// Notes that the socket took the first `count` bytes of [`output`](Self::output).
    pub fn consume(&mut self, now: Now, count: usize) {
        self.now.advance_to(now);
        // With room it pulls the next action, which shows the transport as much.
        self.written |= count > 0 && self.pending.is_some() && !self.has_room();
        if let Some(written) = self.output.consume(count) {
            self.spare.offer(written, self.now.instant(), &self.config.0.limits);
        }
        if count > 0 {
            self.written_at = self.now.instant();
        }
    }

    /// The next thing read. A body is held back until [`Action::Continue`] has been sent, so pass
    /// on the actions that are ready before each call.
    pub fn poll_input(&mut self) -> Option<Input> {
        if core::mem::take(&mut self.written) {
            return Some(Input::Http(HttpEvent::Written));
        }
        // Between requests and during a response, there is nearly always nothing.
        if matches!(self.reading, Reading::Idle | Reading::Paused) && !self.peer_is_gone {
            self.input.tidy(false);
            return None;
        }
        self.next_input()
    }

    /// The whole body of the head that [`poll_input`](Self::poll_input) has just given, if it is
    /// tiny and has all come. It is for [`Transport::open_with_body`], and is not given again.
    pub fn take_body(&mut self) -> Option<Bytes> {
        let Reading::Body(Body::Counted(length)) = self.reading else {
            return None;
        };
        let length = usize::try_from(length).ok().filter(|length| *length <= self.input.len())?;
        let pending = self.pending.as_ref()?;
        if pending.wants_body
            || pending.expects_continue
            || pending.head_bytes + length > cost::FREE
        {
            return None;
        }
        self.enter(Reading::Paused);
        Some(self.input.take(length))
    }

    fn next_input(&mut self) -> Option<Input> {
        match self.read() {
            Ok(Some(input)) => return Some(input),
            Ok(None) => {}
            Err(refusal) => self.refuse(refusal),
        }
        self.input.tidy(false);
        if self.peer_is_gone && self.pending.is_some() {
            self.give_up();
        }
        if core::mem::take(&mut self.closed) {
            Some(Input::Http(HttpEvent::Closed))
        } else {
            self.refusal.take().map(Input::Refused)
        }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout) next.
    pub fn poll_timeout(&self) -> Option<Instant> {
        match self.reading {
            Reading::Closed => None,
            _ => earliest([
                self.read_deadline(),
                self.write_deadline(),
                self.last_moment(),
                self.spare.deadline(),
            ]),
        }
    }

    /// The next bytes to write, if any. More may follow once they are consumed.
    pub fn output(&self) -> &[u8] {
        self.output.next()
    }

    /// Whether to read from the socket. It is false only while unread input piles up.
    pub fn wants_input(&self) -> bool {
        !self.peer_is_gone
            && !matches!(self.reading, Reading::Closed)
            && self.input.len() < self.limits().head_bytes
    }

    /// Whether a response is pending and there is room for more of it.
    pub fn wants_actions(&self) -> bool {
        self.pending.is_some() && self.has_room()
    }

    /// Whether little enough output waits for the connection to go on with responses and requests.
    pub fn has_room(&self) -> bool {
        self.output.len() < self.output_limit && !self.output.has_pieces()
    }

    /// The memory of its buffers, where that counts. It always does while there is no room. Large
    /// output is left out, since its transport counts that until the next action is pulled.
    pub fn buffered(&self) -> usize {
        let memory = self.input.memory() + self.output.memory() + self.spare.memory();
        if memory > cost::FREE || !self.has_room() { memory.max(cost::FREE) } else { 0 }
    }

    /// The exchange that [`drive`](Self::drive) opened last.
    pub fn exchange(&self) -> Option<Exchange> {
        self.exchange
    }

    /// What to do with the socket, once [`poll_input`](Self::poll_input) has given `None`.
    pub fn status(&self) -> Status {
        match self.reading {
            Reading::Closed => Status::Closed,
            _ if self.pending.is_some() || !self.output.is_empty() => Status::Open,
            _ if self.peer_is_gone => Status::Closed,
            Reading::Closing => Status::Lingering,
            _ => Status::Open,
        }
    }

    fn read(&mut self) -> Result<Option<Input>, Refusal> {
        loop {
            match &mut self.reading {
                // A client that sends requests and reads no responses must not fill our memory.
                Reading::Head(_) if self.output.len() >= self.output_limit => return Ok(None),
                Reading::Head(reader) => {
                    let parsed = reader.read(&mut self.input, &self.config.0.limits)?;
                    // A stray line break after a request neither starts the time for a head nor
                    // renews the idle time.
                    if let (None, true, Some(at)) = (&parsed, self.input.is_empty(), self.served_at)
                    {
                        self.enter(Reading::Idle);
                        self.reading_since = at;
                    }
                    return Ok(parsed.map(|parsed| self.begin_request(parsed)));
                }
                Reading::Body(_) if self.pending.as_ref().is_none_or(|it| !it.wants_body) => {
                    return Ok(None);
                }
                Reading::Body(body) => {
                    let mut event = body.read(&mut self.input)?;
                    match &mut event {
                        Some(HttpEvent::Body(piece)) => self.spare.carry(piece),
                        Some(_) => self.enter(Reading::Paused),
                        None => {}
                    }
                    return Ok(event.map(Input::Http));
                }
                Reading::Skipping(body) => match body.read(&mut self.input)? {
                    Some(HttpEvent::End) => self.await_request(),
                    Some(_) => {}
                    None => return Ok(None),
                },
                Reading::Idle | Reading::Paused | Reading::Closing | Reading::Closed => {
                    return Ok(None);
                }
            }
        }
    }

    fn begin_request(&mut self, Parsed { head, body }: Parsed) -> Input {
        let is_http10 = head.is_http10();
        let keeps_alive = !head.lists(Header::Connection, "close")
            && (!is_http10 || head.lists(Header::Connection, "keep-alive"));
        let expects_continue = !is_http10 && head.lists(Header::Expect, "100-continue");
        self.pending = Some(Pending {
            framing: Framing { is_http10, keeps_alive },
            head_bytes: head.len(),
            // A client that waits for `100 Continue` may or may not send its body after a refusal.
            can_skip_body: matches!(body, Body::Counted(..=SKIPPED_BYTES)) && !expects_continue,
            expects_continue,
            wants_body: false,
            has_begun: false,
            is_chunked: false,
        });
        self.spare.expect_body(head.declared_length());
        self.enter(Reading::Body(body));
        Input::Head(head)
    }

    fn end_response(&mut self) {
        let Some(pending) = self.pending.take() else {
            return;
        };
        if pending.is_chunked {
            self.output.write([b"0\r\n\r\n"]);
        }
        match self.reading {
            _ if !pending.framing.keeps_alive => self.enter(Reading::Closing),
            Reading::Body(body) => self.enter(Reading::Skipping(body)),
            _ => self.await_request(),
        }
    }

    fn await_request(&mut self) {
        self.served_at = Some(self.now.instant());
        self.enter(if self.input.is_empty() {
            Reading::Idle
        } else {
            Reading::Head(HeadReader::default())
        });
    }

    /// Answers in the transport's place, and closes.
    fn refuse(&mut self, refusal: Refusal) {
        let pending = self.pending.take();
        self.closed |= pending.is_some();
        if pending.is_none_or(|pending| !pending.has_begun) {
            let response = refusal.response();
            let framing = Framing { is_http10: false, keeps_alive: false };
            self.written_at = self.now.instant();
            self.output.head(&response.head, framing, self.now.since_unix_epoch());
            self.output.body(response.body.unwrap_or_default());
        }
        self.refusal = Some(refusal);
        self.enter(Reading::Closing);
    }

    fn give_up(&mut self) {
        self.closed |= self.pending.take().is_some();
        self.output = Output::default();
        self.spare = Spare::default();
        self.enter(Reading::Closed);
    }

    /// The one place where `reading` changes.
    fn enter(&mut self, reading: Reading) {
        if let Reading::Closing | Reading::Closed = reading {
            self.input = Buffer::default();
        }
        self.reading = reading;
        self.reading_since = self.now.instant();
    }

    /// When the wait for input ends. It runs only once the client has all of our output.
    fn read_deadline(&self) -> Option<Instant> {
        let (limits, since) = (self.limits(), self.reading_since.max(self.written_at));
        let allowed = match self.reading {
            _ if !self.output.is_empty() => return None,
            Reading::Idle | Reading::Head(_)
                if self.shutdown_at.is_some() && self.input.is_empty() =>
            {
                // No client tries again on a connection that it has only just opened.
                let quiet = self.served_at.map_or(limits.linger_time, |_| LAST_CALL);
                return self.shutdown_at.map(|at| (at + LAST_CALL).max(since + quiet));
            }
            Reading::Idle => limits.idle_time,
            Reading::Head(_) => limits.head_time,
            Reading::Skipping(_) => limits.body_time,
            Reading::Closing => limits.linger_time,
            // The transport times the body and the call.
            Reading::Body(_) | Reading::Paused | Reading::Closed => return None,
        };
        Some(since + allowed)
    }

    /// The transport times a response only until its last action is pulled, and its bytes outlast that.
    fn write_deadline(&self) -> Option<Instant> {
        (!self.output.is_empty()).then(|| self.written_at + self.limits().write_time)
    }

    /// When a shutdown closes the connection, whatever its state.
    fn last_moment(&self) -> Option<Instant> {
        self.shutdown_at.map(|at| at + self.limits().shutdown_time + self.limits().linger_time)
    }

    fn limits(&self) -> &Limits {
        &self.config.0.limits
    }
}

/// Shows none of the bytes, since they can hold tokens and session ids.
impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("reading", &self.reading)
            .field("pending", &self.pending)
            .finish_non_exhaustive()
    }
}
