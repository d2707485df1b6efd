//! What every part of a server may read, and the owners that depend on no other.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use core::time::Duration;

use super::exchanges::{Carrier, Exchanges, Phase};
use super::notice::Notice;
use crate::admission::Admission;
use crate::auth::Principal;
use crate::budget::{Budget, Holder, Ledger, Load, cost};
use crate::config::{Config, Identity, Limits, Settings};
use crate::event::{Event, Outcome};
use crate::http::{RequestHead, Response};
use crate::ids::{CallId, Exchange, SessionKey};
use crate::message::{Client, Request};
use crate::refusal::Refusal;
use crate::revision::Revision;
use crate::rpc::{Envelope, Field};
use crate::seal::Sealer;
use crate::seed::Seed;
use crate::session::Sessions;
use crate::time::{Instant, Now};

/// Events that only inform are dropped while this many events wait to be polled.
const EVENTS_KEPT: usize = 4096;

/// What a server holds outside this transport, which its host reports.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outside {
    /// All that the server's other transports and its connections hold.
    pub load: Load,
    /// For a front, the part of that which belongs to the holder of its request.
    pub share: Load,
}

/// The argument through which `Streams` and `Calls` reach what lies below them.
pub(crate) struct Context {
    config: Config,
    now: Now,
    seed: Seed,
    life: Life,
    exchanges: Exchanges,
    sessions: Sessions,
    outside: Outside,
    /// Each holder's part of what the fronts hold. The sum is in `outside` already.
    fronts: Ledger,
    /// The memory of tasks, as output that waits for a client.
    tasks: Ledger,
    /// The memory of the copies that are on their way through the backend.
    backend_bytes: usize,
    reports_outcomes: bool,
    events: VecDeque<Event>,
    notices: VecDeque<Notice>,
}

/// ```text
/// Serving ──shutdown──▶ Draining ──shutdown_time──▶ Stopped
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Life {
    Serving,
    Draining { since: Instant, until: Instant },
    Stopped,
}

impl Context {
    pub(super) fn new(config: Config, seed: Seed) -> Self {
        Self {
            exchanges: Exchanges::new(config.limits().write_time),
            config,
            now: Now::new(Duration::ZERO, Duration::ZERO),
            seed,
            life: Life::Serving,
            sessions: Sessions::default(),
            outside: Outside::default(),
            fronts: Ledger::default(),
            tasks: Ledger::default(),
            backend_bytes: 0,
            reports_outcomes: false,
            events: VecDeque::new(),
            notices: VecDeque::new(),
        }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn set_config(&mut self, config: Config) {
        self.config = config;
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.settings().identity
    }

    pub(crate) fn now(&self) -> Now {
        self.now
    }

    pub(crate) fn advance_to(&mut self, now: Now) {
        self.now.advance_to(now);
        self.exchanges.advance_to(self.now.instant());
    }

    pub(crate) fn node(&self) -> u64 {
        self.seed.node()
    }

    /// Random bytes for an id or a nonce.
    pub(super) fn draw<const N: usize>(&mut self) -> [u8; N] {
        self.seed.draw()
    }

    pub(crate) fn reseed(&mut self, fresh: Seed) {
        self.seed.reseed(fresh);
    }

    pub(crate) fn exchanges(&self) -> &Exchanges {
        &self.exchanges
    }

    pub(super) fn exchanges_mut(&mut self) -> &mut Exchanges {
        &mut self.exchanges
    }

    pub(crate) fn sessions(&self) -> &Sessions {
        &self.sessions
    }

    pub(super) fn sessions_mut(&mut self) -> &mut Sessions {
        &mut self.sessions
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.config.0
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.config.0.limits
    }

    pub(super) fn budget(&self) -> &Budget {
        &self.config.0.budget
    }

    /// The holder of a request where tokens are on. Otherwise it is `None` until a session is
    /// found.
    pub(crate) fn holder(&self, principal: Option<&Principal>) -> Option<Holder> {
        self.config().has_principals().then(|| Holder::Principal(Principal::owner(principal)))
    }

    /// What this transport holds, but for its streams.
    pub(super) fn load(&self) -> Load {
        let rest = Load { kept: self.sessions.memory(), output: self.backend_bytes, ..Load::NONE };
        self.exchanges.ledger().total() + self.tasks.total() + rest
    }

    /// What `holder` has in this transport and in the fronts, but for this one's streams.
    pub(super) fn share(&self, holder: &Holder) -> Load {
        let kept = match holder {
            Holder::Principal(owner) => self.sessions.memory_of(owner),
            Holder::Session(key) => self.sessions[*key].memory(),
        };
        let shares =
            [self.exchanges.ledger(), &self.fronts, &self.tasks].map(|it| it.share(holder));
        shares.into_iter().fold(Load { kept, ..Load::NONE }, |sum, share| sum + share)
    }

    pub(super) fn outside(&self) -> Outside {
        self.outside
    }

    pub(crate) fn set_outside(&mut self, outside: Outside) {
        self.outside = outside;
    }

    /// Counts `after` for a front of `holder` in place of `before`.
    pub(crate) fn charge_front(&mut self, holder: &Holder, before: Load, after: Load) {
        self.fronts.replace(Some(holder), before, after);
    }

    /// Counts `after` bytes for a task in place of `before`.
    pub(super) fn charge_task(&mut self, holder: Option<&Holder>, before: usize, after: usize) {
        let load = |output: usize| Load { output, ..Load::NONE };
        self.tasks.replace(holder, load(before), load(after));
    }

    pub(crate) fn task_memory(&self) -> usize {
        self.tasks.total().output
    }

    /// What heartbeats and the like take is the server's own, and is left out.
    pub(crate) fn count_backend(&mut self, bytes: usize) {
        self.backend_bytes = if bytes > cost::FREE { bytes } else { 0 };
    }

    /// Changes an exchange that is being admitted. It does nothing to any other.
    pub(super) fn change_admission<T>(
        &mut self,
        exchange: Exchange,
        change: impl FnOnce(&mut Admission, &Settings) -> T,
    ) -> Option<T> {
        self.exchanges.change_admission(exchange, |admission| change(admission, &self.config.0))
    }

    /// Brings a session's backlog within its limit, after something was added to it.
    pub(super) fn trim_backlog(&mut self, session: SessionKey) {
        if let Some(dropped) =
            self.sessions.trim_backlog(session, self.config.limits().replay_bytes)
        {
            self.inform(dropped);
        }
    }

    /// A message as the application sees it.
    pub(super) fn request(
        &self,
        head: RequestHead,
        envelope: Box<Envelope>,
        revision: Revision,
        principal: Option<Principal>,
        session: Option<SessionKey>,
    ) -> Request {
        let is_modern = !revision.has_handshake();
        let declared = |field: Field| is_modern.then(|| envelope.share(field)).flatten();
        let client = match session {
            Some(session) => self.sessions[session].client(revision, principal),
            None => Client {
                revision,
                principal,
                session: None,
                capabilities: declared(Field::Capabilities),
                info: declared(Field::ClientInfo),
                presumed_capable: !is_modern && self.settings().asks_sessionless(),
            },
        };
        Request::new(head, envelope, client)
    }

    pub(crate) fn report_outcomes(&mut self, is_on: bool) {
        self.reports_outcomes = is_on;
    }

    /// Notes when a request arrived, if outcomes are reported. Only such a request gets one.
    pub(crate) fn stamp(&self, head: &mut RequestHead) {
        if self.reports_outcomes {
            head.set_arrival(Some(self.now.instant()));
        }
    }

    pub(crate) fn sealer(&self) -> Sealer<'_> {
        let settings = self.settings();
        let keys = match settings.state_keys.as_slice() {
            [] => core::slice::from_ref(self.seed.state_key()),
            keys => keys,
        };
        Sealer { keys, identity: settings.identity.text(), binds_path: settings.path.is_none() }
    }

    pub(crate) fn life(&self) -> Life {
        self.life
    }

    /// Moves one step towards `Stopped`, as of `since`.
    pub(super) fn advance_life(&mut self, since: Instant) {
        self.life = match self.life {
            Life::Serving => Life::Draining { since, until: since + self.limits().shutdown_time },
            Life::Draining { .. } | Life::Stopped => Life::Stopped,
        };
    }

    /// Queues an event that must not be missed, for
    /// [`Transport::poll_event`](crate::Transport::poll_event).
    pub(super) fn emit(&mut self, event: Event) {
        self.events.push_back(event);
    }

    /// Queues an event that only informs, unless too many wait.
    pub(super) fn inform(&mut self, event: Event) {
        if self.events.len() < EVENTS_KEPT {
            self.events.push_back(event);
        }
    }

    /// The next event that is still true. One that asks for an answer which nobody waits for any
    /// more is left out.
    pub(super) fn poll_event(&mut self, is_pending: impl Fn(CallId) -> bool) -> Option<Event> {
        loop {
            let is_current = match self.events.front()? {
                Event::Request { call, .. }
                | Event::Notification { call, .. }
                | Event::Listen { call, .. }
                | Event::Writable { call } => is_pending(*call),
                Event::Head { exchange, .. }
                | Event::Token { exchange, .. }
                | Event::Route { exchange, .. } => self.exchanges.is_undecided(*exchange),
                Event::Aborted { exchange } => self.exchanges.is_aborted(*exchange),
                _ => true,
            };
            if is_current {
                return self.events.pop_front();
            }
            self.events.pop_front();
        }
    }

    /// Whether an event waits, or an exchange is ready for the host.
    pub(crate) fn has_work(&self) -> bool {
        !self.events.is_empty() || self.exchanges.has_ready()
    }

    /// Gives back the memory of a burst of events or notices.
    pub(super) fn tidy(&mut self) {
        cost::fit(&mut self.events);
        cost::fit(&mut self.notices);
    }

    /// Queues a notice, for [`Transport::take_notices`](crate::Transport::take_notices).
    pub(super) fn notice(&mut self, notice: impl Into<Notice>) {
        self.notices.push_back(notice.into());
    }

    pub(crate) fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub(crate) fn has_notice(&self) -> bool {
        !self.notices.is_empty()
    }

    /// Answers with an HTTP error, and tells the application.
    pub(super) fn refuse(&mut self, exchange: Exchange, mut refusal: Refusal) {
        if let Some(Phase::Admitting(admission)) = self.exchanges.phase(exchange) {
            refusal = refusal.with_context(admission.head.host_context());
        }
        self.exchanges.refuse(exchange, &refusal);
        self.finish(exchange, |outcome| outcome.set_refusal(&refusal));
        self.inform(Event::Refused(refusal));
    }

    /// Breaks a response off, tells the host, and gives the phase that this ends.
    pub(super) fn abort(&mut self, exchange: Exchange) -> Phase {
        self.exchanges.take_outcome(exchange);
        if self.exchanges.carrier(exchange) == Carrier::Host && !self.exchanges.is_aborted(exchange)
        {
            self.emit(Event::Aborted { exchange });
        }
        self.exchanges.abort(exchange)
    }

    /// Gives its whole response to an exchange that has no calls.
    pub(super) fn reply(&mut self, exchange: Exchange, response: Response) {
        self.finish(exchange, |outcome| outcome.set_response(&response));
        self.exchanges.reply(exchange, response);
    }

    /// Reports the outcome of an exchange that has no calls, if one is due.
    pub(super) fn finish(&mut self, exchange: Exchange, amend: impl FnOnce(&mut Outcome)) {
        if let Some(mut outcome) = self.exchanges.take_outcome(exchange) {
            amend(&mut outcome);
            self.report(outcome);
        }
    }

    pub(super) fn report(&mut self, mut outcome: Outcome) {
        outcome.end(self.now.instant());
        self.emit(Event::Finished(outcome));
    }
}
