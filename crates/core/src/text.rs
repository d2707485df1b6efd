//! A client's text, made fit for our messages.

use alloc::format;
use alloc::string::String;
use core::fmt;

/// Shows a client's text in a message: quoted, escaped and short.
pub(crate) struct Quoted<T>(pub(crate) T);

impl<T: AsRef<[u8]>> fmt::Display for Quoted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 100;
        let text = self.0.as_ref();
        let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
        let cut = if text.len() > SHOWN { "..." } else { "" };
        write!(f, "'{}{cut}'", shown.escape_debug())
    }
}

/// Leaves out the middle of a long message, whose end may say what was expected.
pub(crate) fn abridged(text: &str) -> String {
    const KEPT: usize = 400;
    match (text.char_indices().nth(KEPT), text.char_indices().nth_back(KEPT)) {
        (Some((start, _)), Some((end, _))) if start < end => {
            format!("{}...{}", &text[..start], &text[end..])
        }
        _ => text.into(),
    }
}
