//! The span of each call, by the OpenTelemetry semantic conventions for MCP.

use std::collections::HashMap;

use mcp_sansio::{Error, Json, Outcome, Request, RequestHead, Revision, SessionId, redacted_uri};
use tracing::field::Empty;
use tracing::{Level, Span, info_span, span_enabled};

use super::{Telemetry, TraceParent};
use crate::app::faults::contain;
use crate::app::peer::Peer;

const TARGET: &str = "mcp_sansio::call";
/// These codes say that the client sent what cannot be served, which is no error of the server.
/// The conventions list the first five, and 2026-07-28 gives the others a 400.
const CLIENT_MISTAKES: [i64; 8] = [-32700, -32600, -32601, -32602, -32002, -32020, -32021, -32022];
/// What MCP lets a client send. Any other method is the client's own text.
const METHODS: [&str; 22] = [
    "completion/complete",
    "initialize",
    "logging/setLevel",
    "notifications/cancelled",
    "notifications/initialized",
    "notifications/progress",
    "notifications/roots/list_changed",
    "ping",
    "prompts/get",
    "prompts/list",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "resources/templates/list",
    "resources/unsubscribe",
    "server/discover",
    "subscriptions/listen",
    "tasks/cancel",
    "tasks/get",
    "tasks/update",
    "tools/call",
    "tools/list",
];
/// The longest value of a trace context that is passed on. W3C Baggage allows this much.
const CONTEXT_BYTES: usize = 8192;

/// What a span says of its request.
struct Subject<'a> {
    method: &'a str,
    target: Option<&'a str>,
    /// Whether the handler has the tool, the prompt or the method that the client has named.
    is_known: bool,
    id: Option<Json>,
    revision: Option<Revision>,
    session: Option<SessionId>,
    head: &'a RequestHead,
    meta: &'a dyn Fn(&str) -> Option<Json>,
}

pub(crate) fn has_spans() -> bool {
    span_enabled!(target: TARGET, Level::INFO)
}

impl Telemetry {
    /// The span in which a handler runs. `knows` asks the handler whether it has what the request names.
    pub(crate) fn span(&self, request: &Request, knows: impl FnOnce() -> bool) -> Span {
        if !has_spans() {
            return Span::none();
        }
        let subject = Subject {
            method: request.method(),
            target: request.target(),
            is_known: contain(knows) == Some(true),
            id: request.id(),
            revision: Some(request.revision()),
            session: request.session(),
            head: request.head(),
            meta: &|key| request.meta(key),
        };
        subject.span(self.trace_parent.as_ref())
    }

    /// Gives a span to a message that reached no handler. It is made afterwards, and has no length.
    pub(super) fn finished(&self, outcome: &Outcome) {
        let Some(method) = outcome.method().filter(|_| !outcome.was_offered() && has_spans())
        else {
            return;
        };
        let subject = Subject {
            method,
            target: outcome.target(),
            is_known: false,
            id: outcome.id(),
            revision: outcome.revision(),
            session: outcome.session(),
            head: outcome.head(),
            meta: &|key| outcome.meta(key),
        };
        let span = subject.span(self.trace_parent.as_ref());
        match (outcome.error_code(), outcome.status()) {
            (_, Some(status @ 500..)) => fail(&span, &status.to_string()),
            (Some(code), _) => record_code(&span, code),
            (None, _) => {}
        }
    }
}

pub(crate) fn answered(span: &Span, outcome: Result<&Json, &Error>) {
    if span.is_disabled() {
        return;
    }
    match outcome {
        Ok(result) if result.get("isError").is_some_and(|it| it.as_bytes() == b"true") => {
            fail(span, "tool_error")
        }
        Ok(_) => {}
        Err(error) => record_code(span, error.code()),
    }
}

pub(crate) fn cancelled(span: &Span) {
    fail(span, "cancelled");
}

fn record_code(span: &Span, code: i64) {
    let text = code.to_string();
    span.record("rpc.status_code", &text);
    if !CLIENT_MISTAKES.contains(&code) {
        fail(span, &text);
    }
}

fn fail(span: &Span, kind: &str) {
    span.record("error.type", kind).record("otel.status_code", "error");
}

impl Subject<'_> {
    fn span(&self, trace_parent: Option<&TraceParent>) -> Span {
        let method = short(self.method);
        let target = |of: &str| self.target.filter(|_| method == of).map(short);
        let uri = self.target.filter(|_| method.starts_with("resources/")).map(redacted_uri);
        let peer = Peer::of(self.head).address();
        let id: Option<String> = self.id.as_ref().map(|id| id.parse().unwrap_or(id.to_string()));
        let span = info_span!(
            target: TARGET,
            "mcp",
            otel.name = self.name(),
            otel.kind = "server",
            otel.status_code = Empty,
            mcp.method.name = method,
            mcp.protocol.version = self.revision.map(Revision::as_str),
            mcp.session.id = self.session.map(debug),
            mcp.resource.uri = uri.as_deref().map(short),
            gen_ai.operation.name = target("tools/call").map(|_| "execute_tool"),
            gen_ai.tool.name = target("tools/call"),
            gen_ai.prompt.name = target("prompts/get"),
            jsonrpc.request.id = id.as_deref().map(short),
            network.transport = peer.map(|_| "tcp").or(self.head.is_line().then_some("pipe")),
            network.protocol.name = (!self.head.is_line()).then_some("http"),
            client.address = peer.map(|address| display(address.ip())),
            // OpenTelemetry's layer makes a string of an unsigned number.
            client.port = peer.map(|address| i64::from(address.port())),
            "error.type" = Empty,
            rpc.status_code = Empty,
        );
        if let Some(adopt) = trace_parent
            && let Some(context) = self.trace_context()
        {
            contain(|| adopt(&span, &context));
        }
        span
    }

    /// A backend indexes spans by name, so no text that a client has made up may get into one.
    fn name(&self) -> String {
        match (self.method, self.target) {
            (method @ ("tools/call" | "prompts/get"), Some(name)) if self.is_known => {
                format!("{method} {}", short(name))
            }
            (method, _) if self.is_known || METHODS.contains(&method) => short(method).into(),
            _ => "mcp".into(),
        }
    }

    /// The header belongs to the HTTP request, which can carry several messages, so `_meta` wins.
    fn trace_context(&self) -> Option<HashMap<String, String>> {
        let in_meta = |key: &str| (self.meta)(key)?.parse::<String>().ok();
        let in_head = |key: &str| {
            let fields = self.head.headers().filter(|it| it.0.eq_ignore_ascii_case(key.as_bytes()));
            // The other two are lists, which may be spread over several fields.
            let most = if key == "traceparent" { 1 } else { usize::MAX };
            let values: Vec<&[u8]> = fields.map(|(_, value)| value).take(most).collect();
            String::from_utf8(values.join(&b',')).ok().filter(|it| !it.is_empty())
        };
        let sources = [&in_meta as &dyn Fn(&str) -> Option<String>, &in_head];
        let read = sources.into_iter().find(|read| read("traceparent").is_some())?;
        let entry =
            |key: &str| Some((key.into(), read(key).filter(|it| it.len() <= CONTEXT_BYTES)?));
        Some(["traceparent", "tracestate", "baggage"].into_iter().filter_map(entry).collect())
    }
}

fn short(text: &str) -> &str {
    text.char_indices().nth(128).map_or(text, |(end, _)| &text[..end])
}
