//! A link whose host has no room for its next action.

use std::task::{Context, Poll, ready};

use super::host::NoRoom;
use super::turn::Link;

/// What a stalled request counts as holding in its host. The server evicts only those who hold something.
const STALLED_BYTES: usize = 4 * 1024;

impl Link {
    /// Call this in place of [`poll_action`](Self::poll_action) while the client has no room. It
    /// runs the request's timers, and is ready if the server has given up on the client. Then drop
    /// the link, and break the response off.
    pub fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            let mut host = NoRoom { is_aborted: false };
            self.turn(cx, self.now(), &mut host);
            if host.is_aborted || self.take_eviction() {
                return Poll::Ready(());
            }
            self.report_buffers(STALLED_BYTES);
            ready!(self.sleep(cx, None));
        }
    }

    /// Says that the client has room again, after [`poll_stalled`](Self::poll_stalled).
    pub fn end_stall(&mut self) {
        self.report_buffers(0);
    }
}
