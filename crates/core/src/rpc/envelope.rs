//! Reads the few fields of a message that the transport acts on.

use alloc::format;
use alloc::string::String;
use core::fmt;

use super::{Error, key};
use crate::json::{Cursor, Json, Raw, Span, Text};

/// One JSON-RPC message, and where its fields lie.
#[derive(Clone)]
pub(crate) struct Envelope {
    text: Json,
    fields: Fields,
    pub(crate) kind: Kind,
    /// Empty in a response.
    pub(crate) method: Text,
    /// What `Mcp-Name` mirrors, if the method has such a param and it is a string.
    pub(crate) target: Option<Text>,
}

/// JSON that is not a message.
#[derive(Debug)]
pub(crate) struct Invalid {
    pub(crate) fault: String,
    /// The id to answer with, if one can be trusted.
    pub(crate) id: Option<Json>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Request,
    Notification,
    Response,
}

/// A field that the transport reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    JsonRpc,
    Id,
    Method,
    Params,
    Result,
    Error,
    // In `params`.
    Name,
    Uri,
    TaskId,
    Arguments,
    InputResponses,
    RequestState,
    Meta,
    // In `params._meta`.
    Version,
    Capabilities,
    ClientInfo,
    LogLevel,
    ProgressToken,
}

type Level = &'static [(&'static str, Field)];

const TOP: Level = &[
    ("jsonrpc", Field::JsonRpc),
    ("id", Field::Id),
    ("method", Field::Method),
    ("params", Field::Params),
    ("result", Field::Result),
    ("error", Field::Error),
];
const PARAMS: Level = &[
    ("name", Field::Name),
    ("uri", Field::Uri),
    ("taskId", Field::TaskId),
    ("arguments", Field::Arguments),
    ("inputResponses", Field::InputResponses),
    ("requestState", Field::RequestState),
    ("_meta", Field::Meta),
];
const META: Level = &[
    (key::VERSION, Field::Version),
    (key::CAPABILITIES, Field::Capabilities),
    (key::CLIENT_INFO, Field::ClientInfo),
    (key::LOG_LEVEL, Field::LogLevel),
    ("progressToken", Field::ProgressToken),
];

#[derive(Clone, Debug, Default)]
struct Fields {
    spans: [Option<Span>; TOP.len() + PARAMS.len() + META.len()],
}

impl Envelope {
    pub(crate) fn read(text: Json) -> Result<Self, Invalid> {
        let mut fields = Fields::default();
        let mut repeated = None;
        fields.read(&mut Cursor::new(text.raw()), TOP, &mut repeated);
        let mut envelope =
            Self { text, fields, kind: Kind::Response, method: Text::default(), target: None };
        let classified = envelope.classify();
        if let Some(name) = repeated.or_else(|| envelope.repeated_param()) {
            // A gateway could read one of the two while we read the other.
            let id = envelope.id().filter(|_| name != "id").map(Raw::to_json);
            return Err(Invalid { fault: format!("the key '{name}' is repeated"), id });
        }
        match classified {
            Ok(()) => Ok(envelope),
            Err(fault) => Err(Invalid { fault: fault.into(), id: envelope.reply_id() }),
        }
    }

    pub(crate) fn get(&self, field: Field) -> Option<Raw<'_>> {
        self.fields.spans[field as usize].map(|span| self.text.at(span))
    }

    /// A field that is optional, which some clients write as `null` when they have none.
    pub(crate) fn given(&self, field: Field) -> Option<Raw<'_>> {
        self.get(field).filter(|value| !value.is_null())
    }

    pub(crate) fn share(&self, field: Field) -> Option<Json> {
        self.given(field).map(|value| self.text.share(value))
    }

    pub(crate) fn id(&self) -> Option<Raw<'_>> {
        self.get(Field::Id).filter(|id| id.is_id())
    }

    pub(crate) fn param(&self, name: &str) -> Option<Raw<'_>> {
        self.get(Field::Params)?.get(name)
    }

    pub(crate) fn is_request(&self, method: &str) -> bool {
        self.kind == Kind::Request && self.method.as_bytes() == method.as_bytes()
    }

    pub(crate) fn is_cancellation(&self) -> bool {
        self.kind == Kind::Notification && self.method.as_bytes() == b"notifications/cancelled"
    }

    /// The param that `Mcp-Name` mirrors for this method.
    pub(crate) fn target_field(&self) -> Option<Field> {
        match self.method.as_bytes() {
            b"tools/call" | b"prompts/get" => Some(Field::Name),
            b"resources/read" => Some(Field::Uri),
            b"tasks/get" | b"tasks/update" | b"tasks/cancel" => Some(Field::TaskId),
            _ => None,
        }
    }

    /// Whether this method may answer with `input_required`.
    pub(crate) fn takes_input(&self) -> bool {
        matches!(self.method.as_bytes(), b"tools/call" | b"prompts/get" | b"resources/read")
    }

    /// What a response says. It shares no memory with the body.
    pub(crate) fn outcome(&self) -> Result<Json, Error> {
        match self.get(Field::Result) {
            Some(result) => Ok(result.to_json()),
            None => Err(self
                .get(Field::Error)
                .and_then(Error::read)
                .expect("a response without a result was checked to have an error")),
        }
    }

    /// The id for an error about this message. The id of a response is ours, and is not repeated.
    pub(crate) fn reply_id(&self) -> Option<Json> {
        let answers = self.get(Field::Result).or(self.get(Field::Error)).is_some();
        self.id().filter(|_| !answers || self.get(Field::Method).is_some()).map(Raw::to_json)
    }

    /// Looks among the params that the transport reads for only one method.
    fn repeated_param(&self) -> Option<&'static str> {
        let names: &[&str] = match self.method.as_bytes() {
            b"initialize" => &["protocolVersion", "capabilities", "clientInfo"],
            b"subscriptions/listen" => &["notifications"],
            b"logging/setLevel" => &["level"],
            b"notifications/cancelled" => &["requestId"],
            _ => return None,
        };
        let params = self.get(Field::Params)?;
        names.iter().copied().find(|name| params.all(name).nth(1).is_some())
    }

    fn classify(&mut self) -> Result<(), &'static str> {
        if !self.text.raw().is_object() {
            return Err("a JSON-RPC message must be an object");
        }
        if !self.get(Field::JsonRpc).is_some_and(|version| version.is_text("2.0")) {
            return Err("'jsonrpc' must be \"2.0\"");
        }
        if self.get(Field::Id).is_some() && self.id().is_none() {
            return Err("'id' must be a string or an integer");
        }
        let Some(method) = self.get(Field::Method) else {
            return self.check_response();
        };
        self.method = self.text.text(method).ok_or("'method' must be a string")?;
        if self.given(Field::Result).or(self.given(Field::Error)).is_some() {
            return Err("a message with a 'method' cannot have a 'result' or an 'error'");
        }
        if self.given(Field::Params).is_some_and(|params| !params.is_object()) {
            return Err("'params' must be an object");
        }
        self.kind = if self.get(Field::Id).is_some() { Kind::Request } else { Kind::Notification };
        self.target = self.target_field().and_then(|field| self.text.text(self.get(field)?));
        Ok(())
    }

    fn check_response(&mut self) -> Result<(), &'static str> {
        // Some libraries write the member that does not apply as `null`.
        if self.given(Field::Result).is_none() {
            self.fields.spans[Field::Result as usize] = None;
        }
        match (self.get(Field::Result), self.given(Field::Error)) {
            (None, None) => Err("a message needs a 'method', a 'result' or an 'error'"),
            (Some(_), Some(_)) => Err("a response cannot have both a 'result' and an 'error'"),
            _ if self.id().is_none() => Err("a response needs an 'id'"),
            (Some(result), None) if !result.is_object() => Err("'result' must be an object"),
            (None, Some(error)) if Error::read(error).is_none() => {
                Err("'error' must have an integer 'code' and a string 'message'")
            }
            _ => Ok(()),
        }
    }
}

/// Shows no params, since they can hold secrets.
impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope").field("method", &self.method.as_str()).finish_non_exhaustive()
    }
}

impl Fields {
    fn read(
        &mut self,
        cursor: &mut Cursor<'_>,
        level: Level,
        repeated: &mut Option<&'static str>,
    ) -> Span {
        cursor.object(|key, value| {
            let Some(&(name, field)) = level.iter().find(|(name, _)| name.as_bytes() == key) else {
                value.skip();
                return;
            };
            let span = match field {
                Field::Params => self.read(value, PARAMS, repeated),
                Field::Meta => self.read(value, META, repeated),
                _ => value.skip(),
            };
            if self.spans[field as usize].replace(span).is_some() && *repeated != Some("id") {
                *repeated = Some(name);
            }
        })
    }
}
