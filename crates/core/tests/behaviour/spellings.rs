//! What proxies and hosted connectors make of a request.

use crate::prelude::*;

fn coded(codings: &[&str], body: &str) -> Vec<u8> {
    let request = Client::new(NOVEMBER).ping();
    let head = codings.iter().fold(request, |it, coding| it.also("Transfer-Encoding", coding));
    [head.head_bytes(), body.into()].concat()
}

#[test]
fn equal_copies_of_a_header_count_once_and_others_are_refused() {
    let (mut server, client) = joined(with_sessions(), NOVEMBER);
    let other = Client::new(NOVEMBER).join(&mut server).session.unwrap();
    for (name, value, different, refusal) in [
        (VERSION_HEADER, NOVEMBER, JUNE, MISMATCH),
        ("Mcp-Session-Id", client.session.as_deref().unwrap(), &other, INVALID),
        ("Content-Type", "application/json", "text/plain", refused(415)),
        ("Content-Type", "application/json; charset=\"a,b\"", "text/plain", refused(415)),
    ] {
        for (copy, verdict) in [(value, OK), (different, refusal)] {
            server.expect(client.ping().header(name, value).also(name, copy), verdict);
            server.expect(client.ping().header(name, &format!("{value}, {copy}")), verdict);
            server.expect(client.ping().header(name, &format!("{copy},{value}")), verdict);
        }
    }
    let doubled = format!("{NOVEMBER}, {NOVEMBER}");
    server.expect(client.listen().header(VERSION_HEADER, &doubled), OK);
    server.expect(client.delete().header(VERSION_HEADER, &doubled), OK);
    server.expect(call().header(VERSION_HEADER, &format!("{MODERN}, {MODERN}")), MISMATCH);
}

#[test]
fn blanks_may_stand_only_before_a_chunk_extension() {
    let mut server = Server::new(config());
    let ping = message(1, "ping", json!({})).to_string();
    let flood = " ".repeat(17 * 1024) + ";a";
    for (after, verdict) in
        [(" ;a=b", OK), (" \t ; a = b", OK), (" ", INVALID), (" 0;a", INVALID), (&flood, INVALID)]
    {
        let body = format!("{:x}{after}\r\n{ping}\r\n0{after}\r\n\r\n", ping.len());
        let conn = server.send_bytes(coded(&["chunked"], &body));
        assert_eq!(server.response(conn).verdict(), verdict, "{after:.9?}");
    }
}

#[test]
fn a_transfer_coding_that_we_lack_gets_501_if_the_framing_is_clear() {
    let mut server = Server::new(config());
    for (codings, status) in [
        (&["gzip, chunked"][..], 501),
        (&["gzip", "Chunked"], 501),
        (&["chunked, gzip"], 400),
        (&["chunked, chunked"], 400),
        (&["chunked", "chunked"], 400),
        (&[", chunked"], 400),
        (&["gzip"], 400),
    ] {
        let conn = server.send_bytes(coded(codings, "0\r\n\r\n"));
        assert_eq!(server.response(conn).verdict(), refused(status), "{codings:?}");
        assert_eq!(server.response(conn).header("connection"), Some("close"));
    }
}

#[test]
fn a_target_longer_than_the_limit_on_heads_gets_414() {
    let mut server = Server::new(config().limits(|limits| limits.head_bytes = 1000));
    let long = "x".repeat(1000);
    server.expect(call().target(&format!("/mcp?{long}")), refused(414)).says("limits.head_bytes");
    server.expect(call().header("X", &long), refused(431));
}

#[test]
fn names_under_localhost_are_allowed_hosts() {
    let mut server = Server::new(config());
    for host in ["app.localhost", "A.b.LocalHost:8080"] {
        server.expect(call().header("Host", host), OK);
    }
    for host in ["notlocalhost", ".localhost", "app.localhost.example", "localhost.app"] {
        server.expect(call().header("Host", host), refused(403));
    }
}

#[test]
fn a_header_of_the_other_era_is_refused_with_the_setting_that_would_allow_it() {
    let mut server = Server::new(config());
    server.expect(call().header(VERSION_HEADER, NOVEMBER), MISMATCH).says("lenient_version");
    server.expect(call().without(VERSION_HEADER), MISMATCH).says("lenient_version");
    server.expect(Client::new(MODERN).call(), (400, -32602)).says("lenient_version");
}

#[test]
fn with_lenient_version_the_body_decides_the_era() {
    let (mut server, client) = joined(with_sessions().lenient_version(true), JUNE);
    for header in [NOVEMBER, MODERN, "1999-01-01"] {
        let modern = server.start(call().header(VERSION_HEADER, header));
        assert_eq!(modern.request.revision(), Revision::V2026_07_28);
    }
    server.expect(call().without(VERSION_HEADER), OK);

    let mixed = Client { revision: MODERN, ..client };
    let older = server.start(mixed.call());
    assert_eq!(older.request.revision(), Revision::V2025_06_18);
    server.expect(mixed.cancel(1), ACCEPTED);
    assert_eq!(server.cancelled(), [(older.id, CancelReason::Requested)]);
    server.expect(mixed.listen(), OK);
    server.expect(mixed.delete(), OK);

    server.expect(Client::new(MODERN).cancel(1), ACCEPTED);
    server.expect(Client::new(MODERN).listen(), refused(405));
    server.expect(call_with(json!({ "_meta": { VERSION: "2099-01-01" } })), UNSUPPORTED);
}

#[test]
fn with_lenient_version_mirrored_headers_must_still_match() {
    let mut server = Server::new(config().lenient_version(true));
    let schema = json!({ "properties": { "r": { "type": "string", "x-mcp-header": "R" } } });
    let bindings = HeaderBindings::from_schema(&schema.into()).unwrap();
    let params = json!({ "name": "t", "arguments": { "r": "eu" } });
    let (newer, older) = (
        call_with(params.clone()).header(VERSION_HEADER, NOVEMBER),
        Client::new(MODERN).request("tools/call", params),
    );
    for request in [&newer, &older] {
        server.expect(request.clone().header("Mcp-Method", "ping"), MISMATCH);
        server.expect(request.clone().header("Mcp-Name", "other"), MISMATCH);
        server
            .expect(request.clone().header("Mcp-Method", "tools/call").header("Mcp-Name", "t"), OK);
        for (region, verdict) in [("eu", OK), ("us", MISMATCH)] {
            let call = server.start(request.clone().header("Mcp-Param-R", region));
            let outcome = bindings.verify(&call.request).map(|()| json!({}).into());
            server.act(|it, now| it.respond(now, call.id, outcome)).unwrap();
            assert_eq!(server.response(call.conn).verdict(), verdict);
        }
    }
    server.expect(newer.without("Mcp-Method"), MISMATCH);
    assert_eq!(bindings.verify(&server.start(older).request), Ok(()));
}
