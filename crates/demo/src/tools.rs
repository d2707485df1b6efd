//! The demo's tools. Each is written once, for every adapter and every revision.

use std::time::Duration;

use mcp_sansio_tokio::{
    Answer, Call, Change, Error, InputRequired, Json, Tool, ToolError, ToolFailure, Tools, json,
    text_result,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// Adds `echo`, `count`, `confirm` and `announce`.
pub fn add_to(tools: Tools) -> Result<Tools, ToolError> {
    tools
        .typed(Tool::new("echo", "Returns the text."), echo)?
        .typed(Tool::new("count", "Counts, and reports each step."), count)?
        .typed(Tool::new("confirm", "Asks the user first."), confirm)?
        .typed(Tool::new("announce", "Publishes a change."), announce)
}

#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
    /// Clients repeat it in a header, for a proxy to route on.
    #[schemars(extend("x-mcp-header" = "Region"))]
    #[expect(dead_code)]
    region: Option<String>,
}

async fn echo(_: Call, Echo { text, .. }: Echo) -> Result<Json, ToolFailure> {
    Ok(text_result(&text))
}

#[derive(Deserialize, JsonSchema)]
struct Count {
    /// The last step.
    to: u32,
    /// The wait before each step.
    delay_ms: Option<u64>,
    /// It goes with each report.
    message: Option<String>,
}

/// If the client leaves, this future is dropped wherever it waits.
async fn count(call: Call, Count { to, delay_ms, message }: Count) -> Result<String, ToolFailure> {
    for step in 1..=to {
        if let Some(delay @ 1..) = delay_ms {
            call.sleep(Duration::from_millis(delay)).await;
        }
        call.progress(step.into(), Some(to.into()), message.as_deref()).await?;
    }
    Ok("done".into())
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    /// What the user is asked about.
    action: String,
}

#[derive(Deserialize)]
struct Sure {
    ok: bool,
}

/// It runs twice. The first time, `?` returns the question. The answer counts only with the state
/// that went with it. For a question that needs no state of its own, `Call::ask` is shorter.
async fn confirm(call: Call, Confirm { action }: Confirm) -> Result<String, ToolFailure> {
    let form = json!({ "type": "object", "properties": { "ok": { "type": "boolean" } }, "required": ["ok"] });
    let question =
        InputRequired::new().elicit("confirm", &format!("Go ahead with {action}?"), form);
    Ok(match question.state(json!(action)).answer(&call)? {
        Answer::Accepted(Sure { ok: true }) => format!("confirmed: {action}"),
        _ => format!("declined: {action}"),
    })
}

#[derive(Deserialize, JsonSchema)]
struct Announce {
    /// The resource that was updated. Without it, the list of tools has changed.
    uri: Option<String>,
    /// The resources, such as folders, that it lies within.
    #[serde(default)]
    within: Vec<String>,
}

async fn announce(call: Call, Announce { uri, within }: Announce) -> Result<String, ToolFailure> {
    let change = uri.as_deref().map_or_else(Change::tools, Change::resource);
    call.server().publish(&within.iter().fold(change, |change, uri| change.within(uri)));
    Ok("announced".into())
}

/// The demo declares resources so that clients can subscribe to them, and has none to read.
pub async fn no_resources(call: Call) -> Result<Json, Error> {
    match call.method() {
        "resources/list" => Ok(json!({ "resources": [] }).into()),
        "resources/templates/list" => Ok(json!({ "resourceTemplates": [] }).into()),
        "resources/read" => Err(Error::resource_not_found(call.target().unwrap_or_default())),
        other => Err(Error::method_not_found(other)),
    }
}
