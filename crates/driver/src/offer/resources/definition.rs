//! How the application describes a resource or a template.

use std::fmt;

use mcp_sansio::serde_json::{self, Value};
use mcp_sansio::{Access, CacheHint, Json, json};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::offer::completion::{Completers, Partial};
use crate::offer::function::{Failure, Function, Run, erase};

/// Gives the resources that come after the one with these variables, each with its definition.
pub(super) type Lister = Run<Option<Value>, Vec<(Value, Json)>>;

/// A resource, or a URI template that stands for many, with who may read it.
///
/// | In a template | Matches |
/// |---|---|
/// | `{name}` | One segment, in which a slash is escaped |
/// | `{+name}` | Any number of segments, or nothing |
/// | `{?name,other}`, at the end | Parameters of the query, in any order. Each can be left out |
///
/// A fixed URI comes before any template. Of several templates, that with the most text before its
/// first variable counts, and then that with the most text. A URI can have 8 KiB.
#[derive(Clone)]
#[must_use]
pub struct Resource {
    pub(super) uri: String,
    pub(super) definition: Json,
    pub(super) access: Access,
    pub(super) cache: Option<CacheHint>,
    pub(super) is_listed: bool,
    /// Whether it is the page of an app, which is seen by those who see one of its tools.
    pub(super) is_page: bool,
    pub(super) takes_any_value: bool,
    pub(super) lister: Option<Lister>,
    pub(super) completers: Completers,
}

/// One of the resources that a template [lists](Resource::list).
#[derive(Clone, Debug)]
#[must_use]
pub struct Listed<V> {
    variables: V,
    definition: Json,
}

impl Resource {
    /// The resource at `uri`, or a template if that has variables. People and models see `name`.
    pub fn new(uri: &str, name: &str) -> Self {
        let key = if uri.contains('{') { "uriTemplate" } else { "uri" };
        Self {
            uri: uri.into(),
            definition: json!({ key: uri, "name": name }).into(),
            access: Access::default(),
            cache: None,
            is_listed: true,
            is_page: false,
            takes_any_value: false,
            lister: None,
            completers: Completers::default(),
        }
    }

    /// Says what it is for.
    pub fn description(self, description: &str) -> Self {
        self.with("description", json!(description))
    }

    /// Sets the media type, in the list and in each read.
    pub fn media_type(self, media_type: &str) -> Self {
        self.with("mimeType", json!(media_type))
    }

    /// Sets a member of the definition, such as `title`, `size` or `annotations`.
    pub fn with(self, key: &str, value: impl Into<Json>) -> Self {
        Self { definition: self.definition.with(key, value), ..self }
    }

    /// Shows it only to a caller with a token. Any other who reads it gets a 401.
    pub fn login(self) -> Self {
        self.scopes("")
    }

    /// Shows it only to a caller whose token grants `scopes`, which have spaces between. Any other
    /// who reads it gets a 401 or a 403.
    pub fn scopes(self, scopes: &str) -> Self {
        Self { access: self.access.and(scopes), ..self }
    }

    /// Lets clients keep what they read. Under a rule or scopes, the hint is always private.
    pub fn cache(self, hint: CacheHint) -> Self {
        Self { cache: Some(hint), ..self }
    }

    /// Leaves its definition out of the list. Those who know its URI can still read it.
    pub fn unlisted(self) -> Self {
        Self { is_listed: false, ..self }
    }

    /// Lets a variable have any value. Use it only for values that never become a path.
    ///
    /// By default a value that could leave a folder does not match. That is one with a `.` or `..`
    /// segment between slashes of either kind, a leading slash, a NUL or, on Windows, a drive.
    pub fn any_value(self) -> Self {
        Self { takes_any_value: true, ..self }
    }

    /// Puts the resources of this template in `resources/list`.
    ///
    /// `function` gets the variables of a resource that it has given before, or `None` at the start.
    /// It gives some of the resources that come after that one, in an order that does not change,
    /// and none at the end. It is called until a page is full of what the caller sees. So a cursor
    /// never names a hidden resource, and works on any replica.
    ///
    /// ```
    /// # use mcp_sansio_driver::api::*;
    /// #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
    /// struct Row {
    ///     id: u32,
    /// }
    ///
    /// let rows = Resource::new("db://rows/{id}", "Rows").list(async |_: Call, after: Option<Row>| {
    ///     let ids = after.map_or(0, |row| row.id.saturating_add(1))..1_000_000;
    ///     Ok(Vec::from_iter(ids.take(500).map(|id| Listed::new(Row { id }, &format!("Row {id}")))))
    /// });
    /// ```
    pub fn list<M, F, V>(self, function: F) -> Self
    where
        F: Function<M, Input = Option<V>, Output: IntoIterator<Item = Listed<V>>>,
        V: DeserializeOwned + Serialize,
    {
        let read = |after: Option<Value>| Ok(after.map(serde_json::from_value).transpose()?);
        let write = |some: F::Output| some.into_iter().map(Listed::erase).collect();
        Self { lister: Some(erase(function, read, write)), ..self }
    }

    /// Completes `variable` with the strings that `function` gives, best first. An enum or a boolean
    /// completes itself. A caller is offered only values that lead to a URI which it sees.
    pub fn complete<M, F>(mut self, variable: &str, function: F) -> Self
    where
        F: Function<M, Input = Partial, Output: IntoIterator<Item: Into<String>>>,
    {
        self.completers.add(variable, function);
        self
    }

    pub(in crate::offer) fn into_page(self) -> Self {
        Self { is_page: true, ..self.unlisted() }
    }

    pub(in crate::offer) fn uri(&self) -> &str {
        &self.uri
    }

    pub(in crate::offer) fn definition(&self) -> &Json {
        &self.definition
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resource").field(&self.definition).finish()
    }
}

impl<V: Serialize> Listed<V> {
    /// The resource whose URI has these `variables`. People and models see `name`.
    pub fn new(variables: V, name: &str) -> Self {
        Self { variables, definition: json!({ "name": name }).into() }
    }

    /// Sets a member of the definition, such as `mimeType`, `size` or `description`. The media type
    /// is the template's by default.
    pub fn with(self, key: &str, value: impl Into<Json>) -> Self {
        Self { definition: self.definition.with(key, value), ..self }
    }

    fn erase(self) -> Result<(Value, Json), Failure> {
        Ok((serde_json::to_value(self.variables)?, self.definition))
    }
}
