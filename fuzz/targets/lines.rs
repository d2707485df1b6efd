//! Any bytes, as lines: whole and in pieces they give the same output, which is lines of JSON-RPC.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcp_sansio::{
    Change, Config, Event, InputRequired, Notification, Seed, TaskPolicy, Transport, json, lines,
};
use mcp_sansio_fuzz::now;

fuzz_target!(|input: &[u8]| {
    let whole = serve(input, input.len().max(1));
    let size = usize::from(input.last().copied().unwrap_or(0) % 64) + 1;
    assert_eq!(serve(input, size), whole);
    for line in whole.split_terminator('\n') {
        assert!(
            line.trim_start_matches('[').starts_with(r#"{"jsonrpc":"2.0","#)
                && !line.contains('\r')
        );
        serde_json::from_str::<serde::de::IgnoredAny>(line).expect("a line is JSON");
    }
});

fn serve(input: &[u8], size: usize) -> String {
    let config = Config::builder("fuzz", "1").tasks(true).limits(|it| it.body_bytes = 512);
    let mut transport = Transport::new(config.build().expect("it is valid"), Seed::new([7; 32]));
    let mut connection =
        lines::Connection::new(now(), &mut transport, None).expect("it needs no token");
    let mut output = Vec::new();
    for piece in input.chunks(size).map(Some).chain([None]) {
        match piece {
            Some(piece) => connection.receive(piece),
            None => connection.receive_end(),
        }
        while connection.drive(now(), &mut transport) || !connection.output().is_empty() {
            while let Some(event) = transport.poll_event() {
                answer(&mut transport, event);
            }
            output.extend(connection.output());
            connection.consume(usize::MAX);
        }
    }
    connection.close(now(), &mut transport);
    transport.audit();
    assert_eq!((transport.stats().exchanges, transport.stats().sessions), (0, 0));
    String::from_utf8(output).expect("the output is text")
}

/// The letters in a call's target say what it does.
fn answer(transport: &mut Transport, event: Event) {
    let Event::Request { call, request, .. } = event else {
        return transport.answer_by_default(now(), event);
    };
    for letter in request.target().unwrap_or("r").chars() {
        let question = || InputRequired::new().elicit("k", "?", json!({})).into();
        match letter {
            'a' => drop(transport.respond(now(), call, Ok(question()))),
            'c' => transport.publish(now(), &mcp_sansio::Audience::Everyone, &Change::tools()),
            'p' => {
                drop(transport.notify(now(), call, Notification::progress(1.0, None, Some("\n"))))
            }
            'r' => drop(transport.respond(now(), call, Ok(request.params()))),
            't' => drop(transport.detach(now(), call, &TaskPolicy::at_once())),
            _ => {}
        }
    }
}
