//! The ways in which one principal tries to exhaust a server, and the server that each meets.

use std::time::Duration;

use anyhow::Result;

use super::greedy::Greedy;
use super::{machine, memory};

#[derive(Clone, Copy)]
pub struct Shape {
    /// Its name for `--shapes`.
    pub name: &'static str,
    pub title: &'static str,
    pub run: fn(&mut Greedy<'_>) -> Result<()>,
    /// It keeps what it has got until this long after its start.
    pub length: Duration,
    pub memory_mib: usize,
    pub connections: usize,
    /// The process's limit on file descriptors, if that is lowered.
    pub descriptors: Option<usize>,
    /// Whether it breaks the replicas' connections to Valkey.
    pub cuts_valkey: bool,
    /// Whether it goes on, with Valkey, until a replica that had fallen silent would count as dead.
    pub outlasts_heartbeats: bool,
    /// Whether the schema validator gets large texts, for which the sum on memory has a term.
    pub is_validated: bool,
}

/// Those that also run all together, on a server with `--memory-mib 256`.
pub const COMBINED: &[Shape] = &[
    small("cancellations", "4 MB cancellations among 1,000 calls", memory::long_cancellations),
    small("tokens", "4 MB progress tokens", memory::long_tokens),
    small("filters", "Filters of 9,000 URIs", memory::large_filters),
    small("ids", "Subscriptions with 4 MB ids", memory::long_ids),
    small("abandoned", "Slow 4 MB calls whose client leaves", memory::abandoned_calls),
    small("results", "4 MB results that nobody reads", memory::unread_results),
    small("progress", "Progress that nobody reads", memory::unread_progress),
    small("replay", "Small events in many sessions", memory::replay_flood),
    small("batches", "16,400 slow calls in batches", memory::batches),
    small("uploads", "Stalled 4 MB uploads", memory::stalled_uploads),
    small("listeners", "Abandoned sessions that listen", memory::abandoned_listeners),
    small("changes", "Changes and subscriptions in a session", memory::subscriptions_and_changes),
];

pub const SEPARATE: &[Shape] = &[
    shape("pipelining", "Pipelined small calls", machine::pipelining),
    Shape {
        outlasts_heartbeats: true,
        ..shape("numbers", "48 bodies of 4 MB of numbers", machine::large_bodies)
    },
    shape("relayed", "8 such bodies in a session", machine::large_bodies_in_a_session),
    shape("capabilities", "Tasks with 4 MB of capabilities", memory::large_capabilities),
    Shape {
        memory_mib: 128,
        ..shape("polls", "300 unread polls of a 4 MB result", memory::unread_polls)
    },
    Shape {
        memory_mib: 128,
        ..shape("far-polls", "The same at the other replica", memory::unread_polls_elsewhere)
    },
    validated("checked", "4 MB of numbers for the validator", machine::checked_arguments),
    shape("sealed", "State sealed over 4 MB of arguments", machine::sealed_arguments),
    validated("answers", "4 MB answers to questions", machine::large_answers),
    shape("structured", "Structured results of 2 MB in a session", machine::structured_results),
    shape("delete", "4 MB of 0x7f for a number", memory::misplaced_text),
    Shape {
        cuts_valkey: true,
        ..small("stored", "50 large task results", memory::large_task_results)
    },
    shape("stalls", "Uploads stalled after a 64th", memory::early_stalls),
    crowded("silent", "Connections that send nothing", machine::silent_connections),
    crowded("idle", "Connections that are idle after a call", machine::idle_connections),
    crowded("401", "Connections kept after 401", machine::unauthorized_connections),
    crowded("503", "Streams, and connections kept after 503", machine::refused_streams),
    Shape {
        descriptors: Some(1024),
        cuts_valkey: true,
        ..shape("descriptors", "1,024 streams with 1,024 descriptors", machine::all_descriptors)
    },
    shape("tasks", "12,000 quick tasks", memory::quick_tasks),
    shape("unknown", "Listening for 20,000 unknown tasks", memory::unknown_tasks),
];

pub const NOTHING: Shape = small("nothing", "Nothing", |_| Ok(()));

/// It is there for comparison, so a trial of it cannot fall short.
pub const BUSY: Shape = small("busy", "Nothing, while every core is busy", machine::busy_cores);

type Run = fn(&mut Greedy<'_>) -> Result<()>;

/// A shape for a server with the default limits.
const fn shape(name: &'static str, title: &'static str, run: Run) -> Shape {
    Shape {
        name,
        title,
        run,
        length: Duration::from_millis(1000),
        memory_mib: 1024,
        connections: 16_384,
        descriptors: None,
        cuts_valkey: false,
        outlasts_heartbeats: false,
        is_validated: false,
    }
}

const fn small(name: &'static str, title: &'static str, run: Run) -> Shape {
    Shape { memory_mib: 256, ..shape(name, title, run) }
}

const fn crowded(name: &'static str, title: &'static str, run: Run) -> Shape {
    Shape { connections: 2000, length: Duration::from_millis(600), ..shape(name, title, run) }
}

const fn validated(name: &'static str, title: &'static str, run: Run) -> Shape {
    Shape { is_validated: true, ..shape(name, title, run) }
}
