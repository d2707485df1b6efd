//! The benchmark's work on rmcp, at its cheapest: bare hyper, JSON replies, no tool router, no
//! priming events, nothing kept for replay, and tasks that never expire. It has no validator, and no
//! matcher of templates, so a prefix stands in for one. `--sessions` turns sessions on, and `--stdio`
//! serves that.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::service::TowerToHyperService;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CreateTaskResult,
    GetTaskParams, GetTaskResult, ProgressNotificationParam, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, ResourceContents, ServerCapabilities, ServerConfig,
    SubscriptionFilter,
};
use rmcp::service::RequestContext;
use rmcp::task_manager::{TaskManager, TaskOptions};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let tools = Tools { tasks: TaskManager::new() };
    if std::env::args().any(|flag| flag == "--stdio") {
        let running = tools.serve(rmcp::transport::stdio()).await.map_err(io::Error::other)?;
        return running.waiting().await.map(drop).map_err(io::Error::other);
    }
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(std::env::args().any(|flag| flag == "--sessions"))
        .with_json_response(true)
        .with_sse_retry(None);
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.sse_retry = None;
    sessions.session_config.completed_cache_ttl = Duration::ZERO;
    let service = StreamableHttpService::new(move || Ok(tools.clone()), Arc::new(sessions), config);
    bench_guard::serve(TowerToHyperService::new(service)).await
}

#[derive(Clone)]
struct Tools {
    tasks: TaskManager,
}

#[derive(Deserialize)]
struct Arguments {
    text: Option<String>,
    #[serde(default)]
    to: u32,
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_tools()
                .enable_tool_list_changed()
                .enable_resources()
                .enable_tasks()
                .build(),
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
        let result = CallToolResult::success(vec![ContentBlock::text(text)]);
        if request.name == "echo_later" {
            // Each operation on a task reads the clock once for every other task that can expire.
            let options = TaskOptions::new().with_ttl_ms(None);
            let task = self.tasks.spawn(options, |_| Box::pin(async { Ok(result) }));
            return Ok(CallToolResponse::Task(CreateTaskResult::new(task)));
        }
        Ok(result.into())
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        Ok(GetTaskResult::new(self.tasks.get_task(&request.task_id)?))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let text = request.uri.strip_prefix("echo://texts/").map(String::from);
        let text = text.ok_or_else(|| ErrorData::resource_not_found("no such resource", None))?;
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, request.uri)]).into())
    }
}
