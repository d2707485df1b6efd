//! One connection, from its first bytes to its close.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::{Request, Response, Version};
use http_body::Body;
use hyper::body::Incoming;
use hyper::rt::Executor;
use hyper::server::conn::{http1, http2};
use hyper::service::{HttpService, service_fn};
use hyper_util::rt::TokioIo;
use mcp_sansio_driver::adapter::{Seat, SeatHandle};
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::activity::{Activity, Lapse};
use super::reply::Reply;
use super::socket::Socket;
use super::watch::Watch;
use super::{BoxError, stall};

/// What hyper buffers of a connection's input, and of the output of a connection or a stream.
const BUFFER: usize = 64 * 1024;
/// The requests that one HTTP/2 connection may have under way. A client opens another for more.
const STREAMS: usize = 200;

/// Runs each HTTP/2 stream in a task, and resets one whose client has stopped reading.
#[derive(Clone)]
struct Streams {
    activity: Activity,
    seat: SeatHandle,
    write_time: Duration,
}

pub(super) async fn serve<F, B>(
    seat: Seat,
    stream: TcpStream,
    address: SocketAddr,
    respond: impl Fn(Request<Incoming>) -> F + Send + Unpin + 'static,
) where
    F: Future<Output = io::Result<Response<B>>> + Send + 'static,
    B: Body<Error: Into<BoxError>> + Send + 'static,
{
    let activity = Activity::new();
    let handle = seat.handle();
    let mut watch = Watch::new(seat, activity.clone());
    let mut socket = Socket::new(stream, activity.clone());
    let service = service_fn(move |mut request: Request<Incoming>| {
        let (busy, is_http1) = (activity.begin_request(), request.version() <= Version::HTTP_11);
        request.extensions_mut().insert(address);
        request.extensions_mut().insert(handle.clone());
        handle.note_request();
        let must_yield = activity.state().ends_turn();
        let (response, handle) = (respond(request), handle.clone());
        async move {
            if must_yield {
                tokio::task::yield_now().await;
            }
            Ok(Reply::wrap(response.await?, busy, is_http1, &handle))
        }
    });
    let is_http2 = {
        let mut telling = pin!(socket.is_http2());
        poll_fn(|cx| watch.poll(cx, telling.as_mut())).await
    };
    // Each is boxed, so that a connection does not carry the size of the other version.
    match is_http2 {
        Ok(Ok(true)) => Box::pin(serve_http2(&mut watch, socket, service)).await,
        Ok(Ok(false)) => {
            stall::watch(Box::pin(serve_http1(&mut watch, socket, service)), None).await;
        }
        Ok(Err(_)) | Err(_) => {}
    }
}

async fn serve_http1<S, B>(watch: &mut Watch, socket: Socket, service: S)
where
    S: HttpService<Incoming, ResBody = Reply<B>, Error = io::Error> + Unpin,
    B: Body<Error: Into<BoxError>> + 'static,
{
    let limits = watch.limits();
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_header_size(limits.head_bytes)
        .max_headers(limits.head_fields)
        .max_buf_size(limits.head_bytes.max(BUFFER))
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades();
    let end = poll_fn(|cx| watch.poll(cx, Pin::new(&mut connection))).await.map(drop);
    // An upgrade has taken the socket away.
    let Some(http1::Parts { io, read_buf, .. }) = connection.into_parts() else {
        return;
    };
    let last = match end {
        Ok(()) => Vec::new(),
        Err(Lapse::Head) => watch.seat().refuse_slow_head(&read_buf),
        Err(Lapse::Idle | Lapse::Over) => return,
    };
    drop(read_buf);
    linger(watch, io.into_inner(), &last).await;
}

async fn serve_http2<S, B>(watch: &mut Watch, mut socket: Socket, service: S)
where
    S: HttpService<Incoming, ResBody = Reply<B>, Error = io::Error> + Unpin,
    S::Future: Send + 'static,
    B: Body<Error: Into<BoxError>> + Send + 'static,
{
    let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let (limits, activity) = (watch.limits(), watch.activity().clone());
    activity.state().note_http2(task);
    let streams = Streams { activity, seat: watch.seat().handle(), write_time: limits.write_time };
    let mut connection = http2::Builder::new(streams)
        .max_concurrent_streams(limits.connections.min(STREAMS) as u32)
        .max_header_list_size(limits.head_bytes.try_into().unwrap_or(u32::MAX))
        .max_send_buf_size(BUFFER)
        .enable_connect_protocol()
        .serve_connection(TokioIo::new(&mut socket), service);
    // GOAWAY tells the client which requests were served, so none is lost at the close.
    let mut has_said_goodbye = false;
    let has_ended = poll_fn(|cx| {
        loop {
            let is_closing = watch.is_shutting_down(cx) || watch.activity().state().is_closing();
            if is_closing && !has_said_goodbye {
                Pin::new(&mut connection).graceful_shutdown();
                has_said_goodbye = true;
            }
            match ready!(watch.poll(cx, Pin::new(&mut connection))) {
                Err(Lapse::Idle) if !has_said_goodbye => watch.activity().state().begin_closing(),
                end => return Poll::Ready(end.is_ok()),
            }
        }
    })
    .await;
    drop(connection);
    if has_ended {
        linger(watch, socket, &[]).await;
    }
}

async fn linger(watch: &mut Watch, socket: Socket, last: &[u8]) {
    let deadline = Some((Instant::now() + watch.limits().linger_time, Lapse::Over));
    let mut lingering = pin!(socket.linger(last));
    let poll = |cx: &mut Context<'_>| {
        watch.is_shutting_down(cx);
        match lingering.as_mut().poll(cx) {
            Poll::Ready(_) => Poll::Ready(()),
            Poll::Pending => watch.poll_lapse(cx, 0, deadline).map(drop),
        }
    };
    poll_fn(poll).await;
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Streams {
    fn execute(&self, stream: F) {
        // A stream that is upgraded has a task and no response, and keeps its connection open.
        let (busy, write_time) = (self.activity.begin_request(), self.write_time);
        tokio::spawn(self.seat.in_turns(Box::pin(async move {
            stall::watch(stream, Some(write_time)).await;
            drop(busy);
        })));
    }
}
