//! Each HTTP request's phase, and the actions that wait to be pulled from it.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem;
use core::ops::Bound::{Excluded, Unbounded};
use core::time::Duration;

use bytes::Bytes;

use super::stalls::{Stalls, Wait};
use crate::admission::{Admission, Admitted, Cors};
use crate::budget::{Holder, Ledger, Load, cost};
use crate::event::Outcome;
use crate::http::{Action, Frame, Payload, Response, ResponseHead};
use crate::ids::{Exchange, StreamId};
use crate::ordered::Ordered;
use crate::refusal::Refusal;
use crate::table::Table;
use crate::time::{Instant, Timers, earliest};

pub(crate) struct Exchanges {
    table: Table<Exchange, State>,
    now: Instant,
    deadlines: Timers<Exchange>,
    stalls: Stalls,
    /// The exchanges with new actions, in a set for each kind of [`Carrier`].
    ready: Ordered<Exchange>,
    ready_guests: Ordered<Exchange>,
    /// Each entry has the anchor of a connection of lines, and then one of its exchanges.
    ready_lines: BTreeSet<(Exchange, Exchange)>,
    ledger: Ledger,
    refusals: usize,
    /// How many have nothing left but their `Abort`.
    aborted: usize,
}

/// Who takes an exchange's actions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Carrier {
    Host,
    /// The replica, which sends them to the one that relayed the request.
    Replica,
    /// The connection of lines that has this anchor.
    Lines(Exchange),
}

/// ```text
/// Routing ───────────────────────────────────┐
/// Admitting ──▶ Admitted ──▶ Serving ────────┼──▶ Ending, or Aborting
///     │            ├──▶ HandedOff            │
///     └────────────┴─────────────────────────┘
/// Anchor
/// ```
#[derive(Debug)]
pub(super) enum Phase {
    /// The application is to answer for one of its routes.
    Routing,
    /// The token or the body is awaited.
    Admitting(Admission),
    /// The request has gone up to [`Transport::serve`](crate::Transport::serve), and has yet to be
    /// dispatched.
    Admitted,
    /// The shared transport must serve the request, which waits for `Front::take_handoff`.
    HandedOff(Box<Admitted>),
    Serving(StreamId),
    /// Once what is queued has been pulled, the response ends.
    Ending,
    Aborting,
    /// The exchange stands for a connection of lines, and is ready when any of that one's exchanges
    /// is.
    Anchor,
}

/// What is known of an exchange from its start.
pub(super) struct Arrival {
    pub(super) cors: Cors,
    pub(super) carrier: Carrier,
    pub(super) holder: Option<Holder>,
    pub(super) has_connection: bool,
    /// Whether its method is `HEAD`.
    pub(super) omits_body: bool,
    /// Whether a whole body may be pulled as two actions. A host's own HTTP stack gets one.
    pub(super) takes_pieces: bool,
    pub(super) request_bytes: usize,
    pub(super) outcome: Option<Outcome>,
}

/// Where the next action of an exchange is.
pub(super) enum Next {
    Action(Action),
    /// The exchange is to be forgotten after this.
    Last(Action),
    Stream(StreamId),
    Nothing,
}

struct State {
    phase: Phase,
    cors: Cors,
    carrier: Carrier,
    is_ready: bool,
    deadline: Option<Instant>,
    wait: Wait,
    omits_body: bool,
    takes_pieces: bool,
    /// This and the next three fields are queued actions, which [`Exchanges::next`] gives in order.
    wants_body: bool,
    head: Option<ResponseHead>,
    body: Option<Bytes>,
    rest_of_body: Option<Box<Bytes>>,
    frame: Option<Box<Frame>>,
    holder: Option<Holder>,
    input: Input,
    /// Bytes of its output that the host or a relay holds, and since when those have waited.
    outside: usize,
    outside_since: Instant,
    /// What is known so far of a request that is to be reported, until it has calls.
    outcome: Option<Outcome>,
}

#[derive(Clone, Copy)]
struct Input {
    /// The request's size, until a stream counts it. `gathering` is that of its unfinished body.
    bytes: usize,
    gathering: usize,
    has_connection: bool,
    /// Until it is admitted or answered it counts as a connection, whatever carries it.
    is_undecided: bool,
}

impl Exchanges {
    pub(super) fn new(write_time: Duration) -> Self {
        Self {
            table: Table::default(),
            now: Instant::ORIGIN,
            deadlines: Timers::default(),
            stalls: Stalls::new(write_time),
            ready: Ordered::default(),
            ready_guests: Ordered::default(),
            ready_lines: BTreeSet::new(),
            ledger: Ledger::default(),
            refusals: 0,
            aborted: 0,
        }
    }

    pub(super) fn advance_to(&mut self, now: Instant) {
        self.now = now;
    }

    /// How many are under way. One that has been aborted is not, whenever its host pulls that.
    pub(super) fn len(&self) -> usize {
        self.table.len() - self.aborted
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(super) fn holder(&self, id: Exchange) -> Option<&Holder> {
        self.table[id].holder.as_ref()
    }

    /// The holder of the one exchange that a front has, if it has one.
    pub(crate) fn only_holder(&self) -> Option<&Holder> {
        self.table.values().next()?.holder.as_ref()
    }

    pub(super) fn load(&self, id: Exchange) -> Load {
        self.table[id].load()
    }

    /// The exchanges that have output: how much, and since when. Unpulled output counts from `now`.
    pub(super) fn with_output(&self) -> impl Iterator<Item = (Exchange, usize, Instant)> {
        let since = move |it: &State| if it.outside > 0 { it.outside_since } else { self.now };
        let each = self.table.ids().map(|id| (id, &self.table[id]));
        each.map(move |(id, it)| (id, it.load().output, since(it))).filter(|it| it.1 > 0)
    }

    pub(super) fn refusals(&self) -> usize {
        self.refusals
    }

    pub(super) fn all(&self) -> Vec<Exchange> {
        self.table.ids().collect()
    }

    pub(crate) fn contains(&self, id: Exchange) -> bool {
        self.table.get(id).is_some()
    }

    pub(super) fn phase(&self, id: Exchange) -> Option<&Phase> {
        self.table.get(id).map(|state| &state.phase)
    }

    /// The stream that the exchange carries.
    pub(super) fn stream(&self, id: Exchange) -> Option<StreamId> {
        match self.phase(id)? {
            Phase::Serving(stream) => Some(*stream),
            _ => None,
        }
    }

    /// Whether the next action is `Abort`, which does not have to wait for room.
    pub(crate) fn is_aborted(&self, id: Exchange) -> bool {
        matches!(self.phase(id), Some(Phase::Aborting))
    }

    /// Whether the exchange waits for its body or for the application's word on its head.
    pub(super) fn is_undecided(&self, id: Exchange) -> bool {
        self.table.get(id).is_some_and(|state| state.input.is_undecided)
    }

    /// Keeps an admitted request until [`Self::take_handoff`].
    pub(super) fn hand_off(&mut self, id: Exchange, admitted: Admitted) {
        self.enter(id, Phase::HandedOff(Box::new(admitted)));
        self.list_as_ready(id);
    }

    /// Forgets an exchange that was handed off, and gives its request.
    pub(super) fn take_handoff(&mut self, id: Exchange) -> Option<Box<Admitted>> {
        if let Phase::HandedOff(_) = self.phase(id)?
            && let Phase::HandedOff(admitted) = self.take(id)
        {
            return Some(admitted);
        }
        None
    }

    pub(super) fn insert(&mut self, phase: Phase, arrival: Arrival) -> Exchange {
        let Arrival {
            cors,
            carrier,
            holder,
            has_connection,
            omits_body,
            takes_pieces,
            request_bytes,
            outcome,
        } = arrival;
        let is_undecided = matches!(phase, Phase::Routing | Phase::Admitting(_));
        let input = Input { bytes: request_bytes, gathering: 0, has_connection, is_undecided };
        self.ledger.replace(holder.as_ref(), Load::NONE, input.load());
        self.table.insert_with(|| State {
            phase,
            cors,
            carrier,
            is_ready: false,
            deadline: None,
            wait: Wait::default(),
            omits_body,
            takes_pieces,
            wants_body: false,
            head: None,
            body: None,
            rest_of_body: None,
            frame: None,
            holder,
            input,
            outside: 0,
            outside_since: Instant::ORIGIN,
            outcome,
        })
    }

    pub(super) fn remove(&mut self, id: Exchange) {
        self.set_deadline(id, None);
        self.rest(id);
        let state = &self.table[id];
        self.aborted -= usize::from(matches!(state.phase, Phase::Aborting));
        self.ledger.replace(state.holder.as_ref(), state.load(), Load::NONE);
        self.table.discard(id);
    }

    /// Forgets an exchange, and gives its last phase.
    pub(super) fn take(&mut self, id: Exchange) -> Phase {
        let phase = self.enter_aborting(id);
        self.remove(id);
        phase
    }

    /// The one place where an exchange leaves a phase, which it gives back, and its deadline.
    pub(super) fn enter(&mut self, id: Exchange, phase: Phase) -> Phase {
        self.set_deadline(id, None);
        self.update_input(id, |state| {
            debug_assert!(state.phase.leads_to(&phase), "{:?} to {phase:?}", state.phase);
            state.wants_body = false;
            state.input.gathering = 0;
            state.input.is_undecided = false;
            if !matches!(phase, Phase::Admitted | Phase::HandedOff(_)) {
                state.input.bytes = 0;
            }
            mem::replace(&mut state.phase, phase)
        })
    }

    fn enter_aborting(&mut self, id: Exchange) -> Phase {
        let phase = self.enter(id, Phase::Aborting);
        self.aborted += usize::from(!matches!(phase, Phase::Aborting));
        phase
    }

    /// Changes an exchange's admission. It does nothing unless the exchange is being admitted.
    pub(super) fn change_admission<T>(
        &mut self,
        id: Exchange,
        change: impl FnOnce(&mut Admission) -> T,
    ) -> Option<T> {
        self.update_input(id, |state| match &mut state.phase {
            Phase::Admitting(admission) => {
                let result = change(admission);
                state.input.bytes = admission.size();
                state.input.gathering = admission.gathering();
                Some(result)
            }
            _ => None,
        })
    }

    pub(super) fn amend_outcome(&mut self, id: Exchange, amend: impl FnOnce(&mut Outcome)) {
        if let Some(outcome) = &mut self.table[id].outcome {
            amend(outcome);
        }
    }

    pub(super) fn take_outcome(&mut self, id: Exchange) -> Option<Outcome> {
        self.table[id].outcome.take()
    }

    pub(super) fn set_holder(&mut self, id: Exchange, holder: Holder) {
        let state = &mut self.table[id];
        self.ledger.replace(state.holder.as_ref(), state.load(), Load::NONE);
        self.ledger.replace(Some(&holder), Load::NONE, state.load());
        state.holder = Some(holder);
    }

    /// Counts output that the host is writing or that a relay has queued, until the next pull.
    pub(super) fn set_outside(&mut self, id: Exchange, bytes: usize) {
        let now = self.now;
        self.update_output(id, |state| {
            if state.outside == 0 || bytes < state.outside {
                state.outside_since = now;
            }
            state.outside = bytes;
        });
    }

    /// Keeps a large piece that the host has just pulled counted, until the host pulls again.
    pub(super) fn lend(&mut self, id: Exchange, bytes: usize) {
        if bytes > cost::LARGE {
            self.set_outside(id, bytes);
        }
    }

    /// Breaks the response off ahead of what is queued, and gives the phase that this ends.
    pub(super) fn abort(&mut self, id: Exchange) -> Phase {
        self.update_input(id, |state| state.input.has_connection = false);
        self.update_output(id, |state| {
            state.head = None;
            state.body = None;
            state.rest_of_body = None;
            state.frame = None;
        });
        self.list_as_ready(id);
        self.enter_aborting(id)
    }

    /// Queues `Action::Continue`. The body then comes to `Intake::handle_http`.
    pub(super) fn ask_for_body(&mut self, id: Exchange, until: Instant) {
        self.table[id].wants_body = true;
        self.set_deadline(id, Some(until));
        self.list_as_ready(id);
    }

    /// Queues the exchange's whole response, which [`Self::next`] gives out action by action.
    pub(super) fn reply(&mut self, id: Exchange, response: Response) {
        self.enter(id, Phase::Ending);
        self.send_head(id, response.head);
        self.update_output(id, |state| state.body = response.body.filter(|_| !state.omits_body));
    }

    /// Answers with a message. A large one stays in its pieces if the one who pulls it takes those.
    pub(super) fn reply_in_pieces(&mut self, id: Exchange, message: Payload) {
        let head = ResponseHead::json(message.len());
        if message.len() > cost::LARGE && self.table[id].takes_pieces {
            self.reply(id, Response { head, body: Some(message.shared) });
            self.update_output(id, |state| state.rest_of_body = Some(Box::new(message.own)));
        } else {
            let whole = [&message.shared[..], &message.own].concat();
            self.reply(id, Response { head, body: Some(whole.into()) });
        }
    }

    pub(super) fn refuse(&mut self, id: Exchange, refusal: &Refusal) {
        self.reply(id, refusal.response());
        self.refusals += 1;
    }

    pub(super) fn send_head(&mut self, id: Exchange, mut head: ResponseHead) {
        let state = &mut self.table[id];
        state.cors.apply(&mut head);
        state.head = Some(head);
        self.wake(id);
    }

    /// Adds to a head that has yet to be pulled.
    pub(super) fn add_header(&mut self, id: Exchange, name: &'static str, value: String) {
        self.table[id].head.as_mut().expect("the head was sent in this command").add(name, value);
    }

    /// Puts a frame ahead of the stream's messages, unless one waits there.
    pub(super) fn send_frame(&mut self, id: Exchange, frame: Frame) {
        self.table[id].frame.get_or_insert_with(|| Box::new(frame));
    }

    /// Gives `Local::poll_action` the next action that the exchange holds, or says where else to
    /// look.
    pub(super) fn next(&mut self, id: Exchange) -> Next {
        match self.table.get(id) {
            None => return Next::Nothing,
            Some(state) if state.outside > 0 => self.update_output(id, |state| state.outside = 0),
            Some(_) => {}
        }
        let state = &mut self.table[id];
        state.wait.note_pull();
        if mem::take(&mut state.wants_body) {
            return Next::Action(Action::Continue);
        }
        if let Some(head) = state.head.take() {
            return Next::Action(Action::Head(head));
        }
        if state.body.is_some() {
            let body = self.update_output(id, |it| {
                let rest = it.rest_of_body.take().map(|rest| *rest);
                mem::replace(&mut it.body, rest).unwrap_or_default()
            });
            self.lend(id, body.len());
            return Next::Action(Action::Body(body));
        }
        if let Some(frame) = state.frame.take() {
            return Next::Action(Action::Sse(*frame));
        }
        match state.phase {
            Phase::Serving(stream) => Next::Stream(stream),
            Phase::Ending => Next::Last(Action::End),
            Phase::Aborting => Next::Last(Action::Abort),
            _ => {
                self.rest(id);
                Next::Nothing
            }
        }
    }

    /// Tells whoever pulls the exchange that it has output, which must now move.
    ///
    /// Lines wait for a reader that pauses, and a guest is timed by the replica that has its client.
    pub(super) fn wake(&mut self, id: Exchange) {
        let state = &mut self.table[id];
        if state.carrier == Carrier::Host {
            self.stalls.begin(id, &mut state.wait, self.now);
        }
        self.list_as_ready(id);
    }

    fn list_as_ready(&mut self, id: Exchange) {
        let state = &mut self.table[id];
        if !mem::replace(&mut state.is_ready, true) {
            match state.carrier {
                Carrier::Host => self.ready.insert(id),
                Carrier::Replica => self.ready_guests.insert(id),
                Carrier::Lines(anchor) => {
                    self.ready_lines.insert((anchor, id));
                    if self.table.get(anchor).is_some() {
                        self.list_as_ready(anchor);
                    }
                }
            }
        }
    }

    /// Takes an exchange that has been found to have no action off the ready list.
    pub(super) fn rest(&mut self, id: Exchange) {
        let state = &mut self.table[id];
        self.stalls.end(id, &mut state.wait);
        if mem::take(&mut state.is_ready) {
            match state.carrier {
                Carrier::Host => self.ready.remove(id),
                Carrier::Replica => self.ready_guests.remove(id),
                Carrier::Lines(anchor) => drop(self.ready_lines.remove(&(anchor, id))),
            }
        }
    }

    /// Notes a pull that a relay has served.
    pub(super) fn note_pull(&mut self, id: Exchange) {
        self.table[id].wait.note_pull();
    }

    pub(super) fn note_written(&mut self, id: Exchange) {
        self.stalls.note_progress(&mut self.table[id].wait, self.now);
    }

    /// The server has stopped, so no output may wait for longer than `linger_time`.
    pub(super) fn stop(&mut self, linger_time: Duration) {
        let waits = self.table.iter_mut().map(|(id, state)| (id, &mut state.wait));
        self.stalls.stop(linger_time, waits, self.now);
    }

    /// An exchange whose output has waited too long.
    pub(super) fn pop_stalled(&mut self) -> Option<Exchange> {
        loop {
            let (_, id) = self.stalls.next_look().filter(|it| it.0 <= self.now)?;
            if self.stalls.look(id, &mut self.table[id].wait, self.now) {
                return Some(id);
            }
        }
    }

    pub(super) fn carrier(&self, id: Exchange) -> Carrier {
        self.table[id].carrier
    }

    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(crate) fn has_ready_guest(&self) -> bool {
        !self.ready_guests.is_empty()
    }

    pub(super) fn pop_ready(&mut self, carrier: Carrier) -> Option<Exchange> {
        let id = match carrier {
            Carrier::Host => self.ready.pop_first()?,
            Carrier::Replica => self.ready_guests.pop_first()?,
            Carrier::Lines(_) => return None,
        };
        self.table[id].is_ready = false;
        Some(id)
    }

    /// The connection's next ready exchange after `last`, going round. It stays on the ready list.
    pub(super) fn next_ready_line(&self, anchor: Exchange, last: Exchange) -> Option<Exchange> {
        let after = |from: Exchange| {
            let next = self.ready_lines.range((Excluded((anchor, from)), Unbounded)).next();
            next.filter(|it| it.0 == anchor).map(|it| it.1)
        };
        after(last).or_else(|| after(anchor))
    }

    /// Whether the exchange is on a connection of lines that has anything yet to pull.
    pub(super) fn is_connection_behind(&self, id: Exchange) -> bool {
        let Carrier::Lines(anchor) = self.table[id].carrier else {
            return false;
        };
        self.next_ready_line(anchor, anchor).is_some()
    }

    pub(super) fn set_deadline(&mut self, id: Exchange, at: Option<Instant>) {
        self.deadlines.set(id, &mut self.table[id].deadline, at);
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        earliest([self.deadlines.next_deadline(), self.stalls.next_look().map(|it| it.0)])
    }

    pub(super) fn pop_overdue(&mut self, now: Instant) -> Option<Exchange> {
        let id = self.deadlines.pop_due(now)?;
        self.table[id].deadline = None;
        Some(id)
    }

    /// Counts from scratch, and panics if a running count differs.
    pub(super) fn audit(&self) {
        assert_eq!(self.aborted, self.table.ids().filter(|&id| self.is_aborted(id)).count());
        self.ledger.audit(self.table.values().map(|it| (it.holder.as_ref(), it.load())));
    }

    /// Makes a change that may alter what the exchange holds of its request.
    fn update_input<T>(&mut self, id: Exchange, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut self.table[id];
        let before = state.input.load();
        let result = change(state);
        self.ledger.replace(state.holder.as_ref(), before, state.input.load());
        result
    }

    /// Makes a change that may alter what the exchange holds of its response.
    fn update_output<T>(&mut self, id: Exchange, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut self.table[id];
        let before = state.output();
        let result = change(state);
        self.ledger.replace(state.holder.as_ref(), before, state.output());
        result
    }
}

impl State {
    fn load(&self) -> Load {
        self.input.load() + self.output()
    }

    fn output(&self) -> Load {
        let rest = self.rest_of_body.as_deref().map_or(0, Bytes::len);
        Load {
            output: self.body.as_ref().map_or(0, Bytes::len) + rest + self.outside,
            ..Load::NONE
        }
    }
}

impl Input {
    fn load(self) -> Load {
        Load {
            connections: (self.has_connection || self.is_undecided).into(),
            gathering: self.gathering,
            kept: if self.bytes > cost::FREE { self.bytes } else { 0 },
            ..Load::NONE
        }
    }
}

impl Phase {
    fn leads_to(&self, next: &Self) -> bool {
        matches!(
            (self, next),
            (Self::Admitting(_), Self::Admitted)
                | (Self::Admitted, Self::HandedOff(_) | Self::Serving(_))
                | (
                    Self::Routing | Self::Admitting(_) | Self::Admitted | Self::Serving(_),
                    Self::Ending
                )
                | (_, Self::Aborting)
        )
    }
}
