//! A tool's handler, and what a call must pass to reach it.

use std::sync::Arc;

use mcp_sansio::serde_json::Value;
use mcp_sansio::{CatalogueEntry, Json, Misfit, Tool, ToolError, ToolFailure};

use crate::app::{Call, Check, Handler, WeakServer};
use crate::offer::shelf::Answer;

pub(super) type Validator = Arc<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;
pub(super) type Item = CatalogueEntry<Arc<Runner>>;

#[derive(Clone)]
pub(in crate::offer) struct Runner {
    pub(super) handler: Arc<dyn ToolHandler>,
    /// The true schema of the arguments, where that is not the listed one.
    schema: Option<Json>,
    check: Option<Arc<Check>>,
    pub(super) validators: Vec<Validator>,
}

/// A [`Handler`] of any type, as a tool. The checks and the handler share one boxed future, so the
/// arguments are read under no lock and at no further allocation.
pub(super) trait ToolHandler: Send + Sync {
    fn run(self: Arc<Self>, item: Item, call: Call) -> Answer;
    fn attached(&self, server: WeakServer);
}

/// `schema` is the true one, if the definition lists another.
pub(super) fn item(
    definition: Tool,
    handler: impl Handler,
    schema: Option<Json>,
) -> Result<Item, ToolError> {
    let runner = Runner { handler: Arc::new(handler), schema, check: None, validators: Vec::new() };
    Item::new(definition, Arc::new(runner))
}

/// Has the arguments of `item` checked against `rules`.
pub(super) fn add_check(item: &mut Item, rules: &Json) -> Result<(), ToolError> {
    let check = Check::new(rules).map_err(|why| ToolError::Validator(item.name().into(), why))?;
    Arc::make_mut(&mut item.value).check = check.map(Arc::new);
    Ok(())
}

pub(super) fn true_schema(item: &Item) -> Json {
    let schema = item.value.schema.clone().or_else(|| item.definition().get("inputSchema"));
    schema.expect("a tool has a schema")
}

impl<H: Handler> ToolHandler for H {
    fn run(self: Arc<Self>, item: Item, call: Call) -> Answer {
        Box::pin(async move {
            if let Err(failure) = prepare(&item, &call) {
                return failure.into_outcome();
            }
            let handler = |call: Call| Handler::call(&*self, call);
            match item.task_policy() {
                // Its own box keeps the future of every other call small.
                Some(policy) if policy.is_required() || call.server().config().has_tasks() => {
                    Box::pin(call.run_as_task(policy, handler)).await
                }
                _ => handler(call).await,
            }
        })
    }

    fn attached(&self, server: WeakServer) {
        Handler::attached(self, server);
    }
}

/// Checks the caller, and reads and checks the arguments.
fn prepare(item: &Item, call: &Call) -> Result<(), ToolFailure> {
    item.admit(call)?;
    let Runner { check, validators, .. } = &*item.value;
    if let Some(check) = check {
        check.run(call.argument_text())?;
    }
    if !validators.is_empty() {
        let arguments: Value = call.tool_arguments()?;
        validators.iter().try_for_each(|it| it(&arguments)).map_err(|it| Misfit::new("", it))?;
    }
    Ok(())
}
