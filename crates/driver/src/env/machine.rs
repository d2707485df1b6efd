//! What the process may really have, and the limits that fit in that.

#[cfg(target_os = "linux")]
use std::{fs, path::Path};

use mcp_sansio::Limits;

const MIB: usize = 1 << 20;
/// The memory that a server takes beside what its limits count. A replica takes twice as much.
const BASE_BYTES: usize = 64 * MIB;
/// What is counted can take this many times its size. glibc keeps freed memory for the thread that had it.
const ALLOCATOR_FACTOR: usize = 2;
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
    pub(crate) fn fit(self, limits: &mut Limits, each_bytes: usize, is_replica: bool) {
        let kept = (self.descriptors / 8).max(KEPT_DESCRIPTORS).min(self.descriptors / 2);
        limits.connections = limits.connections.min(self.descriptors - kept).max(1);

        let base = if is_replica { 2 * BASE_BYTES } else { BASE_BYTES };
        let base = limits.body_bytes.max(4 * MIB).saturating_mul(CHECK_FACTOR).saturating_add(base);
        let room = self.memory - base.min(self.memory / 2);
        // Connections get what `memory_bytes` leaves, and in any case a quarter.
        let left = room.saturating_sub(limits.memory_bytes.saturating_mul(ALLOCATOR_FACTOR));
        limits.connections = limits.connections.min(left.max(room / 4) / each_bytes.max(1)).max(1);

        let Limits { head_bytes, body_bytes, filter_bytes, session_info_bytes, .. } = *limits;
        let largest = head_bytes.max(body_bytes).max(filter_bytes).max(session_info_bytes);
        let left = room.saturating_sub(limits.connections.saturating_mul(each_bytes));
        let fitted = (left / ALLOCATOR_FACTOR).max(largest);
        if fitted < limits.memory_bytes {
            limits.memory_bytes = fitted;
            // Uploads keep the quarter that they have by default.
            limits.gathering_bytes = limits.gathering_bytes.min((fitted / 4).max(largest));
        }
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

/// The least of the machine's memory, that of the process's container or service, and its `ulimit -d`.
#[cfg(target_os = "linux")]
fn memory() -> Option<u64> {
    let machine = rustix::system::sysinfo();
    let total = (machine.totalram as u64).saturating_mul(machine.mem_unit.into());
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let data = rustix::process::getrlimit(rustix::process::Resource::Data).current;
    group_limits(&groups, Path::new("/sys/fs/cgroup")).chain([total]).chain(data).min()
}

/// The limit on memory of each control group that the process is in, and of each above those.
///
/// `groups` has a line `ID:CONTROLLERS:PATH` for each hierarchy, with no controller in version 2.
/// A container may see only its own part of the path, which is then the `root`.
#[cfg(target_os = "linux")]
fn group_limits(groups: &str, root: &Path) -> impl Iterator<Item = u64> {
    let groups =
        groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", path) => Some(("", path, "memory.max")),
            ("memory", path) => Some(("memory", path, "memory.limit_in_bytes")),
            _ => None,
        });
    let files = groups.flat_map(move |(mount, path, file)| {
        Path::new(path).ancestors().map(move |group| root.join(mount).join(group).join(file))
    });
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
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
        let fit = |limits: &mut Limits| machine.fit(limits, 10 * 1024, is_replica);
        let config = Config::builder("test", "1").limits(fit).build().unwrap();
        (config.limits().connections, config.limits().memory_bytes / MIB)
    }

    #[test]
    fn the_defaults_are_lowered_only_as_far_as_the_machine_needs() {
        assert_eq!(fitted(usize::MAX, usize::MAX, true), (16_384, 1024));
        assert_eq!(fitted(2356 * MIB, 20_000, false), (16_384, 1024));
        assert_eq!(fitted(usize::MAX, 1024, false), (896, 1024));
        assert_eq!(fitted(512 * MIB, usize::MAX, false), (9318, 136));
        assert_eq!(fitted(512 * MIB, usize::MAX, true), (7680, 112));
        assert_eq!(fitted(512 * MIB, 1024, false), (896, 177));
        assert_eq!(fitted(0, 0, true), (1, 4));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_limit_of_a_service_counts_as_that_of_a_container_does() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("memory.max", "900"),
            ("system.slice/memory.max", "700"),
            ("system.slice/notes.service/memory.max", "max"),
            ("memory/memory.limit_in_bytes", "500"),
            ("memory/notes/memory.limit_in_bytes", "300"),
        ] {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{limit}\n")).unwrap();
        }
        let limit = |groups| group_limits(groups, root.path()).min();
        assert_eq!(limit("0::/\n"), Some(900));
        assert_eq!(limit("0::/system.slice/notes.service\n"), Some(700));
        assert_eq!(limit("5:cpu:/other\n4:memory:/notes\n"), Some(300));
        assert_eq!(limit("4:memory:/docker/not-mounted\n"), Some(500));
        assert_eq!(limit(""), None);
    }
}
