//! Every span and log line.
//!
//! A client's text is recorded only as a string field, and shortened. Tokens, params and whole
//! session ids are never recorded.

mod quota;
mod spans;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};

use mcp_sansio::{CancelReason, Config, Event, Notification, Refusal};
use tracing::{Level, Span, debug, event_enabled, info, warn};

use self::quota::{Kind, Quota};
pub(super) use self::spans::{answered, cancelled, has_spans};
use super::faults::note_fault;
use super::peer::Peer;
use crate::env::Env;

const TARGET: &str = "mcp_sansio";

pub(super) type TraceParent = Box<dyn Fn(&Span, &HashMap<String, String>) + Send + Sync>;

/// One server's spans, and those of its log lines that depend on what it has logged before.
pub(crate) struct Telemetry {
    quota: Arc<Quota>,
    trace_parent: Option<TraceParent>,
    declares_logging: bool,
    first_log: OnceLock<()>,
}

impl Telemetry {
    pub(super) fn new(config: &Config, env: Arc<Env>, trace_parent: Option<TraceParent>) -> Self {
        Self {
            quota: Arc::new(Quota::new(env)),
            trace_parent,
            declares_logging: config.capabilities().get("logging").is_some(),
            first_log: OnceLock::new(),
        }
    }

    pub(crate) fn event(&self, event: &Event) {
        match event {
            Event::Refused(refusal) => self.refused(refusal, refusal.context()),
            Event::Finished(outcome) => self.finished(outcome),
            Event::Cancelled { reason, .. } => {
                if *reason == CancelReason::Deadline {
                    note_fault("a handler did not return within its time limit");
                }
                debug!(target: TARGET, ?reason, "a call was cancelled");
            }
            Event::SessionOpened { session, .. } => {
                debug!(target: TARGET, ?session, "a session began")
            }
            Event::SessionEnded { session, reason, .. } => {
                debug!(target: TARGET, ?session, ?reason, "a session ended")
            }
            Event::SessionLoggedIn { session, .. } => {
                debug!(target: TARGET, ?session, "a session's client logged in")
            }
            Event::Dropped { session, messages, .. } if self.may_inform(Kind::Dropped) => {
                info!(target: TARGET, ?session, messages, "messages that no listener fetched were dropped");
            }
            Event::SubscriptionFailed { why, .. } if self.may_warn(Kind::SubscriptionFailed) => {
                warn!(target: TARGET, "a subscription was ended with an error: {why}");
            }
            Event::TasksLost { tasks, .. } => {
                warn!(target: TARGET, tasks, "the shutdown has lost outcomes of tasks that were neither fetched nor stored");
            }
            Event::PeerJoined { node, .. } => {
                info!(target: TARGET, node = format_args!("{node:016x}"), "a peer joined")
            }
            Event::PeerGone { node, has_left: true, .. } => {
                info!(target: TARGET, node = format_args!("{node:016x}"), "a peer left")
            }
            Event::PeerGone { node, .. } => {
                warn!(target: TARGET, node = format_args!("{node:016x}"), "a peer was lost")
            }
            Event::SessionsTakenOver { sessions, .. } => {
                info!(target: TARGET, sessions, "sessions were taken over")
            }
            Event::ResourcesWithheld => resources_withheld(),
            _ => {}
        }
    }

    pub(crate) fn refused(&self, refusal: &Refusal, peer: Option<&Peer>) {
        let (status, reason) = (refusal.status(), refusal.reason());
        if self.may_inform(Kind::Refused(reason)) {
            let peer = peer.and_then(Peer::address).map(tracing::field::display);
            info!(target: TARGET, peer, status, ?reason, "refused: {refusal}");
        }
    }

    /// A client may ignore the log of a server that has not declared one.
    pub(crate) fn sending(&self, notification: &Notification) {
        if notification.is_log() && !self.declares_logging {
            self.first_log.get_or_init(|| {
                warn!(target: TARGET, "the server logs to clients, but its capabilities lack \"logging\"");
            });
        }
    }

    pub(crate) fn accept_failed(&self, error: &io::Error) {
        if self.may_warn(Kind::AcceptFailed) {
            warn!(target: TARGET, %error, "cannot accept a connection");
        }
    }

    pub(crate) fn connection_limit(&self, limit: usize) {
        if self.may_warn(Kind::ConnectionLimit) {
            warn!(target: TARGET, limit, "new connections wait until one closes (limits.connections)");
        }
    }

    /// The process may end before its unfinished `handlers` and the current windows do.
    pub(crate) fn stopped(&self, handlers: usize) {
        if handlers > 0 {
            warn!(target: TARGET, handlers, "serving has ended with work unfinished, which an exit will cut off");
        }
        self.quota.count_left_out(None);
    }

    fn may_inform(&self, kind: Kind) -> bool {
        event_enabled!(target: TARGET, Level::INFO) && self.quota.allows(kind)
    }

    fn may_warn(&self, kind: Kind) -> bool {
        event_enabled!(target: TARGET, Level::WARN) && self.quota.allows(kind)
    }
}

pub(crate) fn resources_withheld() {
    warn!(
        target: TARGET,
        "a subscription to a resource was not honoured, since callers have principals and no rule says who \
         may see it; write handler.visible_resources(|principal, uri| ..), or Handler::listen"
    );
}

pub(crate) fn unknown_capability(key: &str) {
    warn!(target: TARGET, key, "the capabilities have a key that MCP does not define; is it misspelt?");
}

/// A cause can quote the client, so it is a string field too.
#[cfg(feature = "schemars")]
pub(crate) fn failed(what: &str, error: &(dyn std::error::Error + 'static)) {
    let causes = std::iter::successors(Some(error), |it| it.source()).take(16);
    let causes: Vec<String> = causes.map(|it| format!("{:.1000}", it.to_string())).collect();
    tracing::error!(target: TARGET, cause = causes.join(": "), "{what} failed");
}

/// A model API that refuses one name refuses the whole request that lists it.
pub(crate) fn odd_tool_name(name: &str) {
    warn!(
        target: TARGET,
        tool = format!("{name:.200}"),
        "a tool's name should be 1 to 128 ASCII letters, digits, '_', '-' or '.'; a model API may \
         refuse every request that lists this one"
    );
}

pub(crate) fn progress_left_out() {
    debug!(target: TARGET, "a progress report that did not rise was left out");
}

pub(crate) fn limits_lowered(limits: &mcp_sansio::Limits, machine: crate::env::Machine) {
    let mcp_sansio::Limits { memory_bytes, connections, .. } = limits;
    info!(target: TARGET, memory_bytes, connections, ?machine, "limits were lowered to fit the machine");
}

pub(crate) fn no_heartbeat_thread(error: &io::Error) {
    warn!(target: TARGET, %error, "cannot start a thread for heartbeats, so busy workers can delay them");
}
