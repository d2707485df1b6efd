//! Tools that have a page, and typed results with more beside them.

use mcp_sansio_testkit::wire::HttpRequest;

use super::*;
use crate::support::{connect_to, exchange, text};

const PAGE: &str = "ui://kb/search";

fn tools() -> Tools {
    let search =
        Tool::new("search", "").with("_meta", json!({ "ui": { "visibility": ["app"] }, "a": 1 }));
    let page =
        Resource::new(PAGE, "Search").with("_meta", json!({ "ui": { "prefersBorder": true } }));
    let tools =
        Tools::new().typed(search, async |call: Call| Ok(call.shows_apps().to_string())).unwrap();
    let tools = tools.typed(Tool::new("recent", ""), async |_: Call| Ok(())).unwrap();
    tools.app("search", page.clone(), "<p>").unwrap().app("recent", page, "<p>").unwrap()
}

#[test]
fn one_call_gives_a_tool_its_page() {
    let mut client = client(tools());
    let ui = json!({ "visibility": ["app"], "resourceUri": PAGE });
    assert_eq!(client.tools().unwrap()[0]["_meta"], json!({ "ui": ui, "a": 1 }));
    assert_eq!(client.tools().unwrap()[1]["_meta"], json!({ "ui": { "resourceUri": PAGE } }));

    let meta = json!({ "ui": { "prefersBorder": true } });
    let page = json!({ "uri": PAGE, "mimeType": "text/html;profile=mcp-app", "text": "<p>", "_meta": meta });
    assert_eq!(
        client.request("resources/read", json!({ "uri": PAGE })).unwrap()["contents"],
        json!([page])
    );
    let declared = &client.request("server/discover", json!({})).unwrap()["capabilities"];
    assert_eq!(declared["extensions"], json!({ "io.modelcontextprotocol/ui": {} }));
    assert!(declared["resources"].is_object() && listed(&mut client).is_empty());

    for (tool, uri, reason) in [("serch", PAGE, "no tool"), ("search", "kb://page", "ui://")] {
        let error = tools().app(tool, Resource::new(uri, "p"), "").unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn a_page_is_hidden_from_whoever_sees_none_of_its_tools() {
    let own_tool =
        |caller: Option<&Principal>, tool: &str| caller.is_some_and(|it| it.name() == tool);
    for tools in [tools().visible(own_tool), Tools::new().merge(tools()).unwrap().visible(own_tool)]
    {
        let mut client = client(tools);
        assert_missing(&mut client, PAGE);
        for name in ["search", "recent"] {
            assert_eq!(read(client.act_as(user(name)), PAGE).unwrap(), "<p>");
        }
    }
}

#[test]
fn a_page_leaves_room_for_resources_that_are_served_by_hand() {
    let mut client = client(tools().otherwise(async |call: Call| match call.method() {
        "resources/list" => Ok(json!({ "resources": [{ "uri": "kb:a", "name": "a" }] }).into()),
        "resources/read" => Ok(json!({ "contents": [{ "uri": "kb:a", "text": "a" }] }).into()),
        other => Err(Error::method_not_found(other)),
    }));
    assert_eq!(listed(&mut client), ["kb:a"]);
    assert_eq!([PAGE, "kb:a"].map(|uri| read(&mut client, uri).unwrap()), ["<p>", "a"]);
    assert_eq!(pages(&mut client, "resources/templates/list")[0]["resourceTemplates"], json!([]));
}

#[test]
fn one_call_tells_whether_the_client_shows_it() {
    let server = Server::new(Config::builder("kb", "1").build().unwrap(), tools()).unwrap();
    let ui =
        |types| json!({ "extensions": { "io.modelcontextprotocol/ui": { "mimeTypes": types } } });
    for (declared, shows) in [
        (ui(json!(["text/html;profile=mcp-app"])), "true"),
        (ui(json!(["image/png", "text/html; profile=mcp-app"])), "true"),
        (ui(json!(["text/html"])), "false"),
        (json!({}), "false"),
    ] {
        let params = json!({ "name": "search", "_meta": { "io.modelcontextprotocol/clientCapabilities": declared } });
        let response = exchange(
            &mut connect_to(server.clone()),
            &HttpRequest::modern(1, "tools/call", params),
        );
        assert_eq!(text(&response), shows);
    }
}

#[test]
fn a_typed_result_can_come_with_text_and_meta() {
    let file = || File { path: "a".into() };
    let both = move |_: BlockingCall| {
        Ok(Reply::new(file()).text("Found a.").meta(json!({ "acme/rank": 1 })))
    };
    let only_meta = move |_: BlockingCall| Ok(Reply::new(file()).meta(json!({ "acme/rank": 2 })));
    let tools = Tools::new().typed(Tool::new("both", ""), both).unwrap();
    let mut client = client(tools.typed(Tool::new("meta", ""), only_meta).unwrap());

    assert_eq!(client.tools().unwrap()[0]["outputSchema"]["required"], json!(["path"]));
    for (name, text, rank) in [("both", "Found a.", 1), ("meta", r#"{"path":"a"}"#, 2)] {
        let result = client.call(name, json!({})).unwrap();
        assert_eq!(result["content"], json!([{ "type": "text", "text": text }]));
        assert_eq!(
            (&result["structuredContent"], &result["_meta"]["acme/rank"]),
            (&json!(file()), &json!(rank))
        );
    }
}
