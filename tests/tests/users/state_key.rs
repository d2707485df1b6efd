//! Processes that share `MCP_STATE_KEY` are replicas of each other for stateless traffic.

use mcp_sansio_testkit::wire::HttpResponse;
use serde_json::json;

use crate::support::{Program, call, call_with, fixture, text};

fn with_key(key: &str) -> Result<Program, String> {
    Program::start(fixture().arg("--listen=127.0.0.1:0").env("MCP_STATE_KEY", key))
}

/// Starts `confirm` on one process, and takes the answer to another.
fn confirm_across(asker: &Program, other: &Program) -> HttpResponse {
    let arguments = json!({ "action": "deploy" });
    let question = asker.send(&call("confirm", arguments.clone())).json();
    let params = json!({
        "arguments": arguments,
        "requestState": question["result"]["requestState"].as_str().unwrap(),
        "inputResponses": { "confirm": { "action": "accept", "content": { "ok": true } } },
    });
    other.send(&call_with("confirm", params))
}

#[test]
fn processes_with_one_key_open_each_others_state() {
    // Neither letter case nor the line break of a secrets file makes it another key.
    let [one, two] = ["ab".repeat(32), "AB".repeat(32) + "\n"].map(|key| with_key(&key).unwrap());
    assert_eq!(text(&confirm_across(&one, &two)), "confirmed: deploy");
    assert_eq!(text(&confirm_across(&two, &one)), "confirmed: deploy");
}

#[test]
fn processes_with_different_keys_or_none_do_not() {
    let keyed = ["ab", "cd"].map(|byte| with_key(&byte.repeat(32)).unwrap());
    for [one, two] in [keyed, [Program::fixture(&[]), Program::fixture(&[])]] {
        assert_eq!(text(&confirm_across(&one, &one)), "confirmed: deploy");
        assert_eq!(confirm_across(&one, &two).json()["error"]["code"], -32602);
    }
}

#[test]
fn a_bad_key_stops_the_start_and_is_not_repeated() {
    for key in [String::new(), "ab".repeat(31), "ab".repeat(33), "zz".repeat(32)] {
        let error = with_key(&key).err();
        assert_eq!(error.as_deref(), Some("error: MCP_STATE_KEY must be 64 hex digits\n"));
    }
}
