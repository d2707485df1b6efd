//! A session's GET: new listeners, resumed streams, and the backlog that feeds both.

use super::exchange::Phase;
use super::stream::{Purpose, Stream};
use super::{Event, Exchange, Life, StreamId, Transport};
use crate::admission::{Admitted, Forms};
use crate::http::Payload;
use crate::refusal::{Reason, Refusal};
use crate::session::{Backlog, EventId, Sent, SessionKey};

/// How many ended listeners a session can resume when they have missed nothing.
const STOPPED_KEPT: usize = 8;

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

    /// Takes a stream that can be resumed away from its old connection, which must be dead.
    fn claim_stream(&mut self, session: SessionKey, header: &[u8]) -> Result<EventId, Refusal> {
        let from = self.check_resume(session, header)?;
        if let Some(stream) = self.find_stream(session, from) {
            self.hang_up(stream, Phase::Aborting);
        }
        // What that put into the backlog may have pushed out what is needed.
        self.check_resume(session, header)
    }

    /// Where to resume from, if everything after that place can still be sent.
    ///
    /// The refusal is a 400. Clients loop on an empty stream, and drop their session on a 404.
    fn check_resume(&self, key: SessionKey, header: &[u8]) -> Result<EventId, Refusal> {
        let cannot =
            |why: &str| Reason::CannotResume.because(alloc::format!("cannot resume: {why}"));
        let from =
            EventId::read(header).ok_or_else(|| cannot("Last-Event-ID is not an id of ours"))?;
        let session = &self.sessions[key];
        if from.stream.epoch < session.epoch {
            return Err(cannot("the call was lost with the replica that ran it"));
        }
        let is_in_reach = |id: StreamId| {
            let Stream { position, unsent, calls, .. } = &self.streams[id];
            let pulled = position.map_or(0, |position| position.count);
            let end = pulled + unsent.len() as u64;
            let goes_on = from.stream.is_listener || !calls.is_empty();
            pulled <= from.count && (from.count < end || (from.count == end && goes_on))
        };
        let can_resume = session.backlog().continues(from)
            || session.stopped.contains(&from)
            || self.find_stream(key, from).is_some_and(is_in_reach);
        match can_resume {
            true => Ok(from),
            false => Err(cannot(
                "the stream has nothing after this event, or no longer keeps all of it \
                 (limits.replay_bytes, limits.replay_time)",
            )),
        }
    }

    fn find_stream(&self, session: SessionKey, place: EventId) -> Option<StreamId> {
        let is_named =
            |id: &StreamId| self.streams[*id].position.is_some_and(|it| it.stream == place.stream);
        self.sessions[session].streams.iter().copied().find(is_named)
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

    /// Gives a message its place in a session's stream, and keeps it for replay.
    pub(super) fn log(
        &mut self,
        id: StreamId,
        payload: &Payload,
        was_pulled: bool,
    ) -> Option<EventId> {
        let Stream { session: Some(session), position: Some(position), .. } = &mut self.streams[id]
        else {
            return None;
        };
        position.count += 1;
        let (session, event) = (*session, *position);
        let sent = Sent { at: self.now.instant(), id: event, payload: payload.clone(), was_pulled };
        self.sessions.change_backlog(session, |backlog| backlog.record(sent));
        if was_pulled {
            self.trim_backlog(session);
        }
        Some(event)
    }

    /// Moves what the stream has not sent into the backlog. The caller trims that.
    fn shelve(&mut self, id: StreamId) {
        while let Some(payload) = self.take_unsent(id) {
            self.log(id, &payload, false);
        }
    }

    /// Drops a stream that has neither an exchange nor calls. A resume can still bring it back.
    pub(super) fn retire(&mut self, id: StreamId) {
        self.shelve(id);
        let Stream { session, position, .. } = self.streams[id];
        self.remove_stream(id);
        let Some(session) = session else {
            return;
        };
        if let Some(position) = position.filter(|position| position.stream.is_listener) {
            let stopped = &mut self.sessions[session].stopped;
            stopped.drain(..(stopped.len() + 1).saturating_sub(STOPPED_KEPT));
            stopped.push(position);
        }
        self.trim_backlog(session);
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

    fn trim_backlog(&mut self, session: SessionKey) {
        let (each, total) = (self.limits().replay_bytes, self.limits().total_replay_bytes);
        self.drop_backlog(session, |backlog| backlog.bytes() > each && backlog.len() > 1);
        while let Some(excess @ 1..) = self.sessions.backlog_bytes().checked_sub(total)
            && let Some((oldest, session)) = self.sessions.oldest_backlog()
        {
            let enough = self.sessions[session].backlog().bytes().saturating_sub(excess);
            self.drop_backlog(session, |it| it.bytes() > enough && it.oldest() == Some(oldest));
        }
    }

    /// Drops the session's oldest messages for as long as `is_over` says so.
    pub(super) fn drop_backlog(&mut self, key: SessionKey, is_over: impl Fn(&Backlog) -> bool) {
        let messages = self.sessions.change_backlog(key, |backlog| {
            let mut unsent = 0;
            while is_over(backlog) {
                unsent += usize::from(backlog.drop_oldest());
            }
            unsent
        });
        if messages > 0 {
            self.tell(Event::Dropped { session: self.sessions[key].id, messages });
        }
    }
}
