//! A whole server on a bare event loop: one thread, one `Transport`, no async.
//!
//! `cargo run -p mcp-sansio --example mio_server [PORT]` prints the endpoint's URL. The tool
//! `echo {text}` returns `text`, and `count {to}` reports progress from 1 to `to` and returns `done`.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant, SystemTime};

use mcp_sansio::http1::{Connection, Status};
use mcp_sansio::{
    CallId, Catalogue, Config, DefinitionError, Error, Event, Exchange, Json, Notification,
    NotifyError, Now, Request, Routed, Seed, Tool, ToolFailure, Transport, json, text_result,
};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use serde::Deserialize;

const LISTENER: Token = Token(0);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Entropy and time are inputs.
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| error.to_string())?;
    let origin = Instant::now();
    let clock = || Now::new(origin.elapsed(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let config = Config::builder("mio-example", "1.0.0").build()?;
    let mut transport = Transport::new(config.clone(), Seed::new(random));

    let port = std::env::args().nth(1).map_or(Ok(8080), |port| port.parse())?;
    let mut listener = TcpListener::bind(([127, 0, 0, 1], port).into())?;
    println!("http://{}{}", listener.local_addr()?, config.path());
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(256));
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;

    let mut clients = HashMap::<Token, Client>::new();
    let mut owners = HashMap::<Exchange, Token>::new();
    let (mut due, mut last_token, mut tools) = (BTreeSet::new(), LISTENER, Tools::new()?);
    loop {
        // 1. Sleep until a socket is ready or a deadline comes. With many clients, keep a heap.
        let deadlines = clients.values().filter_map(|client| client.http.poll_timeout());
        let deadline = deadlines.chain(transport.poll_timeout()).min();
        let wait = deadline.map(|at| at.saturating_duration_since(clock().instant()));
        match poll.poll(&mut events, if due.is_empty() { wait } else { Some(Duration::ZERO) }) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error.into()),
            _ => due.extend(events.iter().map(|event| event.token())),
        }
        let now = clock();
        transport.handle_timeout(now);
        let is_late = |it: &Client| it.http.poll_timeout().is_some_and(|at| at <= now.instant());
        due.extend(clients.iter().filter(|(_, client)| is_late(client)).map(|(token, _)| *token));

        while due.contains(&LISTENER)
            && let Ok((mut socket, _)) = listener.accept()
        {
            if clients.len() < config.limits().connections && socket.set_nodelay(true).is_ok() {
                last_token.0 += 1;
                let interest = Interest::READABLE | Interest::WRITABLE;
                poll.registry().register(&mut socket, last_token, interest)?;
                let http = Connection::new(config.clone(), now);
                clients.insert(last_token, Client { socket, http });
            }
        }

        // 2. Move bytes. A client stays due for as long as that gets anywhere.
        due.retain(|token| {
            let Some(client) = clients.get_mut(token) else { return false };
            client.http.exchange().and_then(|exchange| owners.remove(&exchange));
            let has_moved = client.turn(now, &mut transport);
            match client.http.status() {
                Status::Open => owners.extend(client.http.exchange().map(|it| (it, *token))),
                Status::Lingering => _ = client.socket.shutdown(Shutdown::Write),
                Status::Closed => _ = clients.remove(token),
            }
            has_moved
        });

        // 3. Let the application answer, and note whose output that has made ready.
        while let Some(event) = transport.poll_event() {
            tools.handle(now, &mut transport, event);
        }
        while let Some(exchange) = transport.poll_ready() {
            due.extend(owners.get(&exchange));
        }
    }
}

struct Client {
    socket: TcpStream,
    http: Connection,
}

impl Client {
    /// One read and one write, so that no client keeps the others waiting.
    fn turn(&mut self, now: Now, transport: &mut Transport) -> bool {
        let mut buffer = [0; 16 * 1024];
        let read = self.http.wants_input().then(|| self.socket.read(&mut buffer));
        let read = self.moved(read);
        match read {
            Some(0) => self.http.receive_end(),
            Some(count) => self.http.receive(now, &buffer[..count]),
            None => {}
        }
        self.http.drive(now, transport);
        self.http.handle_timeout(now);
        let output = self.http.output();
        let written = (!output.is_empty()).then(|| self.socket.write(output));
        let written = self.moved(written).inspect(|&count| self.http.consume(now, count));
        // If that failed, the transport has to hear of it.
        self.http.drive(now, transport);
        read.or(written).is_some()
    }

    /// The bytes that a read or a write has moved, unless it has to wait or has failed.
    fn moved(&mut self, outcome: Option<io::Result<usize>>) -> Option<usize> {
        if outcome.as_ref()?.as_ref().is_err_and(|error| error.kind() != ErrorKind::WouldBlock) {
            self.http.receive_error();
        }
        outcome?.ok()
    }
}

struct Tools {
    catalogue: Catalogue<Start>,
    /// The steps that are left of each `count` whose client is behind.
    counts: HashMap<CallId, RangeInclusive<u16>>,
}

/// Starts a tool, and gives its result unless that comes later.
type Start = fn(&mut Tools, CallId, &Request) -> Result<Option<Json>, ToolFailure>;

#[derive(Deserialize)]
struct Echo {
    text: String,
}

#[derive(Deserialize)]
struct Count {
    to: u16,
}

impl Tools {
    fn new() -> Result<Self, DefinitionError> {
        let tool = |name: &str, description: &str, argument: &str, kind: &str| {
            let schema = json!({ "type": "object", "properties": { argument: { "type": kind } } });
            Tool::new(name, description).with("inputSchema", schema)
        };
        let mut catalogue = Catalogue::<Start>::new();
        catalogue.add(tool("echo", "Returns the text.", "text", "string"), |_, _, request| {
            Ok(Some(text_result(&request.tool_arguments::<Echo>()?.text)))
        })?;
        catalogue.add(tool("count", "Counts.", "to", "integer"), |tools, call, request| {
            tools.counts.insert(call, 1..=request.tool_arguments::<Count>()?.to);
            Ok(None)
        })?;
        Ok(Self { catalogue, counts: HashMap::new() })
    }

    /// A command fails only if its client has just gone, so the results are ignored.
    fn handle(&mut self, now: Now, transport: &mut Transport, event: Event) {
        match event {
            Event::Request { call, request, .. } => match self.start(call, &request) {
                Some(outcome) => _ = transport.respond(now, call, outcome),
                None => self.count(now, transport, call),
            },
            Event::Writable { call, .. } => self.count(now, transport, call),
            Event::Cancelled { call, .. } => _ = self.counts.remove(&call),
            Event::Notification { call, .. } => {
                _ = transport.answer_notification(now, call, Ok(()))
            }
            Event::Listen { call, filter, .. } => {
                _ = transport.answer_listen(now, call, Ok(filter))
            }
            _ => {}
        }
    }

    fn start(&mut self, call: CallId, request: &Request) -> Option<Result<Json, Error>> {
        match self.catalogue.route(request) {
            Routed::Call(&start) => start(self, call, request)
                .transpose()
                .map(|it| it.or_else(ToolFailure::into_outcome)),
            Routed::Answered(outcome) => Some(outcome),
            Routed::Other => Some(Err(Error::method_not_found(request.method()))),
        }
    }

    /// Counts on, until it is done or the stream is full.
    fn count(&mut self, now: Now, transport: &mut Transport, call: CallId) {
        let Some((from, to)) = self.counts.remove(&call).map(RangeInclusive::into_inner) else {
            return;
        };
        for step in from..=to {
            let report = Notification::progress(step.into(), Some(to.into()), None);
            if let Err(NotifyError::Full(_)) = transport.notify(now, call, report) {
                self.counts.insert(call, step..=to);
                return;
            }
        }
        _ = transport.respond(now, call, Ok(text_result("done")));
    }
}
