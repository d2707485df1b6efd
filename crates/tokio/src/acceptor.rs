//! Takes connections from a listener.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::task::{Context, Poll, ready};

use mcp_sansio_driver::adapter;
use mcp_sansio_driver::api::{Listener, Server};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;

use crate::Tokio;

/// A [`Listener`] on tokio, for an adapter that serves the connections in another way.
#[derive(Debug)]
pub struct Acceptor {
    listener: TcpListener,
    /// The same socket, which can be asked without the runtime.
    socket: std::net::TcpListener,
}

impl Acceptor {
    /// Does what [`start`](crate::start) does, for an HTTP stack that holds `stack_bytes` for each
    /// connection. The server's limits are fitted to the machine with that in mind.
    pub fn start(server: &Server, stack_bytes: usize) {
        adapter::start(server, || Tokio { handle: Handle::current(), stack_bytes });
    }

    /// Registers `listener` with the current runtime.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn new(listener: Listener) -> io::Result<Self> {
        let socket = listener.into_std();
        Ok(Self { listener: TcpListener::from_std(socket.try_clone()?)?, socket })
    }

    /// The next connection, with `TCP_NODELAY` set. It is pending only if the kernel has none.
    pub fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        let (stream, address) = match self.listener.poll_accept(cx) {
            Poll::Ready(accepted) => accepted?,
            Poll::Pending => ready!(self.accept_unseen())?,
        };
        // Without this, a small event waits for the last one to be acknowledged. It fails on
        // macOS for a connection that was reset, which its first read then shows.
        let _ = stream.set_nodelay(true);
        Poll::Ready(Ok((stream, address)))
    }

    /// tokio knows only of the connections that came before its last look, and a shutdown needs all.
    fn accept_unseen(&self) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        let (stream, address) = match self.socket.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Poll::Pending,
            accepted => accepted?,
        };
        stream.set_nonblocking(true)?;
        Poll::Ready(Ok((TcpStream::from_std(stream)?, address)))
    }
}
