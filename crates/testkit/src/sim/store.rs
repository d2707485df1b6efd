//! The records that replicas share.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_sansio_driver::cluster::{Bytes, Command, Report};

/// By how much a record may grow in a store that is full.
const SLACK: usize = 64;

#[derive(Default)]
pub(super) struct Store {
    /// Each record, and when it expires.
    records: BTreeMap<String, (Bytes, Duration)>,
    pub(super) takes: Takes,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Takes {
    #[default]
    Everything,
    NoMore,
    Nothing,
}

impl Store {
    pub(super) fn clear(&mut self) {
        self.records.clear();
    }

    /// `None` if the command is one for the bus.
    pub(super) fn execute(&mut self, now: Duration, command: Command) -> Option<Report> {
        self.records.retain(|_, (_, expiry)| now < *expiry);
        let find = |key: &str| self.records.get(key).map(|(record, _)| record);
        match command {
            Command::Broadcast(_) | Command::Send { .. } => None,
            Command::Read { ticket, key } => {
                Some(Report::Read { ticket, value: find(&key).cloned() })
            }
            Command::Swap { ticket, key, prefix, or_absent, value, time_to_live } => {
                let old = find(&key);
                if !old.map_or(or_absent, |old| old.starts_with(&prefix)) {
                    return Some(Report::Swapped { ticket, done: false });
                }
                let grows = |new: &Bytes| old.is_none_or(|old| new.len() > old.len() + SLACK);
                let is_refused = match self.takes {
                    Takes::Everything => false,
                    Takes::NoMore => value.as_ref().is_some_and(grows),
                    Takes::Nothing => true,
                };
                if is_refused {
                    return Some(Report::Refused { ticket });
                }
                match value {
                    Some(value) => self.records.insert(key, (value, now + time_to_live)),
                    None => self.records.remove(&key),
                };
                Some(Report::Swapped { ticket, done: true })
            }
        }
    }
}
