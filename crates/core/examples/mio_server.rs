//! A whole server on a bare event loop: one thread, one `Transport`, no async.
//!
//! `cargo run -p mcp-sansio --example mio_server [PORT]` prints the endpoint's URL.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::{Instant, SystemTime};

use mcp_sansio::http1::{Connections, Step};
use mcp_sansio::{
    Catalogue, Config, Event, Json, Now, Request, Routed, Seed, Tool, ToolFailure, Transport, json,
    text_result,
};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

type Run = fn(&Request) -> Result<Json, ToolFailure>;

#[derive(serde::Deserialize)]
struct Echo {
    text: String,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut tools = Catalogue::<Run>::new();
    let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } } });
    let echo = Tool::new("echo", "Returns the text.").with("inputSchema", schema);
    tools.add(echo, |request| Ok(text_result(&request.tool_arguments::<Echo>()?.text)))?;

    // Entropy and time are inputs.
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| error.to_string())?;
    let origin = Instant::now();
    let clock = || Now::new(origin.elapsed(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let mut mcp = Transport::new(Config::builder("mio", "1.0.0").build()?, Seed::new(random));

    let port = std::env::args().nth(1).map_or(Ok(8080), |port| port.parse())?;
    let mut listener = TcpListener::bind(([127, 0, 0, 1], port).into())?;
    println!("http://{}{}", listener.local_addr()?, mcp.config().path());
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(256));
    poll.registry().register(&mut listener, Token(0), Interest::READABLE)?;
    let (mut http, mut sockets) = (Connections::new(), HashMap::<Token, TcpStream>::new());
    let (mut last, mut buffer) = (Token(0), [0; 16 * 1024]);

    loop {
        let wait =
            http.poll_timeout(&mcp).map(|at| at.saturating_duration_since(clock().instant()));
        match poll.poll(&mut events, wait) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error.into()),
            _ => events.iter().for_each(|event| http.wake(event.token())),
        }
        let now = clock();
        while let Ok((mut socket, _)) = listener.accept() {
            last.0 += 1;
            poll.registry().register(&mut socket, last, Interest::READABLE | Interest::WRITABLE)?;
            if socket.set_nodelay(true).is_ok() && http.open(now, &mcp, last) {
                sockets.insert(last, socket);
            }
        }
        while let Some(step) = http.poll(now, &mut mcp) {
            match step {
                Step::Read(key) => match (&sockets[&key]).read(&mut buffer) {
                    Ok(count) => http.receive(now, key, &buffer[..count]),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Err(_) => http.close(key),
                },
                Step::Write(key, bytes) => match (&sockets[&key]).write(bytes) {
                    Ok(count) => http.consume(now, key, count),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Err(_) => http.close(key),
                },
                Step::HalfClose(key) => _ = sockets[&key].shutdown(Shutdown::Write),
                Step::Close(key) => _ = sockets.remove(&key),
                Step::Event(event) => answer(now, &mut mcp, &tools, event),
            }
        }
    }
}

fn answer(now: Now, mcp: &mut Transport, tools: &Catalogue<Run>, event: Event) {
    let Event::Request { call, request, .. } = &event else {
        return mcp.answer_by_default(now, event);
    };
    let outcome = match tools.route(request) {
        Routed::Call(run) => run(request).or_else(ToolFailure::into_outcome),
        Routed::Answered(outcome) => outcome,
        Routed::Other => return mcp.answer_by_default(now, event),
    };
    // It fails only if the client has gone.
    _ = mcp.respond(now, *call, outcome);
}
