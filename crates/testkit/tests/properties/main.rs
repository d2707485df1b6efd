//! What must hold whatever clients, handlers and the clock do. `model`, `delivery` and `listeners`
//! say what that is.

mod deletions;
mod delivery;
mod faults;
mod listeners;
mod model;
mod puppet;
mod world;

use std::cell::RefCell;
use std::collections::BTreeSet;

use mcp_sansio_driver::api::Handshake::{self, Refuse, Sessions, Stateless};
use mcp_sansio_testkit::sim::{Op, Script};

use self::puppet::Puppet;
use self::world::World;

/// What the scripts of each test must bring about at least once, in every mode, with sessions, and
/// with sessions on one server.
const ALWAYS: [&str; 2] = ["200", "a subscription hears"];
const WITH_SESSIONS: [&str; 4] =
    ["404", "a call is cancelled", "a call is resumed", "a question is answered"];
const WITH_SESSIONS_ALONE: [&str; 7] = [
    "408",
    "a sender waits",
    "a listener hears all",
    "limits.body_bytes",
    "limits.calls",
    "limits.replay_bytes",
    "limits.session_streams",
];

fn check(handshake: Handshake, replicas: u8, has_tokens: bool, cases: u32) {
    let worlds = [false, true].map(|is_tight| World { handshake, replicas, has_tokens, is_tight });
    let seen = RefCell::new(BTreeSet::new());
    worlds[0].workload().check(cases, |script| {
        for world in worlds {
            // Only what a failing test prints is shown, and its last line of this kind is the one.
            eprintln!("{world:?}");
            let more = model::judge(world, script);
            seen.borrow_mut().extend(more);
        }
    });
    let wanted = ALWAYS.iter().chain(WITH_SESSIONS.iter().filter(|_| handshake == Sessions));
    let alone = WITH_SESSIONS_ALONE.iter().filter(|_| handshake == Sessions && replicas == 1);
    let wanted = wanted.chain(alone);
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
    check(Sessions, 1, false, 150);
}

#[test]
fn properties_hold_in_sessions_with_tokens() {
    check(Sessions, 1, true, 150);
}

#[test]
fn properties_hold_for_replicas_without_sessions() {
    check(Stateless, 3, true, 40);
}

#[test]
fn properties_hold_for_replicas_in_sessions() {
    check(Sessions, 3, false, 60);
}

#[test]
fn properties_hold_for_replicas_in_sessions_with_tokens() {
    check(Sessions, 3, true, 60);
}

#[test]
fn a_change_is_heard_at_whatever_moment_of_a_shutdown_it_is_published() {
    let world = World { handshake: Sessions, replicas: 3, has_tokens: false, is_tight: false };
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
fn the_same_requests_give_the_same_bytes_however_they_are_split() {
    for (handshake, has_tokens) in [(Refuse, true), (Stateless, false), (Sessions, true)] {
        let world = World { handshake, replicas: 1, has_tokens, is_tight: !has_tokens };
        let received = |script: &Script, bytes: usize| -> Vec<String> {
            let mut sim = world.sim(&Puppet::default());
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
