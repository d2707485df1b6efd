//! The entries of one kind at one moment, and what each kind has to say for itself.

use std::sync::{Arc, Weak};

use mcp_sansio::serde_json::{Map, Value};
use mcp_sansio::{Access, CacheHint, Change, Error, Json, Principal, Request};

use super::handle::RegistryHandle;
use super::home::Home;
use super::listing::Listing;
use crate::app::{Boxed, Call, Rule, Verdict, Visibility, WeakServer};

/// Why a resource or a prompt cannot be added. It is a tool's error under another name.
pub type OfferError = mcp_sansio::ToolError;

pub(super) type Answer = Boxed<Result<Json, Error>>;

/// Changes an entry as it enters a registry. It is how a registry's rule stays with its entries.
pub(super) type Amendment<K> = Arc<dyn Fn(&mut Entry<K>) -> Result<(), OfferError> + Send + Sync>;

/// Tools, resources or prompts. A value of the type is what that kind derives from its entries.
pub(super) trait Kind: Clone + Default + Send + Sync + 'static {
    /// What an entry of this kind has beyond its name and definition.
    type Item: Clone + Send + Sync;

    const NOUN: &str;

    /// What to publish when the list has changed.
    fn change() -> Change;

    /// Whether `request` is about this kind.
    fn takes(request: &Request) -> bool;

    /// Answers a request that it takes. It leaves the application's code to the future, where a panic
    /// is contained.
    fn dispatch(shelf: &Arc<Shelf<Self>>, call: Call) -> Answer;

    /// Refuses a caller who lacks scopes. What is hidden must look like nothing, so it needs none.
    fn check_access(shelf: &Shelf<Self>, call: &Call) -> Result<(), Error>;

    /// Adds the capabilities that the shelf needs.
    fn declare(shelf: &Shelf<Self>, capabilities: &mut Map<String, Value>);

    /// The key of the entry that a user calls `name`.
    fn key(name: &str) -> String {
        name.into()
    }

    /// What a user calls the entry.
    fn label(entry: &Entry<Self>) -> &str {
        &entry.key
    }

    /// Whether a handler of the application's own should get `request` before this shelf does.
    fn defers(_shelf: &Shelf<Self>, _request: &Request) -> bool {
        false
    }

    /// Whether the entry is the page of an app, for which the rules of its tools stand.
    fn is_page(_entry: &Entry<Self>) -> bool {
        false
    }

    /// Whether `uri` leads to a resource that the lists, and so the changes, spell in another way.
    fn is_respelled(_shelf: &Shelf<Self>, _uri: &str) -> bool {
        false
    }

    fn visibility(_handle: &RegistryHandle<Self>) -> Option<Visibility> {
        None
    }

    fn attached(_item: &Self::Item, _server: &WeakServer) {}

    fn added(&mut self, _entry: &Entry<Self>) {}

    fn removed(&mut self, _entry: &Entry<Self>, _left: &[Entry<Self>]) {}
}

#[derive(Clone)]
pub(super) struct Entry<K: Kind> {
    pub(super) key: Arc<str>,
    pub(super) definition: Json,
    pub(super) access: Access,
    /// The rules of each registry that it has been in.
    pub(super) rules: Vec<Rule>,
    pub(super) item: K::Item,
}

#[derive(Clone, Default)]
pub(super) struct Shelf<K: Kind> {
    pub(super) listing: Listing<K>,
    pub(super) derived: K,
    pub(super) amendments: Vec<Amendment<K>>,
    pub(super) cache: Option<CacheHint>,
    /// Whether an entry has ever had a rule.
    pub(super) has_rules: bool,
    /// Whether an entry has ever needed a token.
    pub(super) has_scopes: bool,
    /// Whether the application has a handle, with which it may add entries later.
    pub(super) is_live: bool,
    pub(super) home: Weak<Home>,
    /// Its entries are there now, and so go its changes.
    pub(super) merged_into: Option<RegistryHandle<K>>,
}

impl<K: Kind> Entry<K> {
    pub(super) fn new(
        key: &str,
        definition: Json,
        access: Access,
        item: K::Item,
    ) -> Result<Self, OfferError> {
        let entry = Self { key: key.into(), definition, access, rules: Vec::new(), item };
        match entry.access.misspelt() {
            Some(scope) => Err(OfferError::Scope(K::label(&entry).into(), scope.into())),
            None => Ok(entry),
        }
    }

    /// Whether its rules let `caller` know of an entry with this key.
    pub(super) fn is_visible(&self, caller: Option<&Principal>) -> bool {
        Verdict::of(&self.rules, caller, &self.key) != Verdict::Denied
    }
}

impl<K: Kind> Shelf<K> {
    /// Fails if the caller lacks the scopes of the entry that `request` names, and may know of it.
    pub(super) fn check_target(&self, request: &Request) -> Result<(), Error> {
        let entry = self.has_scopes.then(|| self.listing.target(request).ok()).flatten();
        entry.map_or(Ok(()), |entry| entry.access.check(request))
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.has_rules || self.has_scopes
    }

    /// Whether it is there only for the pages of apps.
    pub(super) fn has_only_pages(&self) -> bool {
        !self.is_live && self.listing.entries().iter().all(K::is_page)
    }

    /// Fails if one of `entries` has the key of an entry here.
    pub(super) fn check_keys(&self, entries: &[Entry<K>]) -> Result<(), OfferError> {
        match entries.iter().find(|entry| self.listing.get(&entry.key).is_some()) {
            Some(entry) => Err(OfferError::Repeated(K::label(entry).into())),
            None => Ok(()),
        }
    }

    /// Adds an entry, and gives the one whose place it takes.
    pub(super) fn put(&mut self, entry: Entry<K>) -> Option<Entry<K>> {
        self.has_rules |= !entry.rules.is_empty();
        self.has_scopes |= entry.access.scopes().is_some();
        self.derived.added(&entry);
        self.listing.put(entry)
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Entry<K>> {
        let removed = self.listing.remove(key)?;
        self.derived.removed(&removed, self.listing.entries());
        Some(removed)
    }
}

/// Puts `hint` in a result. One that `depends_on_caller` is never public.
pub(super) fn hinted(result: Json, hint: Option<CacheHint>, depends_on_caller: bool) -> Json {
    match hint {
        Some(hint) if depends_on_caller => CacheHint::private(hint.time).apply(&result),
        Some(hint) => hint.apply(&result),
        None => result,
    }
}
