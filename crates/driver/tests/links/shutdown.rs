//! Waiting for a shutdown, and for other ends.

use std::future::pending;
use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use mcp_sansio_driver::adapter::{AsyncRead, AsyncWrite, Connection, Gate, accept_loop};
use mcp_sansio_driver::api::*;
use mcp_sansio_testkit::wire::HttpRequest;

use crate::rig::*;

/// Whether a future that is polled once and dropped leaves its waker behind.
fn leaves_its_waker(future: impl Future) -> bool {
    struct Task;
    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }
    let task = Arc::new(Task);
    let polled = Box::pin(future)
        .as_mut()
        .poll(&mut Context::from_waker(&Waker::from(task.clone())))
        .is_ready();
    assert!(!polled);
    Arc::strong_count(&task) > 1
}

#[derive(Clone, Default)]
struct Keeper(Arc<Mutex<(Option<Call>, Option<Subscription>)>>);

impl Handler for Keeper {
    async fn call(&self, call: Call) -> Result<Json, Error> {
        self.0.lock().unwrap().0 = Some(call);
        pending().await
    }

    fn subscription_opened(&self, subscription: Subscription) {
        self.0.lock().unwrap().1 = Some(subscription);
    }
}

#[test]
fn a_wait_that_is_dropped_leaves_no_waker_behind() {
    let keeper = Keeper::default();
    let rig = Rig::new(config(), keeper.clone());
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let mut clients = [("wait", json!({})), ("subscriptions/listen", filter)]
        .map(|(method, params)| rig.send(HttpRequest::modern(1, method, params)));
    for client in &mut clients {
        client.read();
    }
    let (call, subscription) = std::mem::take(&mut *keeper.0.lock().unwrap());

    let left = [
        leaves_its_waker(rig.server.shutting_down()),
        leaves_its_waker(rig.server.stopped()),
        leaves_its_waker(accept_loop(&rig.server, Gate::none(), |_| Poll::Pending)),
        leaves_its_waker(call.unwrap().ended()),
        leaves_its_waker(subscription.unwrap().ended()),
    ];

    assert_eq!(left, [false; 5]);
}

struct Silent;

impl AsyncRead for Silent {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        _: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Pending
    }
}

impl AsyncWrite for Silent {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, _: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Pending
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Pending
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Pending
    }
}

#[test]
fn accepting_ends_only_after_the_last_connection() {
    let rig = Rig::new(config(), Tools::new());
    let mut connection = Connection::new(&rig.server, Silent, Peer::unknown());
    let mut accepting = pin!(accept_loop(&rig.server, Gate::none(), |_| Poll::Pending));
    rig.server.shutdown();
    assert!(poll(Pin::new(&mut connection)).is_pending() && poll(accepting.as_mut()).is_pending());

    // Both are due at once, and the connection's task is the slower.
    rig.advance(secs(27));

    assert!(poll(accepting.as_mut()).is_pending());
    assert!(poll(Pin::new(&mut connection)).is_ready());
    drop(connection);
    assert!(poll(accepting).is_ready());
}

#[test]
fn a_connection_that_is_never_polled_cannot_hold_up_the_end_for_long() {
    let rig = Rig::new(config(), Tools::new());
    let _stuck = Connection::new(&rig.server, Silent, Peer::unknown());
    let mut accepting = pin!(accept_loop(&rig.server, Gate::none(), |_| Poll::Pending));
    rig.server.shutdown();

    let is_ready = [27, 1, 1].map(|wait| {
        rig.advance(secs(wait));
        poll(accepting.as_mut()).is_ready()
    });

    assert_eq!(is_ready, [false, false, true]);
}
