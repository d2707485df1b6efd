//! The demo with its flags, and what the other rows need. One program serves every row on every
//! adapter, because each program takes minutes to link.
//!
//! If `BENCH_ISSUER` names an issuer, each request needs one of its tokens with the scope
//! `tools:call`.

use std::env;
use std::process::ExitCode;

use mcp_sansio_demo::{Failure, exit, run_with, tools};
use mcp_sansio_jwt::Verifier;
use mcp_sansio_tokio::{
    Call, Config, Json, Resource, Resources, TaskPolicy, Tool, ToolFailure, Tools, json,
    text_result,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Echo {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct ShortEcho {
    #[schemars(length(min = 1, max = 100))]
    text: String,
}

fn main() -> ExitCode {
    exit(serve())
}

fn serve() -> Result<(), Failure> {
    let later = Tool::new("echo_later", "Returns the text from a task.");
    let mut tools = tools::add_to(Tools::new())?
        .typed(later.task(TaskPolicy::at_once()), async |_: Call, Echo { text }| Ok(text))?
        .typed(Tool::new("stats", "Counts what the server holds."), stats)?;
    // The start is timed over stdio, beside a peer that has no validator to set up.
    if !env::args().any(|flag| flag == "--stdio") {
        let checked = Tool::new("checked_echo", "Returns a short text.");
        tools = tools.typed(checked, async |_: Call, ShortEcho { text }| Ok(text_result(&text)))?;
    }
    let texts = Resource::new("echo://texts/{text}", "texts").media_type("text/plain");
    let resources = Resources::new().resource(texts, async |_: Call, Echo { text }| Ok(text))?;

    let issuer = env::var("BENCH_ISSUER").ok();
    let jwt = issuer.map(|it| Verifier::new(&it, "http://localhost/mcp")).transpose()?;
    let mut config = Config::builder("bench", "1").tasks(true);
    if let Some(jwt) = &jwt {
        config = config.authorization(jwt.authorization().require_scope("tools:call"));
    }
    run_with(config, tools.merge(resources)?, |server| match jwt {
        Some(jwt) => server.verify_tokens(move |token| jwt.verify(token.secret())),
        None => server,
    })
}

async fn stats(call: Call) -> Result<Json, ToolFailure> {
    let stats = call.server().stats();
    let counts = json!({ "calls": stats.calls, "memoryBytes": stats.memory.total() });
    Ok(json!({ "content": [], "structuredContent": counts }).into())
}
