//! The forms that HTTP/1.1 takes.

use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::contract::client::{assert_counts, call, text};
use crate::contract::host::Adapter;
use crate::wire::HttpRequest;

checks! {
    a_request_can_come_in_pieces,
    a_large_body_goes_both_ways,
    a_chunked_body_is_served,
    a_body_can_wait_for_100_continue,
    pipelined_requests_are_answered_in_order [http1],
    a_long_pipeline_is_served_to_its_end [http1],
    an_http_1_0_stream_ends_with_the_connection [http1],
    ambiguous_framing_closes_the_connection [http1],
    a_refusal_reaches_a_client_that_is_still_sending [http1],
}

fn echo(text: &str) -> HttpRequest {
    call("echo", json!({ "text": text }))
}

fn a_request_can_come_in_pieces(adapter: &Adapter) {
    let host = adapter.start();
    let mut client = host.connect();
    for piece in echo("whole").to_bytes().chunks(7) {
        client.write(piece);
        thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(text(&client.response()), "whole");
}

/// It is larger than any buffer on the way, so reads and writes must both wait and go on.
fn a_large_body_goes_both_ways(adapter: &Adapter) {
    let host = adapter.start();
    let large: String = (0..200_000).map(|number| number.to_string()).collect();
    assert!(text(&host.fetch(&echo(&large))) == large, "the text came back changed");
}

fn a_chunked_body_is_served(adapter: &Adapter) {
    let host = adapter.start();
    let (mut client, request) =
        (host.connect(), echo("chunks").header("Transfer-Encoding", "chunked"));
    client.write(&request.head_bytes());
    for chunk in request.body().chunks(50).chain([&[][..]]) {
        client.write(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    assert_eq!(text(&client.response()), "chunks");
    assert_eq!(text(&client.fetch(&echo("next"))), "next");
}

fn a_body_can_wait_for_100_continue(adapter: &Adapter) {
    let host = adapter.start();
    let (mut client, request) = (host.connect(), echo("go on").header("Expect", "100-continue"));
    client.write(&request.head_bytes());
    client.wait_for_continue();
    client.write(request.body());
    assert_eq!(text(&client.response()), "go on");

    client.write(&request.header("Accept", "text/html").head_bytes());
    assert_eq!(client.response().status(), 406);
}

fn pipelined_requests_are_answered_in_order(adapter: &Adapter) {
    let host = adapter.start();
    let slow = call("count", json!({ "to": 2, "delay_ms": 20 }));
    let requests = [echo("first"), slow, echo("").header("Accept", "text/html"), echo("last")];
    let mut client = host.connect();
    client.write(&requests.map(|request| request.to_bytes()).concat());
    assert_eq!(text(&client.response()), "first");
    assert_counts(&client.response(), 2);
    assert_eq!(client.response().status(), 406);
    assert_eq!(text(&client.response()), "last");
}

/// The server stops reading behind the held call. No new event tells it of what it left unread.
fn a_long_pipeline_is_served_to_its_end(adapter: &Adapter) {
    let host = adapter.start_limited(|limits| limits.head_bytes = 1024);
    let mut client = host.send(&call("hold", json!({})));
    host.wait_for_handlers(1);
    client.write(&Vec::from_iter((0..200).flat_map(|turn| echo(&turn.to_string()).to_bytes())));
    host.assert_serves();
    host.probe.release();
    assert_eq!(text(&client.response()), "done");
    (0..200).for_each(|turn| assert_eq!(text(&client.response()), turn.to_string()));
}

/// With a long linger, the client sees the end only if the adapter closes its write half.
fn an_http_1_0_stream_ends_with_the_connection(adapter: &Adapter) {
    let host = adapter.start_limited(|limits| limits.linger_time = Duration::from_secs(600));
    let request = call("count", json!({ "to": 3 })).to_bytes();
    let mut client = host.connect();
    client.write(String::from_utf8_lossy(&request).replacen("HTTP/1.1", "HTTP/1.0", 1).as_bytes());
    let response = client.wait_for_close().expect("a response comes before the end");
    assert_eq!(response.header("transfer-encoding"), None);
    assert_counts(&response, 3);
}

fn ambiguous_framing_closes_the_connection(adapter: &Adapter) {
    let host = adapter.start();
    let both = echo("").header("Content-Length", "5").header("Transfer-Encoding", "chunked");
    let mut client = host.connect();
    client.write(&[both.to_bytes(), echo("smuggled").to_bytes()].concat());
    assert_eq!(client.response().status(), 400);
    assert_eq!(client.wait_for_close(), None);
}

/// Many clients read nothing until they have sent everything.
fn a_refusal_reaches_a_client_that_is_still_sending(adapter: &Adapter) {
    let host = adapter.start_limited(|limits| {
        (limits.body_bytes, limits.linger_time) = (1000, Duration::from_secs(600));
    });
    let mut client = host.send(&HttpRequest::post(vec![b' '; 4 << 20]));
    assert_eq!(client.response().status(), 413);
    assert_eq!(client.wait_for_close(), None);
}
