//! The inputs and outputs of a replica's backend.

use core::fmt;

use super::{Transport, replica, tasks};
use crate::auth::Principal;
use crate::budget::cost;
use crate::cluster::{Command, Report};
use crate::config::Config;
use crate::replica::{CheckedGuest, UncheckedGuest};
use crate::tasks::{CheckedRecord, UncheckedRecord};
use crate::time::Now;

/// A relayed request or a task's record, which takes as long to read as a client has made it large.
#[derive(Debug)]
pub struct Unchecked(Either<UncheckedGuest, UncheckedRecord>);

/// What has come of reading an [`Unchecked`].
#[derive(Debug)]
pub struct Checked(Either<CheckedGuest, CheckedRecord>);

enum Either<G, R> {
    Guest(G),
    Record(R),
}

impl Unchecked {
    /// Whether it takes too long to read beside small calls.
    pub fn is_large(&self) -> bool {
        match &self.0 {
            Either::Guest(guest) => guest.is_large(),
            Either::Record(record) => record.bytes.len() > cost::LARGE,
        }
    }

    /// Whose request it is.
    pub fn principal(&self) -> Option<&Principal> {
        match &self.0 {
            Either::Guest(guest) => guest.principal.as_ref(),
            Either::Record(_) => None,
        }
    }

    /// Reads it. That needs no transport, and so no lock.
    pub fn check(self, config: &Config) -> Checked {
        Checked(match self.0 {
            Either::Guest(guest) => Either::Guest(guest.check(config)),
            Either::Record(record) => Either::Record(record.check()),
        })
    }
}

/// Shows no content, since that can hold secrets.
impl<G, R> fmt::Debug for Either<G, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if matches!(self, Self::Guest(_)) { "Guest" } else { "Record" })
    }
}

impl Transport {
    /// The id of this replica, for [`Command::Send`]. It is random, and new at each start.
    pub fn node(&self) -> u64 {
        self.context().node()
    }

    /// Takes what the backend has to tell. A transport that is not replicated ignores it.
    pub fn handle_backend(&mut self, now: Now, report: Report) {
        if let Some(unchecked) = self.take_report(now, report) {
            self.take_checked(now, unchecked.check(self.config()));
        }
    }

    pub(crate) fn take_report(&mut self, now: Now, report: Report) -> Option<Unchecked> {
        self.step(now, |it| {
            let replica = replica(&mut it.replica)?;
            if let Some(tasks) = tasks(&mut it.tasks)
                && let Some(record) = tasks.take_report(&mut it.local.task_port(), &report)
            {
                return Some(Unchecked(Either::Record(record)));
            }
            let guest = replica.handle_backend(&mut it.local.replica_port(), report)?;
            Some(Unchecked(Either::Guest(guest)))
        })
    }

    pub(crate) fn take_checked(&mut self, now: Now, checked: Checked) {
        self.step(now, |it| match (replica(&mut it.replica), tasks(&mut it.tasks), checked.0) {
            (Some(replica), _, Either::Guest(guest)) => {
                replica.admit_guest(&mut it.local.replica_port(), guest)
            }
            (Some(replica), Some(tasks), Either::Record(record)) => {
                tasks.take_record(&mut it.local.task_port(), replica, record)
            }
            _ => {}
        });
    }

    /// The next thing for the backend to do. Pull no faster than the backend works.
    pub fn poll_backend(&mut self) -> Option<Command> {
        let command = replica(&mut self.replica)?.poll_backend(&mut self.local.replica_port());
        self.count_backend();
        command
    }

    /// Whether [`poll_backend`](Self::poll_backend) may have something.
    pub fn has_backend_work(&self) -> bool {
        self.replica().is_some_and(|replica| replica.has_backend_work(self.context()))
    }

    /// Tells the other replicas that this one has stopped. Call it once a
    /// [shutdown](Self::shutdown) is over, and then drain [`poll_backend`](Self::poll_backend).
    pub fn leave(&mut self, now: Now) {
        self.step(now, |it| {
            if let Some(replica) = replica(&mut it.replica) {
                replica.leave(&mut it.local.replica_port());
            }
        });
    }
}
