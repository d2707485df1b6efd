//! Finds the types that would take a valid value for something other than their schema says.
//!
//! No other spelling of the value can prevent that, so such a type is refused when it is registered.

use std::ptr;

use mcp_sansio::json;
use mcp_sansio::serde_json::{Map, Value};
use percent_encoding::percent_decode_str;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{Schema, SchemaGenerator};

use super::{items, properties};

/// The schema of a type, in which each named type is behind a `$ref`.
struct Types {
    root: Value,
    /// The fields that are always serialised. serde skips a field only if it has a default.
    always_written: Vec<Value>,
}

/// One of the things that an untagged enum tries, and whether that is a type with a name.
type Variant<'a> = (&'a Value, bool);

/// Fails if an untagged enum tries a struct before a list that could fill that struct by position.
pub(super) fn check_lists(generate: fn(SchemaGenerator) -> Schema) -> Result<(), String> {
    let settings = schemars::generate::SchemaSettings::draft2020_12;
    let mut read = generate(settings().for_deserialize().into());
    let mut always_written = Vec::new();
    RecursiveTransform(|it: &mut Schema| {
        always_written.extend_from_slice(items(&it.as_value()["required"]))
    })
    .transform(&mut generate(settings().for_serialize().into()));
    let types = Types { root: read.as_value().clone(), always_written };
    let mut filled = None;
    RecursiveTransform(|it: &mut Schema| {
        filled = filled.take().or(types.filled_by_list(it.as_value()))
    })
    .transform(&mut read);
    filled.map_or(Ok(()), |fields| {
        Err(format!(
            "an untagged enum would fill the fields {fields:?} by position, from a list that is meant \
             for a later variant; put the list's variant first"
        ))
    })
}

/// Fails if a property that a header mirrors, or an object around one, has an alias that is the name
/// of another property. That can be so in another variant, and a reader takes such a key as it is.
///
/// `repeats` gives the fields that the object of `listed` sets twice, if it has this text.
pub(super) fn check_mirrors(
    listed: &Value,
    repeats: &dyn Fn(&str) -> Vec<&'static str>,
) -> Result<(), String> {
    let all = properties(listed);
    for &(name, property) in all.iter().filter(|(_, it)| is_mirrored(it)) {
        let key = json!(name);
        let others = all.iter().filter(|(other, _)| *other != name);
        // These make each variant fail, so that the next is tried.
        let nulls = others.clone().map(|(other, _)| format!(",{}:null", json!(other)).repeat(2));
        let nulls = String::from_iter(nulls);
        for (other, _) in others {
            let object = format!("{{{}:{},{key}:null{nulls}}}", json!(other), sample(property));
            if repeats(&object).contains(&&**name) {
                return Err(format!(
                    "a header mirrors {name:?} or a part of it, so none of its aliases can be \
                     the name of another field"
                ));
            }
        }
        check_mirrors(property, &|inner| repeats(&format!("{{{key}:{inner}}}")))?;
    }
    Ok(())
}

fn is_mirrored(schema: &Value) -> bool {
    schema.get("x-mcp-header").is_some() || properties(schema).iter().any(|it| is_mirrored(it.1))
}

/// A value that the type of a listed schema is likely to take.
fn sample(schema: &Value) -> Value {
    let required = items(&schema["required"]).iter().filter_map(Value::as_str);
    match (schema["enum"].get(0), schema["type"].as_str()) {
        (Some(choice), _) => choice.clone(),
        (_, Some("object")) => {
            Map::from_iter(required.map(|it| (it.into(), sample(&schema["properties"][it])))).into()
        }
        (_, Some("array")) => json!([]),
        (_, Some("boolean")) => json!(true),
        (_, Some("integer" | "number")) => json!(1),
        _ => json!("a"),
    }
}

impl Types {
    /// The fields of a struct among the variants of `schema` that a later variant's list could fill.
    fn filled_by_list(&self, schema: &Value) -> Option<Vec<String>> {
        let variants = self.variants(schema);
        let (_, (found, _)) = variants.iter().enumerate().find(|&(at, &(earlier, is_named))| {
            let mut lists = variants[at + 1..].iter().filter(|it| types(it.0).contains(&"array"));
            // serde fills a variant's own fields only by name.
            is_named
                && types(earlier).contains(&"object")
                && lists.any(|it| self.fills(it.0, earlier))
        })?;
        Some(properties(found).into_iter().map(|(name, _)| name.clone()).collect())
    }

    /// Whether the items of `list` can have the type of each field that `object` has no default for.
    fn fills(&self, list: &Value, object: &Value) -> bool {
        let mut each = Vec::from_iter(items(&list["prefixItems"]));
        if each.is_empty() {
            each.push(&list["items"]);
        }
        let given = Vec::from_iter(each.into_iter().flat_map(|it| self.types(it)));
        let is_needed = |name: &String, field: &Value| {
            items(&object["required"]).contains(&json!(name))
                || (field.get("default").is_none() && self.always_written.contains(&json!(name)))
        };
        let fields = properties(object);
        let mut needed = fields.iter().filter(|(name, field)| is_needed(name, field));
        !fields.is_empty() && needed.all(|it| self.types(it.1).any(|it| given.contains(&it)))
    }

    fn types<'a>(&'a self, schema: &'a Value) -> impl Iterator<Item = &'a str> {
        self.variants(schema).into_iter().flat_map(|it| types(it.0))
    }

    /// What `schema` chooses among, in the order in which serde tries it.
    fn variants<'a>(&'a self, schema: &'a Value) -> Vec<Variant<'a>> {
        let (mut unvisited, mut seen, mut found) = (vec![(schema, false)], Vec::new(), Vec::new());
        while let Some((schema, is_named)) = unvisited.pop() {
            if seen.contains(&ptr::from_ref(schema)) {
                continue;
            }
            seen.push(ptr::from_ref(schema));
            let pointer = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
            let pointer = pointer.map(|it| percent_decode_str(it).decode_utf8_lossy());
            let (untagged, tagged) = (items(&schema["anyOf"]), items(&schema["oneOf"]));
            if let Some(target) = pointer.and_then(|it| self.root.pointer(&it)) {
                unvisited.push((target, true));
            } else if untagged.is_empty() && tagged.is_empty() {
                found.push((schema, is_named));
            } else {
                // A list fills an enum whose tag is a field as it does a struct.
                let has_tag = |it| properties(it).iter().any(|it| it.1.get("const").is_some());
                unvisited.extend(untagged.iter().rev().map(|it| (it, false)));
                unvisited.extend(tagged.iter().rev().map(|it| (it, has_tag(it))));
            }
        }
        found
    }
}

/// The types that a schema with no branches allows, where an integer counts as a number.
fn types(schema: &Value) -> Vec<&'static str> {
    let allows = |name: &str| {
        let named = &schema["type"];
        named.is_null() || named == name || items(named).iter().any(|it| it == name)
    };
    let all = ["array", "boolean", "null", "number", "object", "string"].into_iter();
    all.filter(|it| allows(it) || (*it == "number" && allows("integer"))).collect()
}
