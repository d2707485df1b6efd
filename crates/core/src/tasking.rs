//! All that a transport knows of tasks.

use alloc::boxed::Box;

use crate::cluster::Report;
use crate::ids::CallId;
use crate::local::Local;
use crate::message::TaskPolicy;
use crate::replication::Replication;
use crate::rpc::Error;
use crate::time::Instant;

/// What `Settings::tasks` holds.
pub(crate) type Factory = fn() -> Box<dyn Tasking>;

/// Keeps the calls of a [`Local`] that have become tasks. [`Self::catch_up`] follows each change.
pub(crate) trait Tasking: Send + Sync {
    /// Takes a `tools/call` that is running, and whose client takes tasks.
    fn detach(
        &mut self,
        local: &mut Local,
        replica: Option<&dyn Replication>,
        call: CallId,
        policy: &TaskPolicy,
    ) -> Result<(), Error>;

    /// Acts on what `local` has noticed and on deadlines, and gives the store its commands.
    fn catch_up(&mut self, local: &mut Local, replica: Option<&mut (dyn Replication + 'static)>);

    /// It ignores the reports that are not its own.
    fn handle_backend(&mut self, local: &mut Local, replica: &dyn Replication, report: &Report);

    fn next_deadline(&self) -> Option<Instant>;

    fn len(&self) -> usize;

    /// Whether it has a record to write.
    fn is_writing(&self) -> bool;

    /// Counts from scratch, and panics if a running count differs.
    fn audit(&self, local: &Local);
}
