//! An MCP endpoint (Streamable HTTP) as a tower [`Service`], for axum and hyper.
//!
//! ```no_run
//! use mcp_sansio_tower::{Call, Config, Endpoint, Listener, Server, Tools};
//! use mcp_sansio_tower::{json, serve, text_result};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let hello = json!({ "name": "hello", "inputSchema": { "type": "object" } });
//!     let tools = Tools::new().tool(hello, |_: Call| async { Ok(text_result("Hello!")) })?;
//!     let server = Server::new(Config::builder("greeter", "1.0.0").build()?, tools)?;
//!
//!     let app = axum::Router::new().route_service("/mcp", Endpoint::new(&server));
//!     Ok(serve(&server, Listener::localhost(8080)?, app).await?)
//! }
//! ```
//!
//! [`serve`] runs any service on hyper, with the server's limits on connections and its graceful
//! shutdown. An [`Endpoint`] also works under another host, such as `axum::serve`, whose
//! connections then have only the limits and the shutdown that the host gives them.
//!
//! # Features
//!
//! | Feature | Default | Brings |
//! |---|---|---|
//! | `schemars` | off | Typed tools, resources and prompts, whose schemas come from their types |
//! | `validation` | on | The check of arguments and answers against the rules of their schemas |

#![forbid(unsafe_code)]

mod body;
mod future;
mod serve;
mod skip;
mod traffic;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use axum::extract::OriginalUri;
use http::request::Parts;
use http::{Extensions, Version};
use mcp_sansio_driver::adapter::{Link, SeatHandle};
pub use mcp_sansio_driver::api::*;
use mcp_sansio_tokio::Acceptor;
use tower_service::Service;

pub use self::body::{Aborted, ResponseBody};
pub use self::future::ResponseFuture;
pub use self::serve::{serve, serve_all};
use self::skip::Unread;

/// A [`Server`] as a tower service. It must be called inside a tokio runtime.
///
/// It answers whatever the server would on a socket of its own: the endpoint, the server's
/// [routes](ServerBuilder::route), the resource metadata, and 404 for any other path. Mount it at
/// each of those paths, or as the router's fallback. Below a router that strips a prefix, as
/// axum's `nest` does, the endpoint's path is what is left. If that is nothing, set
/// [`ConfigBuilder::any_path`].
///
/// Dropping a response, or its future, counts as a disconnect.
///
/// After a refusal it reads the rest of the body and drops it, so that a client that is still
/// sending gets the response. It stops [`Limits::linger_time`] after the client has paused, has
/// sent [`Limits::body_bytes`] more, or has taken [`Limits::body_time`].
#[derive(Clone, Debug)]
pub struct Endpoint {
    server: Server,
    find_address: fn(&Extensions) -> Option<SocketAddr>,
}

impl Endpoint {
    /// A service for `server`. Clones are cheap.
    ///
    /// The server's timer and backend start now, or outside a runtime with the first request.
    pub fn new(server: &Server) -> Self {
        if tokio::runtime::Handle::try_current().is_ok() {
            start(server);
        }
        Self { server: server.clone(), find_address: |extensions| extensions.get().copied() }
    }

    /// Sets where [`Peer::address`] comes from. By default it is a [`SocketAddr`] extension, which
    /// [`serve`] gives each request. Under `axum::serve` it is axum's `ConnectInfo`:
    ///
    /// ```
    /// # use {mcp_sansio_tower::{Endpoint, Server}, std::net::SocketAddr};
    /// use axum::extract::ConnectInfo;
    ///
    /// fn endpoint(server: &Server) -> Endpoint {
    ///     Endpoint::new(server).peer_address(|it| Some(it.get::<ConnectInfo<SocketAddr>>()?.0))
    /// }
    /// ```
    #[must_use]
    pub fn peer_address(self, find: fn(&Extensions) -> Option<SocketAddr>) -> Self {
        Self { find_address: find, ..self }
    }
}

impl<B: http_body::Body + Unpin + Send + 'static> Service<http::Request<B>> for Endpoint {
    type Response = http::Response<ResponseBody>;
    type Error = Infallible;
    type Future = ResponseFuture<B>;

    /// Always ready. A server that is overloaded answers 503.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        start(&self.server);
        let (mut parts, body) = request.into_parts();
        let mut head = head_of(&parts);
        if parts.version == Version::HTTP_10 {
            head.set_http10();
        }
        if let Some(Attachment(attachment)) = parts.extensions.get() {
            head.set_attachment(attachment.clone());
        }
        if let Some(OriginalUri(original)) = parts.extensions.get()
            && original.path() != parts.uri.path()
        {
            head.set_original_path(original.path());
        }
        let unread = Unread::new(&parts, body);
        let peer = (self.find_address)(&parts.extensions).map_or(Peer::unknown(), Peer::from);
        let seat = parts.extensions.remove::<SeatHandle>();
        if seat.is_some() && parts.version <= Version::HTTP_11 {
            head.set_has_connection();
        }
        let peer = peer.with_extension(parts.extensions);
        let link = match &seat {
            Some(seat) => seat.link(&self.server, peer),
            None => Box::new(Link::new(&self.server, peer)),
        };
        ResponseFuture::new(link, seat, head, unread, parts.headers)
    }
}

/// An extension that becomes the request's [`RequestHead::attachment`], and so reaches its handler
/// on whichever replica that runs.
///
/// ```
/// use axum::{extract::Request, middleware::Next, response::Response};
/// use mcp_sansio_tower::{Attachment, Call, Error, Json, json, text_result};
///
/// async fn find_tenant(mut request: Request, next: Next) -> Response {
///     request.extensions_mut().insert(Attachment(json!("acme").into()));
///     next.run(request).await
/// }
///
/// async fn whoami(call: Call) -> Result<Json, Error> {
///     let tenant = call.head().attachment().and_then(|it| it.parse::<String>().ok());
///     Ok(text_result(&tenant.ok_or_else(|| Error::internal("no tenant"))?))
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Attachment(pub Json);

/// What a layer put in the extensions of the HTTP request that carried `request`.
///
/// A request that another replica has relayed has none. With replicas, use an [`Attachment`].
///
/// ```
/// use mcp_sansio_tower::{Call, Error, Json, extension, text_result};
///
/// #[derive(Clone)]
/// struct Tenant(String);
///
/// async fn whoami(call: Call) -> Result<Json, Error> {
///     let tenant = extension::<Tenant>(&call).ok_or_else(|| Error::internal("no tenant"))?;
///     Ok(text_result(&tenant.0))
/// }
/// ```
pub fn extension<T: Send + Sync + 'static>(request: &Request) -> Option<&T> {
    Peer::of(request.head()).extension::<Extensions>()?.get()
}

/// For [`ServerBuilder::identify`]: the [`Principal`] that a layer has put in the request's
/// extensions. A request with none goes on without, so have the layer refuse those that it must.
///
/// ```
/// use axum::{extract::Request, middleware::Next, response::Response};
/// use mcp_sansio_tower::{Config, Principal, Server, Tools, principal_from_layer};
///
/// async fn log_in(mut request: Request, next: Next) -> Response {
///     request.extensions_mut().insert(Principal::new("ada"));
///     next.run(request).await
/// }
///
/// let config = Config::builder("notes", "1.0.0").build()?;
/// let server = Server::builder(config, Tools::new()).identify(principal_from_layer).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub async fn principal_from_layer(head: RequestHead) -> Result<Option<Principal>, Error> {
    Ok(Peer::of(&head).extension::<Extensions>().and_then(Extensions::get).cloned())
}

fn start(server: &Server) {
    /// The most that hyper holds for a connection: its state, a buffer for output, and two for input,
    /// since a request under way keeps the one that its head came in.
    const HYPER_BYTES: usize = 38 * 1024;
    Acceptor::start(server, HYPER_BYTES);
}

fn head_of(parts: &Parts) -> RequestHead {
    let head = |target: &str| RequestHead::new(parts.method.as_str(), target, &parts.headers);
    match (parts.uri.authority(), parts.uri.path_and_query()) {
        (None, Some(path)) => head(path.as_str()),
        // In HTTP/2 the authority takes the place of `Host`, and has to pass the same check.
        _ => head(&parts.uri.to_string()),
    }
}

/// No lock here guards data that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
