//! The methods that set a session's terms: `initialize`, the log level and resource subscriptions.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;

use super::topics::Subscriber;
use super::{Local, Notice};
use crate::admission::Forms;
use crate::auth::Principal;
use crate::budget::cost;
use crate::config::Handshake;
use crate::http::{Frame, HostContext, RequestHead, Response, ResponseHead};
use crate::ids::{CallId, Exchange, SessionId, SessionKey};
use crate::json::{Json, Raw};
use crate::message::{Filter, LogLevel, Request, Topic};
use crate::refusal::{Reason, Refusal};
use crate::revision::Revision;
use crate::rpc::{Envelope, Error, wire};
use crate::session::{Session, Terms, spelled};
use crate::text::Quoted;

/// An `initialize` that has passed its checks, for [`Local::open_session`].
pub(crate) struct Opening {
    message: Envelope,
    context: HostContext,
    terms: Terms,
    forms: Forms,
    response: Json,
}

/// The response that tells a client of its new session, for [`Local::welcome`].
pub(crate) struct Welcome {
    session: SessionId,
    forms: Forms,
    response: Json,
}

impl Opening {
    pub(crate) fn refuse(&self, refusal: Refusal) -> Refusal {
        refusal.addressed_to(&self.message).with_context(&self.context)
    }
}

impl Welcome {
    pub(crate) fn session(&self) -> SessionId {
        self.session
    }
}

impl Local {
    /// Answers `initialize`, unless it opens a session.
    #[cold]
    pub(super) fn initialize(
        &mut self,
        exchange: Exchange,
        head: &RequestHead,
        message: &Envelope,
        principal: Option<&Principal>,
        forms: Forms,
    ) -> Option<Box<Opening>> {
        let id = message.id().expect("a request has an id");
        let terms = match read_terms(message, principal) {
            Ok(terms) => terms,
            Err(error) => {
                self.answer_initialize(exchange, forms, wire::error(Some(id), &error), None);
                return None;
            }
        };
        self.cx.outcomes.amend(exchange, |it| it.set_terms(Some(terms.revision), None));
        let settings = self.cx.settings();
        let response = wire::result(id, settings.description.initialize_result(terms.revision));
        if settings.handshake != Handshake::Sessions && forms != Forms::Lines {
            self.answer_initialize(exchange, forms, response, None);
            return None;
        }
        let limit = settings.limits.session_info_bytes;
        let kept = terms.info.iter().chain([&terms.capabilities]).map(|it| it.as_bytes().len());
        let kept = kept.sum::<usize>();
        let context = head.host_context().clone();
        let opening = Opening { message: message.clone(), context, terms, forms, response };
        if kept > limit {
            let refusal = Reason::InvalidMessage.because(format!(
                "capabilities and clientInfo are larger than {limit} bytes (limits.session_info_bytes)"
            ));
            self.cx.refuse(exchange, opening.refuse(refusal));
            return None;
        }
        Some(Box::new(opening))
    }

    /// Opens the session, or else refuses the exchange.
    #[cold]
    pub(crate) fn open_session(&mut self, exchange: Exchange, opening: Opening) -> Option<Welcome> {
        let Opening { message, context, terms, forms, response } = opening;
        let session = SessionId(self.cx.seed.draw());
        let mut opened = Session::new(session, terms, 0);
        if forms == Forms::Lines {
            opened.bind();
        }
        if let Err(refusal) = self.add_session(opened) {
            self.cx.refuse(exchange, refusal.addressed_to(&message).with_context(&context));
            return None;
        }
        Some(Welcome { session, forms, response })
    }

    pub(crate) fn welcome(&mut self, exchange: Exchange, welcome: Welcome) {
        self.answer_initialize(exchange, welcome.forms, welcome.response, Some(welcome.session));
    }

    fn answer_initialize(
        &mut self,
        exchange: Exchange,
        forms: Forms,
        message: Json,
        session: Option<SessionId>,
    ) {
        self.cx.finish(exchange, |outcome| {
            outcome.set_terms(outcome.revision(), session);
            outcome.set_status(200);
            outcome.set_message_sent(&message);
        });
        let mut response = match forms {
            Forms::Events => {
                self.cx.exchanges.send_frame(exchange, Frame::message(None, message.into()));
                Response { head: ResponseHead::events(), body: None }
            }
            Forms::Both | Forms::Json | Forms::Lines => Response::json(200, message),
        };
        if let Some(session) = session {
            response.head.add("mcp-session-id", session.to_string());
        }
        self.cx.exchanges.reply(exchange, response);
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
            self.cx.sessions.set_log_level(session, level);
            self.terms_changed(session);
        }
        Ok(())
    }

    pub(super) fn propose_uri(&mut self, call: CallId, request: Request) -> Result<(), Error> {
        let topic = Topic::Resource(uri(&request)?);
        if !topic.is_offered(&self.cx.settings().description) {
            return Err(Error::method_not_found(request.method()));
        }
        self.calls.offer_listen(&mut self.cx, call, request, Filter::of([topic]));
        Ok(())
    }

    /// Finishes `resources/subscribe`, once the application has seen its filter.
    pub(super) fn subscribe_uri(&mut self, call: CallId, filter: &Filter) -> Result<Json, Error> {
        let call = &self.calls[call];
        let uri = uri(call.request())?;
        let topic = Topic::Resource(uri.clone());
        if !filter.topics().any(|allowed| *allowed == topic) {
            return Err(Error::invalid_params(format!(
                "the server does not report on {}",
                Quoted(&*uri)
            )));
        }
        if let Some(key) = self.streams[call.stream()].session() {
            self.add_uri(key, uri)?;
        }
        Ok(Json::empty_object())
    }

    pub(super) fn add_uri(&mut self, key: SessionKey, uri: Arc<str>) -> Result<(), Error> {
        let limit = self.limits().filter_bytes;
        let session = &self.cx.sessions[key];
        let Terms { uris, owner, .. } = session.terms();
        if uris.contains(&uri) {
            return Ok(());
        }
        if session.uri_bytes() + spelled(&uri) > limit {
            return Err(Error::invalid_params(format!(
                "the session's URIs would be larger than {limit} bytes (limits.filter_bytes)"
            )));
        }
        let owner = owner.clone();
        self.free_session_memory(&owner, cost::topics((1, spelled(&uri))))
            .map_err(|refusal| Error::internal(refusal.to_string()))?;
        self.cx.topics.add(&Topic::Resource(uri.clone()), &owner, Subscriber::Session(key));
        self.cx.sessions.add_uri(key, uri);
        self.terms_changed(key);
        Ok(())
    }

    pub(super) fn unsubscribe_uri(
        &mut self,
        session: Option<SessionKey>,
        request: &Request,
    ) -> Result<(), Error> {
        let uri = uri(request)?;
        if let Some(key) = session {
            self.cx.sessions.remove_uri(key, &uri);
            let owner = &self.cx.sessions[key].terms().owner;
            self.cx.topics.remove(&Topic::Resource(uri), owner, Subscriber::Session(key));
            self.terms_changed(key);
        }
        Ok(())
    }

    fn terms_changed(&mut self, session: SessionKey) {
        if !self.cx.sessions[session].is_bound() {
            self.cx.notice(Notice::SessionChanged(self.cx.sessions[session].id()));
        }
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
