//! Lets a server give each connection a transport of its own, beside one that is shared.
//!
//! A call that needs no shared state then stays in its connection's task. This is for
//! `mcp-sansio-driver`, which depends on one exact version of this crate. It can change in any release.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};

pub use crate::admission::Admitted;
use crate::admission::Cors;
use crate::auth::Principal;
use crate::budget::cost;
pub use crate::budget::{Caller, Load};
use crate::cluster::Report;
use crate::config::Config;
use crate::event::CommandError;
use crate::ids::{CallId, Exchange};
use crate::json::Json;
use crate::local::Carrier;
pub use crate::local::{Backlog, Outside, Prepared};
use crate::message::Request;
pub use crate::message::text_block;
use crate::rpc::Method;
use crate::seed::Seed;
use crate::time::{Instant, Now};
pub use crate::transport::backend::{Checked, Unchecked};
use crate::transport::{Role, Transport};

/// A body or a line with more bytes than this takes too long to read beside small calls.
pub const LARGE_BYTES: usize = cost::LARGE;

/// Whether the message, the batch that it came in, or its round's input has more than [`LARGE_BYTES`].
pub fn is_large(request: &Request) -> bool {
    request.size() > LARGE_BYTES
}

/// Whether `result` is to be [prepared](Front::prepare) before the shared transport gets it. That of
/// `initialize` or `logging/setLevel` cannot be, since the transport rewrites it.
pub fn takes_long(request: &Request, result: &Json) -> bool {
    (result.as_bytes().len() > LARGE_BYTES || is_large(request))
        && !matches!(request.envelope().method, Method::Initialize | Method::SetLevel)
}

/// Whether a response closes its connection. A refusal does while the `open` connections reach into
/// the last tenth of their limit.
pub fn closes(status: u16, open: impl FnOnce() -> usize, config: &Config) -> bool {
    status >= 400 && config.0.budget.is_tight(Load { connections: open(), ..Load::NONE })
}

/// The transport of one connection, which has one request at a time.
///
/// It admits each request, and then serves it or hands it off. Its seed is a fork of the server's.
#[derive(Debug)]
pub struct Front(Transport);

/// The transport that has a server's sessions, subscriptions, tasks and backend.
#[derive(Debug)]
pub struct Shared(Transport);

impl Front {
    /// Makes a front, which allocates nothing until it is used.
    pub fn new(config: Config, seed: Seed) -> Self {
        Self(Transport::with_role(config, seed, Role::Front))
    }

    /// The request of an exchange that it cannot serve, which it then forgets. Such an exchange is
    /// named as ready, and has no action.
    pub fn take_handoff(&mut self, exchange: Exchange) -> Option<Box<Admitted>> {
        self.0.local_mut().take_handoff(exchange)
    }

    /// Makes a handler's result ready for [`Shared::respond_prepared`].
    pub fn prepare(&mut self, now: Now, request: &Request, result: Json) -> Prepared {
        self.0.step(now, |it| Prepared::new(it.local_mut().context_mut(), request, result))
    }

    /// The latest time that it has been given.
    pub fn now(&self) -> Instant {
        self.0.context().now().instant()
    }

    /// What it holds of the things that are limited for the whole server.
    pub fn load(&self) -> Load {
        self.0.local().room().load()
    }

    /// Whether it holds so much that the shared transport must be told which caller holds it.
    pub fn is_notable(&self) -> bool {
        let load = self.load();
        (self.config().has_principals() && load != Load::NONE) || load.memory() > cost::LARGE
    }

    /// The caller of its request, which is about to be `verified` if that is given. Every request
    /// starts as that of a caller without a token. It is `None` while tokens are off.
    pub fn caller(&self, verified: Option<&Principal>) -> Option<Caller> {
        let cx = self.0.context();
        let current = cx.exchanges().only_holder().filter(|_| verified.is_none());
        current.cloned().or_else(|| cx.holder(verified)).map(Caller)
    }

    /// Whether [`Outside::share`] can matter, when the rest of the server holds `load`.
    pub fn needs_share(&self, load: Load) -> bool {
        self.config().has_principals() && self.0.local().room().could_get_tight(load)
    }

    /// Takes what the rest of the server holds, so that the limits bound all of it together.
    pub fn set_outside(&mut self, outside: Outside) {
        self.0.local_mut().context_mut().set_outside(outside);
    }
}

impl Shared {
    /// Makes the shared transport, which allocates nothing until it is used.
    pub fn new(config: Config, seed: Seed) -> Self {
        Self(Transport::with_role(config, seed, Role::Shared))
    }

    /// Takes a config that differs from its own only in having lower limits.
    pub fn lower_limits(&mut self, config: Config) {
        self.0.local_mut().context_mut().set_config(config);
    }

    /// Does what [`Transport::handle_backend`] does, but gives back what a client has sized. Check
    /// that, and [hand it back](Self::take_checked): before the next report, unless it is large.
    pub fn take_report(&mut self, now: Now, report: Report) -> Option<Unchecked> {
        self.0.take_report(now, report)
    }

    /// Serves a request that another replica has relayed, or acts on a task's record.
    pub fn take_checked(&mut self, now: Now, checked: Checked) {
        self.0.take_checked(now, checked);
    }

    /// Does what [`Transport::respond`] does, in a time that depends little on the result.
    pub fn respond_prepared(
        &mut self,
        now: Now,
        call: CallId,
        prepared: Prepared,
    ) -> Result<(), CommandError> {
        self.0.step(now, |it| it.local_mut().respond_prepared(call, prepared))
    }

    /// Takes over a request that a front has handed off.
    pub fn adopt(&mut self, now: Now, admitted: Admitted) -> Exchange {
        self.0.step(now, |it| {
            let cors = Cors::new(&admitted.head, it.context().settings());
            let exchange = it.local_mut().intake().adopt(cors, Carrier::Host, Some(&admitted));
            it.serve(exchange, admitted);
            exchange
        })
    }

    /// What it holds of the things that are limited for the whole server.
    pub fn load(&self) -> Load {
        self.0.local().room().load()
    }

    /// The memory of the replay that it keeps, which is not part of its [`load`](Self::load).
    pub fn replay(&self) -> usize {
        self.0.context().sessions().backlog_memory()
    }

    /// What `caller` holds here, and in the fronts that it has been [charged](Self::charge) for.
    pub fn share(&self, caller: &Caller) -> Load {
        self.0.local().room().share(&caller.0)
    }

    /// Counts `after` for a front of `caller` in place of `before`.
    pub fn charge(&mut self, caller: &Caller, before: Load, after: Load) {
        self.0.local_mut().context_mut().charge_front(&caller.0, before, after);
    }

    /// Takes what the fronts and the connections hold together.
    pub fn set_outside(&mut self, load: Load) {
        self.0.local_mut().context_mut().set_outside(Outside { load, share: Load::NONE });
    }

    /// Drops the replay that no longer fits, and says whether to [`shed`](Self::shed) as well.
    /// Call it after anything that may have added to the server's memory.
    ///
    /// `freed` is the output that the connections which it had closed have let go since the last call.
    pub fn check_memory(&mut self, freed: usize) -> bool {
        self.0.local_mut().note_freed(freed);
        self.0.local_mut().trim_replay();
        self.0.local_mut().must_shed()
    }

    /// Gives up on the slowest readers, and returns the keys of the connections that must close.
    pub fn shed<'a>(&mut self, backlogs: impl Iterator<Item = Backlog<'a>>) -> Vec<u64> {
        let outside: Vec<Backlog<'_>> = backlogs.collect();
        self.0.step(self.0.context().now(), |it| it.local_mut().shed(&outside))
    }
}

impl Deref for Front {
    type Target = Transport;

    fn deref(&self) -> &Transport {
        &self.0
    }
}

impl DerefMut for Front {
    fn deref_mut(&mut self) -> &mut Transport {
        &mut self.0
    }
}

impl Deref for Shared {
    type Target = Transport;

    fn deref(&self) -> &Transport {
        &self.0
    }
}

impl DerefMut for Shared {
    fn deref_mut(&mut self) -> &mut Transport {
        &mut self.0
    }
}
