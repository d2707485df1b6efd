//! Counts of what a transport holds.

/// Counts of what a transport or a server holds. Taking one costs a few reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// HTTP requests whose response is not complete.
    pub exchanges: usize,
    /// Calls in flight.
    pub calls: usize,
    /// Event streams that are open or wait to be resumed.
    pub streams: usize,
    /// Those streams that are `subscriptions/listen`.
    pub subscriptions: usize,
    /// Sessions.
    pub sessions: usize,
    /// Requests to clients that wait for an answer.
    pub questions: usize,
    /// Bytes of request bodies that are not complete.
    pub gathering_bytes: usize,
    /// Bytes of responses and messages that have not been pulled.
    pub unsent_bytes: usize,
    /// Bytes that sessions keep for replay, or for their next listener.
    pub replay_bytes: usize,
    /// Requests refused so far.
    pub refusals: usize,
}

impl Stats {
    /// All bytes held.
    pub fn buffered_bytes(&self) -> usize {
        self.gathering_bytes + self.unsent_bytes + self.replay_bytes
    }
}
