//! A small MCP server. `tools.rs` is the part to read first.

use std::process::ExitCode;

use mcp_sansio_demo::{exit, run, tools};
use mcp_sansio_tokio::{Config, Tools, json};

fn main() -> ExitCode {
    let config =
        Config::builder("mcp-sansio-demo", env!("CARGO_PKG_VERSION")).capabilities(json!({
            "tools": { "listChanged": true },
            "resources": { "subscribe": true },
        }));
    exit(
        tools::add_to(Tools::new())
            .map_err(Into::into)
            .and_then(|tools| run(config, tools.otherwise(tools::no_resources))),
    )
}
