//! A strict reader of a transport's actions. It panics at any that is out of order.

use mcp_sansio::{Action, Exchange, Transport};

use super::HttpResponse;

/// Reads the response of one exchange from a [`Transport`], with no HTTP stack between them.
///
/// ```
/// use std::time::Duration;
/// use mcp_sansio::{Config, Now, Seed, Transport, json};
/// use mcp_sansio_testkit::wire::HttpRequest;
///
/// let now = Now::new(Duration::ZERO, Duration::ZERO);
/// let mut transport = Transport::new(Config::builder("notes", "1").build()?, Seed::new([0; 32]));
///
/// let mut reader = HttpRequest::handshake(1, "ping", json!({})).send(now, &mut transport);
///
/// assert_eq!(reader.read(&mut transport).unwrap().json()["result"], json!({}));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ExchangeReader {
    exchange: Exchange,
    response: Option<HttpResponse>,
    has_continued: bool,
    is_aborted: bool,
}

impl ExchangeReader {
    /// A reader for an exchange from which nothing has been pulled.
    pub fn new(exchange: Exchange) -> Self {
        Self { exchange, response: None, has_continued: false, is_aborted: false }
    }

    /// The exchange that it reads.
    pub fn exchange(&self) -> Exchange {
        self.exchange
    }

    /// Pulls every action that is ready, and gives the response if it has begun.
    pub fn read(&mut self, transport: &mut Transport) -> Option<&HttpResponse> {
        while self.pull(transport) {}
        self.response()
    }

    /// Pulls one action, as a slow client would, and says whether there was one.
    pub fn pull(&mut self, transport: &mut Transport) -> bool {
        // `Transport::poll` takes an abort itself, and leaves no exchange.
        let is_complete = self.response().is_some_and(HttpResponse::is_complete);
        self.is_aborted |= !is_complete && !transport.is_open(self.exchange);
        transport.poll_action(self.exchange).map(|action| self.push(&action)).is_some()
    }

    /// Takes an action that the caller has pulled.
    pub fn push(&mut self, action: &Action) {
        let has_ended = self.is_aborted || self.response().is_some_and(HttpResponse::is_complete);
        assert!(!has_ended, "{action:?} follows the end");
        match (action, &mut self.response) {
            (Action::Continue, None) if !self.has_continued => self.has_continued = true,
            (Action::Head(head), None) => self.response = Some(HttpResponse::begin(head)),
            (Action::Body(body), Some(it)) if !it.is_stream() && it.body().is_empty() => {
                assert_eq!(it.header("content-length"), Some(&*body.len().to_string()));
                it.extend(body);
            }
            (Action::Sse(frame), Some(it)) if it.is_stream() => it.extend(&frame.to_vec()),
            (Action::End, Some(it)) => it.complete(),
            (Action::Abort, _) => self.is_aborted = true,
            (action, response) => panic!("{action:?} follows {response:?}"),
        }
    }

    /// As much of the response as has been pulled.
    pub fn response(&self) -> Option<&HttpResponse> {
        self.response.as_ref()
    }

    /// Whether a pull has found that the exchange was broken off before the end of its response.
    pub fn is_aborted(&self) -> bool {
        self.is_aborted
    }
}
