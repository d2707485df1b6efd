//! What the connections of a server hold outside this transport, as its driver reports it.
//!
//! Their fronts are in the outside load already. They are listed so that each holder's share is
//! known in one place, and so that the slowest can be found.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::budget::{Holder, Ledger, Load};
use crate::ids::Exchange;
use crate::time::Instant;

#[derive(Default)]
pub(super) struct Tenants {
    /// By the driver's key. One that holds nothing is not listed.
    all: BTreeMap<u64, Tenant>,
    fronts: Ledger,
    buffers: usize,
    evicted: Vec<u64>,
}

/// Anyone may read it. Only `Tenants` changes it.
pub(super) struct Tenant {
    pub(super) holder: Option<Holder>,
    pub(super) front: Load,
    pub(super) buffers: usize,
    /// The exchange that it has in this transport.
    pub(super) exchange: Option<Exchange>,
    /// When its output began to wait, or last got less.
    pub(super) since: Instant,
    pub(super) is_evicted: bool,
}

impl Tenants {
    pub(super) fn fronts(&self) -> &Ledger {
        &self.fronts
    }

    pub(super) fn keep_shares(&mut self) {
        self.fronts.keep_shares();
    }

    pub(super) fn buffers(&self) -> usize {
        self.buffers
    }

    pub(super) fn get(&self, key: u64) -> Option<&Tenant> {
        self.all.get(&key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, &Tenant)> {
        self.all.iter().map(|(key, tenant)| (*key, tenant))
    }

    pub(super) fn set_front(&mut self, now: Instant, key: u64, holder: Option<Holder>, load: Load) {
        self.update(now, key, |tenant| {
            tenant.holder = holder;
            tenant.front = load;
        });
    }

    pub(super) fn set_buffers(
        &mut self,
        now: Instant,
        key: u64,
        bytes: usize,
        exchange: Option<Exchange>,
    ) {
        self.update(now, key, |tenant| {
            tenant.buffers = bytes;
            tenant.exchange = exchange;
        });
    }

    pub(super) fn evict(&mut self, key: u64) {
        if let Some(tenant) = self.all.get_mut(&key).filter(|tenant| !tenant.is_evicted) {
            tenant.is_evicted = true;
            self.evicted.push(key);
        }
    }

    pub(super) fn pop_evicted(&mut self) -> Option<u64> {
        self.evicted.pop()
    }

    /// Counts from scratch, and panics if a running count differs.
    pub(super) fn audit(&self) {
        self.fronts.audit(self.all.values().map(|it| (it.holder.as_ref(), it.front)));
        assert_eq!(self.buffers, self.all.values().map(|it| it.buffers).sum::<usize>());
    }

    /// The one place where a tenant changes, and what it holds is counted.
    fn update(&mut self, now: Instant, key: u64, change: impl FnOnce(&mut Tenant)) {
        let tenant = self.all.entry(key).or_insert(Tenant {
            holder: None,
            front: Load::NONE,
            buffers: 0,
            exchange: None,
            since: now,
            is_evicted: false,
        });
        let waiting = tenant.output();
        self.fronts.replace(tenant.holder.as_ref(), tenant.front, Load::NONE);
        self.buffers -= tenant.buffers;
        change(tenant);
        self.fronts.replace(tenant.holder.as_ref(), Load::NONE, tenant.front);
        self.buffers += tenant.buffers;
        if waiting == 0 || tenant.output() < waiting {
            tenant.since = now;
        }
        if tenant.front == Load::NONE && tenant.buffers == 0 {
            self.all.remove(&key);
        }
    }
}

impl Tenant {
    pub(super) fn output(&self) -> usize {
        self.front.output + self.buffers
    }
}
