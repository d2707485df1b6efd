//! What joins the replicas of a server: a message bus and a small store, seen as opaque bytes.
//!
//! A transport whose config is [`replicated`](crate::ConfigBuilder::replicated) gives
//! [`Command`]s from [`poll_backend`](crate::Transport::poll_backend), and takes [`Report`]s in
//! [`handle_backend`](crate::Transport::handle_backend). A backend owes it this:
//!
//! - Commands take effect in the order in which they were given.
//! - Each `Read` and `Swap` gets its report or `Refused`, unless `Disconnected` is reported first.
//! - `Connected` is reported only once messages for this replica can arrive, and `Disconnected`
//!   whenever the store may have lost some of its records.
//!
//! Messages may be lost, late or repeated, a broadcast may come back to its sender, and the store
//! may be emptied. The transport notices all of that. Whoever can write to the backend can act as
//! any client.

use alloc::string::String;
use core::time::Duration;

use bytes::Bytes;

/// Pairs a command for the store with its report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(crate) u64);

/// Something for the backend to do. It has to do them all, so no variant or field will be added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Give the message to every replica.
    Broadcast(Bytes),
    /// Give the message to the replica with this [`node`](crate::Transport::node) id.
    Send {
        /// The receiver.
        node: u64,
        /// The message.
        message: Bytes,
    },
    /// Fetch a record, and answer with [`Report::Read`].
    Read {
        /// For the report.
        ticket: Ticket,
        /// The record's key: letters, digits and `-`.
        key: String,
    },
    /// Replace a record in one atomic step if it is as expected, and answer with
    /// [`Report::Swapped`].
    Swap {
        /// For the report.
        ticket: Ticket,
        /// The record's key.
        key: String,
        /// What the present record must start with.
        prefix: Bytes,
        /// Whether it will also do that there is no record.
        or_absent: bool,
        /// The new record, or `None` to delete it.
        value: Option<Bytes>,
        /// When the new record expires.
        time_to_live: Duration,
    },
}

/// Something that the backend has to tell.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Report {
    /// The bus and the store can be used.
    Connected,
    /// They cannot. Commands that have not been answered are taken to have an unknown outcome.
    Disconnected,
    /// A message has arrived.
    Message(Bytes),
    /// The outcome of [`Command::Read`].
    Read {
        /// The command's.
        ticket: Ticket,
        /// The record, if there is one.
        value: Option<Bytes>,
    },
    /// The outcome of [`Command::Swap`].
    Swapped {
        /// The command's.
        ticket: Ticket,
        /// Whether the record was as expected, and so was replaced.
        done: bool,
    },
    /// The store would not carry out a `Read` or a `Swap`, say because it is full, and has changed
    /// nothing. The backend can still be used.
    Refused {
        /// The command's.
        ticket: Ticket,
    },
}
