//! Revision 2026-07-28: requests, streams, cancellation and subscriptions.

use std::thread;
use std::time::{Duration, Instant};

use mcp_sansio_driver::api::{Change, Handshake};
use serde_json::{Value, json};

use crate::contract::client::{Client, assert_counts, call, last, params, text};
use crate::contract::host::{Adapter, Host};
use crate::contract::probe::SECRET;
use crate::wire::{HttpRequest, HttpResponse, SseFrame};

checks! {
    a_timer_wakes_the_waker_that_it_was_given,
    one_connection_carries_json_and_streams,
    refusals_have_their_status,
    a_notification_gets_202_or_400,
    headers_reach_the_server_unchanged,
    a_handler_sees_its_peer [http1],
    events_leave_as_they_are_sent,
    a_handler_can_sleep,
    input_travels_in_a_result,
    a_quiet_call_gets_keep_alives,
    a_disconnect_cancels_before_the_head,
    a_disconnect_cancels_a_stream,
    the_end_of_input_is_a_disconnect [http1],
    a_change_reaches_every_subscription,
    parallel_calls_keep_to_their_connections,
    a_blocking_handler_holds_up_nothing,
    a_disconnect_reaches_a_blocking_handler,
    a_panic_costs_one_reply,
}

fn one_connection_carries_json_and_streams(adapter: &Adapter) {
    let host = adapter.start();
    let mut client = host.connect();
    for _ in 0..3 {
        let plain = client.fetch(&call("echo", json!({ "text": "grüß\n" })));
        assert_eq!((plain.status(), plain.header("content-type")), (200, Some("application/json")));
        assert_eq!(text(&plain), "grüß\n");

        let stream = client.fetch(&call("count", json!({ "to": 3 })));
        assert_eq!(stream.header("x-accel-buffering"), Some("no"));
        assert_eq!(stream.header("cache-control"), Some("no-cache, no-transform"));
        assert_counts(&stream, 3);
        assert_eq!(stream.messages()[3]["params"]["data"], "counted");
    }
}

fn refusals_have_their_status(adapter: &Adapter) {
    let host = adapter.start_with(|config| config.handshake(Handshake::Stateless));
    let echo = || call("echo", json!({}));
    let future = json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2099-01-01" } });
    let future = HttpRequest::modern(1, "tools/list", future);
    for (request, status, code) in [
        (echo().header("Origin", "https://elsewhere.example"), 403, -32600),
        (echo().header("Host", "elsewhere.example"), 403, -32600),
        (HttpRequest::new("GET", "/mcp"), 405, -32600),
        (HttpRequest::new("DELETE", "/mcp"), 405, -32600),
        (echo().header("Accept", "application/json"), 406, -32600),
        (echo().header("Accept", "text/event-stream"), 406, -32600),
        (echo().header("Content-Type", "text/plain"), 415, -32600),
        (HttpRequest::post("{"), 400, -32700),
        (future.header("MCP-Protocol-Version", "2099-01-01"), 400, -32022),
        (HttpRequest::modern(1, "no/such", json!({})), 404, -32601),
    ] {
        let response = host.fetch(&request);
        let error = response.json();
        assert_eq!((response.status(), &error["error"]["code"]), (status, &json!(code)), "{error}");
        assert!(status != 403 || error.get("id").is_none(), "a 403 has no id: {error}");
    }
    assert_eq!(host.fetch(&echo().target("/other")).status(), 404);
}

fn a_notification_gets_202_or_400(adapter: &Adapter) {
    let host = adapter.start();
    let notify = |method: &str| host.fetch(&HttpRequest::modern(Value::Null, method, json!({})));
    let accepted = notify("notifications/wanted");
    assert_eq!((accepted.status(), accepted.body()), (202, &[][..]));
    assert_eq!(notify("notifications/unwanted").status(), 400);
}

fn headers_reach_the_server_unchanged(adapter: &Adapter) {
    let host = adapter.start();
    let echo = call("echo", json!({ "text": "here", "region": "Zürich" }));
    let mirrored = echo.clone().header("Mcp-Param-Region", "=?base64?WsO8cmljaA==?=");
    assert_eq!(text(&host.fetch(&mirrored)), "here");
    for request in [echo, mirrored.also("Mcp-Method", "tools/call")] {
        let response = host.fetch(&request);
        assert_eq!((response.status(), &last(&response)["error"]["code"]), (400, &json!(-32020)));
    }
    let found = last(&host.fetch(&HttpRequest::modern(1, "server/discover", json!({}))));
    assert_eq!(found["result"]["supportedVersions"][0], "2026-07-28");
}

fn a_handler_sees_its_peer(adapter: &Adapter) {
    let host = adapter.start();
    let mut client = host.connect();
    let seen = text(&client.fetch(&call("peer", json!({}))));
    assert_eq!(seen, format!("{:?}", Some(client.address())));
}

fn events_leave_as_they_are_sent(adapter: &Adapter) {
    let host = adapter.start();
    let mut client = host.send(&call("hold", json!({ "at": 2, "to": 4 })));
    assert_eq!(client.messages(2).len(), 2);
    host.probe.release();
    assert_counts(&client.response(), 4);
}

fn a_handler_can_sleep(adapter: &Adapter) {
    let (host, start) = (adapter.start(), Instant::now());
    assert_counts(&host.fetch(&call("count", json!({ "to": 5, "delay_ms": 20 }))), 5);
    assert!(start.elapsed() >= Duration::from_millis(100), "a timer fired early");
}

fn input_travels_in_a_result(adapter: &Adapter) {
    let host = adapter.start();
    let asked = host.fetch(&call("confirm", json!({}))).json();
    assert_eq!(asked["result"]["resultType"], "input_required");

    let mut again = params("confirm", json!({}));
    again["inputResponses"] = json!({ "sure": { "action": "accept", "content": {} } });
    again["requestState"] = asked["result"]["requestState"].clone();
    assert_eq!(text(&host.fetch(&HttpRequest::modern(2, "tools/call", again))), "kept, accept");
}

/// A connection's own transport and the shared one each keep their own time.
fn a_quiet_call_gets_keep_alives(adapter: &Adapter) {
    let host = with_keep_alives(adapter);
    let mut client = host.send(&call("hold", json!({})));
    wait_for_keep_alives(&mut client);
    wait_for_keep_alives(&mut host.subscribe());
    host.probe.release();
    assert_eq!(text(&client.response()), "done");
}

fn a_disconnect_cancels_before_the_head(adapter: &Adapter) {
    let host = adapter.start();
    let client = host.send(&call("hold", json!({})));
    host.wait_for_handlers(1);
    drop(client);
    host.wait_for_handlers(0);
}

fn a_disconnect_cancels_a_stream(adapter: &Adapter) {
    let host = adapter.start();
    host.send(&call("hold", json!({ "at": 1 }))).messages(1);
    host.wait_for_handlers(0);
    host.wait_for("the connection to be freed", || host.server.connections() == 0);
}

fn the_end_of_input_is_a_disconnect(adapter: &Adapter) {
    let host = adapter.start();
    let mut client = host.send(&call("hold", json!({})));
    host.wait_for_handlers(1);
    client.half_close();
    assert_eq!(client.wait_for_close(), None, "nothing is sent for a cancelled call");
    host.wait_for_handlers(0);
}

fn a_change_reaches_every_subscription(adapter: &Adapter) {
    let host = adapter.start();
    let mut clients: Vec<Client> = (0..4).map(|_| host.subscribe()).collect();
    for round in 1..=3 {
        host.server.publish(&Change::resource("test://unwanted"));
        host.server.publish(&Change::tools());
        for client in &mut clients {
            let heard = client.messages(1 + round);
            assert_eq!(heard.len(), 1 + round);
            assert_eq!(heard[round]["method"], "notifications/tools/list_changed");
        }
    }
    drop(clients);
    host.wait_for("subscriptions to be freed", || host.server.stats().subscriptions == 0);
}

fn parallel_calls_keep_to_their_connections(adapter: &Adapter) {
    let host = &adapter.start();
    thread::scope(|scope| {
        for lane in 0..4 {
            scope.spawn(move || {
                let mut client = host.connect();
                for turn in 0..50 {
                    let own = format!("{lane}-{turn}");
                    assert_eq!(text(&client.fetch(&call("echo", json!({ "text": own })))), own);
                }
                assert_counts(
                    &client.fetch(&call("count", json!({ "to": 1000 + lane }))),
                    1000 + lane,
                );
            });
        }
    });
}

fn a_blocking_handler_holds_up_nothing(adapter: &Adapter) {
    let host = with_keep_alives(adapter);
    let mut clients = [(); 3].map(|()| host.send(&call("block", json!({ "to": 600 }))));
    host.wait_for_handlers(clients.len());
    clients.iter_mut().for_each(wait_for_keep_alives);
    host.assert_serves();
    host.probe.release();
    clients.iter_mut().for_each(|client| assert_counts(&client.response(), 600));
}

fn a_disconnect_reaches_a_blocking_handler(adapter: &Adapter) {
    let host = adapter.start();
    let client = host.send(&call("block", json!({})));
    host.wait_for_handlers(1);
    drop(client);
    host.wait_for_handlers(0);
}

fn a_panic_costs_one_reply(adapter: &Adapter) {
    let host = adapter.start();
    let mut client = host.connect();
    for tool in ["panic", "block_panic"] {
        let reply = last(&client.fetch(&call(tool, json!({}))));
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(1), &json!(-32603)));
        assert!(!reply.to_string().contains(SECRET), "a panic's text reached the client");
        assert_eq!(text(&client.fetch(&call("echo", json!({ "text": "next" })))), "next");
    }
}

fn with_keep_alives(adapter: &Adapter) -> Host {
    adapter.start_with(|config| config.keep_alive(Some(Duration::from_millis(30))))
}

fn wait_for_keep_alives(client: &mut Client) {
    client.until("three keep-alives", |response: &HttpResponse| {
        response.frames().iter().filter(|frame| **frame == SseFrame::KeepAlive).count() >= 3
    });
}

fn a_timer_wakes_the_waker_that_it_was_given(adapter: &Adapter) {
    assert_eq!(text(&adapter.start().fetch(&call("nap", json!({})))), "done");
}
