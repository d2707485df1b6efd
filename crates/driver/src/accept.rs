//! The accept loop that every adapter shares.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use crate::gate::Gate;
use crate::server::Server;
use crate::telemetry;
use crate::time::Alarm;

/// The pause after an error such as running out of file descriptors, which trying again at once
/// would only repeat.
const PAUSE: Duration = Duration::from_millis(100);
/// Connections accepted before other tasks get a turn.
const BURST: usize = 64;
/// Time for the TCP handshakes that are under way when the gate shuts.
const HANDSHAKE_TIME: Duration = Duration::from_millis(100);

/// Accepts connections until the server shuts down, and then waits until it has stopped.
///
/// `accept` takes one connection from a listener that it owns, makes a
/// [`Connection`](crate::adapter::Connection) of it, and spawns that. It is not polled while the
/// server is at its limit on connections. Its errors are logged, and it is tried again.
///
/// At a shutdown the listener closes once `accept` is pending. So that must mean that the kernel
/// has no connection left, and not only that the runtime has seen none.
pub async fn accept_loop(
    server: &Server,
    gate: Gate,
    mut accept: impl FnMut(&mut Context<'_>) -> Poll<io::Result<()>>,
) {
    let listening = server.0.roster.listen();
    accept_until_shutdown(server, &mut accept).await;
    if gate.shut() {
        let (mut alarm, until) = (Alarm::default(), server.now().instant() + HANDSHAKE_TIME);
        poll_fn(|cx| alarm.poll(cx, server, Some(until))).await;
    }
    poll_fn(|cx| {
        let room = server.config().limits().connections.saturating_sub(server.0.roster.len());
        let tries = (0..room).map(|_| accept(cx));
        tries.take_while(|it| matches!(it, Poll::Ready(done) if can_go_on(done))).for_each(drop);
        Poll::Ready(())
    })
    .await;
    drop((accept, listening));
    server.stopped().await;
}

async fn accept_until_shutdown(
    server: &Server,
    mut accept: impl FnMut(&mut Context<'_>) -> Poll<io::Result<()>>,
) {
    let roster = &server.0.roster;
    let (mut alarm, mut paused_until) = (Alarm::default(), None);
    poll_fn(|cx| {
        for _ in 0..BURST {
            let has_room =
                roster.poll_fewer_than(cx, server.config().limits().connections).is_ready();
            if roster.shutdown_since().is_some() {
                return Poll::Ready(());
            }
            if !has_room {
                return Poll::Pending;
            }
            if paused_until.is_some() {
                ready!(alarm.poll(cx, server, paused_until));
                paused_until = None;
            }
            let accepted = ready!(accept(cx));
            if let (Err(error), false) = (&accepted, can_go_on(&accepted)) {
                telemetry::accept_failed(error);
                paused_until = Some(server.now().instant() + PAUSE);
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// These errors say nothing about the next connection.
fn can_go_on(accepted: &io::Result<()>) -> bool {
    use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
    matches!(
        accepted.as_ref().map_err(io::Error::kind),
        Ok(()) | Err(ConnectionAborted | ConnectionReset | Interrupted)
    )
}
