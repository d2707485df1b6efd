//! `echo` and `count` on rmcp, at its cheapest: bare hyper, JSON replies, no tool router, no
//! priming events, and nothing kept for replay. `--sessions` turns sessions on, and
//! `--stdio` serves that.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::service::TowerToHyperService;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
    ProgressNotificationParam, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    if std::env::args().any(|flag| flag == "--stdio") {
        let running = Tools.serve(rmcp::transport::stdio()).await.map_err(io::Error::other)?;
        return running.waiting().await.map(drop).map_err(io::Error::other);
    }
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(std::env::args().any(|flag| flag == "--sessions"))
        .with_json_response(true)
        .with_sse_retry(None);
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.sse_retry = None;
    sessions.session_config.completed_cache_ttl = Duration::ZERO;
    let service = StreamableHttpService::new(|| Ok(Tools), Arc::new(sessions), config);
    bench_host::serve(TowerToHyperService::new(service)).await
}

struct Tools;

#[derive(Deserialize)]
struct Arguments {
    text: Option<String>,
    #[serde(default)]
    to: u32,
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        )
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(asked.clone())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Arguments { text, to } =
            serde_json::from_value(request.arguments.unwrap_or_default().into())
                .map_err(|error| ErrorData::invalid_params(error.to_string(), None))?;
        if let Some(token) = context.meta.get_progress_token() {
            for step in 1..=to {
                let report = ProgressNotificationParam::new(token.clone(), step.into());
                let sent = context.peer.notify_progress(report.with_total(to.into())).await;
                sent.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
            }
        }
        let text = text.unwrap_or_else(|| "done".into());
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}
