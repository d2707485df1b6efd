//! The to-do list that `docs/getting-started.md` builds, as it stands at the end of that page.
//!
//! ```sh
//! TODO_TOKEN=secret cargo run -p mcp-sansio-tests --example todo
//! ```

use std::error::Error;
use std::sync::{Arc, Mutex};

use mcp_sansio_tokio::*;

type List = Arc<Mutex<Vec<String>>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Add {
    /// What has to be done.
    title: String,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Items {
    titles: Vec<String>,
}

async fn add(list: List, _: Call, Add { title }: Add) -> Result<String, ToolFailure> {
    let mut list = list.lock().unwrap();
    if list.contains(&title) {
        return Err(ToolFailure::tell("That is on the list already."));
    }
    list.push(title);
    Ok(format!("Added as item {}.", list.len()))
}

async fn show(list: List, _: Call) -> Result<Items, ToolFailure> {
    Ok(Items { titles: list.lock().unwrap().clone() })
}

fn tools() -> Result<Tools, ToolError> {
    let list = List::default();
    Tools::new()
        .typed(Tool::new("add", "Adds an item to the to-do list."), with_state(&list, add))?
        .typed(Tool::new("show", "Shows the to-do list."), with_state(&list, show))
}

fn server(secret: String) -> Result<Server, Box<dyn Error>> {
    let authorization = Authorization::new("https://mcp.example.com/mcp");
    let config = Config::builder("todo", "1.0.0").authorization(authorization).build()?;
    let server = Server::builder(config, tools()?)
        .verify_tokens(move |token| {
            let caller = token.matches(&secret).then(|| Principal::new("owner"));
            async move { caller.ok_or(TokenError::Invalid) }
        })
        .route("/healthz", |_, _| Response::text(200, "ok"));
    Ok(server.build()?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let server = server(std::env::var("TODO_TOKEN").map_err(|_| "set TODO_TOKEN")?)?;

    let stopping = server.clone();
    tokio::spawn(async move {
        tokio::signal::ctrl_c().await.expect("the process can receive signals");
        stopping.shutdown();
    });
    Ok(serve(&server, Listener::localhost(8080)?).await?)
}

#[test]
fn an_item_is_added_only_once() -> Result<(), Box<dyn Error>> {
    let config = Config::builder("todo", "1.0.0").build()?;
    let mut client = mcp_sansio_testkit::TestClient::new(Server::builder(config, tools()?));

    let first = client.call("add", json!({ "title": "Buy milk" }))?;
    assert_eq!(first["content"][0]["text"], "Added as item 1.");

    let second = client.call("add", json!({ "title": "Buy milk" }))?;
    assert_eq!(second["isError"], true);

    let shown = client.call("show", json!({}))?;
    assert_eq!(shown["structuredContent"], json!({ "titles": ["Buy milk"] }));
    Ok(())
}
