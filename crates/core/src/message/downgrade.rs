//! Rewrites what a handshake-era client would reject, or could not use. Each function gives `None`
//! for no change.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::text_block;
use crate::json::{Json, Object, Raw, join, without_boolean_properties};
use crate::revision::Revision;
use crate::rpc::Method;

pub(super) fn result(
    method: Method,
    result: Raw<'_>,
    has_structured_content: bool,
    revision: Revision,
) -> Option<Json> {
    match method {
        Method::CallTool => {
            let plain = has_structured_content.then(|| structured_content(result)).flatten();
            let result = plain.as_ref().map_or(result, Json::raw);
            each(result, "content", revision, &|block| content(block, revision)).or(plain)
        }
        Method::GetPrompt => each(result, "messages", revision, &|message| {
            Some(replace(message, "content", content(message.get("content")?, revision)?.raw()))
        }),
        Method::ListTools => rewrite_items(result, "tools", &|tool| {
            let is_object =
                |schema: Raw<'_>| schema.get("type").is_some_and(|it| it.is_text("object"));
            let plain = tool
                .get("outputSchema")
                .filter(|it| !is_object(*it))
                .map(|_| Object::copy(tool, &["outputSchema"]).finish());
            without_boolean_properties(plain.as_ref().map_or(tool, Json::raw)).or(plain)
        }),
        _ => None,
    }
}

/// The result of `initialize` for a client without a session, which no change could reach.
pub(crate) fn without_changes(result: Raw<'_>) -> Option<Json> {
    Some(replace(result, "capabilities", without_promises(result.get("capabilities")?).raw()))
}

/// Capabilities that promise no change to a list or a resource.
pub(crate) fn without_promises(capabilities: Raw<'_>) -> Json {
    let mut capabilities = capabilities.to_json();
    for name in ["tools", "prompts", "resources"] {
        if let Some(group) = capabilities.raw().get(name).filter(|it| it.is_object()) {
            let rest = Object::copy(group, &["listChanged", "subscribe"]).finish();
            capabilities = replace(capabilities.raw(), name, rest.raw());
        }
    }
    capabilities
}

/// In these revisions `structuredContent` is an object. Any other value is dropped, and becomes the
/// result's text if that has no content.
fn structured_content(result: Raw<'_>) -> Option<Json> {
    let value = result.get("structuredContent").filter(|value| !value.is_object())?;
    if result.get("content").is_some_and(|content| content.items().next().is_some()) {
        return Some(Object::copy(result, &["structuredContent"]).finish());
    }
    let text = text_block(&String::from_utf8_lossy(value.as_bytes()));
    let rest = Object::copy(result, &["structuredContent", "content"]);
    Some(rest.raw("content", join(&[b"[", text.as_bytes(), b"]"]).raw()).finish())
}

/// A block of a type that the revision lacks becomes text that says what it was.
fn content(block: Raw<'_>, revision: Revision) -> Option<Json> {
    let string = |key: &str| block.get(key)?.parse::<String>().ok();
    let kind = string("type").filter(|kind| !revision.has_content_type(kind))?;
    let instead = || format!("[{kind} content, which protocol version {revision} cannot carry]");
    Some(text_block(&string("uri").unwrap_or_else(instead)))
}

/// Rewrites a list that holds content blocks, unless the revision has every type of block.
fn each(
    object: Raw<'_>,
    key: &'static str,
    revision: Revision,
    rewrite: &dyn Fn(Raw<'_>) -> Option<Json>,
) -> Option<Json> {
    (!revision.has_content_type("resource_link")).then(|| rewrite_items(object, key, rewrite))?
}

fn rewrite_items(
    object: Raw<'_>,
    key: &'static str,
    rewrite: &dyn Fn(Raw<'_>) -> Option<Json>,
) -> Option<Json> {
    let items: Vec<_> = object.get(key)?.items().map(|it| (it, rewrite(it))).collect();
    items.iter().find(|(_, new)| new.is_some())?;
    let texts: Vec<&[u8]> = items
        .iter()
        .map(|(old, new)| new.as_ref().map_or(old.as_bytes(), Json::as_bytes))
        .collect();
    Some(replace(object, key, join(&[b"[", &texts.join(&b','), b"]"]).raw()))
}

fn replace(object: Raw<'_>, key: &'static str, value: Raw<'_>) -> Json {
    Object::copy(object, &[key]).raw(key, value).finish()
}
