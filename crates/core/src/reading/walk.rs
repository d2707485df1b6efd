//! One pass over a value beside its schema, which copies the text only if some of it must change.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::slice;

use smallvec::SmallVec;

use super::node::{ARRAY, FRACTION, INTEGER, Kinds, LONG_STRING, NULL, Node, OBJECT, STRING};
use super::node::{TYPES, kind_of};
use super::{Misfit, Reading};
use crate::json::{Cursor, Edit, Json, Raw};
use crate::text::{Quoted, is_near};

/// serde_json reads no deeper, and a string can hide its depth from the limit on messages.
const DEPTH: usize = 128;
/// How many different unknown keys are looked at.
const UNKNOWN_KEYS: usize = 64;
/// serde and a validator copy the whole of an unknown key, so a longer one is refused before that.
const KEY_BYTES: usize = 1024;

/// The schemas that may describe one value. Following them all at once reads each byte once,
/// however the branches multiply.
type Schemas<'a> = SmallVec<[&'a Node; 2]>;

/// A key that a type takes for its property `name`.
pub(super) struct Alias {
    pub(super) key: String,
    pub(super) name: &'static str,
}

/// Which members with unknown keys are written twice, to ask a type about them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeat<'a> {
    Nothing,
    Key(&'a str),
    All,
}

pub(super) struct Walk<'a> {
    nodes: &'a [Node],
    aliases: &'a [Alias],
    /// It is set while the aliases are not all known, and until then no key is a near miss.
    repeat: Option<Repeat<'a>>,
    unknown_keys: Vec<String>,
    /// Each unknown key that is nearly the name of a property, and that name.
    near_keys: Vec<(String, &'a str)>,
    may_be_mirrored: bool,
    depth: usize,
}

impl<'a> Walk<'a> {
    pub(super) fn new(nodes: &'a [Node], aliases: &'a [Alias], repeat: Option<Repeat<'a>>) -> Self {
        let (unknown_keys, near_keys) = (Vec::new(), Vec::new());
        Self { nodes, aliases, repeat, unknown_keys, near_keys, may_be_mirrored: false, depth: 0 }
    }

    pub(super) fn read(&mut self, value: Raw<'_>) -> Result<Reading, Misfit> {
        let (mut text, nodes) = (Edit::new(value), self.nodes);
        self.value(&mut text, &[&nodes[0]])?;
        Ok(Reading { respelled: text.finish(), may_be_mirrored: self.may_be_mirrored })
    }

    pub(super) fn unknown_keys(&self) -> &[String] {
        &self.unknown_keys
    }

    fn value(&mut self, text: &mut Edit<'_>, schemas: &[&'a Node]) -> Result<(), Misfit> {
        if schemas.is_empty() || schemas.iter().any(|it| it.is_free()) {
            text.cursor.value();
            return Ok(());
        }
        let kinds = schemas.iter().fold(0, |all, it| all | it.kinds);
        let start = text.cursor;
        match start.rest() {
            [b'{' | b'[', ..] if self.depth == DEPTH => {
                Err(Misfit::new("", "it is nested too deeply"))
            }
            [b'{', ..] if matches!(schemas, [it] if it.branches.is_empty()) => {
                self.object(text, schemas)
            }
            [b'{', ..] => self.object(text, &self.with_branches(schemas, OBJECT, start)),
            [b'[', ..] if kinds & (ARRAY | OBJECT) != OBJECT => {
                self.array(text, &self.with_branches(schemas, ARRAY, start))
            }
            _ => {
                let value = text.cursor.value();
                if kind_of(value) & kinds == 0
                    && let Some(plain) = self.respell(value, schemas, kinds)?
                {
                    text.replace(start, &[plain.as_bytes()]);
                }
                Ok(())
            }
        }
    }

    /// The plain spelling of a value whose kind does not fit. Without one, the type or the
    /// validator has the last word.
    fn respell(
        &mut self,
        value: Raw<'_>,
        schemas: &[&'a Node],
        kinds: Kinds,
    ) -> Result<Option<Json>, Misfit> {
        let kind = kind_of(value);
        if kind == FRACTION && kinds & INTEGER != 0 {
            let whole = value.integer().filter(|it| it.unsigned_abs() <= u64::MAX.into());
            return Ok(whole.and_then(|it| Json::encode(&it).ok()));
        }
        if value.is_empty_array() {
            return Ok(Some(Json::empty_object()));
        }
        if kinds & STRING == 0
            && let Some(inner) = value.json_in_string()
        {
            let mut text = Edit::new(inner.raw());
            self.value(&mut text, schemas)?;
            let plain = text.finish().unwrap_or_else(|| inner.clone());
            if kind_of(plain.raw()) & kinds != 0 {
                return refuse_if_mirrored(schemas, "it must not be inside a string")
                    .map(|()| Some(plain));
            }
        }
        let names = TYPES.iter().filter(|(_, it)| kinds & !NULL & it == *it).map(|it| it.0);
        let fault = match kind {
            ARRAY => "expected an object, and not an array".into(),
            LONG_STRING if kinds & STRING != 0 => "expected one of the schema's choices".into(),
            LONG_STRING if kinds & !NULL != 0 => {
                format!("expected {}, and not a string", Vec::from_iter(names).join(" or "))
            }
            _ => return Ok(None),
        };
        Err(Misfit::new("", fault))
    }

    fn array(&mut self, text: &mut Edit<'_>, schemas: &[&'a Node]) -> Result<(), Misfit> {
        text.cursor.enter(b'[');
        self.depth += 1;
        let mut index = 0;
        while text.cursor.has_next() {
            let inner = schemas
                .iter()
                .flat_map(|it| it.first_items.get(index).map_or(&*it.other_items, slice::from_ref));
            let inner = self.schemas(inner);
            self.value(text, &inner).map_err(|it| it.within(&format!("[{index}]")))?;
            index += 1;
        }
        self.depth -= 1;
        text.cursor.leave();
        Ok(())
    }

    fn object(&mut self, text: &mut Edit<'_>, schemas: &[&'a Node]) -> Result<(), Misfit> {
        let (mut object, outer_keys) = (text.cursor, self.near_keys.len());
        text.cursor.enter(b'{');
        self.depth += 1;
        while text.cursor.has_next() {
            let start = text.cursor;
            let key = text.cursor.next_name().unwrap_or_default();
            if let [only] = schemas
                && let Some(inner) = property(only, &key)
            {
                self.member(text, start, &key, schemas, &[&self.nodes[inner]])?;
            } else {
                self.other_member(text, start, &key, schemas)?;
            }
        }
        self.depth -= 1;
        text.cursor.leave();
        if self.near_keys.len() == outer_keys {
            return Ok(());
        }
        let object = object.value();
        let is_left_out = |name: &str| object.get(name).is_none_or(|value| value.is_null());
        match self.near_keys.drain(outer_keys..).find(|(_, name)| is_left_out(name)) {
            Some((key, name)) => {
                Err(Misfit::new(&key, format!("it is unknown; did you mean `{name}`?")))
            }
            None => Ok(()),
        }
    }

    /// Reads the value of a property, whose member begins at `start`, by the schemas `inner`.
    fn member(
        &mut self,
        text: &mut Edit<'_>,
        start: Cursor<'_>,
        key: &[u8],
        schemas: &[&'a Node],
        inner: &[&'a Node],
    ) -> Result<(), Misfit> {
        self.may_be_mirrored |= inner.iter().any(|it| it.is_mirrored);
        if text.cursor.rest().starts_with(b"n")
            && inner.iter().all(|it| it.kinds & NULL == 0)
            && !schemas.iter().flat_map(|it| &it.required).any(|it| it.as_bytes() == key)
        {
            text.remove_member(start);
            return Ok(());
        }
        self.value(text, inner).map_err(|it| it.within(&String::from_utf8_lossy(key)))
    }

    /// Reads a member that several schemas may describe, or that is no property of any.
    fn other_member(
        &mut self,
        text: &mut Edit<'_>,
        start: Cursor<'_>,
        key: &[u8],
        schemas: &[&'a Node],
    ) -> Result<(), Misfit> {
        // A variant that the tag has ruled out may have a mirrored property with this key.
        self.may_be_mirrored = true;
        let nodes = self.nodes;
        let named = |name: &[u8]| {
            Schemas::from_iter(
                schemas.iter().filter_map(|it| property(it, name)).map(|it| &nodes[it]),
            )
        };
        let others = self.schemas(schemas.iter().flat_map(|it| &it.other_properties));
        let mut inner = named(key);
        if !inner.is_empty() {
            // A variant that is a map can take this key too.
            let maps =
                schemas.iter().filter(|it| it.properties.is_empty() && it.branches.is_empty());
            inner.extend(self.schemas(maps.flat_map(|it| &it.other_properties)));
            return self.member(text, start, key, schemas, &inner);
        }
        let mut aliases = self.aliases.iter().filter(|it| it.key.as_bytes() == key);
        let mut meant = aliases.clone().filter(|it| !named(it.name.as_bytes()).is_empty());
        if let Some(Alias { key, name }) = meant.next() {
            if let Some(Alias { name: other, .. }) = meant.find(|it| it.name != *name) {
                return Err(Misfit::new(key, format!("it must be called `{name}` or `{other}`")));
            }
            let inner = named(name.as_bytes());
            refuse_if_mirrored(&inner, &format!("it must be called `{name}`"))
                .map_err(|it| it.within(key))?;
            text.replace(start, &[Json::string(name).as_bytes(), b":"]);
            return self.value(text, &inner).map_err(|it| it.within(name));
        }
        if let Some(name) = self.mirrored_variant(schemas)
            && text.cursor.rest().starts_with(b"{")
        {
            let fault =
                format!("it is unknown, and could stand for `{name}`; use the schema's keys");
            return Err(Misfit::new(&String::from_utf8_lossy(key), fault));
        }
        let has_properties = schemas.iter().any(|it| !it.properties.is_empty());
        if has_properties && others.is_empty() && key.len() > KEY_BYTES {
            return Err(Misfit::new(
                "",
                format!("the key {} is unknown and too long", Quoted(key)),
            ));
        }
        let is_unknown =
            has_properties && key.len() <= KEY_BYTES && !aliases.any(|it| it.key == it.name);
        let key = String::from_utf8_lossy(key);
        if is_unknown {
            self.note_unknown(&key, if others.is_empty() { schemas } else { &[] });
        }
        if is_unknown && self.repeat.is_some_and(|it| it == Repeat::All || it == Repeat::Key(&key))
        {
            let mut end = text.cursor;
            end.value();
            let (member, head) = (start.until(end), start.until(text.cursor));
            text.replace(start, &[member, b",", head]);
        }
        self.value(text, &others).map_err(|it| it.within(&key))
    }

    /// The name of an enum's variant that is written as a key, and has a mirrored field. A type does
    /// not show the aliases of its variants, so any unknown key could carry that field.
    fn mirrored_variant(&self, schemas: &[&'a Node]) -> Option<&'a str> {
        let variants = schemas.iter().filter(|_| schemas.len() > 1);
        variants.copied().find_map(|variant| match &variant.properties[..] {
            [(name, inner)] if variant.is_mirrored && self.nodes[*inner].kinds == OBJECT => {
                Some(name.as_str())
            }
            _ => None,
        })
    }

    /// Remembers an unknown key, and each property of `schemas` whose name it nearly is.
    fn note_unknown(&mut self, key: &str, schemas: &[&'a Node]) {
        if self.unknown_keys.len() == UNKNOWN_KEYS {
            return;
        }
        if !self.unknown_keys.iter().any(|it| it == key) {
            self.unknown_keys.push(key.into());
        }
        for (name, _) in schemas.iter().flat_map(|it| &it.properties) {
            if self.repeat.is_none() && self.near_keys.len() < UNKNOWN_KEYS && is_near(key, name) {
                self.near_keys.push((key.into(), name));
            }
        }
    }

    fn schemas(&self, indexes: impl Iterator<Item = &'a usize>) -> Schemas<'a> {
        indexes.map(|&it| &self.nodes[it]).collect()
    }

    /// `schemas` and their branches, without those that the kind or the tag of `value` rules out.
    fn with_branches(&self, schemas: &[&'a Node], kind: Kinds, value: Cursor<'_>) -> Schemas<'a> {
        let (mut unvisited, mut found) = (Schemas::from(schemas), Schemas::new());
        // The variants of an enum have one tag, so it is looked up once.
        let mut given: Option<(&str, Option<Raw<'_>>)> = None;
        while let Some(node) = unvisited.pop() {
            if let Some((name, tag)) = &node.tag {
                given =
                    given.filter(|it| it.0 == name).or_else(|| Some((name, value.member(name))));
                if given.and_then(|it| it.1?.string()).is_some_and(|it| *it != *tag.as_bytes()) {
                    continue;
                }
            }
            if node.kinds & kind != 0 && !found.iter().any(|it| core::ptr::eq(*it, node)) {
                found.push(node);
                unvisited.extend(self.schemas(node.branches.iter().flatten()));
            }
        }
        found
    }
}

fn property(node: &Node, key: &[u8]) -> Option<usize> {
    node.properties.iter().find(|(name, _)| name.as_bytes() == key).map(|it| it.1)
}

/// A gateway has routed on the value as it was sent, so it must not be read as another.
fn refuse_if_mirrored(schemas: &[&Node], rule: &str) -> Result<(), Misfit> {
    if schemas.iter().any(|it| it.is_mirrored) {
        return Err(Misfit::new("", format!("{rule}, since a header mirrors it or a part of it")));
    }
    Ok(())
}
