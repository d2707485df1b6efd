//! What replicas write for each other, in format 1.
//!
//! A message is `1`, one line of JSON, and then any bytes. A record is `1`, its holder's node id in
//! 16 hex digits, and JSON. A reader skips fields that it does not know.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::auth::Principal;
use crate::http::RequestHead;
use crate::ids::SessionId;
use crate::json::Json;
use crate::message::{Audience, Change, LogLevel, Topic};
use crate::revision::Revision;
use crate::session::{Session, Terms};

const FORMAT: &str = "1";

#[derive(Serialize, Deserialize)]
pub(super) struct PeerMessage {
    pub(super) from: u64,
    /// Rises with each message of the sender, to whomever.
    pub(super) number: u64,
    /// In a message to one node: the number of the last one to that node, or 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) after: Option<u64>,
    /// How many changes the sender has published.
    pub(super) changes: u64,
    #[serde(rename = "message")]
    pub(super) body: Body,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    /// `last` has each node's `after`, so that the loss of a last message shows.
    Heartbeat {
        last: Vec<(u64, u64)>,
        restoring: bool,
    },
    /// I have stopped, and have not touched a request that I have not answered. `last` is as above.
    Leaving {
        last: Vec<(u64, u64)>,
    },
    /// Some of your messages to me were lost.
    Missed,
    /// The bytes are the params.
    Change {
        audience: WireAudience,
        topic: WireTopic,
        method: String,
    },

    /// Who holds this session? `recorded` says that its record names the receiver.
    Who {
        session: String,
        recorded: bool,
    },
    Mine {
        session: String,
    },
    /// I have taken this session over, and this is its epoch.
    Taken {
        session: String,
        epoch: u32,
    },

    /// Serve this. The bytes are the body.
    Request {
        relay: u64,
        head: WireHead,
        principal: Option<WirePrincipal>,
    },
    /// I have not touched your request; look again for who should.
    Moved {
        relay: u64,
    },
    /// The bytes are those of the steps, in order.
    Steps {
        relay: u64,
        steps: Vec<Step>,
    },
    /// My client has taken this many more bytes.
    Credit {
        relay: u64,
        bytes: usize,
    },
    /// I am shutting down, so end this if it is a listener.
    Draining {
        relay: u64,
    },
    /// My client has gone.
    Closed {
        relay: u64,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    /// `length` is `None` for an event stream.
    Head {
        status: u16,
        length: Option<usize>,
        fields: Vec<(String, String)>,
    },
    Body(usize),
    Events(usize),
    End,
    Abort,
}

impl PeerMessage {
    pub(super) fn write(&self, bytes: &[u8]) -> Bytes {
        let line = serde_json::to_vec(self).expect("a message has only plain values");
        [FORMAT.as_bytes(), &line, b"\n", bytes].concat().into()
    }

    pub(super) fn read(message: &Bytes) -> Option<(Self, Bytes)> {
        let end = memchr::memchr(b'\n', message)?;
        let read = serde_json::from_slice(message[..end].strip_prefix(FORMAT.as_bytes())?).ok()?;
        Some((read, message.slice(end + 1..)))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WireAudience {
    Everyone,
    Principal(String),
    Session(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WireTopic {
    Tools,
    Prompts,
    Resources,
    Resource(String),
    Extension(String),
}

impl Body {
    pub(super) fn change(audience: &Audience, change: &Change) -> Self {
        let audience = match audience {
            Audience::Everyone => WireAudience::Everyone,
            Audience::Principal(name) => WireAudience::Principal(name.clone()),
            Audience::Session(id) => WireAudience::Session(id.to_string()),
        };
        let topic = match &change.topic {
            Topic::Tools => WireTopic::Tools,
            Topic::Prompts => WireTopic::Prompts,
            Topic::Resources => WireTopic::Resources,
            Topic::Resource(uri) => WireTopic::Resource(uri.to_string()),
            Topic::Extension(key) => WireTopic::Extension(key.to_string()),
        };
        Self::Change { audience, topic, method: change.method.clone() }
    }
}

pub(super) fn read_change(
    audience: WireAudience,
    topic: WireTopic,
    method: String,
    params: Bytes,
) -> Option<(Audience, Change)> {
    let audience = match audience {
        WireAudience::Everyone => Audience::Everyone,
        WireAudience::Principal(name) => Audience::Principal(name),
        WireAudience::Session(id) => Audience::Session(SessionId::parse(&id)?),
    };
    let topic = match topic {
        WireTopic::Tools => Topic::Tools,
        WireTopic::Prompts => Topic::Prompts,
        WireTopic::Resources => Topic::Resources,
        WireTopic::Resource(uri) => Topic::Resource(uri.into()),
        WireTopic::Extension(key) => Topic::Extension(key.into()),
    };
    let params = (!params.is_empty()).then(|| Json::from_text(params)).transpose().ok()?;
    Some((audience, Change { topic, method, params }))
}

/// Each byte of a field stands as the character with that number.
#[derive(Serialize, Deserialize)]
pub(super) struct WireHead {
    method: String,
    path: String,
    fields: Vec<(String, String)>,
}

impl WireHead {
    /// Credentials stay with the replica that checked them, and so does the query.
    pub(super) fn new(head: &RequestHead) -> Self {
        let is_secret = |name: &[u8]| {
            ["authorization", "proxy-authorization", "cookie"]
                .iter()
                .any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
        };
        let text = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect();
        let fields = head.headers().filter(|(name, _)| !is_secret(name));
        let fields = fields.map(|(name, value)| (text(name), text(value))).collect();
        Self { method: head.method().into(), path: head.path().into(), fields }
    }

    pub(super) fn into_head(self) -> RequestHead {
        let bytes = |text: &String| text.chars().map(|c| c as u8).collect::<Vec<u8>>();
        let fields = self.fields.iter().map(|(name, value)| (bytes(name), bytes(value)));
        RequestHead::new(&self.method, &self.path, fields)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct WirePrincipal {
    name: String,
    scopes: Vec<String>,
    expiry: Option<Duration>,
    claims: Option<String>,
}

impl WirePrincipal {
    pub(super) fn new(principal: &Principal) -> Self {
        Self {
            name: principal.name().into(),
            scopes: principal.scopes().map(String::from).collect(),
            expiry: principal.expiry(),
            claims: principal.claims().map(Json::to_string),
        }
    }

    pub(super) fn into_principal(self) -> Principal {
        let mut principal = Principal::new(&self.name).with_scopes(self.scopes);
        if let Some(expiry) = self.expiry {
            principal = principal.with_expiry(expiry);
        }
        if let Some(Ok(claims)) = self.claims.map(Json::from_text) {
            principal = principal.with_claims(claims);
        }
        principal
    }
}

/// The holder of a session that any replica may take at once.
pub(super) const NOBODY: u64 = 0;

/// A client's own JSON is kept as text.
#[derive(Serialize, Deserialize)]
struct Record {
    epoch: u32,
    principal: Option<String>,
    revision: String,
    capabilities: String,
    client_info: Option<String>,
    log_level: String,
    uris: Vec<String>,
}

/// What the records of `holder` start with.
pub(super) fn record_prefix(holder: u64) -> Bytes {
    format!("{FORMAT}{holder:016x}").into()
}

pub(super) fn write_record(holder: u64, session: &Session) -> Bytes {
    let terms = session.terms();
    let record = Record {
        epoch: session.epoch(),
        principal: terms.owner.as_deref().map(String::from),
        revision: terms.revision.as_str().into(),
        capabilities: terms.capabilities.to_string(),
        client_info: terms.info.as_ref().map(Json::to_string),
        log_level: terms.log_level.as_str().into(),
        uris: terms.uris.iter().map(ToString::to_string).collect(),
    };
    let json = serde_json::to_vec(&record).expect("a record has only plain values");
    [&record_prefix(holder)[..], &json].concat().into()
}

/// The holder, and the session as its next holder has it.
pub(super) fn read_record(id: SessionId, bytes: &[u8]) -> Option<(u64, Session)> {
    let (holder, json) =
        core::str::from_utf8(bytes).ok()?.strip_prefix(FORMAT)?.split_at_checked(16)?;
    let record: Record = serde_json::from_str(json).ok()?;
    let terms = Terms {
        owner: record.principal.map(Into::into),
        revision: Revision::parse(record.revision.as_bytes()).filter(|it| it.has_handshake())?,
        capabilities: Json::from_text(record.capabilities).ok()?,
        info: record.client_info.map(Json::from_text).transpose().ok()?,
        log_level: LogLevel::read(Json::string(&record.log_level).raw())?,
        uris: record.uris.into_iter().map(Into::into).collect(),
    };
    let session = Session::new(id, terms, record.epoch.saturating_add(1));
    Some((u64::from_str_radix(holder, 16).ok()?, session))
}
