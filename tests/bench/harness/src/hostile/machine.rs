//! Shapes that try to take a server's CPU or its sockets.

use std::io::{BufRead, BufReader};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use mcp_sansio_testkit::wire::HttpRequest;
use serde_json::{Value, json};

use super::greedy::Greedy;
use crate::client::{
    CAPABILITIES, call, call_in, hello, modern, side_by_side, task_meta, tool_changes,
};

/// Half as many again as the server takes.
const CROWD: usize = 3000;

fn numbers() -> Value {
    json!({ "text": "", "numbers": vec![1; 2_000_000] })
}

/// It sends nothing. So it shows how much of a delay can come from sharing cores with a load.
pub fn busy_cores(greedy: &mut Greedy<'_>) -> Result<()> {
    let until = greedy.until;
    side_by_side(thread::available_parallelism()?.get() + 1, || {
        while Instant::now() < until {}
        Ok(())
    })
}

pub fn pipelining(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.pipeline(&call("echo", hello()))
}

pub fn large_bodies(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.repeat(48, &call("echo", numbers()))
}

/// With Valkey they go to the other replica, which relays them.
pub fn large_bodies_in_a_session(greedy: &mut Greedy<'_>) -> Result<()> {
    let request = call_in(&greedy.open_session()?, "echo", numbers());
    greedy.server = greedy.site.other();
    greedy.repeat(8, &request)
}

pub fn checked_arguments(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.repeat(8, &call("json_schema_2020_12_tool", numbers()))
}

/// A client that takes tasks is served by the shared transport.
pub fn sealed_arguments(greedy: &mut Greedy<'_>) -> Result<()> {
    let mut params = json!({ "name": "confirm", "arguments": numbers(), "_meta": task_meta() });
    params["arguments"]["action"] = json!("it");
    params["_meta"][CAPABILITIES]["elicitation"] = json!({});
    let request = modern("tools/call", params);
    ensure!(greedy.connect()?.result(&request)?["requestState"].is_string(), "it has no state");
    greedy.repeat(2, &request)
}

pub fn large_answers(greedy: &mut Greedy<'_>) -> Result<()> {
    let session = greedy.open_session_of("2025-11-25", json!({ "elicitation": {} }))?;
    let mut content = numbers();
    content["ok"] = json!(true);
    let result = json!({ "action": "accept", "content": content }).to_string();
    while Instant::now() < greedy.until {
        let mut asked = greedy.connect()?;
        asked.send(&call_in(&session, "confirm", json!({ "action": "it" })))?;
        let mut lines = BufReader::new(&asked.stream).lines().map_while(Result::ok);
        let line = lines.find(|it| it.contains("elicitation/create")).context("no question")?;
        let id = &serde_json::from_str::<Value>(line.trim_start_matches("data:"))?["id"];
        let answer = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
        greedy.connect()?.fetch(&HttpRequest::post(answer).session(&session))?;
        lines.find(|it| it.contains("confirmed")).context("the answer was not taken")?;
    }
    Ok(())
}

pub fn structured_results(greedy: &mut Greedy<'_>) -> Result<()> {
    let ticket = json!({ "title": "", "priority": "low", "any": vec![1; 500_000] });
    let request = call_in(&greedy.open_session()?, "file_ticket", json!({ "ticket": ticket }));
    ensure!(greedy.connect()?.result(&request)?["structuredContent"].is_object(), "no structure");
    greedy.repeat(2, &request)
}

pub fn silent_connections(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.hold_bytes(CROWD, b"")
}

pub fn idle_connections(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.hold(CROWD, &call("echo", hello()), 0)
}

pub fn unauthorized_connections(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.hold_bytes(CROWD, &call("echo", hello()).to_bytes())
}

/// Those past its share get 503.
pub fn refused_streams(greedy: &mut Greedy<'_>) -> Result<()> {
    open_streams(greedy, CROWD)
}

pub fn all_descriptors(greedy: &mut Greedy<'_>) -> Result<()> {
    open_streams(greedy, 1024)?;
    greedy.site.cut_valkey()
}

fn open_streams(greedy: &mut Greedy<'_>, count: usize) -> Result<()> {
    greedy.hold(
        count,
        &modern("subscriptions/listen", json!({ "notifications": tool_changes() })),
        0,
    )
}
