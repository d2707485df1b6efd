//! The two kinds of transport that a cell can have, and how each keeps in step with its server.
//!
//! A front reports before its link sleeps, so that a quick call writes to no memory that other
//! threads share. It also reports at once when its memory jumps, and when what it had reported ends.

use std::mem;
use std::ops::{Deref, DerefMut};

use mcp_sansio::cluster::Report;
use mcp_sansio::front::{
    Admitted, Caller, Checked, Front, Load, Outside, Prepared, Shared, Unchecked,
};
use mcp_sansio::{CallId, CommandError, Config, Exchange, Now, Principal, Stats, Transport};

use super::usage::Usage;
use super::{Common, LinkKey};
use crate::env::lock;

/// The memory by which a front may differ from its last report.
const UNREPORTED: usize = 64 * 1024;

/// A front or the shared transport. It dereferences to the `Transport` of either.
pub(crate) enum Side {
    Front(FrontSide),
    Shared(SharedSide),
}

pub(crate) struct FrontSide {
    front: Front,
    link: LinkKey,
    /// What it has last added to the server's totals.
    load: Load,
    stats: Stats,
    /// Whether the shared side lists it.
    is_listed: bool,
    /// Whether it is to report at the end of this hold of its lock.
    must_report: bool,
}

pub(crate) struct SharedSide {
    shared: Shared,
    usage: Usage,
    /// What it has last added to the server's totals, with the buffers of the connections.
    load: Load,
}

impl Side {
    pub(super) fn front(front: Front, link: LinkKey) -> Self {
        let (load, stats) = Default::default();
        Self::Front(FrontSide { front, link, load, stats, is_listed: false, must_report: false })
    }

    pub(super) fn shared(shared: Shared) -> Self {
        Self::Shared(SharedSide { shared, usage: Usage::default(), load: Load::default() })
    }

    /// The request of an exchange that a front cannot serve.
    pub(crate) fn take_handoff(&mut self, exchange: Exchange) -> Option<Box<Admitted>> {
        match self {
            Self::Front(side) => side.front.take_handoff(exchange),
            Self::Shared(_) => None,
        }
    }

    /// The shared side. It panics unless this is the shared cell's.
    pub(crate) fn as_shared(&mut self) -> &mut SharedSide {
        match self {
            Self::Shared(side) => side,
            Self::Front(_) => unreachable!("the shared cell has the shared transport"),
        }
    }

    /// Whether it holds nothing, and has nothing to report.
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self, Self::Front(side) if side.front.is_idle() && side.front.stats().refusals == side.stats.refusals)
    }

    /// Has a front bring the server's totals up to date.
    pub(crate) fn ask_to_report(&mut self) {
        if let Self::Front(side) = self {
            side.must_report = true;
        }
    }

    /// Tells the transport what the rest of its server holds. A front's request is about to be
    /// that of `verified`, if one is given.
    pub(crate) fn learn(&mut self, common: &Common, verified: Option<&Principal>) {
        match self {
            Self::Front(side) => side.learn(common, verified),
            Self::Shared(side) => side.learn(common),
        }
    }
}

impl FrontSide {
    /// Reports if that is due. Says whether the shared side must act: on what it has been told, or
    /// to drop replay.
    pub(super) fn report(&mut self, common: &Common) -> bool {
        let load = self.front.load();
        let is_due = mem::take(&mut self.must_report)
            || load.memory().abs_diff(self.load.memory()) > UNREPORTED
            || (self.stats.exchanges > 0 && self.front.is_idle());
        if !is_due {
            return false;
        }
        let has_changed = load != self.load;
        // Output is listed for as long as it is in the totals. Otherwise another thread could count
        // it and find nothing to shed, or shed other output in its place.
        if load.memory() < self.load.memory() {
            self.add_to_totals(common, load, self.stats);
        }
        let is_listed = has_changed && self.list(common, self.front.is_notable());
        self.add_to_totals(common, load, self.front.stats());
        let memory_bytes = self.front.config().limits().memory_bytes;
        is_listed || (has_changed && common.totals.crowds_replay(memory_bytes))
    }

    /// Takes a front that is going away out of the totals. Its refusals stay counted.
    pub(super) fn retire(&mut self, common: &Common) {
        let mut lasting = Stats::default();
        lasting.refusals = self.front.stats().refusals;
        self.add_to_totals(common, Load::default(), lasting);
        self.list(common, false);
    }

    fn learn(&mut self, common: &Common, verified: Option<&Principal>) {
        let load = common.totals.load_beside(self.load);
        let caller = self.front.needs_share(load).then(|| self.front.caller(verified)).flatten();
        let share = |caller: Caller| {
            let mut state = lock(&common.shared.state);
            let SharedSide { shared, usage, .. } = state.transport.as_shared();
            usage.share_beside(shared, self.link, &caller)
        };
        self.front.set_outside(Outside { load, share: caller.map(share).unwrap_or_default() });
    }

    fn add_to_totals(&mut self, common: &Common, load: Load, stats: Stats) {
        common.totals.replace_load(mem::replace(&mut self.load, load), load);
        common.totals.replace_stats(mem::replace(&mut self.stats, stats), stats);
    }

    /// Lists the front in the shared side's [`Usage`], or takes it out. The front's lock is held,
    /// which keeps its entries in order. This wakes nobody.
    fn list(&mut self, common: &Common, is_listed: bool) -> bool {
        if mem::replace(&mut self.is_listed, is_listed) || is_listed {
            let mut state = lock(&common.shared.state);
            let SharedSide { shared, usage, .. } = state.transport.as_shared();
            usage.set_front(shared, self.front.now(), self.link, is_listed.then_some(&self.front));
        }
        is_listed
    }
}

impl SharedSide {
    pub(crate) fn adopt(&mut self, now: Now, admitted: Admitted) -> Exchange {
        self.shared.adopt(now, admitted)
    }

    pub(super) fn lower_limits(&mut self, config: Config) {
        self.shared.lower_limits(config);
    }

    pub(super) fn take_report(&mut self, now: Now, report: Report) -> Option<Unchecked> {
        self.shared.take_report(now, report)
    }

    pub(crate) fn take_checked(&mut self, now: Now, checked: Checked) {
        self.shared.take_checked(now, checked);
    }

    pub(crate) fn respond_prepared(
        &mut self,
        now: Now,
        call: CallId,
        prepared: Prepared,
    ) -> Result<(), CommandError> {
        self.shared.respond_prepared(now, call, prepared)
    }

    /// Takes what the connection `link` buffers, and which exchange it has here.
    pub(crate) fn set_buffers(
        &mut self,
        now: Now,
        link: LinkKey,
        bytes: usize,
        exchange: Option<Exchange>,
    ) {
        self.usage.set_buffers(now.instant(), link, bytes, exchange);
    }

    pub(super) fn stats(&self) -> Stats {
        let mut stats = self.shared.stats();
        stats.memory.connections = self.usage.buffers();
        stats
    }

    /// Keeps the server's limit on memory, updates the totals, and gives the links that must close.
    pub(super) fn settle(&mut self, common: &Common) -> Vec<LinkKey> {
        self.learn(common);
        if self.shared.check_memory(self.usage.take_freed()) {
            self.usage.shed(&mut self.shared);
        }
        let load = self.shared.load() + self.buffers();
        common.totals.replace_load(mem::replace(&mut self.load, load), load);
        common.totals.set_replay(self.shared.replay());
        self.usage.take_evicted()
    }

    fn learn(&mut self, common: &Common) {
        self.shared.set_outside(common.totals.load_beside(self.load) + self.buffers());
    }

    fn buffers(&self) -> Load {
        Load { output: self.usage.buffers(), ..Load::default() }
    }
}

impl Deref for Side {
    type Target = Transport;

    fn deref(&self) -> &Transport {
        match self {
            Self::Front(side) => &side.front,
            Self::Shared(side) => &side.shared,
        }
    }
}

impl DerefMut for Side {
    fn deref_mut(&mut self) -> &mut Transport {
        match self {
            Self::Front(side) => &mut side.front,
            Self::Shared(side) => &mut side.shared,
        }
    }
}
