//! The two ends of a connection.

use std::any::Any;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use mcp_sansio::{Config, RequestHead};

/// Connections that the kernel holds for us. The standard library's 128 drops some of a burst.
const BACKLOG: i32 = 4096;

/// A TCP socket that listens, for an adapter's `serve`.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// Listens on 127.0.0.1, which only this machine can reach. Port 0 picks a free one.
    ///
    /// ```
    /// let listener = mcp_sansio_driver::api::Listener::localhost(0)?;
    /// assert_eq!(listener.address().ip().to_string(), "127.0.0.1");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn localhost(port: u16) -> io::Result<Self> {
        Self::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
    }

    /// Listens on any address. Require tokens before you let other machines in.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        };
        let socket = TcpListener::bind(address).map_err(named)?;
        socket2::SockRef::from(&socket).listen(BACKLOG)?;
        Self::from_std(socket)
    }

    /// Takes a socket that listens already, such as one from a service manager.
    pub fn from_std(socket: TcpListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of the endpoint on this listener.
    pub fn url(&self, config: &Config) -> String {
        format!("http://{}{}", self.address, config.path())
    }

    /// The socket, which does not block.
    pub fn into_std(self) -> TcpListener {
        self.socket
    }
}

/// What is known of the other end of a connection.
#[derive(Clone, Debug, Default)]
pub struct Peer {
    address: Option<SocketAddr>,
    extension: Option<Arc<dyn Any + Send + Sync>>,
}

impl Peer {
    /// A peer with no address, as on a Unix socket.
    pub const fn unknown() -> Self {
        Self { address: None, extension: None }
    }

    /// The peer that sent a request.
    pub fn of(head: &RequestHead) -> &Self {
        static UNKNOWN: Peer = Peer::unknown();
        head.context().unwrap_or(&UNKNOWN)
    }

    /// Attaches one value for handlers, such as a client certificate.
    #[must_use]
    pub fn with_extension(mut self, extension: impl Any + Send + Sync) -> Self {
        self.extension = Some(Arc::new(extension));
        self
    }

    /// The address. Behind a proxy it is the proxy's.
    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// What was attached, if it is a `T`.
    pub fn extension<T: Any>(&self) -> Option<&T> {
        self.extension.as_ref()?.downcast_ref()
    }
}

impl From<SocketAddr> for Peer {
    fn from(address: SocketAddr) -> Self {
        Self { address: Some(address), extension: None }
    }
}
