//! The manual's server on stdio, with a blocking tool that never returns.
//!
//! It still exits at the end of its input, though `tokio::main` waits for tokio's own threads.

use mcp_sansio_tokio::{BlockingCall, Config, Server, Tool, ToolFailure, Tools, serve_stdio};

fn stuck(call: BlockingCall) -> Result<(), ToolFailure> {
    // A blocking tool can still reach the runtime.
    tokio::runtime::Handle::current().block_on(tokio::task::yield_now());
    call.progress(1.0, None, None)?;
    loop {
        std::thread::park();
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tools = Tools::new().typed(Tool::new("stuck", "Never returns."), stuck)?;
    let server = Server::new(Config::builder("stuck", "1.0.0").build()?, tools)?;
    Ok(serve_stdio(&server).await?)
}
