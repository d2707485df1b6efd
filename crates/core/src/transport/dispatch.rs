//! Gives each admitted message to whoever answers it: the transport, or the application.

use alloc::sync::Arc;

use smallvec::SmallVec;

use super::calls::{Call, Duty};
use super::exchange::Phase;
use super::stream::{Purpose, Stream};
use super::{CallId, Event, Exchange, Life, Transport, intake};
use crate::admission::{Admitted, Post, Work, overloaded};
use crate::auth::Principal;
use crate::http::{RequestHead, Response};
use crate::json::{Json, Raw};
use crate::message::{Client, Envelope, Error, Field, Kind, Parts, Request};
use crate::refusal::{Reason, Refusal};
use crate::revision::Revision;
use crate::seal;
use crate::session::{SessionId, SessionKey};

impl Transport {
    pub(super) fn dispatch(&mut self, exchange: Exchange, admitted: Admitted) {
        if self.life != Life::Stopped && self.subject_of(&admitted).is_some() {
            return self.send_elsewhere(exchange, admitted);
        }
        let session = match self.check(&admitted) {
            Ok(session) => session,
            Err(refusal) => return self.refuse(exchange, admitted.refuse(refusal)),
        };
        if let Some(session) = session {
            let is_use = match &admitted.work {
                Work::Post(post) => post.messages.iter().any(|it| it.kind != Kind::Notification),
                Work::Listen(_) | Work::Delete(_) => true,
            };
            self.sessions.wake(session, is_use);
        }
        match (&admitted.work, session) {
            (Work::Post(_), _) => self.serve_post(exchange, admitted, session),
            (Work::Listen(_), Some(session)) => self.serve_get(exchange, &admitted, session),
            (Work::Delete(_), Some(session)) => return self.serve_delete(exchange, session),
            (_, None) => unreachable!("GET and DELETE are admitted only with a session id"),
        }
        if let Some(session) = session {
            self.sessions.rest(self.now.instant(), session);
        }
    }

    /// The checks that need state. After these a request is served whole.
    fn check(&self, admitted: &Admitted) -> Result<Option<SessionKey>, Refusal> {
        if self.life == Life::Stopped {
            return Err(intake::shutting_down());
        }
        let owner = Principal::owner(admitted.principal.as_ref());
        // A call can outlast its session's stay at this replica, and still wait for an answer.
        let has_moved = |id: &SessionId| {
            self.cluster.is_some()
                && admitted.question().is_some()
                && self.sessions.find(*id).is_none()
        };
        let session = admitted.session().filter(|id| !has_moved(id)).map(|id| {
            let found =
                self.sessions.find(id).filter(|&key| self.sessions[key].terms.owner == owner);
            found.ok_or_else(SessionId::unknown)
        });
        let session = session.transpose()?;
        let Work::Post(post) = &admitted.work else {
            return Ok(session);
        };
        if post.is_batch && !self.revision_of(post, session).allows_batches() {
            return Err(Reason::InvalidMessage
                .because("only protocol version 2025-03-26 has batches; send one message a POST"));
        }
        let mut requests = 0;
        for message in &post.messages {
            match message.kind {
                Kind::Response => drop(self.find_question(message, admitted.session(), &owner)?),
                Kind::Request => requests += 1,
                Kind::Notification => requests += usize::from(!is_cancellation(message)),
            }
        }
        // Answers and cancellations lighten the load, so they always get in.
        if requests > 0 {
            self.check_load(post, requests, session)?;
        }
        Ok(session)
    }

    fn check_load(
        &self,
        post: &Post,
        calls: usize,
        session: Option<SessionKey>,
    ) -> Result<(), Refusal> {
        let limits = self.limits();
        if (self.calls.len() + calls).saturating_add(self.outside.0) > limits.calls {
            return Err(overloaded("calls in flight", "calls"));
        }
        if session.is_some_and(|key| self.sessions[key].streams.len() >= limits.session_streams) {
            return Err(overloaded("streams in this session", "session_streams"));
        }
        match post.messages[0].is_request("subscriptions/listen") {
            true => self.check_subscriptions(),
            false => Ok(()),
        }
    }

    fn revision_of(&self, post: &Post, session: Option<SessionKey>) -> Revision {
        let agreed = session.map(|key| self.sessions[key].terms.revision);
        post.revision.or(agreed).unwrap_or(Revision::UNSTATED)
    }

    fn serve_post(&mut self, exchange: Exchange, admitted: Admitted, session: Option<SessionKey>) {
        let Admitted { head, principal, forms, work: Work::Post(post), .. } = admitted else {
            return;
        };
        let revision = self.revision_of(&post, session);
        if revision.has_handshake() && post.messages[0].is_request("initialize") {
            return self.initialize(exchange, &post.messages[0], principal.as_ref(), forms);
        }
        let mut stream = Stream::new(Purpose::Calls, exchange, revision, forms);
        stream.is_batch = post.is_batch;
        stream.has_requests = post.messages.iter().any(|message| message.kind == Kind::Request);
        let stream = self.add_stream(stream, session, principal.as_ref());

        // Every call is listed before any starts, since the stream ends with its last one.
        let mut calls = SmallVec::<[CallId; 1]>::new();
        let mut heads = core::iter::repeat_n(head, post.messages.len());
        for envelope in post.messages {
            if envelope.kind == Kind::Response {
                self.take_answer(&envelope);
            } else if is_cancellation(&envelope) {
                self.cancel_by_id(session, envelope.param("requestId"));
            } else if let Some(head) = heads.next() {
                let request =
                    self.request_from(head, envelope, revision, principal.clone(), session);
                calls.push(self.calls.insert(Call::new(stream, request)));
            }
        }
        if calls.is_empty() {
            self.remove_stream(stream);
            return self.reply(exchange, Response::empty(202));
        }
        self.exchanges[exchange].phase = Phase::Serving(stream);
        self.streams[stream].calls = calls.clone();
        for call in calls {
            self.start(call);
        }
        if self.streams.get(stream).is_some() {
            self.start_clocks(stream);
        }
    }

    fn request_from(
        &self,
        head: RequestHead,
        envelope: Envelope,
        revision: Revision,
        principal: Option<Principal>,
        session: Option<SessionKey>,
    ) -> Request {
        let is_modern = !revision.has_handshake();
        let declared = |field: Field| is_modern.then(|| envelope.share(field)).flatten();
        let client = match session {
            Some(session) => self.sessions[session].client(revision, principal),
            None => Client {
                revision,
                principal,
                session: None,
                capabilities: declared(Field::Capabilities),
                info: declared(Field::ClientInfo),
                presumed_capable: !is_modern && self.settings().ask_sessionless,
            },
        };
        Request(Arc::new(Parts { head, envelope, client, input_responses: None, state: None }))
    }

    fn start(&mut self, call: CallId) {
        let request = self.calls[call].request.clone();
        if request.envelope().kind == Kind::Notification {
            self.calls[call].duty = Duty::Notification;
            return self.events.push_back(Event::Notification { call, request });
        }
        let started = match request.revision().has_handshake() {
            true => self.start_in_handshake_era(call, request),
            false => self.start_modern(call, request),
        };
        if let Some(outcome) = started.transpose() {
            self.conclude(call, outcome);
        }
    }

    /// Gives the result if the transport has it, and otherwise queues an event.
    fn start_modern(&mut self, call: CallId, request: Request) -> Result<Option<Json>, Error> {
        match request.envelope().method.as_bytes() {
            b"server/discover" => return Ok(Some(self.settings().description.discover_result())),
            b"subscriptions/listen" => self.propose_subscription(call, request)?,
            b"initialize"
            | b"ping"
            | b"logging/setLevel"
            | b"resources/subscribe"
            | b"resources/unsubscribe" => {
                return Err(Error::method_not_found(request.method()));
            }
            _ => {
                let request = self.with_client_input(request)?;
                self.events.push_back(Event::Request { call, request });
            }
        }
        Ok(None)
    }

    fn start_in_handshake_era(
        &mut self,
        call: CallId,
        request: Request,
    ) -> Result<Option<Json>, Error> {
        let session = self.streams[self.calls[call].stream].session;
        match request.envelope().method.as_bytes() {
            b"ping" => {}
            b"logging/setLevel" => self.set_log_level(session, &request)?,
            b"resources/unsubscribe" => self.unsubscribe(session, &request)?,
            b"resources/subscribe" => return self.propose_uri(call, request).map(|()| None),
            b"server/discover" | b"subscriptions/listen" => {
                return Err(Error::method_not_found(request.method()));
            }
            _ => {
                self.events.push_back(Event::Request { call, request });
                return Ok(None);
            }
        }
        Ok(Some(Json::empty_object()))
    }

    /// Checks and opens what a modern client brings back from an `input_required` result.
    fn with_client_input(&self, request: Request) -> Result<Request, Error> {
        let envelope = request.envelope();
        let (responses, sealed) =
            (envelope.share(Field::InputResponses), envelope.given(Field::RequestState));
        if !envelope.takes_input() || (responses.is_none() && sealed.is_none()) {
            return Ok(request);
        }
        let is_well_formed =
            |all: Raw<'_>| all.is_object() && all.members().all(|(_, one)| one.is_object());
        if responses.as_ref().is_some_and(|responses| !is_well_formed(responses.raw())) {
            return Err(Error::invalid_params(
                "inputResponses must be an object whose values are objects",
            ));
        }
        let now = self.now.since_unix_epoch();
        let state = sealed.map(|sealed| seal::open(self.state_keys(), &request, now, sealed));
        Ok(request.with_input(responses, state.transpose()?))
    }

    /// The first one seals.
    pub(super) fn state_keys(&self) -> &[seal::StateKey] {
        match self.settings().state_keys.as_slice() {
            [] => core::slice::from_ref(self.seed.state_key()),
            keys => keys,
        }
    }
}

fn is_cancellation(message: &Envelope) -> bool {
    message.kind == Kind::Notification && message.method.as_bytes() == b"notifications/cancelled"
}
