//! The ways into the code that only some settings need: for tokens, for sessions, and for questions
//! to handshake-era clients.
//!
//! What every server runs reaches that code only through tables of hooks. Only the setters here and
//! a connection of lines lead to those, so the linker drops it from a program that has none of them.

use alloc::sync::Arc;

use super::streams::trim_replay;
use super::{Local, Opening};
use crate::admission::Admitted;
use crate::auth::{Principal, TokenError};
use crate::config::{Authorization, ConfigBuilder, Handshake, Part};
use crate::event::SessionEnd;
use crate::ids::{CallId, Exchange, SessionKey};
use crate::message::Filter;
use crate::rpc::{Envelope, Error};

/// What `Settings::session_hooks` and `Settings::token_hooks` hold.
pub(super) type Installer = fn(&mut Local);

static SESSIONS: Installer = Local::install_hooks;
static TOKENS: Installer = Local::install_token_hooks;

pub(super) struct TokenHooks {
    pub(super) offer: fn(&mut Local, Exchange) -> Option<Admitted>,
    pub(super) answer: fn(&mut Local, Exchange, Result<Principal, TokenError>) -> Option<Admitted>,
}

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

impl ConfigBuilder {
    /// Requires a bearer token on each request to the endpoint, unless it is
    /// [optional](Authorization::optional).
    pub fn authorization(self, authorization: Authorization) -> Self {
        self.authorization_with(authorization, Part(&TOKENS))
    }

    // The next two are inlined so that a constant argument decides what is linked.

    /// Sets how handshake-era clients are served. The default is [`Handshake::Stateless`].
    #[inline(always)]
    pub fn handshake(self, mode: Handshake) -> Self {
        self.handshake_with(mode, matches!(mode, Handshake::Sessions).then_some(Part(&SESSIONS)))
    }

    /// Asks a handshake-era client without a session for input, though its capabilities are
    /// unknown. Off by default: the answer must reach the process that asked.
    #[inline(always)]
    pub fn ask_sessionless_clients(self, ask: bool) -> Self {
        self.asking_with(ask.then_some(Part(&SESSIONS)))
    }
}

impl Local {
    pub(super) fn install_hooks(&mut self) {
        self.keep_shares();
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

    fn install_token_hooks(&mut self) {
        self.keep_shares();
        self.token_hooks =
            Some(&TokenHooks { offer: Self::offer_token, answer: Self::take_verdict });
    }

    fn keep_shares(&mut self) {
        self.cx.exchanges.keep_shares();
        self.cx.tenants.keep_shares();
        self.cx.tasks.keep_shares();
        self.streams.keep_shares();
    }

    pub(super) fn token_hooks(&self) -> &'static TokenHooks {
        self.token_hooks.expect("the setting for tokens installs the hooks")
    }

    /// For a caller that has a session, or a request for one.
    pub(super) fn hooks(&self) -> &'static Hooks {
        self.hooks.expect("whatever allows a session installs the hooks")
    }
}
