//! What a client carries and brings back: sealed state, and the ids of events, sessions and
//! questions. Each works as it was issued, and nothing else does.
//!
//! The input is lines: pairs of bytes that say where and how to spoil what was issued, an event id,
//! the arguments of a call, and the arguments of its retry.

#![no_main]

use std::collections::BTreeSet;

use mcp_sansio::{Config, Handshake, InputRequired, Json, Notification};
use mcp_sansio_fuzz::{Endpoint, Field, POST_FIELDS, now, tree};
use mcp_sansio_testkit::wire::{HttpRequest, HttpResponse, SseFrame};
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.splitn(4, |byte| *byte == b'\n');
    let [edits, event, first, retry] = std::array::from_fn(|_| lines.next().unwrap_or_default());
    match (tree(first), tree(retry)) {
        (Some(Ok(first)), Some(Ok(parsed))) => sealed_state(edits, &first, retry, &parsed),
        _ => session(edits, event),
    }
});

fn spoil(issued: &str, edits: &[u8]) -> String {
    let mut text: Vec<char> = issued.chars().collect();
    for &[at, with] in edits.as_chunks().0 {
        let at = usize::from(at) % (text.len() + 1);
        let removed = at..text.len().min(at + usize::from(with < 0x80));
        text.splice(removed, (with != 0).then_some(char::from(with & 0x7f)));
    }
    text.into_iter().collect()
}

fn sealed_state(edits: &[u8], first: &Value, retry: &[u8], parsed: &Value) {
    let mut endpoint = Endpoint::new(Config::builder("fuzz", "1"));
    let mut call = |arguments: &str, state: Option<&str>| {
        let params = json!({ "name": "ask", "arguments": { "it": "?" }, "requestState": state });
        let request = HttpRequest::modern(1, "tools/call", params);
        let body = str::from_utf8(request.body()).unwrap().replacen(r#""?""#, arguments, 1);
        let mirrors: [Field<'_>; 3] = [
            ("mcp-protocol-version", b"2026-07-28"),
            ("mcp-method", b"tools/call"),
            ("mcp-name", b"ask"),
        ];
        endpoint.open("POST", "/mcp", &[POST_FIELDS, mirrors].concat(), body.as_bytes());
        let (call, request) = endpoint.call()?;
        assert_eq!(request.state().cloned(), state.map(|_| Json::from(json!([first]))));
        let result = InputRequired::new().state(json!([first]));
        endpoint.transport.respond(now(), call, Ok(result.into())).unwrap();
        endpoint.response().json()["result"]["requestState"].as_str().map(String::from)
    };
    // Arguments that are nested too deep get no state.
    let Some(sealed) = call(&first.to_string(), None) else {
        return;
    };
    assert!(call(&format!("{first:#}"), Some(&sealed)).is_some(), "spacing made a difference");
    let brought = spoil(&sealed, edits);
    if call(str::from_utf8(retry).unwrap(), Some(&brought)).is_some() {
        assert_eq!(brought, sealed);
        assert!(is_same(first, parsed), "state for {first} opened for {parsed}");
    }
}

/// Equality, with numbers compared by value.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_same(a, b))
        }
        _ => a == b,
    }
}

/// A session with a finished call, and one that waits for an answer.
fn session(edits: &[u8], event: &[u8]) {
    let mut endpoint = Endpoint::new(Config::builder("fuzz", "1").handshake(Handshake::Sessions));
    endpoint.send(&HttpRequest::initialize("2025-11-25", json!({})));
    let session = endpoint.response().header("mcp-session-id").unwrap().to_owned();
    let streams = [true, false].map(|finishes| {
        endpoint.send(&HttpRequest::handshake(1, "work", json!({})).session(&session));
        let (call, _) = endpoint.call().unwrap();
        let note = Notification::new("note", json!({ "finishes": finishes })).unwrap();
        endpoint.transport.notify(now(), call, note).unwrap();
        match finishes {
            true => endpoint.transport.respond(now(), call, Ok(json!({}).into())).unwrap(),
            false => drop(endpoint.transport.request(now(), call, "ping", None).unwrap()),
        }
        endpoint.response()
    });

    let brought = spoil(&session, edits);
    let fields = [POST_FIELDS[0], POST_FIELDS[1], ("mcp-session-id", brought.as_bytes())];
    endpoint.open("GET", "/mcp", &[&fields[..], &[("last-event-id", event)]].concat(), b"");
    let resumed = endpoint.response();
    let expected = streams.iter().find_map(|stream| after(stream, event.trim_ascii()));
    // A comma outside quotation marks joins copies of the field, and those must agree.
    let copies: BTreeSet<&str> = brought.split(',').map(str::trim_ascii).collect();
    match resumed.status() {
        404 if brought.contains('"') => {}
        status if copies.len() > 1 => assert_eq!(status, 400),
        404 => assert_ne!(brought, session),
        400 => assert_eq!(expected, None),
        _ => assert!(copies.contains(session.as_str())),
    }
    if resumed.status() == 200 && !event.trim_ascii().is_empty() {
        let replayed = resumed.messages();
        assert!(streams.iter().any(|stream| stream.messages().ends_with(&replayed)));
        assert!(expected.is_none_or(|expected| expected == replayed));
    }

    let question = streams[1].messages()[1]["id"].as_str().unwrap().to_owned();
    let brought = spoil(&question, edits);
    endpoint.send(&HttpRequest::answer(&json!(brought), json!({})).session(&session));
    assert_eq!(endpoint.response().status(), if brought == question { 202 } else { 400 });
}

/// What follows the event `id` in `stream`, if that can be resumed from there.
fn after(stream: &HttpResponse, id: &[u8]) -> Option<Vec<Value>> {
    let place = stream.frames().iter().position(|frame| match frame {
        SseFrame::Priming { id: own, .. } | SseFrame::Message { id: Some(own), .. } => {
            own.as_bytes() == id
        }
        _ => false,
    })?;
    Some(stream.messages().split_off(place))
        .filter(|rest| !rest.is_empty() || !stream.is_complete())
}
