//! The fixture's tools that ask the client for input. None of them knows the client's era.

use std::future::ready;

use mcp_sansio_tokio::serde_json::Value;
use mcp_sansio_tokio::{Call, Error, InputRequired, Json, ToolError, Tools, json, text_result};

use crate::tools::define;

type Tool = fn(&Call) -> Result<Json, Error>;

pub(crate) fn add_to(mut tools: Tools) -> Result<Tools, ToolError> {
    let all: [(&str, &[&str], Tool); 13] = [
        ("test_sampling", &["prompt"], sampling),
        ("test_elicitation", &["message"], elicitation),
        ("test_elicitation_sep1034_defaults", &[], defaults),
        ("test_elicitation_sep1330_enums", &[], enums),
        ("test_streaming_elicitation", &[], greet),
        ("test_input_required_result_elicitation", &[], greet),
        ("test_input_required_result_sampling", &[], capital),
        ("test_input_required_result_list_roots", &[], roots),
        ("test_input_required_result_request_state", &[], with_state),
        ("test_input_required_result_tampered_state", &[], with_state),
        ("test_input_required_result_multiple_inputs", &[], several),
        ("test_input_required_result_multi_round", &[], two_rounds),
        ("test_input_required_result_capabilities", &[], what_is_declared),
    ];
    for (name, arguments, tool) in all {
        tools = tools.tool(define(name, "Asks the client.", arguments), move |call: Call| {
            ready(tool(&call))
        })?;
    }
    Ok(tools)
}

/// A form with one required field.
pub(crate) fn form(field: &str, kind: &str) -> Value {
    json!({ "type": "object", "properties": { field: { "type": kind } }, "required": [field] })
}

/// The answer under `key`, or null.
pub(crate) fn answer(call: &Call, key: &str) -> Value {
    call.input_response(key).and_then(|answer| answer.parse().ok()).unwrap_or_default()
}

fn sample(input: InputRequired, key: &str, prompt: &str) -> InputRequired {
    let messages = json!([{ "role": "user", "content": { "type": "text", "text": prompt } }]);
    input.ask(key, "sampling/createMessage", json!({ "messages": messages, "maxTokens": 100 }))
}

fn ask_name(input: InputRequired, key: &str) -> InputRequired {
    input.elicit(key, "What is your name?", form("name", "string"))
}

/// Asks `question` until the answer under `key` has come, and then says what `report` makes of it.
fn once(
    call: &Call,
    key: &str,
    question: InputRequired,
    report: impl Fn(Value) -> String,
) -> Result<Json, Error> {
    Ok(match answer(call, key) {
        Value::Null => question.into(),
        answer => text_result(&report(answer)),
    })
}

fn sampled(answer: &Value) -> &str {
    answer["content"]["text"].as_str().unwrap_or_default()
}

fn argument(call: &Call, name: &str) -> Result<String, Error> {
    let value = call.arguments::<Value>()?[name].as_str().map(String::from);
    value.ok_or_else(|| Error::invalid_params(format!("'{name}' must be a string")))
}

fn sampling(call: &Call) -> Result<Json, Error> {
    let question = sample(InputRequired::new(), "sample", &argument(call, "prompt")?);
    once(call, "sample", question, |answer| format!("LLM response: {}", sampled(&answer)))
}

fn fill_in(call: &Call, message: &str, schema: Value, heading: &str) -> Result<Json, Error> {
    once(call, "form", InputRequired::new().elicit("form", message, schema), |answer| {
        format!(
            "{heading}: action={}, content={}",
            answer["action"].as_str().unwrap_or_default(),
            answer["content"]
        )
    })
}

fn elicitation(call: &Call) -> Result<Json, Error> {
    let properties = json!({ "username": { "type": "string" }, "email": { "type": "string" } });
    let schema =
        json!({ "type": "object", "properties": properties, "required": ["username", "email"] });
    fill_in(call, &argument(call, "message")?, schema, "User response")
}

fn defaults(call: &Call) -> Result<Json, Error> {
    let properties = json!({
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
        "verified": { "type": "boolean", "default": true },
    });
    fill_in(
        call,
        "Check these.",
        json!({ "type": "object", "properties": properties }),
        "Elicitation completed",
    )
}

fn enums(call: &Call) -> Result<Json, Error> {
    let plain = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled: Value = (1..=3)
        .map(|n| json!({ "const": format!("value{n}"), "title": format!("Value {n}") }))
        .collect();
    let properties = json!({
        "untitledSingle": plain,
        "titledSingle": { "type": "string", "oneOf": titled },
        "legacyEnum": { "type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"] },
        "untitledMulti": { "type": "array", "items": plain },
        "titledMulti": { "type": "array", "items": { "anyOf": titled } },
    });
    fill_in(
        call,
        "Choose.",
        json!({ "type": "object", "properties": properties }),
        "Elicitation completed",
    )
}

fn greet(call: &Call) -> Result<Json, Error> {
    once(call, "user_name", ask_name(InputRequired::new(), "user_name"), |answer| {
        format!("Hello, {}!", answer["content"]["name"].as_str().unwrap_or("stranger"))
    })
}

fn capital(call: &Call) -> Result<Json, Error> {
    let question =
        sample(InputRequired::new(), "capital_question", "What is the capital of France?");
    once(call, "capital_question", question, |answer| sampled(&answer).to_owned())
}

fn roots(call: &Call) -> Result<Json, Error> {
    let question = InputRequired::new().ask("client_roots", "roots/list", json!({}));
    once(call, "client_roots", question, |answer| format!("Roots: {}", answer["roots"]))
}

fn with_state(call: &Call) -> Result<Json, Error> {
    Ok(match (call.state(), call.input_response("confirm")) {
        (Some(state), Some(_)) => text_result(&format!("state-{}", state.parse::<String>()?)),
        _ => InputRequired::new()
            .elicit("confirm", "Go on?", form("ok", "boolean"))
            .state(json!("ok"))
            .into(),
    })
}

fn several(call: &Call) -> Result<Json, Error> {
    let answers = ["user_name", "greeting", "client_roots"].map(|key| answer(call, key));
    if call.state().is_some() && !answers.contains(&Value::Null) {
        return Ok(text_result(&json!(answers).to_string()));
    }
    let input =
        sample(ask_name(InputRequired::new(), "user_name"), "greeting", "Write a greeting.");
    Ok(input.ask("client_roots", "roots/list", json!({})).state(json!("asked")).into())
}

fn two_rounds(call: &Call) -> Result<Json, Error> {
    let state: Value = call.state().map(Json::parse).transpose()?.unwrap_or_default();
    let name = state
        .get("name")
        .cloned()
        .or_else(|| answer(call, "step1")["content"].get("name").cloned());
    Ok(match (name, answer(call, "step2")["content"].get("color")) {
        (None, _) => ask_name(InputRequired::new(), "step1").state(json!({})).into(),
        (Some(name), Some(color)) => text_result(&format!("{name} likes {color}")),
        (Some(name), None) => InputRequired::new()
            .elicit("step2", "What is your favourite colour?", form("color", "string"))
            .state(json!({ "name": name }))
            .into(),
    })
}

fn what_is_declared(call: &Call) -> Result<Json, Error> {
    let (elicits, samples) =
        (call.client_supports(&["elicitation"]), call.client_supports(&["sampling"]));
    if call.input_responses().is_some() || !(elicits || samples) {
        return Ok(text_result("nothing more to ask"));
    }
    let input =
        if elicits { ask_name(InputRequired::new(), "user_name") } else { InputRequired::new() };
    Ok(if samples { sample(input, "greeting", "Write a greeting.") } else { input }.into())
}
