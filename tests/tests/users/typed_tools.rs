//! Typed tools, through the testkit's client.

use std::time::Duration;

use mcp_sansio_testkit::TestClient;
use mcp_sansio_tokio::{
    Answer, BlockingCall, Call, Config, Content, Error, Handshake, Revision, Server, Tool,
    ToolError, ToolFailure, Tools, text_result,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const REVISIONS: [Revision; 4] =
    [Revision::V2026_07_28, Revision::V2025_11_25, Revision::V2025_06_18, Revision::V2025_03_26];

#[derive(Deserialize, Serialize, JsonSchema)]
struct Point {
    /// From the left.
    x: u32,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "kind")]
enum Figure {
    Dot { at: Point },
    Line { through: Vec<Point> },
}

fn client(tools: Result<Tools, ToolError>) -> TestClient {
    let config = Config::builder("t", "1").path("/v1").handshake(Handshake::Sessions);
    TestClient::new(Server::builder(config.build().unwrap(), tools.unwrap()))
}

fn tool(name: &str) -> Tool {
    Tool::new(name, "Tests.")
}

fn text(result: Result<Value, Error>) -> String {
    let result = result.unwrap();
    let mark = if result["isError"] == true { "error: " } else { "" };
    format!("{mark}{}", result["content"][0]["text"].as_str().unwrap())
}

#[test]
fn the_demo_takes_what_models_send() {
    let mut client = client(mcp_sansio_demo::tools::add_to(Tools::new()));
    for revision in REVISIONS {
        client.speak(revision);
        assert_eq!(text(client.call("count", json!({ "to": 2.0, "delay_ms": 1000 }))), "done");
        assert_eq!(
            Vec::from_iter(client.progress().iter().map(|it| it["progress"].as_f64())),
            [Some(1.0), Some(2.0)]
        );
        assert_eq!(
            text(client.call("count", json!({ "to": 1, "delay_ms": "soon" }))),
            r#"error: Invalid argument `delay_ms`: invalid type: string "soon", expected u64"#
        );
        assert_eq!(
            text(client.call("count", json!([]))),
            "error: Invalid arguments: missing field `to`"
        );
        assert_eq!(client.call("echo", json!(["hi"])).unwrap_err().code(), -32602);
        assert_eq!(text(client.call("echo", json!({ "text": "a", "region": " 東京" }))), "a");
    }
}

#[test]
fn the_types_give_the_schemas_and_the_structured_result() {
    let definition = tool("t").with("title", json!("T"));
    let mut client = client(
        Tools::new().typed(definition, |_, Point { x }| async move { Ok(Point { x: x + 1 }) }),
    );

    let x = json!({ "type": "integer", "minimum": 0, "description": "From the left." });
    let schema = json!({ "type": "object", "properties": { "x": x }, "required": ["x"] });
    let listed = json!({ "name": "t", "title": "T", "description": "Tests.", "inputSchema": schema, "outputSchema": schema });
    assert_eq!(client.tools().unwrap(), [listed]);
    let result = client.call("t", json!({ "x": 1 })).unwrap();
    assert_eq!(
        (&result["structuredContent"], &*text(Ok(result.clone()))),
        (&json!({ "x": 2 }), r#"{"x":2}"#)
    );
}

#[test]
fn each_kind_of_function_and_of_value_is_served() {
    let tools = || {
        Tools::new()
            .typed(tool("unit"), async |_: Call| Ok(()))?
            .typed(tool("whole"), |_: BlockingCall| Ok(text_result("whole")))?
            .typed(tool("list"), |_, Point { x }| Ok(vec![x]))?
            .typed(tool("link"), async |_: Call| Ok(Content::resource_link("a:b", "B")))?
            .typed(tool("two"), async |_: Call| {
                Ok(vec![Content::text("\n"), Content::image(&[255], "image/png")])
            })
    };
    let mut client = client(tools());
    let mut content = |name| client.call(name, json!({ "x": 1.0 })).unwrap()["content"].take();

    assert_eq!(content("unit"), json!([]));
    assert_eq!(content("whole")[0]["text"], "whole");
    assert_eq!(content("list")[0]["text"], "[1]");
    assert_eq!(content("link"), json!([{ "type": "resource_link", "uri": "a:b", "name": "B" }]));
    let image = json!({ "type": "image", "data": "/w==", "mimeType": "image/png" });
    assert_eq!(content("two"), json!([{ "type": "text", "text": "\n" }, image]));
    let has_schema =
        client.tools().unwrap().into_iter().filter(|it| it["outputSchema"].is_object());
    assert_eq!(Vec::from_iter(has_schema.map(|it| it["name"].clone())), ["list"]);
}

#[test]
fn arguments_that_are_not_an_object_cannot_be_declared() {
    let tools = Tools::new().typed(tool("t"), async |_: Call, text: String| Ok(text));

    assert_eq!(tools.unwrap_err(), ToolError::NoSchema("t".into()));
}

#[test]
fn no_array_fills_a_struct_that_serde_buffers() {
    let mut client = client(Tools::new().typed(tool("t"), async |_: Call, it: Figure| Ok(it)));
    let mut call = |arguments| text(client.call("t", arguments));

    assert_eq!(
        call(json!({ "kind": "Dot", "at": { "x": 1.0 } })),
        r#"{"kind":"Dot","at":{"x":1}}"#
    );
    assert!(call(json!({ "kind": "Dot", "at": [1] })).starts_with("error: Invalid argument `at`"));
    assert!(call(json!({ "kind": "Line", "through": [[1]] })).contains("`through[0]`"));
}

#[test]
fn only_a_told_failure_or_a_protocol_error_shows_its_message() {
    let fail = async |_: Call, Point { x }| -> Result<(), ToolFailure> {
        match x {
            0 => Err(std::io::Error::other("/srv/secret"))?,
            1 => Err(ToolFailure::tell("try 4")),
            _ => Err(Error::new(7, "seven"))?,
        }
    };
    let mut client = client(Tools::new().typed(tool("t"), fail));
    let mut call = |x: u8| client.call("t", json!({ "x": x }));

    assert_eq!(text(call(0)), "error: The tool failed. The server's log has the cause.");
    assert_eq!(text(call(1)), "error: try 4");
    assert_eq!(call(2), Err(Error::new(7, "seven")));
}

#[test]
fn the_cause_that_the_model_is_spared_is_logged_on_one_line() {
    let fail = async |_: Call| -> Result<(), ToolFailure> {
        Err(std::io::Error::other("no disk\nERROR forged"))?
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let logger = tracing_subscriber::fmt().with_writer(file.reopen().unwrap()).finish();
    tracing::subscriber::with_default(logger, || {
        client(Tools::new().typed(tool("t"), fail)).call("t", json!({})).unwrap()
    });

    let log = std::fs::read_to_string(file).unwrap();
    let [line] = log.lines().collect::<Vec<_>>()[..] else { panic!("{log}") };
    assert!(line.ends_with(r#"a tool failed cause="no disk\nERROR forged""#), "{line}");
}

#[test]
fn a_tool_asks_in_turn_in_every_revision() {
    let ask = async |call: Call| {
        let Answer::Accepted(Point { x }) = call.ask("first", "Where?")? else {
            return Ok("declined".to_owned());
        };
        let again: Answer<Point> = call.ask("second", "And then?")?;
        Ok(format!("{x} {}", matches!(again, Answer::Declined)))
    };
    let mut client = client(Tools::new().typed(tool("t"), ask));
    for revision in &REVISIONS[..3] {
        client.speak(*revision).answer(json!({ "action": "accept", "content": { "x": 3 } }));
        client.answer(json!({ "action": "decline" }));

        assert_eq!(text(client.call("t", json!({}))), "3 true");
        assert_eq!(client.questions()[1]["message"], "And then?");
        assert_eq!(client.questions()[0]["requestedSchema"]["required"], json!(["x"]));
    }
}

#[test]
fn a_tool_that_blocks_asks_for_a_url_once() {
    let pay = |call: BlockingCall| {
        Ok(format!("{:?}", call.ask_url("pay", "Pay here.", "https://pay.example/7")?))
    };
    let mut client = client(Tools::new().typed(tool("t"), pay));
    for revision in &REVISIONS[..2] {
        client.speak(*revision).answer(json!({ "action": "accept" }));

        assert_eq!(text(client.call("t", json!({}))), "Accepted(())");
        let [asked] = client.questions() else { panic!("{:?}", client.questions()) };
        assert_eq!([&asked["mode"], &asked["url"]], ["url", "https://pay.example/7"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tool_under_test_can_wait_for_tokio() {
    let nap = async |_: Call| {
        Ok(tokio::spawn(tokio::time::sleep(Duration::from_millis(20))).await.map(|()| "awake")?)
    };

    assert_eq!(text(client(Tools::new().typed(tool("t"), nap)).call("t", json!({}))), "awake");
}

#[test]
fn json_that_does_not_parse_in_a_raw_handler_is_not_quoted_to_the_client() {
    #[derive(serde::Deserialize, Debug)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code)]
    struct Row {
        port: Option<u16>,
        host: Option<std::net::IpAddr>,
        outcome: Result<(), ()>,
    }
    for (row, hint) in [
        (json!({ "port": "secret, expected secret" }), "expected u16"),
        (json!({ "secret": 1 }), "expected one of `port`"),
        (json!({ "outcome": "secret" }), "expected `Ok` or `Err`"),
        (json!({ "host": "secret" }), "a value does not fit"),
        (json!({}), "missing field `outcome`"),
    ] {
        let error = Error::from(mcp_sansio::Json::from(row).parse::<Row>().unwrap_err());
        assert!(error.message().contains(hint) && !error.message().contains("secret"), "{error}");
    }
}
