//! The headers in which a 2026-07-28 client repeats parts of a call.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::wire::HttpRequest;

/// Adds an `Mcp-Param-*` for each `x-mcp-header` of `schema` whose argument is there.
pub(super) fn with_params(request: HttpRequest, schema: &Value, value: &Value) -> HttpRequest {
    let request = match (schema["x-mcp-header"].as_str(), value) {
        (None, _) | (_, Value::Null) => request,
        (Some(name), Value::String(text)) => {
            request.header(&format!("Mcp-Param-{name}"), &encode(text))
        }
        (Some(name), other) => {
            request.header(&format!("Mcp-Param-{name}"), &encode(&other.to_string()))
        }
    };
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.fold(request, |request, (name, schema)| with_params(request, schema, &value[name]))
}

/// `HttpRequest::modern` writes the name as it is.
pub(super) fn with_name(request: HttpRequest, params: &Value) -> HttpRequest {
    match ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str()) {
        Some(name) => request.header("Mcp-Name", &encode(name)),
        None => request,
    }
}

fn encode(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !text.starts_with("=?base64?");
    if is_plain { text.into() } else { format!("=?base64?{}?=", STANDARD.encode(text)) }
}
