//! Runs MCP handlers against [`mcp_sansio`] transports, on any runtime.
//!
//! Server authors depend on an adapter, such as `mcp-sansio-tokio`, which re-exports [`api`].
//! Adapter authors depend on this crate, and use [`adapter`].
//!
//! Each connection has a transport of its own, and a stateless call is polled in the connection's
//! task. One shared transport, behind one short lock, holds sessions and subscriptions. No
//! protocol decision is made here.
//!
//! # Features
//!
//! | Feature | Default | Brings |
//! |---|---|---|
//! | `schemars` | off | Typed tools, resources and prompts, whose schemas come from their types |
//! | `validation` | on | The check of arguments and answers against the rules of their schemas |

#![forbid(unsafe_code)]
// On docs.rs, each item names the feature that it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]

mod app;
mod cell;
mod env;
mod link;
mod offer;

pub use self::app::cluster;
#[doc(hidden)]
pub use self::app::simulation;

/// All that a server's author needs. Each adapter re-exports it.
pub mod api {
    pub use mcp_sansio::{
        Answer, Audience, Authorization, CacheHint, CancelReason, Change, Config, ConfigBuilder,
        ConfigError, Error, Filter, Handshake, HeaderBindings, InputRequired, Json, JsonError,
        Limits, LogLevel, Memory, Notification, Outcome, Principal, Reason, Request, RequestHead,
        Response, Revision, SchemaError, SessionEnd, SessionId, StateKey, Stats, TaskPolicy, Token,
        TokenError, Tool, ToolError, ToolFailure, Topic, json, redacted_uri, serde_json,
        structured_result, text_result,
    };

    pub use crate::app::{
        AnyHandler, BlockingCall, BuildError, Call, Ended, Handler, Mailbox, Peer, PendingCall,
        Server, ServerBuilder, Subscription, Visibility, WeakServer, blocking, mailbox,
    };
    pub use crate::link::Listener;
    pub use crate::offer::{
        Content, OfferError, Registry, RegistryHandle, Tools, ToolsHandle, with_state,
    };
    #[cfg(feature = "schemars")]
    pub use crate::offer::{
        Contents, Failure, Listed, Message, Partial, Prompt, Prompts, PromptsHandle, Reply,
        Resource, Resources, ResourcesHandle, escape_path, escape_segment,
    };
}

/// What an adapter implements and calls.
pub mod adapter {
    pub use futures_io::{AsyncRead, AsyncWrite};

    pub use crate::app::start;
    pub use crate::env::{CONNECTION_BYTES, Runtime, Task, Timer, block_on};
    pub use crate::link::{
        Connection, Gate, Host, Link, Seat, SeatHandle, accept_loop, serve_blocking_lines,
        serve_lines, serve_stdio,
    };
}
