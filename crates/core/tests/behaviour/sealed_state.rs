//! Request state that a client carries and can neither read nor change.

use crate::prelude::*;

fn keyed(keys: &[u8]) -> Server {
    Server::new(keys.iter().fold(config(), |it, key| it.state_key(StateKey::new([*key; 32]))))
}

fn seal(server: &mut Server, request: HttpRequest) -> String {
    let result = InputRequired::new().state(json!("the secret step"));
    let reply = server.reply(request, Ok(result.into())).json();
    reply["result"]["requestState"].as_str().unwrap().into()
}

fn retry(sealed: &str) -> HttpRequest {
    call_with(json!({ "requestState": sealed }))
}

/// Whether the handler gets the state. If it does not, the client must get -32602.
#[track_caller]
fn opens(server: &mut Server, request: HttpRequest) -> bool {
    let conn = server.send(request);
    let call = server.calls(conn).pop();
    match &call {
        Some(call) => assert_eq!(call.request.state(), Some(&json!("the secret step").into())),
        None => assert_eq!(server.response(conn).verdict(), BAD_PARAMS),
    }
    call.is_some()
}

#[test]
fn state_comes_back_to_the_handler_and_never_looks_the_same_twice() {
    let mut server = Server::new(config());
    let sealed = [(); 2].map(|()| seal(&mut server, call()));
    assert_ne!(sealed[0][2..40], sealed[1][2..40]);
    assert_ne!(sealed[0][44..64], sealed[1][44..64]);
    for sealed in sealed {
        assert!(opens(&mut server, retry(&sealed)));
    }
}

#[test]
fn state_that_was_altered_anywhere_does_not_open() {
    let mut server = Server::new(config());
    let sealed = seal(&mut server, call());
    for at in 0..sealed.len() {
        let mut altered = sealed.clone();
        altered.replace_range(at..=at, if &sealed[at..=at] == "A" { "B" } else { "A" });
        assert!(!opens(&mut server, retry(&altered)), "altered at {at}");
        assert!(!opens(&mut server, retry(&sealed[..at])), "cut at {at}");
    }
    assert!(!opens(&mut server, call_with(json!({ "requestState": { "step": 2 } }))));
}

#[test]
fn state_is_bound_to_the_principal_method_target_and_arguments() {
    let mut server = Server::new(protected(config()));
    let request = |token, method, name, amount, sealed: Option<&str>| {
        let params = json!({ "name": name, "arguments": { "n": amount }, "requestState": sealed });
        bearer(HttpRequest::modern(1, method, params), token)
    };
    let sealed = seal(&mut server, request("ann", "tools/call", "t", 1, None));
    for (token, method, name, amount, expected) in [
        ("ann/60", "tools/call", "t", 1, true),
        ("bob", "tools/call", "t", 1, false),
        ("ann", "prompts/get", "t", 1, false),
        ("ann", "tools/call", "u", 1, false),
        ("ann", "tools/call", "t", 2, false),
    ] {
        assert_eq!(
            opens(&mut server, request(token, method, name, amount, Some(&sealed))),
            expected
        );
    }
}

#[test]
fn other_spellings_of_the_same_arguments_open_the_state() {
    let request = |arguments: &str, sealed: Value| {
        let body =
            call_with(json!({ "arguments": "HERE", "requestState": sealed })).body().to_vec();
        HttpRequest::post(String::from_utf8(body).unwrap().replace("\"HERE\"", arguments))
            .header(VERSION_HEADER, MODERN)
            .header("Mcp-Method", "tools/call")
            .header("Mcp-Name", "t")
    };
    let mut server = Server::new(config());
    for (first, second, expected) in [
        (r#"{"a":1,"b":{"c":[],"d":2}}"#, r#"{ "b": {"d":2, "c":[ ]}, "a": 1 }"#, true),
        (r#"{"é":"é/"}"#, r#"{"\u00e9":"\u00E9\/"}"#, true),
        (r#"{"a":[1,100,0.5]}"#, r#"{"a":[1.0,1e2,5E-1]}"#, true),
        ("null", "{}", true),
        (r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#, false),
        (r#"{"a":[1,2]}"#, r#"{"a":[12]}"#, false),
        (r#"{"a":1}"#, r#"{"a":"1"}"#, false),
        (r#"{"a":true}"#, r#"{"a":false}"#, false),
        (r#"{"a":9007199254740993}"#, r#"{"a":9007199254740992}"#, false),
    ] {
        let sealed = seal(&mut server, request(first, json!(null)));
        assert_eq!(opens(&mut server, request(second, json!(sealed))), expected, "{second}");
    }
}

#[test]
fn state_expires_after_state_time() {
    let mut server = Server::new(config().limits(|limits| limits.state_time = secs(60)));
    let sealed = seal(&mut server, call());
    server.advance(secs(60));
    assert!(opens(&mut server, retry(&sealed)));
    server.advance(secs(1));
    server.expect(retry(&sealed), BAD_PARAMS).says("expired");
}

#[test]
fn the_first_key_seals_and_every_key_opens() {
    let sealed = seal(&mut keyed(&[1, 2]), call());
    for (keys, expected) in [(&[1][..], true), (&[2, 1], true), (&[2], false), (&[], false)] {
        assert_eq!(opens(&mut keyed(keys), retry(&sealed)), expected, "{keys:?}");
    }
}

#[test]
fn without_a_key_state_opens_only_under_forks_of_the_same_seed() {
    let server = |seed| Server::around(Transport::new(config().build().unwrap(), seed));
    let mut seed = Seed::new([1; 32]);
    let sealed = seal(&mut server(seed.fork()), call());
    assert!(opens(&mut server(seed.fork()), retry(&sealed)));
    assert!(!opens(&mut server(Seed::new([2; 32])), retry(&sealed)));
}

#[test]
fn a_handshake_era_client_cannot_supply_state_or_answers() {
    let params = json!({ "name": "t", "requestState": "x", "inputResponses": { "sure": {} } });
    let call = Server::new(config()).start(Client::new(NOVEMBER).request("tools/call", params));
    assert_eq!((call.request.state(), call.request.input_responses()), (None, None));
}
