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

#![forbid(unsafe_code)]

mod commands;
mod link;

use std::fmt;

use mcp_sansio_driver::cluster::{Backend, Port};
use redis::io::tcp::TcpSettings;
use redis::{Client, IntoConnectionInfo};

use self::commands::Names;

/// One Valkey or Redis server, for `ServerBuilder::backend`.
///
/// It connects when the MCP server starts, and again by itself whenever the connection is lost.
#[derive(Clone)]
pub struct Valkey {
    client: Client,
    prefix: String,
}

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
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self { client: Client::open(info).map_err(error)?, prefix: "mcp-sansio".into() })
    }

    /// Sets what the names of keys and channels start with. The default is `mcp-sansio`.
    ///
    /// Servers that share a Valkey database, and are not replicas of each other, must differ in it.
    #[must_use]
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }
}

impl Backend for Valkey {
    fn start(self, port: Port) {
        let database = self.client.get_connection_info().redis_settings().db();
        link::start(self.client, Names { prefix: self.prefix, database }, port);
    }
}

/// Shows no password.
impl fmt::Debug for Valkey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Valkey")
            .field("address", &self.client.get_connection_info().addr().to_string())
            .field("prefix", &self.prefix)
            .finish()
    }
}
