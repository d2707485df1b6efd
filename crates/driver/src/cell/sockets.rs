//! Whose each socket is and since when it has been idle, and which ones make room when few are left.
//!
//! The core keeps one holder's requests to nine tenths of `Limits::connections`. It never sees a
//! socket that has no request, so those are shared here.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use mcp_sansio::{Config, Instant, Principal};

use crate::env::{Mutex, lock};

/// How long a socket must have been idle before it makes room. Closing it can lose a request that is
/// on its way, which is unlikely for one that its client has let rest.
const REST: Duration = Duration::from_secs(1);
/// The time that a new socket gets for its first head while callers are told apart. A flood of silent
/// ones keeps everyone else waiting for about as long.
const FIRST_HEAD: Duration = Duration::from_millis(50);

/// Only the socket's own tasks write to it, so its lock is not contended.
#[derive(Default)]
pub(crate) struct Socket(Mutex<Activity>);

#[derive(Clone, Default)]
pub(super) struct Activity {
    /// The last principal that it has had a request of.
    principal: Option<Principal>,
    has_had_request: bool,
    idle_since: Option<Instant>,
    is_dismissed: bool,
}

/// How a socket is to make room.
pub(super) enum Exit {
    /// It first answers a request that has come meanwhile.
    WhenIdle,
    AtOnce,
}

impl Socket {
    pub(crate) fn principal(&self) -> Option<Principal> {
        lock(&self.0).principal.clone()
    }

    /// Says whether it was another's until now, or nobody's.
    pub(crate) fn note_principal(&self, principal: &Principal) -> bool {
        let last = lock(&self.0).principal.replace(principal.clone());
        last.is_none_or(|last| last.name() != principal.name())
    }

    pub(crate) fn note_request(&self) {
        let mut activity = lock(&self.0);
        (activity.has_had_request, activity.idle_since) = (true, None);
    }

    /// Notes that it has no request under way and nothing to write. Says whether it must close.
    pub(crate) fn note_idle(&self, now: Instant) -> bool {
        let mut activity = lock(&self.0);
        activity.idle_since.get_or_insert(now);
        activity.is_dismissed
    }

    pub(super) fn activity(&self) -> Activity {
        lock(&self.0).clone()
    }

    pub(super) fn dismiss(&self) {
        lock(&self.0).is_dismissed = true;
    }
}

impl Activity {
    fn holder(&self) -> Option<&str> {
        self.principal.as_ref().map(Principal::name)
    }
}

/// Whether so many `open` connections leave only a twentieth of the limit, so that some must go.
pub(crate) fn is_crowded(open: usize, config: &Config) -> bool {
    open >= crowded_from(config) && excess(open, config) > 0
}

/// Picks by their index, among `sockets` from the oldest to the newest, those that are to close.
///
/// Idle ones go until a tenth of the limit is free: those of the holder who has most, and of those
/// the longest idle. Busy ones go only if one holder has so many that it crowds the server alone.
pub(super) fn choose(
    sockets: &[Activity],
    open: usize,
    config: &Config,
    now: Instant,
) -> Vec<(usize, Exit)> {
    let mut held = BTreeMap::<Option<&str>, usize>::new();
    sockets.iter().for_each(|it| *held.entry(it.holder()).or_default() += 1);
    let rest = |it: &Activity| match it.holder() {
        // Each connection is then a holder of its own, which has little.
        _ if !config.has_principals() => REST,
        _ if !it.has_had_request => FIRST_HEAD,
        Some(name) if held[&Some(name)] <= config.limits().connections / 10 => REST,
        _ => Duration::ZERO,
    };
    let rested = sockets.iter().enumerate().filter_map(|(index, it)| {
        let since = it.idle_since.filter(|since| *since + rest(it) <= now)?;
        Some((Reverse(held[&it.holder()]), since, index))
    });
    let mut rested: Vec<_> = rested.collect();
    rested.sort_unstable();
    let idle = rested.into_iter().take(excess(open, config)).map(|it| (it.2, Exit::WhenIdle));

    let most = held.iter().max_by_key(|it| it.1).filter(|_| config.has_principals());
    let is_busy = |it: &Activity| it.has_had_request && it.idle_since.is_none();
    let busy = sockets
        .iter()
        .enumerate()
        .filter(|(_, it)| is_busy(it) && most.is_some_and(|(holder, _)| *holder == it.holder()));
    idle.chain(busy.skip(crowded_from(config)).map(|it| (it.0, Exit::AtOnce))).collect()
}

fn crowded_from(config: &Config) -> usize {
    config.limits().connections - config.limits().connections / 20
}

/// How many of the `open` connections are in the last tenth of the limit.
fn excess(open: usize, config: &Config) -> usize {
    open.saturating_sub(config.limits().connections - config.limits().connections / 10)
}
