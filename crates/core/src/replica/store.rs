//! Reads and swaps in the store, each remembered until its answer comes. Sessions and tasks use it.

use alloc::collections::BTreeMap;
use alloc::string::String;
use core::mem;
use core::time::Duration;

use bytes::Bytes;

use super::backend::Backend;
use crate::budget::cost;
use crate::cluster::{Command, Ticket};

/// No record is sent while this many bytes are unanswered. Large records and small ones each have
/// that much, so that neither kind waits for the other.
const WINDOW_BYTES: usize = 1 << 20;

/// The commands that the store has yet to answer, each with the `T` that its sender needs then.
///
/// It has room while fewer than `WINDOW` are unanswered.
pub(crate) struct StoreClient<T, const WINDOW: usize> {
    /// Each has the size of the record that it carries.
    unanswered: BTreeMap<Ticket, (T, usize)>,
    small_bytes: usize,
    large_bytes: usize,
}

/// The fields of [`Command::Swap`], but for its ticket.
pub(crate) struct Swap {
    pub(crate) key: String,
    pub(crate) prefix: Bytes,
    pub(crate) or_absent: bool,
    pub(crate) value: Option<Bytes>,
    pub(crate) time_to_live: Duration,
}

impl<T, const WINDOW: usize> Default for StoreClient<T, WINDOW> {
    fn default() -> Self {
        Self { unanswered: BTreeMap::new(), small_bytes: 0, large_bytes: 0 }
    }
}

impl<T, const WINDOW: usize> StoreClient<T, WINDOW> {
    /// Whether a record of any size may be sent.
    pub(crate) fn has_room(&self) -> bool {
        self.has_room_for_small() && self.has_room_for_large()
    }

    pub(crate) fn has_room_for_small(&self) -> bool {
        self.unanswered.len() < WINDOW && self.small_bytes < WINDOW_BYTES
    }

    pub(crate) fn has_room_for_large(&self) -> bool {
        self.unanswered.len() < WINDOW && self.large_bytes < WINDOW_BYTES
    }

    /// The size of the records that are unanswered. The backend may hold each until it answers.
    pub(crate) fn bytes(&self) -> usize {
        self.small_bytes + self.large_bytes
    }

    /// The purposes of the commands that have no answer yet, oldest first.
    pub(crate) fn unanswered(&self) -> impl Iterator<Item = &T> {
        self.unanswered.values().map(|(purpose, _)| purpose)
    }

    pub(crate) fn get(&self, ticket: Ticket) -> Option<&T> {
        self.unanswered.get(&ticket).map(|(purpose, _)| purpose)
    }

    pub(crate) fn read(&mut self, backend: &mut Backend, key: String, purpose: T) {
        let ticket = backend.next_ticket();
        backend.push(Command::Read { ticket, key });
        self.unanswered.insert(ticket, (purpose, 0));
    }

    pub(crate) fn swap(&mut self, backend: &mut Backend, swap: Swap, purpose: T) {
        let size = swap.value.as_ref().map_or(0, Bytes::len);
        *self.count_for(size) += size;
        self.unanswered.insert(swap.send(backend), (purpose, size));
    }

    /// The purpose of a command that has been answered. It is `None` for another client's ticket.
    pub(crate) fn finish(&mut self, ticket: Ticket) -> Option<T> {
        let (purpose, size) = self.unanswered.remove(&ticket)?;
        *self.count_for(size) -= size;
        Some(purpose)
    }

    /// Gives up on all answers, since the backend is lost. Their purposes come oldest first.
    pub(crate) fn abandon(&mut self) -> impl DoubleEndedIterator<Item = T> + use<T, WINDOW> {
        mem::take(self).unanswered.into_values().map(|(purpose, _)| purpose)
    }

    fn count_for(&mut self, size: usize) -> &mut usize {
        if size > cost::LARGE { &mut self.large_bytes } else { &mut self.small_bytes }
    }
}

impl Swap {
    pub(super) fn send(self, backend: &mut Backend) -> Ticket {
        let Self { key, prefix, or_absent, value, time_to_live } = self;
        let ticket = backend.next_ticket();
        backend.push(Command::Swap { ticket, key, prefix, or_absent, value, time_to_live });
        ticket
    }
}
