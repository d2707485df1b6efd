//! A value that does not fit, and where.

use alloc::format;
use alloc::string::{String, ToString};
use core::fmt;

use serde::de::{DeserializeOwned, Deserializer};

use crate::json::{Brief, Raw, could_swell};
use crate::text::abridged;

/// Why a value does not fit its schema or its type, in words that let a model try again.
///
/// `?` makes a [`ToolFailure`](crate::ToolFailure) of it, which the model sees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit {
    pub(crate) path: String,
    fault: String,
}

impl Misfit {
    /// A fault at a `path` such as `filter.tags[2]`, or of the whole value if that is empty. Long
    /// texts are abridged.
    pub fn new(path: &str, fault: impl AsRef<str>) -> Self {
        Self { path: abridged(path), fault: abridged(fault.as_ref()) }
    }

    /// Puts a key, or an index in brackets, before the path.
    pub(super) fn within(self, step: &str) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        Self::new(&format!("{}{dot}{}", abridged(step), self.path), self.fault)
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.path {
            "" => f.write_str(&self.fault),
            path => write!(f, "`{path}`: {}", self.fault),
        }
    }
}

/// Deserialises `value`. Only after a failure is it read again, to find the path.
pub(crate) fn fill<T: DeserializeOwned>(value: Raw<'_>) -> Result<T, Misfit> {
    value.parse().or_else(|_| {
        let mut text = serde_json::Deserializer::from_slice(value.as_bytes());
        if could_swell(value.as_bytes()) {
            with_path(Brief::<_>::new(&mut text))
        } else {
            with_path(&mut text)
        }
    })
}

fn with_path<'a, T: DeserializeOwned>(text: impl Deserializer<'a>) -> Result<T, Misfit> {
    serde_path_to_error::deserialize(text).map_err(|error| {
        let (path, cause) = (error.path(), error.inner().to_string());
        let path = if path.iter().len() == 0 { String::new() } else { path.to_string() };
        // The model never saw the text that this position is in.
        Misfit::new(&path, cause.rsplit_once(" at line ").map_or(&*cause, |(fault, _)| fault))
    })
}
