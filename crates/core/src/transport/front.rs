//! Lets a server give each connection a transport of its own, beside one that is shared.
//!
//! This is for `mcp-sansio-driver`, which depends on one exact version of this crate. It is hidden,
//! and can change in any release.

use alloc::boxed::Box;

use super::Transport;
use crate::admission::{Admitted, Cors};
use crate::auth::Principal;
use crate::config::Config;
use crate::ids::{Exchange, QuestionId};
use crate::json::Json;
use crate::local::{Local, Outside, Puller};
use crate::rpc::Error;
use crate::seed::Seed;
use crate::time::Now;

impl Transport {
    /// A transport for one connection of a server with many threads.
    ///
    /// It serves what needs no shared state, and hands off the rest, for one shared transport made
    /// with `new`. Their seeds are forks of one.
    #[doc(hidden)]
    pub fn front(config: Config, seed: Seed) -> Self {
        Self { local: Local::new(config, seed, false), replica: None, is_front: true }
    }

    /// The request of an exchange that a front cannot serve, which it then forgets. Such an
    /// exchange is named as ready, and has no action.
    #[doc(hidden)]
    #[inline]
    pub fn take_handoff(&mut self, exchange: Exchange) -> Option<Box<Admitted>> {
        self.local.take_handoff(exchange)
    }

    /// Takes over an exchange that another transport admitted and handed off.
    #[doc(hidden)]
    pub fn adopt(&mut self, now: Now, admitted: Admitted) -> Exchange {
        let cors = Cors::new(&admitted.head, &self.config().0);
        let exchange = self.at(now).adopt(cors, Puller::Host);
        self.serve_here(exchange, admitted);
        exchange
    }

    /// Tells a transport what the server's other transports hold, so that
    /// `Limits::calls` and `Limits::gathering_bytes` bound them all together.
    #[doc(hidden)]
    pub fn set_outside_load(&mut self, calls: usize, gathering_bytes: usize) {
        self.local.set_outside(Outside { calls, gathering_bytes });
    }

    /// Has the shared transport take the answer to a question that a front has put to `principal`,
    /// since all answers are handed off. It waits until the question is answered or withdrawn.
    #[doc(hidden)]
    pub fn expect_answer(&mut self, question: QuestionId, principal: Option<&Principal>) {
        self.local.expect_answer(question, principal);
    }

    /// Gives a front the answer that the shared transport took for it.
    #[doc(hidden)]
    pub fn settle(&mut self, now: Now, question: QuestionId, outcome: Result<Json, Error>) {
        self.at(now).settle(question, outcome);
    }
}
