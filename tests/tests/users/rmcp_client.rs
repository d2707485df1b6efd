//! The official Rust client, in both eras and both handshake modes, on each adapter.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientConfig, ClientRequest, ElicitRequestParams,
    ElicitResult, ElicitationAction, ProgressNotificationParam, ProtocolVersion,
    ServerNotification, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RequestContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::{ClientHandler, ClientLifecycleMode, ClientServiceExt, ErrorData, RoleClient};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{PATIENCE, Program, RUNTIMES, until, until_counting};

type Client = RunningService<RoleClient, User>;
type Setting = (ProtocolVersion, &'static str);

const MODERN: Setting = (ProtocolVersion::V_2026_07_28, "stateless");
const MODERN_BESIDE_SESSIONS: Setting = (ProtocolVersion::V_2026_07_28, "sessions");
const SESSIONLESS: Setting = (ProtocolVersion::V_2025_11_25, "stateless");
const WITH_A_SESSION: Setting = (ProtocolVersion::V_2025_11_25, "sessions");
const ALL: [Setting; 6] = [
    MODERN,
    MODERN_BESIDE_SESSIONS,
    SESSIONLESS,
    WITH_A_SESSION,
    (ProtocolVersion::V_2025_06_18, "stateless"),
    (ProtocolVersion::V_2025_06_18, "sessions"),
];

#[test]
fn it_lists_tools_and_calls_one_with_a_region_that_is_not_ascii() {
    in_each(&ALL, async |client, _| {
        let tools = client.list_all_tools().await.unwrap();
        assert!(tools.iter().any(|tool| tool.name == "echo"));
        let arguments = json!({ "text": "é\n", "region": "Zürich 東京" });
        assert_eq!(call(client, "echo", arguments).await, "é\n");
    });
}

#[test]
fn it_sees_progress() {
    in_each(&ALL, async |client, _| {
        assert_eq!(call(client, "count", json!({ "to": 3, "delay_ms": 10 })).await, "done");
        let seen = &client.service().progress;
        until("three steps", || seen.lock().unwrap().len() >= 3);
        // The client handles each notification in a task of its own.
        seen.lock().unwrap().sort_by(f64::total_cmp);
        assert_eq!(*seen.lock().unwrap(), [1.0, 2.0, 3.0]);
    });
}

#[test]
fn it_completes_confirm() {
    in_each(&ALL, async |client, _| {
        for (action, outcome) in [("deploy", "confirmed: deploy"), ("wipe", "declined: wipe")] {
            assert_eq!(call(client, "confirm", json!({ "action": action })).await, outcome);
        }
    });
}

#[test]
fn it_cancels_a_call() {
    in_each(&[MODERN, MODERN_BESIDE_SESSIONS, WITH_A_SESSION], async |client, server| {
        let params = params("count", json!({ "to": 10_000, "delay_ms": 50 }));
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let sent = client.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        until_counting(server, 1);
        sent.unwrap().cancel(None).await.unwrap();
        until_counting(server, 0);
        // The client may try to resume the stream, once its `retry` has passed.
        tokio::time::sleep(std::time::Duration::from_millis(1300)).await;
        assert!(!server.log().contains("refused"), "{}", server.log());
    });
}

#[test]
fn it_hears_a_change_on_a_subscription() {
    in_each(&[MODERN, MODERN_BESIDE_SESSIONS], async |client, _| {
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        let mut subscription = client.listen(filter).await.unwrap();
        call(client, "announce", json!({})).await;
        let heard = subscription.next().await.unwrap();
        assert!(matches!(heard, Some(ServerNotification::ToolListChangedNotification(_))));
    });
}

#[test]
fn it_hears_a_change_on_get() {
    in_each(&[WITH_A_SESSION], async |client, _| {
        call(client, "announce", json!({})).await;
        until("the change", || client.service().tool_changes.load(Ordering::Relaxed) == 1);
    });
}

/// `check` runs on this thread and the client on others, so `check` may block.
fn in_each(settings: &[Setting], check: impl AsyncFn(&Client, &Program)) {
    let threads = Runtime::new().unwrap();
    for runtime in RUNTIMES {
        for (revision, handshake) in settings {
            println!("{revision} on {runtime} with --handshake {handshake}");
            let server = Program::fixture(&["--runtime", runtime, "--handshake", handshake]);
            let run = async { check(&connect(&server.url, revision).await, &server).await };
            threads.block_on(async { tokio::time::timeout(PATIENCE, run).await }).unwrap();
        }
    }
}

async fn connect(url: &str, revision: &ProtocolVersion) -> Client {
    let lifecycle = match *revision == ProtocolVersion::V_2026_07_28 {
        true => ClientLifecycleMode::Discover { preferred_versions: vec![revision.clone()] },
        false => ClientLifecycleMode::Initialize,
    };
    let mut user = User::default();
    user.config.protocol_version = revision.clone();
    user.config.capabilities.elicitation = Some(Default::default());
    let transport = StreamableHttpClientTransport::from_uri(url);
    let client = user.serve_with_lifecycle(transport, lifecycle).await.unwrap();
    assert_eq!(client.peer_info().unwrap().protocol_version, *revision);
    client
}

fn params(name: &str, arguments: Value) -> CallToolRequestParams {
    serde_json::from_value(json!({ "name": name, "arguments": arguments })).unwrap()
}

async fn call(client: &Client, name: &str, arguments: Value) -> String {
    let result = client.call_tool(params(name, arguments)).await.unwrap();
    result.content[0].as_text().unwrap().text.clone()
}

/// Agrees to everything but "wipe", and notes what it hears.
#[derive(Default)]
struct User {
    config: ClientConfig,
    progress: Mutex<Vec<f64>>,
    tool_changes: AtomicUsize,
}

impl ClientHandler for User {
    fn get_info(&self) -> ClientConfig {
        self.config.clone()
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let ok = !json!(question)["message"].as_str().unwrap().contains("wipe");
        Ok(ElicitResult::new(ElicitationAction::Accept).with_content(json!({ "ok": ok })))
    }

    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.progress.lock().unwrap().push(report.progress);
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tool_changes.fetch_add(1, Ordering::Relaxed);
    }
}
