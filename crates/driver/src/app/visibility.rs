//! The application's rule for who sees a resource.

use std::fmt;
use std::sync::Arc;

use mcp_sansio::{Error, Filter, Principal, Topic, Update};

pub(crate) type Rule = Arc<dyn Fn(Option<&Principal>, &str) -> bool + Send + Sync>;

/// Applies a registry's own rules and scopes, and then the rules that it is given, to a URI as that
/// registry reads it.
type Judge = Arc<dyn Fn(Option<&Principal>, &str, &[Rule]) -> Verdict + Send + Sync>;

/// A rule that says whether a caller may know of the resource at a URI.
///
/// It decides which subscriptions are honoured, and who hears of each update, on every replica. It
/// also decides the lists, reads and completions of a `Resources` registry.
/// [`Handler::visible_resources`](crate::api::Handler::visible_resources) gives any handler one.
#[derive(Clone)]
pub struct Visibility {
    rules: Vec<Rule>,
    /// Each has a number that tells its registry from any other.
    registries: Vec<(usize, Judge)>,
    /// Whether the application has written any rule or scope.
    is_ruled: bool,
    /// Whether a URI that no rule covers is kept from subscribers.
    needs_rule: bool,
}

/// What rules say of a URI. Of two verdicts, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Unruled,
    Allowed,
    Denied,
}

impl Visibility {
    /// `sees` gets the caller, if there is a token, and the URI. It must not block.
    pub fn new(sees: impl Fn(Option<&Principal>, &str) -> bool + Send + Sync + 'static) -> Self {
        Self {
            rules: vec![Arc::new(sees)],
            registries: Vec::new(),
            is_ruled: true,
            needs_rule: false,
        }
    }

    #[cfg(feature = "schemars")]
    pub(crate) fn of_registry(
        number: usize,
        is_ruled: bool,
        judge: impl Fn(Option<&Principal>, &str, &[Rule]) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self {
            rules: Vec::new(),
            registries: vec![(number, Arc::new(judge))],
            is_ruled,
            needs_rule: false,
        }
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        self.rules.extend(other.rules);
        self.registries.extend(other.registries);
        Self { is_ruled: self.is_ruled || other.is_ruled, ..self }
    }

    /// Fits it to a server, and says whether it decides who hears of an update there.
    ///
    /// Where callers have principals and the application has written no rule, it does not. The
    /// transport then keeps every resource from subscribers, unless `Handler::listen` allows it.
    pub(super) fn take_charge(&mut self, has_principals: bool) -> bool {
        self.needs_rule = has_principals && self.is_ruled;
        self.is_ruled || !has_principals
    }

    /// Fails unless the `server`'s own visibility has taken this one in. A handler of the
    /// application's that wraps another may have left it out, and it would then guard nothing.
    pub(super) fn check_part_of(&self, server: Option<&Self>) -> Result<(), Error> {
        let includes = |server: &Self| {
            self.rules.iter().all(|rule| server.rules.iter().any(|it| Arc::ptr_eq(it, rule)))
                && self
                    .registries
                    .iter()
                    .all(|own| server.registries.iter().any(|it| it.0 == own.0))
        };
        if self.is_ruled && !server.is_some_and(includes) {
            return Err(Error::internal(
                "the server does not know a rule for who sees a resource; a handler that wraps \
                 another must pass on Handler::visibility and the other methods, as Handler::around does",
            ));
        }
        Ok(())
    }

    #[cfg(feature = "schemars")]
    pub(super) fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub(super) fn judge(&self, caller: Option<&Principal>, uri: &str) -> Verdict {
        let verdicts = self.registries.iter().map(|(_, judge)| judge(caller, uri, &self.rules));
        verdicts.max().unwrap_or_else(|| Verdict::of(&self.rules, caller, uri))
    }

    /// Says whether it has dropped a resource only because no rule covers it.
    pub(super) fn narrow_filter(&self, caller: Option<&Principal>, filter: &mut Filter) -> bool {
        let mut has_withheld = false;
        filter.retain(|topic| {
            let Topic::Resource(uri) = topic else { return true };
            let verdict = self.judge(caller, uri);
            has_withheld |= verdict == Verdict::Unruled && self.needs_rule;
            self.lets_hear(verdict)
        });
        has_withheld
    }

    pub(super) fn narrow_update(&self, update: &mut Update) {
        update.retain(|caller, uri| self.lets_hear(self.judge(caller, uri)));
    }

    fn lets_hear(&self, verdict: Verdict) -> bool {
        verdict == Verdict::Allowed || (verdict == Verdict::Unruled && !self.needs_rule)
    }
}

impl fmt::Debug for Visibility {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Visibility").finish_non_exhaustive()
    }
}

impl Verdict {
    /// A caller must pass all of `rules`.
    pub(crate) fn of(rules: &[Rule], caller: Option<&Principal>, name: &str) -> Self {
        rules.iter().fold(Self::Unruled, |verdict, rule| verdict.and(|| rule(caller, name).into()))
    }

    pub(crate) fn and(self, next: impl FnOnce() -> Self) -> Self {
        if self == Self::Denied { self } else { self.max(next()) }
    }
}

impl From<bool> for Verdict {
    fn from(is_allowed: bool) -> Self {
        if is_allowed { Self::Allowed } else { Self::Denied }
    }
}
