//! What a tool gives back.

use alloc::string::ToString;

use crate::json::{Json, Raw, around_string};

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

/// A block of text, for a result's `content` or for a prompt.
pub fn text_block(text: &str) -> Json {
    Json::assembled(around_string(br#"{"type":"text","text":"#, text, b"}"))
}
