//! Typed tools with every kind of field, and tools that change the list.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_sansio_tokio::serde_json::Value;
use mcp_sansio_tokio::{Answer, BlockingCall, Call, Tool, ToolError, ToolFailure, Tools};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Delay {
    delay_ms: Option<u64>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Ticket {
    title: String,
    priority: Priority,
    estimate: Option<u32>,
    owner: Option<Person>,
    #[serde(default)]
    labels: BTreeMap<String, Value>,
    #[serde(default)]
    parts: Vec<Self>,
    #[serde(default)]
    any: Value,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Person {
    name: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Place {
    #[schemars(extend("x-mcp-header" = "Site"))]
    site: Option<String>,
    floor: i8,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Priority {
    /// It can wait.
    Low,
    High,
}

#[derive(Deserialize, JsonSchema)]
struct Survey {
    /// Whether all is well.
    ok: bool,
    stars: Option<u8>,
    priority: Option<Priority>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Filing {
    ticket: Ticket,
    place: Option<Place>,
}

pub(crate) fn add_to(tools: Tools) -> Result<Tools, ToolError> {
    let (adder, remover) = (tools.handle(), tools.handle());
    let install = move |_: BlockingCall, Named { name }| {
        let tool =
            Tools::new().typed(Tool::new(&name, "Was installed."), async |_: Call| Ok("installed"));
        tool.and_then(|it| adder.add(it)).map_err(|error| ToolFailure::tell(error.to_string()))?;
        Ok(format!("installed: {name}"))
    };
    let uninstall = move |_: BlockingCall, Named { name }| {
        if !remover.remove(&name) {
            return Err(ToolFailure::tell(format!("there is no tool {name:?}")));
        }
        Ok(format!("uninstalled: {name}"))
    };
    tools
        .typed(Tool::new("install", "Adds a tool."), install)?
        .typed(Tool::new("uninstall", "Removes a tool."), uninstall)?
        .typed(Tool::new("file_ticket", "Returns its arguments."), async |_: Call, it: Filing| {
            Ok(it)
        })?
        .typed(Tool::new("survey", "Asks for a form with optional fields."), survey)?
        .typed(Tool::new("admin", "Needs the scope admin.").scopes("admin"), admin)
}

async fn admin(call: Call, Delay { delay_ms }: Delay) -> Result<&'static str, ToolFailure> {
    call.sleep(Duration::from_millis(delay_ms.unwrap_or(0))).await;
    Ok("administered")
}

async fn survey(call: Call) -> Result<String, ToolFailure> {
    Ok(match call.ask("survey", "How is it going?")? {
        Answer::Accepted(Survey { ok, stars, priority }) => format!("{ok} {stars:?} {priority:?}"),
        _ => "no answer".into(),
    })
}
