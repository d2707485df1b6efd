//! The fixture's resources, over a socket.

use mcp_sansio_testkit::wire::HttpRequest;

use super::*;
use crate::support::{Program, bearer, call};

fn read(server: &Program, token: &str, uri: &str) -> Value {
    let request = HttpRequest::modern(1, "resources/read", json!({ "uri": uri }));
    server.send(&bearer(request.header("Mcp-Name", uri), token)).json()["result"]["contents"][0]
        .clone()
}

#[test]
fn only_the_admin_lists_and_reads_the_private_files() {
    let server = Program::fixture(&["--token", "admin=a", "--token", "guest=g"]);
    for (token, files, text) in [("a", 1000, json!("private/7")), ("g", 500, Value::Null)] {
        let (mut uris, mut params) = (Vec::new(), Some(json!({})));
        while let Some(asked) = params {
            let page =
                server.send(&bearer(HttpRequest::modern(1, "resources/list", asked), token)).json();
            uris.extend(column(&page["result"]["resources"], "uri"));
            params = page["result"].get("nextCursor").map(|it| json!({ "cursor": it }));
        }
        assert_eq!(uris.iter().filter(|it| it.starts_with("test://files/")).count(), files);
        assert_eq!(read(&server, token, "test://files/%70rivate%2F7")["text"], text);
    }
}

#[test]
fn a_read_finds_its_template_among_a_thousand() {
    let server = Program::fixture(&[]);
    server.send(&call("add_tables", json!({ "count": 1000 })));
    assert!(read(&server, "", "db://acme/table0999")["text"].as_str().unwrap().contains("acme"));
    assert_eq!(read(&server, "", "db://acme/table1000"), Value::Null);
}

#[test]
fn a_program_with_only_tools_links_nothing_of_resources_or_prompts() {
    let texts = ["must begin with a scheme", "ref/prompt", "there is no prompt"];
    for (program, has_them) in
        [(env!("CARGO_BIN_EXE_fixture-server"), true), (env!("CARGO_BIN_EXE_demo-server"), false)]
    {
        let bytes = std::fs::read(program).unwrap();
        let linked = String::from_utf8_lossy(&bytes);
        assert_eq!(texts.map(|it| linked.contains(it)), [has_them; 3], "{program}");
    }
}
