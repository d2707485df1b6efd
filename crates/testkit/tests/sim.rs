//! The simulator as its users meet it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::future::{pending, ready};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::{Arc, Mutex};

use mcp_sansio_driver::api::{
    BlockingCall, Call, Config, Handler, Handshake, InputRequired, Server, Tool, Tools, blocking,
    json, text_result,
};
use mcp_sansio_testkit::sim::{Exchange, Op, Script, Sim, State, Workload};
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

fn fails(test: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(test)).is_err()
}

#[test]
fn only_the_strict_mode_fails_on_a_handler_that_panics_or_never_returns() {
    let handler = || {
        async |call: Call| match call.target() {
            Some("panic") => panic!("as asked"),
            Some("hang") => pending().await,
            _ => Ok(text_result("fine")),
        }
    };
    for (name, is_strict) in
        ["panic", "hang", "t"].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let mut sim = if is_strict { sim(handler).strict() } else { sim(handler) };
        let has_failed = fails(|| {
            run(&mut sim, &[&CALL.replace(r#""t""#, &format!("{name:?}"))]);
            sim.finish();
        });
        assert_eq!(has_failed, is_strict && name != "t", "{name}");
    }
}

#[test]
fn the_workload_finds_a_tool_that_pays_twice() {
    let calls = Just(("tools/call".to_string(), json!({ "name": "pay" })));
    let pays = |remembers: bool| {
        fails(|| {
            Workload::new(calls.clone()).check(100, |script| {
                let paid = Arc::new(Mutex::new(Vec::new()));
                let ledger = paid.clone();
                let mut sim = sim(move || {
                    let ledger = ledger.clone();
                    move |call: Call| {
                        let Some(order) = call.state() else {
                            let order = call.head().header(Exchange::HEADER).unwrap();
                            let order = json!([order, call.id().unwrap().to_string()]);
                            return ready(Ok(InputRequired::new()
                                .elicit("sure", "Pay?", json!({}))
                                .state(order)
                                .into()));
                        };
                        let mut ledger = ledger.lock().unwrap();
                        if !(remembers && ledger.contains(&order.to_string())) {
                            ledger.push(order.to_string());
                        }
                        ready(Ok(text_result("paid")))
                    }
                });
                sim.run(script);
                let paid = paid.lock().unwrap().clone();
                assert_eq!(BTreeSet::from_iter(&paid).len(), paid.len());
            });
        })
    };
    assert!(pays(false) && !pays(true));
}

#[test]
fn a_tool_with_a_mirrored_argument_can_be_called() {
    let mut sim = sim(|| {
        let schema = json!({ "type": "object", "properties": { "r": { "type": "string", "x-mcp-header": "R" } } });
        let echo = async |call: Call| Ok(text_result(&call.params().to_string()));
        let tools = Tools::new().page_size(1).tool(Tool::new("first", ""), echo).unwrap();
        tools.tool(Tool::new("t", "").with("inputSchema", schema), echo).unwrap()
    });
    for exchanges in [4, 5] {
        run(&mut sim, &[&CALL.replace(r#""t""#, r#""t","arguments":{"r":"Zürich"}"#)]);
        assert!(sim.messages(0)[0]["result"].to_string().contains("Zürich"));
        assert_eq!(sim.exchanges().len(), exchanges);
    }
}

/// It runs itself again, as a test that fails.
#[test]
fn a_failure_prints_one_panic_and_one_script_as_code() {
    if std::env::var_os("FAIL_FOR_REAL").is_some() {
        let calls = Just(("#".to_string(), json!({})));
        return Workload::new(calls)
            .check(100, |script| assert!(!script.to_string().contains('#')));
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["a_failure_prints_one_panic", "--nocapture"])
        .env("FAIL_FOR_REAL", "")
        .output();
    let printed = String::from_utf8(output.unwrap().stderr).unwrap();
    assert_eq!(printed.matches("panicked").count(), 1, "{printed}");
    let code = printed.split_once("let script: Script = r##\"").unwrap().1;
    let script: Script = code.split_once("\"##.parse().unwrap();").unwrap().0.parse().unwrap();
    assert_eq!(script.ops().len(), 1);
}
