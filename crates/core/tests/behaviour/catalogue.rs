//! The list of tools and the checks before a call.

use crate::prelude::*;

fn named(names: &str) -> Catalogue<char> {
    let mut catalogue = Catalogue::new();
    for name in names.chars() {
        catalogue.add(Tool::new(&name.to_string(), ""), name).unwrap();
    }
    catalogue
}

/// A call that may run gives its tool's value. The tool `h` is hidden.
fn route(catalogue: &Catalogue<char>, method: &str, params: Value) -> Result<Value, Error> {
    let (mut server, client) = joined(config(), NOVEMBER);
    let call = server.start(client.request(method, params));
    match catalogue.route_visible(&call.request, |name, _| name != "h") {
        Routed::Call(value) => Ok(json!(value)),
        Routed::Answered(outcome) => Ok(outcome?.parse()?),
        Routed::Other => Ok(json!("other")),
    }
}

fn page(catalogue: &Catalogue<char>, cursor: Value) -> Result<(String, Value), i64> {
    let page =
        route(catalogue, "tools/list", json!({ "cursor": cursor })).map_err(|it| it.code())?;
    let names = page["tools"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    Ok((names.collect(), page["nextCursor"].clone()))
}

#[test]
fn tools_are_listed_as_they_were_added_and_found_after_a_removal() {
    let mut catalogue = named("zéamb");
    assert_eq!(catalogue.add(Tool::new("a", ""), '!'), Err(ToolError::Repeated("a".into())));
    assert_eq!([catalogue.remove("é"), catalogue.remove("é")], [Some('é'), None]);

    assert_eq!(page(&catalogue, json!(null)), Ok(("zamb".into(), json!(null))));
    for name in ["z", "a", "m", "b"] {
        assert_eq!(route(&catalogue, "tools/call", json!({ "name": name })), Ok(json!(name)));
    }
    assert_eq!(route(&catalogue, "prompts/list", json!({})), Ok(json!("other")));
    assert_eq!(page(&named(""), json!("")), Ok((String::new(), json!(null))));
}

#[test]
fn a_hidden_tool_is_an_unknown_one() {
    let call = |names| route(&named(names), "tools/call", json!({ "name": "h" })).unwrap_err();

    assert_eq!(call("ah"), call("a"));
    assert_eq!(call("ah").code(), -32602);
    assert_eq!(page(&named("ahb"), json!(null)).unwrap().0, "ab");
}

#[test]
fn a_cursor_that_was_never_issued_is_refused() {
    let catalogue = named("abhc");
    for cursor in [json!("1.Yw"), json!(2), json!({})] {
        assert_eq!(page(&catalogue, cursor), Err(-32602));
    }
}

#[test]
fn a_property_whose_schema_is_a_boolean_is_listed_with_an_object() {
    let tool = |yes: Value, no: Value| {
        let inner = json!({ "properties": { "no": no }, "items": true, "default": { "properties": { "x": true } } });
        let properties = json!({ "any": yes, "inner": inner });
        let schema = json!({ "type": "object", "properties": properties, "additionalProperties": false, "$defs": { "d": inner } });
        json!({ "name": "t", "inputSchema": schema, "outputSchema": schema, "_meta": { "properties": { "x": true } } })
    };
    let mut catalogue = Catalogue::new();
    catalogue.add(tool(json!(true), json!(false)), 't').unwrap();

    let list = route(&catalogue, "tools/list", json!({})).unwrap();

    assert_eq!(list["tools"][0], tool(json!({}), json!({ "not": {} })));
}

#[test]
fn an_array_is_refused_wherever_only_an_object_fits() {
    let point = json!({ "$ref": "#/$defs/a~1b" });
    let properties = json!({
        "one": point,
        "maybe": { "anyOf": [point, { "type": "null" }] },
        "either": { "oneOf": [point, { "type": "array" }] },
        "free": {},
        "many": { "type": "array", "prefixItems": [{}], "items": point },
        "map": { "type": "object", "additionalProperties": point },
        "tagged": { "oneOf": [{ "const": "x" }, { "type": "object", "properties": { "at": point } }] },
        "again": { "$ref": "#" },
    });
    let schema = json!({ "type": "object", "properties": properties, "$defs": { "a/b": { "type": ["object", "null"] } } });
    let mut catalogue = Catalogue::new();
    catalogue.add(Tool::new("t", "").with("inputSchema", schema), 't').unwrap();
    let call = |arguments| {
        route(&catalogue, "tools/call", json!({ "name": "t", "arguments": arguments })).unwrap()
    };

    let fine = json!({ "one": [], "maybe": null, "either": [1], "free": [[1]], "many": [[1], {}], "other": [1] });
    assert_eq!(call(fine), "t");
    for (arguments, path) in [
        (json!({ "free": [{}], "one": [1] }), "one"),
        (json!({ "maybe": [1] }), "maybe"),
        (json!({ "many": [[1], {}, [1]] }), "many[2]"),
        (json!({ "map": { "k": [1] } }), "map.k"),
        (json!({ "tagged": ["x"] }), "tagged"),
        (json!({ "tagged": { "at": [1] } }), "tagged.at"),
        (json!({ "again": { "again": [1] } }), "again.again"),
    ] {
        let text = format!("Invalid argument `{path}`: expected an object, and not an array");
        assert_eq!(
            call(arguments),
            json!({ "content": [{ "type": "text", "text": text }], "isError": true })
        );
    }
}
