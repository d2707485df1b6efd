//! What is known so far of each request whose outcome is to be reported, until it has calls.

use alloc::collections::BTreeMap;

use crate::event::Outcome;
use crate::http::RequestHead;
use crate::ids::Exchange;
use crate::time::Instant;

#[derive(Default)]
pub(super) struct Outcomes {
    is_on: bool,
    open: BTreeMap<Exchange, Outcome>,
}

impl Outcomes {
    pub(super) fn set_on(&mut self, is_on: bool) {
        self.is_on = is_on;
    }

    /// Marks `head` as one to report on, if that is wanted.
    #[inline(always)]
    pub(super) fn stamp(&self, head: &mut RequestHead, now: Instant) {
        if self.is_on {
            head.set_arrival(Some(now));
        }
    }

    #[cold]
    pub(super) fn insert(&mut self, exchange: Exchange, outcome: Outcome) {
        self.open.insert(exchange, outcome);
    }

    #[inline(always)]
    pub(super) fn amend(&mut self, exchange: Exchange, amend: impl FnOnce(&mut Outcome)) {
        if !self.open.is_empty()
            && let Some(outcome) = self.open.get_mut(&exchange)
        {
            amend(outcome);
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, exchange: Exchange) -> Option<Outcome> {
        if self.open.is_empty() { None } else { self.open.remove(&exchange) }
    }

    pub(super) fn exchanges(&self) -> impl Iterator<Item = Exchange> {
        self.open.keys().copied()
    }
}
