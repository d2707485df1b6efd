//! The requests that one client writes.

use serde_json::{Value, json};

use super::mirror;
use crate::wire::HttpRequest;

pub(super) const MODERN: &str = "2026-07-28";

#[derive(Clone, Debug)]
pub(super) struct Client {
    pub(super) number: u8,
    pub(super) revision: String,
    pub(super) token: Option<String>,
    pub(super) session: Option<String>,
}

impl Client {
    pub(super) fn new(number: u8) -> Self {
        Self { number, revision: MODERN.into(), token: None, session: None }
    }

    pub(super) fn is_modern(&self) -> bool {
        self.revision == MODERN
    }

    /// Adds the headers that say who is asking.
    pub(super) fn sign(&self, request: HttpRequest) -> HttpRequest {
        let bearer = self.token.as_ref().map(|token| format!("Bearer {token}"));
        let request = bearer.iter().fold(request, |it, bearer| it.header("Authorization", bearer));
        let request = self.session.iter().fold(request, |it, session| it.session(session));
        request.header("MCP-Protocol-Version", &self.revision)
    }

    pub(super) fn initialize(&self) -> HttpRequest {
        HttpRequest::initialize(&self.revision, capabilities())
    }

    /// With a null `id` it is a notification.
    pub(super) fn message(&self, id: Value, method: &str, params: &Value) -> HttpRequest {
        let mut params = params.clone();
        let can_extend = |it: &Value| it.is_object() || it.is_null();
        if id.is_null() || !can_extend(&params) || !can_extend(&params["_meta"]) {
            return HttpRequest::handshake(id, method, params);
        }
        let mut offer = |key: &str, value: Value| {
            if params["_meta"][key].is_null() {
                params["_meta"][key] = value;
            }
        };
        offer("progressToken", id.clone());
        if !self.is_modern() {
            return HttpRequest::handshake(id, method, params);
        }
        offer("io.modelcontextprotocol/clientCapabilities", capabilities());
        offer("io.modelcontextprotocol/logLevel", json!("debug"));
        mirror::with_name(HttpRequest::modern(id, method, params.clone()), &params)
    }

    pub(super) fn batch(&self, calls: &[(String, Value)]) -> HttpRequest {
        let requests = calls.iter().enumerate();
        let bodies = requests.map(|(id, (method, params))| self.message(id.into(), method, params));
        let bodies: Vec<_> = bodies.map(|request| request.body().to_vec()).collect();
        HttpRequest::post([b"[", &bodies.join(&b',')[..], b"]"].concat())
    }

    pub(super) fn listen(&self, uris: &[String]) -> HttpRequest {
        if !self.is_modern() {
            return get();
        }
        let filter = json!({
            "toolsListChanged": true,
            "promptsListChanged": true,
            "resourcesListChanged": true,
            "resourceSubscriptions": uris,
        });
        self.message(json!(0), "subscriptions/listen", &json!({ "notifications": filter }))
    }
}

pub(super) fn get() -> HttpRequest {
    HttpRequest::new("GET", "/mcp").header("Accept", "text/event-stream")
}

/// Has the client declare in `params` that it takes tasks.
pub(super) fn with_tasks(mut params: Value) -> Value {
    if params.is_object() && params.get("_meta").is_none_or(Value::is_object) {
        let mut declared = capabilities();
        declared["extensions"] = json!({ "io.modelcontextprotocol/tasks": {} });
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = declared;
    }
    params
}

fn capabilities() -> Value {
    json!({ "elicitation": {}, "sampling": {}, "roots": {} })
}
