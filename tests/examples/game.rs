//! A loop at 60 frames a second whose world is not `Send`, with a tool that takes several frames.
//!
//! The server has its own thread. The loop takes calls from a `mailbox`, and keeps each
//! `PendingCall` until it has an answer or the client cancels.
//!
//! `cargo run -p mcp-sansio-tests --example game [PORT]` prints the endpoint's URL.

use std::cell::Cell;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use mcp_sansio_blocking::{
    Config, Listener, PendingCall, Server, Tool, Tools, json, mailbox, serve, text_result,
};

const FRAME: Duration = Duration::from_micros(16_667);

#[derive(serde::Deserialize)]
struct Drive {
    steps: u16,
}

/// A call that is under way.
struct Trip {
    call: PendingCall,
    rover: Rc<Cell<u32>>,
    done: u16,
    steps: u16,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (handler, mut calls) = mailbox(64);
    let schema = json!({ "type": "object", "properties": { "steps": { "type": "integer" } } });
    let drive = Tool::new("drive", "Moves the rover one step a frame.").with("inputSchema", schema);
    let server =
        Server::new(Config::builder("game", "1.0.0").build()?, Tools::new().tool(drive, handler)?)?;
    let listener = Listener::localhost(std::env::args().nth(1).map_or(Ok(8080), |it| it.parse())?)?;
    println!("{}", listener.url(server.config()));
    thread::spawn(move || serve(&server, listener));

    let (rover, mut trips) = (Rc::new(Cell::new(0)), Vec::new());
    loop {
        let began = Instant::now();
        while let Some(call) = calls.try_recv() {
            match call.tool_arguments() {
                Ok(Drive { steps }) => {
                    trips.push(Trip { call, rover: rover.clone(), done: 0, steps })
                }
                Err(failure) => call.respond(failure.into_outcome()),
            }
        }
        trips = trips.into_iter().filter_map(Trip::advance).collect();
        thread::sleep(FRAME.saturating_sub(began.elapsed()));
    }
}

impl Trip {
    /// Plays one frame, and gives the trip back unless it is over or was cancelled.
    fn advance(mut self) -> Option<Self> {
        if self.done == self.steps {
            self.call.respond(Ok(text_result(&format!("The rover is at {}.", self.rover.get()))));
            return None;
        }
        self.done += 1;
        self.call.progress(self.done.into(), Some(self.steps.into()), None).ok()?;
        self.rover.set(self.rover.get().wrapping_add(1));
        Some(self)
    }
}
