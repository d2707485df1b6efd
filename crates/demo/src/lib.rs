//! The parts of the demo server: its tools, its flags, and how it starts on each runtime.
//!
//! They are a library so that the project's tests can build on them. They are not a stable API.

#![forbid(unsafe_code)]
#![doc(hidden)]

mod options;
mod rate;
mod runtimes;
mod signals;
pub mod tools;
mod valkey;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use mcp_sansio_tokio::{
    ConfigBuilder, Handler, Listener, Principal, Response, Server, ServerBuilder, Token, TokenError,
};
use tracing_subscriber::prelude::*;

use self::options::Options;

/// Anything that stops the server from starting.
pub type Failure = Box<dyn Error + Send + Sync>;

/// Reads the flags, and serves `handler` until SIGTERM, Ctrl-C or the end of stdio's input.
pub fn run(config: ConfigBuilder, handler: impl Handler) -> Result<(), Failure> {
    run_with(config, handler, |server| server)
}

/// Does as [`run`] does, and lets `adjust` add to the server before it is built.
pub fn run_with(
    config: ConfigBuilder,
    handler: impl Handler,
    adjust: impl FnOnce(ServerBuilder) -> ServerBuilder,
) -> Result<(), Failure> {
    let options = Options::parse();
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr);
    tracing_subscriber::registry().with(options.log.clone()).with(log).init();

    let listener = (!options.stdio).then(|| Listener::bind(options.listen)).transpose()?;
    let config = options
        .apply(config, listener.as_ref().map_or(options.listen, Listener::address))?
        .build()?;
    let server = match options.rate {
        Some(per_second) => Server::builder(config, rate::limit(handler, per_second)),
        None => Server::builder(config, handler),
    };
    let mut server = server.route("/healthz", |_, _| Response::text(200, "ok\n")).route(
        "/readyz",
        |server, _| {
            if server.is_ready() {
                Response::text(200, "ready\n")
            } else {
                Response::text(503, "draining\n")
            }
        },
    );
    if !options.token.is_empty() {
        let known = options.token.clone();
        server = server.verify_tokens(move |token| std::future::ready(verify(&known, &token)));
    }
    if let Some(name) = &options.principal {
        server = server.stdio_principal(principal(name));
    }
    if let Some(valkey) = options.valkey.backend()? {
        server = server.backend(valkey);
    }
    let server = adjust(server).build()?;

    signals::stop_on_signal(server.clone(), Duration::from_millis(options.drain_ms))?;
    if let Some(listener) = &listener {
        let url = listener.url(server.config());
        io::stdout().write_all(greeting(&url, server.config().requires_token()).as_bytes())?;
    }
    Ok(runtimes::serve(&options, &server, listener)?)
}

/// Reports a failure in one line.
pub fn exit(outcome: Result<(), Failure>) -> ExitCode {
    outcome.map_or_else(
        |failure| {
            eprintln!("error: {failure}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn verify(known: &[(String, String)], token: &Token) -> Result<Principal, TokenError> {
    let found = known.iter().find(|(_, secret)| token.matches(secret));
    found.map(|(name, _)| principal(name)).ok_or(TokenError::Invalid)
}

fn principal(name: &str) -> Principal {
    Principal::new(name).with_scopes([name])
}

fn greeting(url: &str, needs_token: bool) -> String {
    let token = if needs_token { r#" -H "Authorization: Bearer $TOKEN""# } else { "" };
    let meta = r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}"#;
    format!(
        "{url}\n\nTry it:\n\ncurl -sS '{url}'{token} -H 'Content-Type: application/json' \
         -H 'Accept: application/json, text/event-stream' -H 'MCP-Protocol-Version: 2026-07-28' \
         -H 'Mcp-Method: tools/call' -H 'Mcp-Name: echo' -d '{{\"jsonrpc\":\"2.0\",\"id\":1,\
         \"method\":\"tools/call\",\"params\":{{\"name\":\"echo\",\"arguments\":{{\"text\":\"hello\"}},\
         \"_meta\":{{{meta}}}}}}}'\n\n"
    )
}
