//! The accept loop that every adapter shares.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_channel::oneshot::{self, Receiver};
use mcp_sansio::Instant;

use super::gate::Gate;
use crate::app::Server;
use crate::cell::is_crowded;
use crate::env::{Alarm, Waiter, reserve_descriptors};

/// The pause after an error such as running out of file descriptors, which trying again at once
/// would only repeat.
const PAUSE: Duration = Duration::from_millis(100);
/// Connections are accepted in bursts of this many. See [`Pacer`].
const BURST: usize = 16;
/// Time for the TCP handshakes that are under way when the gate shuts.
const HANDSHAKE_TIME: Duration = Duration::from_millis(100);
/// Time for connections to notice that the server has stopped. Only a blocked thread needs more.
const CLOSING_TIME: Duration = Duration::from_secs(2);
/// The pause between two looks for connections that can make room. Each look takes time for every
/// connection, so the pause grows with their number.
const SWEEP_PAUSE: Duration = Duration::from_millis(5);
const SWEEP_PAUSE_EACH: Duration = Duration::from_micros(2);

/// Accepts connections until the server shuts down and no task waits to be fetched, and then waits until it has stopped and they
/// have closed.
///
/// `accept` takes one connection from a listener that it owns, makes a
/// [`Connection`](crate::adapter::Connection) of it or gives it a [`Seat`](crate::adapter::Seat), and
/// spawns that. Its errors are logged, and it is tried again. It is not polled while the server is at
/// its limit on connections, and shortly before that idle ones are closed to make room.
///
/// At a shutdown the listener closes once `accept` is pending. So that must mean that the kernel
/// has no connection left, and not only that the runtime has seen none.
pub async fn accept_loop(
    server: &Server,
    gate: Gate,
    mut accept: impl FnMut(&mut Context<'_>) -> Poll<io::Result<()>>,
) {
    let listening = server.links().listen();
    if !server.env().is_simulated {
        reserve_descriptors(server.config().limits().connections);
    }
    accept_until_shutdown(server, &mut accept).await;
    if gate.shut() {
        server.env().sleep(HANDSHAKE_TIME).await;
    }
    poll_fn(|cx| {
        accept_remaining(server, cx, &mut accept);
        Poll::Ready(())
    })
    .await;
    drop(accept);
    drop(listening);
    server.stopped().await;
    connections_closed(server).await;
}

/// Takes the connections that the kernel still has, as far as there is room.
fn accept_remaining(
    server: &Server,
    cx: &mut Context<'_>,
    mut accept: impl FnMut(&mut Context<'_>) -> Poll<io::Result<()>>,
) {
    for _ in server.connections()..server.config().limits().connections {
        if !matches!(accept(cx), Poll::Ready(accepted) if can_go_on(&accepted)) {
            return;
        }
    }
}

/// Waits for the last connections, which close in their own tasks just as the server stops. The
/// program may stop running tasks once the accept loop has returned.
async fn connections_closed(server: &Server) {
    let mut waiter = Waiter::default();
    let mut patience = pin!(server.env().sleep(CLOSING_TIME));
    poll_fn(|cx| {
        if server.links().poll_no_connections(cx, &mut waiter).is_ready() {
            return Poll::Ready(());
        }
        patience.as_mut().poll(cx)
    })
    .await;
}

async fn accept_until_shutdown(
    server: &Server,
    mut accept: impl FnMut(&mut Context<'_>) -> Poll<io::Result<()>>,
) {
    let links = server.links();
    let mut waiter = Waiter::default();
    let mut alarm = Alarm::default();
    let mut paused_until = None;
    let mut had_room = true;
    let (mut sweeper, mut pacer) = (Sweeper::default(), Pacer::default());
    let mut polls_ended = pin!(server.polls_ended());
    poll_fn(|cx| {
        loop {
            let has_room = links
                .poll_fewer_than(cx, &mut waiter, server.config().limits().connections)
                .is_ready();
            if links.shutdown_since().is_some() && polls_ended.as_mut().poll(cx).is_ready() {
                return Poll::Ready(());
            }
            if mem::replace(&mut had_room, has_room) && !has_room {
                server.telemetry().connection_limit(server.config().limits().connections);
            }
            sweeper.sweep(cx, server, has_room);
            if !has_room {
                return Poll::Pending;
            }
            if paused_until.is_some() {
                ready!(alarm.poll(cx, server.env(), paused_until));
                paused_until = None;
            }
            ready!(pacer.poll_turn(cx, server));
            let accepted = ready!(accept(cx));
            pacer.accepted += 1;
            sweeper.accepted += 1;
            if let Err(error) = &accepted
                && !can_go_on(&accepted)
            {
                server.telemetry().accept_failed(error);
                paused_until = Some(server.now().instant() + PAUSE);
            }
        }
    })
    .await;
}

/// Keeps accepting at most two bursts ahead of the workers. A flood of new connections then waits in
/// the kernel, and not in the runtime's queue ahead of the open ones.
#[derive(Default)]
struct Pacer {
    /// The connections of this burst.
    accepted: usize,
    /// It is ready once the runtime has come to a task that was spawned after the last burst.
    last_burst: Option<Receiver<()>>,
}

impl Pacer {
    fn poll_turn(&mut self, cx: &mut Context<'_>, server: &Server) -> Poll<()> {
        if self.accepted == BURST {
            if let Some(last_burst) = &mut self.last_burst {
                let _ = ready!(Pin::new(last_burst).poll(cx));
            }
            let (marker, reached) = oneshot::channel();
            server.spawn(async move { drop(marker) });
            *self = Self { accepted: 0, last_burst: Some(reached) };
        }
        Poll::Ready(())
    }
}

/// Makes room on a crowded server after it has accepted a connection, and for as long as it is full.
#[derive(Default)]
struct Sweeper {
    /// The connections since its last look. A twentieth of the limit pays for the next one at once.
    accepted: usize,
    paused_until: Option<Instant>,
    alarm: Alarm,
}

impl Sweeper {
    fn sweep(&mut self, cx: &mut Context<'_>, server: &Server, has_room: bool) {
        let open = server.connections();
        while (self.accepted > 0 || !has_room) && is_crowded(open, server.config()) {
            let now = server.now().instant();
            if self.accepted > open / 20 || self.paused_until.is_none_or(|until| until <= now) {
                server.links().make_room(server.config(), now);
                let more = SWEEP_PAUSE_EACH * open.try_into().unwrap_or(u32::MAX);
                self.paused_until = Some(server.now().instant() + SWEEP_PAUSE + more);
                self.accepted = 0;
            } else if self.alarm.poll(cx, server.env(), self.paused_until).is_pending() {
                return;
            }
        }
    }
}

/// Whether to accept again at once: after a success, or an error that concerns only one connection.
fn can_go_on(accepted: &io::Result<()>) -> bool {
    use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
    matches!(
        accepted.as_ref().map_err(io::Error::kind),
        Ok(()) | Err(ConnectionAborted | ConnectionReset | Interrupted)
    )
}
