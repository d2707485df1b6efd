//! Between our raw JSON and rmcp's types.

use std::collections::BTreeSet;

use mcp_sansio_driver::api::serde_json::{self, Map, Value};
use mcp_sansio_driver::api::{
    Change, Error, Filter, Json, Peer, Request, RequestHead, Topic, json,
};
use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ErrorCode, Extensions, Implementation, InitializeRequestParams,
    RequestId, ServerNotification, SubscriptionFilter,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn json(model: &impl Serialize) -> Json {
    Json::encode(model).expect("rmcp's models always serialise")
}

/// A client's request or notification.
pub(crate) fn message<T: DeserializeOwned>(request: &Request) -> Result<T, Error> {
    let mut params: Map<String, Value> = request.params().parse()?;
    if matches!(request.method(), "tools/call" | "prompts/get" | "resources/read") {
        // What the client sent is sealed, or in the handshake era not to be trusted.
        for (key, given) in
            [("requestState", request.state()), ("inputResponses", request.input_responses())]
        {
            match given {
                Some(given) => params.insert(key.into(), given.parse()?),
                None => params.remove(key),
            };
        }
    }
    if request.method() == "initialize" {
        params.extend(json(&client(request)).parse::<Map<String, Value>>()?);
    }
    if let Some(meta) = params.get_mut("_meta").and_then(Value::as_object_mut) {
        meta.remove("progressToken");
    }
    let message = [("method", request.method().into()), ("params", Value::Object(params))];
    serde_json::from_value(Value::from_iter(message))
        .map_err(|error| Error::invalid_params(format!("invalid params: {error}")))
}

/// What rmcp would have kept from `initialize`.
pub(crate) fn client(request: &Request) -> InitializeRequestParams {
    let presumed = || {
        let names = ["elicitation", "roots", "sampling"].into_iter();
        let names = names.filter(|name| request.client_supports(&[name]));
        Json::from(Value::from_iter(names.map(|name| (name, json!({})))))
    };
    let capabilities = request.client_capabilities().cloned().unwrap_or_else(presumed);
    let info = request.client_info().and_then(|info| info.parse().ok());
    let version = json(&request.revision().as_str()).parse().expect("any string is a version");
    InitializeRequestParams::new(
        capabilities.parse().unwrap_or_default(),
        info.unwrap_or_else(|| Implementation::new("unknown", "unknown")),
    )
    .with_protocol_version(version)
}

pub(crate) fn extend(extensions: &mut Extensions, request: &Request) {
    extensions.insert(request.clone());
    if let Some(parts) = parts(request.head()) {
        extensions.insert(parts);
    }
}

fn parts(head: &RequestHead) -> Option<http::request::Parts> {
    let start = http::Request::builder().method(head.method()).uri(head.target());
    let request = head.headers().fold(start, |request, (name, value)| request.header(name, value));
    let (mut parts, ()) = request.body(()).ok()?.into_parts();
    parts.extensions = Peer::of(head).extension().cloned().unwrap_or_default();
    Some(parts)
}

/// A server's request or notification.
pub(crate) fn method_and_params(message: &impl Serialize) -> (String, Option<Json>) {
    let message = json(message);
    let method = message.get("method").and_then(|method| method.parse().ok());
    (method.unwrap_or_default(), message.get("params").filter(|it| it.as_bytes() != b"null"))
}

/// A client's answer to the handler's request `id`.
pub(crate) fn answer(id: RequestId, outcome: Result<Json, Error>) -> ClientJsonRpcMessage {
    match outcome.and_then(|result| Ok(result.parse()?)) {
        Ok(result) => ClientJsonRpcMessage::response(result, id),
        Err(error) => ClientJsonRpcMessage::error(their_error(&error), Some(id)),
    }
}

pub(crate) fn their_error(error: &Error) -> ErrorData {
    let code = error.code().try_into().map_or(ErrorCode::INTERNAL_ERROR, ErrorCode);
    let data = error.data().and_then(|data| data.parse().ok());
    ErrorData::new(code, error.message().to_owned(), data)
}

pub(crate) fn our_error(error: ErrorData) -> Error {
    error.data.into_iter().fold(Error::new(error.code.0.into(), error.message), Error::with_data)
}

pub(crate) fn change(notification: &ServerNotification) -> Option<Change> {
    Some(match notification {
        ServerNotification::ToolListChangedNotification(_) => Change::tools(),
        ServerNotification::PromptListChangedNotification(_) => Change::prompts(),
        ServerNotification::ResourceListChangedNotification(_) => Change::resources(),
        ServerNotification::ResourceUpdatedNotification(it) => Change::resource(&it.params.uri),
        _ => return None,
    })
}

pub(crate) fn filter(ours: &Filter) -> SubscriptionFilter {
    let mut filter = SubscriptionFilter::new();
    for topic in ours.topics() {
        match topic {
            Topic::Tools => filter.tools_list_changed = Some(true),
            Topic::Prompts => filter.prompts_list_changed = Some(true),
            Topic::Resources => filter.resources_list_changed = Some(true),
            Topic::Resource(uri) => {
                filter.resource_subscriptions.get_or_insert_default().push(uri.to_string());
            }
            _ => {}
        }
    }
    filter
}

pub(crate) fn is_among(filter: &SubscriptionFilter) -> impl Fn(&Topic) -> bool {
    let uris: BTreeSet<&str> =
        filter.resource_subscriptions.iter().flatten().map(String::as_str).collect();
    move |topic| match topic {
        Topic::Tools => filter.tools_list_changed == Some(true),
        Topic::Prompts => filter.prompts_list_changed == Some(true),
        Topic::Resources => filter.resources_list_changed == Some(true),
        Topic::Resource(uri) => uris.contains(&**uri),
        Topic::Keyed(..) => true,
        _ => false,
    }
}
