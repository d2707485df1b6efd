//! Joins the replicas of an mcp-sansio server through Valkey or Redis.
//!
//! Changes, answers to questions and sessions then work from any replica, with no sticky routing.
//! It runs on two threads of its own, and so works with every adapter.
//!
//! ```no_run
//! # use mcp_sansio_driver::api::{Config, Server, Tools};
//! use mcp_sansio_valkey::Valkey;
//!
//! let config = Config::builder("weather", "1.0.0").build()?;
//! let valkey = Valkey::new("redis://127.0.0.1:6379")?.prefix("weather");
//! let server = Server::builder(config, Tools::new()).backend(valkey).build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! `tls`, which is on by default, brings `rediss://` URLs. It checks the server against the system's
//! root certificates.

#![forbid(unsafe_code)]

mod commands;
mod credentials;
mod link;
mod survey;
mod trouble;

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::{fmt, io};

use mcp_sansio_driver::cluster::{Backend, Port};
use redis::io::tcp::TcpSettings;
use redis::{Client, ConnectionInfo, IntoConnectionInfo, ProtocolVersion};

use self::commands::Names;
pub use self::credentials::Credentials;
use self::trouble::Trouble;

/// One Valkey or Redis server, for `ServerBuilder::backend`.
///
/// It connects when the MCP server starts, and again by itself whenever the connection is lost.
///
/// A cluster is refused, and an eviction policy is warned of. Each gets one line in the log.
#[derive(Clone)]
pub struct Valkey {
    info: ConnectionInfo,
    prefix: String,
    credentials: Arc<dyn Fn() -> io::Result<Credentials> + Send + Sync>,
}

// Nothing in it changes.
impl UnwindSafe for Valkey {}
impl RefUnwindSafe for Valkey {}

/// A URL that does not name a Valkey server. The message does not repeat it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the Valkey URL must look like redis://user:password@host:6379/0 or rediss://..: {0}")]
pub struct UrlError(String);

impl Valkey {
    /// Takes a `redis://`, `valkey://` or `unix://` URL, or `rediss://` or `valkeys://` for TLS.
    ///
    /// For TLS, `ring` becomes the process's rustls provider unless there is one. `SSL_CERT_FILE`
    /// can name a private authority.
    pub fn new(url: &str) -> Result<Self, UrlError> {
        let error = |error: redis::RedisError| UrlError(error.to_string());
        let info = url.trim().into_connection_info().map_err(error)?;
        #[cfg(feature = "tls")]
        if let redis::ConnectionAddr::TcpTls { .. } = info.addr() {
            // The other provider takes minutes of C to build. An application can install it first.
            #[allow(deprecated)]
            drop(rustls::crypto::ring::default_provider().install_default());
        }
        // Each command then has exactly one reply, and nothing else arrives between them.
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP2);
        let info = info.set_redis_settings(settings);
        Ok(Self {
            info: info.set_tcp_settings(TcpSettings::default().set_nodelay(true)),
            prefix: "mcp-sansio".into(),
            credentials: Arc::new(|| Ok(Credentials::new())),
        })
    }

    /// Sets what the names of keys and channels start with. The default is `mcp-sansio`.
    ///
    /// Servers with different identities stay apart under one prefix, though each is sent the others'
    /// broadcasts. Two deployments of one server, such as staging and production, must differ in it.
    #[must_use]
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Has `supply` give the credentials each time that it connects, so that they can rotate.
    ///
    /// It runs on the backend's own thread, where it may block. If it fails, that is logged, and it
    /// is called again after 200 ms.
    ///
    /// ```
    /// use std::fs;
    ///
    /// use mcp_sansio_valkey::{Credentials, Valkey};
    ///
    /// let valkey = Valkey::new("redis://weather@127.0.0.1:6379")?.credentials(|| {
    ///     Ok(Credentials::new().password(fs::read_to_string("/run/secrets/valkey")?.trim()))
    /// });
    /// # Ok::<(), mcp_sansio_valkey::UrlError>(())
    /// ```
    #[must_use]
    pub fn credentials(
        mut self,
        supply: impl Fn() -> io::Result<Credentials> + Send + Sync + 'static,
    ) -> Self {
        self.credentials = Arc::new(supply);
        self
    }

    fn client(&self) -> Result<Client, Trouble> {
        let credentials = (self.credentials)().map_err(Trouble::Credentials)?;
        Ok(credentials.client(self.info.clone())?)
    }
}

impl Backend for Valkey {
    fn start(self, port: Port) {
        let names =
            Names { prefix: self.prefix.clone(), database: self.info.redis_settings().db() };
        link::start(self, names, port);
    }
}

/// Shows no password.
impl fmt::Debug for Valkey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Valkey")
            .field("address", &self.info.addr().to_string())
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}
