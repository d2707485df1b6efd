//! What runs in the background: the shared transport's timer, a replica's heartbeat, and the backend.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::thread;
use std::time::Duration;

use super::place::Place;
use super::server::{Server, WeakServer};
use super::telemetry;
use crate::env::{Alarm, Machine, Runtime, lock};

/// How often a replica's own thread looks for deadlines that the timer task has missed.
const PULSE: Duration = Duration::from_millis(250);

/// Gives `server` the runtime that it spawns on, and starts its timer and its backend there.
///
/// It first lowers `memory_bytes` and `connections` to what the process may have.
/// An adapter calls this before it serves anything. Only the first call counts.
pub fn start<R: Runtime>(server: &Server, runtime: impl FnOnce() -> R) {
    // Any other caller waits for this, so no connection sees the limits from before.
    let prepare = || {
        let runtime = runtime();
        if !server.env().is_simulated {
            fit_limits(server, runtime.connection_bytes());
        }
        runtime
    };
    if !server.env().start(prepare) {
        return;
    }
    let wants_outcomes = server.wants_outcomes();
    server.command(|shared, _| shared.report_outcomes(wants_outcomes));
    let weak = server.downgrade();
    let mut alarm = Alarm::default();
    server.env().runtime().spawn(Box::pin(poll_fn(move |cx| match weak.upgrade() {
        Some(server) => keep_time(&server, cx, &mut alarm),
        None => Poll::Ready(()),
    })));
    let backend = lock(&server.0.backend).take();
    if let Some(start) = backend {
        start(server);
        if !server.env().is_simulated {
            start_heartbeat(server);
        }
    }
}

fn fit_limits(server: &Server, connection_bytes: usize) {
    let (machine, mut limits) = (Machine::read(), server.config().limits().clone());
    machine.fit(&mut limits, connection_bytes, server.0.is_replica);
    if limits != *server.config().limits() {
        telemetry::limits_lowered(&limits, machine);
        let config = server.config().to_builder().limits(|it| *it = limits).build();
        let config = server.0.fitted.get_or_init(|| config.expect("fitted limits stay valid"));
        server.0.common.lower_limits(config.clone());
    }
}

/// The other replicas would take this one for dead, and fail its tasks, if busy workers kept its
/// timer task waiting. So a thread of its own keeps the time too.
fn start_heartbeat(server: &Server) {
    let weak = server.downgrade();
    let thread = thread::Builder::new().name("mcp-heartbeat".into());
    if let Err(error) = thread.spawn(move || beat(&weak)) {
        telemetry::no_heartbeat_thread(&error);
    }
}

fn beat(weak: &WeakServer) {
    while let Some(server) = weak.upgrade() {
        server.command(|transport, now| {
            if transport.poll_timeout().is_some_and(|at| at <= now.instant()) {
                transport.handle_timeout(now);
            }
        });
        drop(server);
        thread::sleep(PULSE);
    }
}

fn keep_time(server: &Server, cx: &mut Context<'_>, alarm: &mut Alarm) -> Poll<()> {
    let shared = Place::shared(server);
    loop {
        let now = server.now();
        let deadline = shared.run(|state| {
            state.keep_time(now);
            state.set_timer(cx.waker())
        });
        ready!(alarm.poll(cx, server.env(), deadline));
    }
}
