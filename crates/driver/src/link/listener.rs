//! The socket that a server listens on.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use mcp_sansio::Config;
use socket2::{Domain, Socket, Type};

/// Connections that the kernel holds for us. The standard library's 128 drops some of a burst.
const BACKLOG: i32 = 4096;
/// Bytes that the kernel takes for a client that does not read. Left alone it takes megabytes,
/// which no limit of ours counts, and a container's does.
#[cfg(target_os = "linux")]
const UNSENT: u32 = 128 * 1024;

/// A TCP socket that listens, for an adapter's `serve`.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    /// Whether we bound it. Any other socket may be shared with a process that outlives us.
    is_own: bool,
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
        let socket =
            Socket::new(Domain::for_address(address), Type::STREAM, None).map_err(named)?;
        // A restart need not wait for the last connections to time out. Windows allows that anyway,
        // and there this option would let another process take the port.
        socket.set_reuse_address(cfg!(not(windows)))?;
        // Accepted sockets inherit this limit.
        #[cfg(target_os = "linux")]
        socket.set_tcp_notsent_lowat(UNSENT)?;
        socket.bind(&address.into()).map_err(named)?;
        // Windows keeps the backlog of the first `listen`, so the standard library must not make one.
        socket.listen(BACKLOG).map_err(named)?;
        Ok(Self { is_own: true, ..Self::from_std(socket.into())? })
    }

    /// Takes a socket that listens already, such as one from a service manager.
    pub fn from_std(socket: TcpListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket, is_own: false })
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

    pub(crate) fn own_socket(&self) -> Option<&TcpListener> {
        self.is_own.then_some(&self.socket)
    }
}
