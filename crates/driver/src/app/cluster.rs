//! The interface between a server and the backend that joins its replicas.
//!
//! [`mcp_sansio::cluster`] says what a backend has to guarantee.

use std::fmt;
use std::task::{Context, Poll};

pub use mcp_sansio::Bytes;
pub use mcp_sansio::cluster::{Command, Report, Ticket};
use mcp_sansio::front::Unchecked;

use super::place::Place;
use super::server::{Server, WeakServer};

/// The most commands given out at once.
const BATCH: usize = 256;

/// A message bus and a store that replicas share.
pub trait Backend: Send + 'static {
    /// Starts serving `port` in the background, on threads or tasks of the backend's own, and
    /// returns at once. It is called when the server starts.
    fn start(self, port: Port);
}

/// A backend's handle on its server. It does not keep the server alive.
#[derive(Clone)]
pub struct Port {
    server: WeakServer,
    node: u64,
}

impl Port {
    pub(crate) fn new(server: &Server) -> Self {
        Self { server: server.downgrade(), node: server.command(|transport, _| transport.node()) }
    }

    /// The id under which this replica gets [`Command::Send`] messages.
    pub fn node(&self) -> u64 {
        self.node
    }

    /// The next commands, in order, or `None` once the server is gone.
    ///
    /// Ask again only when the last ones are done: that is how a shutdown knows that all is sent.
    pub fn poll_commands(&self, cx: &mut Context<'_>) -> Poll<Option<Vec<Command>>> {
        let Some(place) = self.place() else {
            return Poll::Ready(None);
        };
        place.run(|state| state.poll_commands(cx, BATCH)).map(Some)
    }

    /// Tells the server what has happened.
    pub fn report(&self, reports: impl IntoIterator<Item = Report>) {
        let Some(place) = self.place() else {
            return;
        };
        let (server, mut reports) = (place.server(), reports.into_iter().peekable());
        while reports.peek().is_some() {
            let now = server.now();
            let Some(unchecked) =
                place.run(|state| reports.find_map(|it| state.handle_backend(now, it)))
            else {
                return;
            };
            // A client has chosen its size. If it is large, later reports must not wait for it.
            if unchecked.is_large() {
                let (place, principal) = (place.clone(), unchecked.principal().cloned());
                server.env().aside(principal.as_ref(), move || check(&place, unchecked));
            } else {
                check(&place, unchecked);
            }
        }
    }

    /// Whether the server is gone, so that the backend should stop.
    pub fn is_closed(&self) -> bool {
        self.server.0.strong_count() == 0
    }

    fn place(&self) -> Option<Place> {
        self.server.upgrade().map(|server| Place::shared(&server))
    }
}

/// Reads a relayed request or a task's record with the lock released, and hands it back.
fn check(place: &Place, unchecked: Unchecked) {
    let checked = unchecked.check(place.server().config());
    let now = place.server().now();
    place.run(|state| state.transport.as_shared().take_checked(now, checked));
}

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").field("node", &self.node).finish_non_exhaustive()
    }
}
