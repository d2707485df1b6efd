//! The benchmark's work on tower-mcp, at its cheapest: bare hyper, JSON replies, and no check of
//! arguments but those of `checked_echo`. It always has sessions.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use hyper_util::service::TowerToHyperService;
use schemars::JsonSchema;
use serde::Deserialize;
use tower_mcp::extract::{Context, Json};
use tower_mcp::protocol::{ReadResourceResult, TaskSupportMode};
use tower_mcp::resource::ResourceTemplateBuilder;
use tower_mcp::{
    CallToolResult, HttpTransport, McpRouter, MemoryTaskStore, SubscriptionLimits,
    TaskRetentionLimits, ToolBuilder,
};

#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct ShortEcho {
    #[schemars(length(min = 1, max = 100))]
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Count {
    to: u32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let unchecked =
        |name: &str| ToolBuilder::new(name).skip_input_validation().skip_output_validation();
    let echo = |Echo { text }: Echo| async { Ok(CallToolResult::text(text)) };
    let checked = ToolBuilder::new("checked_echo")
        .skip_output_validation()
        .handler(|ShortEcho { text }: ShortEcho| async { Ok(CallToolResult::text(text)) });
    let later = unchecked("echo_later").task_support(TaskSupportMode::Required).handler(echo);
    let texts = ResourceTemplateBuilder::new("echo://texts/{text}").name("texts").handler(read);
    // By default it refuses new tasks once it keeps 1,024.
    let tasks = MemoryTaskStore::with_retention_limits(TaskRetentionLimits::unbounded());
    let router = McpRouter::new()
        .server_info("peer", "1")
        .with_tasks()
        .task_store(Arc::new(tasks))
        .tool(unchecked("echo").handler(echo).build())
        .tool(unchecked("count").extractor_handler((), count).build())
        .tool(checked.build())
        .tool(later.build())
        .resource_template(texts);
    let limits = SubscriptionLimits::default().max_active(100_000);
    let service = HttpTransport::new(router).subscription_limits(limits).into_router_at("/mcp");
    bench_guard::serve(TowerToHyperService::new(service)).await
}

async fn count(
    context: Context,
    Json(Count { to }): Json<Count>,
) -> tower_mcp::Result<CallToolResult> {
    for step in 1..=to {
        context.report_progress(step.into(), Some(to.into()), None).await;
        // It sends one report each time that the handler gives way, and drops those past 64.
        tokio::task::yield_now().await;
    }
    Ok(CallToolResult::text("done"))
}

async fn read(
    uri: String,
    mut variables: HashMap<String, String>,
) -> tower_mcp::Result<ReadResourceResult> {
    Ok(ReadResourceResult::text(uri, variables.remove("text").unwrap_or_default()))
}
