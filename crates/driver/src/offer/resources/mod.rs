//! A registry of resources and URI templates.

mod contents;
mod definition;
mod index;
mod item;
mod list;
mod located;
mod removed;
mod template;
mod uri;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use mcp_sansio::serde_json::{Map, Value};
use mcp_sansio::{Change, Error, Json, Request, json};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::contents::Contents;
use self::contents::ResourceOutput;
pub use self::definition::{Listed, Resource};
use self::index::Index;
use self::item::Item;
use self::located::{Located, Miss};
use self::removed::Removed;
use self::template::Template;
pub use self::uri::{escape_path, escape_segment};
use super::completion::Completion;
use super::fields;
use super::function::{Failure, Function, fail};
use super::handle::RegistryHandle;
use super::registry::Registry;
use super::shelf::{Answer, Entry, Kind, OfferError, Shelf, hinted};
use crate::app::{Call, Rule, Verdict, Visibility};

/// A [`Registry`] that lists and reads resources, and completes the variables of templates. It
/// needs the feature `schemars`.
///
/// Its [rule](Registry::visible) and each resource's [scopes](Resource::scopes) decide lists,
/// reads, completions, subscriptions and who hears of a change. The rule gets the URI as the
/// function will read it, with no escapes, and must allow it both with its query and without. For
/// the list of templates it gets each template's text.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
/// struct Note {
///     path: String,
/// }
///
/// let resources = Resources::new()
///     .resource(Resource::new("notes:motto", "Motto"), async |_: Call| Ok("Festina lente."))?
///     .resource(Resource::new("notes:///{+path}", "Notes"), |_: BlockingCall, Note { path }| {
///         Ok(std::fs::read_to_string(std::path::Path::new("notes").join(path))?)
///     })?
///     .visible(|caller, uri| caller.is_some() || uri.starts_with("notes:///public/"));
/// let all = Tools::new().merge(resources)?;
/// # Ok::<(), OfferError>(())
/// ```
pub type Resources = Registry<OfResources>;

/// Changes the resources and templates of a server that runs.
pub type ResourcesHandle = RegistryHandle<OfResources>;

/// The kind of [`Resources`].
#[derive(Clone, Default)]
pub struct OfResources {
    index: Index,
    /// For each scheme that has had entries, the rules of those that it has. They judge a URI that no entry is for.
    rules: BTreeMap<String, Vec<Rule>>,
    removed: Removed,
}

impl Resources {
    /// Adds a function as a resource, or as a template.
    ///
    /// An async function takes a [`Call`], and one that blocks takes a
    /// [`BlockingCall`](crate::api::BlockingCall). That of a template has a second parameter, with a
    /// field for each variable. Each is decoded once, and also fills a number, a boolean or an enum.
    /// The type is `Serialize` so that the rule can be shown what the function will get.
    ///
    /// The function returns a `Result` whose error is a [`Failure`], and whose value is a string,
    /// bytes, [`Contents`] or a `Vec` of those. In an `Option`, `None` says that there is no such resource.
    pub fn resource<M, F>(self, resource: Resource, function: F) -> Result<Self, OfferError>
    where
        F: Function<M, Input: DeserializeOwned + Serialize + JsonSchema, Output: ResourceOutput>,
    {
        let Resource { uri, definition, access, .. } = resource.clone();
        let item = Item::new(resource, function).map_err(|why| OfferError::Definition(uri, why))?;
        self.with(Entry::new(&item.template.key(), definition, access, Arc::new(item))?)
    }
}

impl Kind for OfResources {
    type Item = Arc<Item>;

    const NOUN: &str = "resource";

    fn change() -> Change {
        Change::resources()
    }

    fn takes(request: &Request) -> bool {
        matches!(request.method(), "resources/read" | "resources/list" | "resources/templates/list")
            || Completion::is_asked(request, "ref/prompt")
    }

    fn dispatch(shelf: &Arc<Shelf<Self>>, call: Call) -> Answer {
        let shelf = shelf.clone();
        Box::pin(async move {
            let (outcome, what) = match call.method() {
                "resources/read" => (read(shelf, &call).await, "a read"),
                "resources/list" => (list::resources(&shelf, &call).await, "a list"),
                "resources/templates/list" => return list::templates(&shelf, &call),
                _ => (complete(&shelf, &call).await, "a completion"),
            };
            outcome.or_else(|failure| fail(failure, what))
        })
    }

    fn check_access(shelf: &Shelf<Self>, call: &Call) -> Result<(), Error> {
        let located =
            call.target().filter(|_| shelf.has_scopes).and_then(|it| shelf.locate(it).ok());
        located.map_or(Ok(()), |it| it.admit(call, call.server_rules()).map(drop))
    }

    fn declare(shelf: &Shelf<Self>, capabilities: &mut Map<String, Value>) {
        capabilities.insert("resources".into(), json!({ "listChanged": true, "subscribe": true }));
        if shelf.is_live || shelf.listing.entries().iter().any(|it| !it.item.completers.is_empty())
        {
            capabilities.insert("completions".into(), json!({}));
        }
    }

    fn key(name: &str) -> String {
        Template::parse(name).map(|template| template.key()).unwrap_or_default()
    }

    fn label(entry: &Entry<Self>) -> &str {
        &entry.item.uri
    }

    /// The pages of apps must not take the place of resources that a handler serves by hand.
    fn defers(shelf: &Shelf<Self>, request: &Request) -> bool {
        let is_ours = |uri| shelf.listing.get(&uri::normal(uri)).is_some();
        shelf.has_only_pages() && !request.target().is_some_and(is_ours)
    }

    fn is_page(entry: &Entry<Self>) -> bool {
        entry.item.is_page
    }

    fn is_respelled(shelf: &Shelf<Self>, uri: &str) -> bool {
        let located = shelf.locate(uri).ok().filter(|it| it.input.is_ok());
        let listed = located.map(|it| it.entry.item.template.expand(&it.texts));
        // A client that expands a template escapes the template's own text too (RFC 6570, 3.1).
        listed.is_some_and(|listed| uri != listed && uri != uri::normal(&listed))
    }

    fn visibility(handle: &RegistryHandle<Self>) -> Option<Visibility> {
        let (handle, is_ruled) = (handle.clone(), handle.0.read(|it| it.is_guarded()));
        Some(Visibility::of_registry(
            Arc::as_ptr(&handle.0).addr(),
            is_ruled,
            move |caller, uri, server| handle.0.snapshot().judge(caller, uri, server),
        ))
    }

    fn added(&mut self, entry: &Entry<Self>) {
        self.derive_from(entry);
        self.removed.note_added(entry);
    }

    fn removed(&mut self, entry: &Entry<Self>, left: &[Entry<Self>]) {
        if !entry.item.template.is_fixed() || !entry.rules.is_empty() {
            self.index = Index::default();
            self.rules.values_mut().for_each(Vec::clear);
            left.iter().for_each(|entry| self.derive_from(entry));
        }
        self.removed.note_removed(entry, &self.index);
    }
}

impl OfResources {
    fn derive_from(&mut self, entry: &Entry<Self>) {
        if !entry.item.template.is_fixed() {
            self.index.add(&entry.key);
        }
        let rules = self.rules.entry(uri::scheme(&entry.key).into()).or_default();
        for rule in &entry.rules {
            if !rules.iter().any(|known| Arc::ptr_eq(known, rule)) {
                rules.push(rule.clone());
            }
        }
    }
}

impl std::fmt::Debug for OfResources {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("OfResources")
    }
}

/// Whether what a caller is shown can depend on who that is.
fn is_guarded(shelf: &Shelf<OfResources>, call: &Call) -> bool {
    shelf.is_guarded() || !call.server_rules().is_empty()
}

async fn read(shelf: Arc<Shelf<OfResources>>, call: &Call) -> Result<Json, Failure> {
    let uri = call.target().ok_or_else(|| Error::invalid_params("'uri' must be a string"))?;
    let missing = || Failure::from(Error::resource_not_found(uri));
    let located = shelf.locate(uri).map_err(|_| missing())?;
    if !located.admit(call, call.server_rules())? {
        return Err(missing());
    }
    let is_open = located.entry.item.cache.is_some_and(|it| it.is_public)
        && located.verdict(call.principal(), call.server_rules()) == Verdict::Unruled;
    let Located { entry, input, .. } = located;
    let (item, input) = (entry.item.clone(), input.map_err(fields::invalid)?);
    drop(shelf);

    let contents = match (item.read)(call.clone(), input).await {
        Err(failure) if is_missing_file(&failure) => None,
        outcome => outcome?,
    };
    let mut contents = contents.ok_or_else(missing)?;
    let names_others = contents.iter().any(|it| it.own_uri().is_some());
    contents.retain(|it| it.own_uri().is_none_or(|uri| call.sees(uri)));
    let result = Contents::result(&contents, uri, item.media_type.as_deref());
    // A result that depends on a user's answers must not be kept.
    let hint = item.cache.filter(|_| call.input_responses().is_none());
    Ok(hinted(result, hint, !is_open || names_others))
}

/// A file that is not there must look like one that is hidden.
fn is_missing_file(failure: &Failure) -> bool {
    use ErrorKind::{InvalidFilename, IsADirectory, NotADirectory, NotFound};
    let kind = failure.cause().and_then(|it| it.downcast_ref::<io::Error>()).map(io::Error::kind);
    matches!(kind, Some(NotFound | NotADirectory | IsADirectory | InvalidFilename))
}

/// A template that is not there offers nothing, like one whose resources are all hidden.
async fn complete(shelf: &Shelf<OfResources>, call: &Call) -> Result<Json, Failure> {
    let asked = Completion::read(call, "ref/resource", "uri")?;
    let nothing = || Ok(Completion::result(Vec::new(), |_| true));
    let Some(entry) = shelf.listing.get(&OfResources::key(&asked.of)) else { return nothing() };
    let (caller, server) = (call.principal(), call.server_rules());
    if !entry.access.allows(caller) {
        let allow = |rules| Verdict::of(rules, caller, &entry.item.uri) != Verdict::Denied;
        if allow(&entry.rules) && allow(server) {
            entry.access.check(call)?;
        }
        return nothing();
    }
    let with = |value: &str| {
        let mut texts = asked.partial.others.clone();
        texts.insert(asked.field.clone(), value.into());
        shelf.fill(entry, texts)
    };
    // The last segment is not finished, so `.` may yet become `.github`.
    let stays = with(&format!("{}_", asked.partial.text)).err() != Some(Miss::Refused);
    // Without the variables that come before it, no rule could tell where a value leads.
    let mut earlier = entry.item.template.path_names().take_while(|name| *name != asked.field);
    let is_placed = earlier.all(|name| asked.partial.others.contains_key(name));
    if !stays || (!is_placed && is_guarded(shelf, call)) {
        return nothing();
    }
    let values = entry.item.completers.values(call, &asked).await?;
    Ok(Completion::result(values, |value| {
        with(value).is_ok_and(|it| it.verdict(caller, server) != Verdict::Denied)
    }))
}
