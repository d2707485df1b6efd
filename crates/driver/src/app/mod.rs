//! The application's side: the server, its handler, and the jobs that run the handler.
//!
//! Ten modules need each other, because the application does: a `Server` holds its `Handler` and
//! its hooks, each `Job` gives those a `Call` or a `Subscription`, and those act on the server through
//! a `Place`, which starts more jobs. `turns` says when a job may run, and `telemetry` logs for them.
//! The other modules lie wholly below or wholly above these.

mod blocking;
mod builder;
mod call;
mod capabilities;
mod check;
pub mod cluster;
mod ended;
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
pub(crate) use self::handler::{Boxed, Erased};
pub(crate) use self::job::Job;
pub use self::mailbox::{Mailbox, PendingCall, mailbox};
pub use self::middleware::AnyHandler;
pub use self::peer::Peer;
pub(crate) use self::place::Place;
pub use self::server::{Server, WeakServer};
pub use self::start::start;
pub use self::subscription::Subscription;
pub(crate) use self::turns::{Turn, in_turns};
pub use self::visibility::Visibility;
pub(crate) use self::visibility::{Rule, Verdict};
