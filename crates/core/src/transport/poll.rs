//! One poll in place of three, for a host with its own HTTP stack.

use super::Transport;
use crate::event::Event;
use crate::ids::Exchange;
use crate::time::Now;

/// What [`Transport::poll`] has for its host. A host has to act on all, so no variant will be added.
#[derive(Debug)]
pub enum Output {
    /// Answer this, or give it to [`Transport::answer_by_default`].
    Event(Event),
    /// The exchange has new actions. Call [`Transport::poll_action`] for as long as its client has
    /// room, and again when it has more.
    Ready(Exchange),
    /// Break the exchange's response off, even in the middle of a write. It has no more actions.
    Aborted(Exchange),
}

impl Transport {
    /// Acts on the deadlines that have passed, and gives the next thing to do.
    ///
    /// It stands for [`handle_timeout`](Self::handle_timeout), [`poll_event`](Self::poll_event) and
    /// [`poll_ready`](Self::poll_ready). A replica also has to [poll its backend](Self::poll_backend).
    pub fn poll(&mut self, now: Now) -> Option<Output> {
        if self.poll_timeout().is_some_and(|at| now.has_reached(at)) {
            self.handle_timeout(now);
        }
        match self.poll_event() {
            Some(Event::Aborted { exchange }) => {
                self.poll_action(exchange);
                Some(Output::Aborted(exchange))
            }
            Some(event) => Some(Output::Event(event)),
            None => self.poll_ready().map(Output::Ready),
        }
    }

    /// Whether the exchange has actions to come. It has none once its last was pulled, or its client has gone.
    pub fn is_open(&self, exchange: Exchange) -> bool {
        self.context().exchanges().contains(exchange)
    }
}
