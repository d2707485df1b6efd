//! Tasks on simulated servers: what always holds, and what each fault leads to.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_sansio_driver::api::serde_json::Value;
use mcp_sansio_driver::api::*;
use mcp_sansio_testkit::sim::{Exchange, Op, Script, Sim, Workload};
use proptest::prelude::*;
use proptest::sample::select;

const KEPT: Duration = Duration::from_secs(20);
const FINAL: [&str; 3] = ["completed", "failed", "cancelled"];

/// The exchange and the round of each run of a handler, and whether it has come to its end.
type Runs = Arc<Mutex<Vec<(String, bool, bool)>>>;

async fn work(runs: Runs, call: Call) -> Result<Json, Error> {
    let exchange = String::from_utf8_lossy(call.head().header(Exchange::HEADER).unwrap());
    let run = (format!("{exchange} {:?}", call.id()), call.input_responses().is_some());
    runs.lock().unwrap().push((run.0.clone(), run.1, false));
    let arguments: Value = call.arguments()?;
    call.progress(1.0, None, Some("begun")).await?;
    if arguments["then"] == "write" {
        call.require_scope("write")?;
    }
    call.sleep(Duration::from_millis(arguments["millis"].as_u64().unwrap())).await;
    runs.lock().unwrap().push((run.0, run.1, true));
    match arguments["then"].as_str() {
        Some("fail") => Err(Error::internal("as asked")),
        Some("ask") if !run.1 => Ok(InputRequired::new().elicit("k", "?", json!({})).into()),
        _ => Ok(text_result("done")),
    }
}

fn sim(replicas: u8, runs: &Runs) -> Sim {
    let runs = runs.clone();
    Sim::replicated(replicas, move || {
        let config = Config::builder("test", "1")
            .tasks(true)
            .authorization(Authorization::new("http://localhost/mcp"))
            .state_key(StateKey::new([1; 32]))
            .limits(|it| {
                (it.task_time, it.task_result_time, it.tasks) = (3 * KEPT, KEPT, 5);
                (it.call_time, it.idle_time, it.question_time) = (KEPT, KEPT, KEPT);
            });
        let tool = |name, policy| Tool::new(name, "").task(policy);
        let runs = runs.clone();
        let handler = AnyHandler::new(move |call| work(runs.clone(), call));
        let tools = Tools::new().tool(tool("now", TaskPolicy::at_once()), handler.clone());
        let later = tool("later", TaskPolicy::after(Duration::from_millis(100)));
        let write = blocking(|call| call.require_scope("write").map(|()| text_result("done")));
        let tools = tools.unwrap().tool(tool("blocking", TaskPolicy::at_once()), write);
        Server::builder(config.build().unwrap(), tools.unwrap().tool(later, handler).unwrap())
            .verify_tokens(|token| std::future::ready(Ok(Principal::new(token.secret()))))
    })
}

fn reply(exchange: &Exchange) -> Value {
    exchange.response().and_then(|it| it.messages().pop()).unwrap_or_default()
}

/// Gives the statuses that were seen.
fn judge(replicas: u8, script: &Script) -> BTreeSet<String> {
    let runs = Runs::default();
    let mut sim = sim(replicas, &runs);
    // Each reply, in the order in which they came, with how many exchanges had begun by then.
    let mut replies: Vec<(usize, usize)> = Vec::new();
    for op in script.ops() {
        sim.apply(op);
        let count = sim.exchanges().len();
        let is_new = |index: &usize| {
            !replies.iter().any(|it| it.0 == *index) && !reply(&sim.exchanges()[*index]).is_null()
        };
        replies.extend((0..count).filter(is_new).map(|index| (index, count)).collect::<Vec<_>>());
    }
    sim.finish();

    let runs = runs.lock().unwrap().clone();
    assert_eq!(runs.iter().collect::<BTreeSet<_>>().len(), runs.len(), "one ran twice: {runs:?}");

    // A store that is emptied forgets that it has failed the task of a holder which lives on.
    let forgets = script.ops().iter().any(|op| matches!(op, Op::Wipe | Op::Flush));
    let mut finals = BTreeMap::<usize, (Value, usize)>::new();
    let mut seen = BTreeSet::new();
    for (index, begun) in replies {
        let exchange = &sim.exchanges()[index];
        let method = exchange.message()["method"].as_str().unwrap_or_default();
        let (Some(first), true) = (exchange.about(), method.starts_with("tasks/")) else {
            continue;
        };
        let result = &reply(exchange)["result"];
        if exchange.token() != sim.exchanges()[first].token() {
            assert_eq!(*result, Value::Null, "someone else has reached a task");
            seen.insert("denied".into());
        }
        let Some(status) = result["status"].as_str() else { continue };
        seen.insert(status.into());
        match finals.get(&first) {
            Some((last, _)) if forgets && last["statusMessage"].to_string().contains("cut off") => {
            }
            Some((last, since)) if index >= *since || FINAL.contains(&status) => {
                assert_eq!(result, last)
            }
            _ if FINAL.contains(&status) => drop(finals.insert(first, (result.clone(), begun))),
            _ => {}
        }
    }

    // The servers hold nothing now, and soon the store does not.
    (0..replicas).for_each(|server| sim.apply(&Op::Restart { server }));
    for server in 0..replicas {
        sim.apply(&Op::Lag { server, millis: 0 });
        sim.apply(&Op::Lose { server, messages: 0 });
    }
    sim.apply(&Op::Wait { millis: KEPT.as_millis() as u64 * 5 / 4 + 5000 });
    for line in 0..4 {
        let before = sim.exchanges().len();
        sim.apply(&Op::Task { line, server: line, by: None, method: "tasks/get".into() });
        sim.apply(&Op::Wait { millis: 1000 });
        for exchange in &sim.exchanges()[before..] {
            assert_eq!(reply(exchange)["error"]["code"], -32602, "{}", reply(exchange));
        }
    }
    seen
}

fn check(replicas: u8, cases: u32) {
    let millis = select(&[0, 50, 400, 4000, 15_000, 100_000][..]);
    let calls = (select(&["now", "later"][..]), millis, select(&["end", "fail", "ask"][..]));
    let calls = calls.prop_map(|(name, millis, then)| {
        let arguments = json!({ "millis": millis, "then": then });
        ("tools/call".to_string(), json!({ "name": name, "arguments": arguments }))
    });
    let revisions = ["2026-07-28", "2026-07-28", "2026-07-28", "2025-11-25"];
    let workload = Workload::new(calls).tokens(&["ada", "bob"]).revisions(&revisions).tasks();
    let workload = if replicas > 1 { workload.faults().faults() } else { workload };
    let seen = RefCell::new(BTreeSet::new());
    workload.check(cases, |script| seen.borrow_mut().extend(judge(replicas, script)));
    let all = ["cancelled", "completed", "denied", "failed", "input_required", "working"];
    assert_eq!(Vec::from_iter(seen.take()), all);
}

#[test]
fn properties_hold_on_one_server() {
    check(1, 100);
}

#[test]
fn properties_hold_under_crashes_and_outages() {
    check(3, 100);
}

/// Three replicas that know each other, and a client with a task at the first.
struct Scene {
    sim: Sim,
    runs: Runs,
}

impl Scene {
    fn new(before: &[Op], millis: u64, then: &str) -> Self {
        let runs = Runs::default();
        let mut scene = Self { sim: sim(3, &runs), runs };
        scene.apply(Op::Token { client: 0, token: Some("ada".into()) }, 4000);
        before.iter().for_each(|op| scene.sim.apply(op));
        scene.send(
            0,
            0,
            "tools/call",
            json!({ "name": "now", "arguments": { "millis": millis, "then": then } }),
        );
        scene
    }

    fn send(&mut self, line: u8, server: u8, method: &str, mut params: Value) {
        let declared =
            json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
        params["_meta"] = json!({ "io.modelcontextprotocol/clientCapabilities": declared });
        self.sim.apply(&Op::Call { client: 0, line, server, id: 1, method: method.into(), params });
    }

    fn apply(&mut self, op: Op, millis: u64) {
        self.sim.apply(&op);
        self.wait(millis);
    }

    fn wait(&mut self, millis: u64) {
        self.sim.apply(&Op::Wait { millis });
    }

    /// The status, or else the HTTP status and the error's code, once there is an answer.
    fn status(&mut self, server: u8) -> String {
        self.sim.apply(&Op::Task { line: 0, server, by: None, method: "tasks/get".into() });
        while self.sim.exchanges().last().unwrap().response().is_none() {
            self.wait(10);
        }
        let exchange = self.sim.exchanges().last().unwrap();
        let error = format!(
            "{} {}",
            exchange.response().unwrap().status(),
            reply(exchange)["error"]["code"]
        );
        reply(exchange)["result"]["status"].as_str().map_or(error, String::from)
    }

    fn listen(&mut self, server: u8) {
        self.listen_on(1, server);
    }

    fn listen_on(&mut self, line: u8, server: u8) {
        let id = &self.sim.messages(0)[0]["result"]["taskId"];
        self.send(
            line,
            server,
            "subscriptions/listen",
            json!({ "notifications": { "taskIds": [id] } }),
        );
    }

    fn heard(&self) -> Vec<String> {
        let messages = self.sim.messages(1);
        messages.iter().filter_map(|it| Some(it["params"]["status"].as_str()?.into())).collect()
    }
}

#[test]
fn any_replica_polls_answers_and_cancels() {
    let mut scene = Scene::new(&[], 100, "ask");
    assert_eq!(scene.status(1), "working");
    scene.wait(100);
    assert_eq!(scene.status(2), "input_required");
    scene.apply(Op::Answer { line: 0, server: 1, by: None, result: json!({}) }, 0);
    assert_eq!(scene.status(2), "working");
    scene.apply(Op::Task { line: 0, server: 2, by: None, method: "tasks/cancel".into() }, 0);
    assert_eq!([0, 1, 2].map(|server| scene.status(server)), ["cancelled"; 3]);
}

#[test]
fn the_reply_that_names_a_task_waits_for_its_record() {
    let mut scene = Scene::new(&[Op::Lag { server: 0, millis: 50 }], 5000, "end");
    scene.wait(99);
    assert_eq!(scene.sim.messages(0), [] as [Value; 0]);
    scene.wait(1);
    assert_eq!(scene.sim.messages(0)[0]["result"]["resultType"], "task");
}

#[test]
fn a_result_survives_its_replica_and_then_expires() {
    let mut scene = Scene::new(&[], 100, "end");
    scene.wait(200);
    scene.apply(Op::Crash { server: 0 }, 0);
    assert_eq!(scene.status(1), "completed");
    assert_eq!(
        reply(scene.sim.exchanges().last().unwrap())["result"]["result"]["content"][0]["text"],
        "done"
    );
    scene.wait(KEPT.as_millis() as u64);
    assert_eq!(scene.status(2), "200 -32602");
}

#[test]
fn a_task_of_a_crashed_replica_has_failed_within_four_seconds() {
    let mut scene = Scene::new(&[], 15_000, "end");
    scene.listen(2);
    let crashed = scene.sim.elapsed();
    scene.apply(Op::Crash { server: 0 }, 0);
    assert_eq!(scene.status(1), "failed");
    assert!(scene.sim.elapsed() - crashed <= Duration::from_secs(4));
    scene.apply(Op::Restart { server: 0 }, 1000);
    assert_eq!(scene.heard(), ["working", "failed"]);
    assert_eq!(scene.status(0), "failed");
    assert_eq!(scene.runs.lock().unwrap().len(), 1);
}

#[test]
fn a_holder_that_was_cut_off_cancels_the_task_that_the_others_have_failed() {
    let mut scene = Scene::new(&[], 15_000, "end");
    scene.apply(Op::Cut { server: Some(0) }, 5000);
    assert_eq!([scene.status(1), scene.status(0)], ["failed", "503 -32600"]);
    scene.apply(Op::Mend, 100);
    assert_eq!(scene.sim.server(0).unwrap().stats().calls, 0);
    assert_eq!(scene.status(0), "failed");
    scene.sim.finish();
    assert_eq!(scene.runs.lock().unwrap().len(), 1, "it ran to its end");
}

#[test]
fn a_result_is_not_shown_until_the_store_has_it() {
    let mut scene = Scene::new(&[], 100, "end");
    scene.apply(Op::Refuse { all: true }, 3000);
    assert_eq!(scene.status(0), "working");
    scene.apply(Op::Mend, 1000);
    assert_eq!(scene.status(1), "completed");
}

#[test]
fn a_task_outlasts_an_outage_and_the_loss_of_its_record() {
    for fault in [Op::Cut { server: None }, Op::Wipe, Op::Flush] {
        let mut scene = Scene::new(&[], 2000, "end");
        scene.apply(fault, 5000);
        scene.apply(Op::Mend, 2000);
        scene.apply(Op::Crash { server: 0 }, 0);
        assert_eq!(scene.status(1), "completed");
    }
}

#[test]
fn a_call_that_the_store_will_not_keep_gets_its_result() {
    for fault in [Op::Refuse { all: false }, Op::Cut { server: None }] {
        let mut scene = Scene::new(&[fault], 3000, "end");
        scene.wait(3000);
        assert_eq!(scene.sim.messages(0).last().unwrap()["result"]["content"][0]["text"], "done");
        assert_eq!(scene.sim.server(0).unwrap().stats().tasks, 0);
    }
}

#[test]
fn a_shutdown_waits_for_a_task_and_then_stores_its_failure() {
    for (millis, status) in [(20_000, "completed"), (40_000, "failed")] {
        let mut scene = Scene::new(&[], millis, "end");
        scene.listen(1);
        scene.apply(Op::Shutdown { server: 0 }, 19_000);
        assert_eq!(scene.status(1), "working");
        scene.wait(8000);
        assert!(scene.sim.server(0).is_none());
        assert_eq!(scene.status(2), status);
        assert_eq!(scene.heard(), ["working", status]);
        let reason = &reply(scene.sim.exchanges().last().unwrap())["result"]["statusMessage"];
        assert_eq!(reason.to_string().contains("shut down"), status == "failed");
    }
}

#[test]
fn a_second_subscriber_at_another_replica_has_nobody_hear_a_state_again() {
    let mut scene = Scene::new(&[], 5000, "end");
    scene.wait(1500);
    scene.listen(1);
    for line in [2, 3] {
        scene.wait(500);
        scene.listen_on(line, 1);
        scene.wait(5000);
    }
    assert_eq!(scene.heard(), ["working", "completed"]);
    assert_eq!([2, 3].map(|line| scene.sim.messages(line).len()), [3, 2]);
}

#[test]
fn a_shutdown_waits_out_an_outage_to_store_a_result() {
    let mut scene = Scene::new(&[], 100, "end");
    scene.apply(Op::Cut { server: None }, 200);
    scene.apply(Op::Shutdown { server: 0 }, 1800);
    scene.apply(Op::Mend, 5000);
    assert!(scene.sim.server(0).is_none());
    assert_eq!(scene.status(1), "completed");
}

#[test]
fn a_poll_waits_out_a_short_outage_at_any_replica() {
    for (server, delay, outage) in [(0, 0, 2500), (1, 0, 2500), (0, 1500, 7000), (1, 1500, 7000)] {
        let mut scene = Scene::new(&[], 15_000, "end");
        scene.apply(Op::Cut { server: None }, delay);
        scene.apply(Op::Task { line: 0, server, by: None, method: "tasks/get".into() }, outage);
        scene.apply(Op::Mend, 2000);
        let reply = reply(scene.sim.exchanges().last().unwrap());
        assert_eq!(reply["result"]["status"], "working", "{server} {delay}: {reply}");
    }
}

#[test]
fn a_call_that_the_store_will_not_keep_asks_as_an_ordinary_call() {
    for fault in [Op::Refuse { all: false }, Op::Cut { server: None }] {
        let mut scene = Scene::new(&[fault], 100, "ask");
        scene.wait(3000);
        let asked = scene.sim.messages(0).pop().unwrap_or_default()["result"].clone();
        assert_eq!(asked["resultType"], "input_required");
        assert_eq!(scene.sim.server(0).unwrap().stats().tasks, 0);

        let params = json!({
            "name": "now", "arguments": { "millis": 100, "then": "ask" },
            "inputResponses": { "k": {} }, "requestState": asked["requestState"],
        });
        scene.send(1, 0, "tools/call", params);
        scene.wait(3000);
        assert_eq!(scene.sim.messages(1).pop().unwrap()["result"]["content"][0]["text"], "done");
    }
}

#[test]
fn a_refusal_in_a_handlers_first_steps_keeps_its_status() {
    for (replicas, name) in [(1, "now"), (1, "blocking"), (3, "now"), (3, "blocking")] {
        let runs = Runs::default();
        let mut scene = Scene { sim: sim(replicas, &runs), runs };
        scene.apply(Op::Token { client: 0, token: Some("ada".into()) }, 4000);
        scene.send(0, 0, "tools/call", json!({ "name": name, "arguments": { "then": "write" } }));
        let response = scene.sim.exchanges().last().unwrap().response().unwrap();
        assert_eq!(response.status(), 403, "{name} on {replicas}");
        assert_eq!(scene.sim.server(0).unwrap().stats().tasks, 0);
    }
}

#[test]
fn a_relayed_poll_whose_result_is_shed_is_refused_and_not_sent_again() {
    let served = Arc::new(Mutex::new(0));
    let counted = served.clone();
    let sim = Sim::replicated(2, move || {
        let config = Config::builder("test", "1")
            .tasks(true)
            .limits(|it| (it.memory_bytes, it.body_bytes) = (16 << 20, 1 << 20));
        let large = async |_: Call| Ok(text_result(&"x".repeat(1 << 20)));
        let tools = Tools::new().tool(Tool::new("large", "").task(TaskPolicy::at_once()), large);
        let counted = counted.clone();
        Server::builder(config.build().unwrap(), tools.unwrap()).on_outcome(move |outcome| {
            let is_served = outcome.method() == Some("tasks/get") && outcome.status() != Some(503);
            *counted.lock().unwrap() += usize::from(is_served);
        })
    });
    let mut scene = Scene { sim, runs: Runs::default() };
    scene.wait(4000);
    scene.send(0, 0, "tools/call", json!({ "name": "large" }));
    (0..2).for_each(|server| scene.apply(Op::Lag { server, millis: 10 }, 100));
    for _ in 0..30 {
        scene.sim.apply(&Op::Task { line: 0, server: 1, by: None, method: "tasks/get".into() });
    }
    scene.wait(15_000);

    assert_eq!(*served.lock().unwrap(), 30);
    let statuses = scene.sim.exchanges()[1..].iter().map(|it| it.response().unwrap().status());
    assert_eq!(BTreeSet::from_iter(statuses), BTreeSet::from([200, 503]));
}
