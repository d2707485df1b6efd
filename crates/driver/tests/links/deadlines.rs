//! A host that always finds an action still meets every deadline.

use mcp_sansio_driver::api::*;
use mcp_sansio_testkit::wire::HttpRequest;

use crate::rig::*;

async fn flood(call: Call) -> Result<Json, Error> {
    for done in 0.. {
        call.progress(done.into(), None, None).await?;
    }
    unreachable!()
}

/// The last message of a flood whose client reads steadily, and more slowly than it is sent.
fn end_of_flood(rig: &Rig, meanwhile: impl FnOnce()) -> String {
    let call = HttpRequest::modern(
        1,
        "tools/call",
        json!({ "name": "t", "_meta": { "progressToken": 1 } }),
    );
    let mut client = rig.send(call.header("Authorization", "Bearer ada"));
    for _ in 0..3 {
        rig.run_tasks();
        client.step();
    }
    client.link.spawn_handlers();
    meanwhile();
    for _ in 0..1000 {
        rig.run_tasks();
        assert!(client.step(), "the stream never runs dry");
        if client.has_ended {
            return client.last()["error"]["message"].to_string();
        }
    }
    panic!("the stream goes on");
}

fn small() -> ConfigBuilder {
    config().limits(|limits| limits.stream_bytes = 2000)
}

#[test]
fn a_steady_stream_ends_with_its_token() {
    let rig = Rig::with_tokens(small(), flood);
    assert!(end_of_flood(&rig, || rig.advance(secs(10))).contains("token expired"));
}

#[test]
fn a_steady_stream_ends_at_call_time() {
    let rig = Rig::new(small(), flood);
    assert!(end_of_flood(&rig, || rig.advance(secs(3600))).contains("call_time"));
}

#[test]
fn a_steady_stream_ends_at_shutdown_time() {
    let rig = Rig::new(small(), flood);
    let shut_down = || {
        rig.server.shutdown();
        rig.advance(secs(25));
    };
    assert!(end_of_flood(&rig, shut_down).contains("shut down"));
}
