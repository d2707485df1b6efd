//! The tools of a server: their list, and the checks that come before a call.

mod access;
mod tool;

use alloc::boxed::Box;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

pub use self::access::Access;
use self::tool::Checked;
pub use self::tool::{Tool, ToolError};
use crate::http::Header;
use crate::json::{Json, Object};
use crate::message::{Request, TaskPolicy, ToolFailure};
use crate::rpc::{Error, Method};

/// Tools, each with a value of yours that says how to run it.
///
/// It answers `tools/list`, in one page. For `tools/call` it finds the tool, checks the caller's scopes and the
/// `Mcp-Param-*` headers, and [reads](crate::Reader) the arguments by the tool's schema. To check the
/// schema's rules too, give [`Request::argument_text`] to a validator, as the adapters do.
///
/// ```
/// use mcp_sansio::{Catalogue, Error, Json, Request, Routed, Tool, text_result};
///
/// type Run = fn(&Request) -> Json;
///
/// let mut tools = Catalogue::<Run>::new();
/// tools.add(Tool::new("ping", "Answers."), |_| text_result("pong"))?;
///
/// let answer = |request: &Request| match tools.route(request) {
///     Routed::Call(run) => Ok(run(request)),
///     Routed::Answered(outcome) => outcome,
///     Routed::Other => Err(Error::method_not_found(request.method())),
/// };
/// # Ok::<(), mcp_sansio::ToolError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Catalogue<T> {
    /// The tools, in the order in which they are listed.
    entries: Vec<CatalogueEntry<T>>,
    /// The indexes of `entries`, in the order of their names.
    by_name: Vec<usize>,
}

/// What a [`Catalogue`] makes of a request.
#[derive(Debug)]
pub enum Routed<'a, T> {
    /// Run the tool that has this value.
    Call(&'a T),
    /// Respond with this: the list, or why the call cannot run.
    Answered(Result<Json, Error>),
    /// The request is not about tools.
    Other,
}

/// One tool of a [`Catalogue`]. A clone shares the definition.
#[derive(Clone, Debug)]
pub struct CatalogueEntry<T> {
    tool: Arc<Checked>,
    /// Your value, which says how to run the tool.
    pub value: T,
}

impl<T> Catalogue<T> {
    /// A catalogue with no tools.
    pub fn new() -> Self {
        Self { entries: Vec::new(), by_name: Vec::new() }
    }

    /// Adds a tool at the end of the list.
    pub fn add(&mut self, tool: impl Into<Tool>, value: T) -> Result<(), ToolError> {
        let entry = CatalogueEntry::new(tool.into(), value)?;
        let Err(position) = self.position(entry.name()) else {
            return Err(ToolError::Repeated(entry.name().into()));
        };
        self.by_name.insert(position, self.entries.len());
        self.entries.push(entry);
        Ok(())
    }

    /// Removes a tool, and gives its value.
    pub fn remove(&mut self, name: &str) -> Option<T> {
        let removed = self.by_name.remove(self.position(name).ok()?);
        self.by_name.iter_mut().filter(|index| **index > removed).for_each(|index| *index -= 1);
        Some(self.entries.remove(removed).value)
    }

    /// Says what to do with a request.
    pub fn route(&self, request: &Request) -> Routed<'_, T> {
        self.route_visible(request, |_, _| true)
    }

    /// Says what to do with a request, as if there were only the tools for whose name and value
    /// `is_visible` holds.
    ///
    /// That may depend on the request's principal, and on nothing else about the caller.
    pub fn route_visible(
        &self,
        request: &Request,
        is_visible: impl Fn(&str, &T) -> bool,
    ) -> Routed<'_, T> {
        let is_visible = |entry: &&CatalogueEntry<T>| is_visible(entry.name(), &entry.value);
        let refuse = |why: &str| Routed::Answered(Err(Error::invalid_params(why)));
        let has_cursor = || {
            request.envelope().param("cursor").is_some_and(|it| !it.is_null() && !it.is_text(""))
        };
        match (request.envelope().method, request.target()) {
            (Method::CallTool, Some(name)) => match self.get(name).filter(is_visible) {
                Some(entry) => match entry.admit(request) {
                    Ok(()) => Routed::Call(&entry.value),
                    Err(failure) => Routed::Answered(failure.into_outcome()),
                },
                None => refuse(&format!("there is no tool {:?}", format!("{name:.100}"))),
            },
            (Method::CallTool, None) => refuse("'name' must be a string"),
            (Method::ListTools, _) if has_cursor() => {
                refuse("the list has one page; give no cursor")
            }
            (Method::ListTools, _) => {
                let tools = self.entries.iter().filter(is_visible).map(CatalogueEntry::definition);
                Routed::Answered(Ok(Object::new().raw("tools", Json::array(tools).raw()).finish()))
            }
            _ => Routed::Other,
        }
    }

    /// What to give [`Transport::detach`](crate::Transport::detach) before the tool that `request`
    /// calls is run, if anything.
    pub fn task_policy(&self, request: &Request) -> Option<&TaskPolicy> {
        let name = request.target().filter(|_| request.envelope().method == Method::CallTool);
        self.get(name?)?.task_policy()
    }

    fn get(&self, name: &str) -> Option<&CatalogueEntry<T>> {
        Some(&self.entries[self.by_name[self.position(name).ok()?]])
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.by_name.binary_search_by_key(&name, |&index| self.entries[index].name())
    }
}

impl<T> Default for Catalogue<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> CatalogueEntry<T> {
    /// Checks a definition.
    pub fn new(tool: Tool, value: T) -> Result<Self, ToolError> {
        Ok(Self { tool: Arc::new(Checked::new(tool)?), value })
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.tool.name
    }

    /// Its entry in `tools/list`.
    pub fn definition(&self) -> &Json {
        &self.tool.listed
    }

    /// When a call to the tool becomes a task, if one can.
    pub fn task_policy(&self) -> Option<&TaskPolicy> {
        self.tool.task.as_ref()
    }

    /// What a caller needs.
    pub fn access(&self) -> &Access {
        &self.tool.access
    }

    /// Checks the caller and the `Mcp-Param-*` headers, and reads the arguments for
    /// [`Request::tool_arguments`].
    pub fn admit(&self, request: &Request) -> Result<(), ToolFailure> {
        self.tool.access.check(request)?;
        let reading = self.tool.reader.reading(request.raw_arguments());
        // With no header and no mirrored argument there is nothing to compare, which saves a pass.
        if request.head().has(Header::Param)
            || !reading.as_ref().is_ok_and(|it| !it.may_be_mirrored)
        {
            self.tool.bindings.verify(request)?;
        }
        if let Some(respelled) = reading?.respelled {
            request.0.respelled.get_or_init(|| Box::new(respelled));
        }
        Ok(())
    }
}
