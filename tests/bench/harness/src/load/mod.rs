//! Keeps one request under way on each of some connections to a server, for the length of a turn.

mod caller;
mod connection;

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mcp_sansio_testkit::wire::HttpRequest;
use mio::{Events, Interest, Poll, Token};
use serde_json::json;

use self::caller::{Caller, Expected};
use self::connection::Connection;
use crate::client::{Client, call, call_in, hello, many};
use crate::servers::Server;
use crate::turns::{Contender, Turn};

pub const CONNECTIONS: usize = 64;
/// The longest that the last operations of a turn may take.
const PATIENCE: Duration = Duration::from_secs(30);

/// Calls, and what each must get.
#[derive(Clone)]
pub struct Calls {
    /// Each has a connection, on which it is repeated with new ids.
    pub requests: Vec<HttpRequest>,
    /// The result's text.
    pub text: String,
    /// The progress events before it. If there are any, figures are for one event.
    pub events: usize,
    /// Whether a call starts a task. Figures are then for the call and the polls together.
    pub is_task: bool,
    /// Whether the client sleeps while it waits, as it must if the server needs its core. A server
    /// pays for waking it, and the slower the server the more often, so as a rule it spins.
    pub sleeps: bool,
}

pub struct Load {
    server: Rc<Server>,
    callers: Vec<Caller>,
    expected: Expected,
    poll: Poll,
    /// The longest wait for the sockets.
    wait: Duration,
    /// The server's CPU at the end of the last turn. What it does after a turn counts for the next.
    cpu: f64,
}

impl Calls {
    /// Requests whose result has the text `hello`.
    pub fn hello(requests: Vec<HttpRequest>) -> Self {
        Self { requests, text: "hello".into(), events: 0, is_task: false, sleeps: false }
    }

    pub fn echo() -> Self {
        Self::hello(vec![call("echo", hello()); CONNECTIONS])
    }

    /// Each connection has a session.
    pub fn echo_in_sessions(server: &Server) -> Result<Self> {
        let mut client = Client::connect(server)?;
        many(CONNECTIONS, || Ok(call_in(&client.open_session()?, "echo", hello()))).map(Self::hello)
    }
}

impl Load {
    pub fn new(server: impl Into<Rc<Server>>, calls: &Calls) -> Result<Self> {
        let (server, poll, mut callers) = (server.into(), Poll::new()?, Vec::new());
        for (place, request) in calls.requests.iter().enumerate() {
            let mut connection = Connection::open(server.address)?;
            let interest = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut connection.stream, Token(place), interest)?;
            callers.push(Caller::new(connection, request.to_bytes(), place)?);
        }
        let expected = Expected {
            text: json!(calls.text).to_string(),
            events: calls.events,
            is_task: calls.is_task,
            has_id: !server.kind.is_floor(),
        };
        let wait = if calls.sleeps { PATIENCE } else { Duration::ZERO };
        Ok(Self { cpu: server.cpu()?, server, callers, expected, poll, wait })
    }

    /// Begins operations for `length`, waits for the last, and gives the seconds that each took.
    fn run(&mut self, length: Duration) -> Result<Vec<f64>> {
        let (start, mut seconds) = (Instant::now(), Vec::new());
        self.callers.iter_mut().try_for_each(|it| it.begin(Instant::now()))?;
        let mut busy = self.callers.len();
        let mut events = Events::with_capacity(busy);
        while busy > 0 {
            ensure!(start.elapsed() < length + PATIENCE, "{busy} calls got no reply");
            self.poll.poll(&mut events, Some(self.wait))?;
            for event in &events {
                let caller = &mut self.callers[event.token().0];
                let Some(began) = caller.advance(&self.expected)? else { continue };
                let now = Instant::now();
                seconds.push((now - began).as_secs_f64());
                match now - start < length {
                    true => caller.begin(now)?,
                    false => busy -= 1,
                }
            }
        }
        Ok(seconds)
    }
}

impl Contender for Load {
    fn turn(&mut self, length: Duration) -> Result<Turn> {
        let start = Instant::now();
        let mut seconds = self.run(length).with_context(|| format!("with {}", self.server.kind))?;
        let operations = (seconds.len() * self.expected.events.max(1)) as f64;
        let rate = operations / start.elapsed().as_secs_f64();
        let before = std::mem::replace(&mut self.cpu, self.server.cpu_at_rest()?);
        let at = seconds.len() * 99 / 100;
        let p99 = *seconds.select_nth_unstable_by(at, f64::total_cmp).1;
        Ok(Turn { cost: (self.cpu - before) / operations, rate, p99: Some(p99) })
    }
}
