//! The other end of a connection.

use std::any::Any;
use std::net::SocketAddr;
use std::sync::Arc;

use mcp_sansio::RequestHead;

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
