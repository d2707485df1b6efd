//! What the server remembers of a handshake-era client.

mod backlog;
mod ids;
mod store;

use alloc::collections::BTreeSet;
use alloc::sync::Arc;
use alloc::vec::Vec;

use smallvec::SmallVec;

pub(crate) use self::backlog::{Backlog, Sent};
pub(crate) use self::ids::{EventId, StreamName};
pub use self::ids::{QuestionId, SessionId};
pub(crate) use self::store::{SessionKey, Sessions};
use crate::auth::{Owner, Principal};
use crate::json::Json;
use crate::message::{Client, LogLevel};
use crate::revision::Revision;
use crate::time::Instant;
use crate::transport::StreamId;

/// What a client has told its session. This much outlives a move to another process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) owner: Owner,
    pub(crate) revision: Revision,
    pub(crate) capabilities: Json,
    pub(crate) info: Option<Json>,
    pub(crate) log_level: LogLevel,
    pub(crate) uris: BTreeSet<Arc<str>>,
}

#[derive(Debug)]
pub(crate) struct Session {
    pub(crate) id: SessionId,
    pub(crate) terms: Terms,
    /// Its POSTs that are being served, with or without a connection, and its open listeners.
    pub(crate) streams: SmallVec<[StreamId; 1]>,
    /// Its open listeners, newest last.
    pub(crate) listeners: Vec<StreamId>,
    /// Where its last few listeners stopped, to tell a resume that missed nothing.
    pub(crate) stopped: Vec<EventId>,
    /// The questions that were put on its listener.
    pub(crate) questions: Vec<QuestionId>,
    pub(crate) epoch: u32,
    streams_named: u64,
    /// Whether the client has come back with more than a notification.
    is_used: bool,
    /// Since when it is idle, and the age of its backlog, as the store has them on file.
    idle_entry: Option<Instant>,
    backlog_entry: Option<Instant>,
    backlog: Backlog,
}

impl Session {
    pub(crate) fn new(id: SessionId, terms: Terms, epoch: u32) -> Self {
        Self {
            id,
            terms,
            streams: SmallVec::new(),
            listeners: Vec::new(),
            stopped: Vec::new(),
            questions: Vec::new(),
            epoch,
            streams_named: 0,
            // One that was taken over has been used elsewhere.
            is_used: epoch != 0,
            idle_entry: None,
            backlog_entry: None,
            backlog: Backlog::default(),
        }
    }

    pub(crate) fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    /// The start of a new stream.
    pub(crate) fn name_stream(&mut self, is_listener: bool) -> EventId {
        self.streams_named += 1;
        let stream = StreamName { is_listener, epoch: self.epoch, number: self.streams_named };
        EventId { stream, count: 0 }
    }

    pub(crate) fn client(&self, revision: Revision, principal: Option<Principal>) -> Client {
        Client {
            revision,
            principal,
            session: Some(self.id),
            capabilities: Some(self.terms.capabilities.clone()),
            info: self.terms.info.clone(),
            presumed_capable: false,
        }
    }
}
