//! Lets a server give each connection a transport of its own, beside one that is shared.
//!
//! This is for `mcp-sansio-driver`, which depends on one exact version of this crate. It is hidden,
//! and can change in any release.

use super::exchange::{ExchangeState, Phase};
use super::{Exchange, Transport};
use crate::admission::{Admitted, Cors};
use crate::config::Config;
use crate::seed::Seed;
use crate::time::Now;

impl Transport {
    /// A transport for one connection of a server with many threads.
    ///
    /// It serves what needs no shared state. Sessions, subscriptions and answers to questions come
    /// out as `Event::Handoff`, for one shared transport made with `new`. Their seeds are forks of one.
    #[doc(hidden)]
    pub fn front(config: Config, seed: Seed) -> Self {
        Self::with_role(config, seed, true)
    }

    /// Takes over an exchange that another transport admitted and handed off.
    #[doc(hidden)]
    pub fn adopt(&mut self, now: Now, admitted: Admitted) -> Exchange {
        self.now.advance_to(now);
        let cors = Cors::new(&admitted.head, self.settings());
        let exchange = self.exchanges.insert(ExchangeState::new(Phase::Routing, cors));
        self.dispatch(exchange, admitted);
        exchange
    }

    /// Tells a transport what the server's other transports hold, so that
    /// `Limits::calls` and `Limits::gathering_bytes` bound them all together.
    #[doc(hidden)]
    pub fn set_outside_load(&mut self, calls: usize, gathering_bytes: usize) {
        self.outside = (calls, gathering_bytes);
    }

    /// What `Admitted::address` gives for an answer that this
    /// transport waits for. It has one from its first question to a client on.
    #[doc(hidden)]
    pub fn address(&self) -> Option<u64> {
        self.address
    }
}
