//! The settings that an extension can use.

use crate::prelude::*;

#[test]
fn mcp_name_mirrors_the_param_that_the_config_names() {
    let mut server = Server::new(config().mirror_name("jobs/get", "job"));
    let request = || HttpRequest::modern(1, "jobs/get", json!({ "job": "é" }));
    server.expect(request(), MISMATCH);
    server.expect(request().header("Mcp-Name", "e"), MISMATCH);
    let call = server.start(request().header("Mcp-Name", "=?base64?w6k=?="));
    assert_eq!(call.request.target(), Some("é"));

    let twice = r#"{"jsonrpc":"2.0","id":1,"method":"jobs/get","params":{"job":"a","job":"b"}}"#;
    server.expect(HttpRequest::post(twice), INVALID).says("'job' is repeated");
    server.expect(HttpRequest::post(format!("[{twice}]")), INVALID);
}

#[test]
fn a_call_can_be_given_more_time_or_less() {
    for allowed in [secs(5), secs(5000)] {
        let mut server = Server::new(config());
        let call = server.start(call());
        server.act(|transport, now| transport.set_time_limit(now, call.id, allowed)).unwrap();
        server.after_exactly(allowed, |it| it.is_answered(call.conn));
        assert_eq!(server.cancelled(), [(call.id, CancelReason::Deadline)]);
    }
}

#[test]
fn a_keyed_change_reaches_only_those_who_named_its_key() {
    let mut server = Server::new(config());
    let conns = [json!(["a", "secret"]), json!(["b", 1])].map(|keys| {
        let conn = server.send(subscribe(json!({ "jobs": keys })));
        let (call, mut filter) =
            only(take!(server, Event::Listen { call, filter, .. } => (call, filter)));
        filter.accept_keys("jobs", |key| key != "secret");
        server.act(|transport, now| transport.answer_listen(now, call, Ok(filter))).unwrap();
        conn
    });
    for key in ["a", "a", "secret", "b"] {
        server.publish(Change::keyed("jobs", key, key, json!({})).unwrap());
    }

    assert_eq!(conns.map(|conn| server.story(conn)), ["ack, a, a", "ack, b"]);
    let acknowledged = &server.response(conns[0]).messages()[0]["params"]["notifications"];
    assert_eq!(*acknowledged, json!({ "jobs": ["a"] }));
}

#[test]
fn a_keyed_change_crosses_to_another_replica_as_an_extensions() {
    const CHANGE: &str =
        r#"{"change":{"audience":"everyone","topic":{"extension":"jobs\u0000a"},"method":"m"}}"#;
    let mut replica = crate::replica::Replica::new(config());
    replica.server.publish(Change::keyed("jobs", "a", "m", json!({})).unwrap());
    assert_eq!(replica.sent(), [format!("{CHANGE}\n{{}}")]);

    let conn = replica.server.send(subscribe(json!({ "jobs": ["a"] })));
    let (call, mut filter) =
        only(take!(replica.server, Event::Listen { call, filter, .. } => (call, filter)));
    filter.accept_keys("jobs", |_| true);
    replica.server.act(|transport, now| transport.answer_listen(now, call, Ok(filter))).unwrap();
    replica.hear_broadcast(CHANGE, "{}");
    assert_eq!(replica.server.story(conn), "ack, m");
}
