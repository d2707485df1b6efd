//! A tool's handler, and what a call must pass to reach it.

use std::sync::Arc;

use mcp_sansio::serde_json::Value;
use mcp_sansio::{CatalogueEntry, Json, Misfit, Tool, ToolError, ToolFailure};

use crate::app::{Call, Check, Handler, WeakServer};
use crate::offer::shelf::Answer;

pub(super) type Validator = Arc<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

/// All of a tool but its handler.
pub(super) type Definition = CatalogueEntry<Checks>;

/// What a tool's arguments must pass.
#[derive(Clone)]
pub(in crate::offer) struct Checks {
    /// The true schema of the arguments, where that is not the listed one.
    schema: Option<Json>,
    check: Option<Arc<Check>>,
    pub(super) validators: Vec<Validator>,
}

/// A [`Runner`] with a handler of any type.
pub(in crate::offer) trait AnyRunner: Send + Sync {
    fn definition(&self) -> &Definition;

    /// The same handler under another definition.
    fn redefined(&self, definition: Definition) -> Arc<dyn AnyRunner>;

    /// The checks and the handler share one boxed future.
    fn run(self: Arc<Self>, call: Call) -> Answer;

    fn attached(&self, server: WeakServer);
}

pub(super) struct Runner<H> {
    pub(super) definition: Definition,
    pub(super) handler: Arc<H>,
}

/// `schema` is the true one, if `tool` lists another.
pub(super) fn define(tool: Tool, schema: Option<Json>) -> Result<Definition, ToolError> {
    Definition::new(tool, Checks { schema, check: None, validators: Vec::new() })
}

/// Has the tool's arguments checked against `rules`.
pub(super) fn add_check(tool: &mut Definition, rules: &Json) -> Result<(), ToolError> {
    let check = Check::new(rules).map_err(|why| ToolError::Validator(tool.name().into(), why))?;
    tool.value.check = check.map(Arc::new);
    Ok(())
}

pub(super) fn true_schema(tool: &Definition) -> Json {
    let schema = tool.value.schema.clone().or_else(|| tool.definition().get("inputSchema"));
    schema.expect("a tool has a schema")
}

impl<H: Handler> AnyRunner for Runner<H> {
    fn definition(&self) -> &Definition {
        &self.definition
    }

    fn redefined(&self, definition: Definition) -> Arc<dyn AnyRunner> {
        Arc::new(Self { definition, handler: self.handler.clone() })
    }

    fn run(self: Arc<Self>, call: Call) -> Answer {
        Box::pin(async move {
            if let Err(failure) = prepare(&self.definition, &call) {
                return failure.into_outcome();
            }
            let handler = |call: Call| H::call(&self.handler, call);
            match self.definition.task_policy() {
                // Its own box keeps the future of every other call small.
                Some(policy) if policy.is_required() || call.server().config().has_tasks() => {
                    Box::pin(call.run_as_task(policy, handler)).await
                }
                _ => handler(call).await,
            }
        })
    }

    fn attached(&self, server: WeakServer) {
        H::attached(&self.handler, server);
    }
}

/// Checks the caller, and reads and checks the arguments.
fn prepare(tool: &Definition, call: &Call) -> Result<(), ToolFailure> {
    tool.admit(call)?;
    let Checks { check, validators, .. } = &tool.value;
    if let Some(check) = check {
        check.run(call.argument_text())?;
    }
    if !validators.is_empty() {
        let arguments: Value = call.tool_arguments()?;
        validators.iter().try_for_each(|it| it(&arguments)).map_err(|it| Misfit::new("", it))?;
    }
    Ok(())
}
