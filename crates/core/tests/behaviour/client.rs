//! Requests to send, and short ways to state what came back.

use crate::prelude::*;

pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const NOVEMBER: &str = "2025-11-25";
pub(crate) const JUNE: &str = "2025-06-18";
pub(crate) const MARCH: &str = "2025-03-26";

pub(crate) const VERSION_HEADER: &str = "MCP-Protocol-Version";
pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

/// An HTTP status, and the JSON-RPC error code or 0.
pub(crate) type Verdict = (u16, i64);

pub(crate) const OK: Verdict = (200, 0);
pub(crate) const ACCEPTED: Verdict = (202, 0);
pub(crate) const INVALID: Verdict = refused(400);
pub(crate) const BAD_PARAMS: Verdict = (200, -32602);
pub(crate) const INTERNAL: Verdict = (200, -32603);
pub(crate) const MISMATCH: Verdict = (400, -32020);
pub(crate) const UNSUPPORTED: Verdict = (400, -32022);

pub(crate) const fn refused(status: u16) -> Verdict {
    (status, -32600)
}

/// A modern call of the tool `t`, with id 1, from a client that wants progress and can fill in forms.
pub(crate) fn call() -> HttpRequest {
    call_with(json!({}))
}

/// The same, with more params or other ones.
pub(crate) fn call_with(more: Value) -> HttpRequest {
    let meta = json!({ "progressToken": "p", CAPABILITIES: { "elicitation": {} } });
    let mut params = json!({ "name": "t", "_meta": meta });
    params.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    HttpRequest::modern(1, "tools/call", params)
}

pub(crate) fn modern(method: &str) -> HttpRequest {
    HttpRequest::modern(1, method, json!({}))
}

pub(crate) fn subscribe(filter: Value) -> HttpRequest {
    HttpRequest::modern("s", "subscriptions/listen", json!({ "notifications": filter }))
}

pub(crate) fn subscribe_to_tools() -> HttpRequest {
    subscribe(json!({ "toolsListChanged": true }))
}

pub(crate) fn initialize(revision: &str) -> HttpRequest {
    HttpRequest::initialize(revision, json!({ "elicitation": {}, "roots": {} }))
}

/// A JSON-RPC message. With a null `id` it is a notification.
pub(crate) fn message(id: impl Into<Value>, method: &str, params: Value) -> Value {
    let mut message =
        json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params });
    message.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    message
}

pub(crate) fn post(body: Value) -> HttpRequest {
    HttpRequest::post(body.to_string())
}

pub(crate) fn bearer(request: HttpRequest, token: &str) -> HttpRequest {
    request.header("Authorization", &format!("Bearer {token}"))
}

/// A handshake-era client.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) revision: &'static str,
    pub(crate) session: Option<String>,
    pub(crate) token: Option<&'static str>,
}

impl Client {
    pub(crate) fn new(revision: &'static str) -> Self {
        Self { revision, session: None, token: None }
    }

    pub(crate) fn with_token(&self, token: &'static str) -> Self {
        Self { token: Some(token), ..self.clone() }
    }

    /// Shakes hands, and keeps the session id if one comes.
    #[track_caller]
    pub(crate) fn join(self, server: &mut Server) -> Self {
        let response = server.expect(self.sign(initialize(self.revision)), OK);
        Self { session: response.header("mcp-session-id").map(String::from), ..self }
    }

    pub(crate) fn id(&self) -> SessionId {
        SessionId::parse(self.session.as_ref().unwrap()).unwrap()
    }

    pub(crate) fn sign(&self, request: HttpRequest) -> HttpRequest {
        let request = request.header(VERSION_HEADER, self.revision);
        let request = self.session.iter().fold(request, |request, id| request.session(id));
        self.token.into_iter().fold(request, bearer)
    }

    pub(crate) fn request(&self, method: &str, params: Value) -> HttpRequest {
        self.sign(post(message(1, method, params)))
    }

    pub(crate) fn notification(&self, method: &str, params: Value) -> HttpRequest {
        self.sign(post(message((), method, params)))
    }

    pub(crate) fn ping(&self) -> HttpRequest {
        self.request("ping", json!({}))
    }

    pub(crate) fn call(&self) -> HttpRequest {
        self.call_as(1)
    }

    pub(crate) fn call_as(&self, id: impl Into<Value>) -> HttpRequest {
        let params = json!({ "name": "t", "_meta": { "progressToken": "p" } });
        self.sign(post(message(id, "tools/call", params)))
    }

    pub(crate) fn cancel(&self, id: impl Into<Value>) -> HttpRequest {
        self.notification("notifications/cancelled", json!({ "requestId": id.into() }))
    }

    pub(crate) fn answer(&self, question: &Value, result: Value) -> HttpRequest {
        self.sign(HttpRequest::answer(&question["id"], result))
    }

    pub(crate) fn listen(&self) -> HttpRequest {
        self.sign(HttpRequest::new("GET", "/mcp").header("Accept", "text/event-stream"))
    }

    pub(crate) fn resume(&self, last_event: &str) -> HttpRequest {
        self.listen().header("Last-Event-ID", last_event)
    }

    pub(crate) fn delete(&self) -> HttpRequest {
        self.sign(HttpRequest::new("DELETE", "/mcp"))
    }
}

/// A server, and a client that has shaken hands with it.
pub(crate) fn joined(config: ConfigBuilder, revision: &'static str) -> (Server, Client) {
    let mut server = Server::new(config);
    let client = Client::new(revision).join(&mut server);
    (server, client)
}

pub(crate) trait Reply {
    fn verdict(&self) -> Verdict;
    /// The last JSON-RPC message.
    fn last(&self) -> Value;
    /// The ids of the events so far.
    fn ids(&self) -> Vec<String>;
    /// A stream as `priming, progress 1, comment, result, end`, and anything else as `200 result`.
    fn story(&self) -> String;
    /// Checks that the error's message has `words` in it.
    fn says(&self, words: &str);
}

impl Reply for HttpResponse {
    fn verdict(&self) -> Verdict {
        let code = self.messages().pop().and_then(|last| last["error"]["code"].as_i64());
        (self.status(), code.unwrap_or(0))
    }

    #[track_caller]
    fn last(&self) -> Value {
        self.messages().pop().expect("no message has come")
    }

    fn ids(&self) -> Vec<String> {
        let id = |frame| match frame {
            SseFrame::Priming { id, .. } => Some(id),
            SseFrame::Message { id, .. } => id,
            _ => None,
        };
        self.frames().into_iter().filter_map(id).collect()
    }

    fn story(&self) -> String {
        if !self.is_stream() {
            let messages: Vec<_> = self.messages().iter().map(summary).collect();
            return format!("{} {}", self.status(), messages.join(", ")).trim_end().into();
        }
        let frames = self.frames().into_iter().map(|frame| match frame {
            SseFrame::Message { json, .. } => summary(&json),
            SseFrame::Priming { .. } => "priming".into(),
            _ => "comment".into(),
        });
        frames.chain(self.is_complete().then(|| "end".into())).collect::<Vec<_>>().join(", ")
    }

    #[track_caller]
    fn says(&self, words: &str) {
        let last = self.last();
        assert!(last["error"]["message"].as_str().is_some_and(|it| it.contains(words)), "{last}");
    }
}

pub(crate) fn summary(message: &Value) -> String {
    assert_eq!(message["jsonrpc"], "2.0");
    let params = &message["params"];
    match message["method"].as_str().map(|method| method.trim_start_matches("notifications/")) {
        Some("progress") => format!("progress {}", params["progress"]),
        Some("message") => format!("log {}", params["level"].as_str().unwrap()),
        Some("resources/updated") => format!("updated {}", params["uri"].as_str().unwrap()),
        Some("subscriptions/acknowledged") => "ack".into(),
        Some(method) => method.trim_end_matches("/list_changed").into(),
        None if message.get("result").is_some() => "result".into(),
        None => format!("error {}", message["error"]["code"]),
    }
}
