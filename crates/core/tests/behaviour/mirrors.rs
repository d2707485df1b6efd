//! Headers that mirror the body.

use crate::prelude::*;

fn annotated(property: Value) -> Value {
    json!({ "type": "object", "properties": { "a": property } })
}

/// What a tool with a few mirrored arguments answers.
fn verify(request: HttpRequest) -> Verdict {
    let schema = json!({ "type": "object", "properties": {
        "region": { "type": ["string", "null"], "x-mcp-header": "Region" },
        "count": { "type": "integer", "x-mcp-header": "Count" },
        "deep": annotated(json!({ "type": "boolean", "x-mcp-header": "Deep" })),
    }});
    let bindings = HeaderBindings::from_schema(&schema.into()).unwrap();
    let mut server = Server::new(config());
    let call = server.start(request);
    match bindings.verify(&call.request) {
        Ok(()) => server.respond(&call, json!({})),
        Err(error) => server.fail(&call, error),
    }
    server.response(call.conn).verdict()
}

fn with_arguments(arguments: Value) -> HttpRequest {
    call_with(json!({ "arguments": arguments }))
}

#[test]
fn mcp_method_and_mcp_name_must_be_there_once_and_equal_the_body() {
    let mut server = Server::new(config());
    for (name, value) in [("Mcp-Method", "tools/call"), ("Mcp-Name", "t")] {
        for request in [
            call().without(name),
            call().also(name, value),
            call().header(name, &value.to_uppercase()),
            call().header(name, ""),
        ] {
            let response = server.expect(request, MISMATCH);
            response.says(name);
            assert_eq!(response.json()["id"], 1);
        }
        server.expect(call().header(name, &format!(" \t{value} \t")), OK);
    }
}

#[test]
fn mcp_name_mirrors_the_name_uri_or_task_id() {
    let mut server = Server::new(config());
    for (method, key) in [
        ("tools/call", "name"),
        ("prompts/get", "name"),
        ("resources/read", "uri"),
        ("tasks/get", "taskId"),
        ("tasks/update", "taskId"),
        ("tasks/cancel", "taskId"),
    ] {
        let request = HttpRequest::modern(1, method, json!({ key: "x" }));
        assert_eq!(server.start(request.clone()).request.target(), Some("x"));
        server.expect(request.without("Mcp-Name"), MISMATCH);
        server.expect(modern(method).header("Mcp-Name", "x"), MISMATCH);
    }
    server.expect(modern("tools/list").header("Mcp-Name", "anything"), OK);
}

#[test]
fn a_notifications_mirrors_must_be_right_if_they_are_there() {
    let notification = HttpRequest::modern((), "notifications/x", json!({}));
    let mut server = Server::new(config());
    server.expect(notification.clone().header("Mcp-Method", "tools/list"), MISMATCH);
    server.expect(notification.header(VERSION_HEADER, NOVEMBER), MISMATCH);
}

#[test]
fn names_and_params_are_base64_decoded_with_strict_padding() {
    for (value, header, verdict) in [
        ("é", "=?base64?w6k=?=", OK),
        (" a\n", "=?base64?IGEK?=", OK),
        ("", "=?base64??=", OK),
        ("a b\tc~", "a b\tc~", OK),
        ("=?base64?w6k=", "=?base64?w6k=", OK),
        ("w6k=?=", "w6k=?=", OK),
        ("=?base64?=", "=?base64?=", OK),
        ("é", "é", MISMATCH),
        ("é", "=?base64?w6k?=", MISMATCH),
        ("é", "=?base64?w6k==?=", MISMATCH),
        ("é", "=?base64?w6 k=?=", MISMATCH),
        ("é", "=?BASE64?w6k=?=", MISMATCH),
        ("=?base64?w6k=?=", "=?base64?w6k=?=", MISMATCH),
    ] {
        let named = call_with(json!({ "name": value })).header("Mcp-Name", header);
        Server::new(config()).expect(named, verdict);
        let param = with_arguments(json!({ "region": value })).header("Mcp-Param-Region", header);
        assert_eq!(verify(param), verdict, "{header}");
    }
}

#[test]
fn mcp_method_is_not_base64_decoded() {
    let request = call().header("Mcp-Method", "=?base64?dG9vbHMvY2FsbA==?=");
    Server::new(config()).expect(request, MISMATCH);
}

#[test]
fn a_param_header_is_due_exactly_when_its_argument_is_present_and_not_null() {
    for (arguments, headers, verdict) in [
        (json!({ "region": "eu" }), &["eu"][..], OK),
        (json!({ "region": null }), &[], OK),
        (json!({}), &[], OK),
        (json!(null), &[], OK),
        (json!({ "region": "eu" }), &[], MISMATCH),
        (json!({ "region": "eu" }), &["EU"], MISMATCH),
        (json!({ "region": "eu" }), &["eu", "eu"], MISMATCH),
        (json!({ "region": null }), &["null"], MISMATCH),
        (json!({}), &["eu"], MISMATCH),
    ] {
        let request = with_arguments(arguments.clone()).header("Mcp-Param-Undeclared", "é");
        let request = headers.iter().fold(request, |it, value| it.also("mcp-param-region", value));
        assert_eq!(verify(request), verdict, "{arguments} {headers:?}");
    }
}

#[test]
fn integers_compare_by_value_and_booleans_by_name() {
    for (arguments, name, value, verdict) in [
        (json!({ "count": 42 }), "Count", "42", OK),
        (json!({ "count": 42 }), "Count", "42.0", OK),
        (json!({ "count": -42.0 }), "Count", "-42", OK),
        (json!({ "count": 42 }), "Count", "42.5", MISMATCH),
        (json!({ "count": 42 }), "Count", "43", MISMATCH),
        (json!({ "count": 9007199254740993_u64 }), "Count", "9007199254740992", MISMATCH),
        (json!({ "region": "42" }), "Region", "42.0", MISMATCH),
        (json!({ "deep": { "a": true } }), "Deep", "true", OK),
        (json!({ "deep": { "a": true } }), "Deep", "True", MISMATCH),
        (json!({ "deep": { "a": false } }), "Deep", "true", MISMATCH),
    ] {
        let request = with_arguments(arguments).header(&format!("Mcp-Param-{name}"), value);
        assert_eq!(verify(request), verdict, "{name}: {value}");
    }
}

#[test]
fn a_repeated_mirrored_argument_is_refused() {
    let body = with_arguments(json!({ "region": "eu", "zegion": "us" })).body().to_vec();
    let request = HttpRequest::post(String::from_utf8(body).unwrap().replace("zegion", "region"))
        .header(VERSION_HEADER, MODERN)
        .header("Mcp-Method", "tools/call")
        .header("Mcp-Name", "t");
    assert_eq!(verify(request.header("Mcp-Param-Region", "eu")), INVALID);
}

#[test]
fn handshake_era_requests_need_no_mirrors() {
    let params = json!({ "name": "t", "arguments": { "region": "eu" } });
    assert_eq!(verify(Client::new(NOVEMBER).request("tools/call", params)), OK);
}

#[test]
fn an_annotation_that_clients_would_reject_is_an_error() {
    let named = |name: Value| json!({ "type": "string", "x-mcp-header": name });
    let typed = |kind: Value| annotated(json!({ "type": kind, "x-mcp-header": "A" }));
    let good = named(json!("A"));
    for (schema, fault) in [
        (annotated(named(json!(""))), "a name"),
        (annotated(named(json!("a b"))), "a name"),
        (annotated(named(json!("a\r\nb"))), "a name"),
        (annotated(named(json!(5))), "a name"),
        (json!({ "properties": { "a": good, "b": named(json!("a")) } }), "twice"),
        (typed(json!("number")), "of type"),
        (typed(json!(null)), "of type"),
        (typed(json!(["null"])), "of type"),
        (typed(json!(["string", "object"])), "of type"),
        (good.clone(), "reached"),
        (annotated(json!({ "items": good })), "reached"),
        (json!({ "oneOf": [annotated(good.clone())] }), "reached"),
        (json!({ "if": annotated(good.clone()) }), "reached"),
        (json!({ "$defs": { "default": good } }), "reached"),
    ] {
        let error = HeaderBindings::from_schema(&schema.clone().into()).unwrap_err();
        assert!(error.to_string().contains(fault), "{schema}: {error}");
    }
}

#[test]
fn data_and_names_that_look_like_an_annotation_are_not_one() {
    for schema in [
        json!({ "properties": { "x-mcp-header": { "type": "string" } } }),
        json!({ "$defs": { "x-mcp-header": { "type": "string" } } }),
        annotated(json!({ "default": { "x-mcp-header": 5 } })),
    ] {
        assert!(HeaderBindings::from_schema(&schema.into()).is_ok());
    }
}
