//! The application's side: the server, its handler, and the jobs that run the handler.
//!
//! Each module uses only earlier ones, in the order that `tests/layers.rs` gives, with a few steps
//! back that the test lists. A `Server` holds its `Handler`, its hooks and its `turns`, which are
//! given that server again. A `Place` starts each `Job` that comes of a command, and a job gives
//! commands through its place.

mod blocking;
mod builder;
mod call;
mod capabilities;
mod check;
pub mod cluster;
mod ended;
mod faults;
mod handler;
mod hooks;
mod job;
mod mailbox;
mod middleware;
mod peer;
mod place;
mod question;
mod reseed;
mod server;
pub mod simulation;
mod start;
mod subscription;
pub(crate) mod telemetry;
mod turns;
mod visibility;

#[cfg(feature = "schemars")]
pub(crate) use self::blocking::call_blocking;
pub use self::blocking::{BlockingCall, blocking};
pub use self::builder::{BuildError, ServerBuilder};
pub use self::call::Call;
pub(crate) use self::check::Check;
pub use self::ended::Ended;
pub use self::handler::Handler;
pub(crate) use self::handler::{Boxed, Erased, erased};
pub(crate) use self::job::Job;
pub use self::mailbox::{Mailbox, PendingCall, mailbox};
pub use self::middleware::AnyHandler;
pub use self::peer::Peer;
pub(crate) use self::place::{Place, Reply};
pub use self::server::{Server, WeakServer};
pub use self::start::start;
pub use self::subscription::Subscription;
pub(crate) use self::turns::{Turn, in_turns};
pub use self::visibility::Visibility;
pub(crate) use self::visibility::{Rule, Verdict};
