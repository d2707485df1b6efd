//! The mailbox handler.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use mcp_sansio_driver::api::*;
use mcp_sansio_testkit::sim::{Op, Sim};

fn start(capacity: usize) -> (Sim, Mailbox) {
    let (handler, calls) = mailbox(capacity);
    let config = Config::builder("test", "1").limits(|it| it.stream_bytes = 1024).build().unwrap();
    (Sim::new(move || Server::builder(config.clone(), handler.clone())), calls)
}

fn call(sim: &mut Sim, line: u8) {
    let method = format!("m{line}");
    sim.apply(&Op::Call { client: 0, line, server: 0, id: 1, method, params: json!({}) });
}

fn code(sim: &mut Sim, line: u8) -> Option<i64> {
    sim.apply(&Op::Flow { line });
    sim.messages(line).last().unwrap()["error"]["code"].as_i64()
}

#[test]
fn a_call_is_answered_many_frames_later_and_its_progress_never_waits() {
    let (mut sim, mut calls) = start(1);
    call(&mut sim, 0);
    let pending = calls.try_recv().unwrap();
    for step in 1..=1000 {
        pending.progress(step.into(), None, None).unwrap();
    }
    sim.apply(&Op::Wait { millis: 60_000 });
    pending.respond(Ok(text_result("done")));

    assert_eq!(code(&mut sim, 0), None);
    assert!((2..20).contains(&sim.messages(0).len()));
    sim.finish();
}

#[test]
fn it_is_bounded_and_a_cancelled_call_leaves_it() {
    let (mut sim, mut calls) = start(2);
    (0..3).for_each(|line| call(&mut sim, line));
    assert_eq!(sim.exchanges()[2].response().unwrap().status(), 503);

    sim.apply(&Op::Disconnect { line: 0 });
    call(&mut sim, 3);
    let methods: Vec<_> =
        std::iter::from_fn(|| calls.try_recv()).map(|it| it.method().to_owned()).collect();
    assert_eq!(methods, ["m1", "m3"]);
}

#[test]
fn a_call_that_is_dropped_or_whose_mailbox_is_gets_an_error() {
    let (mut sim, mut calls) = start(2);
    (0..2).for_each(|line| call(&mut sim, line));
    drop((calls.try_recv(), calls));
    call(&mut sim, 2);
    assert_eq!([0, 1, 2].map(|line| code(&mut sim, line)), [Some(-32603); 3]);
}

#[test]
fn a_call_wakes_the_owner() {
    struct Flag(AtomicBool);

    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let (mut sim, mut calls) = start(1);
    let flag = Arc::new(Flag(false.into()));
    let (waker, mut next) = (Waker::from(flag.clone()), pin!(calls.recv()));
    assert!(next.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    call(&mut sim, 0);
    assert!(flag.0.load(Ordering::Relaxed));
    assert!(
        matches!(next.poll(&mut Context::from_waker(&waker)), Poll::Ready(it) if it.method() == "m0")
    );
}
