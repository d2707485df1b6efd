//! Lists, questions and errors that a client's revision cannot take as they are.

use crate::prelude::*;

fn form(property: Value) -> Value {
    let schema =
        json!({ "type": "object", "properties": { "a": { "type": "string" }, "b": property } });
    json!({ "mode": "form", "message": "Which?", "requestedSchema": schema })
}

fn link() -> Value {
    json!({ "mode": "url", "message": "Log in.", "url": "https://a.example" })
}

/// What a client that has declared both modes is sent, by each way to ask, or why it is not.
fn put(revision: &'static str, params: Value) -> [Result<Value, String>; 3] {
    let mut server = Server::new(with_sessions());
    let modes = json!({ "elicitation": { "form": {}, "url": {} } });
    let welcome = server.expect(HttpRequest::initialize(revision, modes), OK);
    let session = welcome.header("mcp-session-id").map(String::from);
    let client = Client { session, ..Client::new(revision) };
    let (method, params) = ("elicitation/create", Json::from(params));

    let (listener, call) = (server.send(client.listen()), server.start(client.call()));
    let in_call = server.act(|it, now| it.request(now, call.id, method, Some(params.clone())));
    let in_session =
        server.act(|it, now| it.request_in_session(now, client.id(), method, Some(params.clone())));
    let round = InputRequired::new().ask("k", method, params);
    let round = server.reply(client.call_as(2), Ok(round.into())).last();
    let sent = |asked: Result<QuestionId, Error>, conn| match asked {
        Ok(_) => Ok(server.response(conn).last()["params"].clone()),
        Err(error) => Err(error.message().into()),
    };
    let round = match round["error"]["message"].as_str() {
        Some(message) => Err(message.into()),
        None => Ok(round["params"].clone()),
    };
    [sent(in_call, call.conn), sent(in_session, listener), round]
}

#[test]
fn a_form_is_fitted_to_2025_06_18() {
    let choices = json!([{ "const": "r", "title": "Red" }, { "const": "g" }]);
    let titled = form(json!({ "type": "string", "title": "Colour", "oneOf": choices }));
    let mut fitted = form(
        json!({ "type": "string", "title": "Colour", "enum": ["r", "g"], "enumNames": ["Red", "g"] }),
    );
    fitted.as_object_mut().unwrap().remove("mode");
    assert_eq!(put(JUNE, titled.clone()), [(); 3].map(|()| Ok(fitted.clone())));
    assert_eq!(put(NOVEMBER, titled.clone()), [(); 3].map(|()| Ok(titled.clone())));
}

#[test]
fn a_question_that_the_revision_cannot_express_fails_with_the_reason() {
    let several = form(json!({ "type": "array", "items": { "type": "string", "enum": ["r"] } }));
    for (params, reason) in [(several, "a list for 'b'"), (link(), "a URL")] {
        for outcome in put(JUNE, params.clone()) {
            let message = outcome.unwrap_err();
            assert!(message.contains(reason) && message.contains(JUNE), "{message}");
        }
        assert!(put(NOVEMBER, params).iter().all(Result::is_ok));
    }
}

#[test]
fn a_url_elicitation_gets_an_id_in_2025_11_25() {
    for outcome in put(NOVEMBER, link()) {
        assert_eq!(outcome.unwrap()["elicitationId"].as_str().unwrap().len(), 32);
    }
}

#[test]
fn a_client_from_before_elicitation_is_not_presumed_to_have_it() {
    let mut server = Server::new(config().ask_sessionless_clients(true));
    server.reply(Client::new(MARCH).call(), Ok(ask().into())).says("2025-03-26 cannot ask");
}

#[test]
fn a_modern_client_is_asked_for_input_in_place_of_32042() {
    let mut server = Server::new(config());
    let mut named = link();
    named["elicitationId"] = json!("e");
    let error = Error::new(-32042, "Log in first.").with_data(json!({ "elicitations": [named] }));
    let meta = json!({ "_meta": { CAPABILITIES: { "elicitation": { "url": {} } } } });

    let result = &server.reply(call_with(meta), Err(error.clone())).last()["result"];
    assert_eq!(result["resultType"], "input_required");
    let question = json!({ "method": "elicitation/create", "params": link() });
    assert_eq!(result["inputRequests"], json!({ "e": question }));

    assert_eq!(server.reply(call(), Err(error.clone())).verdict(), (400, -32021));
    for (request, error) in
        [(modern("tools/list"), error.clone()), (call(), Error::new(-32042, "Log in first."))]
    {
        let response = server.reply(request, Err(error));
        assert_eq!(response.verdict(), INTERNAL);
        response.says("Log in first.");
    }
    assert_eq!(server.reply(Client::new(NOVEMBER).call(), Err(error)).verdict(), (200, -32042));
}

#[test]
fn a_handlers_own_list_has_no_boolean_property_for_a_handshake_era_client() {
    let mut server = Server::new(config());
    let list = |any: Value, none: Value| {
        let properties = json!({ "any": any, "deep": { "properties": { "none": none } } });
        let schema =
            json!({ "type": "object", "properties": properties, "additionalProperties": false });
        json!([{ "name": "t", "inputSchema": schema, "outputSchema": schema }, { "name": "u" }])
    };
    let own = list(json!(true), json!(false));
    for (request, expected) in [
        (
            Client::new(NOVEMBER).request("tools/list", json!({})),
            list(json!({}), json!({ "not": {} })),
        ),
        (modern("tools/list"), own.clone()),
    ] {
        let response = server.reply(request, Ok(json!({ "tools": own }).into()));
        assert_eq!(response.last()["result"]["tools"], expected);
    }
}
