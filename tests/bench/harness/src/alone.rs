//! The core alone, from bytes in to bytes out, with a handler whose result is ready.

use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use mcp_sansio::{
    Catalogue, Config, Event, Handshake, Json, Notification, Now, Routed, Seed, Tool, Transport,
    http1,
};
use mcp_sansio_testkit::wire::{HttpRequest, HttpResponse, ResponseReader};
use serde_json::json;

use crate::Options;
use crate::client::{call, call_in, hello};
use crate::ratio::median;
use crate::servers::{number_after, output};
use crate::table::{self, digits, time};
use crate::work::prose;

/// A socket gives at most this much at once.
const READ: usize = 64 * 1024;
const CASES: &[Case] = &[
    Case { name: "echo", calls: 1000, ..Case::PLAIN },
    Case { name: "session", calls: 1000, in_session: true, ..Case::PLAIN },
    Case { name: "progress-event", events: 1000, ..Case::PLAIN },
    Case { name: "call-among-10-tools", calls: 1000, tools: 10, ..Case::PLAIN },
    Case { name: "call-among-1000-tools", calls: 1000, tools: 1000, ..Case::PLAIN },
    Case { name: "list-of-10-tools", calls: 100, tools: 10, lists: true, ..Case::PLAIN },
    Case { name: "list-of-1000-tools", calls: 100, tools: 1000, lists: true, ..Case::PLAIN },
    Case { name: "100-KiB", text: 100 << 10, ..Case::PLAIN },
    Case { name: "1000-KiB", text: 1000 << 10, ..Case::PLAIN },
    Case { name: "100-KiB-by-16-bytes", text: 100 << 10, piece: 16, ..Case::PLAIN },
    Case { name: "1000-KiB-by-16-bytes", text: 1000 << 10, piece: 16, ..Case::PLAIN },
];

struct Case {
    name: &'static str,
    in_session: bool,
    /// Bytes of text in the request and in the result.
    text: usize,
    piece: usize,
    /// Progress events in each call. If there are any, figures are for one event.
    events: u32,
    /// Tools in a catalogue that routes the request. With none, there is no catalogue.
    tools: usize,
    /// Whether the request is `tools/list`.
    lists: bool,
    /// Calls that are enough for a count under valgrind.
    calls: usize,
}

struct Rig {
    case: &'static Case,
    transport: Transport,
    connection: http1::Connection,
    now: Now,
    catalogue: Option<Catalogue<()>>,
    request: Vec<u8>,
    result: Json,
}

pub fn measure(options: &Options) -> Result<()> {
    let mut rows = Vec::new();
    for case in CASES {
        let (mut rig, each) = (Rig::new(case)?, f64::from(case.events.max(1)));
        let mut times = Vec::new();
        for _ in 0..options.sets() {
            let (start, mut calls) = (Instant::now(), 0);
            while start.elapsed() < Duration::from_millis(100) {
                rig.repeat(case.calls)?;
                calls += case.calls;
            }
            times.push(start.elapsed().as_secs_f64() / calls as f64);
        }
        rows.push(vec![
            case.name.into(),
            time(median(times) / each),
            format!("{:.0}", case.count(options, "callgrind", "Collected :")? / each),
            digits(case.count(options, "memcheck", "total heap usage:")? / each),
        ]);
    }
    table::print("The core alone", &["Case", "Time", "Instructions", "Allocations"], &rows);
    Ok(())
}

pub fn repeat(name: &str, count: usize) -> Result<()> {
    let case = CASES.iter().find(|case| case.name == name);
    Rig::new(case.with_context(|| format!("`core` has no case {name:?}"))?)?.repeat(count)
}

/// `echo` and others. All names are as long as its own, which is the worst case for the search.
fn catalogue(tools: usize) -> Result<Catalogue<()>> {
    let mut catalogue = Catalogue::new();
    for name in (1..tools).map(|number| format!("t{number:03}")).chain(["echo".into()]) {
        catalogue.add(Tool::new(&name, "Gives back the text that it is given."), ())?;
    }
    Ok(catalogue)
}

impl Case {
    const PLAIN: Self = Self {
        name: "",
        in_session: false,
        text: 0,
        piece: READ,
        events: 0,
        tools: 0,
        lists: false,
        calls: 2,
    };

    /// What valgrind counts for one warm call: the difference between a run and one twice as long.
    fn count(&self, options: &Options, tool: &str, label: &str) -> Result<f64> {
        let profile = options.ours.join(format!("callgrind.{}", self.name));
        let log = options.ours.join("valgrind.log");
        let total = |calls: usize| {
            let mut valgrind = Command::new("valgrind");
            valgrind.args([format!("--tool={tool}"), format!("--log-file={}", log.display())]);
            valgrind.args(
                (tool == "callgrind")
                    .then(|| format!("--callgrind-out-file={}", profile.display())),
            );
            output(valgrind.arg(env::current_exe()?).args([
                "--repeat",
                self.name,
                &calls.to_string(),
            ]))?;
            number_after(&fs::read_to_string(&log)?, label)
        };
        let once = total(self.calls)?;
        Ok((total(2 * self.calls)? - once) / self.calls as f64)
    }
}

impl Rig {
    /// It has made one call, and checked the reply.
    fn new(case: &'static Case) -> Result<Self> {
        let mode = if case.in_session { Handshake::Sessions } else { Handshake::default() };
        let config = Config::builder("bench", "1").handshake(mode).build()?;
        let now = Now::new(Duration::ZERO, Duration::from_secs(1_800_000_000));
        let text = if case.text == 0 { "hello".into() } else { prose(case.text) };
        let mut rig = Self {
            case,
            transport: Transport::new(config.clone(), Seed::new([7; 32])),
            connection: http1::Connection::new(config, now),
            now,
            catalogue: (case.tools > 0).then(|| catalogue(case.tools)).transpose()?,
            request: Vec::new(),
            result: json!({ "content": [{ "type": "text", "text": text }] }).into(),
        };
        if case.lists {
            let listed = rig.fetch(&HttpRequest::modern(1, "tools/list", json!({})))?.json();
            let count = listed["result"]["tools"].as_array().map(Vec::len);
            ensure!(count == Some(case.tools), "{count:?} tools were listed");
            return Ok(rig);
        }
        let request = if case.in_session {
            let opened = rig.fetch(&HttpRequest::initialize("2025-11-25", json!({})))?;
            call_in(opened.header("mcp-session-id").context("no session")?, "echo", hello())
        } else {
            call(if case.events > 0 { "count" } else { "echo" }, json!({ "text": text }))
        };
        let messages = rig.fetch(&request)?.messages();
        ensure!(messages.len() == case.events as usize + 1, "{} messages came", messages.len());
        ensure!(
            messages[case.events as usize]["result"]["content"][0]["text"] == text,
            "a wrong result"
        );
        Ok(rig)
    }

    fn fetch(&mut self, request: &HttpRequest) -> Result<HttpResponse> {
        let mut reader = ResponseReader::default();
        self.request = request.to_bytes();
        self.call(|bytes| reader.push(bytes))?;
        let response = reader.take().context("the response is not complete")?;
        ensure!(response.status() == 200, "refused: {}", response.json());
        Ok(response)
    }

    fn repeat(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.call(|bytes| _ = black_box(bytes)))
    }

    fn call(&mut self, mut write: impl FnMut(&[u8])) -> Result<()> {
        let Self { case, transport, connection, now, .. } = self;
        *now += Duration::from_micros(10);
        for piece in self.request.chunks(case.piece) {
            connection.receive(*now, black_box(piece));
            connection.drive(*now, transport);
        }
        while let Some(event) = transport.poll_event() {
            if let Event::Request { call, request, .. } = event {
                for step in 1..=case.events {
                    let report =
                        Notification::progress(step.into(), Some(case.events.into()), None);
                    transport.notify(*now, call, report)?;
                }
                let outcome = match self.catalogue.as_ref().map(|it| it.route(&request)) {
                    Some(Routed::Answered(outcome)) => outcome,
                    _ => Ok(self.result.clone()),
                };
                transport.respond(*now, call, outcome)?;
            }
        }
        connection.drive(*now, transport);
        while let bytes @ [_, ..] = connection.output() {
            write(bytes);
            connection.consume(*now, bytes.len());
            connection.drive(*now, transport);
        }
        Ok(())
    }
}
