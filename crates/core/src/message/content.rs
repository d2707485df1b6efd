//! What a tool gives back.

use alloc::string::ToString;
use alloc::vec::Vec;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::json::{Json, Object, Raw, around_string, join};

const BEFORE_TEXT: &[u8] = br#"{"content":[{"type":"text","text":"#;

/// The result of a tool that gives one piece of text.
///
/// ```
/// let result = mcp_sansio::text_result("Hi");
/// assert_eq!(result.to_string(), r#"{"content":[{"type":"text","text":"Hi"}]}"#);
/// ```
pub fn text_result(text: &str) -> Json {
    Json::assembled(around_string(BEFORE_TEXT, text, b"}]}"))
}

/// The result of a tool that gives `structuredContent`, with the same JSON as text for clients that
/// read only that.
pub fn structured_result(value: &Json) -> Json {
    let rest = [br#"}],"structuredContent":"#, value.as_bytes(), b"}"].concat();
    Json::assembled(around_string(BEFORE_TEXT, &value.to_string(), &rest))
}

/// Whether `result` is what [`text_result`] makes, and so has no member but `content`.
pub(super) fn is_text_result(result: Raw<'_>) -> bool {
    result.after_string_at(BEFORE_TEXT).is_some_and(|rest| rest == b"}]}")
}

pub(super) fn error_result(text: &str) -> Json {
    Json::assembled(around_string(BEFORE_TEXT, text, br#"}],"isError":true}"#))
}

/// One block of a tool's result, or of a prompt. Collect blocks into a [`Json`] to make a tool's result.
///
/// ```
/// use mcp_sansio::{Content, Json};
///
/// let result = Json::from_iter([Content::text("Done."), Content::image(b"GIF89a", "image/gif")]);
/// assert!(result.to_string().contains(r#"{"type":"image","data":"R0lGODlh","mimeType":"image/gif"}"#));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content(pub(super) Json);

impl Content {
    /// Text.
    pub fn text(text: &str) -> Self {
        Self(Json::assembled(around_string(br#"{"type":"text","text":"#, text, b"}")))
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
        let block = Object::new().plain("type", "resource_link").plain("uri", uri);
        Self(block.plain("name", name).finish())
    }

    /// The block itself, which is not a whole result.
    pub fn as_json(&self) -> &Json {
        &self.0
    }

    fn media(kind: &str, bytes: &[u8], media_type: &str) -> Self {
        let block = Object::new().plain("type", kind).plain("data", STANDARD.encode(bytes));
        Self(block.plain("mimeType", media_type).finish())
    }

    fn embedded(uri: &str, media_type: &str, key: &'static str, body: &str) -> Self {
        let contents = Object::new().plain("uri", uri).plain("mimeType", media_type);
        let contents = contents.plain(key, body).finish();
        Self(Object::new().plain("type", "resource").raw("resource", contents.raw()).finish())
    }
}

impl FromIterator<Content> for Json {
    fn from_iter<I: IntoIterator<Item = Content>>(blocks: I) -> Self {
        let blocks: Vec<Content> = blocks.into_iter().collect();
        let texts: Vec<&[u8]> = blocks.iter().map(|block| block.0.as_bytes()).collect();
        join(&[br#"{"content":["#, &texts.join(&b','), b"]}"])
    }
}
