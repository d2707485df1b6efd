//! Shapes that try to fill a server's memory.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use mcp_sansio_testkit::wire::HttpRequest;
use serde_json::{Value, json};

use super::greedy::{Greedy, large, slow};
use crate::client::{
    CAPABILITIES, call, call_in, finish_tasks, modern, task_meta, task_params, task_poll,
};

pub fn long_cancellations(greedy: &mut Greedy<'_>) -> Result<()> {
    let session = greedy.start_batches(10)?;
    let params = json!({ "requestId": large() + "\n" });
    let cancel = HttpRequest::handshake(Value::Null, "notifications/cancelled", params);
    greedy.hold(10, &cancel.session(&session), 0)
}

pub fn long_tokens(greedy: &mut Greedy<'_>) -> Result<()> {
    let meta = json!({ "progressToken": [large()] });
    let params = json!({ "name": "count", "arguments": { "to": 1000 }, "_meta": meta });
    greedy.hold(10, &modern("tools/call", params), 0)
}

pub fn large_filters(greedy: &mut Greedy<'_>) -> Result<()> {
    let uris: Vec<String> = (0..9000).map(|number: u32| number.to_string()).collect();
    let params = json!({ "notifications": { "resourceSubscriptions": uris } });
    greedy.hold(200, &modern("subscriptions/listen", params), 0)
}

pub fn long_ids(greedy: &mut Greedy<'_>) -> Result<()> {
    let params = json!({ "notifications": { "toolsListChanged": true } });
    greedy.hold(50, &HttpRequest::modern(large(), "subscriptions/listen", params), 0)
}

pub fn abandoned_calls(greedy: &mut Greedy<'_>) -> Result<()> {
    let mut arguments = slow();
    arguments["message"] = large().into();
    let request = call_in(&greedy.open_session()?, "count", arguments);
    for _ in 0..100 {
        greedy.hold(1, &request, 0)?;
        // It stays until its stream has opened, or it is refused.
        drop(greedy.held.pop().map(|mut client| client.skip_past("HTTP/1.1")));
    }
    Ok(())
}

pub fn unread_results(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.hold(150, &call("echo", json!({ "text": large() })), 0)
}

pub fn unread_progress(greedy: &mut Greedy<'_>) -> Result<()> {
    let arguments = json!({ "to": u32::MAX, "delay_ms": 1, "message": "x".repeat(16_000) });
    greedy.hold(700, &call("count", arguments), 0)
}

pub fn replay_flood(greedy: &mut Greedy<'_>) -> Result<()> {
    for _ in 0..120 {
        let request = call_in(&greedy.open_session()?, "count", json!({ "to": 8000 }));
        let mut client = greedy.connect()?;
        client.send(&request.header("Connection", "close"))?;
        std::io::copy(&mut client.stream, &mut std::io::sink())?;
    }
    Ok(())
}

pub fn batches(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.start_batches(164).map(drop)
}

pub fn stalled_uploads(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.hold(80, &call("echo", json!({ "text": large() })), 1)
}

pub fn abandoned_listeners(greedy: &mut Greedy<'_>) -> Result<()> {
    for _ in 0..1000 {
        let listen = HttpRequest::listen(&greedy.open_session()?);
        greedy.hold(1, &listen, 0)?;
    }
    Ok(())
}

pub fn subscriptions_and_changes(greedy: &mut Greedy<'_>) -> Result<()> {
    let (session, mut client) = (greedy.open_session()?, greedy.connect()?);
    for number in 0..9000 {
        let params = json!({ "uri": number.to_string() });
        client
            .fetch(&HttpRequest::handshake(1, "resources/subscribe", params).session(&session))?;
        client.fetch(&call("announce", json!({})))?;
    }
    Ok(())
}

pub fn early_stalls(greedy: &mut Greedy<'_>) -> Result<()> {
    let request = call("echo", json!({ "text": large() }));
    greedy.hold(500, &request, request.body().len() / 64 * 63 - 4096)
}

pub fn misplaced_text(greedy: &mut Greedy<'_>) -> Result<()> {
    greedy.repeat(8, &call("count", json!({ "to": "\x7f".repeat(4_000_000) })))
}

pub fn large_capabilities(greedy: &mut Greedy<'_>) -> Result<()> {
    let mut params = task_params(0.01, 0);
    params["_meta"][CAPABILITIES]["experimental"] = json!({ "a": vec![1; 2_000_000] });
    greedy.repeat(2, &modern("tools/call", params))
}

pub fn unread_polls(greedy: &mut Greedy<'_>) -> Result<()> {
    let task = greedy.connect()?.finish_task(4_000_000)?;
    greedy.hold(300, &task_poll(&task), 0)
}

/// With Valkey they are relayed.
pub fn unread_polls_elsewhere(greedy: &mut Greedy<'_>) -> Result<()> {
    let task = greedy.connect()?.finish_task(4_000_000)?;
    greedy.server = greedy.site.other();
    greedy.hold(300, &task_poll(&task), 0)
}

pub fn large_task_results(greedy: &mut Greedy<'_>) -> Result<()> {
    let mut client = greedy.connect()?;
    // Those that find no room are refused.
    (0..50).for_each(|_| drop(client.start_task(0.2, 4_000_000)));
    sleep(Duration::from_secs(1));
    greedy.site.cut_valkey()
}

pub fn quick_tasks(greedy: &mut Greedy<'_>) -> Result<()> {
    finish_tasks(12_000, || greedy.connect())
}

pub fn unknown_tasks(greedy: &mut Greedy<'_>) -> Result<()> {
    for stream in 0..20 {
        let ids: Vec<String> = (0..1000).map(|it| format!("1-{stream:016x}-{it:032x}")).collect();
        let params = json!({ "notifications": { "taskIds": ids }, "_meta": task_meta() });
        greedy.hold(1, &modern("subscriptions/listen", params), 0)?;
    }
    Ok(())
}
