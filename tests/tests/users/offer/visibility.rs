//! One rule, and scopes, for lists, reads, completions, subscriptions and changes.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use mcp_sansio_testkit::sim::{Op, Sim};
use mcp_sansio_testkit::wire::{HttpRequest, ResponseReader};

use super::*;
use crate::support::{bearer, connect_to};

const TEMPLATE: &str = "kb://{+path}";
const PATHS: [&str; 2] = ["faq.md", "hr é/pay.md"];
const PAY: &str = "kb://hr%20%C3%A9/pay.md";

/// Spellings that a function, or the file system behind it, would take for the private file.
const SPELLINGS: [&str; 7] = [
    PAY,
    "kb://hr é/pay.md",
    "kb://%68r%20%c3%a9/pay.md",
    "kb://hr é%2Fpay.md",
    "kb://hr é\\pay.md",
    "KB://hr é/pay.md",
    "kb://x/../hr é/pay.md",
];

fn hr_only(caller: Option<&Principal>, uri: &str) -> bool {
    !uri.starts_with("kb://hr é/") || caller.is_some_and(|it| it.name() == "hr")
}

fn files() -> Resources {
    let list = async |_: Call, _: Option<File>| {
        Ok(PATHS.map(|it| Listed::new(File { path: it.into() }, it)))
    };
    let template =
        Resource::new(TEMPLATE, "files").cache(CacheHint::public(Duration::from_secs(1)));
    let template = template.list(list).complete("path", async |_: Call, _: Partial| Ok(PATHS));
    Resources::new().resource(template, echo_path).unwrap()
}

fn scoped() -> Resources {
    files().resource(Resource::new("kb://hr é/{+path}", "hr").scopes("hr"), echo_path).unwrap()
}

/// Each way to give the rule.
fn ruled() -> [AnyHandler; 4] {
    let merged = || Tools::new().merge(files().visible(hr_only)).unwrap();
    [
        AnyHandler::new(files().visible(hr_only)),
        merged().around(async |call, next| next.call(call).await),
        AnyHandler::new(Tools::new().otherwise(merged())),
        Tools::new().merge(files()).unwrap().visible_resources(hr_only),
    ]
}

fn with_tokens(config: ConfigBuilder, handler: impl Handler) -> ServerBuilder {
    let server = Server::builder(config.build().unwrap(), handler);
    server.verify_tokens(async |token| Ok(user(token.secret())))
}

fn server(handler: impl Handler) -> Server {
    with_tokens(config(), handler).build().unwrap()
}

fn one(resource: Resource) -> Resources {
    let read = async |_: Call, _: BTreeMap<String, String>| Ok("");
    Resources::new().resource(resource, read).unwrap()
}

struct Listener(TcpStream, ResponseReader);

impl Listener {
    fn new(server: &Server, token: &str, uris: &[&str]) -> Self {
        let filter = json!({ "resourceSubscriptions": uris, "resourcesListChanged": true });
        let request =
            HttpRequest::modern(1, "subscriptions/listen", json!({ "notifications": filter }));
        let mut stream = connect_to(server.clone());
        stream.write_all(&bearer(request, token).to_bytes()).unwrap();
        let mut listener = Self(stream, ResponseReader::default());
        listener.until("acknowledged");
        listener
    }

    fn honoured(&mut self) -> Value {
        self.until("acknowledged")[0]["params"]["notifications"]["resourceSubscriptions"].clone()
    }

    /// The URIs that came before a change of the list.
    fn heard(&mut self) -> Vec<String> {
        let messages = self.until("list_changed");
        messages.iter().filter_map(|it| it["params"]["uri"].as_str()).map(String::from).collect()
    }

    fn until(&mut self, method: &str) -> Vec<Value> {
        loop {
            let messages = self.1.responses().first().map(|it| it.messages()).unwrap_or_default();
            if messages.iter().any(|it| it["method"].as_str().unwrap().ends_with(method)) {
                return messages;
            }
            let mut buffer = [0; 4096];
            let count = self.0.read(&mut buffer).unwrap();
            assert_ne!(count, 0);
            self.1.push(&buffer[..count]);
        }
    }
}

fn publish(server: &Server, uris: &[&str]) {
    uris.iter().for_each(|uri| server.publish(&Change::resource(uri).within("kb://")));
    server.publish(&Change::resources());
}

#[test]
fn the_rule_covers_lists_reads_and_completions_in_every_spelling() {
    for handler in ruled() {
        let mut client = client(handler);
        client.act_as(user("guest"));
        assert_eq!(listed(&mut client), ["kb://faq.md"]);
        SPELLINGS.iter().for_each(|uri| assert_missing(&mut client, uri));
        let offered = complete(&mut client, TEMPLATE, "path", "").unwrap();
        assert_eq!(offered, json!({ "values": ["faq.md"], "total": 1, "hasMore": false }));

        client.act_as(user("hr"));
        assert_eq!(listed(&mut client), ["kb://faq.md", PAY]);
        assert_eq!(complete(&mut client, TEMPLATE, "path", "").unwrap()["values"], json!(PATHS));
        assert_eq!(complete(&mut client, TEMPLATE, "path", "../").unwrap()["values"], json!([]));
        let result = client.request("resources/read", json!({ "uri": PAY })).unwrap();
        assert_eq!(
            (&result["contents"][0]["text"], &result["cacheScope"]),
            (&json!(PATHS[1]), &json!("private"))
        );
    }
}

#[test]
fn the_rule_and_scopes_cover_subscriptions_and_folders_in_every_spelling() {
    let open = scoped().visible(|_, _| true);
    for handler in ruled().into_iter().chain([AnyHandler::new(open)]) {
        let server = server(handler);
        let asked = [&SPELLINGS[..], &["kb://"]].concat();
        let [mut guest, mut hr] =
            ["guest", "hr"].map(|token| Listener::new(&server, token, &asked));
        publish(&server, &[&SPELLINGS[..], &["kb://faq.md"]].concat());

        assert_eq!(guest.honoured(), json!(["kb://"]));
        assert_eq!(guest.heard(), ["kb://faq.md"]);
        assert_eq!(hr.heard(), [&SPELLINGS[..6], &["kb://faq.md"]].concat());
    }
}

#[test]
fn scopes_hide_from_lists_and_challenge_a_read_before_any_middleware() {
    let mut client = client(scoped());
    client.act_as(user("guest"));
    assert_eq!(listed(&mut client), ["kb://faq.md"]);
    let templates = &pages(&mut client, "resources/templates/list")[0]["resourceTemplates"];
    assert_eq!(column(templates, "uriTemplate"), [TEMPLATE]);
    assert_eq!(complete(&mut client, TEMPLATE, "path", "").unwrap()["values"], json!(["faq.md"]));
    for uri in &SPELLINGS[..6] {
        assert!(read(&mut client, uri).expect_err(uri).message().contains("scope 'hr'"));
    }
    assert_eq!(read(client.act_as(user("hr")), PAY).as_deref(), Ok("pay.md"));

    let mut client = super::client(scoped().around(async |_, _| Err(Error::internal("reached"))));
    assert!(read(client.act_as(user("guest")), PAY).unwrap_err().message().contains("scope"));
    let mut client = super::client(scoped().visible(hr_only));
    assert_missing(client.act_as(user("guest")), PAY);
}

#[test]
fn with_tokens_a_resource_that_no_rule_or_scope_allows_is_heard_by_nobody() {
    for (resources, honoured, heard) in
        [(files(), Value::Null, vec![]), (scoped(), json!([PAY]), vec![PAY])]
    {
        let server = server(resources);
        let mut hr = Listener::new(&server, "hr", &["kb://", "kb://faq.md", PAY]);
        publish(&server, &["kb://faq.md", PAY]);
        assert_eq!(hr.honoured(), honoured);
        assert_eq!(hr.heard(), heard);
    }
    for resources in [files(), scoped()] {
        let log = log_of(|| {
            let config = config().handshake(Handshake::Sessions).build().unwrap();
            let mut client = TestClient::new(Server::builder(config, resources));
            client.speak(Revision::V2025_11_25).act_as(user("hr"));
            for _ in 0..2 {
                let _ = client.request("resources/subscribe", json!({ "uri": "kb://faq.md" }));
            }
        });
        assert_eq!(log.matches("visible_resources").count(), 1, "{log}");
    }
}

#[test]
fn without_tokens_all_is_heard_but_what_a_later_rule_hides() {
    let resources = files();
    let handle = resources.handle();
    let server = Server::new(Config::builder("kb", "1").build().unwrap(), resources).unwrap();
    let hidden =
        Resources::new().resource(Resource::new(PAY, "pay"), async |_: Call| Ok("")).unwrap();
    handle.add(hidden.visible(|_, _| false)).unwrap();

    let mut anyone = Listener::new(&server, "", &["kb://"]);
    [PAY, "kb://faq.md"]
        .iter()
        .for_each(|uri| server.publish(&Change::resource(uri).within("kb://")));
    assert!(handle.remove(PAY));
    assert_eq!(anyone.heard(), ["kb://faq.md"]);
}

#[test]
fn what_has_been_removed_is_heard_only_by_those_who_saw_it() {
    const ODD: &str = "kb://hr%20%C3%A9/a%2Fb?v=1";
    let mut leaks = Vec::new();
    for rest in [TEMPLATE, "kb://faq.md", "doc:other"] {
        for (name, uri) in [(PAY, PAY), (ODD, ODD), ("kb://hr é/{+path}", PAY)] {
            let secret = || Resource::new(name, "secret");
            for guarded in [one(secret().scopes("hr")), one(secret()).visible(hr_only)] {
                let resources = one(Resource::new(rest, "rest")).merge(guarded).unwrap();
                let handle = resources.handle();
                let server = server(resources.visible_resources(|_, _| true));
                assert!(handle.remove(name));

                let [mut guest, mut hr] =
                    ["guest", "hr"].map(|token| Listener::new(&server, token, &["kb://", uri]));
                publish(&server, &[uri, "kb://faq.md"]);
                assert_eq!(hr.heard(), [uri, "kb://faq.md"]);
                if guest.heard() != ["kb://faq.md"] || guest.honoured() != json!(["kb://"]) {
                    leaks.push((rest, name));
                }
            }
        }
    }
    assert_eq!(leaks, []);
}

#[test]
fn a_wider_template_does_not_open_what_has_been_removed_but_a_new_entry_does() {
    let resources = scoped();
    let handle = resources.handle();
    let mut client = client(resources);
    assert!(handle.remove("kb://hr é/{+path}"));

    assert_eq!(read(client.act_as(user("hr")), PAY).as_deref(), Ok(PATHS[1]));
    assert_eq!(listed(client.act_as(user("guest"))), ["kb://faq.md"]);
    for uri in &SPELLINGS[..6] {
        assert!(read(&mut client, uri).expect_err(uri).message().contains("scope 'hr'"));
    }
    for (name, uri) in [("kb://hr é/open", "kb://hr é/open"), ("kb://hr é/{+path}", PAY)] {
        handle.add(one(Resource::new(name, "open"))).unwrap();
        assert!(read(&mut client, uri).is_ok());
        assert!(handle.remove(name));
    }
    assert_eq!(read(&mut client, PAY).as_deref(), Ok(PATHS[1]));
}

#[test]
fn a_change_of_the_list_is_the_same_whatever_has_changed() {
    let told = [one(Resource::new("kb://new", "")), one(Resource::new(PAY, "").scopes("hr"))];
    let told = told.map(|added| {
        let resources = files().visible(hr_only);
        let handle = resources.handle();
        let server = server(resources);
        let mut guest = Listener::new(&server, "guest", &["kb://"]);
        handle.add(added).unwrap();
        guest.until("list_changed")
    });
    assert_eq!(told[0], told[1]);
    assert!(!json!(told[1][1..]).to_string().contains("kb:"));
}

#[test]
fn each_replica_applies_the_rule_and_the_scopes() {
    let guards: [fn() -> Resources; 2] =
        [|| files().visible(hr_only), || scoped().visible(|_, _| true)];
    for (guarded, revision) in
        guards.iter().flat_map(|it| [(*it, "2026-07-28"), (*it, "2025-11-25")])
    {
        let config = || config().handshake(Handshake::Sessions).state_key(StateKey::new([7; 32]));
        let mut sim = Sim::replicated(3, move || with_tokens(config(), guarded().page_size(1)));
        let mut apply = |op: Op| {
            sim.apply(&op);
            sim.apply(&Op::Wait { millis: 4000 });
            [0, 1, 2].map(|line| sim.messages(line))
        };
        apply(Op::Wait { millis: 0 });
        // A session lives on replica 0 and is heard through 1, and replica 2 publishes.
        for (client, name) in [(0, "guest"), (1, "hr")] {
            let (revision, token) = (revision.into(), Some(name.into()));
            apply(Op::Start { client, server: 0, revision, token });
            let uris = vec!["kb://".into(), PAY.into()];
            apply(Op::Listen { client, line: client, server: 1, uris });
        }
        for uri in [PAY, SPELLINGS[3], "kb://faq.md"] {
            apply(Op::PublishWithin { server: 2, uri: uri.into(), folder: "kb://".into() });
        }
        let heard = apply(Op::Wait { millis: 0 }).map(|all| {
            Vec::from_iter(all.iter().filter_map(|it| it["params"].get("uri").cloned()))
        });
        assert_eq!(heard[0], ["kb://faq.md"]);
        assert_eq!(heard[1], [PAY, SPELLINGS[3], "kb://faq.md"]);

        let mut ask = |client, server, method: &str, params| {
            let [.., mut told] =
                apply(Op::Call { client, line: 2, server, id: 9, method: method.into(), params });
            told.pop().unwrap()["result"].take()
        };
        let cursor = ask(1, 1, "resources/list", json!({}))["nextCursor"].take();
        for (client, seen) in [(0, &[][..]), (1, &[PAY])] {
            let rest = ask(client, 2, "resources/list", json!({ "cursor": cursor }));
            assert_eq!(column(&rest["resources"], "uri"), seen);
            let read = ask(client, 2, "resources/read", json!({ "uri": PAY }));
            assert_eq!(read["contents"].as_array().map_or(0, Vec::len), seen.len());
        }
    }
}

#[test]
fn the_rule_sees_a_variable_as_its_type_reads_it() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Host {
        address: std::net::Ipv6Addr,
        port: u16,
    }
    let hosts = Resources::new()
        .resource(Resource::new("net://{address}/{port}", "h"), async |_: Call, it: Host| {
            Ok(format!("{} {}", it.address, it.port))
        });
    let mut client = client(hosts.unwrap().visible(|_, uri| uri != "net://::a/22"));

    assert_eq!(read(&mut client, "net://0::A/023").as_deref(), Ok("::a 23"));
    for uri in
        ["net://::a/22", "net://0:0::A/22", "net://::a/022", "net://::a/+22", "net://::a/22.0"]
    {
        assert_missing(&mut client, uri);
    }
}

#[test]
fn a_value_cannot_pass_for_a_tenant_and_a_completion_needs_to_know_it() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Owned {
        tenant: String,
        name: String,
    }
    let text = "kb://{tenant}/{name}";
    let template = Resource::new(text, "t")
        .complete("tenant", async |_: Call, _: Partial| Ok(["ann", "bob"]))
        .complete("name", async |_: Call, _: Partial| Ok(["plan"]));
    let resources =
        Resources::new().resource(template, async |_: Call, it: Owned| Ok(it.tenant + &it.name));
    let mut client = client(resources.unwrap().visible(|_, uri| uri.starts_with("kb://ann/")));

    assert_eq!(read(&mut client, "kb://ann/a%2Fb").as_deref(), Ok("anna/b"));
    assert_missing(&mut client, "kb://ann%2Fa/b");
    assert_eq!(complete(&mut client, text, "tenant", "").unwrap()["values"], json!(["ann"]));
    for (others, values) in [
        (json!({ "tenant": "ann" }), json!(["plan"])),
        (json!({ "tenant": "bob" }), json!([])),
        (json!({}), json!([])),
    ] {
        assert_eq!(complete_with(&mut client, text, "name", "", others).unwrap()["values"], values);
    }
}

#[test]
fn a_tool_can_ask_the_rule_and_a_folder_gives_only_what_is_seen() {
    let search = async |call: Call| {
        Ok(Vec::from_iter(SPELLINGS.map(|uri| call.sees(uri).to_string())).join(" "))
    };
    let folder =
        async |_: Call| Ok(Vec::from(["kb://faq.md", PAY].map(|uri| Contents::text("").uri(uri))));
    let resources =
        files().resource(Resource::new("kb:all", "all"), folder).unwrap().visible(hr_only);
    let tools = Tools::new().typed(Tool::new("search", ""), search).unwrap();
    let mut client = client(tools.merge(resources).unwrap());

    for (name, seen, count) in [("guest", 0, 1), ("hr", 6, 2)] {
        let result = client.act_as(user(name)).call("search", json!({})).unwrap();
        assert_eq!(result["content"][0]["text"].as_str().unwrap().matches("true").count(), seen);
        let all = client.request("resources/read", json!({ "uri": "kb:all" })).unwrap();
        assert_eq!(column(&all["contents"], "uri").len(), count);
    }
}

#[test]
fn a_query_cannot_talk_a_rule_round() {
    type Rule = fn(Option<&Principal>, &str) -> bool;
    let rules: [(Rule, &str); 4] = [
        (|_, uri| uri.ends_with(".txt"), "kb://pay.md?lang=.txt"),
        (|_, uri| uri.contains("public"), "kb://pay.md?lang=public"),
        (|_, uri| uri != "kb://pay.md", "kb://pay.md?lang=en"),
        (|_, uri| !uri.contains("lang=draft"), "kb://pay.md?lang=draft"),
    ];
    for (rule, uri) in rules {
        let mut client = client(one(Resource::new("kb://{+path}{?lang}", "files")).visible(rule));
        assert_missing(&mut client, uri);
        client.listen(&[uri]).expect_err(uri);
        read(&mut client, "kb://public/a.txt?lang=.txt").unwrap();
    }
}

#[test]
fn the_rule_of_one_registry_does_not_hold_for_another() {
    let other =
        Resources::new().resource(Resource::new("doc:a", "a"), async |_: Call| Ok("a")).unwrap();
    let mut client =
        client(Tools::new().merge(files().visible(|_, _| false)).unwrap().merge(other).unwrap());
    assert_eq!(listed(&mut client), ["doc:a"]);
}

#[test]
fn a_rule_covers_every_kind_that_was_merged_before_it() {
    let resources = Resources::new().resource(Resource::new("kb://{+path}", "files"), echo_path);
    let prompts = Prompts::new().prompt(Prompt::new("plan", ""), async |_: Call| Ok(""));
    let all = Tools::new().merge(resources.unwrap()).unwrap().merge(prompts.unwrap()).unwrap();
    let mut client = client(all.visible(|caller, _| caller.is_some()));
    assert_missing(&mut client, "kb://a");
    assert_eq!((client.templates().unwrap().len(), client.prompts().unwrap().len()), (0, 0));
    client.listen(&["kb://a"]).unwrap_err();
    client.server().publish(&Change::resource("kb://a"));
    assert_eq!(client.notifications(), [] as [Value; 0]);

    assert_eq!(read(client.act_as(user("ann")), "kb://a").unwrap(), "a");
    assert_eq!(client.prompts().unwrap().len(), 1);
}
