//! `echo` and `count` on tower-mcp, at its cheapest: bare hyper, JSON replies, and no schema
//! validation. It always has sessions.

use std::io;

use hyper_util::service::TowerToHyperService;
use schemars::JsonSchema;
use serde::Deserialize;
use tower_mcp::extract::{Context, Json};
use tower_mcp::{CallToolResult, HttpTransport, McpRouter, SubscriptionLimits, ToolBuilder};

#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Count {
    to: u32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let echo = ToolBuilder::new("echo")
        .handler(|Echo { text }: Echo| async { Ok(CallToolResult::text(text)) });
    let count = ToolBuilder::new("count").extractor_handler((), count);
    let router = McpRouter::new().server_info("peer", "1").tool(echo.build()).tool(count.build());
    let limits = SubscriptionLimits::default().max_active(100_000);
    let service = HttpTransport::new(router).subscription_limits(limits).into_router_at("/mcp");
    bench_host::serve(TowerToHyperService::new(service)).await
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
