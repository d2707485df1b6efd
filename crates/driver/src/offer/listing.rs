//! The entries of one kind in the order in which they were added, and the pages of their list.

use std::mem;
use std::num::NonZeroUsize;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcp_sansio::{Error, Json, Request, json};

use super::shelf::{Entry, Kind};

/// A cursor is this format version, and then the name of its page's first entry in Base64. So it
/// works on any replica, and while other entries come and go.
const CURSOR: &str = "1.";

/// The tools, prompts or resources of a server.
#[derive(Clone, Default)]
pub(super) struct Listing<K: Kind> {
    entries: Vec<Entry<K>>,
    /// The indexes of the entries, in the order of [`Self::position`].
    by_name: Vec<usize>,
    /// How many entries a page has at most, if the list has pages.
    pub(super) page_size: Option<NonZeroUsize>,
}

impl<K: Kind> Listing<K> {
    /// The entries, in the order of the list.
    pub(super) fn entries(&self) -> &[Entry<K>] {
        &self.entries
    }

    /// The entry with this name.
    pub(super) fn get(&self, name: &str) -> Option<&Entry<K>> {
        Some(&self.entries[self.index(name.as_bytes())?])
    }

    /// The entry that `request` names, if its caller may know of it.
    pub(super) fn target(&self, request: &Request) -> Result<&Entry<K>, Error> {
        let entry = request.target_bytes().and_then(|name| Some(&self.entries[self.index(name)?]));
        entry.filter(|it| it.is_visible(request.principal())).ok_or_else(|| {
            Error::invalid_params(match request.target() {
                Some(name) => format!("there is no {} {:?}", K::NOUN, format!("{name:.100}")),
                None => "'name' must be a string".into(),
            })
        })
    }

    /// Adds an entry, or puts it in the place of the one with its name, which it gives.
    pub(super) fn put(&mut self, entry: Entry<K>) -> Option<Entry<K>> {
        match self.position(entry.key.as_bytes()) {
            Ok(at) => return Some(mem::replace(&mut self.entries[self.by_name[at]], entry)),
            Err(at) => self.by_name.insert(at, self.entries.len()),
        }
        self.entries.push(entry);
        None
    }

    /// Removes the entry with this name, and gives it.
    pub(super) fn remove(&mut self, name: &str) -> Option<Entry<K>> {
        let removed = self.by_name.remove(self.position(name.as_bytes()).ok()?);
        for index in self.by_name.iter_mut().filter(|index| **index > removed) {
            *index -= 1;
        }
        Some(self.entries.remove(removed))
    }

    /// The page that `request` asks for, with the visible entries under `key`.
    pub(super) fn page(
        &self,
        request: &Request,
        key: &str,
        is_visible: &dyn Fn(&Entry<K>) -> bool,
    ) -> Result<Json, Error> {
        let entries = match cursor_of(request)? {
            Some(cursor) => {
                self.resume(&cursor, |it| self.page_size.is_some() && is_visible(it))?
            }
            None => &self.entries,
        };
        let mut rest = entries.iter().filter(|entry| is_visible(entry));
        let page = rest.by_ref().take(self.page_size.map_or(usize::MAX, usize::from));
        let definitions = Json::array(page.map(|entry| &entry.definition));
        Ok(result(key, definitions, rest.next().map(|entry| cursor_at(&entry.key))))
    }

    /// The entries from the one that `cursor` names, if a page `may_begin` with that one.
    pub(super) fn resume(
        &self,
        cursor: &str,
        may_begin: impl Fn(&Entry<K>) -> bool,
    ) -> Result<&[Entry<K>], Error> {
        let name = cursor.strip_prefix(CURSOR).and_then(|it| URL_SAFE_NO_PAD.decode(it).ok());
        let rest = name.and_then(|name| Some(&self.entries[self.index(&name)?..]));
        rest.filter(|rest| may_begin(&rest[0])).ok_or_else(foreign_cursor)
    }

    fn index(&self, name: &[u8]) -> Option<usize> {
        Some(self.by_name[self.position(name).ok()?])
    }

    /// Lengths are compared first, since that is cheaper.
    fn position(&self, name: &[u8]) -> Result<usize, usize> {
        self.by_name.binary_search_by(|&index| {
            let other = self.entries[index].key.as_bytes();
            other.len().cmp(&name.len()).then_with(|| other.cmp(name))
        })
    }
}

/// The cursor of a page that begins with the entry that has this key.
pub(super) fn cursor_at(key: &str) -> String {
    format!("{CURSOR}{}", URL_SAFE_NO_PAD.encode(key))
}

/// The cursor that `request` has, if any.
pub(super) fn cursor_of(request: &Request) -> Result<Option<String>, Error> {
    let cursor = request.params().get("cursor").map_or(Ok(None), |it| it.parse::<Option<String>>());
    Ok(cursor.map_err(|_| foreign_cursor())?.filter(|it| !it.is_empty()))
}

/// The error for a cursor that leads to no page.
pub(super) fn foreign_cursor() -> Error {
    Error::invalid_params("the cursor is not one of this list; start again without one")
}

/// A page that has `definitions` under `key`.
pub(super) fn result(key: &str, definitions: Json, next: Option<String>) -> Json {
    let page = next.map_or(Json::empty_object(), |next| json!({ "nextCursor": next }).into());
    page.with(key, definitions)
}
