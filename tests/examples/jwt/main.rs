//! A server that accepts the JWT access tokens of one issuer.
//!
//! ```sh
//! cargo run -p mcp-sansio-tests --example jwt -- https://issuer.example jwks.json 8080
//! ```
//!
//! `jwks.json` holds the issuer's public keys, as its `jwks_uri` serves them.

mod verifier;

use std::env;
use std::future::ready;

use mcp_sansio_tokio::{
    Authorization, Call, Config, Error, Json, Listener, Principal, Server, Tools, json, serve,
    text_result,
};

use self::verifier::Verifier;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, issuer, keys, port] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: jwt ISSUER JWKS_FILE PORT".into());
    };
    let listener = Listener::localhost(port.parse()?)?;
    // Behind a proxy, this is the URL that clients use.
    let resource = format!("http://{}/mcp", listener.address());
    let verifier = Verifier::new(issuer, keys, &resource)?;

    let tool = |name: &str| json!({ "name": name, "inputSchema": { "type": "object" } });
    let tools = Tools::new().tool(tool("whoami"), whoami)?.tool(tool("erase"), erase)?;
    let authorization = Authorization::new(&resource).issuer(issuer).scope("notes:read");
    let config = Config::builder("notes", "1.0.0").authorization(authorization).build()?;
    let server = Server::builder(config, tools)
        .verify_tokens(move |token| ready(verifier.verify(&token)))
        .build()?;

    println!("{resource}");
    Ok(serve(&server, listener).await?)
}

async fn whoami(call: Call) -> Result<Json, Error> {
    Ok(text_result(call.principal().map_or("nobody", Principal::name)))
}

/// Without the scope the client gets 403, with a challenge that tells it what to ask for.
async fn erase(call: Call) -> Result<Json, Error> {
    call.require_scope("notes:write")?;
    Ok(text_result("erased"))
}
