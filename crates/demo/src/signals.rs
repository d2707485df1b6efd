//! Stops the server on SIGTERM or Ctrl-C. SIGHUP is left as it was, so `nohup` works.

use std::time::Duration;
use std::{io, process, thread};

use mcp_sansio_tokio::Server;
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{ctrl_break, ctrl_c};

/// Readiness fails first, so that a load balancer has `drain` to send clients elsewhere. A second
/// signal ends the process at once.
///
/// It has a thread of its own, since the server may be on any runtime.
pub(crate) fn stop_on_signal(server: Server, drain: Duration) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _entered = runtime.enter();
    #[cfg(unix)]
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (ctrl_c()?, ctrl_break()?);
    let mut next = async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    thread::spawn(move || {
        runtime.block_on(async {
            next().await;
            tracing::info!("shutting down");
            server.set_ready(false);
            if tokio::time::timeout(drain, next()).await.is_err() {
                server.shutdown();
                next().await;
            }
        });
        process::exit(1)
    });
    Ok(())
}
