//! Any bytes on a connection: we find the requests that hyper finds, however the bytes are split.

#![no_main]

use std::cell::RefCell;
use std::io;
use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::rt::{Read, ReadBufCursor, Write};
use mcp_sansio::http1::{Connection, Input};
use mcp_sansio::{Action, Config, HttpEvent};
use mcp_sansio_fuzz::now;

/// What we refuse on purpose, though hyper reads it.
const STRICTER: [&str; 6] = [
    "the Host header is",
    "Content-Length is repeated",
    "Transfer-Encoding is repeated",
    "exclude each other",
    "the only Transfer-Encoding",
    "the chunk framing is broken",
];
/// What hyper refuses though it moves no boundary between requests: odd targets, which then match
/// no path of ours, and odd trailers, which we drop.
const LAXER: [&str; 6] =
    ["Parse(Uri", "railer", "error: Header", "error: NewLine", "error: Token", "error: TooMany"];

static CONFIG: LazyLock<Config> = LazyLock::new(|| Config::builder("fuzz", "1").build().unwrap());

#[derive(Debug, Default, PartialEq)]
struct Reading {
    requests: Vec<Request>,
    error: Option<String>,
}

#[derive(Debug, PartialEq)]
struct Request {
    method: String,
    path: Option<String>,
    fields: Vec<(Vec<u8>, Vec<u8>)>,
    body: Vec<u8>,
}

impl Request {
    fn new<'a>(
        method: &str,
        target: &str,
        fields: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Self {
        let mut fields: Vec<_> =
            fields.map(|(name, value)| (name.to_ascii_lowercase(), value.to_vec())).collect();
        fields.sort();
        // hyper rewrites the other forms of target, and drops a fragment.
        let path = target.strip_prefix('/').and_then(|it| it.split('#').next()).map(String::from);
        Self { method: method.into(), path, fields, body: Vec::new() }
    }

    /// Whether a server may stop reading after it.
    fn may_be_last(&self) -> bool {
        let has = |wanted: &str| self.fields.iter().any(|(name, _)| name == wanted.as_bytes());
        self.method == "CONNECT" || has("connection") || has("upgrade")
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (ours, theirs) = (read(bytes, usize::MAX), read_with_hyper(bytes));
    for piece in [1, 2 + bytes.len() % 29] {
        assert_eq!(read(bytes, piece), ours, "in pieces of {piece}");
    }
    for (ours, theirs) in ours.requests.iter().zip(&theirs.requests) {
        assert_eq!(ours, theirs);
    }
    let (shorter, excuses) = match ours.requests.len().cmp(&theirs.requests.len()) {
        std::cmp::Ordering::Equal => return,
        std::cmp::Ordering::Less => (&ours, &STRICTER[..]),
        std::cmp::Ordering::Greater => (&theirs, &LAXER[..]),
    };
    let is_excused = match &shorter.error {
        Some(error) => excuses.iter().any(|excuse| error.contains(excuse)),
        None => shorter.requests.last().is_some_and(Request::may_be_last),
    };
    assert!(is_excused, "we read {ours:?}, and hyper {theirs:?}");
});

fn read(bytes: &[u8], piece: usize) -> Reading {
    let mut connection = Connection::new(CONFIG.clone(), now());
    let (mut reading, mut request) = (Reading::default(), None);
    for piece in bytes.chunks(piece) {
        connection.receive(now(), piece);
        while let Some(input) = connection.poll_input() {
            match input {
                Input::Head(head) => {
                    request = Some(Request::new(head.method(), head.target(), head.headers()));
                    connection.send(now(), Action::Continue);
                }
                Input::Http(HttpEvent::Body(more)) => request.as_mut().unwrap().body.extend(more),
                Input::Http(HttpEvent::End) => {
                    reading.requests.push(request.take().unwrap());
                    connection.send(now(), Action::End);
                }
                Input::Http(HttpEvent::Closed) => {}
                Input::Http(other) => panic!("this target does not know {other:?}"),
                Input::Refused(refusal) => reading.error = Some(refusal.to_string()),
            }
        }
    }
    reading
}

fn read_with_hyper(bytes: &[u8]) -> Reading {
    let reading = RefCell::new(Reading::default());
    let answer = |request: hyper::Request<Incoming>| async {
        let (head, body) = request.into_parts();
        let fields = head.headers.iter().map(|(name, value)| (name.as_ref(), value.as_bytes()));
        let mut request = Request::new(head.method.as_str(), &head.uri.to_string(), fields);
        request.body = body.collect().await?.to_bytes().into();
        reading.borrow_mut().requests.push(request);
        Ok::<_, hyper::Error>(hyper::Response::new(String::new()))
    };
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.half_close(true).auto_date_header(false);
    let mut serving =
        pin!(builder.serve_connection(Socket(bytes), hyper::service::service_fn(answer)));
    loop {
        if let Poll::Ready(end) = serving.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return Reading {
                error: end.err().map(|error| format!("{error:?}")),
                ..reading.take()
            };
        }
    }
}

/// Gives its bytes and then the end, and takes any output.
struct Socket<'a>(&'a [u8]);

impl Read for Socket<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let (given, rest) = self.0.split_at(self.0.len().min(buffer.remaining()));
        buffer.put_slice(given);
        self.0 = rest;
        Poll::Ready(Ok(()))
    }
}

impl Write for Socket<'_> {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, it: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Ok(it.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
