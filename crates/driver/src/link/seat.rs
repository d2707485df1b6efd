//! Connections that an adapter accepts for an HTTP stack of its own.

use std::fmt;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use mcp_sansio::front::closes;
use mcp_sansio::http1::{self, Input};
use mcp_sansio::{Config, Now};

use super::turn::Link;
use crate::app::{Peer, Server, in_turns};
use crate::cell::{Kind, Socket};
use crate::env::{Mutex, lock};

/// What a connection may buffer without being counted, which takes the server's lock.
const FREE_BYTES: usize = 4 * 1024;

/// One connection of an adapter that gives each request a [`Link`]. It counts as open until this is
/// dropped, and a shutdown waits for it.
pub struct Seat {
    server: Server,
    link: Link,
    held: Arc<Held>,
    peer: Peer,
    accepted: Now,
}

/// What the requests of a connection know of its [`Seat`].
#[derive(Clone)]
pub struct SeatHandle(Weak<Held>);

/// What a seat holds for its requests.
struct Held {
    server: Server,
    socket: Arc<Socket>,
    /// The link of an earlier request. Making a new link takes two locks that all connections share.
    /// With this and with `Link::poll_host`, a small call in axum takes 15,000 instructions fewer.
    spare: Mutex<Option<Box<Link>>>,
}

impl SeatHandle {
    /// Notes that a request has begun, on any route.
    pub fn note_request(&self) {
        self.0.upgrade().inspect(|held| held.socket.note_request());
    }

    /// Whether a response with `status` is to close an HTTP/1.1 connection, since few are left.
    pub fn closes_after(&self, status: u16) -> bool {
        self.0
            .upgrade()
            .is_some_and(|it| closes(status, || it.server.connections(), it.server.config()))
    }

    /// Polls a task of the connection only in the turns of the connection's principal.
    pub fn in_turns<F: Future + Unpin>(&self, task: F) -> impl Future<Output = F::Output> + use<F> {
        let held = self.0.upgrade();
        let socket = held.as_ref().map(|it| it.socket.clone());
        in_turns(held.map(|it| it.server.clone()), move || socket.as_ref()?.principal(), task)
    }

    /// A link for one of the connection's requests. It does not count as a connection itself.
    pub fn link(&self, server: &Server, peer: Peer) -> Box<Link> {
        let Some(held) = self.0.upgrade() else {
            return Box::new(Link::of_kind(server, peer, Kind::Seated, Arc::default()));
        };
        let spare = lock(&held.spare).take_if(|link| link.is_of(server));
        let Some(mut link) = spare else {
            return Box::new(Link::of_kind(server, peer, Kind::Seated, held.socket.clone()));
        };
        link.set_peer(peer);
        link
    }

    /// Takes back a link whose response has ended, to give it to the connection's next request.
    pub fn give_back(&self, mut link: Box<Link>) {
        link.retire();
        link.set_peer(Peer::unknown());
        // The link that this displaces is dropped after the lock is released.
        drop(self.0.upgrade().map(|held| lock(&held.spare).replace(link)));
    }
}

impl fmt::Debug for SeatHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SeatHandle").finish_non_exhaustive()
    }
}

impl Seat {
    /// The seat of a connection that was accepted just now. The server must have been
    /// [started](crate::adapter::start).
    pub fn new(server: &Server, peer: Peer) -> Self {
        let link = Link::of_kind(server, Peer::unknown(), Kind::Connection, Arc::default());
        let held = Arc::new(Held {
            server: server.clone(),
            socket: link.socket().clone(),
            spare: Mutex::new(None),
        });
        Self { server: server.clone(), accepted: link.now(), link, held, peer }
    }

    /// A handle for the connection's requests.
    pub fn handle(&self) -> SeatHandle {
        SeatHandle(Arc::downgrade(&self.held))
    }

    /// Notes that the connection has no request under way and nothing to write. Says whether to
    /// close it, since the server has few connections left. The task is woken when that changes.
    pub fn note_idle(&self) -> bool {
        self.link.socket().note_idle(self.link.now().instant())
    }

    /// The server's settings.
    pub fn config(&self) -> &Config {
        self.server.config()
    }

    /// Has a shutdown wake this task, and says whether one has begun.
    pub fn is_shutting_down(&mut self, cx: &Context<'_>) -> bool {
        self.link.watch_shutdown(cx)
    }

    /// Counts the `buffered` bytes of the connection as the server's memory. It is ready if the
    /// server, which is short of memory or of connections, wants the connection closed.
    pub fn poll_evicted(&mut self, cx: &mut Context<'_>, buffered: usize) -> Poll<()> {
        self.link.watch_shutdown(cx);
        self.link.report_buffers(if buffered > FREE_BYTES { buffered } else { 0 });
        if self.link.take_eviction() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Logs that an HTTP/1.1 head which began with `unfinished` has outlasted its time, and gives
    /// the bytes of the response.
    pub fn refuse_slow_head(&self, unfinished: &[u8]) -> Vec<u8> {
        let mut http = http1::Connection::new(self.config().clone(), self.accepted);
        http.receive(self.accepted, unfinished);
        http.handle_timeout(self.link.now());
        if let Some(Input::Refused(refusal)) = http.poll_input() {
            self.server.telemetry().refused(&refusal, Some(&self.peer));
        }
        let mut response = Vec::new();
        while let output @ [_, ..] = http.output() {
            response.extend_from_slice(output);
            http.consume(self.accepted, output.len());
        }
        response
    }
}

impl fmt::Debug for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Seat").field("peer", &self.peer).finish_non_exhaustive()
    }
}
