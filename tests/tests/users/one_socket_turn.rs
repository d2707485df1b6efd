use mcp_sansio::{Event, Now, Transport, http1, json};

fn turn(now: Now, input: &[u8], http: &mut http1::Connection, mcp: &mut Transport) -> Vec<u8> {
    http.receive(now, input);
    http.drive(now, mcp);
    while let Some(event) = mcp.poll_event() {
        match event {
            Event::Request { call, request, .. } if request.method() == "tools/list" => {
                _ = mcp.respond(now, call, Ok(json!({ "tools": [] }).into()));
            }
            other => mcp.answer_by_default(now, other),
        }
        http.drive(now, mcp);
    }
    let output = http.output().to_vec();
    http.consume(now, output.len());
    output // Write it. When the socket closes, call `http.close`.
}
