//! A session's GET stream.

use crate::prelude::*;

fn about(client: &Client, method: &str, uri: &str) -> HttpRequest {
    client.request(&format!("resources/{method}"), json!({ "uri": uri }))
}

#[test]
fn a_listener_drains_what_was_queued_and_then_hears_each_change() {
    let (mut server, client) = joined(with_sessions(), NOVEMBER);
    server.publish(Change::tools());
    server.publish(Change::prompts());
    let listener = server.send(client.listen());
    server.publish(Change::resources());
    server.advance(secs(15));

    assert_eq!(server.story(listener), "priming, tools, prompts, resources, comment");
}

#[test]
fn a_listener_needs_to_accept_event_streams() {
    for (is_lenient, unstated) in [(false, refused(406)), (true, OK)] {
        let (mut server, client) = joined(with_sessions().lenient_accept(is_lenient), JUNE);
        server.expect(client.listen().header("Accept", "application/json"), refused(406));
        server.expect(client.listen().header("Accept", "*/*"), OK);
        server.expect(client.listen().without("Accept"), unstated);
    }
}

#[test]
fn each_message_goes_to_the_newest_listener_alone() {
    let (mut server, client) = joined(with_sessions(), NOVEMBER);
    let [older, newer] = [(); 2].map(|()| server.send(client.listen()));
    server.publish(Change::tools());
    server.disconnect(newer);
    server.publish(Change::prompts());

    assert_eq!(server.story(newer), "priming, tools");
    assert_eq!(server.story(older), "priming, prompts");
    assert_eq!(server.stats().streams, 1);
}

#[test]
fn an_older_listener_takes_over_what_the_newest_left_unsent() {
    let (mut server, client) = joined(with_sessions(), NOVEMBER);
    let [older, newer] = [(); 2].map(|()| server.send(client.listen()));
    server.stall(newer, true);
    server.act(|transport, now| transport.notify_session(now, client.id(), sized(70_000))).unwrap();
    server.publish(Change::tools());
    assert_eq!(server.story(older), "priming");

    server.disconnect(newer);

    assert_eq!(server.story(older), "priming, tools");
}

#[test]
fn a_listener_carries_nothing_of_any_call() {
    let (mut server, client) = joined(with_sessions(), NOVEMBER);
    let listener = server.send(client.listen());
    let call = server.start(client.call());
    server.notify(&call, progress(1));
    server.disconnect(call.conn);
    server.notify(&call, progress(2));
    server.respond(&call, json!({}));
    server.act(|transport, now| transport.notify_session(now, client.id(), progress(3))).unwrap();

    assert_eq!(server.story(listener), "priming");
}

#[test]
fn one_publish_reaches_both_eras() {
    let (mut server, client) = joined(with_sessions(), NOVEMBER);
    let conns = [server.send(client.listen()), server.serve(subscribe_to_tools())];
    server.publish(Change::tools());
    server.publish(Change::extension("x/jobs", "x/done", json!({})).unwrap());

    assert_eq!(conns.map(|conn| server.story(conn)), ["priming, tools", "ack, tools"]);
    let plain = json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" });
    assert_eq!(server.response(conns[0]).last(), plain);
}

#[test]
fn a_session_hears_of_a_resource_between_subscribe_and_unsubscribe() {
    let (mut server, client) = joined(with_sessions(), NOVEMBER);
    let listener = server.send(client.listen());
    for (method, uri) in
        [("subscribe", "a:1"), ("subscribe", "a:1"), ("subscribe", "a:2"), ("unsubscribe", "a:1")]
    {
        server.expect(about(&client, method, uri), OK);
    }
    for audience in [Audience::Everyone, Audience::Session(client.id())] {
        for uri in ["a:1", "a:2", "a:3"] {
            server.publish_to(audience.clone(), Change::resource(uri));
        }
    }
    assert_eq!(server.story(listener), "priming, updated a:2, updated a:2");
    server.expect(client.request("resources/subscribe", json!({ "uri": 1 })), BAD_PARAMS);
}

#[test]
fn the_application_can_refuse_a_sessions_uri() {
    let (mut server, client) = joined(with_sessions(), NOVEMBER);
    let conn = server.send(about(&client, "subscribe", "a:secret"));
    let call = only(take!(server, Event::Listen { call, .. } => call));
    server.act(|it, now| it.answer_listen(now, call, Ok(Filter::default()))).unwrap();
    server.publish(Change::resource("a:secret"));

    assert_eq!(server.story(conn), "200 error -32602");
    assert_eq!(server.fetch(client.listen()).story(), "priming");
}

#[test]
fn a_session_hears_only_of_what_the_capabilities_offer() {
    let (mut server, client) = joined(with_sessions().capabilities(json!({ "tools": {} })), JUNE);
    server.expect(about(&client, "subscribe", "a:1"), (200, -32601));
    server.publish(Change::tools());
    server.publish_to(Audience::Session(client.id()), Change::tools());
    assert_eq!(server.fetch(client.listen()).story(), "comment");
}

#[test]
fn a_change_can_be_for_one_principal_or_one_session() {
    let mut server = Server::new(protected(with_sessions()));
    let clients =
        ["ann", "ann", "bob"].map(|it| Client::new(NOVEMBER).with_token(it).join(&mut server));
    server.publish_to(Audience::Principal("ann".into()), Change::tools());
    server.publish_to(Audience::Session(clients[1].id()), Change::prompts());

    let stories = clients.map(|client| server.fetch(client.listen()).story());
    assert_eq!(stories, ["priming, tools", "priming, tools, prompts", "priming"]);
}

#[test]
fn with_keep_alive_off_no_comment_is_sent_even_with_the_head() {
    let (mut server, client) = joined(with_sessions().keep_alive(None), MARCH);
    let (listener, call) = (server.send(client.listen()), server.start(client.call()));
    server.advance(secs(100));
    for conn in [listener, call.conn] {
        assert!(server.response(conn).is_stream());
        assert_eq!(server.story(conn), "");
    }
}
