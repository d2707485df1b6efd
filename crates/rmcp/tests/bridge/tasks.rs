//! An rmcp tool as one of the transport's tasks.

use mcp_sansio_testkit::wire::HttpRequest;
use mcp_sansio_tokio::json;
use mcp_sansio_tokio::serde_json::Value;

use crate::client::{Client, Era, roots};

fn declaring(method: &str, mut params: Value) -> HttpRequest {
    let declared = json!({ "roots": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
    params["_meta"] =
        json!({ "io.modelcontextprotocol/clientCapabilities": declared, "progressToken": 1 });
    HttpRequest::modern(1, method, params)
}

async fn start(client: &Client, name: &str) -> Value {
    client.response(declaring("tools/call", json!({ "name": name }))).await["result"]["taskId"]
        .clone()
}

#[tokio::test]
async fn a_tool_asks_and_finishes_as_a_task() {
    let client = Client::new(Era::Modern).await;
    let id = start(&client, "rounds").await;
    let listen = declaring("subscriptions/listen", json!({ "notifications": { "taskIds": [id] } }));
    let mut heard = client.send(listen).await;
    let has = |status: &'static str| {
        move |it: &mcp_sansio_testkit::wire::HttpResponse| {
            it.messages().last().is_some_and(|last| last["params"]["status"] == status)
        }
    };
    heard.until(has("input_required")).await;

    client
        .response(declaring(
            "tasks/update",
            json!({ "taskId": id, "inputResponses": { "1.where": roots() } }),
        ))
        .await;
    let last = heard.until(has("completed")).await.messages().pop().unwrap();
    assert_eq!(last["params"]["result"]["content"][0]["text"], "secret file:///home");
}

#[tokio::test]
async fn a_cancelled_task_cancels_the_tools_token() {
    let mut client = Client::new(Era::Modern).await;
    let id = start(&client, "wait").await;
    client.response(declaring("tasks/cancel", json!({ "taskId": id }))).await;
    client.expect_note("cleaned up").await;
}
