//! Which connections make room when few are left.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use mcp_sansio_driver::adapter::{Connection, Gate, accept_loop};
use mcp_sansio_driver::api::*;
use mcp_sansio_testkit::wire::HttpRequest;

use crate::rig::*;
use crate::wire::Wire;

/// A server with room for 100 connections, and the queue of its listener.
struct Crowd {
    rig: Rig,
    waiting: Arc<Mutex<VecDeque<Wire>>>,
}

async fn handler(call: Call) -> Result<Json, Error> {
    if call.method() == "hold" { pending().await } else { Ok(text_result("served")) }
}

fn request(method: &str, token: &str) -> Vec<u8> {
    let request = HttpRequest::modern(1, method, json!({}));
    request.header("Authorization", &format!("Bearer {token}")).to_bytes()
}

impl Crowd {
    fn with_tokens() -> Self {
        Self::new(Rig::with_tokens(config().limits(|it| it.connections = 100), handler))
    }

    fn new(rig: Rig) -> Self {
        let waiting = Arc::<Mutex<VecDeque<Wire>>>::default();
        let (server, queue) = (rig.server.clone(), waiting.clone());
        rig.server.spawn(async move {
            accept_loop(&server, Gate::none(), |_| {
                let Some(wire) = queue.lock().unwrap().pop_front() else { return Poll::Pending };
                server.spawn(Connection::new(&server, wire, Peer::unknown()));
                Poll::Ready(Ok(()))
            })
            .await;
        });
        Self { rig, waiting }
    }

    fn connect(&self, input: &[u8]) -> Wire {
        self.connect_with(Wire::with(input))
    }

    /// Each connection takes 2 ms.
    fn connect_with(&self, wire: Wire) -> Wire {
        self.waiting.lock().unwrap().push_back(wire.clone());
        self.wait(2);
        wire
    }

    fn connect_many(&self, count: usize, input: &[u8]) -> Vec<Wire> {
        (0..count).map(|_| self.connect(input)).collect()
    }

    fn wait(&self, millis: u64) {
        self.rig.advance(Duration::from_millis(millis));
        (0..3).for_each(|_| self.rig.run_tasks());
    }
}

#[test]
fn connections_that_do_nothing_make_room_and_cost_a_modest_principal_none() {
    let no_token = HttpRequest::modern(1, "go", json!({})).to_bytes();
    for input in [&request("go", "ann")[..], &no_token, b"", b"POST /mcp HTTP/1.1\r\n"] {
        let crowd = Crowd::with_tokens();
        let kept = crowd.connect(&request("go", "bob"));
        let idle = crowd.connect_many(150, input);

        assert_eq!(crowd.connect(&request("go", "bob")).count("served"), 1);
        let closed: Vec<bool> = idle.iter().map(Wire::is_closed).collect();
        assert!(closed.is_sorted_by(|a, b| a >= b), "the longest idle go first");
        assert!(!kept.is_closed() && crowd.rig.server.connections() >= 90);
    }
}

#[test]
fn connections_that_were_refused_make_room_and_those_with_calls_stay() {
    let crowd = Crowd::with_tokens();
    let held = crowd.connect_many(150, &request("hold", "ann"));

    assert_eq!(crowd.connect(&request("go", "bob")).count("served"), 1);
    assert!(held[..90].iter().all(|it| !it.is_closed()));
    assert!(held[90..].iter().all(|it| it.count("HTTP/1.1 503") == 1));
}

#[test]
fn connections_that_are_never_idle_do_not_take_all() {
    let crowd = Crowd::with_tokens();
    let unread = |_| crowd.connect_with(Wire::with(&request("go", "ann")).full());
    let busy: Vec<Wire> = (0..110).map(unread).collect();

    assert_eq!(crowd.connect(&request("go", "bob")).count("served"), 1);
    assert!(busy[..95].iter().all(|it| !it.is_closed()), "only the newest go");
}

#[test]
fn without_tokens_a_connection_goes_only_after_a_second_of_rest() {
    let crowd = Crowd::new(Rig::new(config().limits(|it| it.connections = 100), handler));
    let wires = crowd.connect_many(101, &request("go", "nobody"));
    assert!(wires.iter().all(|it| !it.is_closed()) && wires[100].count("served") == 0);

    // The first has a request on its way at the moment when it is chosen.
    wires[0].send(&request("go", "nobody"));
    crowd.wait(1000);
    crowd.wait(10);
    assert_eq!((wires[0].count("served"), wires[100].count("served")), (2, 1));
    assert!(wires[1].is_closed() && !wires[99].is_closed());
}

#[test]
fn a_refusal_closes_its_connection_only_when_few_are_left() {
    let no_token = HttpRequest::modern(1, "go", json!({})).to_bytes();
    let crowd = Crowd::with_tokens();
    let _held = crowd.connect_many(89, &request("hold", "ann"));
    let wires = [&no_token, &request("go", "bob"), &no_token].map(|it| crowd.connect(it));

    assert_eq!(wires.each_ref().map(|it| it.count("HTTP/1.1 401")), [1, 0, 1]);
    assert_eq!(wires.each_ref().map(|it| it.count("connection: close")), [0, 0, 1]);
}
