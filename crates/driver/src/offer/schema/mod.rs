//! The true schema of a type, and what follows from it.

mod ambiguity;
mod listed;
mod probe;
mod repeats;
mod study;

use mcp_sansio::serde_json::{Map, Value};
use mcp_sansio::{Json, Reader, json};
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use self::study::Study;

/// Our note in a schema, which lists its properties as they were declared. A `Value` sorts its keys,
/// unless `preserve_order` is turned on for every crate of the user's build.
const ORDER: &str = "mcp-sansio/order";
/// Our note in a schema whose `enum` the type enforces, which may also take aliases of the choices.
const OWN_CHOICES: &str = "mcp-sansio/own-choices";

/// The true schema of a type that is deserialised.
#[derive(Debug)]
pub(super) struct Input {
    schema: Schema,
    needs_check: bool,
    pub(super) make_reader: fn(&Json) -> Reader,
}

impl Input {
    pub(super) fn of<T: DeserializeOwned + JsonSchema>() -> Self {
        let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
        RecursiveTransform(listed::join_choices).transform(&mut schema);
        // An enum has its type only in its branches.
        schema.ensure_object().entry("type").or_insert(json!("object"));
        let written = generate::<T>(SchemaSettings::draft2020_12().for_serialize());
        let needs_check = Study::new(&written, probe::ask::<T>).annotate(&mut schema);
        let make_reader = |schema: &Json| Reader::new(schema).with_aliases(repeats::of::<T>);
        Self { schema, needs_check, make_reader }
    }

    /// Fails if `T`, whose schema this is, would take a valid value for something else.
    pub(super) fn check_meaning<T: DeserializeOwned + JsonSchema>(&self) -> Result<(), String> {
        // Each untagged enum and each flattened type needs a check.
        if !self.needs_check {
            return Ok(());
        }
        ambiguity::check_lists(SchemaGenerator::into_root_schema_for::<T>)?;
        ambiguity::check_mirrors(&self.plain(), &|text| repeats::of::<T>(text.as_bytes()))
    }

    pub(super) fn schema(&self) -> Json {
        write(self.schema.as_value())
    }

    pub(super) fn reader(&self) -> Reader {
        (self.make_reader)(&self.schema())
    }

    /// The schema to check arguments against, unless the type enforces all of it.
    pub(super) fn rules(&self) -> Option<Json> {
        let mut schema = self.needs_check.then(|| self.schema.clone())?;
        let mut leave_choices = RecursiveTransform(|schema: &mut Schema| {
            if schema.remove(OWN_CHOICES).is_some() {
                schema.remove("enum");
            }
        });
        leave_choices.transform(&mut schema);
        Some(write(schema.as_value()))
    }

    /// The schema in the form that model APIs take.
    pub(super) fn listed(&self) -> Json {
        write(&self.plain())
    }

    /// The listed schema, with the notes that [`properties`] needs.
    pub(super) fn plain(&self) -> Value {
        listed::for_models(self.schema.clone())
    }

    /// The schema in the form that an elicitation takes.
    pub(super) fn form(&self) -> Json {
        write(&listed::for_form(self.schema.clone()))
    }
}

/// The schema of a type that is serialised, and its `type` if it has just one.
pub(super) fn output<T: JsonSchema>() -> (Json, Option<String>) {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_serialize());
    Study::new(&schema, |_| probe::Found::default()).annotate(&mut schema);
    (write(schema.as_value()), schema.as_value()["type"].as_str().map(String::from))
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    // MCP's default dialect is this one, and some validators fail when it is named.
    settings.meta_schema = None;
    // `x-mcp-header` cannot lie behind a `$ref`. A recursive type still has one.
    settings.inline_subschemas = true;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    if schema.get("title").is_some_and(|title| *title == *T::schema_name()) {
        schema.remove("title");
    }
    schema.ensure_object();
    schema
}

/// The items of an array. Anything else has none.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The properties of a schema, as they were declared.
pub(super) fn properties(schema: &Value) -> Vec<(&String, &Value)> {
    let mut all = Vec::from_iter(schema["properties"].as_object().into_iter().flatten());
    all.sort_by_cached_key(|(name, _)| items(&schema[ORDER]).iter().position(|it| it == *name));
    all
}

fn write(schema: &Value) -> Json {
    Json::encode(&Written::Value(schema)).expect("a Value always serialises")
}

/// A part of a schema as it is sent: without our notes, and with properties as they were declared.
enum Written<'a> {
    Value(&'a Value),
    PropertiesOf(&'a Value),
}

impl Serialize for Written<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Value(schema @ Value::Object(members)) => {
                let kept =
                    Map::iter(members).filter(|(key, _)| !matches!(&***key, ORDER | OWN_CHOICES));
                serializer.collect_map(kept.map(|(key, value)| match &**key {
                    "properties" if members.contains_key(ORDER) => {
                        (key, Self::PropertiesOf(schema))
                    }
                    _ => (key, Self::Value(value)),
                }))
            }
            Self::Value(Value::Array(list)) => serializer.collect_seq(list.iter().map(Self::Value)),
            Self::Value(other) => other.serialize(serializer),
            Self::PropertiesOf(schema) => serializer.collect_map(
                properties(schema).into_iter().map(|(name, it)| (name, Self::Value(it))),
            ),
        }
    }
}
