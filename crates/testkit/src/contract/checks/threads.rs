//! Wake-ups, spawns and timers from a thread that is not the runtime's.

use std::future::poll_fn;
use std::sync::mpsc::{Receiver, channel};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use mcp_sansio_driver::adapter::block_on;
use mcp_sansio_driver::api::Change;
use serde_json::json;

use crate::contract::client::{call, handshake_call, text};
use crate::contract::host::{Adapter, Host, QUIET};

checks! {
    a_task_is_spawned_from_another_thread,
    a_task_is_woken_from_another_thread,
    a_timer_is_set_from_another_thread,
    a_handler_is_woken_from_another_thread,
    a_stream_is_woken_from_another_thread,
}

/// A server whose runtime has gone to sleep, so that only what the check does can wake it.
fn asleep(adapter: &Adapter) -> Host {
    let host = adapter.start();
    host.assert_serves();
    thread::sleep(QUIET);
    host
}

fn wait<T>(host: &Host, what: &str, receiver: &Receiver<T>) -> T {
    let mut received = None;
    host.wait_for(what, || {
        received = receiver.try_recv().ok();
        received.is_some()
    });
    received.expect("it was waited for")
}

fn a_task_is_spawned_from_another_thread(adapter: &Adapter) {
    let (host, (sender, receiver)) = (asleep(adapter), channel());
    host.server.spawn(async move { _ = sender.send(()) });
    wait(&host, "the task to run", &receiver);
}

fn a_task_is_woken_from_another_thread(adapter: &Adapter) {
    let (host, (sender, receiver)) = (asleep(adapter), channel());
    let mut polls = 0;
    host.server.spawn(poll_fn(move |cx| {
        polls += 1;
        _ = sender.send(cx.waker().clone());
        if polls < 2 { Poll::Pending } else { Poll::Ready(()) }
    }));
    let waker = wait(&host, "the task to run", &receiver);
    thread::sleep(QUIET);
    waker.wake();
    wait(&host, "the task to run again", &receiver);
}

fn a_timer_is_set_from_another_thread(adapter: &Adapter) {
    let (host, (sender, receiver)) = (asleep(adapter), channel());
    let server = host.server.clone();
    thread::spawn(move || {
        block_on(server.sleep(Duration::from_millis(20)));
        sender.send(())
    });
    wait(&host, "the timer to fire", &receiver);
}

fn a_handler_is_woken_from_another_thread(adapter: &Adapter) {
    let host = adapter.start();
    let in_session = handshake_call("hold", json!({})).session(&host.open_session());
    let mut clients = [host.send(&call("hold", json!({}))), host.send(&in_session)];
    host.wait_for_handlers(2);
    thread::sleep(QUIET);
    host.probe.release();
    for client in &mut clients {
        assert_eq!(text(&client.response()), "done");
    }
}

fn a_stream_is_woken_from_another_thread(adapter: &Adapter) {
    let host = adapter.start();
    let mut client = host.subscribe();
    thread::sleep(QUIET);
    host.server.publish(&Change::tools());
    assert_eq!(client.messages(2)[1]["method"], "notifications/tools/list_changed");
}
