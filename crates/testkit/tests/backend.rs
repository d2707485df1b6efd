//! Replicas on a backend that is full, emptied, failing over or short of buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use mcp_sansio_driver::api::{Call, Config, Handshake, Server, json};
use mcp_sansio_testkit::sim::{Op, Sim, State};
use serde_json::Value;

/// Long enough for a replica to be sure of its peers, or to miss one.
const SETTLE: u64 = 4000;

struct Cluster {
    sim: Sim,
    runs: Arc<AtomicUsize>,
}

impl Cluster {
    /// Client 0 has a session, which server 0 holds.
    fn new(replicas: u8) -> Self {
        let runs = Arc::<AtomicUsize>::default();
        let counted = runs.clone();
        let config = Config::builder("test", "1")
            .capabilities(
                json!({ "tools": { "listChanged": true }, "resources": { "subscribe": true } }),
            )
            .handshake(Handshake::Sessions)
            .limits(|limits| limits.session_idle_time = Duration::from_secs(60))
            .build()
            .unwrap();
        let sim = Sim::replicated(replicas, move || {
            let counted = counted.clone();
            Server::builder(config.clone(), move |call: Call| {
                counted.fetch_add(1, Ordering::Relaxed);
                async move {
                    let params: Value = call.params().parse()?;
                    if let Some(millis) = params["millis"].as_u64() {
                        call.progress(1.0, None, None).await?;
                        call.sleep(Duration::from_millis(millis)).await;
                    }
                    if params["thread"] == true {
                        return Ok(json!({ "thread": this_thread() }).into());
                    }
                    let made = "y".repeat(params["make"].as_u64().unwrap_or(0) as usize);
                    Ok(json!({ "text": params["text"], "made": made }).into())
                }
            })
        });
        let mut cluster = Self { sim, runs };
        cluster.wait(SETTLE);
        assert_eq!(cluster.start(0, 0), 200);
        cluster
    }

    fn apply(&mut self, op: Op) {
        self.sim.apply(&op);
    }

    fn wait(&mut self, millis: u64) {
        self.apply(Op::Wait { millis });
    }

    /// Gives the status of the first request that `op` makes, once that has one.
    fn status(&mut self, op: Op) -> u16 {
        let index = self.sim.exchanges().len();
        self.apply(op);
        for _ in 0..600 {
            if let Some(response) = self.sim.exchanges()[index].response() {
                return response.status();
            }
            self.wait(10);
        }
        panic!("there is no response");
    }

    fn start(&mut self, client: u8, server: u8) -> u16 {
        self.status(Op::Start { client, server, revision: "2025-11-25".into(), token: None })
    }

    fn call(&mut self, line: u8, server: u8, params: Value) {
        let (id, method) = (line.into(), "work".into());
        self.apply(Op::Call { client: 0, line, server, id, method, params });
    }

    fn ping(&mut self, server: u8) -> u16 {
        let (method, params) = ("ping".into(), json!({}));
        self.status(Op::Call { client: 0, line: 99, server, id: 99, method, params })
    }

    fn delete(&mut self, server: u8) -> u16 {
        self.status(Op::Delete { client: 0, server })
    }

    fn result(&self, line: u8) -> Value {
        self.sim.messages(line).pop().unwrap_or_default()["result"].take()
    }

    fn sessions(&self, server: u8) -> usize {
        self.sim.server(server).unwrap().stats().sessions
    }

    fn lag(&mut self, millis: u64) {
        (0..2).for_each(|server| self.apply(Op::Lag { server, millis }));
    }

    /// Server 1 takes the session over while server 0, which is cut off, still has it.
    fn hold_twice(&mut self) {
        self.apply(Op::Cut { server: Some(0) });
        self.wait(SETTLE);
        assert_eq!(self.ping(1), 200);
        assert_eq!([self.sessions(0), self.sessions(1)], [1, 1]);
    }

    /// The call on line 0 ends while its client is away, and then its replica stops.
    fn finish_unseen(&mut self, params: Value) {
        self.call(0, 0, params);
        self.apply(Op::Disconnect { line: 0 });
        self.wait(200);
        self.stop(0);
    }

    fn stop(&mut self, server: u8) {
        self.apply(Op::Shutdown { server });
        self.wait(3000);
        assert!(self.sim.server(server).is_none());
    }
}

#[test]
fn a_full_store_refuses_only_new_sessions() {
    let mut cluster = Cluster::new(3);
    cluster.apply(Op::Refuse { all: false });

    assert_eq!(cluster.start(1, 1), 503);
    assert_eq!(cluster.sessions(1), 0);
    assert_eq!(cluster.ping(1), 200);
    cluster.apply(Op::Crash { server: 0 });
    assert_eq!(cluster.ping(1), 200);
    assert_eq!(cluster.delete(2), 200);
    assert_eq!(cluster.ping(2), 404);

    cluster.apply(Op::Mend);
    assert_eq!(cluster.start(1, 1), 200);
    cluster.sim.finish();
}

#[test]
fn a_refused_takeover_gets_503_at_once_and_succeeds_later() {
    let mut cluster = Cluster::new(2);
    cluster.apply(Op::Crash { server: 0 });
    cluster.wait(SETTLE);
    cluster.apply(Op::Refuse { all: true });

    let before = cluster.sim.elapsed();
    assert_eq!((cluster.ping(1), cluster.sim.elapsed()), (503, before));
    cluster.apply(Op::Mend);
    assert_eq!(cluster.ping(1), 200);
}

#[test]
fn a_refused_deletion_is_tried_again() {
    let mut cluster = Cluster::new(2);
    cluster.apply(Op::Refuse { all: true });
    assert_eq!(cluster.delete(0), 200);
    assert_eq!(cluster.ping(0), 404);
    cluster.wait(2000);

    cluster.apply(Op::Mend);
    cluster.wait(1000);
    cluster.apply(Op::Crash { server: 0 });
    assert_eq!(cluster.ping(1), 404);
}

#[test]
fn a_flush_at_any_moment_loses_no_live_session() {
    for millis in [0, 250, 999] {
        let mut cluster = Cluster::new(2);
        cluster.wait(millis);
        cluster.apply(Op::Flush);
        assert_eq!(cluster.ping(1), 200);

        cluster.wait(1000);
        cluster.apply(Op::Crash { server: 0 });
        assert_eq!(cluster.ping(1), 200);
    }
}

#[test]
fn flushes_in_a_row_do_not_hold_back_the_404_for_a_session_that_is_lost() {
    let mut cluster = Cluster::new(2);
    cluster.stop(0);
    cluster.apply(Op::Flush);
    let index = cluster.sim.exchanges().len();
    cluster.call(0, 1, json!({}));

    for _ in 0..2 {
        cluster.wait(2000);
        cluster.apply(Op::Flush);
    }

    assert_eq!(cluster.sim.exchanges()[index].response().map(|it| it.status()), Some(404));
}

#[test]
fn a_flush_does_not_hold_back_the_error_of_a_call_whose_replica_has_crashed() {
    let mut cluster = Cluster::new(2);
    cluster.call(0, 1, json!({ "millis": 60_000 }));
    cluster.wait(200);
    cluster.apply(Op::Crash { server: 0 });
    cluster.wait(1000);
    cluster.apply(Op::Flush);
    cluster.wait(2500);

    assert_eq!(cluster.sim.messages(0).pop().unwrap_or_default()["error"]["code"], -32603);
}

#[test]
fn time_without_a_link_does_not_count_as_a_holders_silence() {
    let mut cluster = Cluster::new(2);
    cluster.apply(Op::Cut { server: Some(0) });
    cluster.apply(Op::Flush);
    let index = cluster.sim.exchanges().len();
    cluster.call(0, 1, json!({}));
    cluster.wait(2500);
    cluster.apply(Op::Cut { server: Some(1) });
    cluster.wait(700);
    cluster.apply(Op::Lag { server: 0, millis: 300 });
    cluster.apply(Op::Mend);
    cluster.wait(3000);

    assert_eq!(cluster.sim.exchanges()[index].response().map(|it| it.status()), Some(200));
}

#[test]
fn a_session_whose_record_cannot_be_written_again_is_still_found() {
    let mut cluster = Cluster::new(2);
    cluster.apply(Op::Refuse { all: false });
    cluster.apply(Op::Flush);
    cluster.wait(20_000);
    assert_eq!(cluster.ping(1), 200);

    cluster.apply(Op::Mend);
    cluster.wait(2000);
    cluster.apply(Op::Crash { server: 0 });
    assert_eq!(cluster.ping(1), 200);
}

#[test]
fn a_replica_that_started_on_a_full_store_notices_a_flush() {
    let mut cluster = Cluster::new(2);
    cluster.apply(Op::Refuse { all: false });
    cluster.apply(Op::Crash { server: 1 });
    cluster.apply(Op::Restart { server: 1 });
    cluster.wait(SETTLE + 100);

    cluster.apply(Op::Flush);
    cluster.apply(Op::Mend);
    assert_eq!(cluster.ping(1), 200);
}

#[test]
fn a_replica_that_a_failover_has_left_behind_comes_back_and_listeners_are_told() {
    let mut cluster = Cluster::new(2);
    cluster.apply(Op::Listen { client: 1, line: 0, server: 0, uris: Vec::new() });
    cluster.apply(Op::Strand { server: 1 });
    cluster.apply(Op::Publish { server: 1, uri: None, principal: None });
    assert_eq!(cluster.sim.messages(0).len(), 1);

    cluster.wait(1500);
    assert_eq!(cluster.sim.messages(0)[1]["method"], "notifications/tools/list_changed");
    assert_eq!(cluster.ping(1), 200);
}

#[test]
fn large_relayed_calls_keep_within_the_buffer_and_hold_up_no_small_one() {
    for (sent, made) in [(600_000, 0), (0, 600_000)] {
        let mut cluster = Cluster::new(2);
        cluster.apply(Op::Buffer { bytes: 1_300_000 });
        cluster.lag(10);
        let text = |line: u8| format!("{line}{}", "x".repeat(sent));
        for line in 0..12 {
            cluster.call(line, 1, json!({ "text": text(line), "make": made }));
        }
        cluster.wait(100);

        cluster.call(12, 1, json!({ "text": "small" }));
        cluster.wait(200);
        assert_eq!(cluster.result(12)["text"], "small");
        assert!((0..12).any(|line| cluster.sim.messages(line).is_empty()));

        cluster.wait(600);
        for line in 0..12 {
            assert!(
                cluster.result(line) == json!({ "text": text(line), "made": "y".repeat(made) })
            );
        }
        cluster.sim.finish();
    }
}

#[test]
fn responses_that_cannot_be_relayed_yet_count_against_their_homes_memory() {
    let mut cluster = Cluster::new(2);
    cluster.lag(10);
    (0..12).for_each(|line| cluster.call(line, 1, json!({ "make": 1_000_000 })));
    cluster.wait(105);

    let held = cluster.sim.server(0).unwrap().stats().memory.output;
    // All that has not left counts, also the copies that wait for room in the window.
    assert!((10_000_000..12_000_000).contains(&held), "{held}");
}

#[test]
fn a_lost_part_fails_its_call_and_the_window_recovers() {
    for server in [0, 1] {
        let mut cluster = Cluster::new(2);
        cluster.lag(10);
        let large = json!({ "text": "x".repeat(1_500_000) });
        cluster.call(0, 1, large.clone());
        cluster.wait(if server == 0 { 70 } else { 130 });
        cluster.apply(Op::Lose { server, messages: 9 });
        cluster.wait(SETTLE + 3000);
        assert_eq!(cluster.sim.exchanges().last().unwrap().response().unwrap().status(), 503);

        cluster.call(0, 1, large.clone());
        cluster.wait(500);
        assert!(cluster.result(0)["text"] == large["text"]);
        cluster.sim.finish();
    }
}

#[test]
fn a_request_whose_client_leaves_before_it_is_relayed_never_runs() {
    let mut cluster = Cluster::new(2);
    cluster.lag(10);
    (0..4).for_each(|line| cluster.call(line, 1, json!({ "text": "x".repeat(900_000) })));
    cluster.wait(70);
    (1..3).for_each(|line| cluster.apply(Op::Disconnect { line }));
    cluster.wait(500);

    assert_eq!(cluster.runs.load(Ordering::Relaxed), 2);
    assert!(cluster.result(3)["text"].is_string());
}

#[test]
fn a_shutdown_waits_until_a_large_response_has_been_relayed() {
    let mut cluster = Cluster::new(2);
    cluster.lag(50);
    cluster.call(0, 1, json!({ "make": 3_500_000 }));
    cluster.wait(410);
    cluster.stop(0);

    assert_eq!(cluster.result(0)["made"].as_str().map(str::len), Some(3_500_000));
}

#[test]
fn a_session_stays_deleted_whichever_of_its_two_holders_is_told() {
    for server in [0, 1] {
        let mut cluster = Cluster::new(2);
        cluster.hold_twice();
        assert_eq!(cluster.delete(server), 200);

        cluster.apply(Op::Mend);
        assert_eq!([cluster.sessions(0), cluster.sessions(1)], [0, 0]);
        assert_eq!([cluster.ping(0), cluster.ping(1)], [404, 404]);
    }
}

#[test]
fn a_session_that_expires_at_one_of_two_holders_goes_on_at_the_other() {
    let mut cluster = Cluster::new(2);
    cluster.hold_twice();
    cluster.apply(Op::Listen { client: 0, line: 0, server: 1, uris: Vec::new() });
    cluster.wait(61_000);
    assert_eq!(cluster.sessions(0), 0);

    cluster.apply(Op::Mend);
    assert_eq!(cluster.ping(0), 200);
}

#[test]
fn a_result_that_nobody_has_fetched_survives_graceful_shutdowns() {
    let mut cluster = Cluster::new(3);
    cluster.finish_unseen(json!({ "millis": 100, "text": "a\nb", "make": 100_000 }));
    assert_eq!(cluster.ping(1), 200);
    cluster.stop(1);

    assert_eq!(cluster.status(Op::Resume { line: 0, server: 2 }), 200);
    assert_eq!(cluster.sim.messages(0).len(), 2);
    assert_eq!(cluster.result(0)["text"], "a\nb");
    assert_eq!(cluster.sim.exchanges().last().unwrap().state(), State::Complete);
    cluster.sim.finish();
}

#[test]
fn a_handover_carries_a_small_result_that_a_dead_connection_took() {
    for (make, status) in [(10_000, 200), (20_000, 400)] {
        let mut cluster = Cluster::new(2);
        cluster.call(0, 0, json!({ "millis": 100, "make": make }));
        cluster.apply(Op::Stall { line: 0, after: 0 });
        cluster.wait(200);
        cluster.apply(Op::Disconnect { line: 0 });
        cluster.apply(Op::Flow { line: 0 });
        cluster.stop(0);

        assert_eq!(cluster.status(Op::Resume { line: 0, server: 1 }), status);
    }
}

#[test]
fn a_handover_carries_nothing_of_a_call_that_is_still_running() {
    let mut cluster = Cluster::new(2);
    cluster.apply(Op::Stall { line: 0, after: 230 });
    cluster.call(0, 0, json!({ "millis": 2500 }));
    assert!(cluster.sim.messages(0).is_empty());
    cluster.apply(Op::Disconnect { line: 0 });
    cluster.apply(Op::Flow { line: 0 });
    cluster.stop(0);

    assert_eq!(cluster.status(Op::Resume { line: 0, server: 1 }), 400);
}

#[test]
fn a_full_store_still_takes_a_session_that_is_handed_over() {
    let mut cluster = Cluster::new(2);
    cluster.apply(Op::Refuse { all: false });
    cluster.call(0, 0, json!({ "millis": 100, "make": 1000 }));
    cluster.apply(Op::Disconnect { line: 0 });
    cluster.call(1, 0, json!({ "millis": 20_000 }));
    cluster.wait(200);
    cluster.apply(Op::Shutdown { server: 0 });
    cluster.wait(2500);

    assert_eq!(cluster.ping(1), 200);
    assert_eq!(cluster.sessions(1), 1);
}

#[test]
fn a_request_that_is_repeated_after_its_sender_has_left_runs_once() {
    let mut cluster = Cluster::new(2);
    cluster.apply(Op::Repeat { server: 0, messages: 2 });
    cluster.call(0, 1, json!({}));
    cluster.stop(1);

    assert_eq!(cluster.runs.load(Ordering::Relaxed), 1);
}

#[test]
fn stats_show_the_peers_and_the_link() {
    let mut cluster = Cluster::new(3);
    let shown = |cluster: &Cluster| {
        let stats = cluster.sim.server(0).unwrap().stats();
        (stats.peers, stats.is_connected)
    };
    assert_eq!(shown(&cluster), (2, true));
    cluster.apply(Op::Crash { server: 2 });
    cluster.wait(SETTLE);
    assert_eq!(shown(&cluster), (1, true));
    cluster.apply(Op::Cut { server: Some(0) });
    assert_eq!(shown(&cluster), (0, false));
}

#[test]
fn a_large_relayed_call_is_handled_off_the_workers() {
    let mut cluster = Cluster::new(2);
    cluster.call(0, 1, json!({ "thread": true }));
    cluster.call(1, 1, json!({ "thread": true, "text": "x".repeat(200_000) }));
    cluster.wait(100);

    let threads = [0, 1].map(|line| cluster.result(line)["thread"].as_str().unwrap().to_owned());
    assert_eq!(threads.map(|thread| thread == this_thread()), [true, false]);
}

fn this_thread() -> String {
    format!("{:?}", std::thread::current().id())
}
