//! What a link sees of the HTTP stack that it serves.

use mcp_sansio::front::closes;
use mcp_sansio::http1::{self, Input};
use mcp_sansio::{Action, Bytes, Now};

use crate::app::Server;

/// An HTTP stack, for [`Link::poll_host`](super::Link::poll_host). It has one request at a time, and
/// gives no head until the last response has ended.
///
/// Its methods run under a lock, so they must only hand over and take what is at hand.
pub trait Host {
    /// The request's head, or what has happened next. It holds a body back until it has had
    /// [`Action::Continue`].
    fn poll_input(&mut self) -> Option<Input>;

    /// Its next input while no request is under way.
    fn poll_request(&mut self) -> Option<Input> {
        self.poll_input()
    }

    /// The whole body of the head that it has just given, if that is tiny and at hand.
    fn take_body(&mut self) -> Option<Bytes> {
        None
    }

    /// Whether it has room for another action.
    fn wants_actions(&self) -> bool;

    /// Whether it takes an `Abort` even while it wants no other action.
    fn takes_abort(&self) -> bool {
        false
    }

    /// Takes the next step of the response.
    fn send(&mut self, now: Now, action: Action);
}

/// A connection that gives only so many more requests in this turn.
pub(super) struct Rationed<'a> {
    pub(super) http: &'a mut http1::Connection,
    pub(super) requests: &'a mut usize,
    pub(super) server: &'a Server,
}

impl Host for Rationed<'_> {
    fn poll_input(&mut self) -> Option<Input> {
        self.http.poll_input()
    }

    fn poll_request(&mut self) -> Option<Input> {
        if *self.requests == 0 {
            return None;
        }
        let input = self.http.poll_input();
        *self.requests -= usize::from(matches!(input, Some(Input::Head(_))));
        input
    }

    fn take_body(&mut self) -> Option<Bytes> {
        self.http.take_body()
    }

    fn wants_actions(&self) -> bool {
        self.http.wants_actions()
    }

    fn takes_abort(&self) -> bool {
        true
    }

    fn send(&mut self, now: Now, action: Action) {
        if let Action::Head(head) = &action
            && closes(head.status(), || self.server.connections(), self.server.config())
        {
            self.http.close_after_response();
        }
        self.http.send(now, action);
    }
}

/// A host that gives one input and takes no action, for `Link::open` and `Link::handle_http`.
pub(super) struct OneInput(pub(super) Option<Input>);

impl Host for OneInput {
    fn poll_input(&mut self) -> Option<Input> {
        self.0.take()
    }

    fn wants_actions(&self) -> bool {
        false
    }

    fn send(&mut self, _: Now, _: Action) {
        unreachable!("it wants no action");
    }
}

/// A host that takes one action and gives no input, for `Link::poll_action`.
pub(super) struct OneAction(pub(super) Option<Action>);

impl Host for OneAction {
    fn poll_input(&mut self) -> Option<Input> {
        None
    }

    fn wants_actions(&self) -> bool {
        self.0.is_none()
    }

    fn send(&mut self, _: Now, action: Action) {
        self.0 = Some(action);
    }
}

/// The caller of `Link::poll_stalled`.
pub(super) struct NoRoom {
    pub(super) is_aborted: bool,
}

impl Host for NoRoom {
    fn poll_input(&mut self) -> Option<Input> {
        None
    }

    fn wants_actions(&self) -> bool {
        false
    }

    fn takes_abort(&self) -> bool {
        true
    }

    fn send(&mut self, _: Now, _: Action) {
        self.is_aborted = true;
    }
}
