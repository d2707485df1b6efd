//! A session whose DELETE has been answered stays deleted.
//!
//! Each exception is one of `docs/scaling.md`, under "What can still go wrong".

use std::time::Duration;

use mcp_sansio_driver::api::Limits;

use super::faults::{Fault, Faults, STOPS, TRIPS};

pub(crate) struct Deletion {
    /// How many exchanges had begun when it was answered.
    from: usize,
    at: Duration,
    /// Whether the store has it, and every replica that had the session has let go.
    is_settled: bool,
    is_undone: bool,
    /// The exchanges before this one may have reached a replica that was cut off.
    excused: usize,
}

impl Deletion {
    pub(crate) fn new(exchanges: usize, at: Duration) -> Self {
        Self { from: exchanges, at, is_settled: false, is_undone: false, excused: 0 }
    }

    /// Follows each step, which ran from `began` to `now`.
    pub(crate) fn follow(
        &mut self,
        faults: &Faults,
        limits: &Limits,
        (began, now): (Duration, Duration),
        exchanges: usize,
    ) {
        let is_on_its_way = faults.now(&[Fault::Lag]) && began < self.at + TRIPS;
        let is_held_up = faults.now(&[Fault::Outage, Fault::Partition, Fault::Refusal]);
        self.is_settled |= !is_on_its_way && !is_held_up;
        if self.is_settled {
            return;
        }
        // A deletion that Valkey has not stored is lost if its replica stops.
        self.is_undone |= faults.now(STOPS);
        if faults.now(&[Fault::Partition]) {
            // A replica that is cut off goes on serving its sessions.
            self.excused = exchanges;
            // Such a replica brings a deleted session back if the marker is lost, refused or has expired.
            self.is_undone |= faults.now(&[Fault::Emptied, Fault::Refusal, Fault::Loss])
                || now > self.at + limits.session_idle_time;
        }
    }

    pub(crate) fn bars(&self, exchange: usize) -> bool {
        !self.is_undone && exchange >= self.from.max(self.excused)
    }
}
