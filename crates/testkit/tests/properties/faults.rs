//! What has gone wrong so far, and which promises of `docs/scaling.md` that leaves in force.

use mcp_sansio_testkit::sim::Op;

#[derive(Debug, Default)]
pub(crate) struct Faults {
    pub(crate) shutdown: bool,
    pub(crate) crash: bool,
    /// A replica was cut off from the backend, while others were not.
    pub(crate) partition: bool,
    /// Messages were lost, alone or in an outage.
    pub(crate) loss: bool,
    pub(crate) wipe: bool,
    pub(crate) lag: bool,
}

impl Faults {
    pub(crate) fn note(&mut self, op: &Op) {
        match op {
            Op::Shutdown { .. } => self.shutdown = true,
            Op::Crash { .. } => self.crash = true,
            Op::Cut { server } => {
                (self.loss, self.partition) = (true, self.partition || server.is_some())
            }
            Op::Lose { .. } => self.loss = true,
            Op::Wipe => (self.loss, self.wipe) = (true, true),
            Op::Lag { .. } => self.lag = true,
            _ => {}
        }
    }

    /// Whether each session has stayed with one replica, and so kept its calls and its messages.
    pub(crate) fn sessions_stayed(&self) -> bool {
        !(self.shutdown || self.crash || self.partition)
    }

    /// Whether a session may have been lost with its record. A lone server keeps none.
    pub(crate) fn may_have_lost_sessions(&self, replicas: u8) -> bool {
        !self.sessions_stayed() && (replicas == 1 || self.wipe)
    }

    /// Whether listeners may have been told that everything changed, in place of what they missed.
    pub(crate) fn may_have_resynchronised(&self, replicas: u8) -> bool {
        replicas > 1 && (self.loss || !self.sessions_stayed())
    }
}
