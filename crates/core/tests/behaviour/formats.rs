//! Samples of format 1 of what leaves the process and comes back.
//!
//! Clients hold these across an upgrade, so every later version must still read them. Add samples
//! for a new format beside these, and never change one.

use crate::prelude::*;

/// Sealed at the harness's start under 32 bytes of 1, for `ann`, the tool `t` and `ARGUMENTS`.
const STATE: &str =
    "AW_JQ11FjfxDao9MZuKmXisDeXBgdhnJEGxPMpdRsMaiAp372AtXByNA5XiLe-hnMgjDsx73DSCFtOs";
/// The same with no principal and no arguments.
const BARE_STATE: &str =
    "AW_JQ11FjfxDao9MZuKmXisDeXBgdhnJEGxPMpdRsMaiAp372AtXByNA5Q-P_AZDEw4wbtB4qjxsxDc";
const ARGUMENTS: &str =
    r#"{"z":[1.0,-2,0.25,1e300,true,null],"é":"a\n\"\u0001/😀","a":{"b":{},"A":[]}}"#;
const SESSION_ID: &str = "1-00112233445566778899aabbccddeeff";
const QUESTION_ID: &str = "1-0123456789abcdef-00000000000000ff-00112233445566778899aabbccddeeff";

/// The text with each digit of its random part as `x`.
fn shape(id: &str) -> String {
    id[..2].to_owned() + &id[2..].replace(|c| matches!(c, '0'..='9' | 'a'..='f'), "x")
}

#[test]
fn sealed_state_of_format_1_opens_until_its_expiry() {
    let keyed = || config().state_key(StateKey::new([1; 32]));
    let arguments: Value = ARGUMENTS.parse().unwrap();
    let full = call_with(json!({ "arguments": arguments, "requestState": STATE }));
    let bare = call_with(json!({ "requestState": BARE_STATE }));
    for (config, request) in [(protected(keyed()), bearer(full, "ann")), (keyed(), bare)] {
        let mut server = Server::new(config);
        server.now += secs(600);
        let call = server.start(request.clone());
        assert_eq!(call.request.state(), Some(&json!({ "step": 2 }).into()));
        server.advance(secs(1));
        server.expect(request, BAD_PARAMS).says("expired");
    }
}

#[test]
fn a_session_id_of_format_1_is_read_and_written() {
    assert_eq!(SessionId::parse(SESSION_ID).unwrap().to_string(), SESSION_ID);
    let (_server, client) = joined(with_sessions(), NOVEMBER);
    assert_eq!(shape(&client.session.unwrap()), shape(SESSION_ID));

    let upper = SESSION_ID.to_uppercase();
    for other in [&SESSION_ID.replacen('1', "2", 1), &SESSION_ID[..33], &upper] {
        assert_eq!(SessionId::parse(other), None, "{other}");
    }
}

#[test]
fn event_ids_of_format_1_are_written_and_resumed_from() {
    let (mut server, client) = joined(with_sessions(), JUNE);
    let call = server.start(client.call());
    (1..=2).for_each(|done| server.notify(&call, progress(done)));
    let listener = server.send(client.listen());
    server.publish(Change::tools());
    server.publish(Change::prompts());
    assert_eq!(server.response(call.conn).ids(), ["1.p.0.1.1", "1.p.0.1.2"]);
    assert_eq!(server.response(listener).ids(), ["1.g.0.2.1", "1.g.0.2.2"]);

    for (id, story) in [
        ("1.p.0.1.1", "progress 2"),
        ("1.p.0.1.0.17", "progress 1, progress 2"),
        ("1.g.0.2.1", "prompts"),
        ("1.g.0.2.0.17", "tools, prompts"),
        ("2.p.0.1.1", "400 error -32600"),
    ] {
        assert_eq!(server.fetch(client.resume(id)).story(), story, "{id}");
    }
}

#[test]
fn a_question_id_has_format_1() {
    let mut server = Server::new(config().ask_sessionless_clients(true));
    let asked = server.reply(Client::new(JUNE).call(), Ok(ask().into())).last();
    let id = asked["id"].as_str().unwrap();
    assert_eq!(shape(id), shape(QUESTION_ID));

    for (id, status) in [(&*id.replacen('1', "2", 1), 400), (id, 202)] {
        assert_eq!(server.fetch(HttpRequest::answer(&json!(id), json!({}))).status(), status);
    }
}
