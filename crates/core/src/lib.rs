//! The server side of MCP's transports, Streamable HTTP and [stdio](lines), as a pure state machine.
//!
//! This crate makes every protocol decision and does no I/O. It has no clock, socket, thread, lock
//! or entropy of its own, so the same inputs always give the same bytes. One endpoint serves
//! revision 2026-07-28 and the handshake era (2025-03-26 to 2025-11-25). To run a server, start
//! from an adapter such as `mcp-sansio-tokio`. Start here to bring your own event loop.
//!
//! ```text
//! socket bytes ⇄ http1::Connection ⇄ HttpEvent, Action ⇄ Transport ⇄ Event, commands ⇄ application
//! ```
//!
//! # The loop
//!
//! Feed a [`Transport`] what happened, answer its [`Event`]s, send its [`Action`]s, and wake it at
//! its deadline. An [`http1::Connection`] turns one socket's bytes into those inputs, and the
//! actions back into bytes. [`http1::Connections`] does so for many. If you have an HTTP stack, skip
//! both, and see [`Transport`]'s own loop.
//!
//! ```
//! use core::time::Duration;
//! use mcp_sansio::{Config, Event, Now, Seed, Transport, http1, json};
//!
//! // Time and entropy are inputs. A real server reads its clocks and takes 32 random bytes.
//! let now = Now::new(Duration::ZERO, Duration::from_secs(1_800_000_000));
//! let config = Config::builder("greeter", "1.0.0").build()?;
//! let mut transport = Transport::new(config.clone(), Seed::new([7; 32]));
//! let mut connection = http1::Connection::new(config, now);
//!
//! // Bytes come from a socket.
//! let body = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
//! let request = format!(
//!     "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
//!      Accept: application/json, text/event-stream\r\nContent-Length: {}\r\n\r\n{body}",
//!     body.len(),
//! );
//! connection.receive(now, request.as_bytes());
//! connection.drive(now, &mut transport);
//!
//! // The application answers, now or later.
//! while let Some(event) = transport.poll_event() {
//!     match event {
//!         Event::Request { call, request, .. } if request.method() == "tools/list" => {
//!             transport.respond(now, call, Ok(json!({ "tools": [] }).into()))?;
//!         }
//!         other => transport.answer_by_default(now, other),
//!     }
//! }
//!
//! // Bytes go to the socket.
//! connection.drive(now, &mut transport);
//! assert!(connection.output().ends_with(br#"{"jsonrpc":"2.0","id":1,"result":{"tools":[]}}"#));
//! connection.consume(now, connection.output().len());
//!
//! // Sleep until the socket is ready or a deadline comes, then call `handle_timeout` on both.
//! assert_eq!(transport.poll_timeout(), None);
//! assert!(connection.poll_timeout().is_some());
//! connection.close(now, &mut transport);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! All are on by default. Turn off those that you do not use, to save flash. Their setters are then gone.
//!
//! | Feature | Brings |
//! |---|---|
//! | `auth` | Bearer tokens, the resource metadata, and CORS |
//! | `replicas` | Several transports that act as one server |
//! | `sessions` | Sessions of the handshake era, requests to its clients, and [`lines`] |
//! | `tasks` | The tasks extension |
//!
//! # Errors
//!
//! A client's mistake becomes an HTTP response and an [`Event::Refused`]. Only the caller's
//! mistakes return `Err`. No input panics.

#![no_std]
#![forbid(unsafe_code)]
// On docs.rs, each item names the feature that it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]
// Without a feature, nothing calls some of the code behind it.
#![cfg_attr(
    not(all(feature = "auth", feature = "replicas", feature = "sessions", feature = "tasks")),
    allow(dead_code, unused_imports)
)]

extern crate alloc;

mod admission;
mod auth;
mod budget;
mod catalogue;
pub mod cluster;
mod config;
mod event;
#[doc(hidden)]
pub mod front;
mod http;
pub mod http1;
mod ids;
mod json;
#[cfg(feature = "sessions")]
pub mod lines;
mod local;
mod message;
mod ordered;
mod reading;
mod refusal;
mod replica;
mod revision;
mod rpc;
mod seal;
mod seed;
mod session;
mod stats;
mod table;
mod tasks;
mod text;
mod time;
mod topics;
mod transport;

pub use bytes::{Buf, Bytes};
pub use serde_json::{self, json};

pub use self::admission::{HeaderBindings, SchemaError};
pub use self::auth::{Principal, TokenError};
pub use self::catalogue::{Access, Catalogue, CatalogueEntry, Routed, Tool, ToolError};
pub use self::config::{Authorization, Config, ConfigBuilder, ConfigError, Handshake, Limits};
pub use self::event::{
    CancelReason, CommandError, Event, NotifyError, Outcome, SessionEnd, Update,
};
pub use self::http::{
    Action, Frame, HttpEvent, RequestHead, Response, ResponseHead, Token, redacted_uri,
};
pub use self::ids::{CallId, Exchange, QuestionId, SessionId, SubscriptionId};
pub use self::json::{Json, JsonError};
pub use self::message::{
    Answer, Audience, CacheHint, Change, Filter, InputRequired, LogLevel, Notification, Request,
    TaskPolicy, ToolFailure, Topic, structured_result, text_result,
};
pub use self::reading::{Misfit, Reader};
pub use self::refusal::{Reason, Refusal};
pub use self::revision::Revision;
pub use self::rpc::Error;
pub use self::seal::StateKey;
pub use self::seed::Seed;
pub use self::stats::{Memory, Stats};
pub use self::time::{Instant, Now};
pub use self::transport::{Output, Transport};
