//! Reads each body, and answers with the JSON that came on standard input.

use std::io;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Response};

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let reply: &'static str = io::read_to_string(io::stdin())?.leak();
    bench_host::serve(service_fn(move |request: Request<Incoming>| async move {
        request.into_body().collect().await?;
        let mut response = Response::new(Full::new(Bytes::from_static(reply.as_bytes())));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok::<_, hyper::Error>(response)
    }))
    .await
}
