//! The methods that set a session's terms: `initialize`, the log level and resource subscriptions.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;

use super::calls::Duty;
use super::publish::Subscriber;
use super::{CallId, Exchange, Transport};
use crate::admission::Forms;
use crate::auth::Principal;
use crate::http::{Frame, Response, ResponseHead};
use crate::json::{Json, Raw};
use crate::message::{Envelope, Error, Filter, LogLevel, Request, Topic, wire};
use crate::refusal::Quoted;
use crate::revision::Revision;
use crate::session::{SessionKey, Terms};

impl Transport {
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
