//! The sum of some loads, and each holder's part of it.

use alloc::collections::BTreeMap;

use super::{Holder, Load};

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    total: Load,
    /// The holder who was charged last stays out of the tree, so that a quick call never adds to
    /// that. This saves a call in a session 1,100 instructions.
    recent: Option<(Holder, Load)>,
    others: BTreeMap<Holder, Load>,
}

impl Ledger {
    pub(crate) fn total(&self) -> Load {
        self.total
    }

    pub(crate) fn share(&self, holder: &Holder) -> Load {
        match &self.recent {
            Some((recent, share)) if recent == holder => *share,
            _ => self.others.get(holder).copied().unwrap_or_default(),
        }
    }

    /// The one place where a load is charged or released.
    // A small call comes here 13 times, mostly with loads that are partly constant. Inlining saves
    // it about 700 instructions, as long as `share_mut` stays out of line.
    #[inline(always)]
    pub(crate) fn replace(&mut self, holder: Option<&Holder>, before: Load, after: Load) {
        self.total = self.total - before + after;
        if let Some(holder) = holder.filter(|_| cfg!(any(feature = "auth", feature = "sessions"))) {
            let share = self.share_mut(holder);
            *share = *share - before + after;
        }
    }

    /// Counts `loads` from scratch, and panics if a running count differs.
    pub(crate) fn audit<'a>(&self, loads: impl Iterator<Item = (Option<&'a Holder>, Load)>) {
        let mut total = Load::NONE;
        let mut shares = BTreeMap::<&Holder, Load>::new();
        for (holder, load) in loads {
            total = total + load;
            if let Some(share) = holder.map(|holder| shares.entry(holder).or_default()) {
                *share = *share + load;
            }
        }
        assert_eq!(self.total, total);
        for holder in self
            .others
            .keys()
            .chain(self.recent.iter().map(|it| &it.0))
            .chain(shares.keys().copied())
        {
            assert_eq!(self.share(holder), shares.get(holder).copied().unwrap_or_default());
        }
    }

    #[inline(never)]
    fn share_mut(&mut self, holder: &Holder) -> &mut Load {
        if let Some((last, share)) = self.recent.take_if(|(recent, _)| recent != holder)
            && share != Load::NONE
        {
            self.others.insert(last, share);
        }
        let fetch = || self.others.remove_entry(holder).unwrap_or((holder.clone(), Load::NONE));
        &mut self.recent.get_or_insert_with(fetch).1
    }
}
