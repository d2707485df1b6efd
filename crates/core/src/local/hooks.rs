//! The ways into the code for sessions, and for questions to handshake-era clients.
//!
//! Code that every server runs reaches it only through a table of hooks, of which `Local`, `Calls`
//! and `Streams` have one each. Only the two setters here and a connection of lines lead to those
//! tables, so the linker drops all of it from a program that has none of these.

use alloc::sync::Arc;

use super::streams::trim_replay;
use super::{Local, Opening};
use crate::admission::Admitted;
use crate::config::{ConfigBuilder, Handshake, Part};
use crate::event::SessionEnd;
use crate::ids::{CallId, Exchange, SessionKey};
use crate::message::Filter;
use crate::rpc::{Envelope, Error};

/// What `Settings::hooks` holds.
pub(super) type Installer = fn(&mut Local);

static INSTALLER: Installer = Local::install_hooks;

pub(super) struct Hooks {
    pub(super) open: fn(&mut Local, Exchange, Opening),
    pub(super) serve: fn(&mut Local, Exchange, Admitted),
    pub(super) cancel: fn(&mut Local, SessionKey, &Envelope),
    pub(super) add_uri: fn(&mut Local, SessionKey, Arc<str>) -> Result<(), Error>,
    pub(super) remove_uri: fn(&mut Local, SessionKey, Arc<str>),
    pub(super) subscribe_again: fn(&mut Local, CallId, &Filter),
    pub(super) end: fn(&mut Local, SessionKey, SessionEnd),
    pub(super) expire: fn(&mut Local),
    pub(super) free_connections: fn(&mut Local, &Admitted),
    pub(super) trim_replay: fn(&mut Local, usize),
}

// They are inlined so that a constant argument decides what is linked.
impl ConfigBuilder {
    /// Sets how handshake-era clients are served. The default is [`Handshake::Stateless`].
    #[inline(always)]
    pub fn handshake(self, mode: Handshake) -> Self {
        self.handshake_with(mode, matches!(mode, Handshake::Sessions).then_some(Part(&INSTALLER)))
    }

    /// Asks a handshake-era client without a session for input, though its capabilities are
    /// unknown. Off by default: the answer must reach the process that asked.
    #[inline(always)]
    pub fn ask_sessionless_clients(self, ask: bool) -> Self {
        self.asking_with(ask.then_some(Part(&INSTALLER)))
    }
}

impl Local {
    pub(super) fn install_hooks(&mut self) {
        self.streams.install_hooks();
        self.calls.install_hooks();
        self.hooks = Some(&Hooks {
            open: Self::open_and_welcome,
            serve: Self::serve_in_session,
            cancel: Self::take_cancellation,
            add_uri: Self::add_uri,
            remove_uri: Self::remove_uri,
            subscribe_again: Self::subscribe_again,
            end: Self::end_session,
            expire: Self::expire_sessions,
            free_connections: Self::free_connections,
            trim_replay: |local, memory| trim_replay(&mut local.cx, memory),
        });
    }

    /// For a caller that has a session, or a request for one.
    pub(super) fn hooks(&self) -> &'static Hooks {
        self.hooks.expect("whatever allows a session installs the hooks")
    }
}
