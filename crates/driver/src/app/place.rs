//! Where an exchange lives: in its connection's own transport, or in the shared one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcp_sansio::front::{self, Front, Prepared};
use mcp_sansio::{
    CallId, CommandError, Error, Event, Exchange, Json, Now, Principal, Request, TokenError,
    Transport,
};

use super::job::Job;
use super::server::Server;
use crate::cell::{Cell, Events, LinkKey, Side, Socket, State};

/// A handle on one cell and its server. Each link makes its own, so that cloning one for a call
/// writes to no memory that other threads share.
#[derive(Clone)]
pub(crate) struct Place(Arc<Inner>);

struct Inner {
    server: Server,
    front: Option<Box<Cell>>,
    /// The socket that a front's requests come on.
    socket: Option<Arc<Socket>>,
    /// How often the server had been reseeded when the front got its seed.
    reseeds: AtomicUsize,
}

/// What a handler has answered, on its way to the transport.
#[must_use]
pub(crate) enum Reply {
    Plain(CallId, Result<Json, Error>),
    Prepared(CallId, Prepared),
}

impl Reply {
    /// Ends the call, unless it has ended, and wakes those who wait for that.
    pub(crate) fn give(self, state: &mut State, now: Now) {
        let (Self::Plain(call, _) | Self::Prepared(call, _)) = self;
        state.wake_call(call);
        let _ = match self {
            Self::Plain(_, outcome) => state.transport.respond(now, call, outcome),
            Self::Prepared(_, result) => {
                state.transport.as_shared().respond_prepared(now, call, result)
            }
        };
    }
}

impl Place {
    pub(crate) fn shared(server: &Server) -> Self {
        Self(Arc::new(Inner {
            server: server.clone(),
            front: None,
            socket: None,
            reseeds: AtomicUsize::new(0),
        }))
    }

    pub(crate) fn front(server: &Server, link: LinkKey, socket: &Arc<Socket>) -> Self {
        let reseeds = AtomicUsize::new(server.env().reseeds());
        let mut transport = Front::new(server.config().clone(), server.env().fork_seed());
        server.prepare(&mut transport);
        let front = Some(Box::new(Cell::front(transport, link)));
        Self(Arc::new(Inner {
            server: server.clone(),
            front,
            socket: Some(socket.clone()),
            reseeds,
        }))
    }

    pub(crate) fn server(&self) -> &Server {
        &self.0.server
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.0.front.is_none()
    }

    /// Acts on the transport, and spawns whatever work comes of it.
    pub(crate) fn run<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        self.run_with(Job::spawn, act)
    }

    /// Gives the transport a command, with the time.
    pub(crate) fn command<T>(&self, command: impl FnOnce(&mut Transport, Now) -> T) -> T {
        let now = self.server().now();
        self.run(|state| command(&mut state.transport, now))
    }

    /// Acts on the transport, and gives `take` whatever work comes of it.
    pub(crate) fn run_with<T>(
        &self,
        mut take: impl FnMut(Job),
        act: impl FnOnce(&mut State) -> T,
    ) -> T {
        let common = &self.0.server.0.common;
        let mut events = Events::default();
        self.follow_reseeding();
        let result = self.cell().run(common, &mut events, act);
        let mut start = |event: Event| Job::start(self, event).map(&mut take);
        if let Some(first) = events.first {
            start(first);
            for event in events.later {
                start(event);
            }
        }
        result
    }

    /// Counts a front's socket as one of `principal`'s, and says whether that is new.
    pub(crate) fn note_principal(&self, principal: &Principal) -> bool {
        self.0.socket.as_ref().is_some_and(|socket| socket.note_principal(principal))
    }

    /// The principal of a front's socket.
    pub(crate) fn principal(&self) -> Option<Principal> {
        self.0.socket.as_ref()?.principal()
    }

    /// Makes the reply to a call. With `request`, a result that takes long to make ready for its
    /// client is made ready here, where no lock is held.
    pub(super) fn reply(
        &self,
        call: CallId,
        request: Option<&Request>,
        outcome: Result<Json, Error>,
    ) -> Reply {
        match (request.filter(|_| self.is_shared()), outcome) {
            (Some(request), Ok(result)) if front::takes_long(request, &result) => {
                let server = self.server();
                let mut own = Front::new(server.config().clone(), server.env().fork_seed());
                Reply::Prepared(call, own.prepare(server.now(), request, result))
            }
            (_, outcome) => Reply::Plain(call, outcome),
        }
    }

    /// Gives a command that ends `call`, and wakes those who wait for that. False if it had ended.
    pub(crate) fn answer(
        &self,
        call: CallId,
        command: impl FnOnce(&mut Side, Now) -> Result<(), CommandError>,
    ) -> bool {
        // The handler may have computed for a while since the clocks were last read.
        let now = self.server().now();
        self.run(|state| {
            state.wake_call(call);
            command(&mut state.transport, now).is_ok()
        })
    }

    pub(crate) fn answer_token(
        &self,
        exchange: Exchange,
        verdict: Result<Principal, TokenError>,
        take: impl FnMut(Job),
    ) {
        let now = self.server().now();
        self.run_with(take, |state| {
            state.transport.learn(&self.0.server.0.common, verdict.as_ref().ok());
            state.transport.answer_token(now, exchange, verdict).ok()
        });
    }

    /// Tells the shared transport what the connection `link` buffers, and which exchange it has there.
    pub(crate) fn set_buffers(&self, link: LinkKey, bytes: usize, exchange: Option<Exchange>) {
        let now = self.server().now();
        self.run(|state| state.transport.as_shared().set_buffers(now, link, bytes, exchange));
    }

    /// Gives a front that is older than the last [`Server::reseed`] a new seed.
    fn follow_reseeding(&self) {
        let Inner { server, front, reseeds, .. } = &*self.0;
        let latest = server.env().reseeds();
        if let Some(front) = front.as_ref().filter(|_| reseeds.load(Ordering::Acquire) != latest) {
            let fresh = server.env().fork_seed();
            // A new seed causes no event.
            front.run(&server.0.common, &mut Events::default(), |it| it.transport.reseed(fresh));
            reseeds.store(latest, Ordering::Release);
        }
    }

    fn cell(&self) -> &Cell {
        self.0.front.as_deref().unwrap_or(&self.0.server.0.common.shared)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let Some(front) = &self.front {
            front.retire(&self.server.0.common);
        }
    }
}
