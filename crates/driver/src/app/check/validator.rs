//! The `jsonschema` crate on JSON text, and the words for what it finds.

use std::fmt::{self, Write};
use std::sync::OnceLock;

use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::json::JsonText;
use jsonschema::paths::LocationSegment;
use jsonschema::{JsonType, ValidationError, Validator};
use mcp_sansio::serde_json::{Map, Value};
use mcp_sansio::{Json, Misfit, json};

use super::permit::Permit;

/// The keyword under which [`by_branch`] leaves its own message.
const FAULT: &str = "x-fault";

/// `jsonschema` collects all faults or one, so only a value of up to this size is searched for several.
const SEARCHED_BYTES: usize = 16 * 1024;
/// How many faults are told at once, if they fit in as many bytes as a [`Misfit`] keeps.
const TOLD_FAULTS: usize = 8;
const TOLD_BYTES: usize = 800;

/// The rules of one schema.
pub(crate) struct Check {
    validator: Validator<JsonText>,
    schema: Json,
    /// The validator of [`by_branch`]'s schema, which is built at the first failure.
    explainer: OnceLock<Option<Validator<JsonText>>>,
}

impl Check {
    /// Gives `None` for a schema that only asks for an object, and an error for one that is not valid.
    pub(crate) fn new(schema: &Json) -> Result<Option<Self>, String> {
        let value: Value = schema.parse().map_err(|error| error.to_string())?;
        let is_no_rule = |(key, it): (&String, &Value)| {
            key == "type" || (key == "properties" && *it == json!({}))
        };
        if value.as_object().is_some_and(|it| it.iter().all(is_no_rule)) {
            return Ok(None);
        }
        let validator = build(&value).map_err(|error| error.to_string())?;
        Ok(Some(Self { validator, schema: schema.clone(), explainer: OnceLock::new() }))
    }

    pub(crate) fn run(&self, text: &[u8]) -> Result<(), Misfit> {
        let _permit = Permit::wait(text.len());
        let document = JsonText::parse(text).map_err(|error| Misfit::new("", error.to_string()))?;
        if self.validator.is_valid(document.root()) {
            return Ok(());
        }
        let first = || Some(misfit(&self.explainer()?.validate(document.root()).err()?));
        Err(self.several_faults(text).or_else(first).unwrap_or_else(|| {
            Misfit::new("", "a value does not fit the alternatives that the schema gives for it")
        }))
    }

    /// The first faults of a value that has several, so that a model can mend them in one turn.
    pub(crate) fn several_faults(&self, text: &[u8]) -> Option<Misfit> {
        let document = JsonText::parse(Some(text).filter(|it| it.len() <= SEARCHED_BYTES)?).ok()?;
        let (mut told, mut bytes) = (Vec::new(), 0);
        for error in self.explainer()?.iter_errors(document.root()).take(TOLD_FAULTS) {
            let fault = misfit(&error).to_string();
            bytes += fault.len() + "; ".len();
            if bytes <= TOLD_BYTES && !told.contains(&fault) {
                told.push(fault);
            }
        }
        (told.len() > 1).then(|| Misfit::new("", told.join("; ")))
    }

    fn explainer(&self) -> Option<&Validator<JsonText>> {
        let explainer = self.explainer.get_or_init(|| {
            let mut schema = self.schema.parse().ok()?;
            by_branch(&mut schema);
            build(&schema).ok()
        });
        explainer.as_ref()
    }
}

/// It is offline, since another crate of the build can turn on the features that fetch.
fn build(schema: &Value) -> Result<Validator<JsonText>, ValidationError<'static>> {
    jsonschema::options_for::<JsonText>().offline().build(schema)
}

/// Replaces each `anyOf` and `oneOf` with a check of the one branch that a value is meant for.
///
/// For those two keywords `jsonschema` names no rule, and builds a tree of the value for every error
/// of every branch. The new schema allows more than the old, so it serves only to word a failure.
fn by_branch(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    for (keyword, value) in schema.iter_mut() {
        match (&**keyword, value) {
            ("const" | "default" | "enum" | "examples" | "if" | "not", _) => {}
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(named),
            ) => {
                named.values_mut().for_each(by_branch);
            }
            (_, Value::Array(list)) => list.iter_mut().for_each(by_branch),
            (_, other) => by_branch(other),
        }
    }
    for keyword in ["anyOf", "oneOf"] {
        let Some(Value::Array(branches)) = schema.remove(keyword) else { continue };
        let marks = Vec::from_iter(branches.iter().map(marks_of));
        let each = marks.iter().zip(branches).map(|(marks, it)| json!({ "if": marks, "then": it }));
        let fault = format!("expected one of {}", without_null(&json!(marks)));
        let rule = json!({
            "if": { "oneOf": marks },
            "then": { "allOf": Value::from_iter(each) },
            "else": { "if": { "anyOf": marks }, "else": { "not": { FAULT: fault } } },
        });
        if let Value::Array(all) = schema.entry("allOf").or_insert(json!([])) {
            all.push(rule);
        }
    }
}

/// What shows that a value is meant for `branch`: its type, and its tag or else its required keys.
fn marks_of(branch: &Value) -> Value {
    let kept = ["type", "const", "enum", "required"].into_iter();
    let mut marks =
        Map::from_iter(kept.filter_map(|it| Some((it.into(), branch.get(it)?.clone()))));
    let mut properties = branch["properties"].as_object().into_iter().flatten();
    if let Some((name, tag)) = properties.find(|(_, it)| it.get("const").is_some()) {
        marks.insert("properties".into(), json!({ name: { "const": tag["const"] } }));
        marks.remove("required");
    }
    marks.into()
}

/// The message is masked, so that the value is neither parsed nor copied for it.
fn misfit(error: &ValidationError<'_>) -> Misfit {
    let (mut path, mut fault) = (Start::default(), Start::default());
    for segment in error.instance_path().segments() {
        _ = match segment {
            LocationSegment::Index(index) => write!(path, "[{index}]"),
            LocationSegment::Property(key) if path.0.is_empty() => write!(path, "{key}"),
            LocationSegment::Property(key) => write!(path, ".{key}"),
        };
    }
    _ = match error.kind() {
        ValidationErrorKind::Not { schema } if schema[FAULT].is_string() => {
            fault.write_str(schema[FAULT].as_str().unwrap_or_default())
        }
        ValidationErrorKind::Type { kind: TypeKind::Multiple(types) } => {
            let names =
                types.iter().filter(|it| *it != JsonType::Null).map(|it| format!("\"{it}\""));
            write!(fault, "the value is not of type {}", Vec::from_iter(names).join(" or "))
        }
        ValidationErrorKind::Enum { options } => {
            write!(fault, "the value is not one of {}", without_null(options))
        }
        _ => write!(fault, "{}", error.masked_with("the value")),
    };
    Misfit::new(&path.0, fault.0)
}

/// Choices or marks, with no mention of `null`. A listed schema does not offer that.
fn without_null(value: &Value) -> Value {
    let is_null = |it: &Value| it.is_null() || it["type"] == "null";
    match value {
        Value::Array(all) => all.iter().filter(|it| !is_null(it)).map(without_null).collect(),
        Value::Object(marks) => {
            Value::from_iter(marks.iter().map(|(key, it)| match it.as_array() {
                Some(all) if key == "type" => {
                    (key, all.iter().filter(|it| *it != "null").cloned().collect())
                }
                _ => (key, without_null(it)),
            }))
        }
        other => other.clone(),
    }
}

/// The start of a text, which can quote a client's keys at any length.
#[derive(Default)]
struct Start(String);

impl Write for Start {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend(text.chars().take(800_usize.saturating_sub(self.0.len())));
        Ok(())
    }
}
