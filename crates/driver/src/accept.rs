//! The accept loop that every adapter shares.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use crate::server::Server;
use crate::telemetry;
use crate::time::Alarm;

/// The pause after an error such as running out of file descriptors, which trying again at once
/// would only repeat.
const PAUSE: Duration = Duration::from_millis(100);
/// Connections accepted before other tasks get a turn.
const BURST: usize = 64;

/// Accepts connections until the server shuts down, and then waits until it has stopped.
///
/// `accept` takes one connection from a listener that it owns, makes a
/// [`Connection`](crate::adapter::Connection) of it, and spawns that. It is not polled while the
/// server is at its limit on connections. Its errors are logged, and it is tried again.
pub async fn accept_loop(
    server: &Server,
    mut accept: impl FnMut(&mut Context<'_>) -> Poll<io::Result<()>>,
) {
    let roster = &server.0.roster;
    let (mut alarm, mut paused_until) = (Alarm::default(), None);
    poll_fn(move |cx| {
        for _ in 0..BURST {
            let has_room =
                roster.poll_fewer_than(cx, server.config().limits().connections).is_ready();
            if roster.shutdown_since().is_some() {
                // Clients whose connections the kernel has taken would be reset when it closes.
                let room = server.config().limits().connections.saturating_sub(roster.len());
                (0..room).take_while(|_| matches!(accept(cx), Poll::Ready(Ok(())))).count();
                return Poll::Ready(());
            }
            if !has_room {
                return Poll::Pending;
            }
            if paused_until.is_some() {
                ready!(alarm.poll(cx, server, paused_until));
                paused_until = None;
            }
            match ready!(accept(cx)) {
                Ok(()) => {}
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::ConnectionAborted
                            | ErrorKind::ConnectionReset
                            | ErrorKind::Interrupted
                    ) => {}
                Err(error) => {
                    telemetry::accept_failed(&error);
                    paused_until = Some(server.now().instant() + PAUSE);
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    server.stopped().await;
}
