//! Which entry a URI leads to, and who sees it there.

use std::ptr;

use mcp_sansio::{Access, Error, Json, Misfit, Principal, Request};

use super::removed::Guard;
use super::template::{Template, Variable};
use super::{OfResources, uri};
use crate::app::{Rule, Verdict};
use crate::offer::fields::Texts;
use crate::offer::shelf::{Entry, Shelf};

/// A URI, taken apart as the function of its entry will read it.
pub(super) struct Located<'a> {
    shelf: &'a Shelf<OfResources>,
    pub(super) entry: &'a Entry<OfResources>,
    /// The variables as their type writes them, so that `007` has become `7`.
    pub(super) texts: Texts,
    /// What fills the variables' type, or why they do not fit it.
    pub(super) input: Result<Json, Misfit>,
    /// The guard of a removed entry to which the URI, as it was spelled, used to lead.
    former: Option<&'a Guard>,
}

/// Why a URI leads to no entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Miss {
    /// No entry is for it. It can still be a folder, or belong to another handler.
    Unknown,
    /// It can name nothing, as when a value could leave its folder.
    Refused,
}

impl Shelf<OfResources> {
    pub(super) fn locate(&self, uri: &str) -> Result<Located<'_>, Miss> {
        if uri.len() > uri::MOST_BYTES {
            return Err(Miss::Refused);
        }
        let normal = uri::normal(uri);
        let (entry, texts) = self.find(&normal).ok_or(Miss::Unknown)?;
        let located = self.fill(entry, texts.ok_or(Miss::Refused)?)?;
        Ok(Located { former: self.former(&normal), ..located })
    }

    /// The resource of `entry` that has these variables.
    pub(super) fn fill<'a>(
        &'a self,
        entry: &'a Entry<OfResources>,
        mut texts: Texts,
    ) -> Result<Located<'a>, Miss> {
        let item = &entry.item;
        texts.retain(|name, _| item.template.names().any(|it| it == name));
        item.check_values(&texts)?;
        let input = item.read_variables(&texts).map(|(input, written)| {
            texts.extend(written);
            input
        });
        item.check_values(&texts)?;
        Ok(Located { shelf: self, entry, texts, input, former: None })
    }

    /// Whether `caller` sees `uri`, under the entries' rules and scopes and the `server`'s rules.
    pub(super) fn judge(&self, caller: Option<&Principal>, uri: &str, server: &[Rule]) -> Verdict {
        let Some(rules) = self.derived.rules.get(&uri::scheme(uri).to_ascii_lowercase()) else {
            // The URI is another handler's, which reads it in its own way.
            return Verdict::of(server, caller, uri);
        };
        match self.locate(uri) {
            Ok(located) => located.verdict(caller, server),
            Err(Miss::Refused) => Verdict::Denied,
            Err(Miss::Unknown) => {
                let normal = uri::normal(uri);
                let Some(read) = uri::decode(&normal).filter(|it| !uri::has_dots_or_nul(it)) else {
                    return Verdict::Denied;
                };
                let former = self.former(&normal);
                let rules = former.iter().map(|it| &it.rules[..]).chain([&rules[..], server]);
                let verdict = rules.map(|rules| Verdict::of(rules, caller, &read)).max();
                with_scopes(
                    verdict.unwrap_or(Verdict::Unruled),
                    caller,
                    former.map(|it| &it.access),
                )
            }
        }
    }

    /// The entry for a URI in the normal spelling, and its variables if they can be decoded.
    fn find(&self, normal: &str) -> Option<(&Entry<OfResources>, Option<Texts>)> {
        if let Some(fixed) = self.listing.get(normal) {
            return Some((fixed, Some(Texts::new())));
        }
        let found = self.derived.index.find(normal)?;
        let entry = self.listing.get(found.key)?;
        Some((entry, entry.item.template.variables(&found.values, found.query)))
    }

    /// The guard of the removed entry to which a URI in the normal spelling used to lead.
    fn former(&self, normal: &str) -> Option<&Guard> {
        self.derived.removed.guard(normal).filter(|_| self.listing.get(normal).is_none())
    }
}

impl Located<'_> {
    /// Whether `caller` sees it, by rules and by scopes.
    pub(super) fn verdict(&self, caller: Option<&Principal>, server: &[Rule]) -> Verdict {
        let (verdict, needs) = self.by_rules(caller, server);
        with_scopes(verdict, caller, needs)
    }

    /// Whether the rules show it to the caller of `request`. If they do, the caller must have its
    /// scopes. What is hidden must look like nothing, so it asks for none.
    pub(super) fn admit(&self, request: &Request, server: &[Rule]) -> Result<bool, Error> {
        let (verdict, needs) = self.by_rules(request.principal(), server);
        if verdict == Verdict::Denied {
            return Ok(false);
        }
        needs.iter().try_for_each(|access| access.check(request)).map(|()| true)
    }

    /// What the rules say, and the scopes, of each entry that guards it.
    ///
    /// Those are its own entry and any that another of its spellings leads to, or used to. Otherwise
    /// `private%2Fplan` could reach through a wide template what a narrow one guards.
    fn by_rules(&self, caller: Option<&Principal>, server: &[Rule]) -> (Verdict, Vec<&Access>) {
        if !self.shelf.is_guarded() && server.is_empty() {
            return (Verdict::Unruled, Vec::new());
        }
        let spellings = spellings(&self.entry.item.template, &self.texts);
        let paths = Vec::from_iter(spellings.iter().map(|(path, _)| uri::normal(path)));
        let others = paths.iter().filter_map(|path| Some(self.shelf.find(path)?.0));
        let served = [self.entry].into_iter().chain(others.filter(|it| !ptr::eq(*it, self.entry)));
        let removed = paths.iter().filter_map(|path| self.shelf.former(path)).chain(self.former);
        let (needs, rules): (Vec<_>, Vec<_>) = served
            .map(|it| (&it.access, &it.rules[..]))
            .chain(removed.map(|it| (&it.access, &it.rules[..])))
            .unzip();

        let mut verdict = Verdict::Unruled;
        for (path, query) in spellings {
            // The client chooses the query, so it must not be what makes a rule allow the path.
            let whole = (!query.is_empty()).then(|| format!("{path}{query}"));
            for spelling in whole.into_iter().chain([path]) {
                let Some(read) = uri::decode(&uri::normal(&spelling)) else {
                    return (Verdict::Denied, needs);
                };
                for rules in rules.iter().chain([&server]) {
                    verdict = verdict.and(|| Verdict::of(rules, caller, &read));
                }
            }
        }
        (verdict, needs)
    }
}

/// Adds to the `verdict` of the rules whether `caller` has the scopes that a URI `needs`.
fn with_scopes<'a>(
    verdict: Verdict,
    caller: Option<&Principal>,
    needs: impl IntoIterator<Item = &'a Access>,
) -> Verdict {
    let scoped = needs.into_iter().filter(|access| access.scopes().is_some());
    scoped.fold(verdict, |verdict, access| verdict.and(|| access.allows(caller).into()))
}

/// The path and the query of each URI that a function could take these variables to mean. A rule
/// sees them decoded, and must allow all. For most values there is one.
fn spellings(template: &Template, texts: &Texts) -> Vec<(String, String)> {
    let last = template.pieces.last().map(|(_, variable)| &variable.name);
    // A delimiter in a value must not pass for the template's own, as in a tenant called `ann/x`.
    let apart = |variable: &Variable, text: &str| {
        let is_inner = !variable.is_path && Some(&variable.name) != last;
        let text = if is_inner { text.replace('/', "%2F") } else { text.into() };
        uri::escape_path(&if template.query.is_empty() { text } else { text.replace('?', "%3F") })
    };
    let query = template.query(texts, uri::escape_segment);
    let mut all = vec![
        (template.path(texts, |_, text| uri::escape_path(text)), query.clone()),
        (template.path(texts, |_, text| uri::escape_path(&uri::as_path(text))), query),
        (
            template.path(texts, apart),
            template.query(texts, |text| uri::escape_segment(&text.replace('&', "%26"))),
        ),
    ];
    all.dedup();
    all
}
