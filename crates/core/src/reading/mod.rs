//! Reads values as models and clients write them, by their schema.

mod misfit;
mod node;
mod walk;

use alloc::format;
use alloc::vec::Vec;

use serde::de::{self, DeserializeOwned};

pub use self::misfit::Misfit;
pub(crate) use self::misfit::fill;
use self::node::Node;
use self::walk::{Alias, Repeat, Walk};
use crate::json::{Brief, Json, Raw};

/// How many unknown keys a type is asked about, one at a time, for one value. Each costs a parse.
const QUESTIONS: usize = 16;

/// Gives the fields of a type that the text of a value sets twice.
type Repeats = fn(&[u8]) -> Vec<&'static str>;

/// Brings a value into the spelling that its schema has, where it can have only one meaning.
///
/// | Sent | Read as |
/// |---|---|
/// | `3.0` for an integer | `3` |
/// | `"3"`, `"true"`, `"[1]"` or `"{}"`, where no string fits | The value in the string |
/// | `null` for an optional property that does not take it | No property |
/// | `[]` for an object | `{}`. Any other array is a [`Misfit`], since serde would fill a struct by position |
/// | `delayMs`, where `delay_ms` is absent | A [`Misfit`] that names both |
///
/// It checks no rule such as `maximum`. A [`Catalogue`](crate::Catalogue) has one for each tool.
///
/// ```
/// use mcp_sansio::{Reader, json};
///
/// let reader = Reader::new(&json!({ "properties": { "to": { "type": "integer" } } }).into());
/// assert_eq!(reader.read(&json!({ "to": "3" }).into()), Ok(json!({ "to": 3 }).into()));
/// ```
#[derive(Clone, Debug)]
pub struct Reader {
    /// The first is the root of the schema.
    nodes: Vec<Node>,
    repeats: Option<Repeats>,
}

/// What a [`Reader`] makes of one value.
pub(crate) struct Reading {
    /// The value's text, if any of it has changed.
    pub(crate) respelled: Option<Json>,
    /// Whether the value may have a property that a header mirrors.
    pub(crate) may_be_mirrored: bool,
}

impl Reader {
    /// A reader for values of a JSON Schema. It follows a `$ref` only within that schema.
    pub fn new(schema: &Json) -> Self {
        Self { nodes: Node::all_of(schema.raw()), repeats: None }
    }

    /// Also reads each of serde's aliases as the property that it stands for. `repeats` gives each
    /// field for which the type raises `duplicate_field` while it is [filled](Self::try_fill).
    #[must_use]
    pub fn with_aliases(self, repeats: Repeats) -> Self {
        Self { repeats: Some(repeats), ..self }
    }

    /// Fills a type from JSON text. Each error that the type raises is an `E`, even one that it drops.
    pub fn try_fill<T: DeserializeOwned, E: de::Error>(text: &[u8]) -> Result<T, E> {
        T::deserialize(Brief::new(&mut serde_json::Deserializer::from_slice(text)))
    }

    /// The value in its plain spelling.
    pub fn read(&self, value: &Json) -> Result<Json, Misfit> {
        Ok(self.reading(value.raw())?.respelled.unwrap_or_else(|| value.clone()))
    }

    /// Fills a type from a value that has been read.
    pub fn fill<T: DeserializeOwned>(value: &Json) -> Result<T, Misfit> {
        fill(value.raw())
    }

    pub(crate) fn reading(&self, value: Raw<'_>) -> Result<Reading, Misfit> {
        let mut walk = Walk::new(&self.nodes, &[], None);
        let reading = walk.read(value);
        let Some(repeats) = self.repeats.filter(|_| !walk.unknown_keys().is_empty()) else {
            return reading;
        };
        match &self.aliases(value, repeats)?[..] {
            [] => reading,
            aliases => Walk::new(&self.nodes, aliases, None).read(value),
        }
    }

    /// Finds the unknown keys of `value` that the type takes.
    ///
    /// No schema lists aliases, and serde hides the fields of tagged and flattened types. But serde
    /// ignores an unknown key that comes twice, and names the field if the key is an alias.
    fn aliases(&self, value: Raw<'_>, repeats: Repeats) -> Result<Vec<Alias>, Misfit> {
        let (mut aliases, mut questions) = (Vec::new(), 0..QUESTIONS);
        let too_many = || {
            Misfit::new("", format!("over {QUESTIONS} keys are not the schema's; use only those"))
        };
        loop {
            let ask = |repeat: Repeat<'_>| {
                let mut walk = Walk::new(&self.nodes, &aliases, Some(repeat));
                let text = walk.read(value)?.respelled;
                let names = repeats(text.as_ref().map_or(value, Json::raw).as_bytes());
                Ok((names, walk.unknown_keys().to_vec()))
            };
            let (names, keys) = ask(Repeat::All)?;
            if names.is_empty() {
                return Ok(aliases);
            }
            if let [name, ..] = ask(Repeat::Nothing)?.0[..] {
                return Err(Misfit::new(name, "it is given twice, perhaps under another name"));
            }
            let mut keys = keys.into_iter().zip(&mut questions);
            let (key, names) = loop {
                let (key, _) = keys.next().ok_or_else(too_many)?;
                let (names, _) = ask(Repeat::Key(&key))?;
                if !names.is_empty() {
                    break (key, names);
                }
            };
            aliases.extend(names.into_iter().map(|name| Alias { key: key.clone(), name }));
        }
    }
}
