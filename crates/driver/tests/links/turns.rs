//! No client keeps a worker for long.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use mcp_sansio_driver::adapter::{Connection, serve_lines};
use mcp_sansio_driver::api::*;
use mcp_sansio_testkit::wire::HttpRequest;

use crate::rig::*;
use crate::wire::Wire;

const MIB: usize = 1 << 20;

/// The methods whose handlers have run, in order.
#[derive(Clone, Default)]
struct Served(Arc<Mutex<Vec<String>>>);

impl Served {
    fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

impl Handler for Served {
    async fn call(&self, call: Call) -> Result<Json, Error> {
        self.0.lock().unwrap().push(call.method().into());
        Ok(text_result("served"))
    }
}

fn small(method: &str) -> HttpRequest {
    HttpRequest::modern(1, method, json!({}))
}

fn large(method: &str) -> HttpRequest {
    HttpRequest::modern(1, method, json!({ "text": "x".repeat(MIB) }))
}

#[test]
fn a_connection_yields_after_a_few_pipelined_requests() {
    let rig = Rig::new(config(), Served::default());
    let served = small("go").to_bytes();
    let refused = HttpRequest::new("GET", "/nowhere").to_bytes();
    for request in [served, refused] {
        let wire = Wire::with(&request.repeat(1000));
        let mut connection = Connection::new(&rig.server, wire.clone(), Peer::unknown());
        for _ in 0..100 {
            let before = wire.count("HTTP/1.1");
            assert!(poll(Pin::new(&mut connection)).is_pending());
            assert!(wire.count("HTTP/1.1") - before <= 32);
        }
        assert_eq!(wire.count("HTTP/1.1"), 1000);
    }
}

#[test]
fn a_connection_yields_after_a_part_of_a_large_body() {
    let rig = Rig::new(config(), Served::default());
    let wire = Wire::with(&large("go").to_bytes());
    let mut connection = Connection::new(&rig.server, wire.clone(), Peer::unknown());
    for _ in 0..10 {
        let before = wire.unread();
        assert!(poll(Pin::new(&mut connection)).is_pending());
        assert!(before - wire.unread() <= MIB / 4);
    }
    assert_eq!(wire.count("served"), 1);
}

#[test]
fn a_large_body_is_read_and_handled_off_the_workers() {
    let served = Served::default();
    let rig = Rig::new(config().handshake(Handshake::Sessions), served.clone());
    let in_session = HttpRequest::handshake(1, "c", json!({ "text": "x".repeat(MIB) }));
    let in_session = in_session.session(&rig.open_session());
    rig.hold_blocking_work();
    let mut clients =
        [large("a"), HttpRequest::post(vec![b'1'; MIB]), in_session].map(|it| rig.send(it));

    assert_eq!(rig.send(small("small")).read().status, Some(200));
    assert_eq!(clients.each_mut().map(|it| it.read().status), [None; 3]);
    rig.run_blocking_work();
    assert_eq!(clients[2].read().status, None);
    rig.run_blocking_work();
    assert_eq!(clients.each_mut().map(|it| it.read().status), [200, 400, 200].map(Some));
    assert_eq!(served.all(), ["small", "a", "c"]);
}

#[test]
fn principals_take_turns_with_their_large_bodies() {
    let served = Served::default();
    let rig = Rig::with_tokens(config(), served.clone());
    rig.hold_blocking_work();
    let upload = |name: &str| {
        let request = large(name).header("Authorization", &format!("Bearer {name}"));
        let mut client = rig.begin(&request);
        client.read().link.handle_http(mcp_sansio::HttpEvent::Body(request.body().to_vec().into()));
        client.link.handle_http(mcp_sansio::HttpEvent::End);
        client
    };
    let _clients = ["ann", "ann", "ann", "ann", "bob"].map(upload);
    rig.run_blocking_work();
    assert_eq!(served.all(), ["bob", "ann", "ann", "ann", "ann"]);
}

#[test]
fn a_client_that_leaves_while_its_large_body_waits_leaves_nothing() {
    let rig = Rig::new(config(), |_: Call| std::future::pending());
    rig.hold_blocking_work();
    drop(rig.send(large("go")));
    assert!(rig.server.stats().memory.total() > MIB, "a body that waits is counted");

    rig.run_blocking_work();
    rig.run_tasks();
    assert_eq!((rig.server.stats().calls, rig.server.stats().memory), (0, Memory::default()));
}

#[test]
fn a_long_line_is_read_and_handled_off_the_workers() {
    let rig = Rig::new(config(), Served::default());
    rig.hold_blocking_work();
    let lines = [&[b'1'; MIB], large("a").body(), small("b").body(), b""].join(&b'\n');
    let wire = Wire::with(&lines);
    let mut serving = pin!(serve_lines(&rig.server, wire.clone(), wire.clone(), None));
    let mut answers = || {
        (0..100).for_each(|_| assert!(poll(serving.as_mut()).is_pending()));
        let counts = (wire.count("error"), wire.count("served"));
        rig.run_blocking_work();
        counts
    };
    // Each long line is read aside, and then the handler of the good one runs there.
    assert_eq!([(); 4].map(|()| answers()), [(0, 0), (1, 0), (1, 1), (1, 2)]);
}

/// A server whose handlers each work for 1 ms. That of `later` first waits for a second.
fn laborious(served: &Served) -> Arc<OnceLock<Rig>> {
    let cell = Arc::<OnceLock<Rig>>::default();
    let (own, served) = (Arc::downgrade(&cell), served.clone());
    let handler = move |call: Call| {
        let (own, served) = (own.clone(), served.clone());
        async move {
            if call.method() == "later" {
                call.sleep(secs(1)).await;
            }
            own.upgrade().unwrap().get().unwrap().advance(Duration::from_millis(1));
            served.0.lock().unwrap().push(call.principal().unwrap().name().into());
            Ok(text_result("served"))
        }
    };
    cell.get_or_init(|| Rig::with_tokens(config().handshake(Handshake::Sessions), handler));
    cell
}

fn connect_as(rig: &Rig, name: &str) -> Connection<Wire> {
    let request = small("go").header("Authorization", &format!("Bearer {name}"));
    Connection::new(&rig.server, Wire::with(&request.to_bytes()), Peer::unknown())
}

fn poll_all(connections: &mut [Connection<Wire>]) {
    connections.iter_mut().for_each(|it| assert!(poll(Pin::new(it)).is_pending()));
}

#[test]
fn a_principal_with_many_connections_gets_one_turn_like_any_other() {
    let served = Served::default();
    let cell = laborious(&served);
    let rig = cell.get().unwrap();
    let names = ["ann"; 20].into_iter().chain(["bob"]);
    let mut connections = Vec::from_iter(names.map(|name| connect_as(rig, name)));

    poll_all(&mut connections);
    assert_eq!(served.all(), ["ann", "bob"]);
    for _ in 0..60 {
        rig.run_tasks();
        poll_all(&mut connections);
    }
    assert_eq!(served.all().len(), 21);
}

#[test]
fn a_principal_with_many_handlers_gets_one_turn_like_any_other() {
    let served = Served::default();
    let cell = laborious(&served);
    let rig = cell.get().unwrap();
    let start = |name: &str| {
        let token = format!("Bearer {name}");
        let hello = HttpRequest::initialize("2025-11-25", json!({}));
        let session = rig.send(hello.header("Authorization", &token)).read().session.take();
        let request = HttpRequest::handshake(1, "later", json!({})).session(&session.unwrap());
        let mut client = rig.send(request.header("Authorization", &token));
        client.read();
        client
    };
    let _clients = Vec::from_iter(["ann"; 20].into_iter().chain(["bob"]).map(start));

    rig.advance(secs(1));
    rig.run_tasks();
    assert_eq!(served.all(), ["ann", "bob"]);
    (0..60).for_each(|_| rig.run_tasks());
    assert_eq!(served.all().len(), 21);
}

#[test]
fn connections_that_go_or_never_take_their_turn_hold_no_other_up() {
    for are_dropped in [true, false] {
        let served = Served::default();
        let cell = laborious(&served);
        let rig = cell.get().unwrap();
        let mut first = Vec::from_iter((0..6).map(|_| connect_as(rig, "ann")));
        let mut last = [connect_as(rig, "ann")];
        (0..2).for_each(|_| poll_all(&mut first));
        (0..2).for_each(|_| poll_all(&mut last));
        (0..2).for_each(|_| rig.run_tasks());
        assert_eq!(served.all().len(), 1);

        if are_dropped {
            first.clear();
        } else {
            for _ in 0..6 {
                rig.advance(Duration::from_millis(10));
                rig.run_tasks();
            }
        }
        poll_all(&mut last);
        assert_eq!(served.all().len(), 2);
    }
}

#[test]
fn a_large_result_reaches_a_session_as_a_small_one_does() {
    let handler = |call: Call| async move {
        let text = call.params().get("text").unwrap();
        Ok(Json::from(json!({ "resultType": "complete", "isError": true })).with("text", text))
    };
    let rig = Rig::new(config().handshake(Handshake::Sessions), handler);
    let session = rig.open_session();
    for text in ["x".into(), "x".repeat(MIB)] {
        let params = json!({ "name": "it", "text": text });
        let request = HttpRequest::handshake(1, "tools/call", params).session(&session);
        let result = &rig.send(request).read().last()["result"];
        assert!(*result == json!({ "isError": true, "text": text }));
    }
}

#[test]
fn state_that_is_sealed_over_large_arguments_opens_for_those_alone() {
    let handler = |call: Call| async move {
        Ok(call.state().map_or(InputRequired::new().state(json!(7)).into(), |state| {
            text_result(&state.to_string())
        }))
    };
    let rig = Rig::new(config().tasks(true), handler);
    let send = |letter: &str, state: &serde_json::Value| {
        let tasks = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
        let params = json!({
            "name": "it",
            "arguments": { "text": letter.repeat(MIB) },
            "requestState": state,
            "_meta": { "io.modelcontextprotocol/clientCapabilities": tasks },
        });
        rig.send(HttpRequest::modern(1, "tools/call", params)).read().last()
    };
    let state = send("x", &json!(null))["result"]["requestState"].take();

    assert_eq!(send("x", &state)["result"]["content"][0]["text"], "7");
    assert_eq!(send("y", &state)["error"]["code"], -32602);
}
