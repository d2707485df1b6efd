//! The principal that tries to exhaust a server.

use std::io::{self, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mcp_sansio_testkit::wire::HttpRequest;
use serde_json::{Value, json};
use socket2::SockRef;

use super::site::Site;
use crate::client::{Client, side_by_side};
use crate::servers::Server;

/// It keeps its connections and sessions until it leaves.
pub struct Greedy<'a> {
    pub site: &'a Site,
    /// The replica that it sends to.
    pub server: &'a Server,
    pub held: Vec<Client>,
    /// When a shape that could go on for ever stops.
    pub until: Instant,
    sessions: Vec<String>,
}

impl<'a> Greedy<'a> {
    pub fn new(site: &'a Site, length: Duration) -> Self {
        let until = Instant::now() + length;
        Self { site, server: &site.server, held: Vec::new(), until, sessions: Vec::new() }
    }

    pub fn leave(mut self) {
        self.held.clear();
        let Ok(mut client) = self.connect() else { return };
        for session in &self.sessions {
            drop(client.fetch(&HttpRequest::new("DELETE", "/mcp").session(session)));
        }
    }

    pub fn connect(&self) -> Result<Client> {
        Client::connect_as(self.server, "greedy")
    }

    /// It is of the revision that has batches.
    pub fn open_session(&mut self) -> Result<String> {
        self.open_session_of("2025-03-26", json!({}))
    }

    pub fn open_session_of(&mut self, revision: &str, capabilities: Value) -> Result<String> {
        let hello = self.connect()?.fetch(&HttpRequest::initialize(revision, capabilities))?;
        let session = hello.header("mcp-session-id").context("no session")?;
        self.sessions.push(session.into());
        Ok(session.into())
    }

    /// Sends all of a request but its last `withheld` bytes on so many connections, and reads nothing.
    pub fn hold(&mut self, times: usize, request: &HttpRequest, withheld: usize) -> Result<()> {
        let bytes = Client::sign(request, Some("greedy"));
        self.hold_bytes(times, &bytes[..bytes.len() - withheld])
    }

    pub fn hold_bytes(&mut self, times: usize, bytes: &[u8]) -> Result<()> {
        for _ in 0..times {
            let mut client = self.connect()?;
            // Or else the kernel would take most of what is not read.
            SockRef::from(&client.stream).set_recv_buffer_size(4096)?;
            drop(client.stream.write_all(bytes));
            self.held.push(client);
        }
        Ok(())
    }

    /// Sends a request on so many connections at once, and again after each response.
    pub fn repeat(&self, connections: usize, request: &HttpRequest) -> Result<()> {
        let bytes = Client::sign(request, Some("greedy"));
        let send = || -> Result<()> {
            let mut client = self.connect()?;
            while Instant::now() < self.until {
                // A refusal may close the connection.
                if client.stream.write_all(&bytes).is_err() || client.response().is_err() {
                    client = self.connect()?;
                }
            }
            Ok(())
        };
        side_by_side(connections, send)
    }

    /// Sends a request on one connection as fast as that takes it, and drops the responses.
    pub fn pipeline(&self, request: &HttpRequest) -> Result<()> {
        let bytes = Client::sign(request, Some("greedy")).repeat(500);
        let stream = self.connect()?.stream;
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &stream, &mut io::sink()));
            while Instant::now() < self.until && (&stream).write_all(&bytes).is_ok() {}
            Ok(stream.shutdown(std::net::Shutdown::Both)?)
        })
    }

    /// Starts so many hundreds of slow calls in a new session.
    pub fn start_batches(&mut self, hundreds: usize) -> Result<String> {
        let session = self.open_session()?;
        let params = json!({ "name": "count", "arguments": slow() });
        let message = |id: usize| json!({ "jsonrpc": "2.0", "id": id.to_string(), "method": "tools/call", "params": params });
        let batch: Value = (0..100).map(message).collect();
        self.hold(hundreds, &HttpRequest::post(batch.to_string()).session(&session), 0)?;
        Ok(session)
    }
}

pub fn large() -> String {
    "x".repeat(4_000_000)
}

pub fn slow() -> Value {
    json!({ "to": 1, "delay_ms": 600_000 })
}
