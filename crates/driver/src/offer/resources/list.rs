//! `resources/list` and `resources/templates/list`.

use std::future::poll_fn;
use std::mem;
use std::task::Poll;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcp_sansio::serde_json::{self, Value};
use mcp_sansio::{Error, Json, json};

use super::definition::Lister;
use super::located::Located;
use super::{OfResources, is_guarded};
use crate::app::{Call, Verdict};
use crate::offer::fields::{self, Texts};
use crate::offer::function::Failure;
use crate::offer::listing::{cursor_at, cursor_of, foreign_cursor, result};
use crate::offer::shelf::{Entry, Shelf, hinted};

/// The size of a page where a template lists its resources, unless the application has set one.
const PAGE_SIZE: usize = 1000;

/// In a cursor, this comes between that of a template and the variables of the resource that was
/// listed last, which are JSON in Base64.
const AFTER: char = '~';

/// A page of `resources/list` that is being filled.
struct Page<'a> {
    shelf: &'a Shelf<OfResources>,
    call: &'a Call,
    size: usize,
    definitions: Vec<Json>,
    /// The cursor of the next page. It is set when a resource has not fitted in this one.
    next: Option<String>,
}

pub(super) fn templates(shelf: &Shelf<OfResources>, call: &Call) -> Result<Json, Error> {
    let caller = call.principal();
    let is_listed = |entry: &Entry<OfResources>| {
        let item = &entry.item;
        let allow = |rules| Verdict::of(rules, caller, &item.uri) != Verdict::Denied;
        let is_open = item.is_listed && !item.template.is_fixed() && entry.access.allows(caller);
        is_open && allow(&entry.rules) && allow(call.server_rules())
    };
    let page = shelf.listing.page(call, "resourceTemplates", &is_listed)?;
    Ok(hinted(page, shelf.cache, is_guarded(shelf, call)))
}

pub(super) async fn resources(shelf: &Shelf<OfResources>, call: &Call) -> Result<Json, Failure> {
    let has_lister = || shelf.listing.entries().iter().any(|it| it.item.lister.is_some());
    let size =
        shelf.listing.page_size.map(usize::from).or_else(|| has_lister().then_some(PAGE_SIZE));
    let size = size.unwrap_or(usize::MAX);
    let mut page = Page { shelf, call, size, definitions: Vec::new(), next: None };
    let (entries, mut after) = page.start()?;
    for entry in entries {
        match &entry.item.lister {
            Some(lister) if entry.access.allows(call.principal()) => {
                page.add_all(entry, lister, after.take()).await?;
            }
            None if page.shows_fixed(entry) => {
                page.add(entry.definition.clone(), || cursor_at(&entry.key))
            }
            _ => {}
        }
        if page.next.is_some() {
            break;
        }
    }
    let result = result("resources", Json::array(&page.definitions), page.next);
    Ok(hinted(result, shelf.cache, is_guarded(shelf, call)))
}

impl<'a> Page<'a> {
    /// The entries from the one that the request's cursor names, and the resource of that one
    /// which was listed last.
    fn start(&self) -> Result<(&'a [Entry<OfResources>], Option<Value>), Error> {
        let listing = &self.shelf.listing;
        let Some(cursor) = cursor_of(self.call)? else {
            return Ok((listing.entries(), None));
        };
        let Some((cursor, after)) = cursor.split_once(AFTER) else {
            let may_begin = |it: &Entry<_>| self.shows_fixed(it) || it.item.lister.is_some();
            return Ok((listing.resume(&cursor, may_begin)?, None));
        };
        let entries = listing.resume(cursor, |it| it.item.lister.is_some())?;
        let after = URL_SAFE_NO_PAD.decode(after).ok();
        let after = after.and_then(|json| serde_json::from_slice(&json).ok());
        // The function gets variables that have passed every check, and not the cursor's own.
        let after = after.and_then(|it| self.listed(&entries[0], &it)?.input.ok()?.parse().ok());
        Ok((entries, Some(after.ok_or_else(foreign_cursor)?)))
    }

    /// Adds the resources of a template that come after `after`, until the page is full.
    async fn add_all(
        &mut self,
        entry: &'a Entry<OfResources>,
        lister: &Lister,
        mut after: Option<Value>,
    ) -> Result<(), Failure> {
        let mut shown = after.clone();
        while self.next.is_none() {
            let mut some = lister(self.call.clone(), after.clone()).await?;
            // A function may give the resource that it was asked to go on from, or all that it has.
            let repeated = some.iter().position(|(it, _)| Some(it) == after.as_ref());
            some.drain(..repeated.map_or(0, |at| at + 1));
            let Some((last, _)) = some.last() else { break };
            after = Some(last.clone());
            for (variables, definition) in some {
                entry.item.check_listed(&variables)?;
                let Some(located) = self.listed(entry, &variables) else { continue };
                self.add(define(&located, &definition), || cursor(entry, shown.as_ref()));
                if self.next.is_some() {
                    break;
                }
                shown = Some(variables);
            }
            give_way().await;
        }
        Ok(())
    }

    /// The resource of `entry` that has these variables, if the caller can read it.
    fn listed(&self, entry: &'a Entry<OfResources>, variables: &Value) -> Option<Located<'a>> {
        let located = self.shelf.fill(entry, fields::texts(variables)).ok();
        located.filter(|it| it.input.is_ok() && self.shows(it))
    }

    /// Adds a resource. If the page is full, the next one begins at `cursor`.
    fn add(&mut self, definition: Json, cursor: impl FnOnce() -> String) {
        if self.definitions.len() < self.size {
            self.definitions.push(definition);
        } else {
            self.next = Some(cursor());
        }
    }

    fn shows_fixed(&self, entry: &Entry<OfResources>) -> bool {
        let is_listed = entry.item.is_listed && entry.item.template.is_fixed();
        is_listed && self.shelf.fill(entry, Texts::new()).is_ok_and(|it| self.shows(&it))
    }

    fn shows(&self, located: &Located<'_>) -> bool {
        located.verdict(self.call.principal(), self.call.server_rules()) != Verdict::Denied
    }
}

/// Completes what the application has said of a resource that it lists.
fn define(located: &Located<'_>, definition: &Json) -> Json {
    let item = &located.entry.item;
    let definition = definition.with("uri", json!(item.template.expand(&located.texts)));
    match (&item.media_type, definition.get("mimeType")) {
        (Some(media_type), None) => definition.with("mimeType", json!(media_type)),
        _ => definition,
    }
}

fn cursor(entry: &Entry<OfResources>, after: Option<&Value>) -> String {
    let after = after.map(|variables| URL_SAFE_NO_PAD.encode(variables.to_string()));
    cursor_at(&entry.key) + &after.map(|after| format!("{AFTER}{after}")).unwrap_or_default()
}

/// Lets the thread do other work, and the call be cancelled, while a long run of hidden resources
/// is passed over.
async fn give_way() {
    let mut has_waited = false;
    poll_fn(|cx| {
        if mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
