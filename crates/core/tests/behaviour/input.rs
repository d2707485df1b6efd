//! `input_required` results for modern clients.

use crate::prelude::*;

fn declaring(capabilities: &Value) -> HttpRequest {
    call_with(json!({ "_meta": { CAPABILITIES: capabilities } }))
}

#[test]
fn a_question_travels_in_the_result_and_its_answer_in_the_retry() {
    let mut server = Server::new(config());
    let first = server.reply(call(), Ok(ask().into())).json()["result"].take();
    assert_eq!(first["resultType"], "input_required");
    assert_eq!(first["inputRequests"]["sure"]["method"], "elicitation/create");
    assert_eq!(first.get("requestState"), None);

    let retry = server.start(call_with(json!({ "inputResponses": { "sure": { "ok": true } } })));

    assert_eq!(retry.request.input_response("sure"), Some(json!({ "ok": true }).into()));
    assert_eq!(retry.request.state(), None);
}

#[test]
fn only_three_methods_may_ask_for_input() {
    let mut server = Server::new(config());
    for (method, verdict) in [
        ("tools/call", OK),
        ("prompts/get", OK),
        ("resources/read", OK),
        ("tools/list", INTERNAL),
        ("completion/complete", INTERNAL),
    ] {
        let response =
            server.reply(modern(method), Ok(InputRequired::new().state(json!(1)).into()));
        assert_eq!(response.verdict(), verdict, "{method}");
        assert_eq!(response.json()["result"].get("ttlMs"), None);
    }
}

#[test]
fn a_client_is_asked_only_for_what_it_declared() {
    let mut server = Server::new(config());
    let (form, url) = (json!({ "message": "m" }), json!({ "mode": "url" }));
    let (elicit, sample) = ("elicitation/create", "sampling/createMessage");
    let elicitation = |modes: Value| json!({ "elicitation": modes });
    let sampling = |parts: Value| json!({ "sampling": parts });
    let with_tools = json!({ "tools": [] });
    for (method, params, declared, needed) in [
        ("roots/list", &json!({}), json!({}), json!({ "roots": {} })),
        (sample, &json!({}), json!({ "sampling": null }), sampling(json!({}))),
        (sample, &with_tools, sampling(json!({})), sampling(json!({ "tools": {} }))),
        (elicit, &form, json!({}), elicitation(json!({}))),
        (elicit, &form, elicitation(json!({ "url": {} })), elicitation(json!({ "form": {} }))),
        (elicit, &url, elicitation(json!({})), elicitation(json!({ "url": {} }))),
    ] {
        let result = || Ok(InputRequired::new().ask("k", method, params.clone()).into());
        let response = server.reply(declaring(&declared), result());
        assert_eq!(response.verdict(), (400, -32021));
        assert_eq!(response.json()["error"]["data"]["requiredCapabilities"], needed);
        assert_eq!(server.reply(declaring(&needed), result()).verdict(), OK);
    }
}

#[test]
fn a_missing_capability_is_reported_in_the_stream_if_one_is_open() {
    let mut server = Server::new(config());
    let call = server.start(call());
    server.notify(&call, progress(1));
    server.fail(&call, call.request.require_capability(&["sampling"]).unwrap_err());
    assert_eq!(server.story(call.conn), "progress 1, error -32021, end");
}

#[test]
fn a_malformed_question_is_the_servers_error() {
    let mut server = Server::new(config());
    for result in [
        InputRequired::new(),
        InputRequired::new().ask("k", "tools/list", json!({})),
        InputRequired::new().ask("k", "elicitation/create", json!([])),
    ] {
        assert_eq!(server.reply(call(), Ok(result.into())).verdict(), INTERNAL);
    }
}

#[test]
fn malformed_input_responses_are_invalid_params() {
    let mut server = Server::new(config());
    for responses in [json!([]), json!("yes"), json!({ "a": {}, "b": true })] {
        server.expect(call_with(json!({ "inputResponses": responses })), BAD_PARAMS);
    }
    server.expect(call_with(json!({ "inputResponses": null, "requestState": null })), OK);
    let other_method = json!({ "inputResponses": 5, "requestState": 5 });
    server.expect(HttpRequest::modern(1, "tools/list", other_method), OK);
}
