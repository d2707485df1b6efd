//! The principal that behaves, and measures how it is served.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use super::site::{Counts, Site};
use crate::client::{Client, call, call_in, hello, task_poll};

/// It has a session and a long task at the server that is under load.
pub struct Modest<'a> {
    site: &'a Site,
    session: String,
    task: String,
    pub requests: Vec<Timed>,
    pub refusals: Vec<String>,
    pub has_lost_its_task: bool,
    /// The most that the server has counted, and the same for the second replica.
    pub most: [Counts; 2],
}

/// How long a request took. One on a new connection includes the connecting.
pub struct Timed {
    pub name: &'static str,
    pub seconds: f64,
    /// The part of that in which this thread was ready to run and had no core.
    pub queued: f64,
}

impl<'a> Modest<'a> {
    pub fn new(site: &'a Site) -> Result<Self> {
        let mut client = Client::connect_as(&site.server, "modest")?;
        Ok(Self {
            site,
            session: client.open_session()?,
            task: client.start_task(3600.0, 0)?,
            requests: Vec::new(),
            refusals: Vec::new(),
            has_lost_its_task: false,
            most: Default::default(),
        })
    }

    /// Makes a request every 2 ms, on connections that are often new. Those that go through Valkey
    /// are left out unless it `may_use_valkey`.
    pub fn watch(&mut self, is_over: &AtomicBool, may_use_valkey: bool) {
        let (outside, inside) = (call("echo", hello()), call_in(&self.session, "echo", hello()));
        while !is_over.load(Ordering::Relaxed) {
            let (mut here, mut there) = (None, None);
            for first in ["connect", "call", "call"] {
                let in_session = |_: &mut Self, it: &mut Client| it.expect_text(&inside, "hello");
                self.time(first, &mut here, false, |_, it| it.expect_text(&outside, "hello"));
                self.time("session", &mut here, false, in_session);
                self.time("stats", &mut here, false, |own, it| own.read_stats(0, it));
                self.time("their stats", &mut there, true, |own, it| own.read_stats(1, it));
                if may_use_valkey {
                    self.time("task", &mut here, false, |_, it| it.start_task(0.001, 0).map(drop));
                    self.time("relay", &mut there, true, in_session);
                    self.time("poll", &mut there, true, Self::poll_task);
                }
            }
        }
    }

    /// Asks the other replica, if there is one, for the task once more.
    pub fn look_back(&mut self) -> Result<()> {
        self.site.wait_until_joined()?;
        self.poll_task(&mut Client::connect_as(self.site.other(), "modest")?)
    }

    fn time(
        &mut self,
        name: &'static str,
        client: &mut Option<Client>,
        is_at_other: bool,
        request: impl FnOnce(&mut Self, &mut Client) -> Result<()>,
    ) {
        let (queued, start) = (seconds_queued(), Instant::now());
        let server = if is_at_other { self.site.other() } else { &self.site.server };
        let connected = client.take().map_or_else(|| Client::connect_as(server, "modest"), Ok);
        match connected.and_then(|mut it| request(self, &mut it).map(|()| it)) {
            Ok(used) => *client = Some(used),
            Err(error) => self.refusals.push(format!("{error:#}")),
        }
        let seconds = start.elapsed().as_secs_f64();
        self.requests.push(Timed { name, seconds, queued: seconds_queued() - queued });
        sleep(Duration::from_millis(2));
    }

    fn read_stats(&mut self, replica: usize, client: &mut Client) -> Result<()> {
        let stats = client.result(&call("stats", json!({})))?;
        let read =
            |name: &str| stats["structuredContent"][name].as_f64().context("a count is missing");
        let most = &mut self.most[replica];
        most.memory = most.memory.max(read("memoryBytes")?);
        most.connections = most.connections.max(read("connections")?);
        Ok(())
    }

    fn poll_task(&mut self, client: &mut Client) -> Result<()> {
        self.has_lost_its_task |= client.result(&task_poll(&self.task))?["status"] != "working";
        Ok(())
    }
}

/// How long this thread has waited for a core so far, by the kernel's count.
fn seconds_queued() -> f64 {
    let counts = fs::read_to_string("/proc/thread-self/schedstat").expect("Linux has this file");
    let nanos = counts.split(' ').nth(1).and_then(|it| it.parse::<f64>().ok());
    nanos.expect("its second field is a number") / 1e9
}
