//! One rmcp handler on rmcp's own transport and on ours, as the same client sees it.
#![expect(deprecated, reason = "existing servers use logging and roots")]

use std::borrow::Cow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_sansio_rmcp::{Bridge, refuse};
use mcp_sansio_tokio::{Authorization, Error, Listener, Principal, Server};
use rmcp::model::*;
use rmcp::service::{NotificationContext, PeerRequestOptions, RequestContext};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpClientTransport, StreamableHttpService};
use rmcp::{
    ClientHandler, ClientLifecycleMode, ClientServiceExt, RoleClient, RoleServer, ServerHandler,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{call, exchange, until};

type Context = RequestContext<RoleServer>;

fn model<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

#[derive(Default)]
struct Subject {
    told: Mutex<Vec<String>>,
}

impl ServerHandler for Subject {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(model(json!({ "tools": {}, "logging": {} })))
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        vec![ProtocolVersion::V_2025_06_18, ProtocolVersion::V_2026_07_28].into()
    }

    async fn initialize(
        &self,
        params: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        let name = params.client_info.name.clone();
        if name == "stranger" {
            return Err(ErrorData::invalid_params("not for strangers", None));
        }
        self.told.lock().unwrap().push(name.clone());
        context.peer.set_peer_info(params.clone());
        Ok(self.negotiate_initialize(&params)?.with_instructions(format!("Hello, {name}.")))
    }

    async fn set_level(&self, params: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        self.told.lock().unwrap().push(format!("{:?}", params.level));
        Ok(())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = json!({ "name": "told", "inputSchema": { "type": "object" } });
        Ok(ListToolsResult::with_all_items(vec![model(tool)]))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let (peer, extensions) = (&context.peer, &context.extensions);
        let text = match &*params.name {
            "told" => self.told.lock().unwrap().join(", "),
            "progress" => {
                let token = context.meta.get_progress_token();
                let report = json!({ "progressToken": token, "progress": 1, "total": 2, "_meta": { "a": 1 } });
                format!("{:?}", peer.notify_progress(model(report)).await)
            }
            "log" => {
                let message = json!({ "level": "debug", "data": "detail" });
                format!("{:?}", peer.notify_logging_message(model(message)).await)
            }
            "change" => format!("{:?}", peer.notify_tool_list_changed().await),
            "give_up" => {
                let question = ServerRequest::ListRootsRequest(ListRootsRequest::default());
                let options = PeerRequestOptions::with_timeout(Duration::from_millis(100));
                let asked = peer.send_cancellable_request(question, options).await.unwrap();
                asked.await_response().await.unwrap_err();
                // The end of the call would withdraw it too, so wait until the client has heard.
                peer.send_request(ServerRequest::PingRequest(PingRequest::default()))
                    .await
                    .unwrap();
                "gave up".into()
            }
            "scope" => return Err(refuse(extensions, Error::insufficient_scope("write"))),
            "rate" => {
                return Err(refuse(extensions, Error::too_many_requests(Duration::from_secs(3))));
            }
            _ => return Err(ErrorData::new(ErrorCode(7), "no", Some(json!({ "why": "because" })))),
        };
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}

/// It notes what it hears, and never gives its roots.
#[derive(Clone)]
struct User {
    config: ClientConfig,
    heard: Arc<Mutex<Vec<Value>>>,
}

impl User {
    fn note(&self, what: Value) {
        self.heard.lock().unwrap().push(what);
    }

    fn next(&self) -> Value {
        until("a message", || !self.heard.lock().unwrap().is_empty());
        self.heard.lock().unwrap().remove(0)
    }
}

impl ClientHandler for User {
    fn get_info(&self) -> ClientConfig {
        self.config.clone()
    }

    async fn ping(&self, _: RequestContext<RoleClient>) -> Result<(), ErrorData> {
        tokio::task::block_in_place(|| {
            until("a withdrawal", || !self.heard.lock().unwrap().is_empty())
        });
        Ok(())
    }

    async fn list_roots(
        &self,
        context: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        context.ct.cancelled().await;
        self.note(json!("withdrawn"));
        std::future::pending().await
    }

    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        context: NotificationContext<RoleClient>,
    ) {
        let meta = context.extensions.get::<NotificationMetaObject>();
        self.note(json!([report.progress, report.total, meta]));
    }

    async fn on_logging_message(
        &self,
        message: LoggingMessageNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.note(json!(message));
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note(json!("tools"));
    }
}

async fn on_rmcp() -> String {
    let sessions = Arc::new(LocalSessionManager::default());
    let service =
        StreamableHttpService::new(|| Ok(Subject::default()), sessions, Default::default());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().fallback_service(service)).into_future(),
    );
    url
}

async fn on_ours() -> String {
    let config = mcp_sansio_rmcp::config(&Subject::default()).build().unwrap();
    let server = Server::new(config, Bridge::new(|| Ok(Subject::default()))).unwrap();
    let listener = Listener::localhost(0).unwrap();
    let url = listener.url(server.config());
    tokio::spawn(async move { mcp_sansio_tokio::serve(&server, listener).await });
    url
}

/// All that a client called `name` sees.
async fn visit(url: &str, name: &str, version: ProtocolVersion) -> Vec<Value> {
    let mut user = User { config: ClientConfig::default(), heard: Arc::default() };
    user.config.client_info.name = name.into();
    user.config.protocol_version = version.clone();
    user.config.capabilities = model(json!({ "roots": {} }));
    let lifecycle = match version.has_initialize() {
        true => ClientLifecycleMode::Initialize,
        false => ClientLifecycleMode::Discover { preferred_versions: vec![version.clone()] },
    };
    let transport = StreamableHttpClientTransport::from_uri(url);
    let client = match user.clone().serve_with_lifecycle(transport, lifecycle).await {
        Ok(client) => client,
        Err(error) => return vec![json!(error.to_string())],
    };
    let call = async |name: &str| {
        json!(
            client
                .call_tool(model(json!({ "name": name })))
                .await
                .map(|it| it.content)
                .map_err(|it| it.to_string())
        )
    };
    let info = client.peer_info().unwrap();
    let mut seen = vec![json!([info.protocol_version, info.capabilities, info.instructions])];
    seen.push(json!(client.list_all_tools().await.unwrap()));
    seen.extend([call("unknown").await, call("progress").await, user.next()]);
    if version.has_initialize() {
        for tool in ["log", "change", "give_up"] {
            seen.extend([call(tool).await, user.next()]);
        }
        client.set_level(SetLevelRequestParams::new(LoggingLevel::Error)).await.unwrap();
    }
    seen.push(call("told").await);
    seen
}

#[test]
fn a_client_sees_the_same_on_both_transports() {
    Runtime::new().unwrap().block_on(async {
        let (theirs, ours) = (on_rmcp().await, on_ours().await);
        for (name, version, words) in [
            ("ann", ProtocolVersion::V_2026_07_28, r#"{"a":1}"#),
            ("ann", ProtocolVersion::V_2025_06_18, "ann, Error"),
            ("ann", ProtocolVersion::V_2025_11_25, "2025-06-18"),
            ("stranger", ProtocolVersion::V_2025_06_18, "not for strangers"),
        ] {
            let seen = visit(&ours, name, version.clone()).await;
            assert_eq!(seen, visit(&theirs, name, version).await);
            assert!(json!(seen).to_string().contains(words), "{seen:?}");
        }
    });
}

#[test]
fn a_tool_can_cause_a_403_or_a_429() {
    let runtime = Runtime::new().unwrap();
    let config = mcp_sansio_rmcp::config(&Subject::default());
    let config = config.authorization(Authorization::new("http://localhost/mcp")).build().unwrap();
    let server = Server::builder(config, Bridge::new(|| Ok(Subject::default())));
    let server = server.verify_tokens(async |_| Ok(Principal::new("ann"))).build().unwrap();
    let listener = Listener::localhost(0).unwrap();
    let mut stream = std::net::TcpStream::connect(listener.address()).unwrap();
    runtime.spawn(async move { mcp_sansio_tokio::serve(&server, listener).await });

    let mut send = |tool: &str| {
        exchange(&mut stream, &call(tool, json!({})).header("Authorization", "Bearer t"))
    };
    let (scope, rate) = (send("scope"), send("rate"));
    assert_eq!((scope.status(), rate.status()), (403, 429));
    assert!(scope.header("www-authenticate").unwrap().contains("scope=\"write\""));
    assert_eq!(rate.header("retry-after"), Some("3"));
}
