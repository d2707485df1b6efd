//! A small registry of tools.

use std::collections::BTreeMap;
use std::fmt;
use std::future::ready;
use std::sync::{Arc, OnceLock};

use mcp_sansio::{
    Error, Filter, HeaderBindings, Json, Request, SchemaError, SessionEnd, SessionId,
};

use super::call::Call;
use super::handler::{AnyHandler, Boxed, Handler};
use super::server::WeakServer;
use super::subscription::Subscription;

/// A [`Handler`] that answers `tools/list` and `tools/call`, and checks `Mcp-Param-*` headers.
///
/// It does not check arguments against the schema; [`Request::arguments`] checks them against a
/// type.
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
#[derive(Default)]
pub struct Tools {
    definitions: Vec<Json>,
    /// In the order of [`Tools::position`].
    tools: Vec<Tool>,
    list: OnceLock<Json>,
    otherwise: Option<Arc<dyn AnyHandler>>,
}

struct Tool {
    name: String,
    bindings: HeaderBindings,
    handler: Arc<dyn AnyHandler>,
}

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
}

impl Tools {
    /// A registry with no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool. `definition` is its entry in `tools/list`, with a `name` and an `inputSchema`.
    pub fn tool(
        mut self,
        definition: impl Into<Json>,
        handler: impl Handler,
    ) -> Result<Self, ToolError> {
        let definition: Json = definition.into();
        let string = |object: &Json, key: &str| object.get(key)?.parse::<String>().ok();
        let name = string(&definition, "name")
            .filter(|name| !name.is_empty())
            .ok_or(ToolError::Unnamed)?;
        let schema = definition
            .get("inputSchema")
            .filter(|it| string(it, "type").as_deref() == Some("object"));
        let schema = schema.ok_or_else(|| ToolError::NoSchema(name.clone()))?;
        let bindings = HeaderBindings::from_schema(&schema)
            .map_err(|error| ToolError::Header(name.clone(), error))?;
        let Err(index) = self.position(name.as_bytes()) else {
            return Err(ToolError::Repeated(name));
        };
        self.tools.insert(index, Tool { name, bindings, handler: Arc::new(handler) });
        self.definitions.push(definition);
        self.list.take();
        Ok(self)
    }

    /// Gives all that is not about tools to `handler`: other methods, notifications,
    /// subscriptions and sessions.
    #[must_use]
    pub fn otherwise(mut self, handler: impl Handler) -> Self {
        self.otherwise = Some(Arc::new(handler));
        self
    }

    fn dispatch(&self, call: Call) -> Boxed<Result<Json, Error>> {
        let handler = match call.method() {
            "tools/list" => return Box::pin(ready(Ok(self.list()))),
            "tools/call" => self.find(&call),
            method => self.otherwise.as_ref().ok_or_else(|| Error::method_not_found(method)),
        };
        match handler {
            Ok(handler) => handler.clone().call(call),
            Err(error) => Box::pin(ready(Err(error))),
        }
    }

    fn find(&self, call: &Call) -> Result<&Arc<dyn AnyHandler>, Error> {
        let name =
            call.target_bytes().ok_or_else(|| Error::invalid_params("'name' must be a string"))?;
        let unknown = || {
            let name = call.target().unwrap_or_default();
            Error::invalid_params(format!("there is no tool {:?}", format!("{name:.100}")))
        };
        let tool = &self.tools[self.position(name).map_err(|_| unknown())?];
        tool.bindings.verify(call)?;
        Ok(&tool.handler)
    }

    /// Lengths are compared first, since that is cheaper.
    fn position(&self, name: &[u8]) -> Result<usize, usize> {
        self.tools.binary_search_by_key(&(name.len(), name), |tool| {
            (tool.name.len(), tool.name.as_bytes())
        })
    }

    fn list(&self) -> Json {
        let list = || {
            Json::encode(&BTreeMap::from([("tools", &self.definitions)]))
                .expect("JSON always serialises")
        };
        self.list.get_or_init(list).clone()
    }
}

impl Handler for Tools {
    async fn call(&self, call: Call) -> Result<Json, Error> {
        self.dispatch(call).await
    }

    fn boxed_call(self: Arc<Self>, call: Call) -> Boxed<Result<Json, Error>> {
        self.dispatch(call)
    }

    async fn notification(&self, request: Request) -> Result<(), Error> {
        match &self.otherwise {
            Some(handler) => handler.clone().notification(request).await,
            None => Ok(()),
        }
    }

    async fn listen(&self, request: Request, filter: Filter) -> Result<Filter, Error> {
        match &self.otherwise {
            Some(handler) => handler.clone().listen(request, filter).await,
            None => Ok(filter),
        }
    }

    fn attached(&self, server: WeakServer) {
        let tools = self.tools.iter().map(|tool| &tool.handler);
        for handler in tools.chain(&self.otherwise) {
            handler.attached(server.clone());
        }
    }

    fn subscription_opened(&self, subscription: Subscription) {
        if let Some(handler) = &self.otherwise {
            handler.subscription_opened(subscription);
        }
    }

    fn session_opened(&self, session: SessionId) {
        if let Some(handler) = &self.otherwise {
            handler.session_opened(session);
        }
    }

    fn session_ended(&self, session: SessionId, reason: SessionEnd) {
        if let Some(handler) = &self.otherwise {
            handler.session_ended(session, reason);
        }
    }
}

impl fmt::Debug for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tools.iter().map(|tool| &tool.name)).finish()
    }
}
