//! One connection to the server under test. Whatever it waits for in vain is a panic.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use socket2::{Domain, SockRef, Socket, Type};

use crate::wire::{HttpRequest, HttpResponse, ResponseReader};

/// The kernel's buffer at each end. Left alone, it grows to many megabytes.
pub(super) const SOCKET_BYTES: usize = 128 * 1024;

pub(super) struct Client {
    stream: TcpStream,
    reader: ResponseReader,
    patience: Duration,
    is_closed: bool,
}

impl Client {
    pub(super) fn connect(address: SocketAddr, patience: Duration) -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_recv_buffer_size(SOCKET_BYTES)?;
        socket.set_send_buffer_size(SOCKET_BYTES)?;
        socket.connect_timeout(&address.into(), patience)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_write_timeout(Some(patience))?;
        Ok(Self {
            stream: socket.into(),
            reader: ResponseReader::default(),
            patience,
            is_closed: false,
        })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.stream.local_addr().expect("a connected socket has an address")
    }

    pub(super) fn send(&mut self, request: &HttpRequest) {
        self.write(&request.to_bytes());
    }

    #[track_caller]
    pub(super) fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).expect("the server takes what is sent");
    }

    /// Sends `byte` again and again, slowly, until a response comes.
    pub(super) fn trickle(&mut self, byte: u8) -> HttpResponse {
        let deadline = Instant::now() + self.patience;
        while self.is_silent_for(Duration::from_millis(50)) {
            assert!(Instant::now() < deadline, "gave up waiting for a trickle to be cut off");
            // The server may have closed just now, and its response is still to be read.
            drop(self.stream.write_all(&[byte]));
        }
        self.response()
    }

    pub(super) fn fetch(&mut self, request: &HttpRequest) -> HttpResponse {
        self.send(request);
        self.response()
    }

    /// Takes the next whole response.
    #[track_caller]
    pub(super) fn response(&mut self) -> HttpResponse {
        self.wait("a whole response", |it| it.first().is_some_and(HttpResponse::is_complete));
        self.reader.take().expect("it is complete")
    }

    /// The response so far, once `holds` is true of it.
    #[track_caller]
    pub(super) fn until(
        &mut self,
        what: &str,
        holds: impl Fn(&HttpResponse) -> bool,
    ) -> HttpResponse {
        self.wait(what, |it| it.first().is_some_and(&holds));
        self.reader.responses()[0].clone()
    }

    /// The response's messages so far, once there are `count` or more.
    #[track_caller]
    pub(super) fn messages(&mut self, count: usize) -> Vec<Value> {
        self.until(&format!("{count} messages"), |it| it.messages().len() >= count).messages()
    }

    #[track_caller]
    pub(super) fn wait_for_continue(&mut self) {
        self.wait("100 Continue", |it| it.reader.continues() > 0);
    }

    /// Waits for the server to close, and gives a response that has not been taken, if any.
    #[track_caller]
    pub(super) fn wait_for_close(&mut self) -> Option<HttpResponse> {
        self.wait("the server to close the connection", |it| it.is_closed);
        self.first().cloned()
    }

    pub(super) fn is_silent_for(&mut self, time: Duration) -> bool {
        !self.read(time)
    }

    /// Ends our input and keeps the socket, so that only reading can tell the server.
    pub(super) fn half_close(&self) {
        self.stream.shutdown(Shutdown::Write).expect("the connection is open");
    }

    pub(super) fn reset(self) {
        SockRef::from(&self.stream).set_linger(Some(Duration::ZERO)).expect("the socket is open");
    }

    fn first(&self) -> Option<&HttpResponse> {
        self.reader.responses().first()
    }

    #[track_caller]
    fn wait(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + self.patience;
        while !holds(self) {
            let left = deadline.saturating_duration_since(Instant::now());
            assert!(!self.is_closed, "the connection closed before {what}; {}", self.summary());
            assert!(!left.is_zero(), "gave up waiting for {what}; {}", self.summary());
            self.read(left);
        }
    }

    /// Says whether anything happened within `time`.
    fn read(&mut self, time: Duration) -> bool {
        let mut buffer = [0; 64 * 1024];
        // Some systems refuse this on a socket that has been reset, where no read waits.
        drop(self.stream.set_read_timeout(Some(time)));
        match self.stream.read(&mut buffer).map_err(|error| error.kind()) {
            Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {
                return false;
            }
            Ok(0) | Err(_) => self.is_closed = true,
            Ok(count) => self.reader.push(&buffer[..count]),
        }
        true
    }

    fn summary(&self) -> String {
        self.first().map_or("no response had begun".into(), |response| {
            let tail = &response.body()[response.body().len().saturating_sub(300)..];
            format!("a {} ended with {:?}", response.status(), String::from_utf8_lossy(tail))
        })
    }
}

/// A 2026-07-28 call that asks for progress and logs, and can answer a question.
pub(super) fn call(tool: &str, arguments: Value) -> HttpRequest {
    HttpRequest::modern(1, "tools/call", params(tool, arguments))
}

pub(super) fn params(tool: &str, arguments: Value) -> Value {
    let meta = json!({
        "progressToken": "p",
        "io.modelcontextprotocol/logLevel": "info",
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} },
    });
    json!({ "name": tool, "arguments": arguments, "_meta": meta })
}

/// A 2025-11-25 call that asks for progress.
pub(super) fn handshake_call(tool: &str, arguments: Value) -> HttpRequest {
    let params = json!({ "name": tool, "arguments": arguments, "_meta": { "progressToken": "p" } });
    HttpRequest::handshake(1, "tools/call", params)
}

/// The last message of a response.
#[track_caller]
pub(super) fn last(response: &HttpResponse) -> Value {
    response.messages().pop().unwrap_or_else(|| panic!("a {} has no message", response.status()))
}

/// The text of the tool's result that ends a response.
#[track_caller]
pub(super) fn text(response: &HttpResponse) -> String {
    let last = last(response);
    last["result"]["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("no text in {last}"))
        .into()
}

/// The progress values of a response.
pub(super) fn progress(response: &HttpResponse) -> Vec<usize> {
    let value = |message: &Value| Some(message["params"]["progress"].as_f64()? as usize);
    response.messages().iter().filter_map(value).collect()
}

/// Checks that a response counts from 1 to `to`, and then gives its result.
#[track_caller]
pub(super) fn assert_counts(response: &HttpResponse, to: usize) {
    assert_eq!(progress(response), Vec::from_iter(1..=to), "progress has a gap or a repeat");
    assert_eq!(text(response), "done");
}
