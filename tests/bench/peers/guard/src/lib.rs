//! Checks tokens for a peer, with the verifier that our own server uses.

use std::sync::Arc;
use std::{env, io};

use bench_host::Failure;
use http_body_util::{Either, Empty};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::AUTHORIZATION;
use hyper::service::{Service, service_fn};
use hyper::{Request, Response, StatusCode};
use mcp_sansio_jwt::Verifier;

/// Serves `service` on bare hyper. If `BENCH_ISSUER` names an issuer, each request needs one of its
/// tokens with the scope `tools:call`, and carries the principal on to the service.
pub async fn serve<S, B>(service: S) -> io::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + Sync + 'static,
    S::Future: Send,
    S::Error: Into<Failure>,
    B: Body<Data = Bytes, Error: Into<Failure>> + Send + 'static,
{
    let Ok(issuer) = env::var("BENCH_ISSUER") else {
        return bench_host::serve(service).await;
    };
    let verifier = Verifier::new(&issuer, "http://localhost/mcp").map_err(io::Error::other)?;
    let shared = Arc::new((verifier, service));
    bench_host::serve(service_fn(move |mut request: Request<Incoming>| {
        let shared = shared.clone();
        async move {
            let (verifier, service) = &*shared;
            let header = request.headers().get(AUTHORIZATION).and_then(|it| it.to_str().ok());
            let token = header.and_then(|it| it.strip_prefix("Bearer ")).unwrap_or_default();
            match verifier.verify(token).await {
                Ok(principal) if principal.scopes().any(|it| it == "tools:call") => {
                    request.extensions_mut().insert(principal);
                    service.call(request).await.map(|response| response.map(Either::Left))
                }
                _ => {
                    let mut refusal = Response::new(Either::Right(Empty::<Bytes>::new()));
                    *refusal.status_mut() = StatusCode::UNAUTHORIZED;
                    Ok(refusal)
                }
            }
        }
    }))
    .await
}
