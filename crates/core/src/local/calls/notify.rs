//! Which of a call's notifications go to its client.

use alloc::boxed::Box;

use super::{Answer, Call, Calls};
use crate::event::{CancelReason, CommandError, NotifyError};
use crate::ids::CallId;
use crate::local::context::Context;
use crate::local::notice::TaskNotice;
use crate::local::streams::{Stream, Streams};
use crate::message::{LogLevel, Notification, NotificationKind, ProgressWriter};
use crate::rpc::Field;

/// How far the client has seen a call get.
#[derive(Debug)]
pub(super) struct Progress {
    this_round: f64,
    earlier_rounds: f64,
    /// It is set at the first report: to a writer, or to `Some(None)` if the client gave no token.
    writer: Option<Option<Box<ProgressWriter>>>,
}

impl Progress {
    pub(super) const NONE: Self =
        Self { this_round: f64::NEG_INFINITY, earlier_rounds: f64::NEG_INFINITY, writer: None };

    /// A handler may count from the start in each round, as it can for a modern client.
    pub(super) fn next_round(self) -> Self {
        Self {
            earlier_rounds: self.earlier_rounds.max(self.this_round),
            this_round: f64::NEG_INFINITY,
            ..self
        }
    }
}

impl Calls {
    pub(in crate::local) fn notify(
        &mut self,
        cx: &mut Context,
        streams: &mut Streams,
        id: CallId,
        notification: Notification,
    ) -> Result<(), NotifyError> {
        let stream = self.expect(id, Answer::Response)?;
        let call = &mut self.table[id];
        let way_back = &streams[stream];
        if !call.wants(cx, way_back, &notification.0)? || !way_back.carries_events() {
            if call.is_task()
                && let Some(message) = notification.0.into_status()
            {
                cx.notice(TaskNotice::Progress(id, message));
            }
            return Ok(());
        }
        if !streams.ask_for_room(cx, stream, id) {
            return Err(NotifyError::Full(notification));
        }
        if let NotificationKind::Progress { done, .. } = notification.0 {
            call.progress.this_round = done;
        }
        let writer = call.progress.writer.as_mut().and_then(Option::as_deref_mut);
        if let Some(message) = notification.0.into_payload(writer) {
            if !streams.takes_output(cx, message.len()) {
                self.give_up(cx, streams, stream, CancelReason::Overloaded);
                return Err(CommandError::Ended.into());
            }
            streams.send(cx, stream, message);
        }
        Ok(())
    }
}

impl Call {
    fn wants(
        &mut self,
        cx: &Context,
        stream: &Stream,
        content: &NotificationKind,
    ) -> Result<bool, NotifyError> {
        match *content {
            NotificationKind::Progress { done, .. }
                if !done.is_finite() || done <= self.progress.this_round =>
            {
                Err(NotifyError::NotRising)
            }
            NotificationKind::Progress { done, .. } => {
                let writer = self.progress.writer.get_or_insert_with(|| {
                    let token = self.request.envelope().get(Field::ProgressToken);
                    token.filter(|token| token.is_id()).map(ProgressWriter::new).map(Box::new)
                });
                Ok(writer.is_some() && done > self.progress.earlier_rounds)
            }
            NotificationKind::Log { level, .. } => {
                Ok(self.log_level(cx, stream).is_some_and(|it| level >= it))
            }
            NotificationKind::Other { .. } => Ok(true),
        }
    }

    /// The least severe level that the client hears, if it hears any.
    fn log_level(&self, cx: &Context, stream: &Stream) -> Option<LogLevel> {
        match stream.session() {
            Some(session) => Some(cx.sessions()[session].terms().log_level),
            None if self.request.revision().has_handshake() => Some(cx.settings().log_level),
            None => self.request.envelope().get(Field::LogLevel).and_then(LogLevel::read),
        }
    }
}
