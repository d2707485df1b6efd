//! A rule for resources inside a handler of the application's own.

use mcp_sansio_testkit::TestClient;
use mcp_sansio_tokio::*;

const SECRET: &str = "kb:secret";

/// It passes calls on, and the rule only if it is told to.
struct Wrapper<H> {
    inner: H,
    passes_rule: bool,
}

impl<H: Handler> Handler for Wrapper<H> {
    async fn call(&self, call: Call) -> Result<Json, Error> {
        self.inner.call(call).await
    }

    fn visibility(&self) -> Option<Visibility> {
        self.inner.visibility().filter(|_| self.passes_rule)
    }
}

fn client(handler: impl Handler) -> TestClient {
    TestClient::new(Server::builder(Config::builder("kb", "1").build().unwrap(), handler))
}

fn resources() -> Resources {
    Resources::new().resource(Resource::new(SECRET, "Plan"), async |_: Call| Ok("layoffs")).unwrap()
}

#[test]
fn a_rule_that_a_wrapper_drops_never_lets_a_read_through() {
    let wrapper = |passes_rule| Wrapper {
        inner: resources().visible_resources(|_, uri| uri != SECRET),
        passes_rule,
    };
    let hidden = client(wrapper(true)).read(SECRET).unwrap_err();
    assert!(hidden.message().contains("there is no resource"), "{hidden}");

    let alone = client(wrapper(false)).read(SECRET).unwrap_err();
    let under_another = client(wrapper(false).visible_resources(|_, _| true)).read(SECRET);
    for error in [alone, under_another.unwrap_err()] {
        assert!(error.message().contains("Handler::visibility"), "{error}");
    }
}

#[test]
fn a_rule_that_a_wrapper_drops_never_tells_a_tool_that_all_is_visible() {
    let peek = |passes_rule| {
        let sees = async |call: Call| Ok(call.sees(SECRET).to_string());
        let tools = Tools::new().typed(Tool::new("peek", ""), sees).unwrap();
        let inner = tools.merge(resources().visible(|_, uri| uri != SECRET)).unwrap();
        client(Wrapper { inner, passes_rule }).call("peek", json!({}))
    };
    assert_eq!(peek(true).unwrap()["content"][0]["text"], "false");
    assert!(peek(false).unwrap_err().message().contains("Handler::visibility"));
}

#[test]
fn a_registry_with_no_rule_needs_nothing_passed_on() {
    let read = client(Wrapper { inner: resources(), passes_rule: false }).read(SECRET);
    assert_eq!(read.unwrap()["contents"][0]["text"], "layoffs");
}

#[test]
fn a_rule_of_a_registry_that_a_wrapper_drops_is_missed_beside_an_outer_rule_too() {
    let inner = resources().visible(|_, uri| uri != SECRET);
    let outer = Wrapper { inner, passes_rule: false }.visible_resources(|_, _| true);
    let error = client(outer).resources().unwrap_err();
    assert!(error.message().contains("Handler::visibility"), "{error}");
}

#[test]
fn a_list_that_changes_inside_a_wrapper_is_announced_once() {
    let tools = Tools::new();
    let handle = tools.handle();
    let mut client = client(Wrapper { inner: tools, passes_rule: false });
    client.listen(&[]).unwrap();
    for _ in 0..2 {
        assert_eq!(client.tools().unwrap().len(), 0);
    }
    client.notifications();

    let ping = Tools::new().typed(Tool::new("ping", ""), async |_: Call| Ok("pong"));
    handle.add(ping.unwrap()).unwrap();
    let heard = Vec::from_iter(client.notifications().iter().map(|it| it["method"].clone()));
    assert_eq!(heard, ["notifications/tools/list_changed"]);
}
