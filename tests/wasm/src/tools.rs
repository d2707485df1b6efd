//! The application: `echo {text}`, `confirm {action}`, and `count {to, delay_ms?}` with progress.

use alloc::collections::BTreeMap;
use alloc::format;
use core::time::Duration;

use mcp_sansio::serde_json::Value;
use mcp_sansio::{
    CallId, Error, Event, InputRequired, Instant, Json, Notification, NotifyError, Now, Request,
    Transport, json,
};

#[derive(Default)]
pub struct Tools {
    counts: BTreeMap<CallId, Count>,
}

struct Count {
    done: u16,
    to: u16,
    delay: Duration,
    /// When the next step is due. `None` while the stream is full.
    due: Option<Instant>,
}

impl Tools {
    /// A command fails only if its client has just gone, so the results are ignored.
    pub fn run(&mut self, now: Now, transport: &mut Transport) {
        while let Some(event) = transport.poll_event() {
            match event {
                Event::Request { call, request, .. } => {
                    if let Some(outcome) = self.start(now, call, &request).transpose() {
                        _ = transport.respond(now, call, outcome);
                    }
                }
                Event::Writable { call, .. } => {
                    self.counts.entry(call).and_modify(|count| count.due = Some(now.instant()));
                }
                Event::Cancelled { call, .. } => _ = self.counts.remove(&call),
                Event::Notification { call, .. } => {
                    _ = transport.answer_notification(now, call, Ok(()));
                }
                Event::Listen { call, filter, .. } => {
                    _ = transport.answer_listen(now, call, Ok(filter));
                }
                _ => {}
            }
        }
        self.counts.retain(|&call, count| count.advance(now, transport, call));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.counts.values().filter_map(|count| count.due).min()
    }

    /// Gives the result, unless it comes later.
    fn start(&mut self, now: Now, call: CallId, request: &Request) -> Result<Option<Json>, Error> {
        let arguments: Value = request.arguments()?;
        let wrong = |name: &str| Error::invalid_params(format!("'{name}' is missing or wrong"));
        let string = |name: &str| arguments[name].as_str().ok_or_else(|| wrong(name));
        let number = |name: &str| arguments[name].as_u64().and_then(|it| u16::try_from(it).ok());
        Ok(Some(match (request.method(), request.target()) {
            ("tools/list", _) => {
                let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
                json!({ "tools": (["echo", "confirm", "count"].map(tool)) }).into()
            }
            ("tools/call", Some("echo")) => text(string("text")?),
            ("tools/call", Some("confirm")) => confirm(request, string("action")?)?,
            ("tools/call", Some("count")) => {
                let to = number("to").ok_or_else(|| wrong("to"))?;
                let delay = Duration::from_millis(number("delay_ms").unwrap_or(0).into());
                self.counts.insert(call, Count { done: 0, to, delay, due: Some(now.instant()) });
                return Ok(None);
            }
            ("tools/call", _) => return Err(Error::invalid_params("there is no such tool")),
            (method, _) => return Err(Error::method_not_found(method)),
        }))
    }
}

impl Count {
    /// Takes the steps that are due, and says whether the call goes on.
    fn advance(&mut self, now: Now, transport: &mut Transport, call: CallId) -> bool {
        while self.due.is_some_and(|due| due <= now.instant()) {
            if self.done == self.to {
                _ = transport.respond(now, call, Ok(text("done")));
                return false;
            }
            let report = Notification::progress((self.done + 1).into(), Some(self.to.into()), None);
            match transport.notify(now, call, report) {
                Err(NotifyError::Full(_)) => self.due = None,
                _ => (self.done, self.due) = (self.done + 1, Some(now.instant() + self.delay)),
            }
        }
        true
    }
}

fn confirm(request: &Request, action: &str) -> Result<Json, Error> {
    let Some(answer) = request.state().and(request.input_response("ok")) else {
        let schema = json!({ "type": "object", "properties": { "ok": { "type": "boolean" } } });
        let question = InputRequired::new().elicit("ok", &format!("Really {action}?"), schema);
        return Ok(question.state(json!("asked")).into());
    };
    let is_ok = answer.parse::<Value>()?["content"]["ok"] == true;
    Ok(text(&format!("{}: {action}", if is_ok { "confirmed" } else { "declined" })))
}

fn text(text: &str) -> Json {
    json!({ "content": [{ "type": "text", "text": text }] }).into()
}
