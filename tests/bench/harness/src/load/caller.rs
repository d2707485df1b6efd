//! Makes one operation after another on one connection, and checks each reply.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use memchr::memmem::{find, find_iter};

use super::connection::Connection;
use crate::client::{ID, task_poll};

pub struct Caller {
    pub connection: Connection,
    call: Request,
    /// The `tasks/get` for the last task that a call has started.
    poll: Request,
    /// That task's id.
    task: Vec<u8>,
    is_polling: bool,
    /// The id of the last request.
    id: u32,
    /// When the operation that is under way began.
    began: Option<Instant>,
}

/// What each operation must get.
pub struct Expected {
    /// The result's text, as a JSON string.
    pub text: String,
    /// The progress events before the result.
    pub events: usize,
    /// Whether the call starts a task, which is then polled for the result.
    pub is_task: bool,
    /// A floor's reply is constant, and so cannot have the request's id.
    pub has_id: bool,
}

#[derive(Default)]
struct Request {
    bytes: Vec<u8>,
    /// Where its id is.
    id_at: usize,
}

impl Caller {
    /// `place` is its place among the callers of a load, which gives it ids of its own.
    pub fn new(connection: Connection, call: Vec<u8>, place: usize) -> Result<Self> {
        Ok(Self {
            connection,
            call: Request::new(call)?,
            poll: Request::default(),
            task: Vec::new(),
            is_polling: false,
            id: ID + u32::try_from(place)? * 10_000_000,
            began: None,
        })
    }

    pub fn begin(&mut self, now: Instant) -> Result<()> {
        (self.began, self.is_polling) = (Some(now), false);
        self.send()
    }

    /// Does what the socket allows. If the operation has ended, it gives the time when that began.
    pub fn advance(&mut self, expected: &Expected) -> Result<Option<Instant>> {
        if self.began.is_none() {
            return Ok(None);
        }
        let request = if self.is_polling { &self.poll } else { &self.call };
        self.connection.write(&request.bytes)?;
        let Some(body) = self.connection.read()? else { return Ok(None) };
        let wrong = || format!("a wrong reply: {:.500}", String::from_utf8_lossy(body));
        ensure!(!expected.has_id || find(body, request.id()).is_some(), wrong());
        if expected.is_task && !self.is_polling {
            let task = string_after(body, br#""taskId":""#).with_context(wrong)?.to_vec();
            self.poll_for(task)?;
        } else if !expected.is_task || find(body, br#""status":"working""#).is_none() {
            ensure!(expected.is_met_by(body), wrong());
            return Ok(self.began.take());
        }
        self.send().map(|()| None)
    }

    /// To make a request anew takes longer than a fast server does to answer it.
    fn poll_for(&mut self, task: Vec<u8>) -> Result<()> {
        if task.len() == self.task.len() {
            for at in Vec::from_iter(find_iter(&self.poll.bytes, &self.task)) {
                self.poll.bytes[at..at + task.len()].copy_from_slice(&task);
            }
        } else {
            self.poll = Request::new(task_poll(str::from_utf8(&task)?).to_bytes())?;
        }
        (self.task, self.is_polling) = (task, true);
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        let request = if self.is_polling { &mut self.poll } else { &mut self.call };
        self.id += 1;
        let at = request.id_at;
        request.bytes[at..at + Request::ID_DIGITS].copy_from_slice(self.id.to_string().as_bytes());
        self.connection.write(&request.bytes)
    }
}

impl Expected {
    fn is_met_by(&self, body: &[u8]) -> bool {
        let key = br#""text":"#;
        let events = || find_iter(body, b"notifications/progress").count();
        find_iter(body, key).any(|at| body[at + key.len()..].starts_with(self.text.as_bytes()))
            && (self.events == 0 || events() == self.events)
    }
}

impl Request {
    const ID_DIGITS: usize = ID.ilog10() as usize + 1;

    fn new(bytes: Vec<u8>) -> Result<Self> {
        let id_at = find(&bytes, ID.to_string().as_bytes()).context("a request has an id")?;
        Ok(Self { bytes, id_at })
    }

    fn id(&self) -> &[u8] {
        &self.bytes[self.id_at..][..Self::ID_DIGITS]
    }
}

fn string_after<'a>(body: &'a [u8], opening: &[u8]) -> Option<&'a [u8]> {
    body[find(body, opening)? + opening.len()..].split(|byte| *byte == b'"').next()
}
