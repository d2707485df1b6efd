//! Lists that the application gives a page at a time, and cache hints.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::*;

#[derive(Deserialize, Serialize, JsonSchema)]
struct Row {
    id: u32,
}

/// So many rows, given seven at a time. `made` counts those that were given.
fn rows(count: u32, made: &Arc<AtomicU32>) -> Resources {
    let list = move |made: Arc<AtomicU32>, _: Call, after: Option<Row>| async move {
        made.fetch_add(7, Ordering::Relaxed);
        let ids = after.map_or(0, |row| row.id + 1)..count;
        Ok(ids.take(7).map(|id| Listed::new(Row { id }, "row")))
    };
    let template =
        Resource::new("db://{id}", "rows").media_type("text/csv").list(with_state(made, list));
    let fixed =
        |uri| Resources::new().resource(Resource::new(uri, "f"), async |_: Call| Ok("")).unwrap();
    let rows = fixed("db:first").resource(template, async |_: Call, _: Row| Ok("")).unwrap();
    rows.merge(fixed("db:last")).unwrap()
}

#[test]
fn pages_of_any_size_give_each_resource_once() {
    let uris = (0..20).map(|id| format!("db://{id}"));
    let all: Vec<String> =
        ["db:first".into()].into_iter().chain(uris).chain(["db:last".into()]).collect();
    for size in [1, 2, 7, 21, 22, 23] {
        let mut client = client(rows(20, &Arc::default()).page_size(size));
        let pages = pages(&mut client, "resources/list");
        let pages = Vec::from_iter(pages.iter().map(|it| column(&it["resources"], "uri")));
        assert_eq!(pages, Vec::from_iter(all.chunks(size)));
    }
}

#[test]
fn a_list_whose_fields_are_not_the_variables_fails_and_the_log_says_why() {
    for (given, reason) in [(json!({ "row": 1 }), "no variable"), (json!({}), "no value")] {
        let list = move |_: Call, _: Option<Value>| ready(Ok([Listed::new(given.clone(), "row")]));
        let template = Resource::new("db://{id}", "rows").list(list);
        let rows = Resources::new().resource(template, async |_: Call, _: Row| Ok("")).unwrap();
        let log = log_of(|| assert_eq!(client(rows).resources().unwrap_err().code(), -32603));
        assert!(log.contains("db://{id}") && log.contains(reason), "{log}");
    }
}

#[test]
fn a_page_of_a_million_makes_little_more_than_it_shows() {
    let made = Arc::default();
    let page = client(rows(1_000_000, &made)).request("resources/list", json!({})).unwrap();
    assert_eq!(
        page["resources"][1],
        json!({ "uri": "db://0", "name": "row", "mimeType": "text/csv" })
    );
    assert_eq!(page["resources"].as_array().unwrap().len(), 1000);
    assert!(made.load(Ordering::Relaxed) <= 1007);

    // A cursor holds all that is needed, so another replica can go on from it.
    let mut other = client(rows(1_000_000, &made));
    let next = other.request("resources/list", json!({ "cursor": page["nextCursor"] })).unwrap();
    assert_eq!(next["resources"][0]["uri"], "db://999");
}

#[test]
fn no_cursor_names_a_hidden_resource_and_none_that_does_is_taken() {
    let is_shown =
        |_: Option<&Principal>, uri: &str| !uri.starts_with("db://") || uri.ends_with('0');
    let mut client = client(rows(35, &Arc::default()).page_size(2).visible(is_shown));
    let pages = pages(&mut client, "resources/list");
    assert_eq!(
        listed(&mut client),
        ["db:first", "db://0", "db://10", "db://20", "db://30", "db:last"]
    );

    let (template, after) = pages[1]["nextCursor"].as_str().unwrap().split_once('~').unwrap();
    assert_eq!(URL_SAFE_NO_PAD.decode(after).unwrap(), br#"{"id":20}"#);
    let forged = [r#"{"id":21}"#, r#"{"id":"x0"}"#, "{}", "["];
    let forged = forged.map(|after| json!(format!("{template}~{}", URL_SAFE_NO_PAD.encode(after))));
    for cursor in forged.into_iter().chain([json!("1.eA"), json!(7)]) {
        let error = client.request("resources/list", json!({ "cursor": cursor })).unwrap_err();
        assert!(error.message().contains("start again"), "{cursor}: {error}");
    }
}

#[test]
fn a_function_may_give_all_that_it_has_each_time() {
    let all = async |_: Call, _: Option<File>| {
        Ok(["to do/é?.md", "../out", "b", "c"]
            .map(|path| Listed::new(File { path: path.into() }, path)))
    };
    let files = Resources::new().resource(Resource::new("kb://{+path}", "f").list(all), echo_path);
    let mut client = client(files.unwrap().page_size(2));

    assert_eq!(listed(&mut client), ["kb://to%20do/%C3%A9%3F.md", "kb://b", "kb://c"]);
    assert_eq!(read(&mut client, "kb://to%20do/%C3%A9%3F.md").as_deref(), Ok("to do/é?.md"));
}

#[test]
fn lists_and_discovery_take_a_cache_hint_which_a_rule_makes_private() {
    let hint = |seconds| CacheHint::public(Duration::from_secs(seconds));
    let resources = rows(1, &Arc::default()).cache(hint(2));
    let prompts = Prompts::new().cache(hint(3)).visible(|_, _| true);
    let prompts = prompts.prompt(Prompt::new("p", ""), async |_: Call| Ok("")).unwrap();
    let all = Tools::new().cache(hint(1)).merge(resources).unwrap().merge(prompts).unwrap();
    let mut client =
        TestClient::new(Server::builder(config().cache_discovery(hint(4)).build().unwrap(), all));

    for (method, time, scope) in [
        ("tools/list", 1000, "public"),
        ("resources/list", 2000, "public"),
        ("resources/templates/list", 2000, "public"),
        ("prompts/list", 3000, "private"),
        ("server/discover", 4000, "public"),
    ] {
        let result = client.request(method, json!({})).unwrap();
        assert_eq!(
            (&result["ttlMs"], &result["cacheScope"]),
            (&json!(time), &json!(scope)),
            "{method}"
        );
    }
    let old = client.speak(Revision::V2025_11_25).request("tools/list", json!({})).unwrap();
    assert_eq!(old, json!({ "tools": [] }));
}

/// The tools with these one-letter names, of which `h` is hidden.
fn tools(names: &str, page_size: usize) -> TestClient {
    let tool = |name: char| Tool::new(&name.to_string(), "");
    let tools =
        names.chars().try_fold(Tools::new(), |all, it| all.typed(tool(it), async |_: Call| Ok(())));
    client(tools.unwrap().page_size(page_size).visible(|_, name| name != "h"))
}

fn page(client: &mut TestClient, cursor: Value) -> Result<(String, Value), i64> {
    let page = client.request("tools/list", json!({ "cursor": cursor })).map_err(|it| it.code())?;
    Ok((column(&page["tools"], "name").concat(), page["nextCursor"].clone()))
}

#[test]
fn a_cursor_works_on_another_replica_and_after_a_change() {
    let [mut one, mut two] = [tools("abhcde", 2), tools("bcde", 2)];

    let (first, cursor) = page(&mut one, json!("")).unwrap();
    assert_eq!((&*first, &cursor), ("ab", &json!("1.Yw")));
    let (second, cursor) = page(&mut two, cursor).unwrap();
    assert_eq!((&*second, page(&mut one, cursor)), ("cd", Ok(("e".into(), json!(null)))));
}

#[test]
fn a_cursor_that_was_never_issued_is_refused() {
    assert_eq!(page(&mut tools("abhc", 0), json!("1.Yw")), Err(-32602));

    let mut client = tools("abhc", 1);
    assert_eq!(page(&mut client, json!(null)).unwrap().0, "a");
    for cursor in [json!("bogus"), json!("c"), json!("1.aA"), json!("1.eA"), json!(2), json!({})] {
        assert_eq!(page(&mut client, cursor), Err(-32602));
    }
}
