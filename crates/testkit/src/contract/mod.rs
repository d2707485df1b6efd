//! The socket-level suite that any adapter runs.
//!
//! Give [`run`] a function that serves a listener until the server has shut down. Each check
//! builds a server of its own, calls that function on a new thread, and talks to it over loopback.
//!
//! ```no_run
//! # use mcp_sansio_driver::api::{Listener, Server};
//! # fn serve(_: &Server, _: Listener) -> std::io::Result<()> { Ok(()) }
//! mcp_sansio_testkit::contract::run(|server, listener| serve(&server, listener));
//! ```
//!
//! The checks wait for conditions and assert no speeds, so they hold on a busy machine.

mod checks;
mod client;
mod host;
mod probe;

use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, io, thread};

use mcp_sansio_driver::api::{Listener, Server};

use self::checks::Check;
use self::host::Adapter;

/// Checks that run side by side. More could run out of file descriptors where the limit is 256.
const LANES: usize = 6;

/// Runs every check against `serve`, which must block until its server has shut down.
///
/// # Panics
///
/// If any check fails. The message names each one.
#[track_caller]
pub fn run(serve: impl Fn(Server, Listener) -> io::Result<()> + Send + Sync + 'static) {
    Contract::new(serve).run();
}

/// The suite, for when [`run`] needs options.
#[must_use = "a contract checks nothing until it is run"]
pub struct Contract {
    adapter: Adapter,
    checks: Vec<&'static Check>,
}

/// A check that did not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    check: &'static str,
    message: String,
}

impl Contract {
    /// Every check, for a function that blocks until its server has shut down.
    pub fn new(serve: impl Fn(Server, Listener) -> io::Result<()> + Send + Sync + 'static) -> Self {
        // Every default deadline is longer, so no timer can cover up a lost wake-up.
        let patience = Duration::from_secs(20);
        Self { adapter: Adapter { serve: Arc::new(serve), patience }, checks: checks::all() }
    }

    /// Leaves out what is the business of a host that brings its own HTTP stack: framing errors,
    /// HTTP/1.0, the peer's address, and the limits on heads, idle time, writes and connections.
    pub fn own_http_stack(mut self) -> Self {
        self.checks.retain(|check| !check.needs_http1);
        self
    }

    /// Keeps only the checks with these names.
    ///
    /// # Panics
    ///
    /// If there is no check with one of the names.
    #[track_caller]
    pub fn only(mut self, names: &[&str]) -> Self {
        for name in names {
            assert!(self.checks.iter().any(|it| it.name == *name), "there is no check {name:?}");
        }
        self.checks.retain(|check| names.contains(&check.name));
        self
    }

    /// Leaves out one check, and prints that it has, with the reason.
    ///
    /// # Panics
    ///
    /// If there is no check with the name.
    #[track_caller]
    pub fn skip(mut self, name: &str, reason: &str) -> Self {
        assert!(checks::all().iter().any(|it| it.name == name), "there is no check {name:?}");
        // `eprintln!` would be hidden in a test that passes.
        drop(writeln!(io::stderr(), "skipping {name}: {reason}"));
        self.checks.retain(|check| check.name != name);
        self
    }

    /// The names of the checks that will run.
    pub fn checks(&self) -> impl Iterator<Item = &'static str> {
        self.checks.iter().map(|check| check.name)
    }

    /// Sets how long a check waits for any one thing before it fails. The default is 20 s.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.adapter.patience = patience;
        self
    }

    /// Runs the checks.
    ///
    /// # Panics
    ///
    /// If any fails. The message names each one.
    #[track_caller]
    pub fn run(self) {
        let count = self.checks.len();
        let failures: Vec<String> = self.failures().iter().map(Failure::to_string).collect();
        assert!(
            failures.is_empty(),
            "{} of {count} checks failed:\n{}",
            failures.len(),
            failures.join("\n")
        );
    }

    /// Runs the checks, and gives those that failed in the order of their names.
    pub fn failures(self) -> Vec<Failure> {
        let waiting = Mutex::new(self.checks.iter());
        let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
        let lane = || -> Vec<Failure> {
            std::iter::from_fn(next).filter_map(|check| self.attempt(check).err()).collect()
        };
        let mut failures: Vec<Failure> = thread::scope(|scope| {
            let lanes: Vec<_> = (0..LANES).map(|_| scope.spawn(lane)).collect();
            lanes
                .into_iter()
                .flat_map(|it| it.join().expect("a lane outlives its checks"))
                .collect()
        });
        failures.sort_by_key(|failure| failure.check);
        failures
    }

    /// A check fails by panicking. Its thread has its name, so the panic's own report has too.
    fn attempt(&self, check: &'static Check) -> Result<(), Failure> {
        let adapter = self.adapter.clone();
        let thread = thread::Builder::new().name(check.name.into());
        let thread = thread.spawn(move || (check.run)(&adapter)).expect("a thread for a check");
        thread.join().map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            Failure { check: check.name, message: format!("{message:.1000}") }
        })
    }
}

impl Failure {
    /// The check's name.
    pub fn check(&self) -> &'static str {
        self.check
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.check, self.message)
    }
}

impl fmt::Debug for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.checks()).finish()
    }
}
