//! Carries one client's requests, one at a time, to the transport that serves each.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use futures_channel::oneshot::{self, Receiver};
use mcp_sansio::http1::Input;
use mcp_sansio::{Action, Config, Exchange, HttpEvent, Instant, Now, RequestHead};

use super::host::{Host, OneAction, OneInput};
use super::visit::{Current, Entry, Pause, carry};
use crate::app::{Job, Peer, Place, Reply, Server};
use crate::cell::{Kind, LinkKey, Socket};
use crate::env::Alarm;

/// The server as a host with its own HTTP stack sees it: a request goes in, actions come out.
///
/// [`open`](Self::open) a request, give it its body with [`handle_http`](Self::handle_http) once
/// [`Action::Continue`] asks for that, and [`poll_action`](Self::poll_action) until `End` or
/// `Abort`. Dropping the link counts as a disconnect.
pub struct Link {
    server: Server,
    peer: Arc<Peer>,
    /// Its entry among the server's links, and the waker that it has left there.
    key: LinkKey,
    kind: Kind,
    socket: Arc<Socket>,
    waker: Option<Waker>,
    /// Its own transport, whose jobs and timer it runs. Each request is admitted there.
    front: Option<Place>,
    /// Whether the front holds nothing and has nothing to report, so that a sleep can pass it by.
    is_settled: bool,
    /// Whether the front's deadlines have been looked at in this turn.
    is_time_kept: bool,
    shared: Option<Place>,
    current: Option<Current>,
    /// The bytes of the current request's body that the front has been given.
    body_bytes: usize,
    /// It is ready once the front has read a large body, on another thread. Until then the link
    /// keeps away from the front's lock.
    reading: Option<Receiver<()>>,
    /// The jobs that it polls. One of the shared transport can outlive the link, so it stays only
    /// for its first poll, which is all that most need.
    jobs: Vec<Job>,
    /// The reply of the last of those, which the next visit takes along. That spares a hold of the
    /// lock, and a small call in a session 400 instructions.
    reply: Option<Reply>,
    alarm: Alarm,
    is_shutting_down: bool,
    evictions_seen: usize,
    /// What the shared transport was last told of the host's buffers, and of the exchange there.
    buffers: (usize, Option<Exchange>),
}

impl Link {
    /// A link for one connection, or for one request. The server must have been
    /// [started](crate::adapter::start).
    pub fn new(server: &Server, peer: Peer) -> Self {
        Self::of_kind(server, peer, Kind::Hosted, Arc::default())
    }

    /// Starts a request. One that is still under way counts as disconnected.
    pub fn open(&mut self, head: RequestHead) {
        self.handle_http(HttpEvent::Closed);
        self.feed(Input::Head(head));
    }

    /// Takes what happened next to the request.
    pub fn handle_http(&mut self, event: HttpEvent) {
        match (&self.reading, event) {
            (Some(_), HttpEvent::Closed) => self.close_aside(),
            (None, event) if self.current.is_some() => self.feed(Input::Http(event)),
            _ => {}
        }
    }

    /// The next step of the response. This is also what runs the request's handler and timers.
    pub fn poll_action(&mut self, cx: &mut Context<'_>) -> Poll<Action> {
        let mut host = OneAction(None);
        ready!(self.poll_host(cx, &mut host));
        Poll::Ready(host.0.expect("it wants actions until it has one"))
    }

    /// Takes all the input that `host` has, and gives it actions until it wants no more.
    ///
    /// It does the work of [`open`](Self::open), [`handle_http`](Self::handle_http) and
    /// [`poll_action`](Self::poll_action), and a small call needs it only once.
    pub fn poll_host(&mut self, cx: &mut Context<'_>, host: &mut impl Host) -> Poll<()> {
        loop {
            let now = self.now();
            self.turn(cx, now, host);
            if self.take_eviction() && self.current.is_some() {
                self.handle_http(HttpEvent::Closed);
                host.send(now, Action::Abort);
            }
            if !host.wants_actions() {
                return Poll::Ready(());
            }
            ready!(self.sleep(cx, None));
        }
    }

    /// The server's settings.
    pub fn config(&self) -> &Config {
        self.server.config()
    }

    /// Moves the request's handler to a task of its own. For a host that stops polling while its
    /// client is slow.
    pub fn spawn_handlers(&mut self) {
        self.jobs.drain(..).for_each(Job::spawn);
    }

    pub(super) fn of_kind(server: &Server, peer: Peer, kind: Kind, socket: Arc<Socket>) -> Self {
        Self {
            server: server.clone(),
            peer: Arc::new(peer),
            key: server.links().join(kind, (kind == Kind::Connection).then(|| socket.clone())),
            kind,
            socket,
            waker: None,
            front: None,
            is_settled: true,
            is_time_kept: false,
            shared: None,
            current: None,
            body_bytes: 0,
            reading: None,
            jobs: Vec::new(),
            reply: None,
            alarm: Alarm::default(),
            is_shutting_down: false,
            evictions_seen: 0,
            buffers: (0, None),
        }
    }

    pub(super) fn now(&self) -> Now {
        self.server.now()
    }

    pub(super) fn socket(&self) -> &Arc<Socket> {
        &self.socket
    }

    pub(super) fn has_request(&self) -> bool {
        self.current.is_some()
    }

    pub(super) fn is_of(&self, server: &Server) -> bool {
        Arc::ptr_eq(&self.server.0, &server.0)
    }

    pub(super) fn set_peer(&mut self, peer: Peer) {
        match Arc::get_mut(&mut self.peer) {
            Some(unshared) => *unshared = peer,
            None => self.peer = Arc::new(peer),
        }
    }

    /// Ends any request, and brings the server's totals up to date, for a link that is not polled
    /// from now on.
    pub(super) fn retire(&mut self) {
        self.handle_http(HttpEvent::Closed);
        // A handler's thread may hold the transport for a while yet.
        if let Some(front) = self.front.as_ref().filter(|_| !self.is_settled) {
            front.run(|state| state.transport.ask_to_report());
        }
        self.report_buffers(0);
    }

    /// Wakes the task once the others have had a turn.
    pub(super) fn yield_now(&mut self, cx: &mut Context<'_>) {
        self.alarm.yield_now(cx, self.server.env());
    }

    /// Has a shutdown wake this task, and says whether one has begun.
    pub(super) fn watch_shutdown(&mut self, cx: &Context<'_>) -> bool {
        if !self.waker.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
            self.set_waker(cx.waker());
        }
        if !self.is_shutting_down
            && let Some(since) = self.server.links().shutdown_since()
        {
            self.shut_down(since);
        }
        self.is_shutting_down
    }

    /// Whether the server, which is short of memory, wants this client gone.
    pub(super) fn take_eviction(&mut self) -> bool {
        self.server.links().take_eviction(self.key, &mut self.evictions_seen)
    }

    /// Has the memory of the host's buffers counted.
    pub(super) fn report_buffers(&mut self, bytes: usize) {
        if bytes > 0 || self.buffers.0 > 0 {
            self.note_buffers(bytes);
        }
    }

    /// Acts on a shutdown and on deadlines, polls handlers, and passes input one way and actions
    /// the other. If `host` still wants actions afterwards, the next one wakes the task.
    ///
    /// A handler is polled again only after new input, so one that yields ends the turn.
    pub(super) fn turn(&mut self, cx: &mut Context<'_>, mut now: Now, host: &mut impl Host) {
        self.watch_shutdown(cx);
        self.is_time_kept = false;
        if !self.jobs.is_empty() {
            // This also takes back the link's wakers: its own handlers need not wake it.
            self.pump(now, host, None);
        }
        loop {
            self.poll_jobs(cx);
            if self.reply.is_some() {
                // The handler may have computed for a while.
                now = self.now();
            }
            if !self.pump(now, host, Some(cx.waker())) {
                return;
            }
        }
    }

    /// Follows a turn that has left nothing to do. It is ready when it is time for the next: at a
    /// deadline of the front, or at `host_deadline`.
    pub(super) fn sleep(
        &mut self,
        cx: &mut Context<'_>,
        host_deadline: Option<Instant>,
    ) -> Poll<()> {
        if let Some(reading) = &mut self.reading {
            if Pin::new(reading).poll(cx).is_pending() {
                return self.alarm.poll(cx, self.server.env(), host_deadline);
            }
            self.reading = None;
            return Poll::Ready(());
        }
        let mut deadline = None;
        if let Some(front) = self.front.as_ref().filter(|_| !self.is_settled) {
            let waker = self.current.is_some_and(|current| !current.is_shared).then(|| cx.waker());
            deadline = front.run(|state| {
                state.transport.ask_to_report();
                waker.and_then(|waker| state.set_timer(waker))
            });
        }
        // A stream of the shared transport can stay open for hours, so the front's memory is freed.
        if self.current.is_some_and(|current| current.is_shared) {
            self.front = None;
            self.jobs = Vec::new();
        }
        self.alarm.poll(cx, self.server.env(), deadline.into_iter().chain(host_deadline).min())
    }

    fn feed(&mut self, input: Input) {
        self.is_time_kept = false;
        self.pump(self.server.now(), &mut OneInput(Some(input)), None);
    }

    /// Has the front take the end of a large body, and so read all of it, off the workers.
    fn read_aside(&mut self) {
        self.reading = self.feed_aside(HttpEvent::End);
    }

    /// Gives up a request whose body is being read. The next request gets a new front.
    fn close_aside(&mut self) {
        self.feed_aside(HttpEvent::Closed);
        (self.reading, self.front, self.is_settled) = (None, None, true);
        self.end();
    }

    fn feed_aside(&self, event: HttpEvent) -> Option<Receiver<()>> {
        let (front, exchange) = (self.front.clone()?, self.current?.exchange);
        let (done, receiver) = oneshot::channel();
        self.server.env().aside(self.socket.principal().as_ref(), move || {
            front.command(|transport, now| transport.handle_http(now, exchange, event));
            drop(done);
        });
        Some(receiver)
    }

    fn set_waker(&mut self, waker: &Waker) {
        self.server.links().set_waker(self.key, self.waker.insert(waker.clone()));
    }

    fn note_buffers(&mut self, bytes: usize) {
        let exchange = self.current.filter(|it| it.is_shared).map(|it| it.exchange);
        if mem::replace(&mut self.buffers, (bytes, exchange)) != (bytes, exchange) {
            Place::shared(&self.server).set_buffers(self.key, bytes, exchange);
        }
    }

    fn shut_down(&mut self, since: Now) {
        self.is_shutting_down = true;
        if let Some(front) = &self.front {
            front.run(|state| state.transport.shutdown(since));
        }
    }

    /// Polls each job once, and also those that come of another, as a call does of its token's.
    fn poll_jobs(&mut self, cx: &mut Context<'_>) {
        let mut index = 0;
        while let Some(job) = self.jobs.get_mut(index) {
            let mut later = Vec::new();
            if !job.is_large()
                && let Poll::Ready(reply) = job.run(cx, &mut |it| later.push(it))
            {
                let is_visited = self.current.is_some_and(|it| it.is_shared == job.is_shared());
                if is_visited && self.reading.is_none() && self.jobs.len() == 1 && later.is_empty()
                {
                    self.reply = reply;
                } else {
                    self.jobs[index].send(reply);
                }
                self.jobs.remove(index);
            } else if job.is_shared() || job.is_large() {
                self.jobs.remove(index).spawn();
            } else {
                index += 1;
            }
            if !later.is_empty() {
                self.jobs.append(&mut later);
            }
        }
    }

    /// Passes input and actions until neither side has more, and says whether a job has come of
    /// that. If none has, `waker` is woken by the next action that `host` wants.
    fn pump(&mut self, now: Now, host: &mut impl Host, waker: Option<&Waker>) -> bool {
        // The jobs before this index have been polled.
        let mut polled = self.jobs.len();
        let mut handed_off = None;
        while self.reading.is_none() {
            let waker = waker.filter(|_| self.jobs.len() == polled);
            let entry = match (handed_off.take(), self.current) {
                (Some(admitted), _) => Entry::Adopt(admitted),
                (None, Some(current)) => Entry::Resume(current),
                (None, None) => match host.poll_request() {
                    Some(Input::Head(mut head)) => {
                        self.peer.sign(&mut head);
                        Entry::Open(head, host.take_body())
                    }
                    Some(Input::Http(_)) => continue,
                    Some(Input::Refused(refusal)) => {
                        self.server.telemetry().refused(&refusal, Some(&self.peer));
                        continue;
                    }
                    None => return self.jobs.len() > polled,
                },
            };
            match self.visit(now, entry, host, waker) {
                // One more visit leaves the waker.
                Pause::Fed if waker.is_some() && self.jobs.len() == polled => {}
                Pause::Dry | Pause::Fed => return self.jobs.len() > polled,
                Pause::Ended => {
                    self.end();
                    polled = 0;
                }
                Pause::LargeBody => self.read_aside(),
                Pause::HandedOff(admitted) => handed_off = Some(admitted),
                Pause::Refused(refusal) => {
                    self.server.telemetry().refused(&refusal, Some(&self.peer))
                }
            }
        }
        false
    }

    /// Serves one exchange under one hold of its cell's lock.
    fn visit(
        &mut self,
        now: Now,
        entry: Entry,
        host: &mut impl Host,
        waker: Option<&Waker>,
    ) -> Pause {
        let is_shared = match &entry {
            Entry::Open(..) => false,
            Entry::Adopt(_) => true,
            Entry::Resume(current) => current.is_shared,
        };
        let place = if is_shared {
            self.shared.get_or_insert_with(|| Place::shared(&self.server))
        } else {
            self.front.get_or_insert_with(|| Place::front(&self.server, self.key, &self.socket))
        };
        place.run_with(
            |job| self.jobs.push(job),
            |state| {
                if let Some(reply) = self.reply.take() {
                    reply.give(state, now);
                }
                // The timer task does this for the shared transport.
                if !is_shared
                    && !mem::replace(&mut self.is_time_kept, true)
                    && (!self.is_settled || self.is_shutting_down)
                {
                    state.keep_time(now);
                }
                let (exchange, pause) = entry.enter(state, now);
                let pause =
                    carry(state, now, exchange, host, &mut self.body_bytes).unwrap_or(pause);
                let waker = waker.filter(|_| {
                    matches!(pause, Pause::Dry) && (host.wants_actions() || host.takes_abort())
                });
                if waker.is_some() {
                    state.set_link(exchange, waker, host.wants_actions());
                }
                self.current = Some(Current { exchange, is_shared, is_asleep: waker.is_some() });
                if !is_shared {
                    self.is_settled = state.transport.is_settled();
                }
                pause
            },
        )
    }

    /// Ends the current request. Any job that is left has been cancelled or is overdue, and gets a
    /// last poll.
    fn end(&mut self) {
        (self.current, self.body_bytes) = (None, 0);
        self.poll_jobs(&mut Context::from_waker(Waker::noop()));
        self.jobs.clear();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.retire();
        self.server.links().leave(self.key, self.kind);
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").finish_non_exhaustive()
    }
}
