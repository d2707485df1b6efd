//! What a link does under one hold of a cell's lock.

use std::mem;

use mcp_sansio::front::{Admitted, LARGE_BYTES};
use mcp_sansio::http1::Input;
use mcp_sansio::{Action, Bytes, Exchange, HttpEvent, Now, Refusal, RequestHead};

use super::host::Host;
use crate::cell::State;

/// The request under way. It moves at most once, from the front to the shared transport.
#[derive(Clone, Copy)]
pub(super) struct Current {
    pub(super) exchange: Exchange,
    pub(super) is_shared: bool,
    /// Whether the link may have left a waker in the cell.
    pub(super) is_asleep: bool,
}

/// How a visit to a cell begins.
pub(super) enum Entry {
    Open(RequestHead, Option<Bytes>),
    Adopt(Box<Admitted>),
    Resume(Current),
}

/// Why a link lets go of a cell's lock.
pub(super) enum Pause {
    /// Neither side has more.
    Dry,
    /// Neither side has more, after some input that may have brought a job.
    Fed,
    Ended,
    /// A large body has ended, and the transport is yet to be told.
    LargeBody,
    HandedOff(Box<Admitted>),
    Refused(Refusal),
}

impl Entry {
    /// Gives the exchange, and the pause that follows if neither side has anything.
    pub(super) fn enter(self, state: &mut State, now: Now) -> (Exchange, Pause) {
        match self {
            Self::Open(head, body) => (state.transport.open_with_body(now, head, body), Pause::Fed),
            Self::Adopt(admitted) => {
                (state.transport.as_shared().adopt(now, *admitted), Pause::Fed)
            }
            Self::Resume(Current { exchange, is_asleep, .. }) => {
                if is_asleep {
                    state.set_link(exchange, None, true);
                }
                (exchange, Pause::Dry)
            }
        }
    }
}

/// Passes actions one way and input the other. Actions go first, since a host holds a body back
/// until it has had `Continue`. It gives no pause if there was no input.
pub(super) fn carry(
    state: &mut State,
    now: Now,
    exchange: Exchange,
    host: &mut impl Host,
    body_bytes: &mut usize,
) -> Option<Pause> {
    let transport = &mut state.transport;
    let mut pause = None;
    loop {
        while (host.wants_actions() || (host.takes_abort() && transport.is_aborted(exchange)))
            && let Some(action) = transport.poll_action(exchange)
        {
            let is_last = matches!(action, Action::End | Action::Abort);
            host.send(now, action);
            if is_last {
                return Some(Pause::Ended);
            }
        }
        match host.poll_input() {
            Some(Input::Http(HttpEvent::Closed)) => {
                transport.handle_http(now, exchange, HttpEvent::Closed);
                return Some(Pause::Ended);
            }
            Some(Input::Http(HttpEvent::End)) if mem::take(body_bytes) > LARGE_BYTES => {
                return Some(Pause::LargeBody);
            }
            Some(Input::Http(event)) => {
                if let HttpEvent::Body(piece) = &event {
                    *body_bytes = body_bytes.saturating_add(piece.len());
                }
                transport.handle_http(now, exchange, event);
            }
            Some(Input::Refused(refusal)) => return Some(Pause::Refused(refusal)),
            Some(Input::Head(_)) => unreachable!("a host has one request at a time"),
            None => return transport.take_handoff(exchange).map(Pause::HandedOff).or(pause),
        }
        pause = Some(Pause::Fed);
    }
}
