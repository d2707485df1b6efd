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

use mcp_sansio_driver::api::{Config, ConfigBuilder, Error, Handshake, LogLevel};
use rmcp::model::Extensions;
use rmcp::{ErrorData, ServerHandler};

pub use self::bridge::Bridge;
use self::conversation::Refusal;

/// Settings with the name, capabilities, instructions and revisions of `handler`.
///
/// As on rmcp's own server, handshake-era clients get sessions and hear debug logs until they set a
/// level, and the handler's `initialize` and `set_level` are called.
pub fn config(handler: &impl ServerHandler) -> ConfigBuilder {
    let (info, versions) = (handler.get_info(), handler.supported_protocol_versions());
    let config = Config::builder(&info.server_info.name, &info.server_info.version)
        .server_info(convert::json(&info.server_info))
        .capabilities(convert::json(&info.capabilities))
        .revisions(|revision| versions.iter().any(|it| it.as_str() == revision.as_str()))
        .handshake(Handshake::Sessions)
        .offer_setup(true)
        .log_level(LogLevel::Debug);
    info.instructions.into_iter().fold(config, ConfigBuilder::instructions)
}

/// Lets a handler fail with one of our errors, and so cause a 401, a 403 or a 429.
///
/// Return what this gives. On another transport that is a plain JSON-RPC error.
///
/// ```
/// # use mcp_sansio_tokio::Error;
/// # use rmcp::{ErrorData, RoleServer, service::RequestContext};
/// fn delete(context: RequestContext<RoleServer>) -> Result<String, ErrorData> {
///     Err(mcp_sansio_rmcp::refuse(&context.extensions, Error::insufficient_scope("notes:write")))
/// }
/// ```
pub fn refuse(extensions: &Extensions, error: Error) -> ErrorData {
    let theirs = convert::their_error(&error);
    if let Some(refusal) = extensions.get::<Refusal>() {
        *lock(&refusal.0) = Some(error);
    }
    theirs
}

/// The handler's code never runs under these locks, so a panic leaves their data whole.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
