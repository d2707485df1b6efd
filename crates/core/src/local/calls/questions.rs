//! The requests to clients that wait for an answer.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use crate::auth::Owner;
use crate::ids::{CallId, QuestionId, SessionId, SessionKey};
use crate::time::{Instant, Timers};

#[derive(Default)]
pub(super) struct Questions {
    open: BTreeMap<QuestionId, Question>,
    timers: Timers<QuestionId>,
    /// The questions that were put on each session's listener.
    by_session: BTreeMap<SessionKey, Vec<QuestionId>>,
}

struct Question {
    asker: Asker,
    asked: Asked,
    deadline: Option<Instant>,
}

#[derive(Debug)]
pub(super) enum Asker {
    /// The application, on a call's stream.
    Call(CallId),
    /// A round of input, for this key of a call's `inputRequests`.
    Round(CallId, String),
    /// The application, on a session's listener.
    Session(SessionKey),
}

/// Who was asked, and so may answer: this session, or without one this principal.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::local) struct Asked {
    pub(in crate::local) session: Option<SessionId>,
    pub(in crate::local) owner: Owner,
}

impl Questions {
    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn asker(&self, id: QuestionId) -> Option<&Asker> {
        self.open.get(&id).map(|question| &question.asker)
    }

    pub(super) fn was_put_to(&self, id: QuestionId, client: &Asked) -> bool {
        self.open.get(&id).is_some_and(|question| question.asked == *client)
    }

    pub(super) fn on_listener(&self, session: SessionKey) -> &[QuestionId] {
        self.by_session.get(&session).map_or(&[], Vec::as_slice)
    }

    pub(super) fn insert(&mut self, id: QuestionId, asker: Asker, asked: Asked, until: Instant) {
        if let Asker::Session(session) = asker {
            self.by_session.entry(session).or_default().push(id);
        }
        let mut question = Question { asker, asked, deadline: None };
        self.timers.set(id, &mut question.deadline, Some(until));
        self.open.insert(id, question);
    }

    pub(super) fn remove(&mut self, id: QuestionId) -> Option<Asker> {
        let mut question = self.open.remove(&id)?;
        self.timers.set(id, &mut question.deadline, None);
        if let Asker::Session(session) = question.asker
            && let Some(listed) = self.by_session.get_mut(&session)
        {
            listed.retain(|other| *other != id);
            if listed.is_empty() {
                self.by_session.remove(&session);
            }
        }
        Some(question.asker)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.timers.next_deadline()
    }

    /// A question whose time is up. The caller removes it.
    pub(super) fn pop_overdue(&mut self, now: Instant) -> Option<QuestionId> {
        self.timers.pop_due(now)
    }
}
