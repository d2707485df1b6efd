//! A server for one connection on a Cortex-M4, with one tool that switches a lamp.

#![no_std]
#![no_main]

mod board;

use embedded_alloc::LlffHeap;
use mcp_sansio::http1::{Connection, Status};
use mcp_sansio::{Config, Error, Event, Json, Limits, Now, Request, Seed, Transport, text_result};

const TOOLS: &str = r#"{"tools":[{"name":"lamp","description":"Switches the lamp.",
    "inputSchema":{"type":"object","properties":{"on":{"type":"boolean"}},"required":["on"]}}]}"#;

#[global_allocator]
static HEAP: LlffHeap = LlffHeap::empty();

#[cortex_m_rt::entry]
fn main() -> ! {
    // SAFETY: this is done once, before anything is allocated.
    unsafe {
        embedded_alloc::init!(HEAP, 64 * 1024);
    }
    let config = Config::builder("lamp", "1.0.0").limits(|it| *it = Limits::small()).build();
    let Ok(config) = config else { panic!() };
    let mut mcp = Transport::new(config, Seed::new(board::random()));
    loop {
        while !board::is_connected() {}
        serve(&mut mcp);
        board::hang_up();
    }
}

/// It has no wall clock. Only the `Date` header shows that.
fn now() -> Now {
    Now::new(board::uptime(), board::uptime())
}

fn serve(mcp: &mut Transport) {
    let mut http = Connection::new(mcp.config().clone(), now());
    while board::is_connected() && http.status() == Status::Open {
        let now = now();
        if let Some(byte) = http.wants_input().then(board::read).flatten() {
            http.receive(now, &[byte]);
        }
        mcp.handle_timeout(now);
        http.handle_timeout(now);
        http.drive(now, mcp);
        match mcp.poll_event() {
            Some(Event::Request { call, request, .. }) => {
                _ = mcp.respond(now, call, answer(&request))
            }
            Some(other) => mcp.answer_by_default(now, other),
            None => {}
        }
        http.consume(now, board::write(http.output()));
    }
    http.close(now(), mcp);
}

fn answer(request: &Request) -> Result<Json, Error> {
    #[derive(serde::Deserialize)]
    struct Lamp {
        on: bool,
    }

    match (request.method(), request.target()) {
        ("tools/list", _) => Ok(Json::from_text(TOOLS)?),
        ("tools/call", Some("lamp")) => {
            board::set_pin(5, request.arguments::<Lamp>()?.on);
            Ok(text_result("Done."))
        }
        ("tools/call", _) => Err(Error::invalid_params("there is no such tool")),
        (other, _) => Err(Error::method_not_found(other)),
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    cortex_m::peripheral::SCB::sys_reset()
}
