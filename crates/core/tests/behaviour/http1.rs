//! HTTP/1.1 framing and the life of a connection.

use mcp_sansio::http1::Status;

use crate::prelude::*;

fn text(request: HttpRequest) -> String {
    String::from_utf8(request.to_bytes()).unwrap()
}

/// A call with a chunked body. In `chunks`, `SIZE` and `BODY` stand for the whole message.
fn chunked(chunks: &str) -> String {
    let body = String::from_utf8(call().body().to_vec()).unwrap();
    let head = call().header("Transfer-Encoding", "chunked").head_bytes();
    let chunks = chunks.replace("SIZE", &format!("{:X}", body.len())).replace("BODY", &body);
    String::from_utf8(head).unwrap() + &chunks
}

fn http10(request: HttpRequest) -> String {
    text(request).replace("HTTP/1.1", "HTTP/1.0")
}

fn ordinary_forms() -> Vec<String> {
    vec![
        text(call()),
        chunked("SIZE\r\nBODY\r\n0\r\n\r\n"),
        chunked("1\r\n \r\n00SIZE;a=b\r\nBODY\r\n2\r\n\r\n\r\n0\r\nTrailer: x\r\n\r\n"),
        text(call().header("Expect", "100-continue")),
        http10(call()),
        http10(call().without("Host")),
        text(call().header("Connection", "Upgrade, HTTP2-Settings").header("Upgrade", "h2c")),
        text(call().target("/mcp?tenant=a/b")),
        text(call().target("http://localhost:8080/mcp")),
        text(call().header("X-Empty", "")),
        format!("\r\n\n{}", text(call())),
    ]
}

#[test]
fn what_ordinary_stacks_send_is_served_like_the_plain_form_however_it_is_split() {
    let mut server = Server::new(config());
    let plain = server.expect(call(), OK);
    for form in ordinary_forms() {
        for size in [1, 2, 7, 100, form.len()] {
            let conn = server.connect();
            form.as_bytes().chunks(size).for_each(|piece| server.write(conn, piece));
            server.accept_all();
            assert_eq!(server.response(conn).json(), plain.json(), "in pieces of {size}: {form}");
        }
    }
}

#[test]
fn header_names_match_in_any_letter_case() {
    let mut server = Server::new(config());
    let names = ["Host", "Accept", "Content-Type", "Content-Length", VERSION_HEADER, "Mcp-Name"];
    for change in [str::to_lowercase, str::to_uppercase] {
        let form = names.iter().fold(text(call()), |form, name| form.replace(name, &change(name)));
        let conn = server.send_bytes(form);
        server.accept_all();
        assert_eq!(server.story(conn), "200 result");
    }
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let mut server = Server::new(config());
    let request = |id| text(HttpRequest::modern(id, "tools/list", json!({})));
    let conn = server.send_bytes([request(1), text(call().target("/x")), request(3)].concat());
    server.accept_all();

    let responses = server.reader(conn).responses();
    let seen: Vec<_> = responses.iter().map(|it| (it.status(), it.json()["id"].as_u64())).collect();
    assert_eq!(seen, [(200, Some(1)), (404, None), (200, Some(3))]);
    assert_eq!(server.status(conn), Status::Open);
}

#[test]
fn a_client_that_expects_continue_gets_it_only_if_its_head_passes() {
    let mut server = Server::new(config());
    let waiting = call().header("Expect", "100-Continue");
    let welcome = server.send_bytes(waiting.head_bytes());
    let unwelcome = server.send_bytes(waiting.without("Accept").head_bytes());
    let not_waiting = server.send_bytes(call().head_bytes());

    let continues = [welcome, unwelcome, not_waiting].map(|conn| server.reader(conn).continues());
    assert_eq!(continues, [1, 0, 0]);
    assert_eq!(server.response(unwelcome).verdict(), refused(406));
    assert_eq!(server.status(unwelcome), Status::Lingering);
}

#[test]
fn ambiguous_framing_gets_400_and_a_close() {
    let length = call().body().len().to_string();
    let with_length = |value: &str| text(call().header("Content-Length", value));
    let mut server = Server::new(config());
    for form in [
        text(call().also("Content-Length", &length).also("Content-Length", &length)),
        text(call().also("Content-Length", &length).also("Transfer-Encoding", "chunked")),
        text(call().also("Transfer-Encoding", "chunked").also("Transfer-Encoding", "chunked")),
        text(call().header("Transfer-Encoding", "chunked, gzip")),
        http10(call().header("Transfer-Encoding", "chunked")),
        with_length(&format!("+{length}")),
        with_length(&format!("{length}, {length}")),
        with_length("1 2"),
        with_length(""),
        with_length("99999999999999999999"),
        chunked("+SIZE\r\nBODY\r\n0\r\n\r\n"),
        chunked(" SIZE\r\nBODY\r\n0\r\n\r\n"),
        chunked("SIZE \r\nBODY\r\n0\r\n\r\n"),
        chunked("SIZE\nBODY\r\n0\r\n\r\n"),
        chunked("SIZE;a\nb\r\nBODY\r\n0\r\n\r\n"),
        chunked("SIZE\r\nBODY\n0\r\n\r\n"),
        chunked("SIZE\r\nBODY\r\n0\r\n\n"),
        chunked("10000000000000000\r\n"),
        chunked(&format!("SIZE;{}\r\nBODY\r\n0\r\n\r\n", "x".repeat(17 * 1024))),
        text(call().without("Host")),
        text(call().also("Host", "localhost")),
        text(call().header("X-Spaced ", "name")),
        text(call().header("X-Folded", "a\r\n b")),
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(),
    ] {
        let conn = server.send_bytes(form.clone() + &text(call()));

        let response = only(server.reader(conn).responses().to_vec());
        assert_eq!(response.verdict(), INVALID, "{form}");
        assert_eq!(response.header("connection"), Some("close"), "{form}");
        assert_eq!(server.status(conn), Status::Lingering);
        assert_eq!(take!(server, Event::Refused(it) => it.reason()), [Reason::MalformedHttp]);
        assert!(server.calls(conn).is_empty());
    }
}

#[test]
fn a_refusal_before_a_large_body_is_followed_by_a_short_read() {
    let mut server = Server::new(config());
    let conn = server.send_bytes(call().header("Content-Length", "5000000").head_bytes());
    server.write(conn, vec![b'x'; 100_000]);

    assert_eq!(server.response(conn).verdict(), refused(413));
    assert_eq!(server.status(conn), Status::Lingering);
    assert!(server.connection(conn).wants_input());
    server.after_exactly(secs(2), |server| server.status(conn) == Status::Closed);
}

#[test]
fn a_refusal_before_a_small_body_keeps_the_connection() {
    let mut server = Server::new(config());
    let conn = server.send_bytes(call().without("Accept").head_bytes());
    assert_eq!(server.response(conn).verdict(), refused(406));

    server.write(conn, [call().body(), &call().to_bytes()].concat());
    server.accept_all();

    assert_eq!(server.story(conn), "200 result");
}

#[test]
fn the_end_of_input_is_a_disconnect_noticed_without_a_write() {
    let mut server = Server::new(config());
    let call = server.start(call());
    assert!(server.connection(call.conn).wants_input());

    server.disconnect(call.conn);

    assert_eq!(server.cancelled(), [(call.id, CancelReason::Disconnected)]);
    assert_eq!(server.story(call.conn), "nothing");
    assert_eq!(server.status(call.conn), Status::Closed);
}

#[test]
fn a_connection_stays_open_as_its_version_and_header_say() {
    let mut server = Server::new(config());
    for (form, header, status) in [
        (text(call()), None, Status::Open),
        (text(call().header("Connection", "TE, Close")), Some("close"), Status::Lingering),
        (http10(call()), Some("close"), Status::Lingering),
        (http10(call().header("Connection", "keep-alive")), Some("keep-alive"), Status::Open),
    ] {
        let conn = server.send_bytes(form);
        server.accept_all();
        assert_eq!(server.response(conn).header("connection"), header);
        assert_eq!(server.status(conn), status);
    }
}

#[test]
fn an_http_1_0_stream_is_not_chunked_and_ends_with_its_connection() {
    let mut server = Server::new(config());
    let conn = server.send_bytes(http10(call().header("Connection", "keep-alive")));
    let call = server.called(conn);
    server.notify(&call, progress(1));
    server.respond(&call, json!({}));

    assert_eq!(server.response(conn).header("transfer-encoding"), None);
    assert_eq!(server.story(conn), "progress 1, result");
    assert_eq!(server.status(conn), Status::Lingering);
}

#[test]
fn the_date_header_comes_from_the_injected_clock() {
    let mut server = Server::new(config());
    let conn = server.serve(call());
    assert_eq!(server.response(conn).header("date"), Some("Fri, 15 Jan 2027 08:00:00 GMT"));

    server.advance(secs(61));
    server.write(conn, modern("server/discover").to_bytes());

    assert_eq!(server.response(conn).header("date"), Some("Fri, 15 Jan 2027 08:01:01 GMT"));
}

#[test]
fn a_large_result_arrives_whole() {
    let large = "é".repeat(200_000);
    let response = Server::new(config()).reply(call(), Ok(json!({ "text": large }).into()));
    assert_eq!(response.json()["result"]["text"], large);
}

#[test]
fn a_client_that_reads_no_responses_is_not_served_further() {
    let mut server = Server::new(config());
    let conn = server.connect();
    server.stall(conn, true);
    server.write(conn, text(HttpRequest::new("GET", "/x")).repeat(4000));

    assert!(server.stats().refusals < 1000);
    assert!(!server.connection(conn).wants_input());
    server.stall(conn, false);
    assert_eq!(server.reader(conn).responses().len(), 4000);
}

#[test]
fn the_date_has_a_day_of_two_digits() {
    let mut server = Server::new(config());
    server.advance(secs(17 * 24 * 3600 + 61));
    assert_eq!(server.fetch(call()).header("date"), Some("Mon, 01 Feb 2027 08:01:01 GMT"));
}

#[test]
fn a_large_responses_buffer_takes_the_next_large_body_or_is_freed_after_a_second() {
    let mut server = Server::new(config());
    let conn = server.connect();
    for letter in ["a", "b", "c"] {
        let text = letter.repeat(200_000);
        for piece in call_with(json!({ "arguments": { "text": text } })).to_bytes().chunks(50_000) {
            server.write(conn, piece);
            assert!(server.connection(conn).buffered() < 100_000);
        }
        let call = server.called(conn);
        assert_eq!(call.request.arguments(), Ok(json!({ "text": text })));
        server.respond(&call, text_result(&text.repeat(2)[..210_000]));
        assert!(server.connection(conn).buffered() > 200_000);
    }

    server.after_exactly(secs(1), |server| server.connection(conn).buffered() == 0);
}
