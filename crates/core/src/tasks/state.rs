//! What is known of a task: as its client sees it, and as its record has it, in format 1.
//!
//! A record is `1`, its home's node id in 16 hex digits, `r` while it runs or `f` once it is
//! final, one line of JSON, and then the payload if there is one. A reader skips fields that it does
//! not know.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, SecondsFormat};
use serde::{Deserialize, Serialize};

use crate::auth::{Owner, Principal};
use crate::http::LastMember;
use crate::ids::TaskId;
use crate::json::{Json, Object};
use crate::local::Context;
use crate::message::{Change, Request, Topic};
use crate::rpc::{Error, key};
use crate::text::abridged;
use crate::time::millis;

const FORMAT: &str = "1";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct State {
    /// The digest of the server's identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) server: Option<u64>,
    principal: Option<String>,
    /// The scopes that each request about the task needs, with spaces between.
    pub(super) scopes: String,
    /// Milliseconds since the Unix epoch.
    created: u64,
    updated: u64,
    /// When it fails if it still runs. It is `None` unless its handler has set a time limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deadline: Option<u64>,
    status: Status,
    message: Option<String>,
    /// The open questions, the result or the error.
    #[serde(skip)]
    payload: Option<LastMember>,
}

/// ```text
/// Working ◀──▶ InputRequired          either ──▶ Completed, Failed or Cancelled
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Working,
    InputRequired,
    Completed,
    Failed,
    Cancelled,
}

impl Status {
    fn member(self, payload: Json) -> LastMember {
        let key = match self {
            Self::Completed => "result",
            Self::Failed => "error",
            _ => "inputRequests",
        };
        LastMember::new(key, payload)
    }
}

impl State {
    pub(super) fn new(local: &Context, owner: &Owner, scopes: String) -> Self {
        let now = unix_millis(local);
        Self {
            server: Some(local.identity().digest()),
            principal: owner.as_deref().map(String::from),
            scopes,
            created: now,
            updated: now,
            deadline: None,
            status: Status::Working,
            message: None,
            payload: None,
        }
    }

    /// The one place where the status changes.
    pub(super) fn with_status(
        &self,
        local: &Context,
        status: Status,
        payload: Option<Json>,
    ) -> Self {
        debug_assert!(!self.is_final());
        let payload = payload.map(|json| status.member(json));
        Self { status, payload, ..self.with_message(local, None) }
    }

    pub(super) fn with_message(&self, local: &Context, message: Option<&str>) -> Self {
        let updated = self.updated.max(unix_millis(local));
        Self { message: message.map(abridged), updated, ..self.clone() }
    }

    pub(super) fn set_time_limit(&mut self, local: &Context, allowed: Duration) {
        self.deadline = Some(unix_millis(local).saturating_add(millis(allowed)));
    }

    pub(super) fn failed(&self, local: &Context, error: &Error) -> Self {
        let failed = self.with_status(local, Status::Failed, Some(error.to_json()));
        failed.with_message(local, Some(error.message()))
    }

    pub(super) fn is_final(&self) -> bool {
        !matches!(self.status, Status::Working | Status::InputRequired)
    }

    pub(super) fn questions(&self) -> Option<Json> {
        self.payload().filter(|_| self.status == Status::InputRequired).map(LastMember::to_json)
    }

    /// What follows its [summary](Self::summary) in a poll's result and in a notification.
    pub(super) fn payload(&self) -> Option<&LastMember> {
        self.payload.as_ref()
    }

    /// What a call would have been answered with.
    pub(super) fn outcome(&self) -> Result<Json, Error> {
        match (self.status, self.payload().map(LastMember::to_json)) {
            (Status::Completed, Some(result)) => Ok(result),
            (_, error) => {
                let error = error.as_ref().and_then(|it| Error::read(it.raw()));
                Err(error.unwrap_or_else(|| Error::internal("the call was cancelled")))
            }
        }
    }

    /// The bytes of its texts.
    pub(super) fn len(&self) -> usize {
        let texts = self.principal.iter().chain(&self.message).chain([&self.scopes]);
        texts.map(String::len).sum::<usize>() + self.payload().map_or(0, LastMember::len)
    }

    /// Fails unless the request's caller may know of the task. One with no principal is guarded by
    /// its id alone, so that a client which logs in keeps it.
    pub(super) fn admit(&self, request: &Request) -> Result<(), Error> {
        let caller = request.principal().map(Principal::name);
        if self.principal.is_some() && caller != self.principal.as_deref() {
            return Err(unknown_task());
        }
        if self.scopes.is_empty() { Ok(()) } else { request.require_scope(&self.scopes) }
    }

    /// The result of the call that has become the task.
    pub(super) fn creation(&self, local: &Context, id: TaskId) -> Json {
        self.summary(local, id).plain("resultType", "task").finish()
    }

    /// It lacks the payload.
    pub(super) fn notification(&self, local: &Context, id: TaskId) -> Change {
        Change {
            within: Vec::new(),
            topic: topic(id),
            method: "notifications/tasks".into(),
            params: Some(self.summary(local, id).finish()),
        }
    }

    /// The members that all results about the task have. The time to live runs from its creation,
    /// so it covers all the time that a task may yet run.
    pub(super) fn summary(&self, local: &Context, id: TaskId) -> Object {
        let limits = local.limits();
        let deadline =
            self.deadline.unwrap_or(self.created.saturating_add(millis(limits.task_time)));
        let end = if self.is_final() { self.updated } else { deadline.max(unix_millis(local)) };
        let time_to_live =
            end.saturating_sub(self.created).saturating_add(millis(limits.task_result_time));
        Object::new()
            .plain("taskId", id.to_string())
            .plain("status", self.status)
            .optional(
                "statusMessage",
                self.message.as_deref().map(Json::string).as_ref().map(Json::raw),
            )
            .plain("createdAt", timestamp(self.created))
            .plain("lastUpdatedAt", timestamp(self.updated))
            .plain("ttlMs", time_to_live)
            .plain("pollIntervalMs", millis(limits.task_poll_time).max(1))
    }

    pub(super) fn write(&self, id: TaskId) -> Bytes {
        let line = serde_json::to_vec(self).expect("a record has only plain values");
        let payload = self.payload().map_or(&[][..], LastMember::value);
        [&prefix(id, self.is_final())[..], &line, b"\n", payload].concat().into()
    }

    pub(super) fn read(id: TaskId, record: &Bytes) -> Option<Self> {
        let end = memchr::memchr(b'\n', record)?;
        let is_final = record.starts_with(&prefix(id, true));
        let line = record[..end].strip_prefix(&prefix(id, is_final)[..])?;
        let state: Self = serde_json::from_slice(line).ok()?;
        let payload = Some(record.slice(end + 1..)).filter(|it| !it.is_empty());
        let payload = payload.map(Json::from_text).transpose().ok()?;
        let is_whole =
            state.is_final() == is_final && payload.iter().all(|it| it.raw().is_object());
        is_whole.then(|| Self { payload: payload.map(|json| state.status.member(json)), ..state })
    }
}

/// What a task's record starts with.
pub(super) fn prefix(id: TaskId, is_final: bool) -> Bytes {
    format!("{FORMAT}{:016x}{}", id.node, if is_final { 'f' } else { 'r' }).into()
}

pub(super) fn topic(id: TaskId) -> Topic {
    Topic::Keyed(key::TASK_IDS.into(), id.to_string().into())
}

/// The task that has this [`topic`].
pub(super) fn task_of(topic: &Topic) -> Option<TaskId> {
    match topic {
        Topic::Keyed(list, id) if **list == *key::TASK_IDS => TaskId::read(id),
        _ => None,
    }
}

/// One answer for a task that never was, has expired, or is someone else's.
pub(super) fn unknown_task() -> Error {
    Error::invalid_params("there is no such task; it may have expired")
}

fn unix_millis(local: &Context) -> u64 {
    millis(local.now().since_unix_epoch())
}

fn timestamp(millis: u64) -> String {
    let time = millis.try_into().ok().and_then(DateTime::from_timestamp_millis);
    time.unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
}
