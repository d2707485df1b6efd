//! Reads: how a URI finds its function, and what comes back.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;

use super::*;

/// Each gives its own text and then its variables.
fn templates(texts: &[&str]) -> Resources {
    texts.iter().fold(Resources::new(), |all, text| {
        let echo = with_state(
            &text.to_string(),
            async |text: String, _: Call, variables: BTreeMap<String, String>| {
                Ok(format!("{text} {}", Vec::from_iter(variables.into_values()).join("|")))
            },
        );
        all.resource(Resource::new(text, "t"), echo).unwrap()
    })
}

fn files() -> Resources {
    Resources::new().resource(Resource::new("kb://{+path}", "files"), echo_path).unwrap()
}

#[test]
fn the_most_specific_entry_is_read_in_whatever_order_they_came() {
    let mut texts = vec![
        "kb://{+a}",
        "kb://docs/{+a}",
        "kb://docs/{a}",
        "kb://docs/{a}.{b}",
        "kb://docs/index",
        "kb://{a}/log/{+b}/end",
        "kb://find{?a,b}",
        "kb://é {a}",
    ];
    for _ in 0..2 {
        let mut client = client(templates(&texts));
        for (uri, expected) in [
            ("kb://", "kb://{+a} "),
            ("kb://x/y?z", "kb://{+a} x/y?z"),
            ("kb://docs/", "kb://docs/{+a} "),
            ("kb://docs/x/y", "kb://docs/{+a} x/y"),
            ("kb://docs/x%2Fy", "kb://docs/{a} x/y"),
            ("kb://docs/x.tar.gz", "kb://docs/{a}.{b} x.tar|gz"),
            ("kb://docs/index", "kb://docs/index "),
            ("KB://d%6fcs/index", "kb://docs/index "),
            ("kb://x/log/y/end/z/end", "kb://{a}/log/{+b}/end x|y/end/z"),
            ("kb://x/log//end", "kb://{a}/log/{+b}/end x|"),
            ("kb://find", "kb://find{?a,b} "),
            ("kb://find?b=2%263&c=9&a=1+1", "kb://find{?a,b} 1+1|2&3"),
            ("kb://%C3%A9%20ü", "kb://é {a} ü"),
        ] {
            assert_eq!(read(&mut client, uri).as_deref(), Ok(expected), "{uri}");
        }
        assert_missing(&mut client, "kb://find?a=1&a=2");
        assert_missing(&mut client, "other://docs/index");
        texts.reverse();
    }
}

#[test]
fn a_variable_is_decoded_once_and_cannot_leave_its_folder() {
    let mut client = client(files());
    for (spelt, path) in [
        ("a%20b", "a b"),
        ("%252e%252e/x", "%2e%2e/x"),
        ("50%", "50%"),
        ("%%32%65", "%2e"),
        ("..a/b..", "..a/b.."),
    ] {
        assert_eq!(read(&mut client, &format!("kb://{spelt}")).as_deref(), Ok(path));
    }
    for spelt in [
        "..",
        "../x",
        "a/../x",
        "a/./x",
        "a/.",
        "%2e%2E/x",
        "a%2F..%2Fx",
        "a\\..\\x",
        "a%5C..",
        "/etc",
        "%2Fetc",
        "%5Cx",
        "a%00b",
        "%ff",
        &"a".repeat(8200),
    ] {
        assert_missing(&mut client, &format!("kb://{spelt}"));
    }

    let any = Resource::new("kb://{+path}", "files").any_value();
    let mut client = super::client(Resources::new().resource(any, echo_path).unwrap());
    assert_eq!(read(&mut client, "kb:///a/../b").as_deref(), Ok("/a/../b"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn an_escaped_path_comes_back_as_it_was(path in "x[ -\\-/-~é😀]{0,24}") {
        let uri = format!("kb://{}", escape_path(&path));
        prop_assert_eq!(read(&mut client(files()), &uri), Ok(path));
    }
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Celsius,
    Kelvin,
}

#[test]
fn variables_fill_a_type_and_an_enum_completes_itself() {
    #[derive(Debug, Deserialize, Serialize, JsonSchema)]
    struct Reading {
        station: String,
        #[schemars(range(max = 31))]
        day: u8,
        unit: Option<Unit>,
    }
    let template = "w://{station}/{day}{?unit}";
    let show = async |_: Call, it: Reading| Ok(format!("{} {} {:?}", it.station, it.day, it.unit));
    let mut client = client(Resources::new().resource(Resource::new(template, "w"), show).unwrap());

    assert_eq!(read(&mut client, "w://007/07").as_deref(), Ok("007 7 None"));
    assert_eq!(read(&mut client, "w://null/1?unit=kelvin").as_deref(), Ok("null 1 Some(Kelvin)"));
    for (uri, field) in
        [("w://a/monday", "day"), ("w://a/32", "day"), ("w://a/1?unit=feet", "unit")]
    {
        let error = read(&mut client, uri).unwrap_err();
        assert!(error.code() == -32602 && error.message().contains(field), "{error}");
    }
    let offered = complete(&mut client, template, "unit", "K").unwrap();
    assert_eq!(offered, json!({ "values": ["kelvin"], "total": 1, "hasMore": false }));
}

#[test]
fn a_definition_that_cannot_work_is_refused_with_the_reason() {
    for (text, reason) in [
        ("{path}", "scheme"),
        ("kb://{path", "not closed"),
        ("kb://{path*}", "{+name}"),
        ("kb://{?path}/x", "{+name}"),
        ("kb://{path}{other}", "text between"),
        ("kb://{path}/{path}", "twice"),
        ("kb://{name}", r#"no field "name""#),
        ("kb://fixed", r#"no variable for the field "path""#),
    ] {
        let error = Resources::new().resource(Resource::new(text, "t"), echo_path).unwrap_err();
        assert!(error.to_string().contains(reason), "{text}: {error}");
    }
    let misspelt =
        Resource::new("kb://{path}", "t").complete("pth", async |_: Call, _: Partial| Ok(["a"]));
    assert!(
        Resources::new().resource(misspelt, echo_path).unwrap_err().to_string().contains("pth")
    );
    let same = files().merge(templates(&["kb://{+other}"])).unwrap_err();
    assert_eq!(same, OfferError::Repeated("kb://{+other}".into()));
}

#[test]
fn a_variable_that_no_text_could_fill_is_refused() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Tagged<T> {
        tags: T,
    }
    let template = || Resource::new("kb://notes{?tags}", "t");
    let list = async |_: Call, _: Tagged<Option<Vec<String>>>| Ok("");
    let object = async |_: Call, _: Tagged<File>| Ok("");
    let added = [
        Resources::new().resource(template(), list),
        Resources::new().resource(template(), object),
    ];
    for error in added.map(|it| it.unwrap_err().to_string()) {
        assert!(error.contains(r#""tags" must be a string, a number"#), "{error}");
    }
}

#[test]
fn a_read_gives_text_or_bytes_with_its_media_type_and_its_cache_hint() {
    let hour = CacheHint::public(Duration::from_secs(3600));
    let resources = Resources::new()
        .resource(
            Resource::new("kb:text", "t").media_type("text/plain").cache(hour),
            async |_: Call| Ok("a\n"),
        )
        .unwrap()
        .resource(Resource::new("kb:bytes", "b"), |_: BlockingCall| {
            Ok(Contents::bytes(b"GIF89a").media_type("image/gif").meta(json!({ "a": 1 })))
        })
        .unwrap()
        .resource(Resource::new("kb:none", "n"), async |_: Call| Ok(None::<Vec<u8>>))
        .unwrap();
    let mut client = client(resources);

    let text = client.request("resources/read", json!({ "uri": "kb:text" })).unwrap();
    assert_eq!(
        text["contents"],
        json!([{ "uri": "kb:text", "mimeType": "text/plain", "text": "a\n" }])
    );
    assert_eq!((&text["ttlMs"], &text["cacheScope"]), (&json!(3_600_000), &json!("public")));
    let bytes = client.request("resources/read", json!({ "uri": "kb:bytes" })).unwrap();
    let gif = json!({ "uri": "kb:bytes", "mimeType": "image/gif", "blob": "R0lGODlh", "_meta": { "a": 1 } });
    assert_eq!((&bytes["contents"], &bytes["ttlMs"]), (&json!([gif]), &json!(0)));
    assert_missing(&mut client, "kb:none");
}

#[test]
fn a_question_mark_works_on_io_and_on_a_question_and_hides_the_cause() {
    #[derive(Deserialize, JsonSchema)]
    struct Sure {
        ok: bool,
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("binary"), [0xff]).unwrap();
    let from_disk = |folder: std::path::PathBuf, _: BlockingCall, File { path }: File| {
        Ok(std::fs::read_to_string(folder.join(path))?)
    };
    let resources = Resources::new()
        .resource(
            Resource::new("kb://{+path}", "f"),
            with_state(&folder.path().to_owned(), from_disk),
        )
        .unwrap()
        .resource(Resource::new("kb:vault", "v"), async |call: Call| {
            match call.ask("sure", "Open?")? {
                Answer::Accepted(Sure { ok: true }) => Ok("gold"),
                _ => Err(Failure::tell("It stays shut.")),
            }
        })
        .unwrap();
    let config = config().handshake(Handshake::Sessions).build().unwrap();

    let log = log_of(|| {
        let mut client = TestClient::new(Server::builder(config, resources));
        assert_missing(&mut client, "kb://nowhere");
        let error = read(&mut client, "kb://binary").unwrap_err();
        assert!(error.code() == -32603 && !error.message().contains("UTF-8"), "{error}");
        for revision in [Revision::V2026_07_28, Revision::V2025_06_18] {
            client.speak(revision).answer(json!({ "action": "accept", "content": { "ok": true } }));
            assert_eq!(read(&mut client, "kb:vault").as_deref(), Ok("gold"));
            client.answer(json!({ "action": "decline" }));
            assert_eq!(read(&mut client, "kb:vault"), Err(Error::internal("It stays shut.")));
        }
    });
    assert!(log.contains("a read failed") && log.contains("UTF-8"), "{log}");
}

#[test]
fn a_handle_adds_and_removes_templates_after_a_merge() {
    let resources = templates(&["kb://{+a}"]);
    let handle = resources.handle();
    let mut client = client(Tools::new().merge(resources).unwrap());

    handle.add(templates(&["kb://docs/{a}"])).unwrap();
    assert_eq!(read(&mut client, "kb://docs/x").as_deref(), Ok("kb://docs/{a} x"));
    assert_eq!([handle.remove("kb://docs/{a}"), handle.remove("kb://docs/{a}")], [true, false]);
    assert_eq!(read(&mut client, "kb://docs/x").as_deref(), Ok("kb://{+a} docs/x"));

    let late = handle.add(templates(&["kb://late"]).merge(Prompts::new()).unwrap());
    assert_eq!(late, Err(OfferError::Late("prompt")));
    assert!(listed(&mut client).is_empty());
}

#[test]
fn a_file_of_any_kind_is_text_if_it_can_be() {
    assert_eq!(Contents::text_or_bytes("é\n"), Contents::text("é\n"));
    for bytes in [&b"a\0"[..], b"\xff"] {
        assert_eq!(Contents::text_or_bytes(bytes), Contents::bytes(bytes));
    }
}

#[test]
fn a_subscription_that_could_hear_nothing_for_its_spelling_is_not_accepted() {
    let people =
        Resources::new().resource(Resource::new("kb://people/{path}", "people"), echo_path);
    let config = Config::builder("kb", "1").handshake(Handshake::Sessions).build().unwrap();
    let mut client = TestClient::new(Server::builder(config, people.unwrap()));
    client.speak(Revision::V2025_11_25);
    let listed = "kb://people/ann%40example.com";

    for other in ["kb://people/ann@example.com", "KB://people/ann%40example.com"] {
        assert_eq!(read(&mut client, other).unwrap(), "ann@example.com");
        client.request("resources/subscribe", json!({ "uri": other })).expect_err(other);
    }
    client.listen(&[listed, "kb://people/"]).unwrap();
    let uri = format!("kb://people/{}", escape_segment("ann@example.com"));
    client.server().publish(&Change::resource(&uri));
    assert_eq!(client.next_notification()["params"]["uri"], listed);
}
