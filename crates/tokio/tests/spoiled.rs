//! The contract notices when this adapter is spoiled, and names what broke.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use mcp_sansio_driver::adapter::{Gate, Runtime, Task, Timer, accept_loop, start};
use mcp_sansio_testkit::contract::{Contract, Failure};
use mcp_sansio_tokio::{Listener, Server, serve, serve_connection};
use tokio::io::{AsyncRead, ReadBuf, join};
use tokio::net::TcpListener;
use tokio::runtime::Handle;

/// A check that needs neither a timer nor a disconnect, and so still holds.
const UNHARMED: &str = "a_notification_gets_202_or_400";

#[test]
fn an_adapter_that_misses_disconnects_fails() {
    #[tokio::main(flavor = "current_thread")]
    async fn deaf(server: Server, listener: Listener) -> io::Result<()> {
        let listener = TcpListener::from_std(listener.into_std())?;
        mcp_sansio_tokio::start(&server);
        accept_loop(&server, Gate::none(), |cx| {
            let (stream, address) = ready!(listener.poll_accept(cx))?;
            let (reader, writer) = stream.into_split();
            tokio::spawn(serve_connection(&server, join(Deaf(reader), writer), address.into()));
            Poll::Ready(Ok(()))
        })
        .await;
        Ok(())
    }
    assert_fails(
        Contract::new(deaf),
        &[
            "a_disconnect_cancels_a_stream",
            "a_disconnect_cancels_before_the_head",
            "a_disconnect_reaches_a_blocking_handler",
            "a_listener_drains_the_queue_and_is_freed",
        ],
    );
}

#[test]
fn an_adapter_that_never_fires_timers_fails() {
    #[tokio::main(flavor = "current_thread")]
    async fn timeless(server: Server, listener: Listener) -> io::Result<()> {
        start(&server, || Timeless(Handle::current()));
        serve(&server, listener).await
    }
    assert_fails(
        Contract::new(timeless),
        &[
            "a_handler_can_sleep",
            "a_quiet_call_gets_keep_alives",
            "a_silent_socket_is_dropped",
            "an_idle_session_expires",
        ],
    );
}

#[test]
fn an_adapter_that_works_only_on_its_own_thread_fails() {
    #[tokio::main(flavor = "current_thread")]
    async fn local(server: Server, listener: Listener) -> io::Result<()> {
        start(&server, || Local);
        serve(&server, listener).await
    }
    assert_fails(
        Contract::new(local),
        &[
            "a_task_is_spawned_from_another_thread",
            "a_task_is_woken_from_another_thread",
            "a_timer_is_set_from_another_thread",
        ],
    );
}

#[test]
fn a_check_can_be_skipped_by_name() {
    let contract = Contract::new(|_, _| Ok(())).only(&["a_handler_can_sleep", UNHARMED]);
    assert_eq!(
        Vec::from_iter(contract.skip(UNHARMED, "to show how").checks()),
        ["a_handler_can_sleep"]
    );
}

#[test]
#[should_panic = "1 of 1 checks failed:\na_handler_can_sleep: "]
fn a_failed_run_names_the_check() {
    Contract::new(|_, _| Ok(())).only(&["a_handler_can_sleep"]).run();
}

fn assert_fails(contract: Contract, expected: &[&str]) {
    let contract = contract.only(&[expected, &[UNHARMED]].concat());
    let failures = contract.patience(Duration::from_secs(4)).failures();
    assert_eq!(Vec::from_iter(failures.iter().map(Failure::check)), expected, "{failures:#?}");
    assert!(failures.iter().all(|it| it.message().starts_with("gave up waiting")), "{failures:#?}");
}

/// A reader that takes the end of its input for a pause.
struct Deaf<R>(R);

impl<R: AsyncRead + Unpin> AsyncRead for Deaf<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match ready!(Pin::new(&mut self.0).poll_read(cx, buffer)) {
            Ok(()) if !buffer.filled().is_empty() => Poll::Ready(Ok(())),
            _ => Poll::Pending,
        }
    }
}

struct Timeless(Handle);

impl Runtime for Timeless {
    fn spawn(&self, task: Task) {
        self.0.spawn(task);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.0.spawn_blocking(work);
    }

    fn timer(&self) -> Box<dyn Timer> {
        Box::new(Never)
    }
}

/// It finds its runtime through the thread.
struct Local;

impl Runtime for Local {
    fn spawn(&self, task: Task) {
        drop(Handle::try_current().map(|runtime| runtime.spawn(task)));
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        drop(Handle::try_current().map(|runtime| runtime.spawn_blocking(work)));
    }

    fn timer(&self) -> Box<dyn Timer> {
        match Handle::try_current() {
            Ok(_) => Box::new(Busy),
            Err(_) => Box::new(Never),
        }
    }
}

struct Busy;

impl Timer for Busy {
    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        cx.waker().wake_by_ref();
        if Instant::now() < deadline { Poll::Pending } else { Poll::Ready(()) }
    }
}

struct Never;

impl Timer for Never {
    fn poll_until(&mut self, _: &mut Context<'_>, _: Instant) -> Poll<()> {
        Poll::Pending
    }
}
