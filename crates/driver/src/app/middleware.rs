//! A handler of any type, and middleware around one.

use std::fmt;
use std::sync::Arc;

use mcp_sansio::{Error, Filter, Json, Principal, Request, SessionEnd, SessionId};

use super::call::Call;
use super::handler::{Boxed, Erased, Handler, erased};
use super::server::WeakServer;
use super::subscription::Subscription;
use super::visibility::Visibility;

/// A [`Handler`] of any type, for a list of handlers or to share one. Clones are the same handler.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// let pong = AnyHandler::new(|_: Call| async { Ok(text_result("pong")) });
/// let tools = Tools::new()
///     .tool(Tool::new("ping", "Answers."), pong.clone())?
///     .tool(Tool::new("knock", "Answers too."), pong)?;
/// # Ok::<(), ToolError>(())
/// ```
#[derive(Clone)]
pub struct AnyHandler {
    /// It takes the calls: the outermost middleware, if there is any.
    calls: Arc<dyn Erased>,
    /// It takes everything else, so that no middleware has to pass that on.
    hooks: Arc<dyn Erased>,
    visibility: Option<Visibility>,
}

impl AnyHandler {
    /// Erases the type of `handler`.
    pub fn new(handler: impl Handler) -> Self {
        let handler = erased(handler);
        Self { calls: handler.clone(), visibility: handler.visibility(), hooks: handler }
    }

    /// Adds a rule to any that it has. A caller must pass all of them.
    pub(super) fn with_visibility(self, rule: Visibility) -> Self {
        let visibility = Some(self.visibility.into_iter().fold(rule, Visibility::and));
        Self { visibility, ..self }
    }

    pub(super) fn wrap<F, R>(self, middleware: F) -> Self
    where
        F: Fn(Call, Self) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Json, Error>> + Send + 'static,
    {
        let (hooks, visibility) = (self.hooks.clone(), self.visibility.clone());
        let wrapped = move |call: Call| {
            let running = self.hooks.check_access(&call).map(|()| middleware(call, self.clone()));
            async move { running?.await }
        };
        Self { calls: erased(wrapped), hooks, visibility }
    }
}

impl Handler for AnyHandler {
    async fn call(&self, call: Call) -> Result<Json, Error> {
        call.check_rule_is_known(self.visibility.as_ref())?;
        self.calls.call(call).await
    }

    fn boxed_call(self: &Arc<Self>, call: Call) -> Boxed<Result<Json, Error>> {
        self.calls.call(call)
    }

    async fn notification(&self, request: Request) -> Result<(), Error> {
        self.hooks.notification(request).await
    }

    async fn listen(&self, request: Request, filter: Filter) -> Result<Filter, Error> {
        self.hooks.listen(request, filter).await
    }

    fn visibility(&self) -> Option<Visibility> {
        self.visibility.clone()
    }

    fn knows(&self, request: &Request) -> bool {
        self.hooks.knows(request)
    }

    fn attached(&self, server: WeakServer) {
        self.hooks.attached(server);
    }

    fn subscription_opened(&self, subscription: Subscription) {
        self.hooks.subscription_opened(subscription);
    }

    fn session_opened(&self, session: SessionId) {
        self.hooks.session_opened(session);
    }

    fn session_ended(&self, session: SessionId, reason: SessionEnd) {
        self.hooks.session_ended(session, reason);
    }

    fn session_logged_in(&self, session: SessionId, principal: &Principal) {
        self.hooks.session_logged_in(session, principal);
    }

    fn resource_unsubscribed(&self, session: SessionId, uri: &str) {
        self.hooks.resource_unsubscribed(session, uri);
    }

    fn check_access(&self, call: &Call) -> Result<(), Error> {
        self.hooks.check_access(call)
    }

    fn capabilities(&self) -> Json {
        self.hooks.capabilities()
    }
}

impl fmt::Debug for AnyHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnyHandler").finish_non_exhaustive()
    }
}
