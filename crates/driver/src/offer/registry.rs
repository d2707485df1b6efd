//! The handler that tools, resources and prompts have in common.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use mcp_sansio::{CacheHint, Error, Filter, Json, Principal, Request, SessionEnd, SessionId};

use super::handle::RegistryHandle;
use super::home::{Home, OnRepeat, Part};
use super::shelf::{Answer, Entry, Kind, OfferError};
use crate::app::{Call, Handler, Rule, Subscription, Visibility, WeakServer, erased};

/// A [`Handler`] that lists and serves named entries. Use it as [`Tools`](crate::api::Tools),
/// `Resources` or `Prompts`, and [`merge`](Self::merge) those to serve several kinds.
///
/// The server's capabilities follow from what is registered.
pub struct Registry<K: Kind> {
    pub(super) own: RegistryHandle<K>,
    pub(super) home: Arc<Home>,
}

impl<K: Kind> Registry<K> {
    /// A registry with nothing in it.
    pub fn new() -> Self {
        let mut own = None;
        let home = Arc::new_cyclic(|home| {
            Home::new(Arc::new(own.insert(RegistryHandle::new(home.clone())).clone()))
        });
        Self { own: own.expect("the home is made with its shelf"), home }
    }

    /// Adds all that `other` serves, which may be of another kind.
    ///
    /// Its entries keep its rules, and its handles work on. Its page size and its cache hint count
    /// where this registry has none for that kind.
    pub fn merge<L: Kind>(self, other: Registry<L>) -> Result<Self, OfferError> {
        self.own.merge(&other.home, OnRepeat::Fail)?;
        Ok(self)
    }

    /// Gives all that no registry answers to `handler`: other methods, notifications,
    /// subscriptions and sessions.
    #[must_use]
    pub fn otherwise(self, handler: impl Handler) -> Self {
        drop(self.home.0.change(|it| it.otherwise.replace(erased(handler))));
        self
    }

    /// Shows a caller only those entries for which `allows` holds. To that caller the others do not
    /// exist. It gets a tool's or a prompt's name, or a resource's URI, and must not block.
    ///
    /// It covers this kind, and every other kind that has been [merged](Self::merge) in so far. To give
    /// one kind a rule of its own, set that before the merge.
    #[must_use]
    pub fn visible(
        self,
        allows: impl Fn(Option<&Principal>, &str) -> bool + Send + Sync + 'static,
    ) -> Self {
        let rule: Rule = Arc::new(allows);
        self.home.guard_others(&self.own, &rule);
        self.own.add_rule(rule);
        self
    }

    /// Lists at most so many entries of this kind in a page. With 0, the default, the list is one
    /// page, since some clients never ask for a second.
    ///
    /// Where a template lists its resources, the default is 1,000.
    #[must_use]
    pub fn page_size(self, entries: usize) -> Self {
        self.own.0.change(|it| it.listing.page_size = NonZeroUsize::new(entries));
        self
    }

    /// Lets clients keep the list of this kind. Under a rule or scopes, the hint is always private.
    #[must_use]
    pub fn cache(self, hint: CacheHint) -> Self {
        self.own.0.change(|it| it.cache = Some(hint));
        self
    }

    /// A handle that changes the entries of this kind while the server runs.
    pub fn handle(&self) -> RegistryHandle<K> {
        self.own.0.change(|it| it.is_live = true);
        self.own.clone()
    }

    pub(super) fn with(self, entry: Entry<K>) -> Result<Self, OfferError> {
        self.own.insert(vec![entry], OnRepeat::Fail)?;
        Ok(self)
    }

    fn dispatch(&self, call: Call) -> Answer {
        if K::takes(&call) { self.own.dispatch(call) } else { self.home.dispatch(call) }
    }
}

impl<K: Kind> Handler for Registry<K> {
    async fn call(&self, call: Call) -> Result<Json, Error> {
        call.check_rule_is_known(self.home.visibility().as_ref())?;
        self.home.meet(call.server());
        self.dispatch(call).await
    }

    fn boxed_call(self: &Arc<Self>, call: Call) -> Answer {
        self.dispatch(call)
    }

    async fn notification(&self, request: Request) -> Result<(), Error> {
        match self.home.otherwise() {
            Some(handler) => handler.notification(request).await,
            None => Ok(()),
        }
    }

    async fn listen(&self, request: Request, mut filter: Filter) -> Result<Filter, Error> {
        self.home.drop_respelled(&mut filter);
        match self.home.otherwise() {
            Some(handler) => handler.listen(request, filter).await,
            None => Ok(filter.by_default()),
        }
    }

    fn capabilities(&self) -> Json {
        self.home.capabilities()
    }

    fn visibility(&self) -> Option<Visibility> {
        self.home.visibility()
    }

    fn knows(&self, request: &Request) -> bool {
        self.home.knows(request)
    }

    fn attached(&self, server: WeakServer) {
        self.home.attached(&server);
    }

    fn subscription_opened(&self, subscription: Subscription) {
        if let Some(handler) = self.home.otherwise() {
            handler.subscription_opened(subscription);
        }
    }

    fn session_opened(&self, session: SessionId) {
        if let Some(handler) = self.home.otherwise() {
            handler.session_opened(session);
        }
    }

    fn session_ended(&self, session: SessionId, reason: SessionEnd) {
        if let Some(handler) = self.home.otherwise() {
            handler.session_ended(session, reason);
        }
    }

    fn session_logged_in(&self, session: SessionId, principal: &Principal) {
        if let Some(handler) = self.home.otherwise() {
            handler.session_logged_in(session, principal);
        }
    }

    fn resource_unsubscribed(&self, session: SessionId, uri: &str) {
        if let Some(handler) = self.home.otherwise() {
            handler.resource_unsubscribed(session, uri);
        }
    }

    fn check_access(&self, call: &Call) -> Result<(), Error> {
        self.home.check_access(call)
    }
}

impl<K: Kind> Default for Registry<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Kind> fmt::Debug for Registry<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.own.fmt(f)
    }
}
