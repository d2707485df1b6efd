use mcp_sansio_tokio::json;
use mcp_sansio_tokio::serde_json::Value;

use crate::client::{Client, Era, Reply};

async fn listen(client: &Client, id: &str, filter: Value) -> Reply {
    let params = json!({ "notifications": filter });
    client.send(client.request(json!(id), "subscriptions/listen", params)).await
}

#[tokio::test]
async fn the_handler_narrows_feeds_and_ends_a_subscription() {
    let client = Client::new(Era::Modern).await;
    let filter = json!({ "resourceSubscriptions": ["test://private", "test://brief"] });

    let messages = listen(&client, "s", filter).await.all().await;

    let accepted = json!({ "resourceSubscriptions": ["test://brief"] });
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": "s" });
    assert_eq!(messages[0]["params"]["notifications"], accepted);
    assert_eq!(messages[1]["params"], json!({ "uri": "test://brief", "_meta": meta }));
    assert_eq!(messages[2]["result"]["resultType"], "complete");
}

#[tokio::test]
async fn a_sink_reaches_its_own_subscription_alone() {
    let client = Client::new(Era::Modern).await;
    let filter = json!({ "resourceSubscriptions": ["test://a"] });
    let mut first = listen(&client, "first", filter.clone()).await;
    first.message(1).await;

    listen(&client, "second", filter).await.message(1).await;

    client.server.shutdown();
    assert_eq!(first.all().await.len(), 3);
}

#[tokio::test]
async fn a_disconnect_cancels_the_handlers_listen() {
    let mut client = Client::new(Era::Modern).await;

    listen(&client, "s", json!({ "resourceSubscriptions": ["test://a"] })).await.message(1).await;

    client.expect_note("unsubscribed").await;
}

#[tokio::test]
async fn a_change_from_a_modern_call_goes_to_subscriptions() {
    let client = Client::new(Era::Modern).await;
    let mut subscription = listen(&client, "s", json!({ "toolsListChanged": true })).await;
    subscription.message(0).await;

    assert_eq!(client.send(client.tool("announce")).await.all().await.len(), 1);

    assert_eq!(subscription.message(1).await["method"], "notifications/tools/list_changed");
}
