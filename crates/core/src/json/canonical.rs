//! One spelling for each JSON value.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;
use core::str;

use super::{Cursor, Json, Raw};

impl Raw<'_> {
    /// A client may write its arguments differently when it retries: keys in another order, other
    /// escapes, `1.0` for `1`. All such spellings give the same bytes here, in one pass.
    pub(crate) fn write_canonical(self, out: &mut Vec<u8>) {
        write_value(&mut Cursor::new(self), out);
    }
}

fn write_value(cursor: &mut Cursor<'_>, out: &mut Vec<u8>) {
    let start = out.len() + 1;
    if cursor.enter(b'[') {
        out.push(b'[');
        while cursor.has_next() {
            out.extend((out.len() > start).then_some(b','));
            write_value(cursor, out);
        }
        out.push(cursor.leave());
    } else if cursor.enter(b'{') {
        out.push(b'{');
        let mut members = Vec::new();
        while let Some((key, _)) = cursor.next_key() {
            out.extend((out.len() > start).then_some(b','));
            let at = out.len();
            write_scalar(key, out);
            let key = at..out.len();
            out.push(b':');
            write_value(cursor, out);
            members.push((key, out.len()));
        }
        sort_members(members, start, out);
        out.push(cursor.leave());
    } else {
        write_scalar(cursor.value(), out);
    }
}

/// Each member is its key's place in `out`, and its end. They fill `out` from `start` on.
fn sort_members(mut members: Vec<(Range<usize>, usize)>, start: usize, out: &mut [u8]) {
    let key = |(key, _): &(Range<usize>, usize)| &out[key.clone()];
    if !members.is_sorted_by_key(key) {
        members.sort_by_key(key);
        let texts: Vec<&[u8]> = members.iter().map(|(key, end)| &out[key.start..*end]).collect();
        let sorted = texts.join(&b',');
        out[start..].copy_from_slice(&sorted);
    }
}

fn write_scalar(value: Raw<'_>, out: &mut Vec<u8>) {
    if value.is_string() {
        let plain = value.0.contains(&b'\\').then(|| value.parse::<String>().ok()).flatten();
        out.extend_from_slice(
            plain.as_deref().map(Json::string).as_ref().map_or(value.0, Json::as_bytes),
        );
    } else if let Some(integer) = value.integer() {
        out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
    } else if let Ok(Ok(float)) = str::from_utf8(value.0).map(str::parse::<f64>) {
        out.extend_from_slice(format!("{float:e}").as_bytes());
    } else {
        out.extend_from_slice(value.0);
    }
}
