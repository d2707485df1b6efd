//! A server that reports what its handlers do, and requests for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http_body::Body;
use http_body_util::{BodyExt, Full};
use mcp_sansio_testkit::wire::HttpRequest;
use mcp_sansio_tower::serde_json::{self, Value};
use mcp_sansio_tower::{
    Call, Config, ConfigBuilder, Handler, Server, extension, json, text_result,
};

#[derive(Clone)]
pub(crate) struct Tenant(pub(crate) &'static str);

#[derive(Default)]
pub(crate) struct Probe {
    alive: AtomicUsize,
    sent: AtomicUsize,
    pub(crate) release: tokio::sync::Notify,
}

impl Probe {
    /// Handlers that have started and have not been dropped.
    pub(crate) fn alive(&self) -> usize {
        self.alive.load(Ordering::SeqCst)
    }

    /// Progress reports that the transport has taken.
    pub(crate) fn sent(&self) -> usize {
        self.sent.load(Ordering::SeqCst)
    }
}

struct Alive(Arc<Probe>);

impl Drop for Alive {
    fn drop(&mut self) {
        self.0.alive.fetch_sub(1, Ordering::SeqCst);
    }
}

pub(crate) fn config() -> ConfigBuilder {
    Config::builder("test", "1")
}

pub(crate) fn server(config: ConfigBuilder) -> (Server, Arc<Probe>) {
    let probe = Arc::<Probe>::default();
    (Server::new(config.build().unwrap(), handler(probe.clone())).unwrap(), probe)
}

/// Sends `reports` progress reports of 1 KB, waits to be released if it is to `hold`, and says
/// who called.
pub(crate) fn handler(probe: Arc<Probe>) -> impl Handler {
    move |call: Call| {
        probe.alive.fetch_add(1, Ordering::SeqCst);
        let alive = Alive(probe.clone());
        async move {
            let arguments: Value = call.arguments()?;
            for done in 1..=arguments["reports"].as_u64().unwrap_or(0) {
                call.progress(done as f64, None, Some(&"x".repeat(1000))).await?;
                alive.0.sent.fetch_add(1, Ordering::SeqCst);
            }
            if arguments["hold"] == true {
                alive.0.release.notified().await;
            }
            let tenant = extension::<Tenant>(&call).map_or("nobody", |tenant| tenant.0);
            let address = call.peer().address().map(|address| address.ip());
            Ok(text_result(&format!("{tenant} at {address:?}")))
        }
    }
}

pub(crate) fn call(arguments: Value) -> HttpRequest {
    let params = json!({ "name": "work", "arguments": arguments, "_meta": { "progressToken": 1 } });
    HttpRequest::modern(1, "tools/call", params)
}

pub(crate) fn listen() -> HttpRequest {
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    HttpRequest::modern(1, "subscriptions/listen", filter)
}

/// The same request in the types of the `http` crate.
pub(crate) fn typed(request: HttpRequest) -> http::Request<Full<Bytes>> {
    let head = String::from_utf8(request.head_bytes()).unwrap();
    let mut lines = head.trim_end().lines();
    let mut start = lines.next().unwrap().split(' ');
    let typed = http::Request::builder().method(start.next().unwrap()).uri(start.next().unwrap());
    let fields = lines.map(|line| line.split_once(": ").unwrap());
    let typed = fields.fold(typed, |typed, (name, value)| typed.header(name, value));
    typed.body(Full::new(Bytes::copy_from_slice(request.body()))).unwrap()
}

/// The next data frame, as text.
pub(crate) async fn next_text<B>(body: &mut B) -> String
where
    B: Body<Data = Bytes, Error: std::fmt::Debug> + Unpin,
{
    let data = body.frame().await.unwrap().unwrap().into_data().unwrap();
    String::from_utf8(data.into()).unwrap()
}

/// The rest of a body: its one JSON object, or the message of each event.
pub(crate) async fn messages(body: impl Body<Error: std::fmt::Debug>) -> Vec<Value> {
    let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    let lines = text.lines().map(|line| line.strip_prefix("data: ").unwrap_or(line));
    lines.filter(|it| it.starts_with('{')).map(|it| serde_json::from_str(it).unwrap()).collect()
}

pub(crate) async fn result_text(body: impl Body<Error: std::fmt::Debug>) -> Value {
    messages(body).await.last().unwrap()["result"]["content"][0]["text"].clone()
}

pub(crate) async fn eventually(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.expect("it never came to hold");
}
