//! An axum route on bare hyper. It reads each body, and answers with the JSON that came on standard
//! input.

use std::io;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use axum::routing::post;
use hyper_util::service::TowerToHyperService;

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let reply: &'static str = io::read_to_string(io::stdin())?.leak();
    let answer = move |_: Bytes| async move {
        let mut response = Response::new(Body::from(reply));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    };
    // `with_state` makes the route's service once, which would otherwise be made for each request.
    let app: Router = Router::new().route("/mcp", post(answer)).with_state(());
    bench_host::serve(TowerToHyperService::new(app)).await
}
