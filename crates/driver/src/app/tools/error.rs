//! Why a tool cannot be added.

use mcp_sansio::{DefinitionError, SchemaError};

/// A tool that cannot be added.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The definition has no name.
    #[error("a tool's definition needs a string \"name\"")]
    Unnamed,
    /// Another tool has the name.
    #[error("there are two tools called {0:?}")]
    Repeated(String),
    /// The definition has no schema that clients accept.
    #[error("the tool {0:?} needs an \"inputSchema\" with \"type\": \"object\"")]
    NoSchema(String),
    /// The schema has an `x-mcp-header` for which clients would drop the tool.
    #[error("in the tool {0:?}, {1}")]
    Header(String, SchemaError),
    /// The validator cannot use the schema.
    #[error("the validator refuses the schema of the tool {0:?}: {1}")]
    Validator(String, String),
    /// Both of two registries have a handler for other methods.
    #[error("of two registries that are merged, only one can have an `otherwise`")]
    Otherwise,
    /// No token could grant the scope.
    #[error("in the tool {0:?}, the scope {1:?} must be one word of ASCII, without quotes")]
    Scope(String, String),
}

impl ToolError {
    pub(super) fn of(error: DefinitionError) -> Self {
        match error {
            DefinitionError::Repeated(name) => Self::Repeated(name),
            DefinitionError::NoSchema(name) => Self::NoSchema(name),
            DefinitionError::Header(name, cause) => Self::Header(name, cause),
            DefinitionError::Scope(name, scope) => Self::Scope(name, scope),
            _ => Self::Unnamed,
        }
    }
}
