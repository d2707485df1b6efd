//! A server written with rmcp's `#[tool]` macros. Only `main` knows of mcp-sansio.
//!
//! `cargo run -p mcp-sansio-rmcp --example macro_server [PORT]` prints the endpoint's URL.
//! Handshake-era clients get sessions. The tools are:
//!
//! - `echo {text, region?}` returns `text`. `region` is mirrored in the header `Mcp-Param-Region`.
//! - `count {to, delay_ms?}` reports progress from 1 to `to`, and returns `done`.
//! - `counting {}` returns how many calls of `count` are running.
//! - `confirm {action}` asks for a boolean `ok`, and returns `confirmed: ACTION` or
//!   `declined: ACTION`.
//! - `announce {}` says that the list of tools has changed, to the caller's session or to every
//!   subscription.

use std::sync::Arc;
use std::time::Duration;

use mcp_sansio_rmcp::Bridge;
use mcp_sansio_tokio::{Listener, Server, serve};
use rmcp::handler::server::tool::{InputResponses, RequestState};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{
    CallToolResponse, CallToolResult, ContentBlock, Implementation, InputRequiredResult,
    ProgressNotificationParam, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::serde_json::{self, json};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler, schemars, tool, tool_handler, tool_router};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    text: String,
    #[schemars(extend("x-mcp-header" = "Region", "type" = "string"))]
    #[expect(dead_code, reason = "it is there for a proxy to route on")]
    region: Option<String>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Count {
    to: u32,
    #[serde(default)]
    delay_ms: u64,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Confirm {
    action: String,
}

#[derive(Default)]
struct Tools {
    /// Each call of `count` holds a clone.
    counting: Arc<()>,
}

#[tool_router]
impl Tools {
    #[tool(description = "Returns its text")]
    fn echo(&self, Parameters(echo): Parameters<Echo>) -> String {
        echo.text
    }

    #[tool(description = "Counts, and reports each step")]
    async fn count(
        &self,
        Parameters(count): Parameters<Count>,
        context: RequestContext<RoleServer>,
    ) -> String {
        let _counting = self.counting.clone();
        for step in 1..=count.to {
            let pause = tokio::time::sleep(Duration::from_millis(count.delay_ms));
            if context.ct.run_until_cancelled(pause).await.is_none() {
                break;
            }
            if let Some(token) = context.meta.get_progress_token() {
                let report = ProgressNotificationParam::new(token, step.into());
                let _ = context.peer.notify_progress(report.with_total(count.to.into())).await;
            }
        }
        "done".into()
    }

    #[tool(description = "Says how many calls of count are running")]
    fn counting(&self) -> String {
        (Arc::strong_count(&self.counting) - 1).to_string()
    }

    #[tool(description = "Asks the user to confirm an action")]
    fn confirm(
        &self,
        Parameters(Confirm { action }): Parameters<Confirm>,
        RequestState(asked): RequestState,
        InputResponses(answers): InputResponses,
    ) -> Result<CallToolResponse, ErrorData> {
        if let Some((action, answer)) = asked.zip(answers.and_then(|mut it| it.remove("ok"))) {
            let verdict = if answer["content"]["ok"] == true { "confirmed" } else { "declined" };
            let text = ContentBlock::text(format!("{verdict}: {action}"));
            return Ok(CallToolResult::success(vec![text]).into());
        }
        let schema = json!({ "type": "object", "properties": { "ok": { "type": "boolean" } } });
        let params = json!({ "message": format!("Really {action}?"), "requestedSchema": schema });
        let questions = json!({ "ok": { "method": "elicitation/create", "params": params } });
        let questions = serde_json::from_value(questions)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(InputRequiredResult::new(Some(questions), Some(action)).into())
    }

    #[tool(description = "Says that the list of tools has changed")]
    async fn announce(&self, peer: Peer<RoleServer>) -> Result<String, String> {
        peer.notify_tool_list_changed().await.map_err(|error| error.to_string())?;
        Ok("announced".into())
    }
}

#[tool_handler]
impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("macro-server", "1.0.0"))
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(asked.clone())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tools = Arc::new(Tools::default());
    let config = mcp_sansio_rmcp::config(&tools).build()?;
    let server = Server::new(config, Bridge::new(move || Ok(tools.clone())))?;

    let port = std::env::args().nth(1).map_or(Ok(8080), |port| port.parse())?;
    let listener = Listener::localhost(port)?;
    println!("{}", listener.url(server.config()));
    Ok(serve(&server, listener).await?)
}
