//! Every span and log line.
//!
//! A client's text is recorded only as a string field, and shortened. Tokens, params and whole
//! session ids are never recorded.

use std::io;

use mcp_sansio::{Error, Event, Json, Refusal, Request};
use tracing::field::Empty;
use tracing::{Span, debug, error, info, info_span, warn};

use super::peer::Peer;

const TARGET: &str = "mcp_sansio";

/// The span of one call, by the OpenTelemetry semantic conventions for MCP.
pub(crate) fn span(request: &Request) -> Span {
    let method = || short(request.method());
    let target = |of: &str| request.target().filter(|_| request.method() == of).map(short);
    let peer = || Peer::of(request.head()).address();
    info_span!(
        target: "mcp_sansio::call",
        "mcp",
        otel.name = match target("tools/call").or(target("prompts/get")) {
            Some(name) => format!("{} {name}", method()),
            None => method().to_owned(),
        },
        otel.kind = "server",
        otel.status_code = Empty,
        mcp.method.name = method(),
        mcp.protocol.version = request.revision().as_str(),
        mcp.session.id = request.session().map(debug),
        mcp.resource.uri = target("resources/read"),
        gen_ai.operation.name = target("tools/call").map(|_| "execute_tool"),
        gen_ai.tool.name = target("tools/call"),
        gen_ai.prompt.name = target("prompts/get"),
        jsonrpc.request.id = request.id().map(|id| id.parse().unwrap_or(id.to_string())).as_deref().map(short),
        client.address = peer().map(|address| display(address.ip())),
        client.port = peer().map(|address| address.port()),
        "error.type" = Empty,
        rpc.response.status_code = Empty,
    )
}

pub(crate) fn outcome(span: &Span, outcome: Result<&Json, &Error>) {
    if span.is_disabled() {
        return;
    }
    match outcome {
        Ok(result) if result.get("isError").is_some_and(|it| it.as_bytes() == b"true") => {
            fail(span, "tool_error")
        }
        Ok(_) => {}
        Err(error) => {
            let code = error.code().to_string();
            span.record("rpc.response.status_code", &code);
            fail(span, &code);
        }
    }
}

pub(crate) fn cancelled(span: &Span) {
    fail(span, "cancelled");
}

fn fail(span: &Span, kind: &str) {
    span.record("error.type", kind).record("otel.status_code", "error");
}

pub(crate) fn event(event: &Event) {
    match event {
        Event::Refused(refusal) => refused(refusal),
        Event::Cancelled { reason, .. } => debug!(target: TARGET, ?reason, "a call was cancelled"),
        Event::SessionOpened { session, .. } => debug!(target: TARGET, ?session, "a session began"),
        Event::SessionEnded { session, reason, .. } => {
            debug!(target: TARGET, ?session, ?reason, "a session ended")
        }
        Event::Dropped { session, messages, .. } => {
            info!(target: TARGET, ?session, messages, "messages that no listener fetched were dropped");
        }
        Event::PeerJoined { node, .. } => {
            info!(target: TARGET, node = format_args!("{node:016x}"), "a peer joined")
        }
        Event::PeerGone { node, has_left: true, .. } => {
            info!(target: TARGET, node = format_args!("{node:016x}"), "a peer left")
        }
        Event::PeerGone { node, .. } => {
            warn!(target: TARGET, node = format_args!("{node:016x}"), "a peer was lost")
        }
        Event::SessionsTakenOver { sessions, .. } => {
            info!(target: TARGET, sessions, "sessions were taken over")
        }
        _ => {}
    }
}

pub(crate) fn refused(refusal: &Refusal) {
    info!(target: TARGET, status = refusal.status(), reason = ?refusal.reason(), "refused: {refusal}");
}

/// A cause can quote the client, so it is a string field too.
#[cfg(feature = "schemars")]
pub(crate) fn tool_failed(error: &(dyn std::error::Error + 'static)) {
    let causes = std::iter::successors(Some(error), |it| it.source()).take(16);
    let causes: Vec<String> = causes.map(|it| format!("{:.1000}", it.to_string())).collect();
    error!(target: TARGET, cause = causes.join(": "), "a tool failed");
}

pub(crate) fn panicked() {
    error!(target: TARGET, "a handler panicked");
}

pub(crate) fn progress_left_out() {
    debug!(target: TARGET, "a progress report that did not rise was left out");
}

pub(crate) fn accept_failed(error: &io::Error) {
    warn!(target: TARGET, %error, "cannot accept a connection");
}

fn short(text: &str) -> &str {
    text.char_indices().nth(128).map_or(text, |(end, _)| &text[..end])
}
