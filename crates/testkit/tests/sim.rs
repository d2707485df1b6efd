//! The simulator as its users meet it.

use std::cell::RefCell;
use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};

use mcp_sansio_driver::api::{
    BlockingCall, Call, Config, Handler, Handshake, InputRequired, Server, blocking, json,
    text_result,
};
use mcp_sansio_testkit::sim::{Op, Script, Sim, State, Workload};
use proptest::strategy::Just;

const START: &str = r#"{"start":{"client":0,"server":0,"revision":"2025-11-25"}}"#;
const CALL: &str = r#"{"call":{"client":0,"line":0,"server":0,"id":1,"method":"tools/call","params":{"name":"t"}}}"#;

fn sim<H: Handler>(handler: impl Fn() -> H + 'static) -> Sim {
    let config = Config::builder("test", "1").handshake(Handshake::Sessions).build().unwrap();
    Sim::new(move || Server::builder(config.clone(), handler()))
}

fn run(sim: &mut Sim, lines: &[&str]) {
    sim.run(&lines.concat().parse().unwrap());
}

#[test]
fn a_failure_shrinks_to_a_short_script_that_replays() {
    let test = |script: &Script| {
        let mut sim = sim(|| |_: Call| pending());
        sim.run(script);
        let resumes = sim.exchanges().iter().filter(|it| matches!(it.op(), Op::Resume { .. }));
        assert!(resumes.filter_map(|it| it.response()).all(|it| it.status() != 200));
    };
    let last = RefCell::new(String::new());
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        Workload::new(Just(("work".to_string(), json!({})))).check(100, |script| {
            last.replace(script.to_string());
            test(script);
        });
    }));
    assert!(outcome.is_err());

    let script: Script = last.take().parse().unwrap();
    assert!(script.ops().len() <= 4, "{script}");
    assert!(catch_unwind(|| test(&script)).is_err());
}

#[test]
fn a_blocking_function_is_served() {
    let mut sim = sim(|| {
        blocking(|call: BlockingCall| {
            call.progress(1.0, None, None)?;
            Ok(text_result("done"))
        })
    });
    run(&mut sim, &[CALL]);

    assert_eq!(sim.messages(0)[0]["params"]["progress"], 1.0);
    assert_eq!(sim.messages(0)[1]["result"]["content"][0]["text"], "done");
}

#[test]
fn a_client_of_either_era_answers_a_question() {
    for start in ["", START] {
        let mut sim = sim(|| {
            |call: Call| async move {
                let ask = InputRequired::new().elicit("name", "Who?", json!({ "type": "object" }));
                Ok(call.input_response("name").unwrap_or(ask.into()))
            }
        });
        let answer = r#"{"answer":{"line":0,"server":0,"result":{"action":"cancel"}}}"#;
        run(&mut sim, &[start, CALL, answer]);

        assert_eq!(sim.messages(0).last().unwrap()["result"]["action"], "cancel");
        sim.finish();
    }
}

#[test]
fn a_crash_breaks_calls_off_and_a_restart_serves_again() {
    let mut sim = sim(|| |_: Call| pending());
    run(&mut sim, &[CALL, r#"{"crash":{"server":0}}"#, CALL, r#"{"restart":{"server":0}}"#, CALL]);

    let states: Vec<_> = sim.exchanges().iter().map(|it| it.state()).collect();
    assert_eq!(states, [State::Broken, State::Broken, State::Open]);
    assert_eq!(sim.server(0).unwrap().stats().calls, 1);
}

#[test]
fn a_relayed_listener_ends_when_its_replica_shuts_down() {
    let config = Config::builder("test", "1").handshake(Handshake::Sessions).build().unwrap();
    let mut sim = Sim::replicated(2, move || Server::builder(config.clone(), |_: Call| pending()));
    let listen = r#"{"listen":{"client":0,"line":0,"server":1,"uris":[]}}"#;
    run(&mut sim, &[START, listen, r#"{"shutdown":{"server":1}} {"wait":{"millis":3000}}"#]);

    assert_eq!(sim.exchanges().last().unwrap().state(), State::Complete);
    assert!(sim.server(1).is_none());
}
