//! The spellings of a URI, and values that could leave a folder.

use std::path::{Component, Path};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// A longer URI names no resource, which bounds the cost of a match.
pub(super) const MOST_BYTES: usize = 8 * 1024;

/// What RFC 6570 escapes in the value of `{name}`.
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What cannot stand for itself in a path (RFC 3986, section 3.3).
#[rustfmt::skip]
const PATH: &AsciiSet = &SEGMENT
    .remove(b'/').remove(b':').remove(b'@').remove(b'!').remove(b'$').remove(b'&').remove(b'\'')
    .remove(b'(').remove(b')').remove(b'*').remove(b'+').remove(b',').remove(b';').remove(b'=');

/// The characters that mean something else when they are escaped (RFC 3986, section 2.2).
const RESERVED: &[u8] = b":/?#[]@!$&'()*+,;=";

/// Escapes a path for a URI, and keeps its slashes. It needs the feature `schemars`.
///
/// A list spells the value of `{+path}` in this way, so use it for the URI of a change or a link.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// assert_eq!(escape_path("to do/50% off?.md"), "to%20do/50%25%20off%3F.md");
/// ```
pub fn escape_path(path: &str) -> String {
    utf8_percent_encode(path, PATH).to_string()
}

/// Escapes the value of `{name}` or of `{?name}` as a list spells it, for the URI of a change or a
/// link. It needs the feature `schemars`.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// assert_eq!(escape_segment("ann@example.com"), "ann%40example.com");
/// ```
pub fn escape_segment(value: &str) -> String {
    utf8_percent_encode(value, SEGMENT).to_string()
}

/// The text with each escape decoded once, if that is UTF-8.
pub(super) fn decode(text: &str) -> Option<String> {
    percent_decode_str(text).decode_utf8().ok().map(String::from)
}

/// The one spelling that all equivalent URIs have. It is ASCII, and has no braces.
pub(super) fn normal(uri: &str) -> String {
    let scheme = scheme(uri);
    scheme.to_ascii_lowercase() + &normal_part(&uri[scheme.len()..])
}

/// What [`normal`] makes of a piece of a URI that comes after the scheme.
pub(super) fn normal_part(part: &str) -> String {
    let mut normal = String::with_capacity(part.len());
    let mut rest = part.as_bytes();
    while let Some(byte) = percent_encoding::percent_decode(&rest[..rest.len().min(3)]).next() {
        let is_escaped =
            rest.len() >= 3 && rest[0] == b'%' && rest[1..3].iter().all(u8::is_ascii_hexdigit);
        rest = &rest[if is_escaped { 3 } else { 1 }..];
        if !is_escaped && RESERVED.contains(&byte) {
            normal.push(byte.into());
        } else {
            normal.extend(percent_encoding::percent_encode(&[byte], SEGMENT));
        }
    }
    normal
}

/// The scheme with its colon, or nothing if `uri` does not begin with one.
pub(super) fn scheme(uri: &str) -> &str {
    let is_inside = |it: char| it.is_ascii_alphanumeric() || "+-.".contains(it);
    let end = uri.find(|it| !is_inside(it)).filter(|&end| end > 0 && uri[end..].starts_with(':'));
    &uri[..end.map_or(0, |end| end + 1)]
}

/// Whether `value`, joined to a folder, could name something outside it or have a second name in it.
pub(super) fn could_leave(value: &str) -> bool {
    let has_drive = matches!(Path::new(value).components().next(), Some(Component::Prefix(_)));
    has_drive || value.starts_with(['/', '\\']) || has_dots_or_nul(value)
}

pub(super) fn has_dots_or_nul(text: &str) -> bool {
    text.contains('\0') || text.split(['/', '\\']).any(|segment| matches!(segment, "." | ".."))
}

/// `value` as a file system reads it: with one kind of slash, and never two in a row.
pub(super) fn as_path(value: &str) -> String {
    let mut path: Vec<char> = value.replace('\\', "/").chars().collect();
    path.dedup_by(|later, earlier| *later == '/' && *earlier == '/');
    path.into_iter().collect()
}
