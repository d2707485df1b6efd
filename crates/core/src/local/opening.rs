//! `initialize`: its checks, the session that it may open, and its answer.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::ToString;
use alloc::sync::Arc;

use super::Local;
use super::exchanges::Phase;
use super::notice::Notice;
use super::streams::Stream;
use crate::admission::Framing;
use crate::auth::Principal;
use crate::config::Settings;
use crate::ids::{CallId, Exchange, SessionId};
use crate::json::{Json, Object, Raw};
use crate::message::{Request, without_changes};
use crate::refusal::{Reason, Refusal};
use crate::rpc::{Error, Field};
use crate::session::{Session, Terms};

const SESSION_HEADER: &str = "mcp-session-id";

/// An `initialize` that has passed its checks, for [`Local::open_session`].
pub(crate) struct NewSession {
    terms: Terms,
    initialize: Initialize,
}

/// An `initialize` whose session is open, and which [`Local::confirm_session`] is to answer.
pub(crate) struct OpenedSession {
    session: SessionId,
    initialize: Initialize,
}

/// What it takes to answer an `initialize`.
pub(super) struct Initialize {
    /// Its client is as that has described itself.
    request: Request,
    framing: Framing,
    cost: usize,
}

impl NewSession {
    pub(crate) fn refuse(&self, refusal: Refusal) -> Refusal {
        self.initialize.refuse(refusal)
    }
}

impl OpenedSession {
    pub(crate) fn session(&self) -> SessionId {
        self.session
    }
}

impl Initialize {
    fn refuse(&self, refusal: Refusal) -> Refusal {
        refusal
            .addressed_to(self.request.envelope())
            .with_context(self.request.head().host_context())
    }
}

impl Local {
    /// Answers `initialize`. One that needs a session is returned instead, for
    /// [`Self::open_session`].
    pub(super) fn initialize(
        &mut self,
        exchange: Exchange,
        mut request: Request,
        framing: Framing,
        cost: usize,
    ) -> Option<Box<NewSession>> {
        let settings = self.cx.settings();
        let terms = match read_terms(&request, settings) {
            Ok(terms) => terms,
            Err(error) => {
                let call = self.add_call(exchange, Initialize { request, framing, cost });
                self.calls.fail(&mut self.cx, &mut self.streams, call, error);
                return None;
            }
        };
        let opens_session =
            cfg!(feature = "sessions") && (settings.has_sessions() || framing == Framing::Lines);
        let limit = settings.limits.session_info_bytes;
        self.cx
            .exchanges_mut()
            .amend_outcome(exchange, |it| it.set_terms(Some(terms.revision), None));
        let client = &mut Arc::make_mut(&mut request.0).client;
        client.revision = terms.revision;
        client.capabilities = Some(terms.capabilities.clone());
        client.info = terms.info.clone();
        let initialize = Initialize { request, framing, cost };
        if !opens_session {
            self.reply_to_initialize(exchange, initialize);
            return None;
        }
        let kept = terms.info.iter().chain([&terms.capabilities]).map(|it| it.as_bytes().len());
        if kept.sum::<usize>() > limit {
            let refusal = Reason::InvalidMessage.because(format!(
                "capabilities and clientInfo are larger than {limit} bytes (limits.session_info_bytes)"
            ));
            self.cx.refuse(exchange, initialize.refuse(refusal));
            return None;
        }
        Some(Box::new(NewSession { terms, initialize }))
    }

    /// Opens the session, or else refuses the exchange.
    pub(super) fn open_session(
        &mut self,
        exchange: Exchange,
        new_session: NewSession,
    ) -> Option<OpenedSession> {
        let NewSession { terms, initialize } = new_session;
        let session = SessionId(self.cx.draw());
        let mut opened = Session::new(session, terms, 0);
        if initialize.framing == Framing::Lines {
            opened.bind();
        }
        if let Err(refusal) = self.sessions().add_session(opened) {
            self.cx.refuse(exchange, initialize.refuse(refusal));
            return None;
        }
        Some(OpenedSession { session, initialize })
    }

    /// Answers the `initialize` of a session that is open. A replica first waits for its record.
    pub(super) fn confirm_session(&mut self, exchange: Exchange, mut opened: OpenedSession) {
        Arc::make_mut(&mut opened.initialize.request.0).client.session = Some(opened.session);
        self.reply_to_initialize(exchange, opened.initialize);
    }

    /// Answers `initialize`, with the transport's own result for `None`. Only a result tells the
    /// client of its session.
    pub(super) fn conclude_initialize(
        &mut self,
        call: CallId,
        outcome: Result<Option<Json>, Error>,
    ) {
        let request = self.calls[call].request().clone();
        let exchange = self.streams[self.calls[call].stream()].exchange();
        let outcome = outcome.and_then(|result| match result {
            None => Ok(self.cx.settings().description.initialize_result(request.revision())),
            Some(own) if own.raw().is_object() => {
                let rest = Object::copy(own.raw(), &["protocolVersion", "resultType"]);
                Ok(rest.plain("protocolVersion", request.revision().as_str()).finish())
            }
            Some(_) => Err(Error::internal("the server's result is not a JSON object")),
        });
        let outcome = outcome.map(|result| fit_promises(result, request.session()));
        let told = exchange.filter(|_| outcome.is_ok());
        self.calls.conclude(&mut self.cx, &mut self.streams, call, outcome);
        match (request.session(), told) {
            (Some(session), Some(exchange)) => {
                self.cx.exchanges_mut().add_header(exchange, SESSION_HEADER, session.to_string())
            }
            (Some(session), None) => self.cx.notice(Notice::UnwantedSession(session)),
            (None, _) => {}
        }
    }

    fn reply_to_initialize(&mut self, exchange: Exchange, initialize: Initialize) {
        let call = self.add_call(exchange, initialize);
        if !self.cx.settings().offers_setup {
            return self.conclude_initialize(call, Ok(None));
        }
        let (stream, request) = (self.calls[call].stream(), self.calls[call].request().clone());
        self.calls.offer_request(&mut self.cx, call, request);
        self.streams.start_deadlines(&self.cx, stream, self.cx.limits().decision_time);
    }

    /// Makes a call of `initialize`. Its head waits, since it must carry the session id.
    fn add_call(&mut self, exchange: Exchange, initialize: Initialize) -> CallId {
        let Initialize { request, framing, cost } = initialize;
        let stream = || Stream::answer_only(exchange, request.revision(), framing, cost);
        let stream = self.streams.insert(&mut self.cx, stream, None, request.principal());
        self.cx.exchanges_mut().enter(exchange, Phase::Serving(stream));
        self.cx.exchanges_mut().take_outcome(exchange);
        self.calls.insert(&mut self.streams, stream, request)
    }
}

/// Only a session has a way to hear of changes, so only its client is promised any.
fn fit_promises(result: Json, session: Option<SessionId>) -> Json {
    match session {
        Some(_) => result,
        None => without_changes(result.raw()).unwrap_or(result),
    }
}

fn read_terms(request: &Request, settings: &Settings) -> Result<Terms, Error> {
    let initialize = request.envelope();
    let asked = initialize.get(Field::ProtocolVersion).and_then(Raw::string);
    let asked = asked
        .ok_or_else(|| Error::invalid_params("initialize needs a string 'protocolVersion'"))?;
    let capabilities = initialize.given(Field::InitialCapabilities).unwrap_or(Raw::EMPTY_OBJECT);
    if !capabilities.is_object() {
        return Err(Error::invalid_params("'capabilities' must be an object"));
    }
    Ok(Terms {
        owner: Principal::owner(request.principal()),
        revision: settings.description.negotiate(&asked),
        capabilities: capabilities.to_json(),
        info: initialize
            .get(Field::InitialClientInfo)
            .filter(|it| it.is_object())
            .map(Raw::to_json),
        log_level: settings.log_level,
        uris: BTreeSet::new(),
    })
}
