use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use mcp_sansio_testkit::wire::HttpRequest;
use mcp_sansio_tower::{Endpoint, Server, json};

use crate::support::*;

#[derive(Clone)]
struct Client(SendRequest<Full<Bytes>>);

impl Client {
    /// One connection to plain hyper, with a window of 64 KiB for each stream.
    async fn connect(server: &Server) -> Self {
        let (near, far) = tokio::io::duplex(16 * 1024);
        let service = TowerToHyperService::new(Endpoint::new(server));
        let builder = auto::Builder::new(TokioExecutor::new());
        tokio::spawn(builder.serve_connection(TokioIo::new(far), service).into_owned());
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.initial_stream_window_size(64 * 1024);
        let (sender, connection) = builder.handshake(TokioIo::new(near)).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    async fn send_to(mut self, url: &str, request: HttpRequest) -> http::Response<Incoming> {
        self.0.send_request(typed(request.without("Host").target(url))).await.unwrap()
    }

    fn send(&self, request: HttpRequest) -> impl Future<Output = http::Response<Incoming>> + use<> {
        self.clone().send_to("http://localhost/mcp", request)
    }
}

#[tokio::test]
async fn events_arrive_while_the_call_runs() {
    let (server, probe) = server(config());
    let client = Client::connect(&server).await;

    let mut response = client.send(call(json!({ "reports": 1, "hold": true }))).await;

    assert_eq!(response.version(), http::Version::HTTP_2);
    assert!(next_text(&mut response).await.contains("notifications/progress"));
    probe.release.notify_one();
    assert_eq!(result_text(response).await, "nobody at None");
}

#[tokio::test]
async fn resetting_a_stream_cancels_its_call_and_no_other() {
    let (server, probe) = server(config());
    let client = Client::connect(&server).await;
    let kept = client.send(call(json!({ "reports": 1, "hold": true }))).await;
    let streaming = client.send(call(json!({ "reports": 1, "hold": true }))).await;
    let silent = tokio::spawn(client.send(call(json!({ "hold": true }))));
    eventually(|| probe.alive() == 3).await;

    drop(streaming);
    eventually(|| probe.alive() == 2).await;
    silent.abort();
    eventually(|| probe.alive() == 1).await;

    probe.release.notify_one();
    assert_eq!(result_text(kept).await, "nobody at None");
    eventually(|| server.connections() == 0 && server.stats().calls == 0).await;
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_up_only_its_own_call() {
    let (server, probe) = server(config());
    let client = Client::connect(&server).await;

    let stalled = client.send(call(json!({ "reports": 5000 }))).await;
    for _ in 0..100 {
        assert_eq!(client.send(call(json!({}))).await.status(), 200);
    }

    assert!((1..1000).contains(&probe.sent()), "{} reports were taken", probe.sent());
    let messages = messages(stalled).await;
    let progress = messages.iter().filter_map(|message| message["params"]["progress"].as_u64());
    assert!(progress.eq(1..=5000));
    assert!(messages[5000]["result"].is_object());
}

#[tokio::test]
async fn the_authority_is_checked_as_a_host() {
    let (server, _) = server(config().allow_host("mcp.example"));
    let client = Client::connect(&server).await;

    for (url, status) in [("https://mcp.example/mcp", 200), ("https://other.example/mcp", 403)] {
        assert_eq!(client.clone().send_to(url, call(json!({}))).await.status(), status, "{url}");
    }
}

#[tokio::test]
async fn a_shutdown_ends_subscriptions_and_lets_calls_finish() {
    let (server, probe) = server(config());
    let client = Client::connect(&server).await;
    let subscription = client.send(listen()).await;
    let running = client.send(call(json!({ "reports": 1, "hold": true }))).await;

    server.shutdown();

    assert_eq!(messages(subscription).await[1]["result"]["resultType"], "complete");
    assert_eq!(probe.alive(), 1);
    probe.release.notify_one();
    assert_eq!(result_text(running).await, "nobody at None");
    server.stopped().await;
}
