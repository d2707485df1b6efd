//! How a session begins and ends.

use alloc::format;

use super::exchange::Phase;
use super::publish::Subscriber;
use super::{CancelReason, CommandError, Event, Exchange, SessionEnd, Transport};
use crate::admission::overloaded;
use crate::config::Handshake;
use crate::http::Response;
use crate::message::{Content, Notification, Topic};
use crate::refusal::{Reason, Refusal};
use crate::session::{Session, SessionId, SessionKey, Terms};
use crate::time::{Instant, Now, earliest};

impl Transport {
    /// Sends a notification that belongs to no call on a session's listener.
    ///
    /// A log message follows the session's level. Progress belongs to a call, and is left out.
    pub fn notify_session(
        &mut self,
        now: Now,
        session: SessionId,
        notification: Notification,
    ) -> Result<(), CommandError> {
        self.now.advance_to(now);
        let key = self.sessions.find(session).ok_or(CommandError::Ended)?;
        let floor = self.sessions[key].terms.log_level;
        if !matches!(notification.0, Content::Log { level, .. } if level < floor)
            && let Some(message) = notification.0.into_message(None)
        {
            self.send_to_session(key, message.into());
        }
        Ok(())
    }

    /// Ends a session. Its calls get an error, and its id gets 404 from now on.
    pub fn close_session(&mut self, now: Now, session: SessionId) -> Result<(), CommandError> {
        self.now.advance_to(now);
        let key = self.sessions.find(session).ok_or(CommandError::Ended)?;
        self.end_session(key, SessionEnd::Closed);
        Ok(())
    }

    pub(super) fn open_session(&mut self, terms: Terms) -> Result<Option<SessionKey>, Refusal> {
        if self.settings().handshake != Handshake::Sessions {
            return Ok(None);
        }
        let kept = terms.info.iter().chain([&terms.capabilities]).map(|it| it.as_bytes().len());
        let limit = self.limits().session_info_bytes;
        if kept.sum::<usize>() > limit {
            return Err(Reason::InvalidMessage.because(format!(
                "capabilities and clientInfo are larger than {limit} bytes (limits.session_info_bytes)"
            )));
        }
        self.check_backend()?;
        let id = SessionId(self.seed.draw());
        self.add_session(Session::new(id, terms, 0)).map(Some)
    }

    pub(super) fn add_session(&mut self, session: Session) -> Result<SessionKey, Refusal> {
        if self.sessions.len() >= self.limits().sessions {
            let idle = self.sessions.most_expendable();
            self.end_session(
                idle.ok_or_else(|| overloaded("busy sessions", "sessions"))?,
                SessionEnd::Evicted,
            );
        }
        let key = self.sessions.insert(self.now.instant(), session);
        let Session { id, terms, .. } = &self.sessions[key];
        for uri in &terms.uris {
            self.topics.add(Topic::Resource(uri.clone()), &terms.owner, Subscriber::Session(key));
        }
        self.events.push_back(Event::SessionOpened { session: *id });
        Ok(key)
    }

    pub(super) fn serve_delete(&mut self, exchange: Exchange, session: SessionKey) {
        self.end_session(session, SessionEnd::Deleted);
        self.reply(exchange, Response::empty(200));
    }

    pub(super) fn end_session(&mut self, key: SessionKey, reason: SessionEnd) {
        for stream in self.sessions[key].listeners.clone() {
            self.hang_up(stream, Phase::Ending);
        }
        for stream in self.sessions[key].streams.clone() {
            // What is left of the stream still goes out, but without ids.
            self.leave_session(stream);
            if reason != SessionEnd::Moved || self.streams[stream].exchange.is_none() {
                self.give_up(stream, CancelReason::SessionEnded);
            }
        }
        self.fail_questions(self.sessions[key].questions.clone(), "the session ended");
        let session = self.sessions.remove(key);
        for uri in session.terms.uris {
            self.topics.remove(
                &Topic::Resource(uri),
                &session.terms.owner,
                Subscriber::Session(key),
            );
        }
        self.unsave(session.id, reason);
        self.events.push_back(Event::SessionEnded { session: session.id, reason });
    }

    pub(super) fn next_session_deadline(&self) -> Option<Instant> {
        earliest([self.idle_deadline().map(|it| it.0), self.backlog_deadline().map(|it| it.0)])
    }

    pub(super) fn expire_sessions(&mut self) {
        let now = self.now.instant();
        while let Some((_, key)) = self.idle_deadline().filter(|(at, _)| *at <= now) {
            self.end_session(key, SessionEnd::Expired);
        }
        while let Some((_, key)) = self.backlog_deadline().filter(|(at, _)| *at <= now) {
            let kept_for = self.limits().replay_time;
            self.drop_backlog(key, |backlog| {
                backlog.oldest().is_some_and(|at| at + kept_for <= now)
            });
        }
    }

    fn idle_deadline(&self) -> Option<(Instant, SessionKey)> {
        self.sessions
            .longest_idle()
            .map(|(since, key)| (since + self.limits().session_idle_time, key))
    }

    fn backlog_deadline(&self) -> Option<(Instant, SessionKey)> {
        self.sessions.oldest_backlog().map(|(since, key)| (since + self.limits().replay_time, key))
    }
}
