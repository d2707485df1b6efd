use std::net::SocketAddr;

use axum::extract::ConnectInfo;
use axum::{Extension, Router};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use mcp_sansio_testkit::wire::HttpRequest;
use mcp_sansio_tower::{Authorization, Endpoint, Principal, Response, Server, json};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

async fn send(app: &Router, request: HttpRequest) -> http::Response<hyper::body::Incoming> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let app = app.clone().into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
    tokio::spawn(connection);
    sender.send_request(typed(request)).await.unwrap()
}

#[tokio::test]
async fn one_line_mounts_it_beside_other_routes() {
    let (server, _) = server(config());
    let app = Router::new()
        .route("/", axum::routing::get("home"))
        .route_service("/mcp", Endpoint::new(&server));

    let response = send(&app, call(json!({}))).await;

    assert!(response.headers().contains_key("content-length"));
    assert_eq!(result_text(response).await, "nobody at None");
    assert_eq!(send(&app, HttpRequest::new("GET", "/")).await.status(), 200);
    assert_eq!(send(&app, HttpRequest::new("GET", "/mcp")).await.status(), 405);
}

#[tokio::test]
async fn extensions_and_the_address_reach_the_handler() {
    let (server, _) = server(config());
    let endpoint =
        Endpoint::new(&server).peer_address(|it| Some(it.get::<ConnectInfo<SocketAddr>>()?.0));
    let app = Router::new().route_service("/mcp", endpoint).layer(Extension(Tenant("acme")));

    assert_eq!(result_text(send(&app, call(json!({}))).await).await, "acme at Some(127.0.0.1)");
}

#[tokio::test]
async fn an_attachment_reaches_the_handler() {
    let show = |call: mcp_sansio_tower::Call| async move {
        Ok(mcp_sansio_tower::text_result(&format!("{:?}", call.head().attachment())))
    };
    let server = Server::new(config().build().unwrap(), show).unwrap();
    let attachment = Extension(mcp_sansio_tower::Attachment(json!(["acme"]).into()));
    let app = Router::new().route_service("/mcp", Endpoint::new(&server)).layer(attachment);

    assert_eq!(result_text(send(&app, call(json!({}))).await).await, r#"Some(["acme"])"#);
}

#[tokio::test]
async fn a_nested_service_needs_any_path() {
    for (config, status) in [(config(), 404), (config().any_path(), 200)] {
        let app = Router::new().nest_service("/v1/tools", Endpoint::new(&server(config).0));

        assert_eq!(send(&app, call(json!({})).target("/v1/tools")).await.status(), status);
    }
}

#[tokio::test]
async fn as_the_fallback_it_serves_the_metadata_and_its_routes() {
    let config = config().authorization(Authorization::new("http://localhost/mcp"));
    let server = Server::builder(config.build().unwrap(), handler(Default::default()))
        .verify_tokens(|_| async { Ok(Principal::new("ada")) })
        .route("/healthz", |_, _| Response::text(200, "ok"))
        .build()
        .unwrap();
    let app = Router::new().fallback_service(Endpoint::new(&server));
    let get = |path| send(&app, HttpRequest::new("GET", path));

    let metadata = messages(get("/.well-known/oauth-protected-resource/mcp").await).await;

    assert_eq!(metadata[0]["resource"], "http://localhost/mcp");
    assert_eq!(get("/healthz").await.status(), 200);
    assert_eq!(get("/other").await.status(), 404);
    assert_eq!(send(&app, call(json!({}))).await.status(), 401);
    assert_eq!(send(&app, call(json!({})).header("Authorization", "Bearer a")).await.status(), 200);
}
