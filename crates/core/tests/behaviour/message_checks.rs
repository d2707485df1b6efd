//! The checks on a body: JSON, JSON-RPC, and what 2026-07-28 asks of `_meta`.

use crate::prelude::*;

const INVALID_META: Verdict = (400, -32602);

fn with_meta(header: &str, meta: Value) -> HttpRequest {
    let request = post(message(1, "tools/list", json!({ "_meta": meta })));
    request.header(VERSION_HEADER, header).header("Mcp-Method", "tools/list")
}

fn versioned(header: &str, version: &str) -> HttpRequest {
    with_meta(header, json!({ VERSION: version, CAPABILITIES: {} }))
}

#[test]
fn what_is_not_json_in_utf_8_is_a_parse_error() {
    let mut server = Server::new(config());
    let skipped = b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\",\"params\":{\"a\":\"\xFF\"}}";
    for body in [&b""[..], b"{", b"{} {}", b"{\"a\":\"\n\"}", b"{\0}\0", skipped] {
        let response = server.expect(HttpRequest::post(body), (400, -32700));
        assert_eq!(response.json().get("id"), None);
    }
}

#[test]
fn padding_escapes_and_a_byte_order_mark_are_read_through() {
    let body = r#" { "json\u0072pc" : "2.0" , "x":["]\"",{}], "id" : 1 , "method":"p\u0069ng" } "#;
    let conn = |server: &mut Server, body: String| server.send(HttpRequest::post(body));
    let mut server = Server::new(config());
    for body in [body.to_string(), format!("\u{FEFF}{body}\r\n")] {
        let conn = conn(&mut server, body);
        assert_eq!(server.story(conn), "200 result");
    }
}

#[test]
fn what_is_not_json_rpc_is_an_invalid_request_that_repeats_a_readable_id() {
    let mut server = Server::new(config());
    for (body, id) in [
        ("7", None),
        ("{}", None),
        ("[]", None),
        (r#"{"id":7,"method":"ping"}"#, Some(7)),
        (r#"{"jsonrpc":2.0,"id":7,"method":"ping"}"#, Some(7)),
        (r#"{"jsonrpc":"2.0","id":7}"#, Some(7)),
        (r#"{"jsonrpc":"2.0","id":7,"method":5}"#, Some(7)),
        (r#"{"jsonrpc":"2.0","id":7,"method":"ping","params":[1]}"#, Some(7)),
        (r#"{"jsonrpc":"2.0","id":7,"method":"ping","result":{}}"#, Some(7)),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, None),
        (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, None),
        (r#"{"jsonrpc":"2.0","id":true,"method":"ping"}"#, None),
        (r#"{"jsonrpc":"2.0","id":[7],"method":"ping"}"#, None),
        (r#"{"jsonrpc":"2.0","result":{}}"#, None),
        (r#"{"jsonrpc":"2.0","id":7,"result":5}"#, None),
        (r#"{"jsonrpc":"2.0","id":7,"error":{"code":"x","message":"m"}}"#, None),
        (r#"{"jsonrpc":"2.0","id":7,"result":{},"error":{"code":1,"message":"m"}}"#, None),
    ] {
        let response = server.expect(HttpRequest::post(body), INVALID);
        assert_eq!(response.json().get("id"), id.map(Value::from).as_ref(), "{body}");
        assert_eq!(take!(server, Event::Refused(it) => it.reason()), [Reason::InvalidMessage]);
    }
}

#[test]
fn a_repeated_key_that_the_transport_reads_is_refused() {
    let mut server = Server::new(config());
    let with = |more: &str| format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call",{more}}}"#);
    for (more, id) in [
        (r#""id":8"#, None),
        (r#""id":8,"method":"ping""#, None),
        (r#""m\u0065thod":"ping""#, Some(7)),
        (r#""params":{},"params":{}"#, Some(7)),
        (r#""params":{"name":"a","name":"b"}"#, Some(7)),
        (r#""params":{"arguments":{},"arguments":{}}"#, Some(7)),
        (r#""params":{"_meta":{"progressToken":1,"progressToken":2}}"#, Some(7)),
    ] {
        let response = server.expect(HttpRequest::post(with(more)), INVALID);
        response.says("repeated");
        assert_eq!(response.json()["id"].as_u64(), id, "{more}");
    }
    for (method, key) in [
        ("initialize", "protocolVersion"),
        ("initialize", "capabilities"),
        ("initialize", "clientInfo"),
        ("subscriptions/listen", "notifications"),
        ("logging/setLevel", "level"),
        ("notifications/cancelled", "requestId"),
    ] {
        let body =
            with(&format!(r#""params":{{"{key}":1,"{key}":2}}"#)).replace("tools/call", method);
        server.expect(HttpRequest::post(body), INVALID).says("repeated");
    }
    server.expect(HttpRequest::post(with(r#""params":{"other":1,"other":2}"#)), OK);
}

#[test]
fn an_unsupported_version_gets_400_and_only_versions_that_discovery_lists() {
    for mode in [Handshake::Refuse, Handshake::Stateless, Handshake::Sessions] {
        let mut server = Server::new(config().handshake(mode));
        let listed = server.fetch(modern("server/discover")).json()["result"].take();
        for (request, requested) in [
            (versioned("2099-01-01", "2099-01-01"), "2099-01-01"),
            (versioned("", "2099-01-01").without(VERSION_HEADER), "2099-01-01"),
            (with_meta("nonsense", json!({})), "nonsense"),
            (versioned(NOVEMBER, NOVEMBER), NOVEMBER),
        ] {
            let reply = server.expect(request, UNSUPPORTED).json();
            let data = &reply["error"]["data"];
            assert_eq!((&reply["id"], &data["requested"]), (&json!(1), &json!(requested)));
            assert_eq!(data["supported"][0], MODERN);
            for version in data["supported"].as_array().unwrap() {
                assert!(listed["supportedVersions"].as_array().unwrap().contains(version));
                assert_ne!(version, requested, "the client would go round in a circle");
            }
        }
    }
}

#[test]
fn meta_needs_a_version_capabilities_and_a_known_log_level() {
    let mut server = Server::new(config());
    for meta in [
        json!(null),
        json!({ CAPABILITIES: {} }),
        json!({ VERSION: 2026, CAPABILITIES: {} }),
        json!({ VERSION: MODERN }),
        json!({ VERSION: MODERN, CAPABILITIES: [] }),
        json!({ VERSION: MODERN, CAPABILITIES: {}, LOG_LEVEL: "loud" }),
    ] {
        assert_eq!(server.expect(with_meta(MODERN, meta), INVALID_META).json()["id"], 1);
    }
    let null_level = json!({ VERSION: MODERN, CAPABILITIES: {}, LOG_LEVEL: null });
    server.expect(with_meta(MODERN, null_level), OK);
}

#[test]
fn the_version_header_must_be_there_once_and_agree_with_meta() {
    let mut server = Server::new(config());
    for request in [
        call().without(VERSION_HEADER),
        call().also(VERSION_HEADER, MODERN),
        versioned(NOVEMBER, MODERN),
        versioned(MODERN, NOVEMBER),
        versioned("2099-01-01", MODERN),
        versioned(MODERN, "2099-01-01"),
    ] {
        server.expect(request, MISMATCH).says(VERSION_HEADER);
    }
}

#[test]
fn an_unknown_or_removed_method_gets_404() {
    let mut server = Server::new(config());
    let unknown = server.reply(modern("nope"), Err(Error::method_not_found("nope")));
    assert_eq!((unknown.verdict(), &unknown.json()["id"]), ((404, -32601), &json!(1)));
    for removed in
        ["initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"]
    {
        server.expect(modern(removed), (404, -32601));
    }
}

#[test]
fn an_accepted_notification_gets_202_and_no_body() {
    let mut server = Server::new(config());
    let bare = post(message((), "notifications/x", json!(null)));
    for request in [
        bare.clone().header(VERSION_HEADER, MODERN),
        bare.header(VERSION_HEADER, NOVEMBER),
        HttpRequest::modern((), "notifications/x", json!({})),
        HttpRequest::modern((), "notifications/x", json!({})).without(VERSION_HEADER),
    ] {
        let conn = server.send(request);
        server.advance(secs(20));
        assert_eq!(server.story(conn), "nothing");
        server.accept_all();
        assert_eq!((server.response(conn).status(), server.response(conn).body().len()), (202, 0));
    }
}

#[test]
fn a_notification_that_the_application_refuses_gets_400_without_an_id() {
    let mut server = Server::new(config());
    let conn = server.send(HttpRequest::modern((), "notifications/x", json!({})));
    let call = only(take!(server, Event::Notification { call, .. } => call));

    let no = Err(Error::invalid_params("no"));
    server.act(|transport, now| transport.answer_notification(now, call, no)).unwrap();

    assert_eq!(server.story(conn), "400 error -32602");
    assert_eq!(server.response(conn).json().get("id"), None);
}

#[test]
fn a_modern_post_holds_one_request_or_notification() {
    let mut server = Server::new(config());
    let response = HttpRequest::answer(&json!(1), json!({})).header(VERSION_HEADER, MODERN);
    server.expect(response, INVALID).says("inputResponses");

    let plain = message(1, "tools/list", json!({}));
    let with_meta = message(1, "tools/list", json!({ "_meta": { VERSION: MODERN } }));
    server.expect(post(json!([plain])).header(VERSION_HEADER, MODERN), INVALID).says("batches");
    server.expect(post(json!([plain, with_meta])), INVALID).says("batches");
}

#[test]
fn modern_traffic_ignores_session_and_event_ids_and_gets_none() {
    for mode in [Handshake::Refuse, Handshake::Stateless, Handshake::Sessions] {
        let mut server = Server::new(config().handshake(mode));
        let call = server.start(call().session("stale").header("Last-Event-ID", "1.p.0.1.1"));
        server.notify(&call, progress(1));
        server.respond(&call, json!({}));

        let response = server.response(call.conn);
        assert_eq!(response.story(), "progress 1, result, end");
        assert_eq!((response.header("mcp-session-id"), response.ids()), (None, vec![]));
    }
}
