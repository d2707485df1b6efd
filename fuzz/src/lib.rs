//! What the fuzz targets share: a transport on a clock that stands still.

use std::time::Duration;

use mcp_sansio::{
    Action, CallId, ConfigBuilder, Event, Exchange, HttpEvent, Now, Request, RequestHead, Seed,
    Transport, http1,
};
use mcp_sansio_testkit::wire::{HttpRequest, HttpResponse, ResponseReader};

/// A header's name and value.
pub type Field<'a> = (&'a str, &'a [u8]);

/// What every POST needs.
pub const POST_FIELDS: [Field<'static>; 3] = [
    ("host", b"localhost"),
    ("accept", b"application/json, text/event-stream"),
    ("content-type", b"application/json"),
];

/// The only time there is.
pub fn now() -> Now {
    Now::new(Duration::ZERO, Duration::from_secs(1_800_000_000))
}

/// A transport, and one request at a time.
pub struct Endpoint {
    pub transport: Transport,
    exchange: Option<Exchange>,
}

impl Endpoint {
    pub fn new(config: ConfigBuilder) -> Self {
        let config = config.build().expect("a target's settings are valid");
        Self { transport: Transport::new(config, Seed::new([7; 32])), exchange: None }
    }

    /// Sends a request whose header values may be any bytes, as HTTP/2 could bring them.
    pub fn open(&mut self, method: &str, target: &str, fields: &[Field<'_>], body: &[u8]) {
        let head = RequestHead::new(method, target, fields.iter().copied());
        let exchange = *self.exchange.insert(self.transport.open(now(), head));
        self.transport.handle_http(now(), exchange, HttpEvent::Body(body.to_vec().into()));
        self.transport.handle_http(now(), exchange, HttpEvent::End);
    }

    /// Sends a well-formed request.
    pub fn send(&mut self, request: &HttpRequest) {
        let mut connection = http1::Connection::new(self.transport.config().clone(), now());
        connection.receive(now(), &request.head_bytes());
        let Some(http1::Input::Head(head)) = connection.poll_input() else {
            panic!("a malformed request: {request:?}");
        };
        let names = head.headers().map(|(name, value)| (str::from_utf8(name).unwrap(), value));
        self.open(head.method(), head.target(), &names.collect::<Vec<_>>(), request.body());
    }

    /// The next request for the application.
    pub fn call(&mut self) -> Option<(CallId, Request)> {
        std::iter::from_fn(|| self.transport.poll_event()).find_map(|event| match event {
            Event::Request { call, request, .. } => Some((call, request)),
            _ => None,
        })
    }

    /// What the last request has been answered so far, through the strict reader.
    pub fn response(&mut self) -> HttpResponse {
        let mut connection = http1::Connection::new(self.transport.config().clone(), now());
        connection.receive(now(), b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
        connection.poll_input();
        let exchange = self.exchange.expect("a request was sent");
        while let Some(action) = self.transport.poll_action(exchange) {
            assert_ne!(action, Action::Abort);
            connection.send(now(), action);
        }
        let mut reader = ResponseReader::default();
        reader.push(&drain(&mut connection));
        reader.responses().first().expect("the request has a response").clone()
    }
}

/// All of a connection's output.
pub fn drain(connection: &mut http1::Connection) -> Vec<u8> {
    let mut output = Vec::new();
    while !connection.output().is_empty() {
        output.extend_from_slice(connection.output());
        connection.consume(now(), connection.output().len());
    }
    output
}

/// Reads JSON as a tree. serde_json gives one key a meaning of its own, so that one is no input.
pub fn tree(text: &[u8]) -> Option<serde_json::Result<serde_json::Value>> {
    let is_plain = !text.windows(10).any(|it| it == b"::private:");
    is_plain.then(|| serde_json::from_slice(text))
}
