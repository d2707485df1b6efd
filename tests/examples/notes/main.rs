//! Notes in SQLite, which anyone can read and only some can write. It has a rate limit, an audit
//! log on standard error, and Prometheus metrics at `/metrics`.
//!
//! ```sh
//! cargo run -p mcp-sansio-tests --example notes -- https://issuer.example jwks.json notes.db 8080
//! ```

mod metrics;
#[cfg(test)]
mod tests;
mod tools;
#[path = "../jwt/verifier.rs"]
mod verifier;

use std::future::ready;
use std::num::NonZeroU32;

use governor::clock::Clock;
use governor::{Quota, RateLimiter};
use mcp_sansio_tokio::*;

type Failure = Box<dyn std::error::Error>;

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let [_, issuer, keys, database, port] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: notes ISSUER JWKS_FILE DATABASE PORT".into());
    };
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let listener = Listener::localhost(port.parse()?)?;
    let url = format!("http://{}/mcp", listener.address());
    let verifier = verifier::Verifier::new(issuer, keys, &url)?;
    let server = server(Authorization::new(&url).issuer(issuer), database)?;
    let server = server.verify_tokens(move |token| ready(verifier.verify(&token))).build()?;
    println!("{url}");
    Ok(serve(&server, listener).await?)
}

fn server(tokens: Authorization, database: &str) -> Result<ServerBuilder, Failure> {
    let limiter = RateLimiter::hashmap(Quota::per_minute(NonZeroU32::try_from(60)?));
    let handler = tools::open(database)?.around(move |call, next| {
        let verdict = limiter.check_key(&call.principal().map(|who| who.name().to_owned()));
        let wait = verdict.err().map(|early| early.wait_time_from(limiter.clock().now()));
        async move {
            wait.map_or(Ok(()), |wait| Err(Error::too_many_requests(wait)))?;
            next.call(call).await
        }
    });
    let config = Config::builder("notes", "1.0.0").handshake(Handshake::Sessions);
    let config = config.authorization(tokens.scope("notes:read").optional()).build()?;
    Ok(metrics::add_to(Server::builder(config, handler).on_outcome(audit), tools::NAMES))
}

fn audit(outcome: &Outcome) {
    if let Some(tool) = outcome.tool().map(|name| format!("{name:.100}")) {
        let (who, status) = (outcome.principal().map(Principal::name), outcome.status());
        tracing::info!(target: "audit", who, tool, status, error = outcome.error_code());
    }
}
