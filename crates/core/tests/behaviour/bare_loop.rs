//! What a loop of the user's own relies on.

use mcp_sansio::http1::{Connection, Connections, Step};
use mcp_sansio_testkit::wire::ResponseReader;

use crate::prelude::*;

fn transport(config: ConfigBuilder) -> (Transport, Now) {
    (Transport::new(config.build().unwrap(), Seed::new([7; 32])), Now::new(Duration::ZERO, START))
}

fn sent(transport: &mut Transport, now: Now, request: HttpRequest) -> Connection {
    let mut connection = Connection::new(transport.config().clone(), now);
    connection.receive(now, &request.to_bytes());
    connection.drive(now, transport);
    connection
}

#[test]
fn the_default_answers_serve_a_client_and_refuse_what_guards_access() {
    let old = Client::new(NOVEMBER);
    for (config, request, story) in [
        (config(), old.notification("notifications/initialized", json!({})), "202"),
        (config(), old.call(), "200 error -32601"),
        (config(), subscribe_to_tools(), "ack"),
        (config().route("/up"), HttpRequest::new("GET", "/up"), "404"),
        (protected(config()), bearer(call(), "ann"), "401 error -32600"),
        (config().check_heads(true), call(), "403 error -32600"),
    ] {
        let mut server = Server::new(config);
        server.trusts_tokens = false;
        let conn = server.send(request);
        let event = only(std::mem::take(&mut server.events));
        server.act(|transport, now| transport.answer_by_default(now, event));
        assert_eq!(server.story(conn), story);
    }
}

#[test]
fn closing_a_connection_ends_its_request_which_is_then_not_handed_out() {
    for request in [call(), subscribe_to_tools()] {
        let (mut transport, now) = transport(config());
        sent(&mut transport, now, request).close(now, &mut transport);

        assert!(transport.is_idle());
        assert!(matches!(transport.poll_event(), Some(Event::Cancelled { .. })));
        assert!(transport.poll_event().is_none());
    }
}

#[test]
fn what_a_stalled_client_holds_follows_the_limit_on_a_stream() {
    for limit in [1024, 16 * 1024, 256 * 1024] {
        let (mut transport, now) = transport(config().limits(|it| it.stream_bytes = limit));
        let mut connection = sent(&mut transport, now, call());
        let Some(Event::Request { call, .. }) = transport.poll_event() else { panic!() };
        while transport.notify(now, call, sized(100)).is_ok() {
            connection.drive(now, &mut transport);
        }
        assert!(connection.output().len() <= (limit / 4).max(1024) + 200);
    }
}

/// Sockets that take few bytes at a time.
#[derive(Default)]
struct Socket {
    input: Vec<u8>,
    reader: ResponseReader,
    is_stalled: bool,
    is_half_closed: bool,
    is_closed: bool,
}

struct Loop {
    transport: Transport,
    now: Now,
    http: Connections<usize>,
    sockets: Vec<Socket>,
    events: Vec<Event>,
}

impl Loop {
    fn new(config: ConfigBuilder) -> Self {
        let (transport, now) = transport(config);
        Self { transport, now, http: Connections::new(), sockets: Vec::new(), events: Vec::new() }
    }

    fn connect(&mut self, input: impl Into<Vec<u8>>) -> usize {
        let key = self.sockets.len();
        let is_closed = !self.http.open(self.now, &self.transport, key);
        self.sockets.push(Socket { input: input.into(), is_closed, ..Socket::default() });
        key
    }

    /// Wakes only when it is asked to. Gives the number of its turns.
    fn run(&mut self, time: Duration) -> usize {
        let (end, mut turns) = (self.now + time, 0);
        while let Some(at) =
            self.http.poll_timeout(&self.transport).filter(|at| *at <= end.instant())
        {
            self.now += at.saturating_duration_since(self.now.instant());
            turns += 1;
            while let Some(step) = self.http.poll(self.now, &mut self.transport) {
                match step {
                    Step::Read(key) if !self.sockets[key].input.is_empty() => {
                        let input = &mut self.sockets[key].input;
                        let piece: Vec<u8> = input.drain(..input.len().min(50)).collect();
                        self.http.receive(self.now, key, &piece);
                    }
                    Step::Write(key, bytes) if !self.sockets[key].is_stalled => {
                        let count = bytes.len().min(50);
                        self.sockets[key].reader.push(&bytes[..count]);
                        self.http.consume(self.now, key, count);
                    }
                    Step::Read(_) | Step::Write(..) => {}
                    Step::HalfClose(key) => self.sockets[key].is_half_closed = true,
                    Step::Close(key) => self.sockets[key].is_closed = true,
                    Step::Event(event) => self.events.push(event),
                }
            }
        }
        self.now = end;
        turns
    }

    fn story(&self, key: usize) -> String {
        self.sockets[key].reader.responses().last().map_or("nothing".into(), Reply::story)
    }
}

#[test]
fn a_command_or_a_deadline_of_the_transport_reaches_its_socket() {
    let mut it = Loop::new(config());
    let keys = [(); 2].map(|()| it.connect(call().to_bytes()));
    it.run(secs(15));
    let calls = take!(it, Event::Request { call, .. } => call);
    it.transport.respond(it.now, calls[1], Ok(json!({}).into())).unwrap();
    it.run(Duration::ZERO);
    assert_eq!(keys.map(|key| it.story(key)), ["comment", "comment, result, end"]);

    it.http.close(keys[0]);
    it.run(Duration::ZERO);
    assert_eq!(take!(it, Event::Cancelled { call, .. } => call), [calls[0]]);
    assert!(it.sockets[keys[0]].is_closed && it.transport.is_idle());
}

#[test]
fn a_slow_head_a_stalled_reader_and_an_idle_client_are_each_closed_in_time() {
    let mut it = Loop::new(config());
    let ping = Client::new(NOVEMBER).ping().to_bytes();
    let keys = [it.connect("POST /"), it.connect(ping.clone()), it.connect(ping)];
    it.sockets[keys[1]].is_stalled = true;
    for (key, wait) in keys.into_iter().zip([32, 28, 60]) {
        it.run(secs(wait) - TICK);
        assert!(!it.sockets[key].is_closed);
        it.run(TICK);
        assert!(it.sockets[key].is_closed);
    }
    assert!(it.sockets[keys[0]].is_half_closed && it.http.is_empty());
    assert_eq!(take!(it, Event::Refused(refusal) => refusal.status()), [408]);
    assert_eq!(it.http.poll_timeout(&it.transport), None);
}

#[test]
fn a_busy_client_leaves_the_loop_its_turns_and_gets_every_reply() {
    let mut it = Loop::new(config().limits(|it| it.connections = 1));
    let key = it.connect(Client::new(NOVEMBER).ping().to_bytes().repeat(1000));
    let late = it.connect("");
    assert!(it.sockets[late].is_closed && it.run(Duration::ZERO) > 5);
    assert_eq!(it.sockets[key].reader.responses().len(), 1000);
}

#[test]
fn a_shutdown_of_the_transport_closes_the_connections() {
    let mut it = Loop::new(config());
    it.connect("");
    it.run(secs(1));
    it.transport.shutdown(it.now);
    it.run(secs(2));
    assert!(it.http.is_empty());
}
