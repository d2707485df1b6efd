//! What the server tells a client while a call runs.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;

use bytes::{Bytes, BytesMut};

use crate::http::Payload;
use crate::json::{Json, Object, Raw, around_string, one_line};
use crate::rpc::{Error, wire};

/// A progress report, a log message, or any other notification about one call.
///
/// Progress goes only to a client that gave a token, and a log message only to one that asked
/// for its level. The transport leaves out the rest, so a handler need not check.
#[derive(Clone, Debug, PartialEq)]
pub struct Notification(pub(crate) NotificationKind);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NotificationKind {
    Progress { done: f64, total: Option<f64>, message: Option<String>, meta: Option<Box<Json>> },
    Log { level: LogLevel, message: Json },
    Other { message: Json },
}

impl Notification {
    /// `done` of `total` units are done. `done` must rise with each report.
    pub fn progress(done: f64, total: Option<f64>, message: Option<&str>) -> Self {
        let message = message.map(String::from);
        Self(NotificationKind::Progress { done, total, message, meta: None })
    }

    /// A log message. `data` is a string or any other JSON.
    pub fn log(level: LogLevel, logger: Option<&str>, data: impl Into<Json>) -> Self {
        let params = Object::new()
            .plain("level", level.as_str())
            .optional("logger", logger.map(Json::string).as_ref().map(Json::raw))
            .raw("data", data.into().raw());
        let message = wire::notification("notifications/message", Some(params.finish().raw()));
        Self(NotificationKind::Log { level, message })
    }

    /// Any notification. Progress and log messages made this way follow the same rules.
    ///
    /// # Errors
    ///
    /// -32603 if `params` is not an object, or lacks what those two methods need.
    pub fn new(method: &str, params: impl Into<Json>) -> Result<Self, Error> {
        let params: Json = params.into();
        let params = params.raw();
        wire::check_params(method, params)?;
        let lacks = |what: &str| Error::internal(format!("the server's {method} needs {what}"));
        let message = || wire::notification(method, Some(params));
        Ok(Self(match method {
            "notifications/progress" => {
                let done = params.get("progress").and_then(|done| done.parse().ok());
                let meta = params.get("_meta").filter(|meta| meta.is_object());
                NotificationKind::Progress {
                    done: done.ok_or_else(|| lacks("a number for 'progress'"))?,
                    meta: meta.map(Raw::to_json).map(Box::new),
                    total: params.get("total").and_then(|total| total.parse().ok()),
                    message: params.get("message").and_then(|message| message.parse().ok()),
                }
            }
            "notifications/message" => {
                let level = params.get("level").and_then(LogLevel::read);
                let level = level.ok_or_else(|| lacks("a log level for 'level'"))?;
                NotificationKind::Log { level, message: message() }
            }
            _ => NotificationKind::Other { message: message() },
        }))
    }

    /// Whether it is a log message.
    pub fn is_log(&self) -> bool {
        matches!(self.0, NotificationKind::Log { .. })
    }
}

/// Bytes for the numbers of one progress report.
const REPORT: usize = 64;
/// Bytes that are allocated at a time, once a call has made more than one report.
const REPORTS: usize = 512;

/// Writes the progress messages of one call.
#[derive(Debug)]
pub(crate) struct ProgressWriter {
    /// How each message begins: with the token, and up to the number.
    start: Bytes,
    /// The ends of the messages are cut from this buffer, so that several share an allocation.
    spare: BytesMut,
    /// The last total, which seldom changes. `total_text` has it as a JSON member.
    total: Option<f64>,
    total_text: BytesMut,
}

impl ProgressWriter {
    pub(crate) fn new(token: Raw<'_>) -> Self {
        let method =
            br#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"#;
        let start = one_line([method, token.as_bytes(), br#","progress":"#].concat().into());
        Self {
            start,
            spare: BytesMut::with_capacity(REPORT),
            total: None,
            total_text: BytesMut::new(),
        }
    }

    fn write(
        &mut self,
        done: f64,
        total: Option<f64>,
        message: Option<String>,
        meta: Option<Box<Json>>,
    ) -> Payload {
        if self.spare.capacity() < REPORT {
            self.spare = BytesMut::with_capacity(REPORTS);
        }
        if total != self.total {
            self.set_total(total);
        }
        let text = &mut self.spare;
        write_number(text, done);
        text.extend_from_slice(&self.total_text);
        if let Some(meta) = meta {
            text.extend_from_slice(br#","_meta":"#);
            text.extend_from_slice(&one_line(meta.into_bytes()));
        }
        let own = match message {
            None => {
                text.extend_from_slice(b"}}");
                text.split().freeze()
            }
            Some(message) => {
                text.extend_from_slice(br#","message":"#);
                let own = around_string(text, &message, b"}}");
                text.clear();
                one_line(own.into_boxed_slice().into())
            }
        };
        Payload { shared: self.start.clone(), own }
    }

    fn set_total(&mut self, total: Option<f64>) {
        self.total = total;
        self.total_text.clear();
        if let Some(total) = total.filter(|total| total.is_finite()) {
            self.total_text.extend_from_slice(br#","total":"#);
            write_number(&mut self.total_text, total);
        }
    }
}

impl NotificationKind {
    /// The message of a progress report.
    pub(crate) fn into_status(self) -> Option<String> {
        match self {
            Self::Progress { message, .. } => message,
            Self::Log { .. } | Self::Other { .. } => None,
        }
    }

    /// The JSON-RPC message. Progress has none without a token.
    pub(crate) fn into_payload(self, writer: Option<&mut ProgressWriter>) -> Option<Payload> {
        match self {
            Self::Log { message, .. } | Self::Other { message } => Some(message.into()),
            Self::Progress { done, total, message, meta } => {
                Some(writer?.write(done, total, message, meta))
            }
        }
    }
}

/// Whole numbers go without a fraction, for clients that read them into integers.
fn write_number(text: &mut BytesMut, number: f64) {
    match number as i64 {
        whole if whole as f64 == number => {
            text.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
        }
        _ => text.extend_from_slice(Json::from(serde_json::Value::from(number)).as_bytes()),
    }
}

/// The severity of a log message, from least to most (RFC 5424).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LogLevel {
    /// Detail for debugging.
    Debug,
    /// Ordinary operation.
    Info,
    /// Ordinary, but worth noting.
    Notice,
    /// Something may be wrong.
    Warning,
    /// Something failed.
    Error,
    /// A component failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// The system cannot be used.
    Emergency,
}

impl LogLevel {
    const NAMES: [(Self, &str); 8] = [
        (Self::Debug, "debug"),
        (Self::Info, "info"),
        (Self::Notice, "notice"),
        (Self::Warning, "warning"),
        (Self::Error, "error"),
        (Self::Critical, "critical"),
        (Self::Alert, "alert"),
        (Self::Emergency, "emergency"),
    ];

    pub(crate) fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub(crate) fn read(name: Raw<'_>) -> Option<Self> {
        Self::NAMES.into_iter().find(|(_, known)| name.is_text(known)).map(|(level, _)| level)
    }
}
