//! A holder's share spans its connections, each of which has a transport of its own.

use std::future::pending;
use std::pin::Pin;

use mcp_sansio::HttpEvent;
use mcp_sansio_driver::adapter::Connection;
use mcp_sansio_driver::api::*;
use mcp_sansio_testkit::wire::HttpRequest;

use crate::rig::*;
use crate::wire::Wire;

const MIB: usize = 1 << 20;

async fn handler(call: Call) -> Result<Json, Error> {
    match call.method() {
        "hold" => pending().await,
        "large" => {
            call.sleep(secs(5)).await;
            Ok(text_result(&"x".repeat(MIB)))
        }
        _ => Ok(text_result("served")),
    }
}

fn request(method: &str, token: &str) -> HttpRequest {
    HttpRequest::modern(1, method, json!({})).header("Authorization", &format!("Bearer {token}"))
}

fn send<'a>(rig: &'a Rig, request: HttpRequest) -> Client<'a> {
    let mut client = rig.send(request);
    client.read();
    client
}

#[test]
fn calls_on_many_connections_are_one_share() {
    let rig = Rig::with_tokens(config().limits(|it| it.calls = 20), handler);
    let held: Vec<_> = (0..20).map(|_| send(&rig, request("hold", "ann"))).collect();

    assert_eq!(rig.server.stats().calls, 18);
    assert!(held[18].text.contains("more than its share"), "{}", held[18].text);
    assert_eq!(send(&rig, request("quick", "bob")).status, Some(200));
    mcp_sansio_driver::simulation::audit(&rig.server);
    drop(held);
    assert_eq!(rig.server.stats().memory, Memory::default());
    assert_eq!(send(&rig, request("quick", "ann")).status, Some(200));
}

#[test]
fn a_call_with_no_token_is_judged_by_its_own_share_whatever_its_connection_had_before() {
    let hold = HttpRequest::modern(1, "hold", json!({})).to_bytes();
    for before in [Vec::new(), request("quick", "bob").to_bytes()] {
        let config = config().authorization(Authorization::new("http://localhost/mcp").optional());
        let server = Server::builder(config.limits(|it| it.calls = 20).build().unwrap(), handler);
        let rig =
            Rig::around(server.verify_tokens(async |token| Ok(Principal::new(token.secret()))));
        let connect = |_| {
            let socket = Wire::with(&[&before[..], &hold].concat());
            let mut connection = Connection::new(&rig.server, socket, Peer::unknown());
            // A connection yields once it has shown a token, to wait for that principal's turn.
            (0..2).for_each(|_| assert!(poll(Pin::new(&mut connection)).is_pending()));
            connection
        };
        let _held: Vec<_> = (0..20).map(connect).collect();

        assert_eq!(rig.server.stats().calls, 18);
        assert_eq!(send(&rig, request("quick", "ann")).status, Some(200));
    }
}

#[test]
fn uploads_that_began_while_there_was_room_are_one_share() {
    let limits = |it: &mut Limits| (it.body_bytes, it.gathering_bytes) = (2000, 20_000);
    let rig = Rig::with_tokens(config().limits(limits), handler);
    let upload = HttpRequest::post(vec![b' '; 2000]).header("Authorization", "Bearer ann");
    let mut uploads: Vec<_> = (0..20).map(|_| rig.begin(&upload)).collect();
    uploads.iter_mut().for_each(|client| _ = client.read());
    for client in &mut uploads {
        client.link.handle_http(HttpEvent::Body(vec![b' '; 1000].into()));
        client.read();
    }

    assert_eq!(rig.server.stats().gathering_bytes, 18_000);
    assert!(uploads[18].text.contains("more than its share"), "{}", uploads[18].text);
}

#[test]
fn past_the_ceiling_the_slowest_link_of_the_holder_with_most_is_aborted() {
    let rig = Rig::with_tokens(config().limits(|it| it.memory_bytes = 4 * MIB), handler);
    let mut clients = ["bob", "ann", "ann", "ann", "ann"].map(|token| {
        rig.advance(secs(1));
        let mut client = send(&rig, request("large", token));
        client.link.spawn_handlers();
        client
    });
    for _ in &clients {
        rig.advance(secs(1));
        rig.run_tasks();
    }
    assert_eq!(rig.server.stats().memory.output / MIB, 5);

    let was_served = clients.each_mut().map(|client| client.read().text.len() > MIB);
    assert_eq!(was_served, [true, false, true, true, true]);
    assert!(clients[1].has_ended);
    assert_eq!(rig.server.stats().memory, Memory::default());
}

#[test]
fn output_that_at_once_takes_the_place_of_what_was_shed_has_more_shed() {
    let rig = Rig::with_tokens(config().limits(|it| it.memory_bytes = 4 * MIB), handler);
    let mut clients = [true, true, true, true, true, false].map(|is_spawned| {
        rig.advance(secs(1));
        let mut client = send(&rig, request("large", "ann"));
        if is_spawned {
            client.link.spawn_handlers();
        }
        client
    });
    for _ in 0..4 {
        rig.run_tasks();
        rig.advance(secs(1));
    }
    rig.run_tasks();

    // No task runs between these two, so the shared transport never sees the lower total.
    clients[0].step();
    rig.advance(secs(1));
    clients[5].step();

    let was_served = clients.each_mut().map(|client| client.read().text.len() > MIB);
    assert_eq!(was_served, [false, false, true, true, true, true]);
}
