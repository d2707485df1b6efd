//! How a session begins and ends, and the methods that change it.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::calls::Duty;
use super::exchange::Phase;
use super::subscriptions::Subscriber;
use super::{CallId, CancelReason, CommandError, Event, Exchange, SessionEnd, Transport};
use crate::admission::{Forms, overloaded};
use crate::auth::Principal;
use crate::config::Handshake;
use crate::http::{Frame, Response, ResponseHead};
use crate::json::{Json, Raw};
use crate::message::{
    Content, Envelope, Error, Filter, LogLevel, Notification, Request, Topic, wire,
};
use crate::refusal::{Quoted, Reason, Refusal};
use crate::revision::Revision;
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

    pub(super) fn initialize(
        &mut self,
        exchange: Exchange,
        message: &Envelope,
        principal: Option<&Principal>,
        forms: Forms,
    ) {
        let id = message.id().expect("a request has an id");
        let (response, session) = match read_terms(message, principal) {
            Err(error) => (wire::error(Some(id), &error), None),
            Ok(terms) => {
                let result = self.settings().description.initialize_result(terms.revision);
                match self.open_session(terms) {
                    Ok(session) => (wire::result(id, result), session),
                    Err(refusal) => return self.refuse(exchange, message.refuse(refusal)),
                }
            }
        };
        let (mut response, frame) = match forms {
            Forms::Events => {
                let frame = Frame::message(None, response.into());
                (Response { head: ResponseHead::events(), body: None }, Some(frame))
            }
            Forms::Both | Forms::Json => (Response::json(200, response), None),
        };
        if let Some(session) = session {
            response.head.add("mcp-session-id", self.sessions[session].id.to_string());
        }
        if let Some(session) = session.filter(|_| self.cluster.is_some()) {
            return self.await_record(session, exchange, response, frame);
        }
        self.exchanges[exchange].frame = frame;
        self.reply(exchange, response);
    }

    fn open_session(&mut self, terms: Terms) -> Result<Option<SessionKey>, Refusal> {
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

    /// Acts on `notifications/cancelled`. Without a session the id could be anyone's.
    pub(super) fn cancel_by_id(&mut self, session: Option<SessionKey>, id: Option<Raw<'_>>) {
        let (Some(session), Some(id)) = (session, id) else {
            return;
        };
        let calls = self.sessions[session].streams.iter().flat_map(|&it| &self.streams[it].calls);
        let is_named = |call: &CallId| {
            self.calls[*call].request.envelope().id().is_some_and(|own| own.is_same_id(id))
        };
        for call in calls.copied().filter(is_named).collect::<Vec<_>>() {
            self.announce_cancel(call, CancelReason::Requested);
            self.end_call(call, None);
        }
    }

    pub(super) fn set_log_level(
        &mut self,
        session: Option<SessionKey>,
        request: &Request,
    ) -> Result<(), Error> {
        let level = request.envelope().param("level").and_then(LogLevel::read);
        let level = level.ok_or_else(|| {
            Error::invalid_params("'level' must be a log level, such as \"info\"")
        })?;
        if let Some(session) = session {
            self.sessions[session].terms.log_level = level;
            self.save(session);
        }
        Ok(())
    }

    pub(super) fn propose_uri(&mut self, call: CallId, request: Request) -> Result<(), Error> {
        let topic = Topic::Resource(uri(&request)?);
        if !topic.is_offered(&self.settings().description) {
            return Err(Error::method_not_found(request.method()));
        }
        self.propose(call, request, Filter::only(topic));
        Ok(())
    }

    /// Finishes `resources/subscribe`, once the application has seen its filter.
    pub(super) fn subscribe_uri(&mut self, call: CallId, filter: &Filter) -> Result<Json, Error> {
        let call = &mut self.calls[call];
        call.duty = Duty::Request;
        let uri = uri(&call.request)?;
        let topic = Topic::Resource(uri.clone());
        if !filter.topics().any(|allowed| *allowed == topic) {
            return Err(Error::invalid_params(format!(
                "the server does not report on {}",
                Quoted(&*uri)
            )));
        }
        if let Some(key) = self.streams[call.stream].session {
            let limit = self.config.0.limits.filter_bytes;
            let Terms { uris, owner, .. } = &mut self.sessions[key].terms;
            // Counted as a filter would spell them, so that many short ones have a cost too.
            let size: usize = uris.iter().chain([&uri]).map(|uri| uri.len() + r#""","#.len()).sum();
            if !uris.contains(&uri) && size > limit {
                return Err(Error::invalid_params(format!(
                    "the session's URIs would be larger than {limit} bytes (limits.filter_bytes)"
                )));
            }
            uris.insert(uri);
            self.topics.add(topic, owner, Subscriber::Session(key));
            self.save(key);
        }
        Ok(Json::empty_object())
    }

    pub(super) fn unsubscribe(
        &mut self,
        session: Option<SessionKey>,
        request: &Request,
    ) -> Result<(), Error> {
        let uri = uri(request)?;
        if let Some(key) = session {
            let Terms { uris, owner, .. } = &mut self.sessions[key].terms;
            uris.remove(&uri);
            self.topics.remove(&Topic::Resource(uri), owner, Subscriber::Session(key));
            self.save(key);
        }
        Ok(())
    }
}

fn read_terms(initialize: &Envelope, principal: Option<&Principal>) -> Result<Terms, Error> {
    let asked = initialize.param("protocolVersion").and_then(Raw::string);
    let asked = asked
        .ok_or_else(|| Error::invalid_params("initialize needs a string 'protocolVersion'"))?;
    let capabilities =
        initialize.param("capabilities").filter(|it| !it.is_null()).unwrap_or(Raw::EMPTY_OBJECT);
    if !capabilities.is_object() {
        return Err(Error::invalid_params("'capabilities' must be an object"));
    }
    Ok(Terms {
        owner: Principal::owner(principal),
        revision: Revision::parse(&asked)
            .filter(|it| it.has_handshake())
            .unwrap_or(Revision::LAST_HANDSHAKE),
        capabilities: capabilities.to_json(),
        info: initialize.param("clientInfo").filter(|it| it.is_object()).map(Raw::to_json),
        log_level: LogLevel::UNSET,
        uris: BTreeSet::new(),
    })
}

fn uri(request: &Request) -> Result<Arc<str>, Error> {
    let uri = request.envelope().param("uri").and_then(|uri| uri.parse::<String>().ok());
    uri.map(Arc::from).ok_or_else(|| Error::invalid_params("'uri' must be a string"))
}
