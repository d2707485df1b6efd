//! The adapter contract, with axum as the host.

use std::io;

use axum::serve::ListenerExt;
use mcp_sansio_testkit::contract::Contract;
use mcp_sansio_tower::{Endpoint, Listener, Server};

#[tokio::main(worker_threads = 2)]
async fn serve(server: Server, listener: Listener) -> io::Result<()> {
    mcp_sansio_tokio::start(&server);
    let listener = tokio::net::TcpListener::from_std(listener.into_std())?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let (app, watched) =
        (axum::Router::new().fallback_service(Endpoint::new(&server)), server.clone());
    let serving = axum::serve(listener, app);
    let serving = serving.with_graceful_shutdown(async move { watched.shutting_down().await });
    let serving = tokio::spawn(serving.into_future());
    server.stopped().await;
    drop(tokio::time::timeout(server.config().limits().linger_time, serving).await);
    Ok(())
}

#[test]
fn the_contract_holds_under_axum() {
    Contract::new(serve).own_http_stack().run();
}
