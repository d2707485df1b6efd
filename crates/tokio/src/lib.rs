//! An MCP server (Streamable HTTP and stdio) on tokio.
//!
//! ```no_run
//! use mcp_sansio_tokio::{Call, Config, Listener, Server, Tools, json, serve, text_result};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let hello = json!({ "name": "hello", "inputSchema": { "type": "object" } });
//!     let tools = Tools::new().tool(hello, |call: Call| async move {
//!         call.progress(1.0, Some(2.0), Some("thinking")).await?;
//!         Ok(text_result("Hello!"))
//!     })?;
//!     let server = Server::new(Config::builder("greeter", "1.0.0").build()?, tools)?;
//!     Ok(serve(&server, Listener::localhost(8080)?).await?)
//! }
//! ```
//!
//! # Features
//!
//! | Feature | Default | Brings |
//! |---|---|---|
//! | `schemars` | off | Typed tools, resources and prompts, whose schemas come from their types |
//! | `validation` | on | The check of arguments and answers against the rules of their schemas |

#![forbid(unsafe_code)]

mod acceptor;

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use mcp_sansio_driver::adapter::{self, Connection, Gate, Runtime, Task, Timer, accept_loop};
pub use mcp_sansio_driver::api::*;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::runtime::Handle;
use tokio::time::Sleep;

pub use self::acceptor::Acceptor;

/// Serves `listener` until the server has [shut down](Server::shutdown).
pub async fn serve(server: &Server, listener: Listener) -> io::Result<()> {
    start(server);
    let (gate, acceptor) = (Gate::new(&listener)?, Acceptor::new(listener)?);
    let accept = move |cx: &mut Context<'_>| {
        let (stream, address) = ready!(acceptor.poll_accept(cx))?;
        tokio::spawn(serve_connection(server, stream, address.into()));
        Poll::Ready(Ok(()))
    };
    accept_loop(server, gate, accept).await;
    Ok(())
}

/// Serves a connection that you accepted, such as a TLS stream or a Unix socket, until it closes.
///
/// # Panics
///
/// Outside a tokio runtime.
pub fn serve_connection<S>(
    server: &Server,
    stream: S,
    peer: Peer,
) -> impl Future<Output = ()> + use<S>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    start(server);
    Connection::new(server, Stream(stream), peer)
}

/// Serves standard input and output, for a client that has started this program.
///
/// It returns at the end of input, when the output is closed, or at a [shutdown](Server::shutdown).
/// It keeps the two for itself: what the process and its children print goes to standard error, and
/// their input is empty.
pub async fn serve_stdio(server: &Server) -> io::Result<()> {
    start(server);
    adapter::serve_stdio(server).await
}

/// The same on a reader and a writer of yours, such as a Unix socket, for a client whose calls are
/// all `principal`'s.
pub async fn serve_lines(
    server: &Server,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    principal: Option<Principal>,
) -> io::Result<()> {
    start(server);
    adapter::serve_lines(server, Stream(reader), Stream(writer), principal).await
}

/// Starts `server`'s timer and backend on the current runtime. The other functions do this too.
///
/// With an accept loop of your own, call it first, so that a replica joins before its first request.
///
/// # Panics
///
/// Outside a tokio runtime.
pub fn start(server: &Server) {
    adapter::start(server, || Tokio { handle: Handle::current(), stack_bytes: 0 });
}

struct Tokio {
    handle: Handle,
    /// What another HTTP stack holds for each connection.
    stack_bytes: usize,
}

impl Runtime for Tokio {
    fn spawn(&self, task: Task) {
        self.handle.spawn(task);
    }

    /// A runtime that is dropped waits for its own blocking threads without limit. A handler that
    /// is stuck on one of those would keep the process alive.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        let runtime = self.handle.clone();
        let inside_runtime = move || {
            let _inside = runtime.enter();
            work();
        };
        ::blocking::unblock(inside_runtime).detach();
    }

    fn connection_bytes(&self) -> usize {
        adapter::CONNECTION_BYTES + self.stack_bytes
    }

    fn timer(&self) -> Box<dyn Timer> {
        let _inside = self.handle.enter();
        Box::new(TokioTimer(Box::pin(tokio::time::sleep_until(Instant::now().into()))))
    }
}

struct TokioTimer(Pin<Box<Sleep>>);

impl Timer for TokioTimer {
    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        if self.0.deadline() != deadline.into() {
            self.0.as_mut().reset(deadline.into());
        }
        self.0.as_mut().poll(cx)
    }

    /// A task that only wakes itself can have 61 turns before tokio looks at its sockets.
    fn yield_now(&mut self, cx: &mut Context<'_>) {
        if pin!(tokio::task::yield_now()).poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }
}

/// A tokio stream with the I/O traits that the driver uses.
struct Stream<S>(S);

impl<S: AsyncRead + Unpin> adapter::AsyncRead for Stream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut buffer = ReadBuf::new(buffer);
        Pin::new(&mut self.0).poll_read(cx, &mut buffer).map_ok(|()| buffer.filled().len())
    }
}

impl<S: AsyncWrite + Unpin> adapter::AsyncWrite for Stream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
