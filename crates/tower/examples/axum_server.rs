//! An MCP endpoint beside other routes of an axum application, with a graceful shutdown on Ctrl-C.
//!
//! `cargo run -p mcp-sansio-tower --example axum_server [PORT]` prints the endpoint's URL. Its one
//! tool, `whoami`, returns the client's address.

use std::net::SocketAddr;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::routing::get;
use axum::serve::ListenerExt;
use mcp_sansio_tower::{Call, Config, Endpoint, Listener, Server, Tools, json, text_result};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let whoami = json!({ "name": "whoami", "inputSchema": { "type": "object" } });
    let tools = Tools::new().tool(whoami, |call: Call| async move {
        let address = call.peer().address().map(|address| address.to_string());
        Ok(text_result(address.as_deref().unwrap_or("unknown")))
    })?;
    let server = Server::new(Config::builder("axum-example", "1.0.0").build()?, tools)?;

    let endpoint =
        Endpoint::new(&server).peer_address(|it| Some(it.get::<ConnectInfo<SocketAddr>>()?.0));
    let app = Router::new()
        .route("/", get("The MCP endpoint is /mcp.\n"))
        .route_service("/mcp", endpoint)
        .into_make_service_with_connect_info::<SocketAddr>();

    let port = std::env::args().nth(1).map_or(Ok(8080), |port| port.parse())?;
    let listener = Listener::localhost(port)?;
    println!("{}", listener.url(server.config()));
    // Without this, a small event waits for the last one to be acknowledged.
    let listener =
        TcpListener::from_std(listener.into_std())?.tap_io(|stream| drop(stream.set_nodelay(true)));

    let watched = server.clone();
    let serving = axum::serve(listener, app)
        .with_graceful_shutdown(async move { watched.shutting_down().await });
    let serving = tokio::spawn(serving.into_future());

    tokio::signal::ctrl_c().await?;
    // axum waits for every response to end, and only the server can end a subscription.
    server.shutdown();
    server.stopped().await;
    // The last responses are on their way. A client that has stalled is not waited for.
    let _ = tokio::time::timeout(server.config().limits().linger_time, serving).await;
    Ok(())
}
