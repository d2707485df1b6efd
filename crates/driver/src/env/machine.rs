//! What the process may really have, and the limits that fit in that.

use mcp_sansio::Limits;

use super::ConnectionCost;

const MIB: usize = 1 << 20;
/// The memory that a server takes beside what its limits count. A replica takes twice as much.
const BASE_BYTES: usize = 64 * MIB;
/// The schema validator takes up to this many times the text that it checks, which is 4 MiB at once
/// or else one body.
const CHECK_FACTOR: usize = if cfg!(feature = "validation") { 21 } else { 0 };
/// An eighth of the descriptors, and at least this many, stay free for the backend and for handlers.
const KEPT_DESCRIPTORS: usize = 64;

/// Each is `usize::MAX` if there is no limit, or if it cannot be read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub(crate) memory: usize,
    pub(crate) descriptors: usize,
}

impl Machine {
    pub(crate) fn read() -> Self {
        let count = |limit: Option<u64>| limit.and_then(|it| it.try_into().ok());
        Self {
            memory: count(memory()).unwrap_or(usize::MAX),
            descriptors: count(descriptors()).unwrap_or(usize::MAX),
        }
    }

    /// Lowers `connections` and `memory_bytes` until the sum in docs/configuration.md fits.
    /// The limits stay valid, however small the machine is.
    pub(crate) fn fit(self, limits: &mut Limits, each: ConnectionCost, is_replica: bool) {
        let kept = (self.descriptors / 8).max(KEPT_DESCRIPTORS).min(self.descriptors / 2);
        let sockets = (self.descriptors - kept) / each.descriptors.max(1);
        limits.connections = limits.connections.min(sockets).min(each.most).max(1);

        let base = if is_replica { 2 * BASE_BYTES } else { BASE_BYTES };
        let base = limits.body_bytes.max(4 * MIB).saturating_mul(CHECK_FACTOR).saturating_add(base);
        let room = self.memory - base.min(self.memory / 2);
        // Connections get what `memory_bytes` leaves, and in any case a quarter.
        let left = room.saturating_sub(limits.memory_bytes.saturating_add(limits.memory_bytes / 2));
        limits.connections = limits.connections.min(left.max(room / 4) / each.bytes.max(1)).max(1);

        let Limits { head_bytes, body_bytes, filter_bytes, session_info_bytes, .. } = *limits;
        let largest = head_bytes.max(body_bytes).max(filter_bytes).max(session_info_bytes);
        let left = room.saturating_sub(limits.connections.saturating_mul(each.bytes));
        limits.memory_bytes = limits.memory_bytes.min((left - left / 3).max(largest));
    }
}

/// Has the kernel make room for the descriptors of connections, `count` in all.
///
/// Left alone, Linux doubles a process's table of them as it fills. Each time, every thread that
/// opens one waits for 10 to 30 ms, so a client could stop the server's accepting by connecting.
#[cfg(target_os = "linux")]
pub(crate) fn reserve_descriptors(count: usize) {
    let most = descriptors().unwrap_or(u64::MAX).saturating_sub(1);
    let last = most.min(count.saturating_add(KEPT_DESCRIPTORS) as u64);
    // If this fails, the table only grows later.
    if let Ok(last) = last.try_into() {
        drop(rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), last));
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn reserve_descriptors(_count: usize) {}

/// The memory of the container, or else of the machine.
#[cfg(target_os = "linux")]
fn memory() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // Without /proc the total is zero, and asking for the container's would panic.
    let total = Some(system.total_memory()).filter(|total| *total > 0)?;
    Some(system.cgroup_limits().map_or(total, |limits| limits.total_memory))
}

#[cfg(not(target_os = "linux"))]
fn memory() -> Option<u64> {
    None
}

#[cfg(unix)]
fn descriptors() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current
}

#[cfg(not(unix))]
fn descriptors() -> Option<u64> {
    None
}

#[cfg(all(test, feature = "validation"))]
mod tests {
    use mcp_sansio::Config;

    use super::*;

    /// The connections and the MiB that the default limits come to. They must be valid.
    fn fitted(memory: usize, descriptors: usize, is_replica: bool) -> (usize, usize) {
        let machine = Machine { memory, descriptors };
        let fit = |limits: &mut Limits| machine.fit(limits, ConnectionCost::default(), is_replica);
        let config = Config::builder("test", "1").limits(fit).build().unwrap();
        (config.limits().connections, config.limits().memory_bytes / MIB)
    }

    #[test]
    fn the_defaults_are_lowered_only_as_far_as_the_machine_needs() {
        assert_eq!(fitted(usize::MAX, usize::MAX, true), (16_384, 1024));
        assert_eq!(fitted(1844 * MIB, 20_000, false), (16_384, 1024));
        assert_eq!(fitted(usize::MAX, 1024, false), (896, 1024));
        assert_eq!(fitted(512 * MIB, usize::MAX, false), (9318, 182));
        assert_eq!(fitted(512 * MIB, usize::MAX, true), (7680, 150));
        assert_eq!(fitted(512 * MIB, 1024, false), (896, 236));
        assert_eq!(fitted(0, 0, true), (1, 4));
    }
}
