//! One schema for each tool: how it is listed, how arguments are read by it, and how it is checked.
#![expect(dead_code, reason = "many fields are here only for their schemas")]

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};

use mcp_sansio_testkit::TestClient;
use mcp_sansio_tokio::{
    Answer, AnyHandler, Call, Config, Error, Handler, Handshake, InputRequired, Revision, Server,
    Tool, ToolError, ToolFailure, Tools, text_result,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) fn serve(handler: impl Handler) -> TestClient {
    let config = Config::builder("t", "1").handshake(Handshake::Sessions);
    TestClient::new(Server::builder(config.build().unwrap(), handler))
}

/// The tool `t` gives its arguments back.
pub(crate) fn mirror<T: DeserializeOwned + Serialize + JsonSchema + Send + 'static>() -> Tools {
    Tools::new().typed(Tool::new("t", ""), async |_: Call, it: T| Ok(it)).unwrap()
}

/// The tool `t` has this schema, and gives its arguments back as text.
fn written(schema: Value) -> Result<Tools, ToolError> {
    let run = async |call: Call| Ok(text_result(&call.arguments::<Value>()?.to_string()));
    Tools::new().tool(Tool::new("t", "").with("inputSchema", schema), run)
}

/// The tool `t` asks for a form of `T`.
fn asking<T: DeserializeOwned + JsonSchema + 'static>() -> Tools {
    let ask =
        async |call: Call| Ok(matches!(call.ask::<T>("f", "?")?, Answer::Accepted(_)).to_string());
    Tools::new().typed(Tool::new("t", ""), ask).unwrap()
}

fn call(client: &mut TestClient, name: &str, arguments: Value) -> Result<String, String> {
    let result = client.call(name, arguments).map_err(|error| error.to_string())?;
    let text = result["content"][0]["text"].as_str().unwrap().to_owned();
    if result["isError"] == true { Err(text) } else { Ok(text) }
}

#[track_caller]
fn says(outcome: Result<String, String>, parts: &[&str]) {
    let text = outcome.unwrap_err();
    assert!(parts.iter().all(|part| text.contains(part)) && text.len() < 2000, "{text:.3000}");
}

fn listed(tools: Tools) -> Value {
    serve(tools).tools().unwrap()[0]["inputSchema"].take()
}

/// The text of the handler's first result, since a `Value` forgets the order of keys.
fn first_result(tools: Tools, act: impl FnOnce(&mut TestClient)) -> String {
    let results = Arc::new(Mutex::new(Vec::new()));
    let seen = results.clone();
    act(&mut serve(tools.around(move |call: Call, next: AnyHandler| {
        let seen = seen.clone();
        async move { next.call(call).await.inspect(|it| seen.lock().unwrap().push(it.to_string())) }
    })));
    results.lock().unwrap().remove(0)
}

#[track_caller]
fn in_order(text: &str, names: &[&str]) {
    assert!(names.iter().map(|it| text.find(&format!("\"{it}\"")).unwrap()).is_sorted(), "{text}");
}

fn log_of(act: impl FnOnce()) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let logger = tracing_subscriber::fmt().with_writer(file.reopen().unwrap()).finish();
    tracing::subscriber::with_default(logger, act);
    std::fs::read_to_string(file).unwrap()
}

fn demo() -> TestClient {
    serve(mcp_sansio_demo::tools::add_to(Tools::new()).unwrap())
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Stay {
    #[schemars(range(max = 30))]
    #[serde(alias = "nights")]
    days: u32,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Point {
    x: u32,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Priority {
    /// It can wait.
    Low,
    #[serde(alias = "urgent")]
    High,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "kind")]
enum Figure {
    /// One point.
    Dot {
        #[serde(alias = "place")]
        at: Point,
    },
    Row {
        at: Vec<u32>,
        stay: Option<Stay>,
    },
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Place {
    #[schemars(extend("x-mcp-header" = "Site"))]
    #[serde(alias = "campus")]
    site: Option<String>,
    #[schemars(extend("x-mcp-header" = "Floor"))]
    floor: i8,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Survey {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stars: Option<u64>,
    priority: Option<Priority>,
}

#[test]
fn a_rule_of_a_type_is_checked() {
    let mut client = serve(mirror::<Stay>());
    assert!(call(&mut client, "t", json!({ "days": 30 })).is_ok());
    for days in [json!({ "days": 31 }), json!({ "days": "31" }), json!({ "nights": 31 })] {
        says(call(&mut client, "t", days), &["`days`", "maximum of 30"]);
    }

    let mut client = serve(mirror::<Figure>());
    for length in [1, 100_000] {
        let row = json!({ "kind": "Row", "at": vec![1; length], "stay": { "days": 31 } });
        says(call(&mut client, "t", row), &["`stay.days`", "maximum of 30"]);
    }
    says(call(&mut client, "t", json!({ "kind": "Ring" })), &["Dot", "Row"]);
}

#[test]
fn a_rule_that_only_looks_like_one_of_serdes_is_checked() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Size {
        #[schemars(extend("enum" = ["s", "m"]))]
        size: String,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Needed {
        #[schemars(required)]
        name: Option<String>,
        priority: Option<Priority>,
    }
    says(call(&mut serve(mirror::<Size>()), "t", json!({ "size": "xl" })), &["`size`"]);
    let mut client = serve(mirror::<Needed>());
    says(call(&mut client, "t", json!({})), &["name", "required"]);
    assert!(call(&mut client, "t", json!({ "name": "", "priority": "urgent" })).is_ok());
}

#[test]
fn a_schema_in_json_is_checked_and_read() {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
    assert_eq!(listed(written(schema.clone()).unwrap()), schema);
    let mut client = serve(written(schema).unwrap());

    says(call(&mut client, "t", json!({})), &["\"n\" is a required property"]);
    assert_eq!(call(&mut client, "t", json!({ "n": "3.0" })).unwrap(), r#"{"n":3}"#);
}

#[test]
fn no_schema_makes_the_server_fetch() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    let http = format!("http://{}/a.json", listener.local_addr().unwrap());
    for url in [http, format!("file://{}", file.path().display())] {
        let tools = written(json!({ "type": "object", "properties": { "a": { "$ref": url } } }));
        assert!(matches!(tools, Err(ToolError::Validator(..))));
    }
    assert!(listener.accept().is_err());
}

#[test]
fn an_answer_that_breaks_a_rule_is_asked_for_again_and_then_fails() {
    let by_hand = async |call: Call| -> Result<_, ToolFailure> {
        let days = json!({ "type": "integer", "maximum": 30 });
        let form =
            json!({ "type": "object", "properties": { "days": days }, "required": ["days"] });
        let answer = InputRequired::new().elicit("f", "?", form).answer::<Value>(&call)?;
        Ok(matches!(answer, Answer::Accepted(_)).to_string())
    };
    let accept = |content: Value| json!({ "action": "accept", "content": content });
    for tools in [asking::<Stay>(), Tools::new().typed(Tool::new("t", ""), by_hand).unwrap()] {
        let mut client = serve(tools);
        for revision in [Revision::V2026_07_28, Revision::V2025_11_25] {
            client.speak(revision).answer(accept(json!({ "days": 31 })));
            client.answer(accept(json!({ "days": "30" })));
            assert_eq!(call(&mut client, "t", json!({})).unwrap(), "true");
            let again = client.questions()[1]["message"].as_str().unwrap();
            assert!(again.contains("`days`") && again.contains("maximum of 30"), "{again}");

            client.answer(accept(json!({}))).answer(accept(json!({})));
            says(call(&mut client, "t", json!({})), &["days"]);
        }
    }
}

#[test]
fn a_near_miss_of_an_absent_property_names_both() {
    let mut client = demo();
    for key in ["delayMs", "Delay-MS", "delay_m", "dealy_ms", "delay_mss", "delay_ns"] {
        says(call(&mut client, "count", json!({ "to": 1, key: 5 })), &[key, "`delay_ms`"]);
    }
    let left_out = json!({ "to": 1, "delayMs": 5, "delay_ms": null });
    says(call(&mut client, "count", left_out), &["delayMs", "`delay_ms`"]);
    for fine in [json!({ "to": 1, "delayMs": 5, "delay_ms": 0 }), json!({ "to": 1, "trace": [1] })]
    {
        assert_eq!(call(&mut client, "count", fine).unwrap(), "done");
    }
}

#[test]
fn an_alias_is_no_miss_and_other_keys_do_not_hide_it() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Wait {
        #[serde(alias = "delayMs")]
        delay_ms: Option<u8>,
    }
    let mut client = serve(mirror::<Wait>());
    let read = call(&mut client, "t", json!({ "a": 0, "delayMs": 5 }));
    assert_eq!(read.unwrap(), r#"{"delay_ms":5}"#);

    let mut many = Value::from_iter((0..500).map(|it| (format!("a{it}"), it)));
    many["floor"] = json!(1);
    let mut client = serve(mirror::<Place>());
    assert!(call(&mut client, "t", many.clone()).is_ok());
    many["campus"] = json!("eu");
    assert!(call(&mut client, "t", many).is_err());
}

#[test]
fn no_array_fills_a_struct_in_a_variant_or_under_an_alias() {
    let mut client = serve(mirror::<Figure>());
    for key in ["at", "place"] {
        says(call(&mut client, "t", json!({ "kind": "Dot", key: [1] })), &["`at`", "an object"]);
        assert!(call(&mut client, "t", json!({ "kind": "Dot", key: { "x": 1 } })).is_ok());
    }
    assert!(call(&mut client, "t", json!({ "kind": "Row", "at": [1] })).is_ok());
}

#[test]
fn a_mirrored_property_is_read_only_as_a_gateway_saw_it() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Flat {
        #[serde(flatten)]
        place: Place,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Nested {
        #[serde(alias = "where")]
        place: Option<Place>,
    }
    for tools in [mirror::<Place>(), mirror::<Flat>()] {
        let mut client = serve(tools);
        says(call(&mut client, "t", json!({ "floor": 1, "campus": "eu" })), &["campus", "site"]);
        says(call(&mut client, "t", json!({ "floor": "1" })), &["`floor`"]);
    }
    let mut client = serve(mirror::<Nested>());
    says(call(&mut client, "t", json!({ "where": { "floor": 1 } })), &["where", "place"]);
    client.speak(Revision::V2025_11_25);
    says(call(&mut client, "t", json!({ "place": r#"{"floor":1}"# })), &["`place`"]);
}

#[test]
fn an_alias_is_found_where_serde_drops_errors() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Maybe<T> {
        #[serde(flatten)]
        inner: Option<T>,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(untagged)]
    enum Either<T> {
        One(T),
        Other { note: Option<String> },
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Trip {
        #[serde(alias = "start")]
        from: Option<Point>,
        #[schemars(range(max = 30))]
        #[serde(alias = "nights")]
        days: Option<u32>,
    }
    let mut missed = Vec::new();
    let mut refuses = |client: &mut TestClient, arguments: Value, part: &str| {
        let outcome = call(client.speak(Revision::V2025_11_25), "t", arguments);
        missed.extend(Some(outcome).filter(|it| !it.as_ref().is_err_and(|it| it.contains(part))));
    };
    for tools in [mirror::<Maybe<Place>>(), mirror::<Either<Place>>()] {
        let mut client = serve(tools);
        refuses(&mut client, json!({ "floor": 1, "campus": "eu" }), "called `site`");
        refuses(&mut client, json!({ "floor": 1, "campus": "eu", "site": "us" }), "`site`");
        assert!(call(&mut client, "t", json!({ "floor": 1, "site": "eu", "trace": 1 })).is_ok());
    }
    for tools in [mirror::<Maybe<Trip>>(), mirror::<Either<Trip>>()] {
        let mut client = serve(tools);
        refuses(&mut client, json!({ "start": [1] }), "expected an object");
        let read = call(&mut client, "t", json!({ "start": { "x": 1 }, "nights": 3 }));
        assert_eq!(read.unwrap(), r#"{"from":{"x":1},"days":3}"#);
    }
    refuses(&mut serve(mirror::<Maybe<Trip>>()), json!({ "nights": 31 }), "maximum of 30");
    assert_eq!(missed, []);
}

#[test]
fn an_alias_of_a_variant_takes_no_mirrored_field_past_the_check() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    enum Step {
        #[serde(alias = "Walk")]
        Go(Place),
        Wait {
            minutes: u8,
        },
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Plan<T> {
        #[serde(flatten)]
        step: T,
    }
    let mut passed = Vec::new();
    for tools in [mirror::<Step>(), mirror::<Plan<Step>>(), mirror::<Plan<Option<Step>>>()] {
        let mut client = serve(tools);
        assert!(call(&mut client, "t", json!({ "Go": { "floor": 1, "site": "eu" } })).is_ok());
        let outcome = call(&mut client, "t", json!({ "Walk": { "floor": 1, "site": "eu" } }));
        passed.extend(Some(outcome).filter(|it| !it.as_ref().is_err_and(|it| it.contains("`Go`"))));
    }
    assert_eq!(passed, []);
}

#[test]
fn a_key_that_variants_take_for_different_fields_is_refused() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(untagged)]
    enum Or<T> {
        Tour { campus: Option<String>, guide: bool },
        Other(T),
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Nested {
        to: Or<Place>,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(untagged)]
    enum Booking {
        Room {
            #[serde(alias = "nights")]
            length: u32,
            beds: u8,
        },
        Stay(Stay),
    }
    for refused in [
        Tools::new().typed(Tool::new("t", ""), async |_: Call, _: Or<Place>| Ok(())),
        Tools::new().typed(Tool::new("t", ""), async |_: Call, _: Nested| Ok(())),
    ] {
        says(Err(refused.unwrap_err().to_string()), &["\"site\"", "aliases"]);
    }
    says(
        call(&mut serve(mirror::<Booking>()), "t", json!({ "nights": 31 })),
        &["`length` or `days`"],
    );
}

#[test]
fn an_alias_in_an_answer_is_checked() {
    #[derive(Deserialize, JsonSchema)]
    struct Form {
        #[schemars(range(max = 30))]
        #[serde(alias = "nights")]
        days: Option<u32>,
    }
    let mut client = serve(asking::<Form>());
    for nights in [31, 30] {
        client.answer(json!({ "action": "accept", "content": { "nights": nights } }));
    }
    assert_eq!(call(&mut client, "t", json!({})).unwrap(), "true");
    assert!(client.questions()[1]["message"].as_str().unwrap().contains("maximum of 30"));
}

#[test]
fn a_huge_key_is_refused_unless_the_schema_is_a_maps() {
    let arguments = |bytes| json!({ "x": 1, "k".repeat(bytes): 1 });
    let mut client = serve(mirror::<Point>());
    assert!(call(&mut client, "t", arguments(1024)).is_ok());
    says(call(&mut client, "t", arguments(1_000_000)), &["'kkk", "too long"]);
    assert!(call(&mut serve(mirror::<BTreeMap<String, u8>>()), "t", arguments(2000)).is_ok());
}

#[test]
fn no_list_fills_the_struct_of_an_untagged_enum() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(untagged)]
    enum Either<A, B> {
        First(A),
        Second(B),
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(untagged)]
    enum Inline {
        Point { x: u32 },
        List(Vec<u32>),
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct At<T> {
        at: T,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Loose {
        #[serde(default)]
        on: bool,
    }
    fn refusal<T: DeserializeOwned + JsonSchema + Send + 'static>() -> Result<String, String> {
        let tools = Tools::new().typed(Tool::new("t", ""), async |_: Call, _: At<T>| Ok(()));
        tools.map(|_| "it is taken".into()).map_err(|it| it.to_string())
    }
    for tools in [mirror::<At<Inline>>(), mirror::<At<Either<Vec<u32>, Point>>>()] {
        assert_eq!(call(&mut serve(tools), "t", json!({ "at": [1] })).unwrap(), r#"{"at":[1]}"#);
    }
    let mut client = serve(mirror::<At<Either<Point, Vec<Point>>>>());
    says(call(&mut client, "t", json!({ "at": [1] })), &["`at[0]`"]);
    assert!(call(&mut client, "t", json!({ "at": [{ "x": 1 }] })).is_ok());
    assert!(refusal::<Either<Point, Vec<String>>>().is_ok());

    for refused in [
        refusal::<Either<Point, Vec<u32>>>(),
        refusal::<Vec<Either<Option<Point>, [f64; 1]>>>(),
        refusal::<Either<Either<bool, Point>, Either<String, Vec<Value>>>>(),
        refusal::<Either<Loose, Vec<String>>>(),
        refusal::<Either<Figure, Vec<Value>>>(),
    ] {
        says(refused, &["by position", "first"]);
    }
}

#[test]
fn several_bad_arguments_are_told_at_once() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Plain {
        name: String,
        count: Option<u8>,
        flags: Vec<bool>,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Ruled {
        stays: Vec<Stay>,
        #[schemars(length(min = 1))]
        name: String,
        count: Option<u8>,
    }
    let wrong = call(&mut serve(mirror::<Plain>()), "t", json!({ "count": "x", "flags": [1] }));
    says(wrong, &["name", "`count`", "`flags[0]`"]);

    let mut client = serve(mirror::<Ruled>());
    let wrong = json!({ "name": "", "stays": [{ "days": 31 }, {}] });
    says(call(&mut client, "t", wrong), &["`name`", "`stays[0].days`", "`stays[1]`"]);
    let many = json!({ "name": "a", "stays": vec![json!({ "days": 31 }); 10_000] });
    says(call(&mut client, "t", many), &["`stays[0].days`"]);
}

#[test]
fn an_error_offers_no_null() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Optional {
        #[schemars(range(max = 30))]
        days: Option<u32>,
        priority: Option<Priority>,
        figure: Option<Figure>,
    }
    let mut client = serve(mirror::<Optional>());
    for key in ["days", "priority", "figure"] {
        for value in [json!("x"), json!(true), json!("x".repeat(2000))] {
            let text = call(&mut client, "t", json!({ key: value })).unwrap_err();
            assert!(text.contains(key) && !text.contains("null"), "{text}");
        }
    }
}

#[test]
fn a_value_in_a_string_and_a_null_are_served() {
    let mut client = demo();
    assert_eq!(call(&mut client, "count", json!({ "to": "3" })).unwrap(), "done");
    assert_eq!(client.progress().len(), 3);
    for within in [json!(r#"["a"]"#), json!(null)] {
        assert!(call(&mut client, "announce", json!({ "within": within })).is_ok());
    }
    assert_eq!(call(&mut client, "echo", json!({ "text": "3" })).unwrap(), "3");
    for to in [json!("2.5"), json!("[3]"), json!("3 4"), json!(null), json!("é".repeat(500_000))] {
        says(call(&mut client, "count", json!({ "to": to })), &["`to`"]);
    }
}

#[test]
fn a_free_value_arrives_unchanged() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Free {
        any: Value,
        n: u8,
    }
    let read =
        call(&mut serve(mirror::<Free>()), "t", json!({ "any": [1.0, -0.0, "3"], "n": 1.0 }));
    assert_eq!(read.unwrap(), r#"{"any":[1.0,-0.0,"3"],"n":1}"#);
}

#[test]
fn an_option_has_one_type_and_an_enum_keeps_its_comments() {
    let properties = &listed(mirror::<Survey>())["properties"];

    assert_eq!(properties["stars"], json!({ "type": "integer", "minimum": 0 }));
    let description = "`low`: It can wait.";
    let priority = json!({ "type": "string", "enum": ["low", "high"], "description": description });
    assert_eq!(properties["priority"], priority);
}

#[test]
fn an_enum_as_the_arguments_is_one_object() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Drawing {
        name: String,
        #[serde(flatten)]
        figure: Figure,
    }
    for (tools, required) in [
        (mirror::<Figure>(), json!(["kind", "at"])),
        (mirror::<Drawing>(), json!(["name", "kind", "at"])),
    ] {
        let schema = listed(tools);
        assert!(["oneOf", "anyOf", "allOf"].iter().all(|it| schema.get(it).is_none()), "{schema}");
        assert_eq!(
            schema["properties"]["kind"],
            json!({ "type": "string", "enum": ["Dot", "Row"] })
        );
        assert_eq!(schema["required"], required);
        assert_eq!(
            schema["description"],
            "Give the fields of one of these lines:\n- `kind` = \"Dot\", `at`: One point.\n\
             - `kind` = \"Row\", `at`, `stay` (optional)"
        );
    }
}

#[test]
fn each_object_has_properties_and_each_array_has_items() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Parts {
        pair: (f64, f64),
        any: Vec<Value>,
        map: BTreeMap<String, bool>,
    }
    let nothing = Tools::new().typed(Tool::new("t", ""), async |_: Call| Ok(())).unwrap();
    assert_eq!(listed(nothing), json!({ "type": "object", "properties": {} }));

    let properties = &listed(mirror::<Parts>())["properties"];
    assert_eq!(properties["pair"]["items"], json!({ "type": "number" }));
    assert_eq!([&properties["any"]["items"], &properties["map"]["properties"]], [&json!({}); 2]);
}

#[test]
fn fields_are_listed_and_asked_as_they_were_declared() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(tag = "kind")]
    enum Tagged {
        One { zebra: Option<u8>, apple: u8 },
    }
    let list = |tools| first_result(tools, |client| drop(client.tools()));
    in_order(&list(mirror::<Survey>()), &["ok", "stars", "priority", "low", "high"]);
    in_order(&list(mirror::<Tagged>()), &["kind", "zebra", "apple"]);

    let form = first_result(asking::<Survey>(), |client| {
        client.speak(Revision::V2025_11_25).answer(json!({ "action": "decline" }));
        client.call("t", json!({})).unwrap();
    });
    in_order(&form, &["ok", "stars", "priority"]);
}

#[test]
fn a_result_with_an_optional_mirrored_field_fits_its_schema() {
    let mut client = serve(mirror::<Place>());
    let schema = client.tools().unwrap()[0]["outputSchema"].take();

    let result = client.call("t", json!({ "floor": 1 })).unwrap();

    jsonschema::validate(&schema, &result["structuredContent"]).unwrap();
}

#[test]
fn a_number_that_json_cannot_hold_is_a_logged_failure() {
    let divide = async |_: Call, Point { x }| Ok(vec![None, Some(f64::from(x) / 0.0)]);
    let mut client = serve(Tools::new().typed(Tool::new("t", ""), divide).unwrap());
    for (x, number) in [(0, "NaN"), (1, "inf")] {
        let log = log_of(|| says(call(&mut client, "t", json!({ "x": x })), &["The tool failed"]));
        assert!(log.contains(number), "{log}");
    }
}

#[test]
fn a_form_is_fitted_or_its_field_is_named() {
    #[derive(Deserialize, JsonSchema)]
    struct Fitted {
        #[schemars(extend("format" = "uuid"), regex(pattern = "^[0-9a-f-]+$"))]
        id: String,
        address: Ipv4Addr,
        levels: Vec<Priority>,
    }
    #[derive(Deserialize, JsonSchema)]
    struct Unfit {
        tags: Vec<String>,
    }
    let mut client = serve(asking::<Fitted>());
    let content = json!({ "id": "?", "address": "127.0.0.1", "levels": ["low"] });
    client.answer(json!({ "action": "accept", "content": content }));
    client.answer(json!({ "action": "decline" })).call("t", json!({})).unwrap();

    let properties = &client.questions()[0]["requestedSchema"]["properties"];
    assert_eq!([&properties["id"], &properties["address"]], [&json!({ "type": "string" }); 2]);
    assert_eq!(properties["levels"]["items"], json!({ "type": "string", "enum": ["low", "high"] }));
    assert!(client.questions()[1]["message"].as_str().unwrap().contains("`id`"));

    let error = serve(asking::<Unfit>()).call("t", json!({})).unwrap_err();
    assert!(error.code() == Error::internal("").code() && error.to_string().contains("'tags'"));
}

#[test]
fn a_name_that_models_refuse_is_warned_of_once() {
    let named = |name| Tools::new().typed(Tool::new(name, ""), async |_: Call| Ok(())).unwrap();

    let log = log_of(|| drop(named("a.b-C_1").merge(named("a b")).unwrap().visible(|_, _| true)));

    let [line] = log.lines().collect::<Vec<_>>()[..] else { panic!("{log}") };
    assert!(line.contains("WARN") && line.contains("\"a b\"") && line.contains("128"), "{line}");
}

#[test]
fn a_validator_of_ones_own_gets_a_schema_that_allows_null() {
    let tools = mirror::<Survey>().validate(|schema| {
        let validator = jsonschema::validator_for(schema).map_err(|it| it.to_string())?;
        Ok::<_, String>(move |it: &Value| validator.validate(it).map_err(|it| it.to_string()))
    });
    let arguments = json!({ "ok": "true", "stars": null });
    assert!(call(&mut serve(tools.unwrap()), "t", arguments).is_ok());
}
