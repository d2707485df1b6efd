//! Whether there is room for a request.

use super::context::Context;
use super::exchanges::Phase;
use super::streams::Streams;
use crate::admission::{Admitted, Operation};
use crate::budget::{Class, Denial, Holder, Load, cost};
use crate::config::Limits;
use crate::ids::Exchange;
use crate::refusal::Refusal;
use crate::rpc::{Kind, Method};

/// A view of all that counts against the limits. It changes nothing.
pub(crate) struct Room<'a> {
    cx: &'a Context,
    streams: &'a Streams,
}

impl<'a> Room<'a> {
    pub(super) fn new(cx: &'a Context, streams: &'a Streams) -> Self {
        Self { cx, streams }
    }

    /// What this transport holds.
    pub(crate) fn load(&self) -> Load {
        self.cx.load() + self.streams.ledger().total()
    }

    /// What the whole server holds.
    pub(super) fn whole_load(&self) -> Load {
        self.streams.whole_load(self.cx)
    }

    /// What `holder` has in this transport, and in the fronts that it has been told of.
    pub(crate) fn share(&self, holder: &Holder) -> Load {
        self.cx.share(holder) + self.streams.ledger().share(holder)
    }

    /// Whether one more request could bring the server to where shares matter, if all its other
    /// transports hold `outside`.
    pub(crate) fn could_get_tight(&self, outside: Load) -> bool {
        let &Limits { body_bytes, batch_messages, .. } = self.cx.limits();
        // A batch takes at least a byte for each message.
        let calls = batch_messages.min(body_bytes);
        let kept = cost::input(body_bytes);
        let more = Load { calls, connections: 1, gathering: body_bytes, kept, ..Load::NONE };
        self.cx.budget().is_tight(outside + self.load() + more)
    }

    /// Checks that one more request may wait for its body or for the application. Whose it is may
    /// not be known yet, so no share matters.
    pub(super) fn check_arrival(&self) -> Result<(), Refusal> {
        if self.whole_load().connections >= self.cx.limits().connections {
            return Err(Denial::Full.refusal("requests that wait", "connections"));
        }
        Ok(())
    }

    /// Checks a request whose head or body has just grown.
    pub(super) fn check_intake(&self, exchange: Exchange) -> Result<(), Refusal> {
        let Some(Phase::Admitting(admission)) = self.cx.exchanges().phase(exchange) else {
            return Ok(());
        };
        // A small, complete body waits for `check_admitted`, which knows whether it adds to the
        // load.
        if admission.is_small_and_whole() {
            return Ok(());
        }
        if !self.cx.budget().is_tight(self.whole_load()) {
            return Ok(());
        }
        let asked = Load { connections: 0, ..self.cx.exchanges().load(exchange) };
        self.check_claim(
            exchange,
            asked,
            if admission.is_small() { Class::Small } else { Class::Large },
        )
    }

    /// Checks that a principal may keep one more connection waiting for its body.
    pub(super) fn check_connection(&self, exchange: Exchange) -> Result<(), Refusal> {
        let connections = self.cx.exchanges().load(exchange).connections;
        self.check_claim(exchange, Load { connections, ..Load::NONE }, Class::Urgent)
    }

    /// Whether there is so much room that an admitted request fits, whoever its holder is.
    pub(super) fn has_plenty_for(&self, admitted: &Admitted) -> bool {
        let (calls, kept) = (admitted.messages().len(), cost::STREAM + admitted.cost());
        let most = Load { calls, subscriptions: 1, kept, ..Load::NONE };
        !self.cx.budget().is_tight(self.whole_load() + most)
    }

    /// How many calls an admitted request starts, or `None` if it can only lighten the load. That
    /// is so for answers, cancellations, DELETE and requests about a task.
    pub(super) fn new_calls(&self, admitted: &Admitted) -> Option<usize> {
        let messages = admitted.messages().iter();
        let calls = messages.filter(|it| it.kind != Kind::Response && !it.is_cancellation());
        let calls = if admitted.task(self.cx.settings()).is_some() { 0 } else { calls.count() };
        (calls > 0 || matches!(admitted.operation, Operation::Listen(_))).then_some(calls)
    }

    /// Checks a request that has been admitted.
    pub(super) fn check_admitted(
        &self,
        exchange: Exchange,
        admitted: &Admitted,
    ) -> Result<(), Refusal> {
        let kept = cost::STREAM + admitted.cost();
        let Some(calls) = self.new_calls(admitted) else {
            let kept = if admitted.size > cost::SMALL { kept } else { 0 };
            return self.check_claim(exchange, Load { kept, ..Load::NONE }, Class::Large);
        };
        let first = admitted.messages().first();
        let asked = Load {
            calls,
            subscriptions: first.is_some_and(|it| it.is_request(Method::Listen)).into(),
            connections: self.cx.exchanges().load(exchange).connections,
            kept,
            ..Load::NONE
        };
        self.check_claim(exchange, asked, admitted.class())
    }

    /// Checks that the exchange may hold `asked` in place of what it holds now.
    pub(super) fn check_claim(
        &self,
        exchange: Exchange,
        asked: Load,
        class: Class,
    ) -> Result<(), Refusal> {
        let held = self.cx.exchanges().load(exchange);
        let used = self.whole_load() - held;
        if !self.cx.budget().is_tight(used + asked) {
            return Ok(());
        }
        let holder = self.cx.exchanges().holder(exchange);
        let own = holder.map_or(Load::NONE, |it| self.share(it) + self.cx.outside().share - held);
        self.cx.budget().check(used, own, asked, class)
    }
}
