//! What the testkit's simulator needs from a server, and no application does. It is not stable.

use std::time::{Instant, SystemTime};

use mcp_sansio::{Config, Seed};

use super::builder::ServerBuilder;
pub use super::faults::take_fault;
use super::server::Server;

/// Replaces the system's entropy and clocks.
pub fn with_environment(
    mut builder: ServerBuilder,
    seed: Seed,
    read_clocks: impl Fn() -> (Instant, SystemTime) + Send + Sync + 'static,
) -> ServerBuilder {
    builder.environment = Some((seed, Box::new(read_clocks)));
    builder
}

/// The settings of a server that has yet to be built.
pub fn config(builder: &ServerBuilder) -> &Config {
    &builder.config
}

/// Counts all that the shared transport holds from scratch, and panics if a running count differs.
pub fn audit(server: &Server) {
    server.0.common.audit();
}
