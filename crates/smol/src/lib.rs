//! An MCP server (Streamable HTTP and stdio) on smol.
//!
//! Tasks go to an executor that you run, on as many threads as you like.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use mcp_sansio_smol::{Call, Config, Listener, Server, Tools, json, serve, text_result};
//!
//! let hello = json!({ "name": "hello", "inputSchema": { "type": "object" } });
//! let tools = Tools::new().tool(hello, |call: Call| async move {
//!     call.progress(1.0, Some(2.0), Some("thinking")).await?;
//!     Ok(text_result("Hello!"))
//! })?;
//! let server = Server::new(Config::builder("greeter", "1.0.0").build()?, tools)?;
//! let executor = Arc::new(smol::Executor::new());
//! smol::block_on(executor.run(serve(&executor, &server, Listener::localhost(8080)?)))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! | Feature | Default | Brings |
//! |---|---|---|
//! | `schemars` | off | Typed tools, resources and prompts, whose schemas come from their types |
//! | `validation` | on | The check of arguments and answers against the rules of their schemas |

#![forbid(unsafe_code)]

use std::io::{self, ErrorKind, Read};
use std::net::{Shutdown, TcpStream};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use mcp_sansio_driver::adapter::{
    self, AsyncRead, AsyncWrite, Connection, Gate, Runtime, Task, Timer, accept_loop,
};
pub use mcp_sansio_driver::api::*;
use smol::{Async, Executor};

/// Serves `listener` until the server has [shut down](Server::shutdown).
pub async fn serve(
    executor: &Arc<Executor<'static>>,
    server: &Server,
    listener: Listener,
) -> io::Result<()> {
    start(executor, server);
    let gate = Gate::new(&listener)?;
    let listener = Async::new_nonblocking(listener.into_std())?;
    let accept = move |cx: &mut Context<'_>| loop {
        let (stream, address) = match listener.get_ref().accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                ready!(listener.poll_readable(cx))?;
                continue;
            }
            accepted => accepted?,
        };
        // Without this, a small event waits for the last one to be acknowledged. It fails on
        // macOS for a connection that was reset, which its first read then shows.
        let _ = stream.set_nodelay(true);
        let socket = Socket { stream: Async::new(stream)?, is_dry: false };
        executor.spawn(serve_connection(executor, server, socket, address.into())).detach();
        return Poll::Ready(Ok(()));
    };
    accept_loop(server, gate, accept).await;
    Ok(())
}

/// Serves a connection that you accepted, such as a TLS stream or a Unix socket, until it closes.
pub fn serve_connection<S>(
    executor: &Arc<Executor<'static>>,
    server: &Server,
    stream: S,
    peer: Peer,
) -> impl Future<Output = ()> + use<S>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    start(executor, server);
    Connection::new(server, stream, peer)
}

/// Serves standard input and output, for a client that has started this program.
///
/// It returns at the end of input, when the output is closed, or at a [shutdown](Server::shutdown).
/// It keeps the two for itself: what the process and its children print goes to standard error, and
/// their input is empty.
pub async fn serve_stdio(executor: &Arc<Executor<'static>>, server: &Server) -> io::Result<()> {
    start(executor, server);
    adapter::serve_stdio(server).await
}

/// The same on a reader and a writer of yours, such as a Unix socket, for a client whose calls are
/// all `principal`'s.
pub async fn serve_lines(
    executor: &Arc<Executor<'static>>,
    server: &Server,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    principal: Option<Principal>,
) -> io::Result<()> {
    start(executor, server);
    adapter::serve_lines(server, reader, writer, principal).await
}

/// Starts `server`'s timer and backend on `executor`. The other functions do this too.
///
/// With an accept loop of your own, call it first, so that a replica joins before its first request.
pub fn start(executor: &Arc<Executor<'static>>, server: &Server) {
    adapter::start(server, || Smol(Arc::downgrade(executor)));
}

/// The executor's tasks hold the server, so the server must not hold the executor.
struct Smol(Weak<Executor<'static>>);

impl Runtime for Smol {
    fn spawn(&self, task: Task) {
        if let Some(executor) = self.0.upgrade() {
            executor.spawn(task).detach();
        }
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        smol::unblock(work).detach();
    }

    fn timer(&self) -> Box<dyn Timer> {
        Box::new(SmolTimer { timer: smol::Timer::never(), deadline: None, pause: None })
    }
}

struct SmolTimer {
    timer: smol::Timer,
    deadline: Option<Instant>,
    /// The last yield that went through the reactor, and when.
    pause: Option<Box<(smol::Timer, Instant)>>,
}

impl Timer for SmolTimer {
    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        if self.deadline.replace(deadline) != Some(deadline) {
            self.timer.set_at(deadline);
        }
        ready!(Pin::new(&mut self.timer).poll(cx));
        self.deadline = None;
        Poll::Ready(())
    }

    /// A task that only wakes itself can have 200 turns before smol looks at its sockets. Only the
    /// reactor fires a timer, so a task that waits for one lets it look.
    fn yield_now(&mut self, cx: &mut Context<'_>) {
        const PAUSE: Duration = Duration::from_micros(20);
        const BETWEEN_PAUSES: Duration = Duration::from_millis(1);

        if self.pause.as_ref().is_none_or(|pause| pause.1.elapsed() >= BETWEEN_PAUSES) {
            let pause = self.pause.insert(Box::new((smol::Timer::after(PAUSE), Instant::now())));
            if Pin::new(&mut pause.0).poll(cx).is_pending() {
                return;
            }
        }
        cx.waker().wake_by_ref();
    }
}

/// A TCP stream that spares the read which would only find it empty, and that can half-close.
struct Socket {
    stream: Async<TcpStream>,
    is_dry: bool,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            if self.is_dry {
                ready!(self.stream.poll_readable(cx))?;
            }
            let read = self.stream.get_ref().read(buffer);
            self.is_dry = !matches!(read, Ok(count) if count == buffer.len());
            if !matches!(&read, Err(error) if error.kind() == ErrorKind::WouldBlock) {
                return Poll::Ready(read);
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.stream.get_ref().shutdown(Shutdown::Write))
    }
}
