//! A tool's definition, and what is derived from it once.

use alloc::string::String;
use core::time::Duration;

use super::Access;
use crate::admission::{HeaderBindings, SchemaError};
use crate::json::{Json, Object, Raw, without_boolean_properties};
use crate::message::TaskPolicy;
use crate::reading::Reader;

/// A tool's entry in `tools/list`. JSON of your own converts into one.
///
/// ```
/// use mcp_sansio::{Tool, json};
///
/// let tool = Tool::new("search", "Finds notes.")
///     .with("title", json!("Search"))
///     .with("annotations", json!({ "readOnlyHint": true }));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tool {
    definition: Json,
    access: Access,
    task: Option<TaskPolicy>,
    reader: Option<Reader>,
}

/// Why a tool, a resource or a prompt cannot be added.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The definition has no name.
    #[error("a tool's definition needs a string \"name\"")]
    Unnamed,
    /// Another of its kind has the name, or matches the same URIs.
    #[error("{0:?} is registered twice")]
    Repeated(String),
    /// The definition has no schema that clients accept.
    #[error("the tool {0:?} needs an \"inputSchema\" with \"type\": \"object\"")]
    NoSchema(String),
    /// The schema has an `x-mcp-header` for which clients would drop the tool.
    #[error("in the tool {0:?}, {1}")]
    Header(String, SchemaError),
    /// A validator cannot use the schema.
    #[error("the validator refuses the schema of the tool {0:?}: {1}")]
    Validator(String, String),
    /// Both of two registries have a handler for other methods.
    #[error("of two registries that are merged, only one can have an `otherwise`")]
    Otherwise,
    /// No token could grant the scope.
    #[error("in {0:?}, the scope {1:?} must be one word of ASCII, without quotes")]
    Scope(String, String),
    /// The definition of this tool, resource or prompt cannot work, for this reason.
    #[error("in {0:?}, {1}")]
    Definition(String, String),
    /// The server runs already, and its clients have been told that it has nothing of this kind.
    #[error(
        "the server has started with no registry for a {0}; merge an empty one before it starts"
    )]
    Late(&'static str),
}

impl Tool {
    /// A tool that takes no arguments, until it gets an `inputSchema`.
    pub fn new(name: &str, description: &str) -> Self {
        let tool = Object::new().plain("name", name).plain("description", description);
        let schema = Object::new().plain("type", "object").raw("properties", Raw::EMPTY_OBJECT);
        tool.raw("inputSchema", schema.finish().raw()).finish().into()
    }

    /// Sets a member of the definition, such as `title`, `annotations` or `inputSchema`.
    pub fn with(self, key: &str, value: impl Into<Json>) -> Self {
        Self { definition: self.definition.with(key, value), ..self }
    }

    /// Lets only a caller with a token call it. Any other gets the 401 that starts a login.
    pub fn login(self) -> Self {
        self.scopes("")
    }

    /// Lets only a caller whose token grants `scopes` call it. They have spaces between.
    ///
    /// They are checked before any middleware runs, and before the response can begin.
    pub fn scopes(self, scopes: &str) -> Self {
        Self { access: self.access.and(scopes), ..self }
    }

    /// Says when a call to it becomes a task. By default none does.
    pub fn task(self, policy: TaskPolicy) -> Self {
        Self { task: Some(policy), ..self }
    }

    /// Reads its arguments with `reader`, and not by its `inputSchema`. That is for a tool that
    /// lists a plainer schema than its true one.
    pub fn read_by(self, reader: Reader) -> Self {
        Self { reader: Some(reader), ..self }
    }
}

impl<T: Into<Json>> From<T> for Tool {
    fn from(definition: T) -> Self {
        Self { definition: definition.into(), access: Access::default(), task: None, reader: None }
    }
}

/// A definition that can be listed, and what is derived from it.
#[derive(Debug)]
pub(super) struct Checked {
    pub(super) name: String,
    pub(super) listed: Json,
    pub(super) bindings: HeaderBindings,
    pub(super) reader: Reader,
    pub(super) access: Access,
    /// A tool with scopes always has a policy, since its handler may detach itself.
    pub(super) task: Option<TaskPolicy>,
}

impl Checked {
    pub(super) fn new(tool: Tool) -> Result<Self, ToolError> {
        let Tool { definition, access, task, reader } = tool;
        let name = definition.get("name").and_then(|name| name.parse::<String>().ok());
        let name = name.filter(|name| !name.is_empty()).ok_or(ToolError::Unnamed)?;
        let is_object = |it: &Json| it.raw().get("type").is_some_and(|it| it.is_text("object"));
        let Some(schema) = definition.get("inputSchema").filter(is_object) else {
            return Err(ToolError::NoSchema(name));
        };
        let bindings = HeaderBindings::from_schema(&schema)
            .map_err(|error| ToolError::Header(name.clone(), error))?;
        if let Some(scope) = access.misspelt() {
            return Err(ToolError::Scope(name, scope.into()));
        }
        let scopes = access.scopes().unwrap_or_default();
        let never = (!scopes.is_empty()).then(|| TaskPolicy::after(Duration::MAX));
        let task = task.or(never).map(|policy| policy.scopes(scopes));
        let listed = without_boolean_properties(definition.raw()).unwrap_or(definition);
        let reader = reader.unwrap_or_else(|| Reader::new(&schema));
        Ok(Self { name, listed, bindings, reader, access, task })
    }
}
