//! The blocks of a tool's result and of a prompt.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_sansio::front::text_block;
use mcp_sansio::{Json, json};

/// One block of a tool's result, or of a prompt. Collect blocks into a [`Json`] to make a tool's result.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// let result = Json::from_iter([Content::text("Done."), Content::image(b"GIF89a", "image/gif")]);
/// assert!(result.to_string().contains(r#""data":"R0lGODlh""#));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content(Json);

impl Content {
    /// Text.
    pub fn text(text: &str) -> Self {
        Self(text_block(text))
    }

    /// An image, from the bytes of its file.
    pub fn image(bytes: &[u8], media_type: &str) -> Self {
        Self::media("image", bytes, media_type)
    }

    /// Sound, from the bytes of its file.
    pub fn audio(bytes: &[u8], media_type: &str) -> Self {
        Self::media("audio", bytes, media_type)
    }

    /// The text of a resource, so that the client need not read it.
    pub fn embedded_text(uri: &str, media_type: &str, text: &str) -> Self {
        Self::embedded(uri, media_type, "text", text)
    }

    /// The bytes of a resource, so that the client need not read them.
    pub fn embedded_bytes(uri: &str, media_type: &str, bytes: &[u8]) -> Self {
        Self::embedded(uri, media_type, "blob", &STANDARD.encode(bytes))
    }

    /// A link to a resource. A client whose revision has none gets the URI as text.
    pub fn resource_link(uri: &str, name: &str) -> Self {
        Self(json!({ "type": "resource_link", "uri": uri, "name": name }).into())
    }

    /// The block itself, which is not a whole result.
    pub fn as_json(&self) -> &Json {
        &self.0
    }

    fn media(kind: &str, bytes: &[u8], media_type: &str) -> Self {
        Self(json!({ "type": kind, "data": STANDARD.encode(bytes), "mimeType": media_type }).into())
    }

    fn embedded(uri: &str, media_type: &str, key: &str, body: &str) -> Self {
        let resource = json!({ "uri": uri, "mimeType": media_type, key: body });
        Self(Json::from(json!({ "type": "resource" })).with("resource", resource))
    }
}

impl FromIterator<Content> for Json {
    fn from_iter<I: IntoIterator<Item = Content>>(blocks: I) -> Self {
        let blocks = Vec::from_iter(blocks.into_iter().map(|block| block.0));
        Self::empty_object().with("content", Self::array(&blocks))
    }
}
