//! Each call has one span, as the OpenTelemetry semantic conventions for MCP describe it.

use std::fmt::Debug;
use std::io::Write;
use std::net::TcpStream;
use std::sync::{Mutex, Once};

use mcp_sansio_blocking::{
    Call, Config, Error, Handler, Handshake, Json, Request, Server, text_result,
};
use mcp_sansio_testkit::wire::HttpRequest;
use serde_json::{Value, json};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::{Registry, prelude::*};

use crate::support::{call, call_with, connect_to, exchange, text, until};

/// The fields of the spans that have closed, from every test in this process.
static CLOSED: Mutex<Vec<Value>> = Mutex::new(Vec::new());

#[test]
fn a_tool_call_has_the_conventional_name_and_attributes() {
    let mut client = connect();
    let port = client.local_addr().unwrap().port();
    exchange(&mut client, &call("greet", json!({ "name": "a private argument" })));
    let expected = json!({
        "otel.name": "tools/call greet",
        "otel.kind": "server",
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": "2026-07-28",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "greet",
        "jsonrpc.request.id": "1",
        "network.transport": "tcp",
        "network.protocol.name": "http",
        "client.address": "127.0.0.1",
        "client.port": port,
    });
    assert_eq!(spans(port, 1), [expected]);
}

#[test]
fn other_calls_name_their_target_and_their_failure() {
    let mut client = connect();
    let port = client.local_addr().unwrap().port();
    let prompt = HttpRequest::modern("seven", "prompts/get", json!({ "name": "review" }));
    let read = |uri: &str| HttpRequest::modern(1, "resources/read", json!({ "uri": uri }));
    let failed = |kind: Value| json!({ "otel.status_code": kind.as_str().and(Some("error")), "error.type": kind });
    let cases = [
        (prompt.clone(), json!({ "otel.name": "prompts/get review", "gen_ai.tool.name": null })),
        (prompt, json!({ "gen_ai.prompt.name": "review", "jsonrpc.request.id": "seven" })),
        (read("kb://s"), json!({ "otel.name": "resources/read", "mcp.resource.uri": "kb://s" })),
        (read("kb://ann:pass@s/a?token=abc#key"), json!({ "mcp.resource.uri": "kb://s/a" })),
        (call("invalid", json!({})), failed(Value::Null)),
        (call("invalid", json!({})), json!({ "rpc.status_code": "-32602" })),
        (call("invalid", json!({})), json!({ "rpc.response.status_code": null })),
        (call("failing", json!({})), failed("tool_error".into())),
        (call("panic", json!({})), failed("-32603".into())),
        (
            HttpRequest::modern(1, "server/discover", json!({})),
            json!({ "otel.name": "server/discover" }),
        ),
        (HttpRequest::modern(1, "ping", json!({})), json!({ "rpc.status_code": "-32601" })),
    ];
    for (before, (request, expected)) in cases.iter().enumerate() {
        exchange(&mut client, request);
        let span = &spans(port, before + 1)[before];
        let differs = |(name, value): (&String, &Value)| span[name] != *value;
        assert!(!expected.as_object().unwrap().iter().any(differs), "{expected} in {span}");
    }
}

#[test]
fn subscribing_and_unsubscribing_name_the_resource() {
    let mut client = connect();
    let port = client.local_addr().unwrap().port();
    let opened = exchange(&mut client, &HttpRequest::initialize("2025-11-25", json!({})));
    for method in ["resources/subscribe", "resources/unsubscribe"] {
        let request = HttpRequest::handshake(1, method, json!({ "uri": "kb://a?token=abc" }));
        exchange(&mut client, &request.session(opened.header("mcp-session-id").unwrap()));
    }

    for span in spans(port, 3).iter().filter(|span| span["otel.name"] != "initialize") {
        assert_eq!(span["mcp.resource.uri"], "kb://a", "{span}");
    }
}

#[test]
fn a_call_whose_client_leaves_is_marked_as_cancelled() {
    let mut client = connect();
    let port = client.local_addr().unwrap().port();
    client.write_all(&call("endless", json!({})).to_bytes()).unwrap();
    client.peek(&mut [0]).unwrap();
    drop(client);
    assert_eq!(spans(port, 1)[0]["error.type"], "cancelled");
}

#[test]
fn a_call_in_a_session_shows_only_the_start_of_its_id() {
    let mut client = connect();
    let port = client.local_addr().unwrap().port();
    let opened = exchange(&mut client, &HttpRequest::initialize("2025-11-25", json!({})));
    let session = opened.header("mcp-session-id").unwrap();
    let greet = HttpRequest::handshake(1, "tools/call", json!({ "name": "greet" }));
    exchange(&mut client, &greet.session(session));

    let both = spans(port, 2);
    let span = both.iter().find(|span| span["otel.name"] == "initialize").unwrap();
    assert!(both.iter().all(|it| it["mcp.session.id"] == span["mcp.session.id"]));
    assert_eq!(span["mcp.protocol.version"], "2025-11-25");
    let shown = span["mcp.session.id"].as_str().unwrap();
    assert!(!shown.is_empty() && !shown.contains(session), "{shown} for {session}");
}

#[test]
fn the_handler_runs_in_the_span_and_reads_traceparent() {
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let request = call_with("greet", json!({ "_meta": { "traceparent": parent } }));
    assert_eq!(text(&exchange(&mut connect(), &request)), format!("mcp_sansio::call {parent}"));
}

#[test]
fn the_span_of_a_line_names_a_pipe_and_no_http() {
    record();
    let server = Server::new(Config::builder("spans", "1").build().unwrap(), handler).unwrap();
    let line = std::io::Cursor::new(call("on_a_line", json!({})).body().to_vec());
    mcp_sansio_blocking::serve_lines(&server, line, std::io::sink(), None).unwrap();
    let find =
        || CLOSED.lock().unwrap().iter().find(|it| it["gen_ai.tool.name"] == "on_a_line").cloned();
    until("the span to close", || find().is_some());
    assert_eq!(find().unwrap().get("network.protocol.name"), None);
    assert_eq!(find().unwrap()["network.transport"], "pipe");
}

async fn handler(call: Call) -> Result<Json, Error> {
    call.progress(1.0, None, None).await.ok();
    match call.target().unwrap_or_default() {
        "invalid" => Err(Error::invalid_params("no")),
        "failing" => Ok(json!({ "content": [], "isError": true }).into()),
        "panic" => panic!("as the test asks"),
        "endless" => std::future::pending().await,
        _ => {
            let span = tracing::Span::current().metadata().unwrap().target();
            let parent: Option<String> = call.meta("traceparent").and_then(|it| it.parse().ok());
            Ok(text_result(&format!("{span} {}", parent.unwrap_or_default())))
        }
    }
}

/// Turns spans on for the whole process.
pub(crate) fn record() {
    static RECORD: Once = Once::new();
    RECORD.call_once(|| tracing_subscriber::registry().with(Recorder).init());
}

fn connect() -> TcpStream {
    record();
    let config = Config::builder("spans", "1").handshake(Handshake::Sessions);
    let config = config.capabilities(json!({ "tools": {}, "resources": { "subscribe": true } }));
    connect_to(Server::new(config.build().unwrap(), KnowsAll).unwrap())
}

struct KnowsAll;

impl Handler for KnowsAll {
    async fn call(&self, call: Call) -> Result<Json, Error> {
        handler(call).await
    }

    fn knows(&self, _: &Request) -> bool {
        true
    }
}

/// Waits until the client on `port` has had exactly `count` spans.
fn spans(port: u16, count: usize) -> Vec<Value> {
    let mut found = Vec::new();
    until("a span to close", || {
        found = CLOSED.lock().unwrap().clone();
        found.retain(|span| span["client.port"] == port);
        found.len() >= count
    });
    assert_eq!(found.len(), count, "{found:?}");
    found
}

struct Recorder;

impl Layer<Registry> for Recorder {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, cx: Context<'_, Registry>) {
        let mut fields = Fields(json!({}));
        attributes.record(&mut fields);
        cx.span(id).unwrap().extensions_mut().insert(fields);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, cx: Context<'_, Registry>) {
        values.record(cx.span(id).unwrap().extensions_mut().get_mut::<Fields>().unwrap());
    }

    fn on_close(&self, id: Id, cx: Context<'_, Registry>) {
        let fields = cx.span(&id).unwrap().extensions_mut().remove::<Fields>().unwrap();
        CLOSED.lock().unwrap().push(fields.0);
    }
}

struct Fields(Value);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0[field.name()] = value.into();
    }

    /// OpenTelemetry has no other integer, so its layer makes a string of a `u64`.
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0[field.name()] = value.into();
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
