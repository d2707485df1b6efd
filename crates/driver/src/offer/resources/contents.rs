//! What a read gives.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_sansio::Json;
use serde::ser::{Serialize, SerializeMap, Serializer};

/// The text or the bytes of a resource, for a function that has more to say about them.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// let picture = Contents::bytes(b"GIF89a").media_type("image/gif");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Contents {
    /// The key of `body`, which is `text` or `blob`.
    form: &'static str,
    body: String,
    uri: Option<String>,
    media_type: Option<String>,
    meta: Option<Json>,
}

impl Contents {
    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { form: "text", body: text.into(), uri: None, media_type: None, meta: None }
    }

    /// Bytes, which go in Base64.
    pub fn bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self { form: "blob", ..Self::text(STANDARD.encode(bytes)) }
    }

    /// Text if `bytes` are UTF-8 with no NUL, and otherwise bytes. For a file of any kind.
    pub fn text_or_bytes(bytes: impl AsRef<[u8]>) -> Self {
        let text = str::from_utf8(bytes.as_ref()).ok().filter(|text| !text.contains('\0'));
        text.map_or_else(|| Self::bytes(&bytes), Self::text)
    }

    /// Sets the media type. The default is that of the resource's definition.
    pub fn media_type(self, media_type: &str) -> Self {
        Self { media_type: Some(media_type.into()), ..self }
    }

    /// Names another resource than the one that was read, such as a file in a folder. It is left
    /// out for a caller who does not see that one.
    pub fn uri(self, uri: &str) -> Self {
        Self { uri: Some(uri.into()), ..self }
    }

    /// Sets `_meta`.
    pub fn meta(self, meta: impl Into<Json>) -> Self {
        Self { meta: Some(meta.into()), ..self }
    }

    pub(super) fn own_uri(&self) -> Option<&str> {
        self.uri.as_deref()
    }

    /// The result of a read of `uri`, whose definition has `media_type`.
    pub(super) fn result(all: &[Self], uri: &str, media_type: Option<&str>) -> Json {
        let all = Vec::from_iter(all.iter().map(|contents| Written { contents, uri, media_type }));
        let result = std::collections::BTreeMap::from([("contents", all)]);
        Json::encode(&result).expect("strings and JSON serialise")
    }
}

/// Contents, with what they leave to the request and the definition.
struct Written<'a> {
    contents: &'a Contents,
    uri: &'a str,
    media_type: Option<&'a str>,
}

impl Serialize for Written<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Contents { form, body, uri, media_type, meta } = self.contents;
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("uri", uri.as_deref().unwrap_or(self.uri))?;
        if let Some(media_type) = media_type.as_deref().or(self.media_type) {
            object.serialize_entry("mimeType", media_type)?;
        }
        object.serialize_entry(form, body)?;
        if let Some(meta) = meta {
            object.serialize_entry("_meta", meta)?;
        }
        object.end()
    }
}

/// What a resource's function can return.
#[diagnostic::on_unimplemented(
    message = "a resource cannot return `{Self}`",
    note = "it returns a string, bytes, `Contents`, `Vec<Contents>`, or an `Option` of one of those"
)]
pub trait ResourceOutput {
    /// The contents, or `None` if there is no such resource.
    fn into_contents(self) -> Option<Vec<Contents>>;
}

impl ResourceOutput for Vec<Contents> {
    fn into_contents(self) -> Option<Vec<Contents>> {
        Some(self)
    }
}

impl ResourceOutput for Contents {
    fn into_contents(self) -> Option<Vec<Contents>> {
        Some(vec![self])
    }
}

impl ResourceOutput for String {
    fn into_contents(self) -> Option<Vec<Contents>> {
        Contents::text(self).into_contents()
    }
}

impl ResourceOutput for &str {
    fn into_contents(self) -> Option<Vec<Contents>> {
        Contents::text(self).into_contents()
    }
}

impl ResourceOutput for Vec<u8> {
    fn into_contents(self) -> Option<Vec<Contents>> {
        Contents::bytes(self).into_contents()
    }
}

impl ResourceOutput for &[u8] {
    fn into_contents(self) -> Option<Vec<Contents>> {
        Contents::bytes(self).into_contents()
    }
}

impl<T: ResourceOutput> ResourceOutput for Option<T> {
    fn into_contents(self) -> Option<Vec<Contents>> {
        self?.into_contents()
    }
}
