//! The fields of a type that strings fill: a prompt's arguments, or a template's variables.

use std::collections::BTreeMap;

use mcp_sansio::serde_json::{Map, Value};
use mcp_sansio::{Error, Json, Misfit, Reader, json};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::function::Failure;
use super::schema::{self, Input};
use crate::app::Check;

/// The text of each field, by its name.
pub(super) type Texts = BTreeMap<String, String>;

/// Reads and checks strings by a type's schema, as a tool's arguments are.
#[derive(Default)]
pub(super) struct Fields {
    /// In the order of their declaration.
    fields: Vec<Field>,
    /// Whether the type is a map, which takes any name.
    is_map: bool,
    reader: Option<Reader>,
    check: Option<Check>,
}

pub(super) struct Field {
    pub(super) name: String,
    /// The values that it can have, if it is an enum or a boolean.
    pub(super) choices: Vec<String>,
    is_required: bool,
    schema: Value,
}

impl Fields {
    /// A function that has no input has no fields.
    pub(super) fn of<T: DeserializeOwned + JsonSchema>(has_input: bool) -> Result<Self, String> {
        if !has_input {
            return Ok(Self::default());
        }
        let input = Input::of::<T>();
        input.check_meaning::<T>()?;
        let plain = input.plain();
        if plain["type"] != "object" {
            return Err("the function's second parameter must be a struct with named fields".into());
        }
        let field = |(name, schema): (&String, &Value)| Field {
            name: name.clone(),
            choices: match schema["type"].as_str() {
                Some("boolean") => vec!["true".into(), "false".into()],
                _ => schema::items(&schema["enum"]).iter().filter_map(text).collect(),
            },
            is_required: schema::items(&plain["required"]).iter().any(|it| it == name),
            schema: schema.clone(),
        };
        Ok(Self {
            fields: schema::properties(&plain).into_iter().map(field).collect(),
            is_map: plain.get("additionalProperties").is_some_and(|it| *it != false),
            reader: Some(input.reader()),
            check: input.rules().map_or(Ok(None), |rules| Check::new(&rules))?,
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.is_map || self.iter().any(|field| field.name == name)
    }

    /// The `arguments` of a prompt's definition.
    pub(super) fn arguments(&self) -> Value {
        let argument = |field: &Field| {
            let mut argument = json!({ "name": field.name, "required": field.is_required });
            for key in
                ["title", "description"].into_iter().filter(|it| field.schema[it].is_string())
            {
                argument[key] = field.schema[key].clone();
            }
            argument
        };
        self.iter().map(argument).collect()
    }

    /// What fills the type, from what a client has `given`.
    pub(super) fn read(&self, mut given: Map<String, Value>) -> Result<Json, Misfit> {
        for field in self.iter() {
            match given.get(&field.name).and_then(Value::as_str) {
                // A client sends the boxes of its form that the user has left empty.
                Some("") if !field.is_required => drop(given.remove(&field.name)),
                // A month is often written `07`, which is not JSON.
                Some(text) if field.schema["type"] == "integer" => {
                    given
                        .extend(text.parse::<i64>().ok().map(|it| (field.name.clone(), it.into())));
                }
                _ => {}
            }
        }
        let given = Value::from(given).into();
        let Some(reader) = &self.reader else { return Ok(given) };
        let read = reader.read(&given)?;
        self.check.iter().try_for_each(|check| check.run(read.as_bytes()))?;
        Ok(read)
    }
}

impl Field {
    pub(super) fn is_compound(&self) -> bool {
        matches!(self.schema["type"].as_str(), Some("array" | "object"))
    }
}

/// Fills the type from what [`Fields::read`] has given.
pub(super) fn parse<T: DeserializeOwned>(read: Json) -> Result<T, Failure> {
    Ok(Reader::fill(&read).map_err(invalid)?)
}

pub(super) fn invalid(misfit: Misfit) -> Error {
    Error::invalid_params(format!("invalid params: {misfit}"))
}

/// The text of each member of an object that is not null.
pub(super) fn texts(object: &Value) -> Texts {
    let members = object.as_object().into_iter().flatten();
    members.filter_map(|(name, value)| Some((name.clone(), text(value)?))).collect()
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
