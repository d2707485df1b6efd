//! The testkit's client, on handlers that are written by hand.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use mcp_sansio_testkit::TestClient;
use mcp_sansio_tokio::*;
use serde_json::Value;

const ERAS: [Revision; 2] = [Revision::V2026_07_28, Revision::V2025_11_25];

fn client(handler: impl Handler) -> TestClient {
    let resources = json!({ "subscribe": true, "listChanged": true });
    let declared =
        json!({ "tools": { "listChanged": true }, "resources": resources, "logging": {} });
    let config = Config::builder("test", "1").capabilities(declared).handshake(Handshake::Sessions);
    TestClient::new(Server::builder(config.tasks(true).build().unwrap(), handler))
}

fn answering(result: Value) -> TestClient {
    client(move |_: Call| std::future::ready(Ok(result.clone().into())))
}

#[track_caller]
fn panic_of<T>(work: impl FnOnce() -> T) -> String {
    *catch_unwind(AssertUnwindSafe(work)).err().expect("it did not panic").downcast().unwrap()
}

#[test]
fn it_reads_gets_and_completes() {
    let mut client = client(async |call: Call| {
        let text = call.params().to_string();
        let message = json!({ "role": "user", "content": { "type": "text", "text": text } });
        let contents = json!({ "uri": call.target(), "text": "read" });
        let completion = json!({ "values": [text] });
        Ok(json!({ "contents": [contents], "messages": [message], "completion": completion })
            .into())
    });
    let sent = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    for revision in ERAS {
        assert_eq!(client.speak(revision).read("a:é").unwrap()["contents"][0]["uri"], "a:é");
        let got = client.get("p", json!({ "a": "1" })).unwrap();
        let params = sent(got["messages"][0]["content"]["text"].as_str().unwrap());
        assert_eq!((&params["name"], &params["arguments"]), (&json!("p"), &json!({ "a": "1" })));
        let params = sent(&client.complete("a:{x}", "x", "te").unwrap()[0]);
        assert_eq!(params["ref"], json!({ "type": "ref/resource", "uri": "a:{x}" }));
        assert_eq!(params["argument"], json!({ "name": "x", "value": "te" }));
        let params = sent(&client.complete_after(json!({ "b": "1" }), "p", "a", "").unwrap()[0]);
        assert_eq!(params["ref"]["name"], "p");
        assert_eq!(params["context"], json!({ "arguments": { "b": "1" } }));
    }
}

#[test]
fn it_listens_in_both_eras_while_time_passes() {
    for revision in ERAS {
        let mut client = client(Tools::new());
        client.speak(revision).listen(&["a:1"]).unwrap();
        client.wait(Duration::from_secs(16));
        for change in [Change::resource("a:2"), Change::resource("a:1"), Change::tools()] {
            client.server().publish(&change);
        }
        assert_eq!(client.next_notification()["params"]["uri"], "a:1");
        let [change] = &client.notifications()[..] else { panic!("one more was published") };
        assert_eq!(change["method"], "notifications/tools/list_changed");

        let server = client.server().clone();
        let publisher = std::thread::spawn(move || server.publish(&Change::resource("a:1")));
        assert_eq!(client.next_notification()["params"]["uri"], "a:1");
        publisher.join().unwrap();

        client.stop_listening().server().publish(&Change::tools());
        assert_eq!(client.notifications(), [] as [Value; 0]);
    }
}

#[test]
fn listening_fails_in_both_eras_for_a_resource_that_is_not_accepted() {
    for revision in ERAS {
        let mut client = client(Tools::new().visible_resources(|_, uri| uri == "a:1"));
        client.speak(revision).listen(&["a:1", "a:2"]).unwrap_err();
        client.listen(&["a:1"]).unwrap();
    }
}

#[test]
fn a_request_to_listen_gives_the_acknowledgement() {
    let mut client = client(Tools::new());
    let filter = json!({ "toolsListChanged": true });
    let taken = client.request("subscriptions/listen", json!({ "notifications": filter })).unwrap();
    assert_eq!(taken["notifications"], filter);
    client.server().publish(&Change::tools());
    assert_eq!(client.notifications().len(), 1);

    let config = Config::builder("test", "1").build().unwrap();
    let mut sessionless = TestClient::new(Server::builder(config, Tools::new()));
    let error = sessionless.speak(Revision::V2025_11_25).listen(&[]).unwrap_err();
    assert!(error.message().contains("Handshake::Sessions"));
}

#[test]
fn it_declares_capabilities_and_shows_the_logs_that_it_asks_for() {
    let tools = Tools::new().tool(Tool::new("tell", ""), async |call: Call| {
        call.log(LogLevel::Debug, json!("small")).await?;
        call.log(LogLevel::Warning, json!("great")).await?;
        Ok(text_result(&call.client_capabilities().unwrap().to_string()))
    });
    let mut client = client(tools.unwrap());
    client.declare(json!({ "roots": {} })).log_level("info");
    for revision in ERAS {
        let result = client.speak(revision).call("tell", json!({})).unwrap();
        assert_eq!(result["content"][0]["text"], r#"{"roots":{}}"#);
        let [log] = &client.notifications()[..] else { panic!("one log has the level") };
        assert_eq!(log["params"]["data"], "great");
    }
}

#[test]
fn it_follows_a_task_through_its_questions() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Sure {
        ok: bool,
    }
    let slow = async |call: Call| {
        call.sleep(Duration::from_secs(3)).await;
        let answer = call.ask("sure", "Sure?")?;
        Ok(matches!(answer, Answer::Accepted(Sure { ok: true })).to_string())
    };
    let tool = Tool::new("slow", "").task(TaskPolicy::at_once().required());
    let mut client = client(Tools::new().typed(tool, slow).unwrap());
    assert_eq!(client.call("slow", json!({})).unwrap_err().code(), -32021);

    client.take_tasks().answer(json!({ "action": "accept", "content": { "ok": true } }));
    assert_eq!(client.call("slow", json!({})).unwrap()["content"][0]["text"], "true");
    assert_eq!(client.questions()[0]["message"], "Sure?");

    let task = client.request("tools/call", json!({ "name": "slow" })).unwrap();
    assert_eq!(task["status"], "working");
    client.request("tasks/cancel", json!({ "taskId": task["taskId"] })).unwrap();
    assert!(client.follow(&task).unwrap_err().message().contains("cancelled"));
}

#[test]
fn it_fails_on_a_result_of_the_wrong_shape() {
    let block = |block: Value| json!({ "content": [block] });
    let message = json!({ "role": "system", "content": { "type": "text", "text": "" } });
    let dated = json!({ "uri": "a:1", "name": "a", "annotations": { "lastModified": "today" } });
    for (method, result, cause) in [
        ("tools/call", json!({ "content": "hi" }), "array"),
        ("tools/call", block(json!({ "type": "text", "text": 1 })), "content/0/text"),
        ("tools/call", block(json!({ "type": "image", "data": "AA==" })), "mimeType"),
        ("tools/call", block(json!({ "type": "video" })), "video"),
        ("tools/list", json!({ "tools": [{ "name": "a" }] }), "inputSchema"),
        ("resources/list", json!({ "resources": [{ "uri": "a:1" }] }), "name"),
        ("resources/list", json!({ "resources": [dated] }), "lastModified"),
        ("resources/list", json!({ "resources": [], "nextCursor": null }), "nextCursor"),
        ("resources/templates/list", json!({ "templates": [] }), "resourceTemplates"),
        ("resources/read", json!({ "contents": [{ "uri": "a:1" }] }), "text"),
        ("resources/read", json!({ "contents": [{ "uri": "a:1", "blob": "a_-" }] }), "blob"),
        ("prompts/get", json!({ "messages": [message] }), "role"),
        ("completion/complete", json!({ "completion": { "values": vec![""; 101] } }), "100"),
    ] {
        let said =
            panic_of(|| answering(result).request(method, json!({ "name": "a" , "uri": "a" })));
        assert!(said.contains("would reject") && said.contains(cause), "{method}: {said}");
    }
    let endless = json!({ "resources": [], "nextCursor": "again" });
    assert!(panic_of(|| answering(endless).resources()).contains("repeats the cursor"));
}

#[test]
fn it_fails_on_a_result_that_does_not_fit_the_output_schema() {
    let schema = json!({ "type": "object", "required": ["sum"] });
    let tool = Tool::new("give", "").with("outputSchema", schema);
    let give = async |call: Call| Ok(call.params().get("arguments").unwrap());
    for revision in ERAS {
        let mut client = client(Tools::new().tool(tool.clone(), give).unwrap());
        client.speak(revision);
        client.call("give", json!({ "content": [], "structuredContent": { "sum": 1 } })).unwrap();
        client.call("give", json!({ "content": [], "isError": true })).unwrap();
        let said = panic_of(|| client.call("give", json!({ "content": [] })));
        assert!(said.contains("no structuredContent"), "{said}");
        let misfit = json!({ "content": [], "structuredContent": {} });
        assert!(panic_of(|| client.call("give", misfit)).contains("sum"));
    }
}
