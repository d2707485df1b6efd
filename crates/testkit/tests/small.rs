//! With `Limits::small`, whatever its clients do, a server stays under 64 KiB of heap.

use std::alloc::System;
use std::time::Duration;

use mcp_sansio::http1::{Connections, Step};
use mcp_sansio::*;
use mcp_sansio_testkit::wire::HttpRequest;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn live_bytes() -> usize {
    let stats = HEAP.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

/// Each is as large as the limits let it be, and its client sends it again and again.
fn requests(session: &str) -> Vec<Vec<u8>> {
    let padding = "x".repeat(3800);
    let params = |name: &str| json!({ "name": name, "arguments": { "p": padding }, "_meta": { "progressToken": 1 } });
    let uris: Vec<String> = (0..40).map(|it| it.to_string()).collect();
    let mut all = vec![
        HttpRequest::initialize("2025-11-25", json!({ "p": &padding[..900] })),
        HttpRequest::listen(session),
        HttpRequest::modern(
            1,
            "subscriptions/listen",
            json!({ "notifications": { "resourceSubscriptions": uris } }),
        ),
        HttpRequest::post(padding.clone()),
        HttpRequest::post(padding.clone()).header("Content-Length", "4096"),
    ];
    for name in ["flood", "echo", "hang"] {
        all.push(HttpRequest::modern(1, "tools/call", params(name)));
        all.push(HttpRequest::handshake(1, "tools/call", params(name)).session(session));
    }
    all.into_iter().map(|it| it.header("Cookie", &padding[..1700]).to_bytes()).collect()
}

fn start() -> Transport {
    let config = Config::builder("small", "1").handshake(Handshake::Sessions);
    let config = config.capabilities(json!({ "resources": { "subscribe": true } }));
    Transport::new(config.limits(|it| *it = Limits::small()).build().unwrap(), Seed::new([7; 32]))
}

/// Every server here gives the same id to its first session.
fn open_session(transport: &mut Transport, now: Now) -> SessionId {
    let mut connection = http1::Connection::new(transport.config().clone(), now);
    connection.receive(now, &HttpRequest::initialize("2025-11-25", json!({})).to_bytes());
    connection.drive(now, transport);
    let Some(Event::SessionOpened { session, .. }) = transport.poll_event() else { panic!() };
    session
}

fn answer(transport: &mut Transport, now: Now, event: Event, calls: &mut usize) {
    let flood = |transport: &mut Transport, call| {
        while transport.notify(now, call, Notification::new("n", json!({})).unwrap()).is_ok() {}
    };
    match event {
        Event::Request { call, request, .. } => {
            *calls += 1;
            match request.target() {
                Some("flood") => flood(transport, call),
                Some("echo") => transport.respond(now, call, Ok(request.params())).unwrap(),
                _ => {}
            }
        }
        Event::Writable { call, .. } => flood(transport, call),
        other => transport.answer_by_default(now, other),
    }
}

/// Clients that never read send `requests`, one kind each. Gives the most heap, and the calls.
fn peak(requests: [&[u8]; 4]) -> (usize, usize) {
    let (before, mut most, mut calls) = (live_bytes(), 0, 0);
    let (mut transport, mut http) = (start(), Connections::new());
    let mut now = Now::new(Duration::ZERO, Duration::ZERO);
    open_session(&mut transport, now);
    let mut sent = [0; 4];
    for round in 0..6 {
        for (key, sent) in sent.iter_mut().enumerate() {
            if http.open(now, &transport, key) {
                *sent = 0;
            }
        }
        for uri in 0..40 {
            transport.publish(now, &Audience::Everyone, &Change::resource(&uri.to_string()));
        }
        while let Some(step) = http.poll(now, &mut transport) {
            match step {
                Step::Read(key) if sent[key] < 8 * requests[key].len() => {
                    let rest = &requests[key][sent[key] % requests[key].len()..];
                    let piece = &rest[..rest.len().min(512)];
                    sent[key] += piece.len();
                    http.receive(now, key, piece);
                }
                Step::Event(event) => answer(&mut transport, now, event, &mut calls),
                _ => {}
            }
            most = most.max(live_bytes() - before);
        }
        http.close(round % 4);
        now += Duration::from_secs(1);
    }
    (most, calls)
}

#[test]
fn the_heap_stays_under_64_kib() {
    let session = open_session(&mut start(), Now::new(Duration::ZERO, Duration::ZERO));
    let requests = requests(&session.to_string());
    let (mut most, mut calls) = (0, 0);
    for a in &requests {
        for b in &requests {
            for c in &requests {
                let (heap, served) = peak([a, b, c, c]);
                most = most.max(heap);
                calls += served;
            }
        }
    }
    println!("at most {most} bytes");
    assert!(most < 64 * 1024 && calls > 1000, "{most} bytes, and {calls} calls");
}
