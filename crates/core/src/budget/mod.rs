//! What clients make a server hold, and how they share each limit on it.

pub(crate) mod cost;
mod ledger;
mod shares;

use core::ops::{Add, Sub};

pub(crate) use self::ledger::Ledger;
pub(crate) use self::shares::{Budget, Claim, Class, Denial, is_little};
use crate::auth::Owner;
use crate::ids::SessionKey;

/// So much of each thing that is limited for a whole server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// Calls in flight.
    pub calls: usize,
    /// Accepted `subscriptions/listen`.
    pub subscriptions: usize,
    /// Exchanges that each take up one of `Limits::connections`.
    pub connections: usize,
    /// Bytes of bodies that are not complete.
    pub gathering: usize,
    /// Memory that was checked when it was let in, and stays until its work is done.
    pub kept: usize,
    /// Memory that waits for a client. It cannot be checked ahead, and can be shed.
    pub output: usize,
}

/// Whose share of each limit a request counts towards. With neither tokens nor a session there is
/// none: the request's connection has only that one request, so there is nothing to add up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    /// The holder where tokens are on. All who have yet to show a good token are one holder.
    Principal(Owner),
    Session(SessionKey),
}

/// Whose share of the limits a request counts towards, where tokens are on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller(pub(crate) Holder);

impl Load {
    pub(crate) const NONE: Self =
        Self { calls: 0, subscriptions: 0, connections: 0, gathering: 0, kept: 0, output: 0 };

    /// All of its memory. Replay is not part of a load, since it gives way to everything else.
    pub fn memory(&self) -> usize {
        self.kept + self.output
    }

    fn zip(self, other: Self, join: impl Fn(usize, usize) -> usize) -> Self {
        Self {
            calls: join(self.calls, other.calls),
            subscriptions: join(self.subscriptions, other.subscriptions),
            connections: join(self.connections, other.connections),
            gathering: join(self.gathering, other.gathering),
            kept: join(self.kept, other.kept),
            output: join(self.output, other.output),
        }
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, usize::add)
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, usize::sub)
    }
}
