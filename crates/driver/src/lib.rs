//! Runs MCP handlers against [`mcp_sansio`] transports, on any runtime.
//!
//! Server authors depend on an adapter, such as `mcp-sansio-tokio`, which re-exports [`api`].
//! Adapter authors depend on this crate, and use [`adapter`].
//!
//! Each connection has a transport of its own, and a stateless call is polled in the connection's
//! task. One shared transport, behind one short lock, holds sessions and subscriptions. No
//! protocol decision is made here.

#![forbid(unsafe_code)]

mod accept;
mod blocking;
mod builder;
mod call;
pub mod cluster;
mod connection;
mod gate;
mod handler;
mod hub;
mod job;
mod link;
mod listener;
mod peer;
mod roster;
mod runtime;
mod server;
mod shutdown;
mod state;
mod subscription;
mod telemetry;
mod time;
mod tools;
mod totals;

/// All that a server's author needs. Each adapter re-exports it.
pub mod api {
    pub use mcp_sansio::{
        Audience, Authorization, Change, Config, ConfigBuilder, ConfigError, Error, Filter,
        Handshake, HeaderBindings, InputRequired, Json, JsonError, Limits, LogLevel, Notification,
        Principal, Request, RequestHead, Response, Revision, SchemaError, SessionEnd, SessionId,
        StateKey, Stats, Token, TokenError, Topic, json, serde_json, text_result,
    };

    pub use crate::blocking::{BlockingCall, blocking};
    pub use crate::builder::{BuildError, ServerBuilder};
    pub use crate::call::{Call, Ended};
    pub use crate::handler::Handler;
    pub use crate::listener::Listener;
    pub use crate::peer::Peer;
    pub use crate::server::{Server, WeakServer};
    pub use crate::subscription::Subscription;
    pub use crate::tools::{ToolError, Tools};
}

/// What an adapter implements and calls.
pub mod adapter {
    pub use futures_io::{AsyncRead, AsyncWrite};

    pub use crate::accept::accept_loop;
    pub use crate::connection::Connection;
    pub use crate::gate::Gate;
    pub use crate::link::Link;
    pub use crate::runtime::{Runtime, Task, Timer, start};
}

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Handlers never run under our locks, so a panic elsewhere leaves their data whole.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
