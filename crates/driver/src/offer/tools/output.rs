//! What a typed tool returns, and the result that this becomes.

use mcp_sansio::serde_json::{self, Value};
use mcp_sansio::{Json, Tool, ToolFailure, structured_result, text_result};
use schemars::JsonSchema;
use serde::Serialize;

use super::finite;
use crate::offer::content::Content;
use crate::offer::schema;

pub(super) type Write<T> = fn(T) -> Result<Json, ToolFailure>;

/// A typed tool's value, with text or `_meta` beside it. It needs the feature `schemars`.
///
/// The value is the result's `structuredContent`, and its type gives `outputSchema`.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// #[derive(serde::Serialize, schemars::JsonSchema)]
/// struct Stock {
///     left: u32,
/// }
///
/// let stock = async |_: Call| Ok(Reply::new(Stock { left: 3 }).text("Three are left."));
/// let tools = Tools::new().typed(Tool::new("stock", "Counts the stock."), stock)?;
/// # Ok::<(), ToolError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply<T> {
    value: T,
    content: Vec<Content>,
    meta: Option<Json>,
}

impl<T> Reply<T> {
    /// A reply whose text is the value's JSON, until it gets content of its own.
    pub fn new(value: T) -> Self {
        Self { value, content: Vec::new(), meta: None }
    }

    /// Adds text. Some clients show the model nothing else, so let it say all that the model needs.
    pub fn text(self, text: &str) -> Self {
        self.content(Content::text(text))
    }

    /// Adds a block of any kind.
    pub fn content(mut self, block: Content) -> Self {
        self.content.push(block);
        self
    }

    /// Sets the result's `_meta`, which is an object for the client and not for the model.
    pub fn meta(self, meta: impl Into<Json>) -> Self {
        Self { meta: Some(meta.into()), ..self }
    }
}

/// What a typed tool can return. `M` keeps the implementations apart.
#[diagnostic::on_unimplemented(
    message = "a typed tool cannot return `{Self}`",
    note = "it returns `Result<T, ToolFailure>`, where `T` is `Serialize + JsonSchema`, `Reply`, `Content` or `Json`"
)]
pub trait ToolOutput<M>: Sized + 'static {
    /// Adds `outputSchema` if there is one, and says how a value becomes a result.
    fn describe(definition: Tool) -> (Tool, Write<Self>);
}

impl ToolOutput<Self> for Json {
    fn describe(definition: Tool) -> (Tool, Write<Self>) {
        (definition, Ok)
    }
}

impl ToolOutput<Json> for Content {
    fn describe(definition: Tool) -> (Tool, Write<Self>) {
        (definition, |block| Ok(Json::from_iter([block])))
    }
}

impl ToolOutput<Json> for Vec<Content> {
    fn describe(definition: Tool) -> (Tool, Write<Self>) {
        (definition, |blocks| Ok(Json::from_iter(blocks)))
    }
}

impl<T: Serialize + JsonSchema + 'static> ToolOutput<Value> for T {
    fn describe(definition: Tool) -> (Tool, Write<Self>) {
        let (schema, only_type) = schema::output::<T>();
        match only_type.as_deref() {
            Some("null") => (definition, |_| Ok(Json::from_iter(None::<Content>))),
            Some("string") => (definition, |value| {
                Ok(text_result(&serde_json::from_value::<String>(serde_json::to_value(value)?)?))
            }),
            _ => (definition.with("outputSchema", schema), |value| structured(&value)),
        }
    }
}

impl<T: Serialize + JsonSchema + 'static> ToolOutput<Reply<()>> for Reply<T> {
    fn describe(definition: Tool) -> (Tool, Write<Self>) {
        (definition.with("outputSchema", schema::output::<T>().0), |reply| {
            let mut result = structured(&reply.value)?;
            if !reply.content.is_empty() {
                let blocks = reply.content.iter().map(Content::as_json);
                result = result.with("content", Json::array(blocks));
            }
            Ok(reply.meta.into_iter().fold(result, |result, meta| result.with("_meta", meta)))
        })
    }
}

fn structured(value: &impl Serialize) -> Result<Json, ToolFailure> {
    let json = Json::encode(value)?;
    if memchr::memmem::find(json.as_bytes(), b"null").is_some() {
        finite::check(value)?;
    }
    Ok(structured_result(&json))
}
