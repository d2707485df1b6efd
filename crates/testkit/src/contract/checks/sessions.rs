//! Handshake-era clients, with sessions and without.

use std::thread;
use std::time::Duration;

use mcp_sansio_driver::api::{Change, Handshake};
use serde_json::{Value, json};

use crate::contract::client::{assert_counts, handshake_call, last, progress, text};
use crate::contract::host::{Adapter, Host};
use crate::wire::{HttpRequest, HttpResponse, SseFrame};

checks! {
    a_session_lasts_until_it_is_deleted,
    an_idle_session_expires,
    a_listener_drains_the_queue_and_is_freed,
    a_listener_resumes_where_it_was_cut,
    a_call_outlives_its_connection_and_resumes,
    a_call_that_nobody_resumes_is_cancelled,
    a_cancellation_crosses_connections,
    the_bridge_works_in_a_session,
    the_bridge_works_without_a_session,
    a_busy_session_loses_and_repeats_nothing,
    a_stalled_stream_holds_up_nothing_in_its_session,
}

fn a_session_lasts_until_it_is_deleted(adapter: &Adapter) {
    let host = adapter.start();
    let session = host.open_session();
    let echo = handshake_call("echo", json!({ "text": "inside" }));
    assert_eq!(host.fetch(&echo).status(), 400);
    let echo = echo.session(&session);
    assert_eq!(text(&host.fetch(&echo)), "inside");
    let mut listener = host.listen(&session);
    let mut held = host.send(&handshake_call("hold", json!({})).session(&session));
    host.wait_for_handlers(1);
    assert_eq!(host.server.stats().sessions, 1);

    let deleted = host.fetch(&HttpRequest::new("DELETE", "/mcp").session(&session));
    assert_eq!(deleted.status() / 100, 2);
    assert!(listener.response().messages().is_empty());
    assert_eq!(last(&held.response())["error"]["code"], -32603);
    host.wait_for_handlers(0);
    assert_eq!(host.fetch(&echo).status(), 404);
}

fn an_idle_session_expires(adapter: &Adapter) {
    let host = adapter.start_limited(|it| it.session_idle_time = Duration::from_millis(100));
    let session = host.open_session();
    host.wait_for("the session to expire", || host.server.stats().sessions == 0);
    assert_eq!(host.fetch(&HttpRequest::listen(&session)).status(), 404);
}

fn a_listener_drains_the_queue_and_is_freed(adapter: &Adapter) {
    let host = adapter.start();
    let session = subscribed_session(&host, &["queued", "live"]);
    host.server.publish(&Change::resource("queued"));
    let mut listener = host.listen(&session);
    assert_eq!(uris(&listener.messages(1)), ["queued"]);
    host.server.publish(&Change::resource("live"));
    assert_eq!(uris(&listener.messages(2)), ["queued", "live"]);
    drop(listener);
    host.wait_for("the listener to be freed", || host.server.stats().streams == 0);
}

fn a_listener_resumes_where_it_was_cut(adapter: &Adapter) {
    let host = adapter.start();
    let session = subscribed_session(&host, &["seen", "lost", "later"]);
    let mut listener = host.listen(&session);
    host.server.publish(&Change::resource("seen"));
    let seen = listener.until("a change", |response| !response.messages().is_empty());
    host.server.publish(&Change::resource("lost"));
    listener.reset();

    let mut resumed = host.send(&resume(&session, &seen));
    assert_eq!(uris(&resumed.messages(1)), ["lost"]);
    host.server.publish(&Change::resource("later"));
    assert_eq!(uris(&resumed.messages(2)), ["lost", "later"]);
}

fn a_call_outlives_its_connection_and_resumes(adapter: &Adapter) {
    let host = adapter.start();
    let session = host.open_session();
    let hold = handshake_call("hold", json!({ "at": 3, "to": 6 })).session(&session);
    let seen = host.send(&hold).until("three steps", |response| progress(response).len() == 3);
    host.wait_for("the disconnect to be seen", || host.server.stats().exchanges == 0);
    assert_eq!(host.probe.alive(), 1, "a disconnect cancelled a session's call");

    host.probe.release();
    let rest = host.fetch(&resume(&session, &seen));
    assert_eq!((progress(&rest), text(&rest)), (vec![4, 5, 6], "done".into()));
}

fn a_call_that_nobody_resumes_is_cancelled(adapter: &Adapter) {
    let host = adapter.start_limited(|it| it.resume_time = Duration::from_millis(100));
    let session = host.open_session();
    host.send(&handshake_call("hold", json!({ "at": 1 })).session(&session)).messages(1);
    host.wait_for_handlers(0);
}

fn a_cancellation_crosses_connections(adapter: &Adapter) {
    let host = adapter.start();
    let session = host.open_session();
    let cancel =
        HttpRequest::handshake(Value::Null, "notifications/cancelled", json!({ "requestId": 1 }));
    for tool in ["hold", "block"] {
        let mut client = host.send(&handshake_call(tool, json!({})).session(&session));
        host.wait_for_handlers(1);
        assert_eq!(host.fetch(&cancel.clone().session(&session)).status(), 202);
        assert!(client.response().messages().is_empty(), "a cancelled call was answered");
        host.wait_for_handlers(0);
    }
}

fn the_bridge_works_in_a_session(adapter: &Adapter) {
    let host = adapter.start();
    let session = host.open_session();
    confirm_twice(&host, |request| request.session(&session));
}

fn the_bridge_works_without_a_session(adapter: &Adapter) {
    let host = adapter
        .start_with(|config| config.handshake(Handshake::Stateless).ask_sessionless_clients(true));
    let hello = host.fetch(&HttpRequest::initialize("2025-11-25", json!({})));
    assert_eq!((hello.status(), hello.header("mcp-session-id")), (200, None));
    confirm_twice(&host, |request| request);
}

/// The answer comes on another connection than the one that carries the question.
fn confirm_twice(host: &Host, address: impl Fn(HttpRequest) -> HttpRequest) {
    let (mut asked, mut answering) = (host.connect(), host.connect());
    for action in ["accept", "decline"] {
        asked.send(&address(handshake_call("confirm", json!({}))));
        let question = asked.messages(1).remove(0);
        assert_eq!(question["method"], "elicitation/create");
        let answer = HttpRequest::answer(&question["id"], json!({ "action": action }));
        assert_eq!(answering.fetch(&address(answer)).status(), 202);
        assert_eq!(text(&asked.response()), format!("kept, {action}"));
    }
}

fn a_busy_session_loses_and_repeats_nothing(adapter: &Adapter) {
    const CHANGES: usize = 100;
    let host = &adapter.start();
    let names = |lane: usize| (0..CHANGES).map(move |turn| format!("{lane}/{turn}"));
    let all: Vec<String> = (0..3).flat_map(names).collect();
    let session = &subscribed_session(host, &all);
    let mut listener = host.listen(session);
    thread::scope(|scope| {
        for lane in 0..3 {
            scope.spawn(move || {
                for uri in names(lane) {
                    host.server.publish(&Change::resource(&uri));
                    thread::sleep(Duration::from_micros(200));
                }
            });
            scope.spawn(move || {
                let mut client = host.connect();
                for to in [300 + lane, 1].repeat(3) {
                    let count = handshake_call("count", json!({ "to": to })).session(session);
                    assert_counts(&client.fetch(&count), to);
                }
            });
        }
    });
    host.server.publish(&Change::tools());
    let is_over = |it: &HttpResponse| it.body().ends_with(b"list_changed\"}\n\n");
    let mut heard = uris(&listener.until("the last change", is_over).messages());
    // The sort is stable, so each publisher's order is kept.
    heard.sort_by_key(|uri| uri.bytes().next());
    assert_eq!(heard, all);
}

fn a_stalled_stream_holds_up_nothing_in_its_session(adapter: &Adapter) {
    let host = adapter.start();
    let session = host.open_session();
    let mut listener = host.listen(&session);
    let mut stalled = host.stall(&handshake_call("flood", json!({})).session(&session));

    assert_counts(&host.fetch(&handshake_call("count", json!({ "to": 9 })).session(&session)), 9);
    host.server.publish(&Change::tools());
    assert_eq!(listener.messages(1)[0]["method"], "notifications/tools/list_changed");

    host.probe.release();
    assert_counts(&stalled.response(), host.probe.steps());
}

fn subscribed_session(host: &Host, uris: &[impl AsRef<str>]) -> String {
    let (session, mut client) = (host.open_session(), host.connect());
    for uri in uris {
        let request =
            HttpRequest::handshake(1, "resources/subscribe", json!({ "uri": uri.as_ref() }));
        assert_eq!(last(&client.fetch(&request.session(&session)))["result"], json!({}));
    }
    session
}

fn uris(messages: &[Value]) -> Vec<String> {
    messages.iter().filter_map(|it| it["params"]["uri"].as_str().map(String::from)).collect()
}

/// The GET for what follows the last event of `seen`.
fn resume(session: &str, seen: &HttpResponse) -> HttpRequest {
    let Some(SseFrame::Message { id: Some(id), .. }) = seen.frames().pop() else {
        panic!("a session's stream has no event id");
    };
    HttpRequest::listen(session).header("Last-Event-ID", &id)
}
