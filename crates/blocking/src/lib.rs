//! An MCP server (Streamable HTTP and stdio) on threads, with no async runtime.
//!
//! The thread that calls [`serve`] watches the sockets, and a few more threads serve those that are
//! ready. A [`blocking`] handler runs on a thread of its own, so its connection still sends
//! keep-alives and notices a disconnect. One more thread keeps the timers.
//!
//! Linux's default `vm.max_map_count` has room for about 15,000 threads. Past that, a handler waits
//! for one.
//!
//! ```no_run
//! use mcp_sansio_blocking::{Config, Listener, Server, Tools, blocking, json, serve, text_result};
//!
//! let hello = json!({ "name": "hello", "inputSchema": { "type": "object" } });
//! let tools = Tools::new().tool(hello, blocking(|call| {
//!     call.progress(1.0, Some(2.0), Some("thinking"))?;
//!     Ok(text_result("Hello!"))
//! }))?;
//! let server = Server::new(Config::builder("greeter", "1.0.0").build()?, tools)?;
//! serve(&server, Listener::localhost(8080)?)?;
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

mod pool;
mod reactor;
mod socket;
mod threads;
mod timer;

use std::io::{self, Read, Write};
use std::task::{Context, Poll, ready};
use std::thread;

use async_task::Runnable;
use mcp_sansio_driver::adapter::{self, Connection, Gate, Runtime, Task, Timer, accept_loop};
pub use mcp_sansio_driver::api::*;

use self::pool::Pool;
use self::reactor::Reactor;
pub use self::socket::Socket;
use self::socket::{Stream, when_ready};
use self::timer::Timers;

/// Serves `listener` until the server has [shut down](Server::shutdown).
pub fn serve(server: &Server, listener: Listener) -> io::Result<()> {
    start(server);
    let gate = Gate::new(&listener)?;
    let mut listener = mio::net::TcpListener::from_std(listener.into_std());
    let reactor = Reactor::new(&mut listener)?;
    let sockets = reactor.sockets()?;
    let accept = move |_: &mut Context<'_>| {
        let (mut stream, address) = ready!(when_ready(listener.accept()))?;
        // Without this, a small event waits for the last one to be acknowledged. It fails on
        // macOS for a connection that was reset, which its first read then shows.
        let _ = stream.set_nodelay(true);
        let watch = sockets.watch(&mut stream)?;
        let socket = Socket::tcp(stream);
        let stream = Stream::new(socket.clone(), socket);
        server.spawn(watch.wakes(Box::pin(Connection::new(server, stream, address.into()))));
        Poll::Ready(Ok(()))
    };
    reactor.run(accept_loop(server, gate, accept))
}

/// Serves a connection that you accepted, on this thread, until it closes.
///
/// `layer` puts something such as TLS on top of the socket; pass `|socket| socket` for nothing.
/// The socket no longer blocks, and the layer must pass `WouldBlock` on, as rustls does.
pub fn serve_connection<S: Read + Write + Unpin>(
    server: &Server,
    socket: impl TryInto<Socket, Error = io::Error>,
    peer: Peer,
    layer: impl FnOnce(Socket) -> S,
) -> io::Result<()> {
    start(server);
    let mut socket: Socket = socket.try_into()?;
    let reactor = socket.reactor()?;
    reactor.run(Connection::new(server, Stream::new(layer(socket.clone()), socket), peer))
}

/// Serves standard input and output, for a client that has started this program.
///
/// It returns at the end of input, when the output is closed, or at a [shutdown](Server::shutdown).
/// It keeps the two for itself: what the process and its children print goes to standard error, and
/// their input is empty.
pub fn serve_stdio(server: &Server) -> io::Result<()> {
    start(server);
    wait(adapter::serve_stdio(server))
}

/// The same on a reader and a writer of yours, such as a Unix socket, for a client whose calls are
/// all `principal`'s.
///
/// Each gets a thread, which ends when its read or its write returns.
pub fn serve_lines(
    server: &Server,
    reader: impl Read + Send + 'static,
    writer: impl Write + Send + 'static,
    principal: Option<Principal>,
) -> io::Result<()> {
    start(server);
    wait(adapter::serve_blocking_lines(server, reader, writer, principal))
}

/// Starts `server`'s timer and backend on threads of their own. The other functions do this too.
///
/// With an accept loop of your own, call it first, so that a replica joins before its first request.
pub fn start(server: &Server) {
    adapter::start(server, Threads::start);
}

/// Blocks until a future of this API is ready, such as [`Server::stopped`].
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    adapter::block_on(future)
}

struct Threads {
    /// A task has one of these threads only while it is polled.
    for_tasks: Pool,
    for_blocking: Pool,
    timers: Timers,
}

impl Threads {
    fn start() -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let (for_tasks, for_blocking) = (Pool::new(cores), Pool::new(usize::MAX));
        let timers = Timers::default();
        for_blocking.run(Box::new(timers.work()));
        Self { for_tasks, for_blocking, timers }
    }
}

impl Runtime for Threads {
    fn spawn(&self, task: Task) {
        let pool = self.for_tasks.clone();
        let schedule = move |poll: Runnable| pool.run(Box::new(|| _ = poll.run()));
        let (first_poll, task) = async_task::spawn(task, schedule);
        task.detach();
        first_poll.schedule();
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.for_blocking.run(work);
    }

    fn timer(&self) -> Box<dyn Timer> {
        Box::new(self.timers.timer())
    }
}
