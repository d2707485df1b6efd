//! The ways in which one principal tries to exhaust a server.

use std::io::Write;

use anyhow::Result;
use mcp_sansio_testkit::wire::HttpRequest;
use serde_json::{Value, json};
use socket2::SockRef;

use crate::client::{Client, call, call_in, modern};
use crate::servers::Server;

pub type Shape = fn(&mut Greedy<'_>) -> Result<()>;

pub const SHAPES: &[(&str, Shape)] = &[
    ("4 MB cancellations among 1,000 calls", long_cancellations),
    ("4 MB progress tokens", long_tokens),
    ("Filters of 9,000 URIs", large_filters),
    ("Subscriptions with 4 MB ids", long_ids),
    ("Slow 4 MB calls whose client leaves", abandoned_calls),
    ("4 MB results that nobody reads", unread_results),
    ("Progress that nobody reads", unread_progress),
    ("Small events in many sessions", replay_flood),
    ("16,400 slow calls in batches", batches),
    ("Stalled 4 MB uploads", stalled_uploads),
    ("Abandoned sessions that listen", abandoned_listeners),
    ("Changes and subscriptions in a session", subscriptions_and_changes),
];

/// It keeps its connections and sessions until it leaves.
pub struct Greedy<'a> {
    server: &'a Server,
    held: Vec<Client>,
    sessions: Vec<String>,
}

impl<'a> Greedy<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self { server, held: Vec::new(), sessions: Vec::new() }
    }

    pub fn leave(mut self) {
        self.held.clear();
        let Ok(mut client) = self.connect() else { return };
        for session in &self.sessions {
            drop(client.fetch(&HttpRequest::new("DELETE", "/mcp").session(session)));
        }
    }

    fn connect(&self) -> Result<Client> {
        let mut client = Client::connect(self.server)?;
        client.token = Some("greedy");
        Ok(client)
    }

    /// It is of the revision that has batches.
    fn open_session(&mut self) -> Result<String> {
        let hello = self.connect()?.fetch(&HttpRequest::initialize("2025-03-26", json!({})))?;
        let session = anyhow::Context::context(hello.header("mcp-session-id"), "no session")?;
        self.sessions.push(session.into());
        Ok(session.into())
    }

    /// Sends all of a request but its last `withheld` bytes on so many connections, and reads nothing.
    fn hold(&mut self, times: usize, request: &HttpRequest, withheld: usize) -> Result<()> {
        let bytes = self.connect()?.signed(request);
        for _ in 0..times {
            let mut client = self.connect()?;
            // Or else the kernel would take most of what is not read.
            SockRef::from(&client.stream).set_recv_buffer_size(4096)?;
            drop(client.stream.write_all(&bytes[..bytes.len() - withheld]));
            self.held.push(client);
        }
        Ok(())
    }

    /// Starts so many hundreds of slow calls in a new session.
    fn start_batches(&mut self, hundreds: usize) -> Result<String> {
        let session = self.open_session()?;
        let params = json!({ "name": "count", "arguments": slow() });
        let message = |id: usize| json!({ "jsonrpc": "2.0", "id": id.to_string(), "method": "tools/call", "params": params });
        let batch: Value = (0..100).map(message).collect();
        self.hold(hundreds, &HttpRequest::post(batch.to_string()).session(&session), 0)?;
        Ok(session)
    }
}

fn large() -> String {
    "x".repeat(4_000_000)
}

fn slow() -> Value {
    json!({ "to": 1, "delay_ms": 600_000 })
}

fn long_cancellations(greedy: &mut Greedy<'_>) -> Result<()> {
    let session = greedy.start_batches(10)?;
    let params = json!({ "requestId": large() + "\n" });
    let cancel = HttpRequest::handshake(Value::Null, "notifications/cancelled", params);
    greedy.hold(10, &cancel.session(&session), 0)
}

fn long_tokens(greedy: &mut Greedy<'_>) -> Result<()> {
    let meta = json!({ "progressToken": [large()] });
    let params = json!({ "name": "count", "arguments": { "to": 1000 }, "_meta": meta });
    greedy.hold(10, &modern("tools/call", params), 0)
}

fn large_filters(greedy: &mut Greedy<'_>) -> Result<()> {
    let uris: Vec<String> = (0..9000).map(|number: u32| number.to_string()).collect();
    let params = json!({ "notifications": { "resourceSubscriptions": uris } });
    greedy.hold(200, &modern("subscriptions/listen", params), 0)
}

fn long_ids(greedy: &mut Greedy<'_>) -> Result<()> {
    let params = json!({ "notifications": { "toolsListChanged": true } });
    greedy.hold(50, &HttpRequest::modern(large(), "subscriptions/listen", params), 0)
}

fn abandoned_calls(greedy: &mut Greedy<'_>) -> Result<()> {
    let mut arguments = slow();
    arguments["message"] = large().into();
    let request = call_in(&greedy.open_session()?, "count", arguments);
    for _ in 0..100 {
        greedy.hold(1, &request, 0)?;
        // It stays until its stream has opened, or it is refused.
        drop(greedy.held.pop().map(|mut client| client.skip_past("HTTP/1.1")));
    }
    Ok(())
}

fn unread_results(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.hold(150, &call("echo", json!({ "text": large() })), 0)
}

fn unread_progress(greedy: &mut Greedy<'_>) -> Result<()> {
    let arguments = json!({ "to": u32::MAX, "delay_ms": 1, "message": "x".repeat(16_000) });
    greedy.hold(700, &call("count", arguments), 0)
}

fn replay_flood(greedy: &mut Greedy<'_>) -> Result<()> {
    for _ in 0..120 {
        let request = call_in(&greedy.open_session()?, "count", json!({ "to": 8000 }));
        let mut client = greedy.connect()?;
        client.send(&request.header("Connection", "close"))?;
        std::io::copy(&mut client.stream, &mut std::io::sink())?;
    }
    Ok(())
}

fn batches(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.start_batches(164).map(drop)
}

fn stalled_uploads(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.hold(80, &call("echo", json!({ "text": large() })), 1)
}

fn abandoned_listeners(greedy: &mut Greedy<'_>) -> Result<()> {
    for _ in 0..1000 {
        let listen = HttpRequest::listen(&greedy.open_session()?);
        greedy.hold(1, &listen, 0)?;
    }
    Ok(())
}

fn subscriptions_and_changes(greedy: &mut Greedy<'_>) -> Result<()> {
    let (session, mut client) = (greedy.open_session()?, greedy.connect()?);
    for number in 0..9000 {
        let params = json!({ "uri": number.to_string() });
        client
            .fetch(&HttpRequest::handshake(1, "resources/subscribe", params).session(&session))?;
        client.fetch(&call("announce", json!({})))?;
    }
    Ok(())
}
