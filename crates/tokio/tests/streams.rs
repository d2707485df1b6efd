//! `serve_connection`, on streams that no socket can be made to imitate.

use std::time::Duration;

use mcp_sansio_testkit::wire::{HttpRequest, ResponseReader};
use mcp_sansio_tokio::{Config, Peer, Server, Tools, json, serve_connection};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter, duplex};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(20);

fn server() -> Server {
    let config =
        Config::builder("streams", "1").limits(|it| it.linger_time = Duration::from_millis(50));
    Server::new(config.build().unwrap(), Tools::new()).unwrap()
}

/// TLS holds bytes back like this until it is flushed.
#[tokio::test]
async fn a_stream_that_buffers_is_flushed_and_then_closed() {
    let (mut client, socket) = duplex(16);
    tokio::spawn(serve_connection(&server(), BufWriter::new(socket), Peer::unknown()));
    let list = HttpRequest::modern(1, "tools/list", json!({}));
    let mut reader = ResponseReader::default();
    let talk = async {
        client.write_all(&list.to_bytes()).await.unwrap();
        while reader.take().is_none() {
            reader.push(&[client.read_u8().await.unwrap()]);
        }
        client.write_all(&list.header("Connection", "close").to_bytes()).await.unwrap();
        let mut rest = Vec::new();
        client.read_to_end(&mut rest).await.unwrap();
        reader.push(&rest);
    };
    timeout(PATIENCE, talk).await.unwrap();
    assert_eq!(reader.take().unwrap().json()["result"]["tools"], json!([]));
}

/// Input that never runs dry must not put off the deadlines.
#[tokio::test]
async fn a_client_that_never_stops_sending_is_dropped() {
    let endless = tokio::io::join(tokio::io::repeat(0), tokio::io::sink());
    timeout(PATIENCE, serve_connection(&server(), endless, Peer::unknown())).await.unwrap();
}
