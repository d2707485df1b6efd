//! Lines on a reader and a writer of the user's.

use std::future::pending;
use std::io::ErrorKind;

use mcp_sansio_testkit::wire::HttpRequest;
use mcp_sansio_tokio::*;
use tokio::io::{
    AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex, split,
};
use tokio::task::JoinHandle;

fn server(config: ConfigBuilder) -> ServerBuilder {
    Server::builder(config.build().unwrap(), async |call: Call| match call.method() {
        "announce" => {
            call.server().publish(&Change::tools());
            Ok(Json::empty_object())
        }
        "chat" => {
            for step in 1.. {
                call.progress(step.into(), None, None).await?;
            }
            pending().await
        }
        _ => Ok(json!({ "who": call.principal().map(Principal::name) }).into()),
    })
}

fn connect(
    server: &Server,
    principal: Option<Principal>,
) -> (BufReader<DuplexStream>, JoinHandle<std::io::Result<()>>) {
    let ((near, far), server) = (duplex(1024), server.clone());
    let (reader, writer) = split(far);
    (
        BufReader::new(near),
        tokio::spawn(async move { serve_lines(&server, reader, writer, principal).await }),
    )
}

async fn send(client: &mut BufReader<DuplexStream>, request: HttpRequest) {
    client.write_all(&[request.body(), b"\n"].concat()).await.unwrap();
}

async fn next(client: &mut BufReader<DuplexStream>) -> String {
    client.lines().next_line().await.unwrap().unwrap()
}

#[tokio::test]
async fn one_server_serves_both_framings_until_it_shuts_down() {
    let server = server(Config::builder("test", "1")).build().unwrap();
    let (mut client, served) = connect(&server, None);
    send(&mut client, HttpRequest::initialize("2025-11-25", json!({}))).await;
    assert!(next(&mut client).await.contains("serverInfo"));

    let (mut http, far) = duplex(1024);
    tokio::spawn(serve_connection(&server, far, Peer::unknown()));
    http.write_all(&HttpRequest::modern(1, "announce", json!({})).to_bytes()).await.unwrap();
    assert!(next(&mut client).await.contains("tools/list_changed"));
    assert_eq!(http.read_u8().await.unwrap(), b'H');

    drop(http);
    server.shutdown();
    served.await.unwrap().unwrap();
    server.stopped().await;
}

#[tokio::test]
async fn a_call_is_served_beside_an_endless_one_and_a_closed_output_ends_both() {
    let server = server(Config::builder("test", "1")).build().unwrap();
    let (mut client, served) = connect(&server, None);
    send(&mut client, HttpRequest::modern(1, "chat", json!({ "_meta": { "progressToken": 1 } })))
        .await;
    next(&mut client).await;
    send(&mut client, HttpRequest::modern(2, "who", json!({}))).await;
    while !next(&mut client).await.contains(r#""who":null"#) {}

    drop(client);
    served.await.unwrap().unwrap();
    assert_eq!(server.stats(), Stats::default());
}

#[tokio::test]
async fn a_server_that_requires_tokens_serves_only_a_named_principal() {
    let config =
        Config::builder("test", "1").authorization(Authorization::new("http://localhost/mcp"));
    let server = server(config).verify_tokens(async |_| Err(TokenError::Invalid)).build().unwrap();
    assert_eq!(
        connect(&server, None).1.await.unwrap().unwrap_err().kind(),
        ErrorKind::PermissionDenied
    );

    let (mut client, _) = connect(&server, Some(Principal::new("ann")));
    send(&mut client, HttpRequest::modern(1, "who", json!({}))).await;
    assert!(next(&mut client).await.contains(r#""who":"ann""#));
}
