//! Gives a session that began without a token to the principal who logs in.
//!
//! Whoever had the id could act in the session until now. So it keeps what the client has declared,
//! and nothing that was under way.

use alloc::collections::BTreeSet;
use alloc::sync::Arc;
use core::mem;

use super::streams::Stream;
use super::{Local, Notice};
use crate::admission::Admitted;
use crate::auth::Principal;
use crate::budget::cost;
use crate::event::{CancelReason, Event};
use crate::ids::{CallId, SessionKey};
use crate::json::Object;
use crate::message::{Filter, Topic};
use crate::refusal::Refusal;
use crate::rpc::{Envelope, wire};
use crate::session::Session;

impl Local {
    /// Says whether `admitted` has taken a session that was nobody's.
    #[inline]
    pub(crate) fn log_in(&mut self, admitted: &Admitted) -> Result<bool, Refusal> {
        let sessions = &self.cx.sessions;
        if let Some(principal) = &admitted.principal
            && let Some(key) = admitted.session().and_then(|id| sessions.find(id))
            && sessions[key].serves(&None, false)
        {
            return self.give_session(key, principal, admitted).map(|()| true);
        }
        Ok(false)
    }

    #[cold]
    fn give_session(
        &mut self,
        key: SessionKey,
        principal: &Principal,
        admitted: &Admitted,
    ) -> Result<(), Refusal> {
        let owner = Principal::owner(Some(principal));
        // While it is busy, it cannot be the one that makes room.
        self.cx.sessions.wake(key, true);
        let room = self.free_session_memory(&owner, cost::OWNER + principal.name().len());
        self.cx.sessions.rest(self.cx.now.instant(), key);
        room?;

        let old = self.take_session(key, CancelReason::LoggedIn, false);
        let mut terms = old.terms().clone();
        terms.owner = owner;
        let uris = mem::take(&mut terms.uris);
        // In a new epoch, no event id of the old streams can name a new one.
        let session = Session::new(old.id(), terms, old.epoch().saturating_add(1));
        let key = self.cx.sessions.insert(self.cx.now.instant(), session);
        self.cx.notice(Notice::SessionChanged(old.id()));
        self.cx.emit(Event::SessionLoggedIn { session: old.id(), principal: principal.clone() });
        self.propose_again(key, uris, admitted);
        Ok(())
    }

    /// Puts `uris` before the application, in a `resources/subscribe` that no client waits for.
    fn propose_again(&mut self, key: SessionKey, uris: BTreeSet<Arc<str>>, admitted: &Admitted) {
        let Some(first) = uris.first() else {
            return;
        };
        let params = Object::new().plain("uri", &**first).finish();
        let message = wire::request("login", "resources/subscribe", Some(params.raw()));
        let envelope = Envelope::read(message.into_bytes(), 2, usize::MAX).expect("we wrote it");
        let mut head = admitted.head.clone();
        head.set_arrival(None);
        let revision = self.cx.sessions[key].terms().revision;
        let principal = admitted.principal.as_ref();
        let request = self.request_from(head, envelope, revision, principal.cloned(), Some(key));

        let filter = Filter::of(uris.into_iter().map(Topic::Resource));
        let kept = cost::CALL + cost::topics(filter.size());
        let make = || Stream::unattended(revision, kept);
        let stream = self.streams.insert(&mut self.cx, make, Some(key), principal);
        self.cx.sessions.wake(key, true);
        let call = self.calls.insert(&mut self.streams, stream, request.clone());
        self.calls.offer_listen(&mut self.cx, call, request, filter);
        self.start_deadlines(stream);
    }

    /// Takes the application's answer to [`Self::propose_again`].
    pub(super) fn subscribe_again(&mut self, call: CallId, filter: &Filter) {
        if let Some(key) = self.streams[self.calls[call].stream()].session() {
            for topic in filter.topics() {
                if let Topic::Resource(uri) = topic
                    && self.add_uri(key, uri.clone()).is_err()
                {
                    break;
                }
            }
            self.resynchronise_session(key);
        }
        self.calls.end(&mut self.cx, &mut self.streams, call, None);
    }
}
