//! What `serve` does over HTTP/1.1 beyond the adapter contract.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::Request;
use axum::routing::get;
use axum::{Extension, Router};
use http::StatusCode;
use hyper_util::rt::TokioIo;
use mcp_sansio_testkit::wire::HttpRequest;
use mcp_sansio_tower::{Endpoint, Listener, json, serve_all};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test]
async fn a_shutdown_of_either_server_drains_both() {
    for stopped in 0..2 {
        let [(notes, _), (mail, probe)] = ["/notes", "/mail"].map(|it| server(config().path(it)));
        let app = Router::new()
            .route_service("/notes", Endpoint::new(&notes))
            .route_service("/mail", Endpoint::new(&mail));
        let (servers, listener) = ([notes, mail], Listener::localhost(0).unwrap());
        let (address, served) = (listener.address(), servers.clone());
        let serving = tokio::spawn(async move { serve_all(&served, listener, app).await });
        let mut clients = Vec::new();
        let held = call(json!({ "hold": true })).target("/mail");
        for request in [listen().target("/notes"), listen().target("/mail"), held] {
            clients.push(Wire::connect(address).await);
            clients.last_mut().unwrap().write(&request.to_bytes()).await;
        }
        let subscribed = || servers.iter().all(|it| it.stats().subscriptions == 1);
        eventually(|| subscribed() && probe.alive() == 1).await;

        servers[stopped].shutdown();

        for subscriber in &mut clients[..2] {
            assert_eq!(
                subscriber.response().await.messages()[1]["result"]["resultType"],
                "complete"
            );
        }
        assert!(!serving.is_finished());
        probe.release.notify_one();
        let response = clients[2].response().await;
        assert_eq!(response.json()["result"]["content"][0]["text"], "nobody at Some(127.0.0.1)");
        assert_eq!(response.header("connection"), Some("close"));
        drop(clients);
        in_time(serving).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn no_server_at_all_is_an_error() {
    let served = serve_all(&[], Listener::localhost(0).unwrap(), Router::new()).await;

    assert_eq!(served.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn requests_under_way_take_no_room_from_connections() {
    let (server, probe) = server(config().limits(|it| it.connections = 3));
    let (address, _serving) = start(&server, Router::new());
    let mut clients = Vec::new();

    for count in 1..=3 {
        clients.push(Wire::connect(address).await);
        clients[count - 1].write(&call(json!({ "hold": true })).to_bytes()).await;
        eventually(|| probe.alive() == count).await;
    }
}

#[tokio::test]
async fn a_long_head_is_served_and_then_its_connection_is_closed() {
    let (server, _) = server(config());
    let mut client = Wire::connect(start(&server, Router::new()).0).await;
    let with_cookie = |length: usize| call(json!({})).header("cookie", &"x".repeat(length));

    let usual = client.fetch(&with_cookie(20 * 1024)).await;
    let long = client.fetch(&with_cookie(40 * 1024)).await;

    assert_eq!((usual.status(), usual.header("connection")), (200, None));
    assert_eq!((long.status(), long.header("connection")), (200, Some("close")));
    client.closed().await;
}

#[tokio::test]
async fn another_route_sees_the_peer_and_is_waited_for_at_a_shutdown() {
    let (server, _) = server(config());
    let stopping = server.clone();
    let slow = async move |Extension(peer): Extension<SocketAddr>| {
        stopping.shutdown();
        sleep(Duration::from_secs(2)).await;
        peer.to_string()
    };
    let (address, serving) = start(&server, Router::new().route("/", get(slow)));
    let mut client = Wire::connect(address).await;

    let response = client.fetch(&HttpRequest::new("GET", "/")).await;

    assert_eq!(response.body(), client.stream.local_addr().unwrap().to_string().as_bytes());
    assert!(!serving.is_finished());
}

#[tokio::test]
async fn a_client_of_another_route_that_never_reads_is_dropped() {
    let (server, _) = server(config().limits(|it| it.write_time = SHORT));
    let large = get(async || vec![b'x'; 32 * MIB]);
    let mut client = Wire::connect(start(&server, Router::new().route("/", large)).0).await;

    client.write(&HttpRequest::new("GET", "/").to_bytes()).await;

    client.stream.readable().await.unwrap();
    assert_eq!(server.connections(), 1);
    eventually(|| server.connections() == 0).await;
}

#[tokio::test]
async fn an_idle_connection_gets_a_last_call_at_a_shutdown() {
    let (server, _) = server(config());
    let mut client = Wire::connect(start(&server, Router::new()).0).await;
    assert_eq!(client.fetch(&call(json!({}))).await.header("connection"), None);

    server.shutdown();
    sleep(Duration::from_millis(20)).await;

    let response = client.fetch(&call(json!({}))).await;
    assert_eq!((response.status(), response.header("connection")), (200, Some("close")));
    client.closed().await;
}

#[tokio::test]
async fn neither_a_skipped_body_nor_a_line_break_is_taken_for_a_head() {
    let head_time = Duration::from_secs(1);
    let (server, _) = server(config().limits(|it| it.head_time = head_time));
    let mut client = Wire::connect(start(&server, Router::new()).0).await;
    let refused = call(json!({})).header("Accept", "text/html");
    client.write(&refused.head_bytes()).await;
    assert_eq!(client.response().await.status(), 406);

    for bytes in [refused.body(), b"\r\n"] {
        client.write(bytes).await;
        sleep(head_time + SHORT).await;
    }

    assert_eq!(client.fetch(&call(json!({}))).await.status(), 200);
    client.write(b"POST /mcp HT").await;
    let late = client.response().await;
    assert_eq!(late.status(), 408);
    assert!(late.json()["error"]["message"].as_str().unwrap().contains("limits.head_time"));
}

/// `docs/embedding.md` lists these, as what differs from the other adapters.
#[tokio::test]
async fn hyper_decides_on_malformed_heads_and_on_framing() {
    let (server, _) = server(config().limits(|it| (it.head_fields, it.head_bytes) = (20, 2000)));
    let (address, _serving) = start(&server, Router::new());
    let plain = call(json!({}));
    let many_fields = (0..20).fold(plain.clone(), |request, _| request.also("X-More", "1"));
    let long_target = plain.clone().target(&format!("/mcp?{}", "x".repeat(2000)));
    let signed_length = plain.clone().header("Content-Length", "+5");
    for (request, status) in [(many_fields, 431), (long_target, 431), (signed_length, 400)] {
        let response = Wire::connect(address).await.fetch(&request).await;
        assert_eq!((response.status(), response.body()), (status, &b""[..]));
    }

    let size = format!("{:x}\r\n", plain.body().len());
    let chunks = [size.as_bytes(), plain.body(), b"\r\n0\r\n\r\n"].concat();
    let both = plain.header("Content-Length", "5").header("Transfer-Encoding", "gzip, chunked");
    let mut client = Wire::connect(address).await;
    client.write(&[both.head_bytes(), chunks, call(json!({})).to_bytes()].concat()).await;
    assert_eq!(client.response().await.status(), 200);
    client.closed().await;
}

#[tokio::test]
async fn an_upgraded_connection_is_the_services_own() {
    let (server, _) = server(config().limits(|it| it.idle_time = SHORT));
    let upgrade = async |request: Request| {
        tokio::spawn(async {
            let upgraded = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
            let (mut reader, mut writer) = tokio::io::split(upgraded);
            tokio::io::copy(&mut reader, &mut writer).await
        });
        (StatusCode::SWITCHING_PROTOCOLS, [("connection", "upgrade"), ("upgrade", "echo")])
    };
    let (address, _serving) = start(&server, Router::new().route("/", get(upgrade)));
    let mut stream = Wire::connect(address).await.stream;
    let request = HttpRequest::new("GET", "/").header("Connection", "upgrade");
    stream.write_all(&request.header("Upgrade", "echo").to_bytes()).await.unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }

    sleep(2 * SHORT).await;
    stream.write_u8(7).await.unwrap();

    assert_eq!(in_time(stream.read_u8()).await.unwrap(), 7);
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_connection_keeps_nothing_of_a_request_that_has_been_answered() {
    let (server, _) = server(config());
    let permit = std::sync::Arc::new(());
    let weak = std::sync::Arc::downgrade(&permit);
    let first = std::sync::Arc::new(std::sync::Mutex::new(Some(permit)));
    let mark_first = axum::middleware::map_request(move |mut request: axum::extract::Request| {
        if let Some(permit) = first.lock().unwrap().take() {
            request.extensions_mut().insert(permit);
            request.extensions_mut().insert(Tenant("acme"));
        }
        std::future::ready(request)
    });
    let endpoint = mcp_sansio_tower::Endpoint::new(&server);
    let (address, _) =
        start(&server, Router::new().route_service("/mcp", endpoint).layer(mark_first));
    let mut wire = Wire::connect(address).await;
    let mut caller =
        async || wire.fetch(&call(json!({}))).await.json()["result"]["content"][0]["text"].clone();

    assert_eq!(caller().await, "acme at Some(127.0.0.1)");
    assert_eq!(weak.strong_count(), 0);
    assert_eq!(caller().await, "nobody at Some(127.0.0.1)");
    assert_eq!(wire.fetch(&HttpRequest::new("GET", "/mcp")).await.status(), 405);
    assert_eq!(server.stats().refusals, 1);
}
