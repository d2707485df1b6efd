//! A server that picks its revisions, and answers `initialize` and `logging/setLevel` itself.

use crate::prelude::*;

#[test]
fn a_revision_that_is_left_out_is_never_negotiated_listed_or_served() {
    let mut server = Server::new(config().revisions(|it| [JUNE, MARCH].contains(&it.as_str())));
    for (asked, agreed) in [(NOVEMBER, JUNE), (MODERN, JUNE), ("2024-11-05", JUNE), (MARCH, MARCH)]
    {
        assert_eq!(server.fetch(initialize(asked)).last()["result"]["protocolVersion"], agreed);
    }
    for request in [call(), modern("server/discover"), Client::new(NOVEMBER).call()] {
        let error = &server.expect(request, UNSUPPORTED).last()["error"];
        assert_eq!(error["data"]["supported"], json!([JUNE, MARCH]));
    }

    let unstated = || Client::new(MARCH).ping().without(VERSION_HEADER);
    server.expect(unstated(), OK);
    Server::new(config().revisions(|it| it.as_str() >= JUNE)).expect(unstated(), UNSUPPORTED);

    let mut server = Server::new(with_sessions().revisions(|it| !it.has_handshake()));
    server.expect(initialize(NOVEMBER), UNSUPPORTED);
    server.expect(call(), OK);
    let none = config().handshake(Handshake::Refuse).revisions(|it| it.has_handshake());
    assert!(none.build().unwrap_err().to_string().starts_with("revisions:"));
}

#[test]
fn an_offered_initialize_is_answered_by_the_application_in_its_session() {
    for accept in ["application/json, text/event-stream", "text/event-stream"] {
        let mut server = Server::new(with_sessions().offer_setup(true).lenient_accept(true));
        let call = server.start(initialize(MODERN).header("Accept", accept));
        assert_eq!(call.request.revision(), Revision::V2025_11_25);
        assert!(call.request.client_supports(&["roots"]));
        server.notify(&call, Notification::log(LogLevel::Error, None, json!("early")));
        server.advance(secs(20));
        assert_eq!(server.story(call.conn), "nothing");

        server.respond(&call, json!({ "instructions": "Mine.", "protocolVersion": "1" }));
        let response = server.response(call.conn);
        let result = json!({ "instructions": "Mine.", "protocolVersion": NOVEMBER });
        assert_eq!(response.last()["result"], result);
        let session = call.request.session().map(|id| id.to_string());
        assert_eq!(response.header("mcp-session-id"), session.as_deref());
        server.expect(Client { session, ..Client::new(NOVEMBER) }.ping(), OK);
    }
}

#[test]
fn an_error_refuses_the_session_unless_it_is_method_not_found() {
    let mut server = Server::new(with_sessions().offer_setup(true));
    for (error, verdict, sessions) in [
        (Error::invalid_params("no"), BAD_PARAMS, 0),
        (Error::too_many_requests(secs(1)), refused(429), 0),
        (Error::method_not_found("initialize"), OK, 1),
    ] {
        let response = server.reply(initialize(NOVEMBER), Err(error));
        assert_eq!((response.verdict(), server.stats().sessions), (verdict, sessions));
        assert_eq!(response.header("mcp-session-id").is_some(), sessions == 1);
        assert_eq!(response.last()["result"]["serverInfo"]["name"] == "test", sessions == 1);
    }
}

#[test]
fn an_offered_initialize_ends_at_a_deadline_or_a_disconnect() {
    for config in [config(), with_sessions()] {
        let mut server = Server::new(config.offer_setup(true));
        let (left, slow) = (server.start(initialize(JUNE)), server.start(initialize(JUNE)));
        server.disconnect(left.conn);
        server.advance(secs(60));
        let cancelled = [(left.id, CancelReason::Disconnected), (slow.id, CancelReason::Deadline)];
        assert_eq!(server.cancelled(), cancelled);
        assert_eq!(server.response(slow.conn).verdict(), INTERNAL);
        assert_eq!(server.response(slow.conn).header("mcp-session-id"), None);
        assert_eq!(server.stats().sessions, 0);
    }
}

#[test]
fn an_offered_level_holds_unless_it_is_refused() {
    let config = with_sessions().offer_setup(true).log_level(LogLevel::Debug);
    let (mut server, client) = joined(config, JUNE);
    let set = |level: &str| client.request("logging/setLevel", json!({ "level": level }));
    server.expect(set("loud"), BAD_PARAMS);
    for (error, verdict, story) in [
        (Error::invalid_params("no"), BAD_PARAMS, "log debug, result, end"),
        (Error::method_not_found("logging/setLevel"), OK, "200 result"),
    ] {
        assert_eq!(server.reply(set("error"), Err(error)).verdict(), verdict);
        let call = server.start(client.call());
        server.notify(&call, Notification::log(LogLevel::Debug, None, json!("detail")));
        server.respond(&call, json!({}));
        assert_eq!(server.story(call.conn), story);
    }
}
