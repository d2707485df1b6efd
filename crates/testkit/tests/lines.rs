//! Lines give the same however their bytes are split, and the same as HTTP does.

use std::time::Duration;

use mcp_sansio::serde_json::{self, Value};
use mcp_sansio::*;
use mcp_sansio_testkit::wire::{HttpRequest, ResponseReader};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

fn now() -> Now {
    Now::new(Duration::ZERO, Duration::ZERO)
}

fn transport() -> Transport {
    let config = Config::builder("test", "1")
        .handshake(Handshake::Sessions)
        .limits(|it| it.body_bytes = 600);
    Transport::new(config.build().unwrap(), Seed::new([7; 32]))
}

/// Each tool does what its name says.
fn answer(transport: &mut Transport) {
    while let Some(event) = transport.poll_event() {
        let Event::Request { call, request, .. } = &event else {
            transport.answer_by_default(now(), event);
            continue;
        };
        let outcome = match request.target() {
            Some("echo") => Ok(request.params()),
            Some("chat") => {
                let log = |level| Notification::log(level, None, json!("a\nb\u{2028}"));
                for note in [
                    Notification::progress(1.0, None, None),
                    log(LogLevel::Debug),
                    log(LogLevel::Error),
                ] {
                    transport.notify(now(), *call, note).unwrap();
                }
                Ok(Json::from_text("{\n\"content\": [\r\n]}").unwrap())
            }
            Some("link") => {
                Ok(Json::from_iter([mcp_sansio_driver::api::Content::resource_link("a:1", "a")]))
            }
            Some("ask") if request.input_responses().is_none() => {
                Ok(InputRequired::new().ask("k", "roots/list", json!({})).into())
            }
            Some("hang") => continue,
            Some(uri) => Err(Error::resource_not_found(uri)),
            None => Err(Error::method_not_found(request.method())),
        };
        transport.respond(now(), *call, outcome).unwrap();
    }
}

fn feed(connection: &mut lines::Connection, transport: &mut Transport, output: &mut Vec<u8>) {
    while connection.drive(now(), transport) || !connection.output().is_empty() {
        answer(transport);
        output.extend(connection.output());
        connection.consume(usize::MAX);
    }
    transport.audit();
}

fn request() -> impl Strategy<Value = HttpRequest> {
    let method = select(
        &[
            "tools/call",
            "tools/call",
            "tools/call",
            "resources/read",
            "ping",
            "server/discover",
            "logging/setLevel",
            "x",
        ][..],
    );
    let name = select(&["echo", "chat", "link", "ask", "hang", "none"][..]);
    let arguments = select(vec![json!({}), json!([]), json!(1), json!({ "a": "é\n" })]);
    let level = select(&["debug", "error", "loud"][..]);
    (any::<bool>(), 0..3, method, name, arguments, level, any::<bool>()).prop_map(|(is_modern, id, method, name, arguments, level, has_roots)| {
        let key = if method == "resources/read" { "uri" } else { "name" };
        let mut params = json!({ key: name, "arguments": arguments, "level": level, "_meta": { "progressToken": id } });
        if !is_modern {
            return HttpRequest::handshake(id, method, params).without("MCP-Protocol-Version");
        }
        params["_meta"]["io.modelcontextprotocol/logLevel"] = level.into();
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = if has_roots { json!({ "roots": {} }) } else { json!({}) };
        HttpRequest::modern(id, method, params)
    })
}

fn line() -> impl Strategy<Value = Vec<u8>> {
    let cancel =
        |id: u8| HttpRequest::handshake((), "notifications/cancelled", json!({ "requestId": id }));
    let messages = prop_oneof![
        6 => request(),
        1 => (0..3_u8).prop_map(cancel),
        1 => Just(HttpRequest::initialize("2025-03-26", json!({ "roots": {} }))),
        1 => Just(HttpRequest::modern(1, "subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }))),
    ];
    let text = prop_oneof![
        6 => messages.prop_map(|it| it.body().to_vec()),
        1 => vec(request(), 1..3).prop_map(|all| [b"[", &all.iter().map(|it| it.body()).collect::<Vec<_>>().join(&b',')[..], b"]"].concat()),
        1 => vec(any::<u8>(), 0..20),
        1 => (590..610_usize, select(&b" x"[..])).prop_map(|(length, byte)| vec![byte; length]),
    ];
    (select(&["", "\u{feff}", " "][..]), text, select(&["\n", "\r\n", "\n\n", ""][..]))
        .prop_map(|(before, text, after)| [before.as_bytes(), &text, after.as_bytes()].concat())
}

fn served<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> String {
    let (mut transport, mut output) = (transport(), Vec::new());
    let mut connection = lines::Connection::new(now(), &mut transport, None).unwrap();
    for piece in pieces {
        connection.receive(piece);
        feed(&mut connection, &mut transport, &mut output);
    }
    connection.receive_end();
    feed(&mut connection, &mut transport, &mut output);
    connection.close(now(), &mut transport);
    assert!(transport.is_idle() && transport.stats().memory.total() == 0, "{transport:?}");
    String::from_utf8(output).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_split_of_the_bytes_gives_the_same_output(lines in vec(line(), 0..12), size in 2..900_usize) {
        let input = lines.concat();
        let whole = served([&input[..]].into_iter());
        for line in whole.split_terminator('\n') {
            let is_whole = serde_json::from_str::<Value>(line).is_ok() && !line.contains(['\r', '\u{2028}']);
            prop_assert!(is_whole);
        }
        for size in [1, size] {
            prop_assert_eq!(&served(input.chunks(size)), &whole);
        }
    }

    #[test]
    fn the_same_calls_get_the_same_messages_over_http(
        revision in select(&["2025-03-26", "2025-06-18", "2025-11-25"][..]),
        requests in vec(request(), 1..12),
    ) {
        let (mut for_lines, mut for_http) = (transport(), transport());
        let mut connection = lines::Connection::new(now(), &mut for_lines, None).unwrap();
        let mut session = String::new();
        for request in [HttpRequest::initialize(revision, json!({ "roots": {} }))].into_iter().chain(requests) {
            let mut output = Vec::new();
            connection.receive(&[request.body(), b"\n"].concat());
            feed(&mut connection, &mut for_lines, &mut output);
            let on_lines: Vec<Value> = serde_json::Deserializer::from_slice(&output).into_iter().map(Result::unwrap).collect();

            let mut http = http1::Connection::new(for_http.config().clone(), now());
            http.receive(now(), &request.session(&session).to_bytes());
            http.drive(now(), &mut for_http);
            answer(&mut for_http);
            http.drive(now(), &mut for_http);
            let mut reader = ResponseReader::default();
            reader.push(http.output());
            let response = reader.responses().first();
            session = response.and_then(|it| it.header("mcp-session-id")).map_or(session, String::from);
            prop_assert_eq!(on_lines, response.map(|it| it.messages()).unwrap_or_default());
        }
    }
}
