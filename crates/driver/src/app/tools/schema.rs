//! Schemas from types, in the form that clients accept.

use mcp_sansio::json;
use mcp_sansio::serde_json::{Map, Value};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};

pub(super) fn input<T: JsonSchema>() -> Value {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
    // An enum has its type only in its branches.
    if let Some(root) = schema.as_object_mut() {
        root.entry("type").or_insert(json!("object"));
    }
    schema
}

pub(super) fn output<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// What an elicitation can ask for: one level of properties, each of one plain type.
pub(super) fn form<T: JsonSchema>() -> Value {
    let schema = input::<T>();
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    properties.values_mut().filter_map(Value::as_object_mut).for_each(to_one_type);
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    json!({ "type": "object", "properties": properties, "required": required })
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    // MCP's default dialect is this one, and some validators fail when it is named.
    settings.meta_schema = None;
    // `x-mcp-header` cannot lie behind a `$ref`. A recursive type still has one.
    settings.inline_subschemas = true;
    let generator = settings.with_transform(RecursiveTransform(tidy)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    if schema.get("title").is_some_and(|title| *title == *T::schema_name()) {
        schema.remove("title");
    }
    schema.ensure_object();
    schema.into()
}

fn tidy(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    // Formats such as `uint32` are not JSON Schema's, and clients warn of each.
    if schema.get("type").is_some_and(|it| names(it, "integer") || names(it, "number")) {
        schema.remove("format");
    }
    if schema.contains_key("x-mcp-header") {
        to_one_type(schema);
    }
}

fn names(types: &Value, name: &str) -> bool {
    types == name || types.as_array().is_some_and(|all| all.iter().any(|it| it == name))
}

/// Turns the schema of an `Option` or of a documented enum into one with a single `type`.
fn to_one_type(schema: &mut Map<String, Value>) {
    if let Some(Value::Array(branches)) = schema.get("anyOf")
        && let [Value::Object(some), none] = &branches[..]
        && none["type"] == "null"
    {
        for (key, value) in some.clone() {
            schema.entry(key).or_insert(value);
        }
        schema.remove("anyOf");
    }
    if let Some(Value::Array(variants)) = schema.get("oneOf")
        && variants.iter().all(|it| it["type"] == "string")
    {
        let of = |it: &Value| it["enum"].as_array().cloned().unwrap_or(vec![it["const"].clone()]);
        schema.insert("enum".into(), variants.iter().flat_map(of).collect());
        schema.insert("type".into(), json!("string"));
        schema.remove("oneOf");
    }
    if let Some(Value::Array(types)) = schema.get("type")
        && let [one, none] = &types[..]
        && none == "null"
    {
        schema.insert("type".into(), one.clone());
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    schema.retain(|key, value| key != "default" || !value.is_null());
}
