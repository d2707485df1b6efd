//! The application's side.

use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;

use mcp_sansio::{Error, Filter, Json, Principal, Request, SessionEnd, SessionId};

use super::call::Call;
use super::middleware::AnyHandler;
use super::server::WeakServer;
use super::subscription::Subscription;
use super::visibility::Visibility;

/// Answers MCP methods, for every adapter and every revision.
///
/// A closure `|call: Call| async move { .. }` is a handler, and so are [`Tools`](crate::api::Tools)
/// and [`blocking`](crate::api::blocking) functions. A future is dropped when its call is
/// cancelled. A panic costs that call a -32603, which tells the client nothing more.
///
/// The library itself answers `initialize`, `server/discover`, `ping`, `logging/setLevel` and the
/// subscription methods. [`offer_setup`](mcp_sansio::ConfigBuilder::offer_setup) passes two of those on.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// struct Motto;
///
/// impl Handler for Motto {
///     async fn call(&self, call: Call) -> Result<Json, Error> {
///         match (call.method(), call.target()) {
///             ("resources/read", Some(uri @ "app:motto")) => {
///                 Ok(json!({ "contents": [{ "uri": uri, "text": "Festina lente." }] }).into())
///             }
///             ("resources/read", Some(uri)) => Err(Error::resource_not_found(uri)),
///             (other, _) => Err(Error::method_not_found(other)),
///         }
///     }
/// }
/// ```
pub trait Handler: Send + Sync + 'static {
    /// Answers a request with a JSON object, or with [`Error::method_not_found`].
    fn call(&self, call: Call) -> impl Future<Output = Result<Json, Error>> + Send;

    /// Accepts or refuses a client's notification. By default all are accepted.
    fn notification(&self, request: Request) -> impl Future<Output = Result<(), Error>> + Send {
        drop(request);
        ready(Ok(()))
    }

    /// Narrows or refuses what a client wants to hear of.
    ///
    /// By default it hears of all that it asks for and [may see](Self::visibility). Where tokens are
    /// on and there is no such rule, it hears of no resource. A session's resources come here again
    /// when its token changes its scopes or its claims.
    fn listen(
        &self,
        request: Request,
        filter: Filter,
    ) -> impl Future<Output = Result<Filter, Error>> + Send {
        drop(request);
        ready(Ok(filter.by_default()))
    }

    /// The capabilities that it needs, as an object. It is asked once, when the server is built.
    ///
    /// One that the config declares stands as it is there. `null` for one says that the handler does
    /// not answer its methods, so that the default config does not declare it.
    fn capabilities(&self) -> Json {
        Json::empty_object()
    }

    /// The rule for who sees a resource, if it has one. It is asked once, when the server is built.
    ///
    /// A handler that wraps another must give that one's rule here, or calls to that one fail.
    fn visibility(&self) -> Option<Visibility> {
        None
    }

    /// Whether it has the tool or the prompt that `request` names, or else its method if MCP does not
    /// define that. It must not block.
    ///
    /// Only such a name goes into the name of the call's span, so that a client cannot make those up.
    fn knows(&self, _request: &Request) -> bool {
        false
    }

    /// Learns which server it belongs to, before anything else. For work outside a [`Call`].
    fn attached(&self, _server: WeakServer) {}

    /// Learns that a `subscriptions/listen` has been accepted. It must not block.
    fn subscription_opened(&self, _subscription: Subscription) {}

    /// Learns that a session has begun. It must not block.
    fn session_opened(&self, _session: SessionId) {}

    /// Learns that a session is over, after `session_opened` has returned. It must not block.
    fn session_ended(&self, _session: SessionId, _reason: SessionEnd) {}

    /// Learns that a session which began without a token is now `principal`'s. It must not block.
    fn session_logged_in(&self, _session: SessionId, _principal: &Principal) {}

    /// Learns that a session no longer hears of a resource which [`listen`](Self::listen) had accepted,
    /// so that whatever watches it can stop. It must not block.
    ///
    /// The client has unsubscribed, its new token may not see the resource, or the URI did not fit.
    /// [`session_ended`](Self::session_ended) stands for all that a session has left.
    fn resource_unsubscribed(&self, _session: SessionId, _uri: &str) {}

    /// Puts `middleware` around each call. Every other hook still reaches this handler.
    ///
    /// A caller who lacks the [scopes](mcp_sansio::Tool::scopes) of a tool, a prompt or a resource is refused first.
    ///
    /// ```
    /// # use mcp_sansio_driver::api::*;
    /// let members_only = Tools::new().around(async |call, next| {
    ///     call.require_login()?;
    ///     next.call(call).await
    /// });
    /// ```
    fn around<F, R>(self, middleware: F) -> AnyHandler
    where
        Self: Sized,
        F: Fn(Call, AnyHandler) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Json, Error>> + Send + 'static,
    {
        AnyHandler::new(self).wrap(middleware)
    }

    /// Lets a caller subscribe to a resource, and hear of its updates, only if `sees` holds for
    /// that caller and its URI. It must not block. It also decides the lists, reads and completions
    /// of a `Resources` registry. Any other handler must check those itself.
    ///
    /// ```
    /// # use mcp_sansio_driver::api::*;
    /// let handler = Tools::new().visible_resources(|principal, uri| {
    ///     let is_staff = principal.is_some_and(|it| it.scopes().any(|scope| scope == "hr"));
    ///     is_staff || uri.starts_with("kb://public/")
    /// });
    /// ```
    fn visible_resources(
        self,
        sees: impl Fn(Option<&Principal>, &str) -> bool + Send + Sync + 'static,
    ) -> AnyHandler
    where
        Self: Sized,
    {
        AnyHandler::new(self).with_visibility(Visibility::new(sees))
    }

    /// The part of [`call`](Self::call) that refuses a caller, which middleware comes after.
    #[doc(hidden)]
    fn check_access(&self, _call: &Call) -> Result<(), Error> {
        Ok(())
    }

    /// [`call`](Self::call) as a boxed future that has run none of the application's code. A
    /// handler that only picks another gives that one's box, and saves its own.
    #[doc(hidden)]
    fn boxed_call(self: &Arc<Self>, call: Call) -> Boxed<Result<Json, Error>>
    where
        Self: Sized,
    {
        let this = self.clone();
        Box::pin(async move { Handler::call(&*this, call).await })
    }
}

impl<F, R> Handler for F
where
    F: Fn(Call) -> R + Send + Sync + 'static,
    R: Future<Output = Result<Json, Error>> + Send,
{
    fn call(&self, call: Call) -> impl Future<Output = Result<Json, Error>> + Send {
        self(call)
    }
}

pub(crate) type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// A [`Handler`] of any type. None of its code runs until a future is polled.
pub(crate) trait Erased: Send + Sync {
    fn call(&self, call: Call) -> Boxed<Result<Json, Error>>;
    fn notification(&self, request: Request) -> Boxed<Result<(), Error>>;
    fn listen(&self, request: Request, filter: Filter) -> Boxed<Result<Filter, Error>>;
    fn visibility(&self) -> Option<Visibility>;
    fn knows(&self, request: &Request) -> bool;
    fn attached(&self, server: WeakServer);
    fn subscription_opened(&self, subscription: Subscription);
    fn session_opened(&self, session: SessionId);
    fn session_ended(&self, session: SessionId, reason: SessionEnd);
    fn session_logged_in(&self, session: SessionId, principal: &Principal);
    fn resource_unsubscribed(&self, session: SessionId, uri: &str);
    fn check_access(&self, call: &Call) -> Result<(), Error>;
    fn capabilities(&self) -> Json;
}

pub(crate) fn erased(handler: impl Handler) -> Arc<dyn Erased> {
    Arc::new(Arc::new(handler))
}

/// The inner `Arc` is for the futures that need the handler. A registry's calls do not, and so leave its count alone.
impl<H: Handler> Erased for Arc<H> {
    fn call(&self, call: Call) -> Boxed<Result<Json, Error>> {
        H::boxed_call(self, call)
    }

    fn notification(&self, request: Request) -> Boxed<Result<(), Error>> {
        let this = self.clone();
        Box::pin(async move { H::notification(&this, request).await })
    }

    fn listen(&self, request: Request, filter: Filter) -> Boxed<Result<Filter, Error>> {
        let this = self.clone();
        Box::pin(async move { H::listen(&this, request, filter).await })
    }

    fn visibility(&self) -> Option<Visibility> {
        H::visibility(self)
    }

    fn knows(&self, request: &Request) -> bool {
        H::knows(self, request)
    }

    fn attached(&self, server: WeakServer) {
        H::attached(self, server);
    }

    fn subscription_opened(&self, subscription: Subscription) {
        H::subscription_opened(self, subscription);
    }

    fn session_opened(&self, session: SessionId) {
        H::session_opened(self, session);
    }

    fn session_ended(&self, session: SessionId, reason: SessionEnd) {
        H::session_ended(self, session, reason);
    }

    fn session_logged_in(&self, session: SessionId, principal: &Principal) {
        H::session_logged_in(self, session, principal);
    }

    fn resource_unsubscribed(&self, session: SessionId, uri: &str) {
        H::resource_unsubscribed(self, session, uri);
    }

    fn check_access(&self, call: &Call) -> Result<(), Error> {
        H::check_access(self, call)
    }

    fn capabilities(&self) -> Json {
        H::capabilities(self)
    }
}
