//! Content blocks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_sansio_tokio::json;
use mcp_sansio_tokio::serde_json::Value;

pub(crate) fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// One red pixel, in Base64.
pub(crate) fn png() -> String {
    STANDARD.encode(include_bytes!("pixel.png"))
}

pub(crate) fn image() -> Value {
    json!({ "type": "image", "mimeType": "image/png", "data": png() })
}

pub(crate) fn audio() -> Value {
    json!({ "type": "audio", "mimeType": "audio/wav", "data": STANDARD.encode(include_bytes!("silence.wav")) })
}

pub(crate) fn resource(uri: &str, mime_type: &str, text: &str) -> Value {
    json!({ "type": "resource", "resource": { "uri": uri, "mimeType": mime_type, "text": text } })
}
