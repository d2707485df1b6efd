use mcp_sansio_rmcp::Bridge;
use mcp_sansio_testkit::TestClient;
use mcp_sansio_tokio::{Config, Handler, Server, json};

use crate::client::{Client, ERAS, Era};
use crate::handler::Subject;

#[tokio::test]
async fn get_info_describes_the_server() {
    let client = Client::new(Era::Modern).await;

    let found = client.response(client.request(json!(1), "server/discover", json!({}))).await;

    assert_eq!(found["result"]["instructions"], "Be brief.");
    assert_eq!(found["result"]["capabilities"]["resources"], json!({ "subscribe": true }));
    assert_eq!(found["result"]["_meta"]["io.modelcontextprotocol/serverInfo"]["title"], "Subject");
}

#[tokio::test]
async fn tools_are_listed_under_an_id_that_rmcp_cannot_hold() {
    for era in ERAS {
        let client = Client::new(era).await;

        let list = client.response(client.request(json!(u64::MAX), "tools/list", json!({}))).await;

        assert_eq!(list["id"], u64::MAX);
        assert_eq!(list["result"]["tools"].as_array().unwrap().len(), 10);
        assert_eq!(list["result"].get("resultType").is_some(), era == Era::Modern);
    }
}

#[tokio::test]
async fn the_context_has_the_revision_the_headers_and_the_extensions() {
    for (era, revision) in ERAS.into_iter().zip(["2026-07-28", "2025-11-25", "2025-11-25"]) {
        let client = Client::new(era).await;

        let text = client.text(client.tool("who").header("X-Trace", "t")).await;

        assert_eq!(text, format!(r#"{revision} "t" Some("acme") tools/call"#));
    }
}

#[tokio::test]
async fn progress_and_the_wanted_logs_come_in_order_before_the_result() {
    for era in ERAS {
        let client = Client::new(era).await;

        let messages = client.send(client.tool("chatter")).await.all().await;

        let params: Vec<_> = messages.iter().filter_map(|it| it.get("params").cloned()).collect();
        let progress = |done: u8| json!({ "progressToken": "mine", "progress": done });
        let log = |level: &str| json!({ "level": level, "data": "note" });
        let mut expected = vec![progress(1), log("debug"), log("error"), progress(2)];
        // Only the modern client has asked for a level.
        expected.retain(|it| era != Era::Modern || *it != log("debug"));
        assert_eq!(params, expected);
        assert_eq!(messages[params.len()]["result"]["content"][0]["text"], "done");
    }
}

#[tokio::test]
async fn a_disconnect_cancels_the_token_and_the_handler_cleans_up() {
    for era in [Era::Modern, Era::Sessionless] {
        let mut client = Client::new(era).await;

        client.send(client.tool("wait")).await.message(0).await;

        client.expect_note("cleaned up").await;
    }
}

#[tokio::test]
async fn errors_keep_their_parts_and_a_panic_has_none() {
    for era in ERAS {
        let client = Client::new(era).await;

        let panicked = client.response(client.tool("panic")).await;
        let failed = client.response(client.tool("fail")).await;
        let unknown = client.response(client.request(json!(1), "no/such", json!({}))).await;

        assert_eq!(panicked["error"], json!({ "code": -32603, "message": "the handler failed" }));
        assert_eq!(
            failed["error"],
            json!({ "code": 7, "message": "no", "data": { "why": "because" } })
        );
        assert_eq!(unknown["error"]["code"], -32601);
    }
}

#[tokio::test]
async fn a_handler_that_cannot_be_made_is_an_error_without_detail() {
    let mut client = Client::new(Era::Modern).await;
    let bridge = Bridge::<Subject>::new(|| Err(std::io::Error::other("a detail")));
    client.server = Server::new(client.server.config().clone(), bridge).unwrap();

    let error = &client.response(client.tool("tally")).await["error"];

    assert_eq!(*error, json!({ "code": -32603, "message": "the server cannot make a handler" }));
}

#[tokio::test]
async fn a_mirrored_argument_must_match_its_header() {
    let client = Client::new(Era::Modern).await;
    let params = json!({ "name": "place", "arguments": { "region": "eu" } });
    let call = client.request(json!(1), "tools/call", params);

    assert_eq!(client.text(call.clone().header("Mcp-Param-Region", "eu")).await, "eu");
    for wrong in [call.clone(), call.header("Mcp-Param-Region", "us")] {
        assert_eq!(client.response(wrong).await["error"]["code"], -32020);
    }
}

#[test]
fn it_knows_the_handlers_tools_and_no_others() {
    let bridge = Bridge::new(|| Ok(Subject::new(tokio::sync::mpsc::unbounded_channel().0)));
    let asking = bridge.around(async |call, next| {
        Ok(json!({ "tools": [], "content": [], "isKnown": next.knows(&call) }).into())
    });
    let config = Config::builder("bridge", "1").build().unwrap();
    let mut client = TestClient::new(Server::builder(config, asking));

    for (name, is_known) in [("who", true), ("made_up", false)] {
        let result = client.request("tools/call", json!({ "name": name })).unwrap();
        assert_eq!(result["isKnown"], is_known);
    }
}
