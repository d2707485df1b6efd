//! Races between replicas, step by step. The simulator's properties cover the rest.

use crate::prelude::*;
use crate::replica::{PEER, Replica};

const SESSION: &str = "1-00112233445566778899aabbccddeeff";
const LEAVING: &str = r#"{"leaving":{"last":[]}}"#;

fn client() -> Client {
    Client { session: Some(SESSION.into()), ..Client::new(JUNE) }
}

fn record(holder: u64) -> String {
    let terms = json!({
        "epoch": 0, "revision": JUNE, "capabilities": "{}", "log_level": "info", "uris": ["a:1"],
    });
    format!("1{holder:016x}{terms}")
}

#[test]
fn a_get_that_is_relayed_again_takes_no_step_of_its_first_attempt() {
    let mut replica = Replica::new(with_sessions());
    let mine = json!({ "mine": { "session": SESSION } }).to_string();
    let attempt = |replica: &mut Replica| {
        replica.hear(&mine, "");
        let request: Value = replica.sent().pop().unwrap().parse().unwrap();
        request["request"]["relay"].clone()
    };
    let conn = replica.server.send(client().listen());
    replica.find_record(Some(&record(PEER)));
    let first = attempt(&mut replica);
    replica.hear(r#""missed""#, "");
    let second = attempt(&mut replica);

    for (relay, status) in [(first, 503), (second, 200)] {
        let head = json!({ "head": { "status": status, "length": 0, "fields": [] } });
        let steps = json!({ "steps": { "relay": relay, "steps": [head, "end"] } });
        replica.hear(&steps.to_string(), "");
    }

    assert_eq!(replica.server.story(conn), "200");
}

#[test]
fn a_listener_from_before_a_takeover_is_told_of_everything_once_on_each_attempt() {
    let mut replica = Replica::new(with_sessions());
    let first = replica.server.send(client().resume("1.g.0.1.5"));
    replica.find_record(Some(&record(0)));
    replica.allow_swap();
    replica.server.disconnect(first);

    let second = replica.server.send(client().resume("1.g.0.1.5"));

    for conn in [first, second] {
        assert_eq!(replica.server.story(conn), "comment, tools, prompts, resources, updated a:1");
    }
}

#[test]
fn a_replica_that_has_just_started_gives_others_time_to_restore_a_record() {
    let mut replica = Replica::new(with_sessions());
    let conn = replica.server.send(client().ping());
    replica.find_record(None);
    assert_eq!(replica.server.story(conn), "nothing");

    replica.server.advance(secs(3));
    for command in replica.commands() {
        if let cluster::Command::Read { ticket, .. } = command {
            replica.report(cluster::Report::Read { ticket, value: None });
        }
    }

    assert_eq!(replica.server.response(conn).verdict(), refused(404));
}

#[test]
fn a_change_after_leaving_is_sent_while_the_backend_is_connected() {
    let mut replica = Replica::new(with_sessions());
    let publish = |replica: &mut Replica| {
        replica.server.act(|it, now| it.publish(now, &Audience::Everyone, &Change::tools()));
        replica.server.act(|it, now| it.leave(now));
        replica.sent()
    };
    replica.server.act(|transport, now| transport.leave(now));
    assert_eq!(replica.sent(), [LEAVING]);

    let sent = publish(&mut replica);
    assert!(sent[0].starts_with(r#"{"change""#), "{sent:?}");
    assert_eq!(sent[1..], [LEAVING]);

    replica.report(cluster::Report::Disconnected);
    assert_eq!(publish(&mut replica), [""; 0]);
}

#[test]
fn a_post_that_crosses_its_holders_leaving_is_served_unless_an_answer_may_be_lost() {
    // The peer's message 2 says that it holds the session. There is no other to this replica.
    for (last, status) in [(2, 200), (3, 503)] {
        let mut replica = Replica::new(with_sessions());
        let conn = replica.server.send(client().ping());
        replica.find_record(Some(&record(PEER)));
        replica.hear(&json!({ "mine": { "session": SESSION } }).to_string(), "");

        let last = [(replica.server.transport.node(), last)];
        replica.hear_broadcast(&json!({ "leaving": { "last": last } }).to_string(), "");
        for command in replica.commands() {
            if let cluster::Command::Read { ticket, .. } = command {
                replica.report(cluster::Report::Read { ticket, value: Some(record(0).into()) });
                replica.allow_swap();
            }
        }

        assert_eq!(replica.server.response(conn).status(), status);
    }
}

#[test]
fn a_post_does_not_run_again_when_its_holder_has_forgotten_this_replica_and_leaves() {
    let mut replica = Replica::new(with_sessions());
    let conn = replica.server.send(client().ping());
    replica.find_record(Some(&record(PEER)));
    replica.sent();

    replica.hear_broadcast(&json!({ "taken": { "session": SESSION, "epoch": 1 } }).to_string(), "");
    assert!(only(replica.sent()).starts_with(r#"{"who""#));
    replica.hear(&json!({ "mine": { "session": SESSION } }).to_string(), "");
    assert!(only(replica.sent()).starts_with(r#"{"request""#));
    replica.hear_broadcast(LEAVING, "");

    assert_eq!(replica.server.response(conn).verdict(), refused(503));
}

#[test]
fn the_application_is_told_of_peers_and_of_takeovers() {
    let mut replica = Replica::new(with_sessions());
    assert_eq!(take!(replica.server, Event::PeerJoined { node, .. } => node), [PEER]);
    replica.server.send(client().ping());
    replica.find_record(Some(&record(0)));
    replica.allow_swap();

    replica.server.advance(secs(4));
    assert_eq!(take!(replica.server, Event::SessionsTakenOver { sessions, .. } => sessions), [1]);
    replica.hear_broadcast(LEAVING, "");
    let gone = take!(replica.server, Event::PeerGone { node, has_left, .. } => (node, has_left));
    assert_eq!(gone, [(PEER, false), (PEER, true)]);
}
