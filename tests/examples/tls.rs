//! A server that speaks TLS itself, with rustls, and shuts down gracefully on Ctrl-C.
//!
//! ```sh
//! cargo run -p mcp-sansio-tests --example tls -- chain.pem key.pem 8443
//! ```

use std::env;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use mcp_sansio_tokio::{Call, Config, Server, Tools, json, serve_connection, text_result};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, chain, key, port] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: tls CHAIN_FILE KEY_FILE PORT".into());
    };
    let chain = CertificateDer::pem_file_iter(chain)?.collect::<Result<_, _>>()?;
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let mut tls = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];

    let hello = json!({ "name": "hello", "inputSchema": { "type": "object" } });
    let tools = Tools::new().tool(hello, |call: Call| async move {
        call.progress(1.0, Some(2.0), Some("thinking")).await?;
        Ok(text_result("Hello!"))
    })?;
    let server = Server::new(Config::builder("greeter", "1.0.0").build()?, tools)?;
    mcp_sansio_tokio::start(&server);

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.parse()?)).await?;
    println!("https://localhost:{}/mcp", listener.local_addr()?.port());
    tokio::select! {
        () = accept(&server, listener, Arc::new(tls).into()) => {}
        signal = tokio::signal::ctrl_c() => signal?,
    }
    server.shutdown();
    server.stopped().await;
    Ok(())
}

/// The server sees a connection only after its handshake, so the limits until then are ours.
async fn accept(server: &Server, listener: TcpListener, tls: TlsAcceptor) {
    let places = Arc::new(Semaphore::new(server.config().limits().connections));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, address)) = listener.accept().await else {
            // Out of file descriptors, say. Trying again at once would fail again.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (server, tls) = (server.clone(), tls.clone());
        tokio::spawn(async move {
            let _place = place;
            // Without this, a small event waits for the last one to be acknowledged.
            stream.set_nodelay(true)?;
            let stream = timeout(HANDSHAKE_TIME, tls.accept(stream)).await??;
            serve_connection(&server, stream, address.into()).await;
            std::io::Result::Ok(())
        });
    }
}
