//! Reads the few fields of a message that the transport acts on.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use bytes::Bytes;

use super::{Error, Method, key};
use crate::json::{Json, Malformed, Raw, Scanner, Span, Text};

/// The answers of one `tasks/update` that are looked at. Further questions stay open.
const TASK_ANSWERS: usize = 1024;

/// One JSON-RPC message, and where its fields lie.
///
/// A front makes it, so that the shared transport never has to search a client's text.
#[derive(Clone)]
pub(crate) struct Envelope {
    text: Json,
    fields: Fields,
    pub(crate) kind: Kind,
    pub(crate) method: Method,
    /// The name of a method that has no variant.
    method_name: Option<Text>,
    target: Option<Text>,
    /// It is `None` unless `inputResponses` is an object of objects.
    answers: Option<Answers>,
    /// The error of a response that has one.
    error: Option<Error>,
    /// What came of opening its `requestState`, if a front has done that.
    pub(crate) opened_state: Option<Box<Result<Json, Error>>>,
    /// Whether the method has a param that `Mcp-Name` mirrors.
    pub(crate) is_mirrored: bool,
}

/// The answers of a `tasks/update`, by their keys. Those of any other method are not listed.
type Answers = Vec<(Vec<u8>, Json)>;

/// Why text is not a message.
#[derive(Debug)]
pub(crate) enum Unreadable {
    Malformed(Malformed),
    Invalid(Invalid),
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
    Arguments,
    InputResponses,
    RequestState,
    Meta,
    ProtocolVersion,
    InitialCapabilities,
    InitialClientInfo,
    Notifications,
    Level,
    RequestId,
    // In `params._meta`.
    Version,
    Capabilities,
    ClientInfo,
    LogLevel,
    ProgressToken,
}

const FIELDS: usize = Field::ProgressToken as usize + 1;

#[derive(Clone, Debug)]
struct Fields {
    spans: [Option<Span>; FIELDS],
    /// A key that came twice. Of several it is `id`, since the reply depends on that one.
    repeated: Option<&'static str>,
}

impl Envelope {
    /// Checks that `text` is JSON of at most this depth, and a message. It is boxed since it is
    /// large, and is moved often.
    pub(crate) fn read(
        text: Bytes,
        depth: usize,
        id_bytes: usize,
    ) -> Result<Box<Self>, Unreadable> {
        let mut envelope = Box::new(Self {
            text: Json::empty_object(),
            fields: const { Fields { spans: [None; FIELDS], repeated: None } },
            kind: Kind::Response,
            method: Method::Other,
            method_name: None,
            target: None,
            answers: None,
            error: None,
            opened_state: None,
            is_mirrored: false,
        });
        let text = Json::scan(text, depth, |scanner| envelope.fields.read_message(scanner));
        envelope.text = text.map_err(Unreadable::Malformed)?;
        if envelope.exceeds(Field::Id, id_bytes) {
            let fault = format!("'id' is longer than {id_bytes} bytes (limits.id_bytes)");
            return Err(Unreadable::Invalid(Invalid { fault, id: None }));
        }
        let classified = envelope.classify();
        for field in [Field::ProgressToken, Field::RequestId, Field::ProtocolVersion] {
            if envelope.exceeds(field, id_bytes) {
                envelope.fields.spans[field as usize] = None;
            }
        }
        if let Some(name) = envelope.fields.repeated {
            // A gateway could read one of the two while we read the other.
            let id = envelope.id().filter(|_| name != "id").map(Raw::to_json);
            let fault = format!("the key '{name}' is repeated");
            return Err(Unreadable::Invalid(Invalid { fault, id }));
        }
        match classified {
            Ok(()) => Ok(envelope),
            Err(fault) => {
                Err(Unreadable::Invalid(Invalid { fault: fault.into(), id: envelope.reply_id() }))
            }
        }
    }

    /// Finds the target of an extension's method. `mirrors` has each such method, and its param.
    pub(crate) fn find_target(&mut self, mirrors: &[(String, String)]) -> Result<(), Invalid> {
        if self.is_mirrored { Ok(()) } else { self.search_mirrors(mirrors) }
    }

    fn search_mirrors(&mut self, mirrors: &[(String, String)]) -> Result<(), Invalid> {
        let Some((_, param)) = mirrors.iter().rfind(|(method, _)| method == self.method_name())
        else {
            return Ok(());
        };
        let params = self.get(Field::Params).unwrap_or(Raw::EMPTY_OBJECT);
        if params.all(param).nth(1).is_some() {
            let fault = format!("the key '{param}' is repeated");
            return Err(Invalid { fault, id: self.reply_id() });
        }
        self.target = params.get(param).and_then(Raw::string).map(|it| Text::Decoded(it.into()));
        self.is_mirrored = true;
        Ok(())
    }

    /// The bytes of its text.
    pub(crate) fn len(&self) -> usize {
        self.text.as_bytes().len()
    }

    /// The name of the method, which is empty in a response.
    pub(crate) fn method_name(&self) -> &str {
        let sent = || self.method_name.as_ref().map_or("", |name| name.as_str(&self.text));
        self.method.name().unwrap_or_else(sent)
    }

    /// What the method acts on, if it has such a param and it is a string.
    pub(crate) fn target(&self) -> Option<&str> {
        Some(self.target.as_ref()?.as_str(&self.text))
    }

    pub(crate) fn target_bytes(&self) -> Option<&[u8]> {
        Some(self.target.as_ref()?.as_bytes(&self.text))
    }

    pub(crate) fn get(&self, field: Field) -> Option<Raw<'_>> {
        self.fields.spans[field as usize].map(|span| self.text.at(span))
    }

    /// A field that is optional, which some clients write as `null` when they have none.
    pub(crate) fn given(&self, field: Field) -> Option<Raw<'_>> {
        self.get(field).filter(|value| !value.is_null())
    }

    pub(crate) fn share(&self, field: Field) -> Option<Json> {
        self.given(field).and(self.fields.spans[field as usize]).map(|span| self.text.slice(span))
    }

    pub(crate) fn id(&self) -> Option<Raw<'_>> {
        self.get(Field::Id).filter(|id| id.is_id())
    }

    /// This searches all the params, so it is not for the shared transport.
    pub(crate) fn param(&self, name: &str) -> Option<Raw<'_>> {
        self.get(Field::Params)?.get(name)
    }

    /// Whether `inputResponses` is there, and is an object of objects.
    pub(crate) fn has_answers(&self) -> bool {
        self.answers.is_some()
    }

    /// What a `tasks/update` answers to the question `key`.
    pub(crate) fn task_answer(&self, key: &str) -> Option<&Json> {
        let answers = self.answers.as_ref()?;
        answers.iter().rfind(|(it, _)| it == key.as_bytes()).map(|(_, answer)| answer)
    }

    /// The arguments of a tool or a prompt, if they are there and are not an object.
    pub(crate) fn odd_arguments(&self) -> Option<Raw<'_>> {
        let has_arguments = matches!(self.method, Method::CallTool | Method::GetPrompt);
        self.get(Field::Arguments).filter(|it| !it.is_object() && !it.is_null() && has_arguments)
    }

    pub(crate) fn is_request(&self, method: Method) -> bool {
        self.kind == Kind::Request && self.method == method
    }

    pub(crate) fn is_cancellation(&self) -> bool {
        self.kind == Kind::Notification && self.method == Method::Cancelled
    }

    /// What a response says. It shares no memory with the body.
    pub(crate) fn outcome(&self) -> Result<Json, Error> {
        match self.get(Field::Result) {
            Some(result) => Ok(result.to_json()),
            None => Err(self
                .error
                .clone()
                .expect("a response without a result was checked to have an error")),
        }
    }

    /// The id for an error about this message. The id of a response is ours, and is not repeated.
    pub(crate) fn reply_id(&self) -> Option<Json> {
        let answers = self.get(Field::Result).or(self.get(Field::Error)).is_some();
        self.id().filter(|_| !answers || self.get(Field::Method).is_some()).map(Raw::to_json)
    }

    fn exceeds(&self, field: Field, limit: usize) -> bool {
        self.get(field).is_some_and(|value| value.exceeds(limit))
    }

    /// Notes the params that the transport reads for only one method.
    fn find_params(&mut self) {
        let wanted: &[(&str, Field)] = match self.method {
            Method::Initialize => &[
                ("protocolVersion", Field::ProtocolVersion),
                ("capabilities", Field::InitialCapabilities),
                ("clientInfo", Field::InitialClientInfo),
            ],
            Method::Listen => &[("notifications", Field::Notifications)],
            Method::SetLevel => &[("level", Field::Level)],
            Method::Cancelled => &[("requestId", Field::RequestId)],
            _ => return,
        };
        let params = self.share(Field::Params).unwrap_or(Json::empty_object());
        for (key, value) in params.raw().fields() {
            let found = wanted.iter().copied().find(|(name, _)| name.as_bytes() == &*key);
            self.fields.note(found, self.text.span_of(value));
        }
    }

    fn read_answers(&self) -> Option<Answers> {
        let given = self.get(Field::InputResponses).filter(|it| it.is_object_of_objects())?;
        let listed = if self.method == Method::UpdateTask { TASK_ANSWERS } else { 0 };
        let answers = given.fields().take(listed);
        Some(answers.map(|(key, it)| (key.into(), self.text.share(it))).collect())
    }

    fn classify(&mut self) -> Result<(), &'static str> {
        if !self.text.raw().is_object() {
            return Err("a JSON-RPC message must be an object");
        }
        if !self.get(Field::JsonRpc).is_some_and(|version| version.is_text("2.0")) {
            return Err("'jsonrpc' must be \"2.0\"");
        }
        if self.get(Field::Id).is_some_and(|id| !id.is_id()) {
            return Err("'id' must be a string or an integer");
        }
        let Some(method) = self.fields.spans[Field::Method as usize] else {
            return self.check_response();
        };
        self.method = Method::read(self.text.at(method));
        if self.method == Method::Other {
            self.method_name = Some(self.text.text(method).ok_or("'method' must be a string")?);
        }
        if self.given(Field::Result).or(self.given(Field::Error)).is_some() {
            return Err("a message with a 'method' cannot have a 'result' or an 'error'");
        }
        if let Some(params) = self.get(Field::Params).filter(|params| !params.is_object()) {
            if !params.is_null() && !params.is_empty_array() {
                return Err("'params' must be an object");
            }
            self.fields.spans[Field::Params as usize] = None;
        }
        self.kind = if self.get(Field::Id).is_some() { Kind::Request } else { Kind::Notification };
        self.find_params();
        self.answers = self.read_answers();
        let field = match self.method {
            Method::CallTool | Method::GetPrompt => Field::Name,
            Method::ReadResource | Method::Subscribe | Method::Unsubscribe => Field::Uri,
            _ => return Ok(()),
        };
        self.is_mirrored = !matches!(self.method, Method::Subscribe | Method::Unsubscribe);
        self.target = self.fields.spans[field as usize].and_then(|span| self.text.text(span));
        Ok(())
    }

    fn check_response(&mut self) -> Result<(), &'static str> {
        // Some libraries write the member that does not apply as `null`.
        if self.given(Field::Result).is_none() {
            self.fields.spans[Field::Result as usize] = None;
        }
        self.error = self.given(Field::Error).and_then(Error::read);
        match (self.get(Field::Result), self.given(Field::Error)) {
            (None, None) => Err("a message needs a 'method', a 'result' or an 'error'"),
            (Some(_), Some(_)) => Err("a response cannot have both a 'result' and an 'error'"),
            _ if self.id().is_none() => Err("a response needs an 'id'"),
            (Some(result), None) if !result.is_object() => Err("'result' must be an object"),
            (None, Some(_)) if self.error.is_none() => {
                Err("'error' must have an integer 'code' and a string 'message'")
            }
            _ => Ok(()),
        }
    }
}

/// Shows no params, since they can hold secrets.
impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope").field("method", &self.method_name()).finish_non_exhaustive()
    }
}

/// Finds a key among constants. A `match` would compare one byte at a time.
macro_rules! find {
    ($name:expr, $($key:expr => $field:ident,)*) => {
        $(if $name == $key.as_bytes() { Some(($key, Field::$field)) } else)* { None }
    };
}

impl Fields {
    fn read_message(&mut self, scanner: &mut Scanner<'_>) -> Option<Span> {
        scanner.object(|name, value| {
            let found = find! {
                name,
                "jsonrpc" => JsonRpc,
                "id" => Id,
                "method" => Method,
                "params" => Params,
                "result" => Result,
                "error" => Error,
            };
            let span = match found {
                Some((_, Field::Params)) => self.read_params(value),
                _ => value.skip(),
            };
            span.map(|span| self.note(found, span))
        })
    }

    fn read_params(&mut self, scanner: &mut Scanner<'_>) -> Option<Span> {
        scanner.object(|name, value| {
            let found = find! {
                name,
                "name" => Name,
                "uri" => Uri,

                "arguments" => Arguments,
                "inputResponses" => InputResponses,
                "requestState" => RequestState,
                "_meta" => Meta,
            };
            let span = match found {
                Some((_, Field::Meta)) => self.read_meta(value),
                _ => value.skip(),
            };
            span.map(|span| self.note(found, span))
        })
    }

    fn read_meta(&mut self, scanner: &mut Scanner<'_>) -> Option<Span> {
        scanner.object(|name, value| {
            let found = find! {
                name,
                key::VERSION => Version,
                key::CAPABILITIES => Capabilities,
                key::CLIENT_INFO => ClientInfo,
                key::LOG_LEVEL => LogLevel,
                "progressToken" => ProgressToken,
            };
            value.skip().map(|span| self.note(found, span))
        })
    }

    fn note(&mut self, found: Option<(&'static str, Field)>, span: Span) {
        if let Some((name, field)) = found
            && self.spans[field as usize].replace(span).is_some()
            && self.repeated != Some("id")
        {
            self.repeated = Some(name);
        }
    }
}
