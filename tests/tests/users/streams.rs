//! Each adapter serves a byte stream that its caller accepted: TLS and Unix sockets.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::{fs, thread};

use mcp_sansio_tokio::{Config, Peer, Server, Tools};
use rcgen::{CertifiedKey, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};
use serde_json::json;

use crate::support::{PATIENCE, Program, call, exchange, text, until};

fn identity() -> CertifiedKey<KeyPair> {
    rcgen::generate_simple_self_signed(["localhost".into()]).unwrap()
}

fn trusting(identity: &CertifiedKey<KeyPair>, stream: TcpStream) -> impl Read + Write + use<> {
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    let config = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let name = "localhost".try_into().unwrap();
    StreamOwned::new(ClientConnection::new(config.into(), name).unwrap(), stream)
}

/// `serve` gets the server's end of a connection, and must return once the client has left.
fn assert_serves(mut client: impl Read + Write, serve: impl FnOnce(&Server) + Send + 'static) {
    let tools = mcp_sansio_demo::tools::add_to(Tools::new()).unwrap();
    let server = Server::new(Config::builder("streams", "1").build().unwrap(), tools).unwrap();
    let serving = thread::spawn(move || serve(&server));

    let counted = exchange(&mut client, &call("count", json!({ "to": 3, "delay_ms": 5 })));
    assert_eq!((counted.messages().len(), &*text(&counted)), (4, "done"));
    // More than a TLS record or a socket's buffer holds, and sizes about one record.
    for size in [3 << 20, (16 << 10) - 400, 16 << 10, 1] {
        let long = "x".repeat(size);
        assert!(text(&exchange(&mut client, &call("echo", json!({ "text": long })))) == long);
    }
    // A client that leaves in the middle of a call is noticed without a write.
    let slow = call("count", json!({ "to": 1, "delay_ms": 3_600_000 }));
    client.write_all(&slow.to_bytes()).and_then(|()| client.flush()).unwrap();
    drop(client);
    until("the connection to end", || serving.is_finished());
    serving.join().unwrap();
}

fn over_tls(serve: fn(&Server, TcpStream, Arc<ServerConfig>)) {
    let identity = identity();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let chain = vec![identity.cert.der().clone()];
    let tls = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key.into());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_serves(trusting(&identity, client), move |server| {
        serve(server, listener.accept().unwrap().0, tls.unwrap().into());
    });
}

fn on_tokio<S>(server: &Server, stream: impl Future<Output = S>)
where
    S: tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
{
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        mcp_sansio_tokio::serve_connection(server, stream.await, Peer::unknown()).await;
    });
}

fn on_smol(server: &Server, stream: impl smol::io::AsyncRead + smol::io::AsyncWrite + Unpin) {
    let executor = Arc::new(smol::Executor::new());
    let serving = mcp_sansio_smol::serve_connection(&executor, server, stream, Peer::unknown());
    smol::block_on(executor.run(serving));
}

#[test]
fn tokio_serves_tls() {
    over_tls(|server, stream, tls| {
        stream.set_nonblocking(true).unwrap();
        on_tokio(server, async {
            let stream = tokio::net::TcpStream::from_std(stream).unwrap();
            tokio_rustls::TlsAcceptor::from(tls).accept(stream).await.unwrap()
        });
    });
}

#[test]
fn smol_serves_tls() {
    over_tls(|server, stream, tls| {
        let stream = smol::Async::new(stream).unwrap();
        let handshake = futures_rustls::TlsAcceptor::from(tls).accept(stream);
        on_smol(server, smol::block_on(handshake).unwrap());
    });
}

#[test]
fn blocking_serves_tls() {
    over_tls(|server, stream, tls| {
        let layer = |socket| StreamOwned::new(ServerConnection::new(tls).unwrap(), socket);
        mcp_sansio_blocking::serve_connection(server, stream, Peer::unknown(), layer).unwrap();
    });
}

#[test]
fn the_tls_example_streams_and_outlives_a_client_without_tls() {
    let (identity, folder) = (identity(), tempfile::tempdir().unwrap());
    let [chain, key] =
        [("chain", identity.cert.pem()), ("key", identity.signing_key.serialize_pem())].map(
            |(name, pem)| {
                let path = folder.path().join(name);
                fs::write(&path, pem).unwrap();
                path.display().to_string()
            },
        );
    let (server, hello) = (Program::example("tls", &[&chain, &key, "0"]), call("hello", json!({})));
    let _silent = server.connect();
    server.connect().write_all(&hello.to_bytes()).unwrap();

    let response = exchange(&mut trusting(&identity, server.connect()), &hello);

    assert_eq!(response.messages()[0]["params"]["message"], "thinking");
    assert_eq!(text(&response), "Hello!");
}

#[cfg(unix)]
mod unix {
    use std::os::unix::net::UnixStream;

    use super::*;

    fn over_a_unix_socket(serve: fn(&Server, UnixStream)) {
        let (client, accepted) = UnixStream::pair().unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_serves(client, move |server| serve(server, accepted));
    }

    #[test]
    fn tokio_serves_it() {
        over_a_unix_socket(|server, stream| {
            stream.set_nonblocking(true).unwrap();
            on_tokio(server, async { tokio::net::UnixStream::from_std(stream).unwrap() });
        });
    }

    #[test]
    fn smol_serves_it() {
        over_a_unix_socket(|server, stream| on_smol(server, smol::Async::new(stream).unwrap()));
    }

    #[test]
    fn blocking_serves_it() {
        over_a_unix_socket(|server, stream| {
            mcp_sansio_blocking::serve_connection(server, stream, Peer::unknown(), |it| it)
                .unwrap();
        });
    }
}
