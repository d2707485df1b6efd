//! The demo's tools. Each is written once, for every adapter and every revision.

use std::borrow::Cow;
use std::time::Duration;

use mcp_sansio_tokio::{
    Call, Change, Error, InputRequired, Json, ToolError, Tools, json, text_result,
};
use serde::Deserialize;

/// Adds `echo`, `count`, `confirm` and `announce`.
pub fn add_to(tools: Tools) -> Result<Tools, ToolError> {
    let tool = |name: &str, description: &str, properties: Json, required: &[&str]| {
        let schema = json!({ "type": "object", "properties": properties, "required": required });
        json!({ "name": name, "description": description, "inputSchema": schema })
    };
    let (string, count_of) =
        (json!({ "type": "string" }), json!({ "type": "integer", "minimum": 0 }));
    let echoed =
        json!({ "text": string, "region": { "type": "string", "x-mcp-header": "Region" } });
    let counted = json!({ "to": count_of, "delay_ms": count_of, "message": string });
    tools
        .tool(tool("echo", "Returns the text.", echoed.into(), &["text"]), echo)?
        .tool(tool("count", "Counts, and reports each step.", counted.into(), &["to"]), count)?
        .tool(
            tool(
                "confirm",
                "Asks the user first.",
                json!({ "action": string }).into(),
                &["action"],
            ),
            confirm,
        )?
        .tool(
            tool("announce", "Publishes a change.", json!({ "uri": string }).into(), &[]),
            announce,
        )
}

async fn echo(call: Call) -> Result<Json, Error> {
    #[derive(Deserialize)]
    struct Arguments<'a> {
        #[serde(borrow)]
        text: Cow<'a, str>,
    }
    let Arguments { text } = call.arguments()?;
    Ok(text_result(&text))
}

/// If the client leaves, this future is dropped wherever it waits.
async fn count(call: Call) -> Result<Json, Error> {
    #[derive(Deserialize)]
    struct Arguments {
        to: u32,
        delay_ms: Option<u64>,
        message: Option<String>,
    }
    let Arguments { to, delay_ms, message } = call.arguments()?;
    for step in 1..=to {
        if let Some(delay @ 1..) = delay_ms {
            call.sleep(Duration::from_millis(delay)).await;
        }
        call.progress(step.into(), Some(to.into()), message.as_deref()).await?;
    }
    Ok(text_result("done"))
}

/// It runs twice: once to ask, and once with the answer and the state that it left.
async fn confirm(call: Call) -> Result<Json, Error> {
    #[derive(Deserialize)]
    struct Arguments {
        action: String,
    }
    let Arguments { action } = call.arguments()?;
    let (Some(state), Some(answer)) = (call.state(), call.input_response("confirm")) else {
        let form = json!({ "type": "object", "properties": { "ok": { "type": "boolean" } }, "required": ["ok"] });
        let question =
            InputRequired::new().elicit("confirm", &format!("Go ahead with {action}?"), form);
        return Ok(question.state(json!(action)).into());
    };
    let (action, answer): (String, mcp_sansio_tokio::serde_json::Value) =
        (state.parse()?, answer.parse()?);
    let agreed = answer["action"] == "accept" && answer["content"]["ok"] == true;
    Ok(text_result(&format!("{}: {action}", if agreed { "confirmed" } else { "declined" })))
}

async fn announce(call: Call) -> Result<Json, Error> {
    #[derive(Deserialize)]
    struct Arguments {
        uri: Option<String>,
    }
    let Arguments { uri } = call.arguments()?;
    call.server().publish(&uri.as_deref().map_or_else(Change::tools, Change::resource));
    Ok(text_result("announced"))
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
