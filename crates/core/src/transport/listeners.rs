//! A session's GET: a new listener or a resumed stream, and what waits for a listener.

use super::exchange::Phase;
use super::stream::{Purpose, Stream};
use super::{Exchange, Life, StreamId, Transport};
use crate::admission::{Admitted, Forms};
use crate::http::Payload;
use crate::session::{Backlog, EventId, SessionKey};

impl Transport {
    pub(super) fn serve_get(
        &mut self,
        exchange: Exchange,
        admitted: &Admitted,
        session: SessionKey,
    ) {
        let mut last_event = admitted.head.header("last-event-id").filter(|id| !id.is_empty());
        // A listener from before a takeover starts anew. It is told that it may have missed changes
        // each time that it comes so, since it may have read nothing on its last attempt.
        let epoch = self.sessions[session].epoch;
        let is_obsolete = |id: EventId| id.stream.is_listener && id.stream.epoch < epoch;
        if last_event.take_if(|id| EventId::read(id).is_some_and(is_obsolete)).is_some() {
            self.resynchronise_session(session);
        }
        let from = match last_event.map(|id| self.claim_stream(session, id)).transpose() {
            Ok(from) => from,
            Err(refusal) => return self.refuse(exchange, refusal),
        };
        let is_listener = from.is_none_or(|from| from.stream.is_listener);
        let id = match from.and_then(|from| self.find_stream(session, from)) {
            // It is put aside whole, and then rewound like a stream that has ended.
            Some(running) => {
                self.shelve(running);
                running
            }
            None => {
                let purpose = if is_listener { Purpose::Listener } else { Purpose::Calls };
                let revision = self.sessions[session].terms.revision;
                self.add_stream(
                    Stream::new(purpose, exchange, revision, Forms::Events),
                    Some(session),
                    None,
                )
            }
        };
        let token = self.token_deadline(admitted.principal.as_ref());
        let stream = &mut self.streams[id];
        (stream.exchange, stream.position) = (Some(exchange), from);
        (stream.clocks.token, stream.clocks.resume) = (token, None);
        self.exchanges[exchange].phase = Phase::Serving(id);
        if let Some(from) = from {
            self.sessions[session].stopped.retain(|stopped| stopped.stream != from.stream);
            for payload in
                self.sessions.change_backlog(session, |it| it.take_after(from.stream, from.count))
            {
                self.queue(id, payload);
            }
        }
        match self.streams[id].is_open {
            true => self.send_events_head(id),
            false => self.open_events(id),
        }
        if is_listener {
            self.add_listener(session, id);
        }
        self.trim_backlog(session);
    }

    fn add_listener(&mut self, session: SessionKey, id: StreamId) {
        self.sessions[session].listeners.push(id);
        let listeners = &self.sessions[session].listeners;
        if listeners.len() > self.limits().session_listeners {
            self.hang_up(listeners[0], Phase::Ending);
        }
        if self.life != Life::Serving {
            self.hang_up(id, Phase::Ending);
        }
    }

    /// Queues a message for whichever listener is the newest when it is pulled.
    pub(super) fn send_to_session(&mut self, session: SessionKey, payload: Payload) {
        let (now, limit) = (self.now.instant(), self.limits().stream_bytes);
        let before = self.sessions[session].backlog().waiting_bytes();
        let falls_behind = before > 0 && before <= limit && before + payload.len() > limit;
        self.sessions.change_backlog(session, |backlog| backlog.enqueue(now, payload));
        match self.sessions[session].listeners.last() {
            Some(&listener) if falls_behind => self.hang_up(listener, Phase::Ending),
            Some(&listener) => self.note_activity(listener),
            None => {}
        }
        self.trim_backlog(session);
    }

    /// The session's next queued message, if `id` is its newest listener.
    pub(super) fn take_waiting(&mut self, id: StreamId) -> Option<Payload> {
        let session = self.streams[id].session?;
        (self.sessions[session].listeners.last() == Some(&id))
            .then(|| self.sessions.change_backlog(session, Backlog::dequeue))?
    }

    /// Cuts the ties between a stream and its session.
    pub(super) fn leave_session(&mut self, id: StreamId) {
        let stream = &mut self.streams[id];
        stream.position = None;
        let Some(key) = stream.session.take() else {
            return;
        };
        let session = &mut self.sessions[key];
        session.streams.retain(|other| *other != id);
        let was_newest = session.listeners.last() == Some(&id);
        session.listeners.retain(|other| *other != id);
        if let Some(&next) = session.listeners.last().filter(|_| was_newest) {
            self.streams[next].exchange.into_iter().for_each(|exchange| self.wake(exchange));
        }
        self.sessions.rest(self.now.instant(), key);
    }
}
