//! Opens, fills, drains and ends streams.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::exchange::Phase;
use super::stream::{Purpose, Stream};
use super::{CancelReason, Event, StreamId, Timer, Transport};
use crate::admission::Forms;
use crate::auth::Principal;
use crate::http::{Action, Frame, Payload, Response, ResponseHead};
use crate::json::{Json, join};
use crate::session::SessionKey;
use crate::table::Id;

impl Transport {
    pub(super) fn add_stream(
        &mut self,
        mut stream: Stream,
        session: Option<SessionKey>,
        principal: Option<&Principal>,
    ) -> StreamId {
        stream.session = session;
        stream.clocks.token = self.token_deadline(principal);
        let id = self.streams.insert(stream);
        if let Some(session) = session {
            self.sessions[session].streams.push(id);
        }
        id
    }

    /// Makes the response an event stream, unless it is one.
    pub(super) fn open_events(&mut self, id: StreamId) {
        let stream = &mut self.streams[id];
        if stream.is_open || stream.exchange.is_none() {
            return;
        }
        stream.is_open = true;
        self.counts.streams += 1;
        if let (Some(session), None) = (stream.session, stream.position) {
            let is_listener = matches!(stream.purpose, Purpose::Listener);
            stream.position = Some(self.sessions[session].name_stream(is_listener));
        }
        self.send_events_head(id);
    }

    /// Starts the response of an open stream's exchange. Some clients and proxies pass on no head
    /// until a byte of the body follows, so one always does.
    pub(super) fn send_events_head(&mut self, id: StreamId) {
        let stream = &self.streams[id];
        let exchange = stream.exchange.expect("a stream is opened or resumed on an exchange");
        self.exchanges[exchange].frame = match stream.position {
            Some(position) if stream.revision.primes_streams() => {
                Some(Frame::priming(position, exchange.key().serial, self.config.0.retry))
            }
            _ => stream.unsent.is_empty().then(Frame::keep_alive),
        };
        self.send_head(exchange, ResponseHead::events());
        self.note_activity(id);
        self.arm(id);
    }

    /// Sends a message, and opens the stream for it.
    pub(super) fn send(&mut self, id: StreamId, payload: Payload) {
        self.queue(id, payload);
        self.open_events(id);
    }

    /// Adds a message. If the stream is not open, it waits there.
    pub(super) fn queue(&mut self, id: StreamId, payload: Payload) {
        let stream = &mut self.streams[id];
        if !stream.is_reachable() {
            return;
        }
        stream.unsent_bytes += payload.len();
        self.counts.unsent_bytes += payload.len();
        stream.unsent.push_back(payload);
        self.note_activity(id);
    }

    /// An open stream has something to pull, which puts off its next comment.
    pub(super) fn note_activity(&mut self, id: StreamId) {
        let stream = &mut self.streams[id];
        if let Some(exchange) = stream.exchange.filter(|_| stream.is_open) {
            stream.clocks.silence = self.config.0.keep_alive.map(|it| self.now.after(it));
            self.wake(exchange);
        }
    }

    /// The next action of the stream's exchange.
    pub(super) fn pull(&mut self, id: StreamId) -> Option<Action> {
        if !self.streams[id].is_open {
            return None;
        }
        if let Some(payload) = self.take_unsent(id).or_else(|| self.take_waiting(id)) {
            let event = self.log(id, &payload, true);
            return Some(Action::Sse(Frame::message(event, payload)));
        }
        let stream = &mut self.streams[id];
        match stream.purpose {
            Purpose::Calls if stream.calls.is_empty() => {
                self.remove_stream(id);
                return Some(Action::End);
            }
            Purpose::Calls => {}
            // These can be idle for hours.
            Purpose::Subscription(_) | Purpose::Listener => stream.unsent = VecDeque::new(),
        }
        None
    }

    pub(super) fn take_unsent(&mut self, id: StreamId) -> Option<Payload> {
        let stream = &mut self.streams[id];
        let payload = stream.unsent.pop_front()?;
        stream.unsent_bytes -= payload.len();
        self.counts.unsent_bytes -= payload.len();
        if stream.is_awaited && stream.unsent_bytes <= self.config.0.limits.stream_bytes / 2 {
            stream.is_awaited = false;
            for &call in &stream.calls {
                if core::mem::take(&mut self.calls[call].awaits_room) {
                    self.events.push_back(Event::Writable { call });
                }
            }
        }
        Some(payload)
    }

    /// Takes the last word of one of the stream's calls, which has been taken off its list.
    pub(super) fn call_ended(&mut self, id: StreamId, response: Option<Json>) {
        let stream = &mut self.streams[id];
        let is_last = stream.calls.is_empty();
        let stays_json = !stream.is_open && stream.forms != Forms::Events;
        match (response, stream.exchange) {
            (Some(response), Some(exchange)) if stays_json && !stream.is_batch => {
                self.remove_stream(id);
                return self.reply(exchange, Response::json(200, response));
            }
            (Some(response), _) if stays_json => self.queue(id, response.into()),
            (Some(response), _) => self.send(id, response.into()),
            (None, _) => {}
        }
        if is_last {
            self.calls_ended(id);
        }
    }

    fn calls_ended(&mut self, id: StreamId) {
        let stream = &mut self.streams[id];
        stream.clocks.calls = None;
        let Some(exchange) = stream.exchange else {
            return self.retire(id);
        };
        // A request must get JSON or a stream, even if it was cancelled and nothing will follow.
        if stream.is_open || (stream.unsent.is_empty() && stream.may_be_events()) {
            // An id would only invite the client to resume.
            if !stream.is_open {
                self.leave_session(id);
            }
            self.open_events(id);
            self.wake(exchange);
            return;
        }
        let stream = self.remove_stream(id);
        match stream.refusal {
            _ if !stream.unsent.is_empty() => {
                let responses: Vec<&[u8]> = stream.unsent.iter().map(|it| &it.shared[..]).collect();
                self.reply(
                    exchange,
                    Response::json(200, join(&[b"[", &responses.join(&b','), b"]"])),
                );
            }
            Some(refusal) => self.refuse(exchange, refusal),
            None => self.reply(exchange, Response::empty(202)),
        }
    }

    /// The stream has lost its exchange.
    pub(super) fn disconnect(&mut self, id: StreamId) {
        let (stream, settings) = (&mut self.streams[id], &self.config.0);
        stream.exchange = None;
        stream.clocks.silence = None;
        if stream.calls.is_empty() {
            self.retire(id);
        } else if stream.session.is_some() {
            stream.clocks.resume = Some(self.now.after(settings.limits.resume_time));
            self.arm(id);
        } else if stream.revision.has_handshake() && !settings.cancel_sessionless {
            while self.take_unsent(id).is_some() {}
        } else {
            self.give_up(id, CancelReason::Disconnected);
        }
    }

    /// Ends the stream's response from our side. What has not been pulled waits for a resume.
    pub(super) fn hang_up(&mut self, id: StreamId, how: Phase) {
        if let Some(exchange) = self.streams[id].exchange {
            self.set_phase(exchange, how);
            self.wake(exchange);
            self.disconnect(id);
        }
    }

    /// Ends a subscription or a listener. A stream of calls is left alone.
    pub(super) fn end_listening(&mut self, id: StreamId) {
        match self.streams[id].purpose {
            Purpose::Subscription(_) => self.close_subscription(id),
            Purpose::Listener => self.hang_up(id, Phase::Ending),
            Purpose::Calls => {}
        }
    }

    /// The one place where a stream is dropped. Its calls have ended.
    pub(super) fn remove_stream(&mut self, id: StreamId) -> Stream {
        self.leave_session(id);
        self.leave_topics(id);
        let mut stream = self.streams.remove(id).expect("a stream is removed once");
        self.timers.set(Timer::Stream(id), &mut stream.clocks.armed, None);
        self.counts.unsent_bytes -= stream.unsent_bytes;
        self.counts.streams -= usize::from(stream.is_open);
        stream
    }
}
