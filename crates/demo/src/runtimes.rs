//! One server, on any adapter.

use std::sync::Arc;
use std::{io, thread};

use mcp_sansio_tokio::{Listener, Server};
use mcp_sansio_tower::Endpoint;

use crate::options::{Options, Runtime};

/// Without a listener it serves stdio.
pub(crate) fn serve(
    options: &Options,
    server: &Server,
    listener: Option<Listener>,
) -> io::Result<()> {
    let threads = options.threads.map_or_else(thread::available_parallelism, Ok)?.get();
    let executor = Arc::new(smol::Executor::new());
    match (options.runtime, listener) {
        (Runtime::Tokio, Some(listener)) => {
            on_tokio(threads, mcp_sansio_tokio::serve(server, listener))
        }
        (Runtime::Axum, Some(listener)) => on_tokio(threads, with_axum(server, listener)),
        (Runtime::Tokio | Runtime::Axum, None) => {
            on_tokio(threads, mcp_sansio_tokio::serve_stdio(server))
        }
        (Runtime::Smol, Some(listener)) => {
            on_smol(threads, &executor, mcp_sansio_smol::serve(&executor, server, listener))
        }
        (Runtime::Smol, None) => {
            on_smol(threads, &executor, mcp_sansio_smol::serve_stdio(&executor, server))
        }
        (Runtime::Blocking, Some(listener)) => mcp_sansio_blocking::serve(server, listener),
        (Runtime::Blocking, None) => mcp_sansio_blocking::serve_stdio(server),
    }
}

fn on_tokio(threads: usize, serving: impl Future<Output = io::Result<()>>) -> io::Result<()> {
    let runtime = match threads {
        1 => tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        _ => tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build()?,
    };
    runtime.block_on(serving)
}

fn on_smol(
    threads: usize,
    executor: &Arc<smol::Executor<'static>>,
    serving: impl Future<Output = io::Result<()>>,
) -> io::Result<()> {
    for _ in 1..threads {
        let executor = executor.clone();
        thread::spawn(move || smol::block_on(executor.run(std::future::pending::<()>())));
    }
    smol::block_on(executor.run(serving))
}

async fn with_axum(server: &Server, listener: Listener) -> io::Result<()> {
    let endpoint = Endpoint::new(server);
    // The fallback is for the server's other routes.
    let app = axum::Router::new()
        .route_service(server.config().path(), endpoint.clone())
        .fallback_service(endpoint);
    mcp_sansio_tower::serve(server, listener, app).await
}
