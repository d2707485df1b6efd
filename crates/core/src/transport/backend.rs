//! The inputs and outputs of a replica's backend.

use super::Transport;
use super::parts::replica;
use crate::cluster::{Command, Report};
use crate::time::Now;

impl Transport {
    /// The id of this replica, for [`Command::Send`]. It is random, and new at each start.
    pub fn node(&self) -> u64 {
        self.local.node()
    }

    /// Takes what the backend has to tell. A transport that is not replicated ignores it.
    pub fn handle_backend(&mut self, now: Now, report: Report) {
        self.local.advance_to(now);
        if let Some(parts) = &mut self.parts {
            parts.handle_backend(&mut self.local, report);
        }
        self.catch_up();
    }

    /// The next thing for the backend to do. Pull no faster than the backend works.
    pub fn poll_backend(&mut self) -> Option<Command> {
        replica(&mut self.parts)?.poll_backend(&mut self.local)
    }

    /// Whether [`poll_backend`](Self::poll_backend) may have something.
    pub fn has_backend_work(&self) -> bool {
        let replica = self.parts.as_ref().and_then(|parts| parts.replica.as_ref());
        replica.is_some_and(|replica| replica.has_backend_work(&self.local))
    }

    /// Tells the other replicas that this one has stopped. Call it once a
    /// [shutdown](Self::shutdown) is over, and then drain [`poll_backend`](Self::poll_backend).
    pub fn leave(&mut self, now: Now) {
        self.local.advance_to(now);
        if let Some(replica) = replica(&mut self.parts) {
            replica.leave(&mut self.local);
        }
        self.catch_up();
    }
}
