//! Requests that the shared transport serves, and what the handler hears of sessions.

use std::sync::{Arc, Mutex, OnceLock};

use mcp_sansio_driver::api::*;
use mcp_sansio_testkit::wire::HttpRequest;

use crate::rig::*;

#[test]
fn a_body_may_come_before_its_token_is_verified() {
    let handler = |_: Call| async { Ok(text_result("hi")) };
    let rig = Rig::with_tokens(config().handshake(Handshake::Sessions), handler);
    let call =
        HttpRequest::handshake(Some(1), "tools/call", json!({})).session(&rig.open_session());

    let reply = rig.send(call.header("Authorization", "Bearer ada")).read().last();

    assert_eq!(reply["result"]["content"][0]["text"], "hi");
}

/// Its session ends while `session_opened` is under way, as it can on another thread.
#[derive(Default)]
struct Hasty {
    server: OnceLock<WeakServer>,
    heard: Arc<Mutex<Vec<&'static str>>>,
}

impl Handler for Hasty {
    async fn call(&self, _: Call) -> Result<Json, Error> {
        unreachable!()
    }

    fn attached(&self, server: WeakServer) {
        self.server.set(server).unwrap();
    }

    fn session_opened(&self, session: SessionId) {
        self.server.get().unwrap().upgrade().unwrap().close_session(session).unwrap();
        self.heard.lock().unwrap().push("opened");
    }

    fn session_ended(&self, _: SessionId, _: SessionEnd) {
        self.heard.lock().unwrap().push("ended");
    }
}

#[test]
fn the_end_of_a_session_is_told_after_its_beginning() {
    let handler = Hasty::default();
    let heard = handler.heard.clone();

    Rig::new(config().handshake(Handshake::Sessions), handler).open_session();

    assert_eq!(*heard.lock().unwrap(), ["opened", "ended"]);
}
