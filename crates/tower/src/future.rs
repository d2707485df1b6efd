//! A request, until its response has a head.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::{Buf, Bytes};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Body;
use mcp_sansio::{RequestHead, ResponseHead};
use mcp_sansio_driver::adapter::{Link, SeatHandle};

use crate::body::ResponseBody;
use crate::skip::Unread;
use crate::traffic::{Progress, Traffic};

/// A map with room for more headers than this is not worth its memory.
const KEPT_HEADERS: usize = 24;

const JSON: &str = "application/json";

/// The response of an [`Endpoint`](crate::Endpoint). A call that needs no stream runs in here.
#[must_use = "a request is served only while it is polled"]
pub struct ResponseFuture<B> {
    /// Taken when the future is ready.
    link: Option<Box<Link>>,
    seat: Option<SeatHandle>,
    /// Taken when the body ends or fails.
    unread: Option<Unread<B>>,
    has_body: bool,
    traffic: Traffic,
    /// The request's map, emptied for the response. hyper then takes it for the next request, which
    /// saves a small call 900 instructions.
    headers: HeaderMap,
}

impl<B: Body + Unpin> ResponseFuture<B> {
    pub(crate) fn new(
        link: Box<Link>,
        seat: Option<SeatHandle>,
        head: RequestHead,
        unread: Unread<B>,
        mut headers: HeaderMap,
    ) -> Self {
        headers.clear();
        let headers = if headers.capacity() <= KEPT_HEADERS { headers } else { HeaderMap::new() };
        let traffic = Traffic::new(head);
        Self { link: Some(link), seat, unread: Some(unread), has_body: false, traffic, headers }
    }

    /// Is ready when the traffic has a response, or the request's body has failed.
    fn poll_traffic(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), B::Error>> {
        loop {
            let is_dry = self.takes_body() && self.poll_request_body(cx)?.is_pending();
            let link = self.link.as_mut().expect("a future is not polled after it is ready");
            // Only a link that is pending has set its timer, which ends a body that stalls.
            if link.poll_host(cx, &mut self.traffic).is_ready() {
                return Poll::Ready(Ok(()));
            }
            if is_dry || !self.takes_body() {
                return Poll::Pending;
            }
        }
    }

    /// A tiny body is taken ahead, so that its whole call is one turn of the link.
    fn takes_body(&self) -> bool {
        let is_due = |unread: &Unread<B>| self.traffic.wants_body() || unread.can_come_early();
        self.traffic.has_room() && self.unread.as_ref().is_some_and(is_due)
    }

    fn poll_request_body(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), B::Error>> {
        let body = &mut self.unread.as_mut().expect("a body that has ended is not taken").body;
        let frame = ready!(Pin::new(&mut *body).poll_frame(cx)).transpose()?;
        let is_last = frame.is_none() || body.is_end_stream();
        let data = frame.and_then(|frame| frame.into_data().ok()).filter(Buf::has_remaining);
        let piece = data.map(|mut data| {
            let bytes = data.copy_to_bytes(data.remaining());
            // The server keeps a first piece as it is, and with it all of the host's read buffer.
            let is_first = !mem::replace(&mut self.has_body, true);
            if is_first { Bytes::copy_from_slice(&bytes) } else { bytes }
        });
        self.traffic.push(piece, is_last);
        self.unread.take_if(|_| is_last);
        Poll::Ready(Ok(()))
    }

    fn respond(&mut self, link: Box<Link>) -> Response<ResponseBody> {
        let headers = mem::take(&mut self.headers);
        match self.traffic.take_response() {
            Progress::Whole(head, body) => {
                self.seat.as_ref().inspect(|seat| seat.give_back(link));
                whole(&head, headers, body)
            }
            Progress::Large(head, body) => {
                response(&head, headers, ResponseBody::large(body, *link))
            }
            Progress::Stream(head) => {
                response(&head, HeaderMap::new(), ResponseBody::stream(*link))
            }
            // A service that cannot fail has only its body with which to break a response off.
            Progress::Awaited | Progress::Begun(..) | Progress::Aborted => {
                bare(StatusCode::INTERNAL_SERVER_ERROR, ResponseBody::aborted())
            }
        }
    }
}

impl<B: Body + Unpin + Send + 'static> Future for ResponseFuture<B> {
    type Output = Result<Response<ResponseBody>, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let has_failed = ready!(self.poll_traffic(cx)).is_err();
        let link = self.link.take().expect("a future is not polled after it is ready");
        if has_failed {
            return Poll::Ready(Ok(bare(StatusCode::BAD_REQUEST, ResponseBody::default())));
        }
        let unread = self.unread.take().map(|unread| (unread, link.config().clone()));
        let mut response = self.respond(link);
        if let Some((unread, config)) = unread {
            unread.skip(&mut response, config);
        }
        Poll::Ready(Ok(response))
    }
}

impl<B> fmt::Debug for ResponseFuture<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

fn whole(head: &ResponseHead, headers: HeaderMap, body: Bytes) -> Response<ResponseBody> {
    // The response to `HEAD` has the length of a body that it lacks.
    let lacking = head.content_length().filter(|length| *length != body.len());
    let mut response = response(head, headers, ResponseBody::whole(body));
    response.headers_mut().extend(lacking.map(|length| (CONTENT_LENGTH, length.into())));
    response
}

fn response(
    head: &ResponseHead,
    mut headers: HeaderMap,
    body: ResponseBody,
) -> Response<ResponseBody> {
    let status = StatusCode::from_u16(head.status()).expect("a status is from 200 to 599");
    let link = body.link();
    let mut response = bare(status, body);
    if let Some(link) = link {
        response.extensions_mut().insert(link);
    }
    for field in head.headers() {
        let (name, value) = match field {
            // Nearly every response has just this, and the constants save it 350 instructions.
            ("content-type", JSON) => (CONTENT_TYPE, const { HeaderValue::from_static(JSON) }),
            (name, value) => (
                HeaderName::try_from(name).expect("a name is a token"),
                HeaderValue::from_str(value).expect("a value is printable ASCII"),
            ),
        };
        headers.append(name, value);
    }
    *response.headers_mut() = headers;
    response
}

fn bare(status: StatusCode, body: ResponseBody) -> Response<ResponseBody> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
}
