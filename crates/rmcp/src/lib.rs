//! Serves an [`rmcp::ServerHandler`], unchanged, on the mcp-sansio transport.
//!
//! ```no_run
//! use mcp_sansio_rmcp::Bridge;
//! use mcp_sansio_tokio::{Listener, Server, serve};
//! use rmcp::{ServerHandler, tool, tool_handler, tool_router};
//!
//! struct Greeter;
//!
//! #[tool_router]
//! impl Greeter {
//!     #[tool(description = "Says hello")]
//!     fn hello(&self) -> String {
//!         "Hello!".into()
//!     }
//! }
//!
//! #[tool_handler]
//! impl ServerHandler for Greeter {}
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let config = mcp_sansio_rmcp::config(&Greeter).build()?;
//!     let server = Server::new(config, Bridge::new(|| Ok(Greeter)))?;
//!     Ok(serve(&server, Listener::localhost(8080)?).await?)
//! }
//! ```

#![forbid(unsafe_code)]

mod bridge;
mod conversation;
mod convert;
mod outlet;
mod service;

use mcp_sansio_driver::api::{Config, ConfigBuilder, Handshake};
use rmcp::ServerHandler;
use rmcp::model::ProtocolVersion;

pub use self::bridge::Bridge;

/// Settings with the name, capabilities and instructions of `handler`'s `get_info`.
///
/// Handshake-era clients get sessions, as they do from rmcp's own server, unless the handler
/// supports no revision of that era.
pub fn config(handler: &impl ServerHandler) -> ConfigBuilder {
    let info = handler.get_info();
    let has_handshake =
        handler.supported_protocol_versions().iter().any(ProtocolVersion::has_initialize);
    let config = Config::builder(&info.server_info.name, &info.server_info.version)
        .server_info(convert::json(&info.server_info))
        .capabilities(convert::json(&info.capabilities))
        .handshake(if has_handshake { Handshake::Sessions } else { Handshake::Refuse });
    info.instructions.into_iter().fold(config, ConfigBuilder::instructions)
}

/// The handler's code never runs under these locks, so a panic leaves their data whole.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
