use mcp_sansio_testkit::wire::HttpRequest;
use mcp_sansio_tokio::json;

use crate::client::{Client, Era, roots};

#[tokio::test]
async fn a_modern_client_gets_sealed_state_and_the_handler_its_own() {
    let client = Client::new(Era::Modern).await;
    let retry = |state| {
        let params = json!({ "name": "rounds", "requestState": state, "inputResponses": { "where": roots() } });
        client.request(json!(2), "tools/call", params)
    };

    let asked = client.response(client.tool("rounds")).await["result"].clone();

    assert_eq!(asked["inputRequests"]["where"]["method"], "roots/list");
    assert_eq!(client.text(retry(asked["requestState"].clone())).await, "secret file:///home");
    assert_eq!(client.response(retry(json!("secret"))).await["error"]["code"], -32602);
}

#[tokio::test]
async fn a_handshake_era_client_is_asked_and_cannot_supply_state() {
    for era in [Era::Session, Era::Sessionless] {
        for (method, content) in [("tools/call", "content"), ("resources/read", "contents")] {
            let client = Client::new(era).await;
            let params = json!({
                "name": "rounds", "uri": "test://a",
                "requestState": "own", "inputResponses": { "where": roots() },
            });
            let mut reply = client.send(client.request(json!(1), method, params)).await;

            client.give_roots(&mut reply).await;

            assert_eq!(reply.message(1).await["result"][content][0]["text"], "secret file:///home");
        }
    }
}

#[tokio::test]
async fn the_peer_asks_a_handshake_era_client_directly() {
    for era in [Era::Session, Era::Sessionless] {
        let client = Client::new(era).await;
        let mut reply = client.send(client.tool("ask")).await;

        client.give_roots(&mut reply).await;

        assert_eq!(reply.message(1).await["result"]["content"][0]["text"], "file:///home");
    }
}

#[tokio::test]
async fn the_peer_gets_the_clients_error() {
    let client = Client::new(Era::Session).await;
    let mut reply = client.send(client.tool("ask")).await;
    let id = reply.message(0).await["id"].clone();

    let error =
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -1, "message": "not now" } });
    client.status(client.in_session(HttpRequest::post(error.to_string()))).await;

    let result = &reply.message(1).await["result"];
    assert!(result["content"][0]["text"].as_str().unwrap().contains("not now"), "{result}");
}

#[tokio::test]
async fn the_peer_cannot_ask_a_modern_client() {
    let client = Client::new(Era::Modern).await;

    assert_eq!(client.response(client.tool("ask")).await["result"]["isError"], true);
}
