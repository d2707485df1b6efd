//! What must hold whatever clients, handlers and the clock do. `model`, `delivery`, `listeners`,
//! `current`, `rules` and `questions` say what that is.

mod current;
mod deletions;
mod delivery;
mod faults;
mod listeners;
mod model;
mod puppet;
mod questions;
mod rules;
mod scenes;
mod world;

use std::cell::RefCell;
use std::collections::BTreeSet;

use mcp_sansio_driver::api::Handshake::{self, Refuse, Sessions, Stateless};
use mcp_sansio_testkit::sim::{Op, Script, Sim};
use serde_json::json;

use self::puppet::Step;
use self::world::{Guard, World};

/// What the scripts of each test must bring about at least once, in every mode, and in those that
/// the other lists name.
const ALWAYS: [&str; 4] =
    ["200", "a subscription hears", "an answer counts", "a question changes between rounds"];
const WITH_TOKENS: [&str; 1] = ["a resource is withheld"];
const WITH_REPLICAS: [&str; 1] = ["another server's change is not heard"];
const WITH_SESSIONS_AND_TOKENS: [&str; 1] = ["a session loses a scope"];
const WITH_SESSIONS_AND_REPLICAS: [&str; 1] = ["another server's session gets 404"];
const WITH_SESSIONS: [&str; 4] =
    ["404", "a call is cancelled", "a call is resumed", "a question is answered"];
const WITH_SESSIONS_ALONE: [&str; 8] = [
    "replay gives way after a cancellation",
    "408",
    "a sender waits",
    "a listener hears all",
    "limits.body_bytes",
    "limits.calls",
    "limits.replay_bytes",
    "limits.session_streams",
];

fn check(handshake: Handshake, replicas: u8, has_tokens: bool, cases: u32) {
    let roomy = World { handshake, replicas, has_tokens, is_tight: false, guard: Guard::Rule };
    let seen = RefCell::new(BTreeSet::new());
    roomy.workload().check(cases, |script| {
        // The first operation picks the guard, which so stays the same while a script shrinks.
        let pick = if let [Op::Start { server, .. }, ..] = script.ops() { *server } else { 0 };
        for is_tight in [false, true] {
            let world = World { is_tight, guard: Guard::pick(pick + u8::from(is_tight)), ..roomy };
            // Only what a failing test prints is shown, and its last line of this kind is the one.
            eprintln!("{world:?}");
            let more = model::judge(world, script);
            seen.borrow_mut().extend(more);
        }
    });
    let has_sessions = handshake == Sessions;
    let lists: [(bool, &[&str]); 7] = [
        (true, &ALWAYS),
        (has_tokens, &WITH_TOKENS),
        (replicas > 1, &WITH_REPLICAS),
        (has_sessions, &WITH_SESSIONS),
        (has_sessions && has_tokens, &WITH_SESSIONS_AND_TOKENS),
        (has_sessions && replicas > 1, &WITH_SESSIONS_AND_REPLICAS),
        (has_sessions && replicas == 1, &WITH_SESSIONS_ALONE),
    ];
    let wanted = lists.iter().filter(|(applies, _)| *applies).flat_map(|(_, list)| *list);
    let missing: Vec<_> = wanted.filter(|it| !seen.borrow().contains(**it)).collect();
    assert!(missing.is_empty(), "no script led to {missing:?}, only to {:?}", seen.borrow());
}

#[test]
fn properties_hold_when_handshakes_are_refused() {
    check(Refuse, 1, false, 60);
}

#[test]
fn properties_hold_when_handshakes_are_refused_with_tokens() {
    check(Refuse, 1, true, 60);
}

#[test]
fn properties_hold_without_sessions() {
    check(Stateless, 1, false, 60);
}

#[test]
fn properties_hold_without_sessions_with_tokens() {
    check(Stateless, 1, true, 60);
}

#[test]
fn properties_hold_in_sessions() {
    check(Sessions, 1, false, 120);
}

#[test]
fn properties_hold_in_sessions_with_tokens() {
    check(Sessions, 1, true, 120);
}

#[test]
fn properties_hold_for_replicas_without_sessions() {
    check(Stateless, 3, true, 30);
}

#[test]
fn properties_hold_for_replicas_in_sessions() {
    check(Sessions, 3, false, 45);
}

#[test]
fn properties_hold_for_replicas_in_sessions_with_tokens() {
    check(Sessions, 3, true, 45);
}

#[test]
fn a_change_is_heard_at_whatever_moment_of_a_shutdown_it_is_published() {
    let world = World {
        handshake: Sessions,
        replicas: 3,
        has_tokens: false,
        is_tight: false,
        guard: Guard::Nothing,
    };
    for millis in (0..200).step_by(20) {
        let script = [
            Op::Start { client: 0, server: 0, revision: "2026-07-28".into(), token: None },
            Op::Start { client: 1, server: 1, revision: "2025-11-25".into(), token: None },
            Op::Listen { client: 0, line: 0, server: 0, uris: Vec::new() },
            Op::Lag { server: 1, millis: 37 },
            Op::Shutdown { server: 1 },
            Op::Wait { millis },
            Op::Publish { server: 1, uri: None, principal: None },
        ];
        model::judge(world, &script.into_iter().collect());
    }
}

#[test]
fn a_relayed_resume_that_an_older_one_displaces_is_sent_again() {
    let guard = Guard::Hook;
    let world =
        World { handshake: Sessions, replicas: 3, has_tokens: false, is_tight: false, guard };
    let start =
        |client, server| Op::Start { client, server, revision: "2025-11-25".into(), token: None };
    let listen = |client, line, server, uris: &[&str]| {
        let uris = uris.iter().map(|it| it.to_string()).collect();
        [Op::Listen { client, line, server, uris }]
    };
    let lags = [0, 1, 2].map(|server| Op::Lag { server, millis: 4 });
    let pause = [Op::Wait { millis: 150 }];
    // The model then resumes the line once more, at another replica, and that request is first.
    let script: [&[Op]; 8] = [
        &[start(0, 0)],
        &lags,
        &listen(0, 2, 2, &["test://1", "test://0"]),
        &[start(2, 1)],
        &pause,
        &listen(2, 0, 1, &["test://all/"]),
        &pause,
        &[Op::Resume { line: 2, server: 1 }],
    ];
    model::judge(world, &script.concat().into_iter().collect());
}

#[test]
fn a_flush_at_any_moment_does_not_hold_back_the_refusal_of_another_servers_answer() {
    let guard = Guard::Nothing;
    let world =
        World { handshake: Sessions, replicas: 3, has_tokens: false, is_tight: false, guard };
    let (server, result) = (Sim::NEIGHBOUR, json!({ "action": "accept" }));
    for millis in (0..3500).step_by(500) {
        let (method, params) = puppet::call(&[Step::Confirm]);
        let script = [
            Op::Start { client: 0, server, revision: "2025-11-25".into(), token: None },
            Op::Call { client: 0, line: 0, server, id: 0, method, params },
            Op::Wait { millis: 150 },
            Op::Answer { line: 0, server: 1, by: None, result: result.clone() },
            Op::Wait { millis },
            Op::Flush,
        ];
        model::judge(world, &script.into_iter().collect());
    }
}

#[test]
fn replay_gives_way_to_small_calls_that_have_no_session() {
    let guard = Guard::Nothing;
    let world =
        World { handshake: Sessions, replicas: 1, has_tokens: false, is_tight: true, guard };
    let start =
        |client| Op::Start { client, server: 0, revision: "2025-11-25".into(), token: None };
    let call = |client, line, plan: &[Step]| {
        let (method, params) = puppet::call(plan);
        Op::Call { client, line, server: 0, id: 0, method, params }
    };
    // Some size of the calls leaves room for them, and not for the replay as well.
    for size in (0..400).step_by(25) {
        let plan = [Step::Sleep(1000), Step::Say("x".repeat(size))];
        let replay = [0, 1].map(|it| [start(it), call(it, it, &[Step::Tell(5), Step::Count(4)])]);
        let calls = (0..3).map(|line| call(2, line, &plan));
        model::judge(world, &replay.into_iter().flatten().chain(calls).collect());
    }
}

#[test]
fn each_replica_applies_the_rule_to_its_own_listeners() {
    let guard = Guard::Rule;
    let world =
        World { handshake: Sessions, replicas: 3, has_tokens: true, is_tight: false, guard };
    let (folder, uris) = ("test://all/", ["test://all/staff", "test://all/memo"]);
    for revision in ["2026-07-28", "2025-11-25"] {
        let (mut sim, _) = world.sim();
        for (client, token) in [(1, "ada-staff"), (2, "bob")] {
            let (line, server, token) = (client, client, Some(token.into()));
            sim.apply(&Op::Start { client, server, revision: revision.into(), token });
            sim.apply(&Op::Listen { client, line, server, uris: vec![folder.into()] });
        }
        for uri in uris {
            sim.apply(&Op::PublishWithin { server: 0, uri: uri.into(), folder: folder.into() });
        }
        let heard = |line| -> Vec<_> {
            let told = sim.messages(line).into_iter().map(|it| it["params"]["uri"].clone());
            told.filter(|uri| uri.is_string()).collect()
        };
        assert_eq!(heard(1), uris, "{revision}");
        assert_eq!(heard(2), uris[1..], "{revision}");
    }
}

#[test]
fn the_same_requests_give_the_same_bytes_however_they_are_split() {
    for (handshake, has_tokens) in [(Refuse, true), (Stateless, false), (Sessions, true)] {
        let world =
            World { handshake, replicas: 1, has_tokens, is_tight: !has_tokens, guard: Guard::Rule };
        let received = |script: &Script, bytes: usize| -> Vec<String> {
            let (mut sim, _) = world.sim();
            sim.apply(&Op::Split { bytes });
            sim.run(script);
            sim.finish();
            sim.exchanges().iter().map(|it| it.received().escape_ascii().to_string()).collect()
        };
        world.workload().check(15, |script| {
            let whole = received(script, usize::MAX);
            for bytes in [usize::MAX, 1, 61] {
                let split = received(script, bytes);
                whole.iter().zip(&split).for_each(|(a, b)| assert_eq!(a, b, "pieces of {bytes}"));
                assert_eq!(whole.len(), split.len());
            }
        });
    }
}
