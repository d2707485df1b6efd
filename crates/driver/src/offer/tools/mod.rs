//! A registry of tools.

#[cfg(feature = "schemars")]
mod finite;
#[cfg(feature = "schemars")]
mod output;
mod runner;
#[cfg(feature = "schemars")]
mod typed;

use std::fmt::Display;
use std::future::ready;
use std::sync::Arc;

use mcp_sansio::serde_json::{Map, Value};
use mcp_sansio::{Change, Error, Request, Tool, ToolError, json};

#[cfg(feature = "schemars")]
pub use self::output::Reply;
use self::runner::{AnyRunner, Definition, Runner, add_check, define, true_schema};
use super::handle::RegistryHandle;
use super::registry::Registry;
use super::shelf::{Answer, Entry, Kind, Shelf, hinted};
use crate::app::{Call, Handler, WeakServer, telemetry};

/// A [`Registry`] that answers `tools/list` and `tools/call`, and checks `Mcp-Param-*` headers.
///
/// With the feature `schemars`, `typed` adds a function and derives its schemas. Arguments are
/// [read](mcp_sansio::Reader) by their schema, and with the default feature `validation` they are
/// checked against it before the tool runs.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// let ping = json!({ "name": "ping", "inputSchema": { "type": "object" } });
/// let pong = |_: Call| async { Ok(text_result("pong")) };
/// let tools = Tools::new().tool(ping.clone(), pong)?;
///
/// assert_eq!(tools.tool(ping, pong).unwrap_err(), ToolError::Repeated("ping".into()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub type Tools = Registry<OfTools>;

/// Changes the tools of a server that runs.
pub type ToolsHandle = RegistryHandle<OfTools>;

/// The kind of [`Tools`].
#[derive(Clone, Debug, Default)]
pub struct OfTools;

impl Tools {
    /// Adds a tool. `definition` is its entry in `tools/list`, with a `name` and an `inputSchema`.
    pub fn tool(
        self,
        definition: impl Into<Tool>,
        handler: impl Handler,
    ) -> Result<Self, ToolError> {
        let mut definition = define(definition.into(), None)?;
        let schema = true_schema(&definition);
        add_check(&mut definition, &schema)?;
        self.with_runner(definition, handler)
    }

    /// Adds rules of your own for each call's arguments. `make` gets each tool's true schema, once,
    /// and gives the check, which runs after the library's. The model sees a check's error.
    pub fn validate<V, E>(
        self,
        make: impl Fn(&Value) -> Result<V, E> + Send + Sync + 'static,
    ) -> Result<Self, ToolError>
    where
        V: Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
        E: Display,
    {
        self.own.amend(Arc::new(move |Entry { key, item, .. }: &mut Entry<OfTools>| {
            let refused =
                |why: &dyn Display| ToolError::Validator(key.to_string(), why.to_string());
            let mut definition = item.definition().clone();
            let schema = true_schema(&definition).parse().map_err(|why| refused(&why))?;
            let validator = make(&schema).map_err(|why| refused(&why))?;
            definition.value.validators.push(Arc::new(validator));
            *item = item.redefined(definition);
            Ok(())
        }))?;
        Ok(self)
    }

    fn with_runner(self, tool: Definition, handler: impl Handler) -> Result<Self, ToolError> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if tool.name().len() > 128 || !tool.name().bytes().all(is_allowed) {
            telemetry::odd_tool_name(tool.name());
        }
        let runner = Arc::new(Runner { definition: tool.clone(), handler: Arc::new(handler) });
        let (listed, access) = (tool.definition().clone(), tool.access().clone());
        self.with(Entry::new(tool.name(), listed, access, runner as Arc<dyn AnyRunner>)?)
    }
}

impl Kind for OfTools {
    type Item = Arc<dyn AnyRunner>;

    const NOUN: &str = "tool";

    fn change() -> Change {
        Change::tools()
    }

    fn takes(request: &Request) -> bool {
        matches!(request.method(), "tools/call" | "tools/list")
    }

    fn dispatch(shelf: &Arc<Shelf<Self>>, call: Call) -> Answer {
        if !shelf.has_rules {
            return serve(shelf, call);
        }
        let shelf = shelf.clone();
        Box::pin(async move {
            let running = serve(&shelf, call);
            drop(shelf);
            running.await
        })
    }

    fn check_access(shelf: &Shelf<Self>, call: &Call) -> Result<(), Error> {
        shelf.check_target(call)
    }

    fn declare(shelf: &Shelf<Self>, capabilities: &mut Map<String, Value>) {
        if shelf.is_live || !shelf.listing.entries().is_empty() {
            capabilities.insert("tools".into(), json!({ "listChanged": true }));
        } else {
            // An empty list is answered, so the config may declare tools or leave them out.
            capabilities.remove("tools");
        }
    }

    fn attached(item: &Self::Item, server: &WeakServer) {
        item.attached(server.clone());
    }
}

/// The only code of the application's that this runs is the rules.
///
/// A tool is listed for a caller who lacks its scopes, so that a model can ask for it.
fn serve(shelf: &Shelf<OfTools>, call: Call) -> Answer {
    if call.method() == "tools/list" {
        let page = shelf.listing.page(&call, "tools", &|it| it.is_visible(call.principal()));
        return Box::pin(ready(page.map(|page| hinted(page, shelf.cache, shelf.has_rules))));
    }
    match shelf.listing.target(&call) {
        Ok(Entry { item, .. }) => item.clone().run(call),
        Err(error) => Box::pin(ready(Err(error))),
    }
}
