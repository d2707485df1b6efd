use std::net::SocketAddr;

use axum::extract::ConnectInfo;
use axum::{Extension, Router};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use mcp_sansio_testkit::wire::HttpRequest;
use mcp_sansio_tower::{
    Authorization, Call, ConfigBuilder, Endpoint, Principal, Response, Server, json, text_result,
};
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
    let show =
        |call: Call| async move { Ok(text_result(&format!("{:?}", call.head().attachment()))) };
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
async fn state_that_was_sealed_below_one_prefix_does_not_open_below_another() {
    let ask = |call: Call| async move {
        match call.state() {
            None => Ok(json!({ "resultType": "input_required", "requestState": 1 }).into()),
            Some(_) => Ok(text_result("opened")),
        }
    };
    let endpoint =
        |config: ConfigBuilder| Endpoint::new(&Server::new(config.build().unwrap(), ask).unwrap());
    for app in [
        Router::new().nest_service("/{tenant}/mcp", endpoint(config().any_path())),
        Router::new().nest("/{tenant}", Router::new().route_service("/mcp", endpoint(config()))),
    ] {
        let asked = messages(send(&app, call(json!({})).target("/acme/mcp")).await).await;
        let params = json!({ "name": "work", "requestState": asked[0]["result"]["requestState"] });
        let retry = async |target| {
            let request = HttpRequest::modern(2, "tools/call", params.clone()).target(target);
            messages(send(&app, request).await).await.remove(0)
        };

        assert_eq!(retry("/acme/mcp?a=b").await["result"]["content"][0]["text"], "opened");
        assert_eq!(retry("/globex/mcp").await["error"]["code"], -32602);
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
