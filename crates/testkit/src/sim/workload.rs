//! Makes up scripts, and shrinks one that fails.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use proptest::collection::vec;
use proptest::option::{of, weighted};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::Union;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use serde_json::{Value, json};

use super::client::{MODERN, with_tasks};
use super::op::{Op, Script};
use super::quiet::Quiet;

/// The two newest have the most rules, and so come twice.
const REVISIONS: [&str; 6] =
    [MODERN, MODERN, "2025-11-25", "2025-11-25", "2025-06-18", "2025-03-26"];
const CLIENTS: u8 = 3;
const LINES: u8 = 4;
const SERVERS: u8 = 3;
/// The most moves in a script.
const MOVES: usize = 24;

type Moves = BoxedStrategy<Vec<Op>>;

/// Clients of every revision that make your calls, and meanwhile stall, disconnect, resume, cancel,
/// listen and send sealed state twice, while time passes and servers shut down.
///
/// ```
/// use mcp_sansio_driver::api::{Call, Config, Server, json, text_result};
/// use mcp_sansio_testkit::sim::{Sim, Workload};
/// use proptest::strategy::Just;
///
/// let calls = Just(("tools/call".to_string(), json!({ "name": "hello" })));
/// Workload::new(calls).check(10, |script| {
///     let mut sim = Sim::new(|| {
///         let config = Config::builder("greeter", "1.0.0").build().unwrap();
///         Server::builder(config, |_: Call| async { Ok(text_result("Hello!")) })
///     })
///     .strict();
///     sim.run(script);
///     sim.finish();
/// });
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Workload {
    calls: BoxedStrategy<(String, Value)>,
    answers: BoxedStrategy<Value>,
    revisions: Vec<String>,
    tokens: Vec<Option<String>>,
    extra: Vec<(u32, Moves)>,
}

impl Workload {
    /// `calls` gives a method and its params.
    pub fn new(calls: impl Strategy<Value = (String, Value)> + 'static) -> Self {
        let answers = Just(json!({ "action": "decline" })).boxed();
        let revisions = REVISIONS.map(String::from).into();
        Self {
            calls: calls.boxed(),
            answers,
            revisions,
            tokens: Vec::from([None]),
            extra: Vec::new(),
        }
    }

    /// Sets what clients answer to a question. By default they decline.
    pub fn answers(self, results: impl Strategy<Value = Value> + 'static) -> Self {
        Self { answers: results.boxed(), ..self }
    }

    /// Sets the revisions that clients pick from. By default they pick from all.
    pub fn revisions(self, revisions: &[&str]) -> Self {
        Self { revisions: revisions.iter().map(|it| it.to_string()).collect(), ..self }
    }

    /// Sets the bearer tokens that clients pick from. By default they have none.
    pub fn tokens(self, tokens: &[&str]) -> Self {
        Self { tokens: tokens.iter().map(|it| Some(it.to_string())).collect(), ..self }
    }

    /// Adds what befalls [replicas](super::Sim::replicated): crashes, rolling restarts, a backend
    /// that is slow, down, full, emptied or failing over, and messages that are lost or repeated.
    pub fn faults(self) -> Self {
        let around = |first: Op, last: Op| {
            (any::<bool>(), wait()).prop_map(move |(ends, wait)| {
                [first.clone(), wait]
                    .into_iter()
                    .chain(ends.then(|| last.clone()))
                    .collect::<Vec<_>>()
            })
        };
        let faults = (0..SERVERS).prop_flat_map(move |server| {
            prop_oneof![
                4 => single(0..60_u64, move |millis| Op::Lag { server, millis }),
                4 => single(1..5_usize, move |messages| Op::Lose { server, messages }),
                1 => single(1..5_usize, move |messages| Op::Repeat { server, messages }),
                2 => around(Op::Crash { server }, Op::Restart { server }),
                2 => around(Op::Shutdown { server }, Op::Restart { server }),
                1 => around(Op::Cut { server: None }, Op::Mend),
                1 => around(Op::Cut { server: Some(server) }, Op::Mend),
                2 => Just(Vec::from([Op::Mend, Op::Restart { server }])),
                1 => Just(Vec::from([Op::Wipe])),
                1 => Just(Vec::from([Op::Flush])),
                1 => any::<bool>().prop_flat_map(move |all| around(Op::Refuse { all }, Op::Mend)),
                1 => Just(Vec::from([Op::Strand { server }])),
            ]
        });
        self.also(25, faults)
    }

    /// Adds clients that take tasks. They poll, answer and cancel their own, and try those of others.
    pub fn tasks(self) -> Self {
        let (calls, answers) = (self.calls.clone(), self.answers.clone());
        let moves =
            (0..CLIENTS, 0..LINES, 0..SERVERS).prop_flat_map(move |(client, line, server)| {
                let call = single(calls.clone(), move |(method, params)| Op::Call {
                    client,
                    line,
                    server,
                    id: 0,
                    method,
                    params: with_tasks(params),
                });
                let caller = || (0..SERVERS, weighted(0.2, 0..CLIENTS));
                let ask = |method: &'static str| {
                    single(caller(), move |(server, by)| Op::Task {
                        line,
                        server,
                        by,
                        method: method.into(),
                    })
                };
                let answer = single((caller(), answers.clone()), move |((server, by), result)| {
                    Op::Answer { line, server, by, result }
                });
                let (pause, get, cancel) =
                    (single(wait(), |wait| wait), ask("tasks/get"), ask("tasks/cancel"));
                prop_oneof![
                3 => chain([&call, &pause, &get]),
                2 => chain([&call, &pause, &get, &pause, &answer, &pause, &get]),
                1 => chain([&call, &pause, &cancel, &get]),
                5 => chain([&get, &pause, &get]),
                1 => answer,
                1 => cancel,
                ]
            });
        self.also(100, moves)
    }

    /// Adds moves of your own. The weights of the usual ones add up to 100.
    pub fn also(mut self, weight: u32, moves: impl Strategy<Value = Vec<Op>> + 'static) -> Self {
        self.extra.push((weight, moves.boxed()));
        self
    }

    /// Single moves, each one operation or a few that belong together. For a fuzzer to combine.
    pub fn moves(&self) -> BoxedStrategy<Vec<Op>> {
        let this = self.clone();
        let cast = (0..CLIENTS, 0..LINES, 0..SERVERS, 0..2_u64);
        cast.prop_flat_map(move |(client, line, server, id)| {
            this.moves_of(client, line, server, id)
        })
        .boxed()
    }

    /// Gives `test` this many scripts. If it panics, this prints the shortest script that it finds
    /// for which it does, and passes that panic on.
    ///
    /// The scripts are the same on every run. `PROPTEST_RNG_SEED` picks others, and
    /// `PROPTEST_CASES` another number of them.
    pub fn check(&self, cases: u32, test: impl Fn(&Script)) {
        let mut config = Config { failure_persistence: None, ..Config::default() };
        if std::env::var_os("PROPTEST_CASES").is_none() {
            config.cases = cases;
        }
        if config.rng_seed == RngSeed::Random {
            config.rng_seed = RngSeed::Fixed(0);
        }
        let starts: Vec<_> =
            (0..CLIENTS).map(|client| weighted(0.95, self.start(client))).collect();
        let scripts = (starts, vec(self.moves(), 0..=MOVES)).prop_map(|(starts, moves)| {
            starts.into_iter().flatten().chain(moves.into_iter().flatten()).collect::<Script>()
        });
        let outcome = TestRunner::new(config).run(&scripts, |script| {
            let _quiet = Quiet::new();
            test(&script);
            Ok(())
        });
        match outcome {
            Ok(()) => {}
            Err(TestError::Abort(why)) => panic!("no scripts could be made: {why}"),
            Err(TestError::Fail(why, script)) => {
                let run = |script: &Script| catch_unwind(AssertUnwindSafe(|| test(script)));
                let script = shorten(script, |script| {
                    let _quiet = Quiet::new();
                    run(script).is_err()
                });
                let outcome = run(&script);
                eprintln!("\nThis script fails:\n\n{}\n", as_code(&script));
                resume_unwind(
                    outcome.err().unwrap_or_else(|| Box::new(format!("only once: {why}"))),
                )
            }
        }
    }

    fn start(&self, client: u8) -> impl Strategy<Value = Op> + use<> {
        (0..SERVERS, select(self.revisions.clone()), select(self.tokens.clone())).prop_map(
            move |(server, revision, token)| Op::Start { client, server, revision, token },
        )
    }

    /// Ids are few, so they repeat within a client and between clients.
    fn moves_of(&self, client: u8, line: u8, server: u8, id: u64) -> Union<Moves> {
        let call = single(self.calls.clone(), move |(method, params)| Op::Call {
            client,
            line,
            server,
            id,
            method,
            params,
        });
        let batch = single(vec(self.calls.clone(), 1..4), move |calls| Op::Batch {
            client,
            line,
            server,
            calls,
        });
        let listen =
            single(vec(uri(), 0..3), move |uris| Op::Listen { client, line, server, uris });
        let answerer = (0..SERVERS, weighted(0.2, 0..CLIENTS), self.answers.clone());
        let answer =
            single(answerer, move |(server, by, result)| Op::Answer { line, server, by, result });
        let cancel = single(0..SERVERS, move |server| Op::Cancel { client, server, id });
        let stall = single(bytes(), move |after| Op::Stall { line, after });
        let hold = single(0..700_usize, move |after| Op::Hold { line, after });
        let pause = single(wait(), |wait| wait);
        let just = |op: Op| Just(Vec::from([op])).boxed();
        let usual = [
            (12, call.clone()),
            (4, chain([&call, &pause, &answer])),
            (4, chain([&call, &pause, &answer, &pause, &just(Op::Replay { line, server })])),
            (4, chain([&call, &pause, &cancel])),
            (8, chain([&stall, &call, &breaks(line)])),
            (3, chain([&stall, &call])),
            (3, chain([&hold, &call, &pause])),
            (4, batch),
            (10, listen),
            (6, answer),
            (2, cancel),
            (8, breaks(line)),
            (3, stall),
            (4, just(Op::Flow { line })),
            (3, just(Op::Disconnect { line })),
            (8, single(of(uri()), move |uri| Op::Publish { server, uri, principal: None })),
            (2, single(select(self.tokens.clone()), move |token| Op::Token { client, token })),
            (2, single(self.start(client), |start| start)),
            (1, just(Op::Delete { client, server })),
            (1, chain([&just(Op::Shutdown { server }), &pause, &just(Op::Restart { server })])),
            (8, pause),
        ];
        Union::new_weighted(usual.into_iter().chain(self.extra.clone()).collect())
    }
}

fn single<S: Strategy + 'static>(values: S, op: impl Fn(S::Value) -> Op + 'static) -> Moves {
    values.prop_map(move |value| Vec::from([op(value)])).boxed()
}

fn chain<const N: usize>(moves: [&Moves; N]) -> Moves {
    moves.map(Moves::clone).prop_map(|moves| moves.concat()).boxed()
}

/// The line's connection breaks, with or without the server's knowledge, and so may the next ones.
fn breaks(line: u8) -> Moves {
    let round = (any::<bool>(), wait(), bytes(), 0..SERVERS);
    let round = round.prop_map(move |(is_told, wait, after, server)| {
        let again = [wait, Op::Stall { line, after }, Op::Resume { line, server }];
        is_told.then_some(Op::Disconnect { line }).into_iter().chain(again).collect::<Vec<_>>()
    });
    let flow = Just(Vec::from([Op::Flow { line }])).boxed();
    chain([&vec(round, 1..4).prop_map(|rounds| rounds.concat()).boxed(), &flow])
}

/// Enough to stop within a head, within the first messages, or later.
fn bytes() -> impl Strategy<Value = usize> {
    prop_oneof![0..700_usize, 0..3000_usize]
}

fn uri() -> impl Strategy<Value = String> {
    (0..2).prop_map(|number| format!("test://{number}"))
}

fn wait() -> impl Strategy<Value = Op> {
    let millis = prop_oneof![24 => 0..300_u64, 7 => 0..5000_u64, 1 => 0..90_000_u64];
    millis.prop_map(|millis| Op::Wait { millis })
}

/// A statement to paste into a test.
fn as_code(script: &Script) -> String {
    let text: String = script.to_string().lines().map(|line| format!("    {line}\n")).collect();
    let mut fence = String::from("#");
    while text.contains(&format!("\"{fence}")) {
        fence.push('#');
    }
    format!("let script: Script = r{fence}\"\n{text}\"{fence}.parse().unwrap();")
}

/// proptest drops whole moves, once each. This drops single operations until none can go.
fn shorten(mut script: Script, fails: impl Fn(&Script) -> bool) -> Script {
    loop {
        let length = script.ops().len();
        for at in (0..length).rev() {
            let ops = script.ops();
            let shorter = ops[..at].iter().chain(&ops[at + 1..]).cloned().collect();
            if fails(&shorter) {
                script = shorter;
            }
        }
        if script.ops().len() == length {
            return script;
        }
    }
}
