//! Keeps what a session's streams have sent, within its limits, and says what can be resumed.

use super::exchange::Phase;
use super::stream::Stream;
use super::{Event, StreamId, Transport};
use crate::http::Payload;
use crate::refusal::{Reason, Refusal};
use crate::session::{Backlog, EventId, Sent, SessionKey};

/// How many ended listeners a session can resume when they have missed nothing.
const STOPPED_KEPT: usize = 8;

impl Transport {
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
    pub(super) fn shelve(&mut self, id: StreamId) {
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

    /// Takes a stream that can be resumed away from its old connection, which must be dead.
    pub(super) fn claim_stream(
        &mut self,
        session: SessionKey,
        header: &[u8],
    ) -> Result<EventId, Refusal> {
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

    pub(super) fn find_stream(&self, session: SessionKey, place: EventId) -> Option<StreamId> {
        let is_named =
            |id: &StreamId| self.streams[*id].position.is_some_and(|it| it.stream == place.stream);
        self.sessions[session].streams.iter().copied().find(is_named)
    }

    pub(super) fn trim_backlog(&mut self, session: SessionKey) {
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
