//! The fixture's prompts, and completion of their arguments.

use mcp_sansio_tokio::serde_json::Value;
use mcp_sansio_tokio::{Call, Error, InputRequired, Json, json};

use crate::{content, input};

const PROMPTS: [(&str, &[&str]); 5] = [
    ("test_simple_prompt", &[]),
    ("test_prompt_with_arguments", &["arg1", "arg2"]),
    ("test_prompt_with_embedded_resource", &["resourceUri"]),
    ("test_prompt_with_image", &[]),
    ("test_input_required_result_prompt", &[]),
];

pub(crate) fn list() -> Json {
    let prompts = PROMPTS.map(|(name, arguments)| {
        let arguments: Value =
            arguments.iter().map(|name| json!({ "name": name, "required": true })).collect();
        json!({ "name": name, "description": "A prompt for tests.", "arguments": arguments })
    });
    json!({ "prompts": prompts }).into()
}

pub(crate) fn get(call: &Call) -> Result<Json, Error> {
    let arguments: Value = call.arguments()?;
    let argument = |name: &str| {
        arguments[name]
            .as_str()
            .ok_or_else(|| Error::invalid_params(format!("'{name}' is missing")))
    };
    let blocks = match call.target().unwrap_or_default() {
        "test_simple_prompt" => vec![content::text("This is a simple prompt for testing.")],
        "test_prompt_with_arguments" => {
            vec![content::text(&format!(
                "Prompt with arguments: arg1='{}', arg2='{}'",
                argument("arg1")?,
                argument("arg2")?
            ))]
        }
        "test_prompt_with_embedded_resource" => {
            vec![
                content::resource(argument("resourceUri")?, "text/plain", "An embedded resource."),
                content::text("Read it."),
            ]
        }
        "test_prompt_with_image" => vec![content::image(), content::text("Describe it.")],
        "test_input_required_result_prompt" => match input::answer(call, "user_context") {
            Value::Null => {
                let form = input::form("context", "string");
                return Ok(InputRequired::new()
                    .elicit("user_context", "What is the context?", form)
                    .into());
            }
            answer => {
                vec![content::text(&format!("The context is {}.", answer["content"]["context"]))]
            }
        },
        _ => return Err(Error::invalid_params("there is no such prompt")),
    };
    let messages: Value =
        blocks.into_iter().map(|block| json!({ "role": "user", "content": block })).collect();
    Ok(json!({ "messages": messages }).into())
}

pub(crate) fn complete(call: &Call) -> Result<Json, Error> {
    let params: Value = call.params().parse()?;
    let start = params["argument"]["value"].as_str().unwrap_or_default();
    let values: Vec<_> =
        ["paris", "park", "test"].into_iter().filter(|word| word.starts_with(start)).collect();
    Ok(json!({ "completion": { "values": values, "total": values.len(), "hasMore": false } })
        .into())
}
