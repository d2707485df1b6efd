//! Changes a registry while it serves.

use std::any::Any;
use std::sync::{Arc, Weak};
use std::{fmt, mem};

use mcp_sansio::serde_json::{Map, Value};
use mcp_sansio::{Error, Request};

use super::home::{Home, OnRepeat, Part};
use super::registry::Registry;
use super::shelf::{Amendment, Answer, Entry, Kind, OfferError, Shelf};
use super::snapshots::Snapshots;
use crate::app::{Call, Rule, Visibility, WeakServer};

/// Adds, replaces and removes the entries of a [`Registry`] while its server runs.
///
/// Clients that listen hear of each change. Calls that are running finish. A change holds in this
/// process alone, so each replica must make it.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// let tools = Tools::new();
/// let handle = tools.handle();
/// let server = Server::new(Config::builder("notes", "1.0.0").build()?, tools)?;
///
/// let pong = |_: Call| async { Ok(text_result("pong")) };
/// handle.add(Tools::new().tool(Tool::new("ping", "Answers."), pong)?)?;
/// assert!(handle.remove("ping"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct RegistryHandle<K: Kind>(pub(super) Arc<Snapshots<Shelf<K>>>);

impl<K: Kind> RegistryHandle<K> {
    /// Adds all that `registry` has, or nothing if a name is taken.
    pub fn add(&self, registry: Registry<K>) -> Result<(), OfferError> {
        self.merge(&registry.home, OnRepeat::Fail)
    }

    /// Adds all that `registry` has. An entry takes the place of one with its name.
    pub fn replace(&self, registry: Registry<K>) -> Result<(), OfferError> {
        self.merge(&registry.home, OnRepeat::Replace)
    }

    /// Removes the entry with this name, URI or template, and says whether there was one.
    ///
    /// A resource's rules and scopes go on guarding its URIs until the same URI or template is added
    /// again. So the registry keeps those, and for URIs that come and go without end a template is better.
    pub fn remove(&self, name: &str) -> bool {
        let (owner, key) = (self.owner(), K::key(name));
        let removed = owner.0.change(|it| it.remove(&key));
        removed.inspect(|_| owner.publish()).is_some()
    }

    pub(super) fn new(home: Weak<Home>) -> Self {
        Self(Arc::new(Snapshots::new(Shelf { home, ..Shelf::default() })))
    }

    pub(super) fn merge(&self, other: &Home, on_repeat: OnRepeat) -> Result<(), OfferError> {
        // The home is gone if the server is, and then there is nobody to serve.
        let home = self.owner().0.read(|it| it.home.upgrade());
        home.map_or(Ok(()), |home| home.merge(self, other, on_repeat))
    }

    /// Puts entries in, under the rules of this registry and of each that it was merged into.
    pub(super) fn insert(
        &self,
        mut entries: Vec<Entry<K>>,
        on_repeat: OnRepeat,
    ) -> Result<(), OfferError> {
        let (amendments, target) =
            self.0.read(|it| (it.amendments.clone(), it.merged_into.clone()));
        for entry in &mut entries {
            amendments.iter().try_for_each(|amend| amend(entry))?;
        }
        if let Some(target) = target {
            return target.insert(entries, on_repeat);
        }
        for server in self.servers() {
            entries.iter().for_each(|entry| K::attached(&entry.item, &server));
        }
        self.put(&entries, on_repeat)?;
        if !entries.is_empty() {
            self.publish();
        }
        Ok(())
    }

    /// Puts the entries that are there, and those to come, under `rule`.
    pub(super) fn add_rule(&self, rule: Rule) {
        self.0.change(|it| it.has_rules = true);
        let amended = self.amend(Arc::new(move |entry: &mut Entry<K>| {
            entry.rules.extend((!K::is_page(entry)).then(|| rule.clone()));
            Ok(())
        }));
        amended.expect("a rule refuses no entry");
    }

    /// Applies `amend` to the entries that are there, and to those to come.
    pub(super) fn amend(&self, amend: Amendment<K>) -> Result<(), OfferError> {
        let mut entries = self.0.change(|it| {
            it.amendments.push(amend.clone());
            it.listing.entries().to_vec()
        });
        entries.iter_mut().try_for_each(|entry| amend(entry))?;
        self.put(&entries, OnRepeat::Replace)
    }

    pub(super) fn put(&self, entries: &[Entry<K>], on_repeat: OnRepeat) -> Result<(), OfferError> {
        let displaced = self.0.change(|shelf| {
            if on_repeat == OnRepeat::Fail {
                shelf.check_keys(entries)?;
            }
            Ok(Vec::from_iter(entries.iter().filter_map(|entry| shelf.put(entry.clone()))))
        });
        displaced.map(drop)
    }

    /// The handle of the shelf that holds this one's entries.
    pub(super) fn owner(&self) -> Self {
        self.0.read(|it| it.merged_into.clone()).map_or_else(|| self.clone(), |it| it.owner())
    }

    fn servers(&self) -> Vec<WeakServer> {
        self.0.read(|it| it.home.upgrade()).map(|home| home.servers()).unwrap_or_default()
    }

    fn publish(&self) {
        for server in self.servers().iter().filter_map(WeakServer::upgrade) {
            server.publish(&K::change());
        }
    }

    fn of(part: &dyn Part) -> Option<&Self> {
        (part as &dyn Any).downcast_ref()
    }
}

impl<K: Kind> Part for RegistryHandle<K> {
    fn takes(&self, request: &Request) -> bool {
        K::takes(request)
    }

    fn knows(&self, request: &Request) -> bool {
        request.target().is_some_and(|name| self.0.read(|shelf| shelf.listing.get(name).is_some()))
    }

    fn defers(&self, request: &Request) -> bool {
        self.0.read(|shelf| K::defers(shelf, request))
    }

    fn is_respelled(&self, uri: &str) -> bool {
        K::is_respelled(&self.0.snapshot(), uri)
    }

    fn dispatch(&self, call: Call) -> Answer {
        self.0.read(|shelf| K::dispatch(shelf, call))
    }

    fn check_access(&self, call: &Call) -> Result<(), Error> {
        K::check_access(&self.0.snapshot(), call)
    }

    fn declare(&self, capabilities: &mut Map<String, Value>) {
        K::declare(&self.0.snapshot(), capabilities);
    }

    fn visibility(&self) -> Option<Visibility> {
        K::visibility(self)
    }

    fn attached(&self, server: &WeakServer) {
        self.0.snapshot().listing.entries().iter().for_each(|it| K::attached(&it.item, server));
    }

    fn guard(&self, rule: &Rule) {
        if !self.0.read(|it| it.has_only_pages()) {
            self.add_rule(rule.clone());
        }
    }

    fn noun(&self) -> &'static str {
        K::NOUN
    }

    fn empty(&self, home: Weak<Home>) -> Arc<dyn Part> {
        Arc::new(Self::new(home))
    }

    fn check_keys(&self, other: &dyn Part) -> Result<(), OfferError> {
        let Some(other) = Self::of(other) else { return Ok(()) };
        self.owner().0.snapshot().check_keys(other.0.snapshot().listing.entries())
    }

    fn absorb(&self, other: &dyn Part, on_repeat: OnRepeat) -> Result<(), OfferError> {
        let Some(other) = Self::of(other) else { return Ok(()) };
        let (theirs, owner) = (other.0.snapshot(), self.owner());
        self.insert(theirs.listing.entries().to_vec(), on_repeat)?;
        owner.0.change(|it| {
            it.is_live |= theirs.is_live;
            it.cache = it.cache.or(theirs.cache);
            it.listing.page_size = it.listing.page_size.or(theirs.listing.page_size);
        });
        // A registry that is merged into itself would forward for ever.
        if !Arc::ptr_eq(&other.0, &owner.0) {
            other.0.change(|it| it.merged_into = Some(self.clone()));
        }
        Ok(())
    }

    fn clear(&self) {
        drop(self.0.change(|it| (mem::take(&mut it.listing), mem::take(&mut it.derived))));
    }
}

impl<K: Kind> fmt::Debug for RegistryHandle<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.snapshot().listing.entries().iter().map(K::label)).finish()
    }
}
