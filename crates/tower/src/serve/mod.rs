//! Serves any service on the driver's accept loop and hyper.
//!
//! hyper has no limits on time, and does not say what a connection is doing. So its socket and its
//! responses note that in an `Activity`, and a `Watch` beside hyper acts on the deadlines.

mod activity;
mod connection;
mod reply;
mod socket;
mod stall;
mod watch;

use std::error::Error;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::task::{Context, Poll, ready};

use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use mcp_sansio_driver::adapter::{Gate, Seat, accept_loop};
use mcp_sansio_tokio::Acceptor;
use tokio::task::JoinSet;
use tower_service::Service;

use crate::{Listener, Server};

type BoxError = Box<dyn Error + Send + Sync>;

/// Serves `service` on `listener` until the server has [shut down](Server::shutdown).
///
/// It speaks HTTP/1.1, and HTTP/2 to a client that begins with that. The server's
/// [`Limits`](crate::Limits) on connections, heads, idle time and writes hold for every route, and
/// so does its shutdown. Each request has the peer's [`SocketAddr`](std::net::SocketAddr) as an
/// extension. An HTTP/1.1 connection that is upgraded, as for a WebSocket, becomes the service's
/// own, and is no longer counted, timed or waited for.
///
/// If the service has the endpoints of several servers, use [`serve_all`].
pub async fn serve<S, B>(server: &Server, listener: Listener, service: S) -> io::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<Box<dyn Error + Send + Sync>>,
    B: Body + Send + 'static,
    B::Error: Into<Box<dyn Error + Send + Sync>>,
{
    serve_all(std::slice::from_ref(server), listener, service).await
}

/// [`serve`] for a service that has the endpoints of several servers.
///
/// The connections have the limits of the first server, so give that the longest
/// [`shutdown_time`](crate::Limits::shutdown_time). A shutdown of any server is a shutdown of all,
/// and this returns when all have stopped.
///
/// ```no_run
/// use mcp_sansio_tower::{Endpoint, Listener, Server, serve_all};
///
/// async fn run(notes: Server, mail: Server) -> std::io::Result<()> {
///     let app = axum::Router::new()
///         .route_service(notes.config().path(), Endpoint::new(&notes))
///         .route_service(mail.config().path(), Endpoint::new(&mail));
///     serve_all(&[notes, mail], Listener::localhost(8080)?, app).await
/// }
/// ```
pub async fn serve_all<S, B>(servers: &[Server], listener: Listener, service: S) -> io::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<Box<dyn Error + Send + Sync>>,
    B: Body + Send + 'static,
    B::Error: Into<Box<dyn Error + Send + Sync>>,
{
    let [first, others @ ..] = servers else {
        return Err(io::Error::new(ErrorKind::InvalidInput, "serve_all needs at least one server"));
    };
    servers.iter().for_each(crate::start);
    let (gate, acceptor) = (Gate::new(&listener)?, Acceptor::new(listener)?);
    let _followers = shut_down_together(first, others);
    let accept = move |cx: &mut Context<'_>| {
        let (stream, address) = ready!(acceptor.poll_accept(cx))?;
        // The box makes it `Unpin`, so that hyper can give the socket back.
        let service = Box::new(service.clone());
        let respond = move |request: Request<Incoming>| respond(S::clone(&service), request);
        let seat = Seat::new(first, address.into());
        let handle = seat.handle();
        tokio::spawn(handle.in_turns(Box::pin(connection::serve(seat, stream, address, respond))));
        Poll::Ready(Ok(()))
    };
    accept_loop(first, gate, accept).await;
    for other in others {
        other.stopped().await;
    }
    Ok(())
}

/// Passes a shutdown from `first` to the others and back, until the set is dropped.
fn shut_down_together(first: &Server, others: &[Server]) -> JoinSet<()> {
    let pairs = others.iter().flat_map(|other| [(first, other), (other, first)]);
    let follow = |(leader, follower): (&Server, &Server)| {
        let (leader, follower) = (leader.clone(), follower.clone());
        async move {
            leader.shutting_down().await;
            follower.shutdown();
        }
    };
    pairs.map(follow).collect()
}

async fn respond<S>(mut service: S, request: Request<Incoming>) -> io::Result<S::Response>
where
    S: Service<Request<Incoming>>,
    S::Error: Into<BoxError>,
{
    poll_fn(|cx| service.poll_ready(cx).map_err(io::Error::other)).await?;
    service.call(request).await.map_err(io::Error::other)
}
