//! One principal tries to exhaust a server, while another measures how it is served.

mod shapes;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::shapes::{Greedy, SHAPES, Shape};
use crate::Options;
use crate::client::{Client, call, call_in, hello};
use crate::servers::{Kind, Server, Setup};
use crate::table::{self, size, time};

const MIB: f64 = 1048576.0;
const CAP: f64 = 512.0 * MIB;
/// What is resident and not counted: connections, tables, and what the allocator keeps.
const BASE: f64 = 64.0 * MIB;
/// How long a shape keeps what it has got, and how long all run together.
const HOLD: Duration = Duration::from_secs(2);
const TOGETHER: Duration = Duration::from_secs(40);

/// What the client that behaves has seen.
#[derive(Default)]
struct Watch {
    seconds: Vec<f64>,
    refusals: usize,
    most_counted: f64,
}

pub fn run(options: &Options) -> Result<()> {
    let flags = ["--memory-mib", "256", "--token", "greedy=greedy", "--token", "modest=modest"];
    let mut failures = 0;
    for kind in options.choose(&[Kind::Tokio], Kind::is_ours)? {
        // The cap is on writable address space, of which each thread's stack takes 2 MiB.
        let wrapper: &[&str] =
            if kind == Kind::Blocking { &["env"] } else { &["prlimit", "--data=536870912"] };
        let setup = Setup { wrapper, threads: 2, flags: &flags, ..Setup::SESSIONS };
        let alone = SHAPES.iter().map(|it| (it.0, std::slice::from_ref(it), Duration::ZERO));
        let idle = [("Nothing", &SHAPES[..0], HOLD)].into_iter();
        let mut rows = Vec::new();
        for (name, shapes, length) in idle.chain(alone).chain([("All together", SHAPES, TOGETHER)])
        {
            let server = kind.start(options, setup)?;
            let before = server.memory()?;
            let mut watch = attack(&server, shapes, length)?;
            let peak = server.peak_memory()?;
            let holds = watch.refusals == 0
                && peak < CAP
                && peak - before <= 1.5 * watch.most_counted + BASE;
            failures += usize::from(!holds);
            watch.seconds.sort_by(f64::total_cmp);
            rows.push(vec![
                format!("{name}{}", if holds { "" } else { ": FAILED" }),
                size(watch.most_counted),
                size(peak),
                format!("{} of {}", watch.refusals, watch.seconds.len()),
                time(watch.seconds[watch.seconds.len() * 99 / 100]),
                time(watch.seconds[watch.seconds.len() - 1]),
            ]);
        }
        let columns = ["Load", "Most counted", "Most resident", "Refused", "p99", "Slowest"];
        table::print(&format!("Hostile load on {kind}"), &columns, &rows);
    }
    ensure!(failures == 0, "{failures} trials failed");
    Ok(())
}

/// Runs each shape once, and again until `length` has passed.
fn attack(server: &Server, shapes: &[(&str, Shape)], length: Duration) -> Result<Watch> {
    let (start, is_over) = (Instant::now(), AtomicBool::new(false));
    let repeat = |shape: Shape| {
        loop {
            let mut greedy = Greedy::new(server);
            // The server is expected to turn it away, and not always politely.
            drop(shape(&mut greedy));
            sleep(HOLD);
            greedy.leave();
            if start.elapsed() >= length {
                return;
            }
        }
    };
    thread::scope(|outer| {
        let watching = outer.spawn(|| watch(server, &is_over));
        thread::scope(|inner| {
            for (_, shape) in shapes {
                inner.spawn(|| repeat(*shape));
            }
            sleep(length);
        });
        is_over.store(true, Ordering::Relaxed);
        watching.join().expect("it does not panic")
    })
}

/// Makes small calls, in a session and outside it, on a connection that is often new.
fn watch(server: &Server, is_over: &AtomicBool) -> Result<Watch> {
    let connect = || {
        let mut client = Client::connect(server)?;
        client.token = Some("modest");
        anyhow::Ok(client)
    };
    let session = connect()?.open_session()?;
    let mut watch = Watch::default();
    while !is_over.load(Ordering::Relaxed) {
        let mut client = connect()?;
        for request in
            [call("echo", hello()), call_in(&session, "echo", hello())].iter().cycle().take(10)
        {
            let start = Instant::now();
            watch.refusals += usize::from(client.expect_text(request, "hello").is_err());
            watch.seconds.push(start.elapsed().as_secs_f64());
            match client.stat("memoryBytes") {
                Ok(counted) => watch.most_counted = watch.most_counted.max(counted as f64),
                Err(_) => watch.refusals += 1,
            }
            sleep(Duration::from_millis(5));
        }
    }
    Ok(watch)
}
