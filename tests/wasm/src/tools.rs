//! The application: `echo {text}`, `confirm {action}`, and `count {to, delay_ms?}` with progress.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use core::time::Duration;

use mcp_sansio::{
    Answer, CallId, Catalogue, Error, Event, InputRequired, Instant, Json, Notification,
    NotifyError, Now, Request, Routed, Tool, ToolFailure, Transport, json, text_result,
};
use serde::Deserialize;

pub struct Tools {
    catalogue: Catalogue<Start>,
    counts: BTreeMap<CallId, Count>,
}

/// Starts a tool, and gives its result unless that comes later.
type Start = fn(&mut Tools, Now, CallId, &Request) -> Result<Option<Json>, ToolFailure>;

struct Count {
    done: u16,
    to: u16,
    delay: Duration,
    /// When the next step is due. `None` while the stream is full.
    due: Option<Instant>,
}

impl Tools {
    pub fn new() -> Self {
        let (string, integer) = (json!({ "type": "string" }), json!({ "type": "integer" }));
        let mut catalogue = Catalogue::new();
        for (name, description, properties, start) in [
            ("echo", "Returns the text.", json!({ "text": string }), echo as Start),
            ("confirm", "Asks the user first.", json!({ "action": string }), confirm),
            ("count", "Counts.", json!({ "to": integer, "delay_ms": integer }), count),
        ] {
            let schema = json!({ "type": "object", "properties": properties });
            let tool = Tool::new(name, description).with("inputSchema", schema);
            catalogue.add(tool, start).expect("the definitions are well formed");
        }
        Self { catalogue, counts: BTreeMap::new() }
    }

    /// A command fails only if its client has just gone, so the results are ignored.
    pub fn run(&mut self, now: Now, transport: &mut Transport) {
        while let Some(event) = transport.poll_event() {
            match event {
                Event::Request { call, request, .. } => {
                    if let Some(outcome) = self.start(now, call, &request) {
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

    fn start(&mut self, now: Now, call: CallId, request: &Request) -> Option<Result<Json, Error>> {
        match self.catalogue.route(request) {
            Routed::Call(&start) => start(self, now, call, request)
                .transpose()
                .map(|it| it.or_else(ToolFailure::into_outcome)),
            Routed::Answered(outcome) => Some(outcome),
            Routed::Other => Some(Err(Error::method_not_found(request.method()))),
        }
    }
}

impl Count {
    /// Takes the steps that are due, and says whether the call goes on.
    fn advance(&mut self, now: Now, transport: &mut Transport, call: CallId) -> bool {
        while self.due.is_some_and(|due| due <= now.instant()) {
            if self.done == self.to {
                _ = transport.respond(now, call, Ok(text_result("done")));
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

fn echo(_: &mut Tools, _: Now, _: CallId, request: &Request) -> Result<Option<Json>, ToolFailure> {
    #[derive(Deserialize)]
    struct Arguments {
        text: String,
    }
    let Arguments { text } = request.tool_arguments()?;
    Ok(Some(text_result(&text)))
}

fn confirm(
    _: &mut Tools,
    _: Now,
    _: CallId,
    request: &Request,
) -> Result<Option<Json>, ToolFailure> {
    #[derive(Deserialize)]
    struct Arguments {
        action: String,
    }
    #[derive(Deserialize)]
    struct Sure {
        ok: bool,
    }
    let Arguments { action } = request.tool_arguments()?;
    let form = json!({ "type": "object", "properties": { "ok": { "type": "boolean" } } });
    let question = InputRequired::new().elicit("ok", &format!("Really {action}?"), form);
    Ok(Some(match question.answer(request)? {
        Answer::Accepted(Sure { ok: true }) => text_result(&format!("confirmed: {action}")),
        _ => text_result(&format!("declined: {action}")),
    }))
}

fn count(
    tools: &mut Tools,
    now: Now,
    call: CallId,
    request: &Request,
) -> Result<Option<Json>, ToolFailure> {
    #[derive(Deserialize)]
    struct Arguments {
        to: u16,
        delay_ms: Option<u16>,
    }
    let Arguments { to, delay_ms } = request.tool_arguments()?;
    let delay = Duration::from_millis(delay_ms.unwrap_or(0).into());
    tools.counts.insert(call, Count { done: 0, to, delay, due: Some(now.instant()) });
    Ok(None)
}
