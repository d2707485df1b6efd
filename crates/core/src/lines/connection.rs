//! The state of one connection of lines.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::{fmt, mem};

use super::input::{Input, TooLong};
use super::long::{self, LongLine, Verdict};
use super::open::{Open, Owed};
use super::outline::Intent;
use crate::admission::Admitted;
use crate::auth::Principal;
use crate::budget::cost;
use crate::config::Config;
use crate::event::CancelReason;
use crate::http::{Payload, RequestHead};
use crate::ids::{Exchange, QuestionId, SessionId};
use crate::json::Raw;
use crate::local::{Life, Line, LinePort};
use crate::refusal::{Reason, Refusal};
use crate::rpc::{Error, Field, Kind, wire};
use crate::time::{Instant, Now};
use crate::transport::Transport;

/// The lines that one exchange gives before the next has its turn.
const TURN: usize = 8;

/// One client on a stream of bytes, such as standard input and output: bytes in, bytes out.
///
/// Its calls run side by side, in a [`Transport`] that can serve HTTP too. A handshake-era client has
/// a session for as long as the connection lasts, unless handshakes are refused.
///
/// ```
/// use mcp_sansio::{Config, Now, Seed, Transport, lines};
///
/// let now = Now::new(Default::default(), Default::default());
/// let mut transport = Transport::new(Config::builder("clock", "1.0.0").build()?, Seed::new([7; 32]));
/// let mut connection = lines::Connection::new(now, &mut transport, None)?;
///
/// connection.receive(b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n");
/// while connection.drive(now, &mut transport) {
///     while let Some(event) = transport.poll_event() {
///         transport.answer_by_default(now, event);
///     }
/// }
/// assert_eq!(connection.output(), b"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n");
/// connection.close(now, &mut transport);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Drive it again after input, after a write, after [`Transport::shutdown`], at its
/// [deadline](Self::poll_timeout), and when the transport names its [exchange](Self::exchange) as ready.
#[must_use = "its calls and its session last until it is closed"]
pub struct Connection {
    config: Config,
    head: RequestHead,
    principal: Option<Principal>,
    anchor: Exchange,
    session: Option<SessionId>,
    listener: Option<Exchange>,
    /// The `initialize` that opened the session, until it has succeeded.
    initialize: Option<Exchange>,
    open: Open,
    /// The exchange that had the last turn.
    last: Exchange,
    input: Input,
    /// It is served before any other input.
    long_line: Option<Box<LongLine>>,
    output: Vec<u8>,
    written: usize,
    /// Whether any output has been written since the state was last looked at.
    has_written: bool,
    state: State,
    /// When a shutdown closes it, whatever its state.
    last_moment: Option<Instant>,
}

/// ```text
/// Open ──end of input──▶ Finishing ──linger_time──▶ Flushing ──flush_time with no write──▶ Closed
/// ```
///
/// Past `Open`, or during a shutdown, it closes as soon as nothing is left to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    Finishing {
        until: Instant,
    },
    /// The calls that were left have been given their errors.
    Flushing {
        until: Instant,
    },
    Closed {
        has_lost_output: bool,
    },
}

impl Connection {
    /// A connection whose calls are all `principal`'s, since a line has no token.
    ///
    /// # Errors
    ///
    /// If the config requires tokens, and there is no principal, or one that lacks a scope which
    /// every request needs.
    pub fn new(
        now: Now,
        transport: &mut Transport,
        principal: Option<Principal>,
    ) -> Result<Self, Error> {
        let config = transport.config().clone();
        if config.requires_token() && principal.is_none() {
            return Err(Error::internal(
                "the server requires tokens, which lines cannot carry; name their principal",
            ));
        }
        if let Some((resource, principal)) = config.0.resource().zip(principal.as_ref())
            && !resource.admits(principal)
        {
            let required = &resource.required;
            let message = alloc::format!("the principal of the lines needs the scopes {required}");
            return Err(Error::internal(message));
        }
        let anchor =
            transport.step(now, |it| it.local_mut().line_port().open_anchor(principal.as_ref()));
        Ok(Self {
            head: RequestHead::for_lines(config.path()),
            config,
            principal,
            anchor,
            session: None,
            listener: None,
            initialize: None,
            open: Open::default(),
            last: anchor,
            input: Input::default(),
            long_line: None,
            output: Vec::new(),
            written: 0,
            has_written: false,
            state: State::Open,
            last_moment: None,
        })
    }

    /// Sets the [context](RequestHead::context) of each request.
    pub fn set_context(&mut self, context: Arc<dyn Any + Send + Sync>) {
        self.head.set_context(context);
    }

    /// Takes bytes that were read.
    pub fn receive(&mut self, bytes: &[u8]) {
        if self.state == State::Open {
            self.input.extend(bytes);
        }
    }

    /// Takes the end of input. Subscriptions then end, questions fail, and running calls have
    /// [`linger_time`](crate::Limits::linger_time) to finish. What is left to write is kept for as
    /// long as some of it is [consumed](Self::consume) in each
    /// [`flush_time`](crate::Limits::flush_time).
    pub fn receive_end(&mut self) {
        self.input.end();
    }

    /// Takes output from `transport`, and gives it the next line. Says whether to answer the
    /// transport's events and call this again.
    pub fn drive(&mut self, now: Now, transport: &mut Transport) -> bool {
        if self.is_closed() {
            return false;
        }
        transport.step(now, |it| {
            let local = &mut it.local_mut().line_port();
            self.pull(local);
            self.take_line(local) || self.advance(local)
        })
    }

    /// The long line that the next [`drive`](Self::drive) would have to check. A host whose transport
    /// is behind a lock can [check](LongLine::check) it elsewhere, and [put it back](Self::put_long_line)
    /// before it drives again.
    pub fn take_long_line(&mut self) -> Option<LongLine> {
        self.long_line.take_if(|line| line.verdict.is_none()).map(|line| *line)
    }

    /// Takes back the line that [`take_long_line`](Self::take_long_line) gave.
    pub fn put_long_line(&mut self, line: LongLine) {
        self.long_line = Some(Box::new(line));
    }

    /// Ends its calls, its subscriptions and its session. Call it if a read or a write fails.
    pub fn close(&mut self, now: Now, transport: &mut Transport) {
        transport.step(now, |it| self.shut(&mut it.local_mut().line_port()));
    }

    /// Notes that the first `count` bytes of [`output`](Self::output) were written.
    pub fn consume(&mut self, count: usize) {
        let count = count.min(self.output().len());
        self.written += count;
        self.has_written |= count > 0;
        if self.written >= self.output().len() {
            self.output.drain(..mem::take(&mut self.written));
            self.output.shrink_to(2 * self.config.limits().output_bytes());
        }
    }

    /// The next bytes to write.
    pub fn output(&self) -> &[u8] {
        &self.output[self.written..]
    }

    /// Whether to read. Do so also while a write waits, so that cancellations are noticed.
    pub fn wants_input(&self) -> bool {
        self.state == State::Open && !self.input.has_ended() && self.input.is_dry()
    }

    /// Whether it is over, and the transport holds nothing of it.
    pub fn is_closed(&self) -> bool {
        matches!(self.state, State::Closed { .. })
    }

    /// Whether it has closed with messages that its client was still to get.
    pub fn has_lost_output(&self) -> bool {
        self.state == State::Closed { has_lost_output: true }
    }

    /// When to drive it next, at the latest.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let until = match self.state {
            State::Open => None,
            State::Finishing { until } | State::Flushing { until } => Some(until),
            State::Closed { .. } => return None,
        };
        until.into_iter().chain(self.last_moment).min()
    }

    /// What [`Transport::poll_ready`] names when the connection has output to take.
    pub fn exchange(&self) -> Exchange {
        self.anchor
    }

    /// The memory of its buffers, where that counts.
    pub fn buffered(&self) -> usize {
        Some(self.input.memory() + self.output().len()).filter(|it| *it > cost::FREE).unwrap_or(0)
    }

    fn has_room(&self) -> bool {
        self.output().len() < self.config.limits().output_bytes()
    }

    fn pull(&mut self, local: &mut LinePort<'_>) {
        while self.has_room()
            && let Some(exchange) = local.next_ready_line(self.anchor, self.last)
        {
            self.last = exchange;
            for _ in 0..TURN {
                match self.has_room().then(|| local.poll_line(exchange)).flatten() {
                    Some(line) => self.write(local, exchange, line),
                    None => break,
                }
            }
        }
    }

    fn write(&mut self, local: &mut LinePort<'_>, exchange: Exchange, line: Line) {
        let message = match line {
            Line::Reply(_) if self.open.is_silent(exchange) => None,
            Line::Reply(message) | Line::Message(message) => Some(message),
            Line::End => self.forget(local, exchange).and(None),
            Line::Abort => match self.forget(local, exchange) {
                Some(Owed::Response(id)) => {
                    let error = Error::internal(CancelReason::Overloaded.to_string());
                    Some(wire::error(Some(id.raw()), &error).into())
                }
                _ => None,
            },
        };
        if let Some(Payload { shared, own }) = message {
            self.output.reserve(shared.len() + own.len() + 1);
            self.output.extend_from_slice(&shared);
            self.output.extend_from_slice(&own);
            self.output.push(b'\n');
            // An exchange that waited for room only to end could be shed, and so be answered twice.
            if local.has_only_its_end(exchange)
                && let Some(end) = local.poll_line(exchange)
            {
                self.write(local, exchange, end);
            }
        }
    }

    /// Forgets an exchange that has ended. After `initialize` or a listener, a new listener is
    /// opened.
    fn forget(&mut self, local: &mut LinePort<'_>, exchange: Exchange) -> Option<Owed> {
        // The response to `initialize` goes ahead of all that the session is sent.
        if self.listener == Some(exchange) || self.initialize == Some(exchange) {
            self.listen(local);
        }
        self.open.remove(exchange)
    }

    fn listen(&mut self, local: &mut LinePort<'_>) {
        let session = self.session.filter(|_| self.state == State::Open);
        self.listener =
            session.and_then(|it| local.listen_on_lines(self.anchor, it, self.principal.as_ref()));
        if let Some(listener) = self.listener {
            self.initialize = None;
            self.open.insert(listener, Owed::Anything);
        }
    }

    /// Serves the next line, and says whether there was one. None is taken while many replies wait
    /// unread.
    fn take_line(&mut self, local: &mut LinePort<'_>) -> bool {
        if let Some(mut line) = self.long_line.take() {
            let exchange = self.begin(local, &line.head);
            self.act_on(local, exchange, line.take_verdict());
            return true;
        }
        let limits = self.config.limits();
        if !self.has_room() && self.open.len() > limits.session_streams / 2 {
            return false;
        }
        let Some(line) = self.input.next(limits) else {
            return false;
        };
        if self.initialize.is_some() {
            self.session = self.session.filter(|it| local.sessions().find(*it).is_some());
        }
        let (head, principal, session) =
            (self.new_head(local), self.principal.clone(), self.session);
        match line {
            Ok(text) if text.len() > cost::LARGE => {
                let config = self.config.clone();
                self.put_long_line(LongLine {
                    config,
                    head,
                    principal,
                    session,
                    text,
                    verdict: None,
                });
            }
            Ok(text) => {
                let exchange = self.begin(local, &head);
                self.act_on(
                    local,
                    exchange,
                    long::check(head, principal, text, session, &self.config),
                );
            }
            Err(TooLong(outline)) => {
                let exchange = self.begin(local, &head);
                let limit = self.config.limits().body_bytes;
                let cause = format!("the line is longer than {limit} bytes (limits.body_bytes)");
                self.refuse(local, exchange, Reason::BodyTooLarge.because(cause), outline.intent());
            }
        }
        true
    }

    fn new_head(&self, local: &LinePort<'_>) -> RequestHead {
        let mut head = self.head.clone();
        local.stamp(&mut head);
        head
    }

    fn begin(&self, local: &mut LinePort<'_>, head: &RequestHead) -> Exchange {
        local.open_line(self.anchor, head, self.principal.as_ref())
    }

    fn act_on(&mut self, local: &mut LinePort<'_>, exchange: Exchange, verdict: Verdict) {
        match verdict {
            Ok(admitted) => self.serve(local, exchange, admitted),
            Err((refusal, intent)) => self.refuse(local, exchange, refusal, intent),
        }
    }

    fn refuse(
        &mut self,
        local: &mut LinePort<'_>,
        exchange: Exchange,
        refusal: Refusal,
        intent: Intent,
    ) {
        let (owed, refusal) = match intent {
            Intent::Request(id) => (Owed::Anything, refusal.with_id(id)),
            Intent::Unknown => (Owed::Anything, refusal),
            Intent::Notification | Intent::Response(None) => (Owed::Nothing, refusal),
            Intent::Response(Some(id)) => {
                self.fail_question(local, id.raw(), refusal.error());
                (Owed::Nothing, refusal)
            }
        };
        self.open.insert(exchange, owed);
        local.refuse(exchange, refusal.with_context(self.head.host_context()));
    }

    /// A client cannot be told that its answer was refused, so it will send no other. The error
    /// takes the answer's place.
    fn fail_question(&mut self, local: &mut LinePort<'_>, id: Raw<'_>, error: &Error) {
        let (head, principal) = (self.head.clone(), self.principal.clone());
        let line = wire::error(Some(id), error).into_bytes();
        if QuestionId::read(id).is_some()
            && let Ok(admitted) = long::check(head, principal, line, self.session, &self.config)
        {
            let exchange = self.begin(local, &self.new_head(local));
            self.serve(local, exchange, admitted);
        }
    }

    fn serve(&mut self, local: &mut LinePort<'_>, exchange: Exchange, admitted: Admitted) {
        let cancellations = admitted.messages().iter().filter(|it| it.is_cancellation());
        for id in cancellations.filter_map(|it| it.get(Field::RequestId)) {
            for cancelled in self.open.named(id, self.anchor) {
                self.open.remove(cancelled);
                local.drop_line(cancelled, CancelReason::Requested);
            }
        }
        let has_requests = admitted.messages().iter().any(|it| it.kind == Kind::Request);
        let owed = match admitted.only_message().and_then(|it| it.id()).map(Raw::to_json) {
            _ if !has_requests => Owed::Nothing,
            Some(id) => Owed::Response(id),
            None => Owed::Anything,
        };
        self.open.insert(exchange, owed);
        if let Some(session) = local.serve_line(exchange, admitted) {
            self.end_session(local);
            self.session = Some(session);
            self.initialize = Some(exchange);
            self.pull(local);
        }
    }

    /// The one place where the state moves on by itself. Says whether it has.
    fn advance(&mut self, local: &mut LinePort<'_>) -> bool {
        let (now, linger) = (local.now(), self.config.limits().linger_time);
        match local.life() {
            Life::Serving => {}
            Life::Draining { until, .. } => self.last_moment = Some(until + linger),
            Life::Stopped => drop(self.last_moment.get_or_insert(now.after(linger))),
        }
        let is_ending = self.state != State::Open || self.last_moment.is_some();
        let is_done = is_ending && self.open.len() == 0 && self.output().is_empty();
        let is_late = self.last_moment.is_some_and(|at| now.has_reached(at));
        let has_written = mem::take(&mut self.has_written);
        let flushing = State::Flushing { until: now.after(self.config.limits().flush_time) };
        match self.state {
            _ if is_done || is_late || !local.exchanges().contains(self.anchor) => self.shut(local),
            State::Open if self.input.has_ended() && self.input.is_dry() => {
                self.state = State::Finishing { until: now.after(linger) };
                self.open.all().into_iter().for_each(|exchange| local.end_input(exchange));
            }
            State::Finishing { until } if now.has_reached(until) => {
                self.state = flushing;
                for exchange in self.open.all() {
                    local.give_up(exchange, CancelReason::Disconnected);
                }
            }
            State::Flushing { .. } if has_written => self.state = flushing,
            State::Flushing { until } if now.has_reached(until) => self.shut(local),
            _ => return false,
        }
        true
    }

    fn shut(&mut self, local: &mut LinePort<'_>) {
        let has_lost_output =
            self.has_lost_output() || self.open.len() > 0 || !self.output().is_empty();
        self.state = State::Closed { has_lost_output };
        for exchange in mem::take(&mut self.open).all().into_iter().chain([self.anchor]) {
            local.drop_line(exchange, CancelReason::Disconnected);
        }
        self.end_session(local);
        self.input = Input::default();
        self.long_line = None;
        self.output = Vec::new();
        self.written = 0;
    }

    fn end_session(&mut self, local: &mut LinePort<'_>) {
        self.listener = None;
        if let Some(session) = self.session.take() {
            local.close_session(session);
        }
    }
}

/// Shows none of the bytes, since they can hold secrets.
impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("state", &self.state).finish_non_exhaustive()
    }
}
