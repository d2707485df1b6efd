//! The ways into the checks that only some settings need, which their setters link.

use super::cors::Cors;
use super::media::Forms;
use super::{Admitted, bearer, cors, era, head};
use crate::config::{Part, ProtectedResource, Settings};
use crate::http::{RequestHead, Response};
use crate::ids::{SessionId, TaskId};
use crate::message::Client;
use crate::refusal::Refusal;
use crate::rpc::{Envelope, Error};

pub(crate) static SESSION_CHECKS: SessionChecks =
    SessionChecks { screen: head::screen_bodiless, find: era::required_session };

pub(crate) static TOKEN_CHECKS: TokenChecks =
    TokenChecks { metadata: head::metadata, challenge: bearer::challenge };

pub(crate) static ORIGIN_CHECKS: OriginChecks =
    OriginChecks { grant: cors::grant, preflight: cors::preflight };

pub(crate) static TASK_CHECKS: TaskChecks =
    TaskChecks { find: super::find_task, concerns: super::concerns_tasks };

pub(crate) struct SessionChecks {
    pub(super) screen: fn(&RequestHead, &Settings) -> Result<Forms, Refusal>,
    pub(super) find: fn(&RequestHead) -> Result<SessionId, Refusal>,
}

pub(crate) struct TokenChecks {
    pub(super) metadata:
        fn(&RequestHead, &ProtectedResource, &Settings) -> Result<Response, Refusal>,
    pub(super) challenge: fn(&Error, &str, Option<&Client>, &ProtectedResource) -> Refusal,
}

pub(crate) struct OriginChecks {
    pub(super) grant: fn(&RequestHead, &Settings) -> Cors,
    pub(super) preflight: fn(Response, &RequestHead, &'static str, &Settings) -> Response,
}

pub(crate) struct TaskChecks {
    pub(super) find: fn(&Admitted) -> Option<TaskId>,
    pub(super) concerns: fn(&Envelope) -> bool,
}

/// `None` if no origin is listed.
pub(super) fn origins(settings: &Settings) -> Option<&'static OriginChecks> {
    settings.hooks.origin_checks.map(Part::get)
}

/// `None` while tasks are off.
pub(super) fn tasks(settings: &Settings) -> Option<&'static TaskChecks> {
    settings.hooks.task_checks.map(Part::get)
}

/// For a server that has sessions.
pub(super) fn sessions(settings: &Settings) -> &'static SessionChecks {
    settings.hooks.session_checks.expect("the setting for sessions sets their checks").get()
}

/// For a server that has tokens.
pub(super) fn tokens(settings: &Settings) -> &'static TokenChecks {
    settings.hooks.token_checks.expect("the setting for tokens sets their checks").get()
}
