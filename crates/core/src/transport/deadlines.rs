//! A stream's deadlines: keep-alives, the time for its calls, its token and its resume.

use core::time::Duration;

use super::calls::Duty;
use super::exchange::Phase;
use super::stream::Purpose;
use super::{CancelReason, StreamId, Timer, Transport};
use crate::auth::Principal;
use crate::http::Frame;
use crate::time::Instant;

/// A call in a session that takes longer opens its stream, so that there is an id to resume from.
const SESSION_HOLD: Duration = Duration::from_millis(100);

impl Transport {
    pub(super) fn token_deadline(&self, principal: Option<&Principal>) -> Option<Instant> {
        Some(self.now.instant_at(principal?.expiry()?))
    }

    /// Sets the deadlines of a POST whose calls have all started.
    pub(super) fn start_clocks(&mut self, id: StreamId) {
        let (stream, settings) = (&mut self.streams[id], &self.config.0);
        let has_work =
            stream.calls.iter().any(|&call| matches!(self.calls[call].duty, Duty::Request));
        let allowed =
            if has_work { settings.limits.call_time } else { settings.limits.decision_time };
        stream.clocks.calls = Some(self.now.after(allowed));
        let hold = match stream.session {
            Some(_) => Some(settings.keep_alive.unwrap_or(SESSION_HOLD).min(SESSION_HOLD)),
            None => settings.keep_alive,
        };
        stream.clocks.silence =
            hold.filter(|_| stream.carries_events()).map(|it| self.now.after(it));
        self.arm(id);
    }

    pub(super) fn arm(&mut self, id: StreamId) {
        let stream = &mut self.streams[id];
        let next = stream.next_deadline();
        if next.is_some_and(|next| stream.clocks.armed.is_none_or(|armed| next < armed)) {
            self.timers.set(Timer::Stream(id), &mut stream.clocks.armed, next);
        }
    }

    pub(super) fn stream_timed_out(&mut self, id: StreamId) {
        let now = self.now.instant();
        let stream = &mut self.streams[id];
        stream.clocks.armed = None;
        let is_flowing = stream.is_open && stream.exchange.is_some();
        let due = |clock: &mut Option<Instant>| clock.take_if(|at| *at <= now).is_some();
        if due(&mut stream.clocks.resume) {
            self.give_up(id, CancelReason::Disconnected);
        } else if due(&mut stream.clocks.calls) {
            self.give_up(id, CancelReason::Deadline);
        } else if is_flowing && due(&mut stream.clocks.token) {
            self.token_expired(id);
        } else if due(&mut stream.clocks.silence) {
            self.break_silence(id);
        }
        // One deadline is handled at a time. If another is due, the timer fires again.
        if self.streams.get(id).is_some() {
            self.arm(id);
        }
    }

    fn token_expired(&mut self, id: StreamId) {
        let stream = &self.streams[id];
        match stream.purpose {
            // The client comes back with a fresh token, and the call goes on meanwhile.
            Purpose::Calls if stream.can_be_polled() => self.hang_up(id, Phase::Ending),
            Purpose::Calls => self.give_up(id, CancelReason::TokenExpired),
            Purpose::Subscription(_) | Purpose::Listener => self.end_listening(id),
        }
    }

    fn break_silence(&mut self, id: StreamId) {
        let stream = &self.streams[id];
        if let Some(exchange) = stream.exchange.filter(|_| stream.is_open) {
            if stream.unsent.is_empty() {
                self.exchanges[exchange].frame.get_or_insert_with(Frame::keep_alive);
            }
            self.note_activity(id);
        }
        self.open_events(id);
    }
}
