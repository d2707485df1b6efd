//! Races between replicas, step by step. The simulator's properties cover the rest.

use mcp_sansio::front::Unchecked;

use crate::prelude::*;
use crate::replica::{HEARTBEAT, PEER, Replica};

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

#[test]
fn a_request_waits_through_a_short_outage_and_fails_in_a_long_one() {
    let mut replica = Replica::new(with_sessions());
    replica.report(cluster::Report::Disconnected);
    let conn = replica.server.send(client().ping());

    replica.server.after_exactly(secs(1), |server| server.is_answered(conn));

    assert_eq!(replica.server.response(conn).verdict(), refused(503));
}

#[test]
fn messages_that_wait_for_the_backend_stop_at_64_mib() {
    let mut replica = Replica::new(config());
    let change = Change::extension("a", "a/b", json!({ "text": "x".repeat(8 << 20) })).unwrap();
    let mut publish = |count: usize| {
        (0..count).for_each(|_| replica.server.publish(change.clone()));
        replica.commands().len()
    };
    assert_eq!([publish(9), publish(1)], [8, 1]);
}

#[test]
fn repeats_are_known_from_the_last_1024_peers_that_left() {
    let mut replica = Replica::new(config());
    let mut come_and_go = |node: u64| {
        for (number, message) in [(1, HEARTBEAT), (2, LEAVING)] {
            let line =
                format!(r#"1{{"from":{node},"number":{number},"changes":0,"message":{message}}}"#);
            replica.report(cluster::Report::Message(format!("{line}\n").into()));
        }
        take!(replica.server, Event::PeerJoined { node, .. } => node).contains(&node)
    };
    assert!((1000..=2024).all(&mut come_and_go));
    assert_eq!([come_and_go(1001), come_and_go(1000)], [false, true]);
}

#[test]
fn a_deletion_on_its_way_to_the_store_answers_for_its_own_session_alone() {
    let mut replica = Replica::new(with_sessions());
    replica.server.send(client().delete());
    replica.find_record(Some(&record(0)));
    replica.allow_swap();
    replica.commands();
    let other = Client { session: Some(SESSION.replace('f', "0")), ..client() };

    let [deleted, other] = [client(), other].map(|it| replica.server.send(it.ping()));

    assert_eq!(replica.server.response(deleted).verdict(), refused(404));
    assert_eq!(replica.server.story(other), "nothing");
}

/// An answer to a question that `node` has asked.
fn answer(node: u64) -> HttpRequest {
    let question = json!({ "id": format!("1-{node:016x}-{0:016x}-{0:032x}", 7) });
    Client::new(JUNE).answer(&question, json!({}))
}

#[test]
fn an_answer_goes_to_the_replica_that_asked_unless_that_is_gone() {
    let mut replica = Replica::new(config());
    let own = replica.server.transport.node();

    replica.server.expect(answer(own), refused(400));
    let orphan = replica.server.send(answer(PEER + 1));
    assert_eq!(replica.sent(), [""; 0]);
    replica.server.send(answer(PEER));
    assert!(only(replica.sent()).starts_with(r#"{"request""#));

    replica.server.after_exactly(secs(3), |server| server.is_answered(orphan));
    assert_eq!(replica.server.response(orphan).verdict(), refused(400));
}

#[test]
fn an_answer_that_arrives_before_its_askers_first_heartbeat_waits_for_it() {
    let mut replica = Replica::new(config());
    replica.server.advance(secs(10));
    replica.commands();
    let early = replica.server.send(answer(PEER));
    replica.server.advance(secs(2));
    assert!(!replica.server.is_answered(early));

    replica.hear(HEARTBEAT, "");
    replica.server.advance(secs(1));

    assert!(replica.sent().iter().any(|message| message.starts_with(r#"{"request""#)));
}

#[test]
fn a_stream_that_loses_its_holder_ends_with_an_error_only_if_it_is_one_requests() {
    let client = Client { session: Some(SESSION.into()), ..Client::new(MARCH) };
    let ping = |id: u8| message(id, "ping", json!({}));
    for (body, errors) in [(ping(1), 1), (json!([ping(1), ping(2)]), 0)] {
        let mut replica = Replica::new(with_sessions());
        let conn = replica.server.send(client.sign(post(body)));
        replica.find_record(Some(&record(PEER)));
        replica.hear(&json!({ "mine": { "session": SESSION } }).to_string(), "");
        let head = json!({ "head": { "status": 200, "length": null, "fields": [] } });
        replica.hear(&json!({ "steps": { "relay": 1, "steps": [head] } }).to_string(), "");

        replica.server.advance(secs(4));

        let story = replica.server.story(conn);
        assert_eq!(story.matches("-32603").count(), errors, "{story}");
    }
}

#[test]
fn a_replica_that_a_record_names_looks_for_a_session_that_it_does_not_have() {
    let mut replica = Replica::new(with_sessions());
    let who = |recorded: bool| json!({ "who": { "session": SESSION, "recorded": recorded } });
    replica.hear(&who(false).to_string(), "");
    assert_eq!(replica.commands().len(), 0);

    replica.hear(&who(true).to_string(), "");

    replica.find_record(Some(&record(replica.server.transport.node())));
    replica.allow_swap();
    assert_eq!(replica.server.stats().sessions, 1);
}

#[test]
fn a_replica_remembers_the_holders_of_several_sessions() {
    let mut replica = Replica::new(with_sessions());
    let other = Client { session: Some(SESSION.replace('f', "0")), ..client() };
    for client in [client(), other] {
        replica.server.send(client.ping());
        replica.find_record(Some(&record(PEER)));
        replica.hear(&json!({ "mine": { "session": client.session } }).to_string(), "");
        replica.commands();
    }

    replica.server.send(client().ping());

    assert!(only(replica.sent()).starts_with(r#"{"who""#));
}

#[test]
fn the_backend_has_work_exactly_while_a_command_waits() {
    let mut replica = Replica::new(config());
    assert!(!replica.server.transport.has_backend_work());
    replica.server.publish(Change::tools());
    assert!(replica.server.transport.has_backend_work());
    only(replica.commands());
    assert!(!replica.server.transport.has_backend_work());
}

#[test]
fn an_initialize_whose_record_is_cut_off_fails_when_the_outage_is_no_longer_short() {
    let mut replica = Replica::new(with_sessions());
    let conn = replica.server.send(initialize(JUNE));
    replica.report(cluster::Report::Disconnected);

    replica.server.after_exactly(secs(1), |server| server.is_answered(conn));

    assert_eq!(replica.server.response(conn).verdict(), refused(503));
    assert_eq!(replica.server.stats().sessions, 0);
}

#[test]
fn a_relayed_stream_runs_128_kib_ahead_of_its_client() {
    let mut replica = Replica::new(with_sessions());
    replica.server.send(client().ping());
    replica.find_record(Some(&record(0)));
    replica.allow_swap();
    let fields = [
        ["Content-Type", "application/json"],
        ["Accept", "application/json, text/event-stream"],
        ["Mcp-Session-Id", SESSION],
    ];
    let head = json!({ "method": "POST", "path": "/mcp", "fields": fields });
    let request = json!({ "request": { "relay": 1, "head": head, "principal": null } });
    replica.hear(&request.to_string(), str::from_utf8(client().call().body()).unwrap());
    let call = only(take!(replica.server, Event::Request { call, .. } => call));

    let mut sent = 0;
    for step in 1..=32 {
        let report = Notification::progress(step.into(), None, Some(&"x".repeat(8 << 10)));
        replica.server.act(|transport, now| transport.notify(now, call, report).ok());
        sent += replica.sent().iter().filter(|it| it.contains("xxxx")).count();
    }

    assert_eq!(sent, 16);
}

#[test]
fn relayed_frames_are_pulled_one_by_one_and_are_held_to_write_time() {
    let mut replica = Replica::new(with_sessions());
    let exchange = replica.server.act(|it, now| client().listen().send(now, it)).exchange();
    replica.find_record(Some(&record(PEER)));
    replica.hear(&json!({ "mine": { "session": SESSION } }).to_string(), "");
    let frames = "id: 7\nevent: message\ndata: {}\n\n:\n\n:\n\n";
    let head = json!({ "head": { "status": 200, "length": null, "fields": [] } });
    let steps = json!({ "steps": { "relay": 1, "steps": [head, { "events": frames.len() }] } });
    replica.hear(&steps.to_string(), frames);

    let pulled = [(); 3].map(|()| replica.server.transport.poll_action(exchange).unwrap());
    replica.server.advance(secs(70));

    let [_, Action::Sse(message), Action::Sse(comment)] = pulled else { panic!("{pulled:?}") };
    assert_eq!((message.id(), message.data()), (Some("7"), Some("{}".into())));
    assert_eq!((comment.to_vec(), comment.data()), (b":\n\n".to_vec(), None));
    assert_eq!(replica.server.transport.poll_action(exchange), Some(Action::Abort));
}

/// A replica with 4 MiB of memory that has the session, and leaves relayed bodies to its host.
fn home_with_a_host() -> Replica {
    let config = with_sessions().replicated(true).limits(|it| it.memory_bytes = 4 << 20);
    let mut replica = Replica::around(Server::shared(config, Seed::new([1; 32])));
    replica.server.send(client().ping());
    replica.find_record(Some(&record(0)));
    replica.allow_swap();
    replica.commands();
    replica
}

/// Relays a call of 1 MB, and gives it back unread unless it is refused.
fn relay_large_call(replica: &mut Replica, relay: u64) -> Option<Unchecked> {
    let fields = [
        ["Content-Type", "application/json"],
        ["Accept", "application/json, text/event-stream"],
        ["Mcp-Session-Id", SESSION],
    ];
    let head = json!({ "method": "POST", "path": "/mcp", "fields": fields });
    let request = json!({ "request": { "relay": relay, "head": head, "principal": null } });
    let body =
        String::from_utf8_lossy(client().call().body()).into_owned() + &" ".repeat(1_000_000);
    let report = replica.direct(&request.to_string(), &body);
    replica.server.transport.as_shared().take_report(replica.server.now, report)
}

/// Reads a relayed request, and gives the number of calls that have come of it.
fn finish_reading(replica: &mut Replica, unchecked: Unchecked) -> usize {
    assert!(unchecked.is_large());
    let checked = unchecked.check(replica.server.transport.config());
    replica.server.transport.as_shared().take_checked(replica.server.now, checked);
    replica.server.act(|_, _| ());
    take!(replica.server, Event::Request { call, .. } => call).len()
}

#[test]
fn a_relayed_body_that_waits_to_be_read_is_counted_and_can_be_given_up() {
    let mut replica = home_with_a_host();
    let [first, second, third] = [1, 2, 3].map(|it| relay_large_call(&mut replica, it).unwrap());
    assert!(relay_large_call(&mut replica, 4).is_none());
    assert_eq!(replica.sent().iter().filter(|it| it.contains(r#""status":503"#)).count(), 1);

    replica.hear(&json!({ "closed": { "relay": 1 } }).to_string(), "");
    assert!(replica.server.transport.stats().memory.total() > 3_000_000);
    assert_eq!(finish_reading(&mut replica, first), 0);
    replica.hear(r#""missed""#, "");
    assert_eq!(replica.sent().iter().filter(|it| it.contains("abort")).count(), 2);
    assert_eq!([second, third].map(|it| finish_reading(&mut replica, it)), [0, 0]);

    let last = relay_large_call(&mut replica, 5).unwrap();
    assert_eq!(finish_reading(&mut replica, last), 1);
}
