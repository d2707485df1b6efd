//! What replicas send to each other, in format 1.
//!
//! A message is `1`, one line of JSON, and then any bytes. A reader skips fields that it does not
//! know, and counts a message of an unknown kind as lost. So change a message only by adding a
//! field that the last release can skip.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::auth::Principal;
use crate::http::{RequestHead, Token};
use crate::ids::SessionId;
use crate::json::Json;
use crate::local::ReplicaPort;
use crate::message::{Audience, Change, Topic};

const FORMAT: &str = "1";
/// The epoch of a session that has been ended for good.
pub(super) const DELETED: u32 = u32::MAX;

#[derive(Serialize, Deserialize)]
pub(super) struct ReplicaMessage {
    pub(super) from: u64,
    /// The digest of the sender's identity.
    #[serde(default)]
    pub(super) server: Option<u64>,
    /// The message's number, which rises with each that its sender sends to anyone.
    pub(super) number: u64,
    /// In a message to one node: the number of the last one to that node, or 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) after: Option<u64>,
    /// How many changes the sender has published.
    pub(super) changes: u64,
    /// In a message that is sent in parts: how many of its bytes came before these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) offset: Option<usize>,
    #[serde(rename = "message")]
    pub(super) body: Body,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    /// I am alive. `last` has the number of my last message to each node, so that its loss shows.
    Heartbeat {
        last: Vec<(u64, u64)>,
        restoring: bool,
        /// It is always true. Release 297b078 sends `Received` only to a replica that says so, and
        /// without those our window to it would stay shut.
        #[serde(skip_deserializing)]
        parts: bool,
    },
    /// I have stopped, and have not touched a request that I have not answered. `last` is as in
    /// `Heartbeat`.
    Leaving {
        last: Vec<(u64, u64)>,
    },
    /// Some of your messages to me were lost.
    Missed,
    /// Some bytes of a large message, whose last part says what it is.
    Part,
    /// I have had this many more bytes of messages that have a [`Lane`], and of their parts.
    Received {
        bytes: usize,
    },
    /// I have published this change. The message's bytes are its params.
    Change {
        audience: WireAudience,
        topic: WireTopic,
        method: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        within: Vec<String>,
    },

    /// Who holds this session? `recorded` says that its record names the receiver.
    Who {
        session: String,
        recorded: bool,
    },
    Mine {
        session: String,
    },
    /// I have taken this session over, and this is its epoch. [`DELETED`] means that I have ended
    /// it.
    Taken {
        session: String,
        epoch: u32,
    },

    /// Serve this request. The message's bytes are its body.
    Request {
        relay: u64,
        head: WireHead,
        principal: Option<WirePrincipal>,
    },
    /// I have not touched your request; look again for who should.
    Moved {
        relay: u64,
    },
    /// Here is more of your relay's response. The message's bytes are those of the steps, in order.
    Steps {
        relay: u64,
        steps: Vec<Step>,
        /// Whether they end in an abort because the sender had no memory for the response.
        #[serde(default, skip_serializing_if = "core::ops::Not::not")]
        is_shed: bool,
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

/// The messages of one relayed exchange in one direction, which must keep their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    Relay(u64),
    Guest(u64),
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

impl ReplicaMessage {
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
    /// A keyed topic has a NUL before its key.
    Extension(String),
}

impl Body {
    pub(super) fn lane(&self) -> Option<Lane> {
        match *self {
            Self::Request { relay, .. }
            | Self::Credit { relay, .. }
            | Self::Draining { relay }
            | Self::Closed { relay } => Some(Lane::Relay(relay)),
            Self::Moved { relay } | Self::Steps { relay, .. } => Some(Lane::Guest(relay)),
            _ => None,
        }
    }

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
            Topic::Keyed(list, key) => WireTopic::Extension([&**list, "\0", key].concat()),
        };
        let within = change.within.iter().map(|uri| uri.to_string()).collect();
        Self::Change { audience, topic, method: change.method.clone(), within }
    }
}

pub(super) fn read_change(
    audience: WireAudience,
    topic: WireTopic,
    method: String,
    within: Vec<String>,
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
        WireTopic::Extension(name) => match name.split_once('\0') {
            Some((list, key)) => Topic::Keyed(list.into(), key.into()),
            None => Topic::Extension(name.into()),
        },
    };
    let params = (!params.is_empty()).then(|| Json::from_text(params)).transpose().ok()?;
    Some((
        audience,
        Change { topic, method, params, within: within.into_iter().map(Into::into).collect() },
    ))
}

/// A request's head as it is relayed. Each byte of a field stands as the character with that
/// number.
#[derive(Serialize, Deserialize)]
pub(super) struct WireHead {
    method: String,
    path: String,
    fields: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attachment: Option<String>,
    /// The verified bearer token, sealed so that the backend cannot read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

impl WireHead {
    /// Credentials stay with the replica that checked them, and so does the query. Only a verified
    /// token goes along, if there is a state key with which another replica could open it.
    pub(super) fn new(head: &RequestHead, local: &ReplicaPort<'_>) -> Self {
        let is_secret = |name: &[u8]| {
            ["authorization", "proxy-authorization", "cookie"]
                .iter()
                .any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
        };
        let text = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect();
        let fields = head.headers().filter(|(name, _)| !is_secret(name));
        let fields = fields.map(|(name, value)| (text(name), text(value))).collect();
        let attachment = head.attachment().map(Json::to_exact_string);
        let token = Token::of(head).filter(|_| !local.settings().state_keys.is_empty());
        let token = token.map(|token| local.sealer().seal_token(token.secret()));
        Self { method: head.method().into(), path: head.path().into(), fields, attachment, token }
    }

    pub(super) fn into_head(self, local: &ReplicaPort<'_>) -> RequestHead {
        let bytes = |text: &String| text.chars().map(|c| c as u8).collect::<Vec<u8>>();
        let fields = self.fields.iter().map(|(name, value)| (bytes(name), bytes(value)));
        let token = self.token.and_then(|sealed| local.sealer().open_token(&sealed));
        let token = token.map(|it| (b"authorization".to_vec(), [b"Bearer ", &it[..]].concat()));
        let mut head = RequestHead::new(&self.method, &self.path, fields.chain(token));
        head.mark_token();
        if let Some(Ok(attachment)) = self.attachment.map(Json::from_text) {
            head.set_attachment(attachment);
        }
        head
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
            claims: principal.claims().map(Json::to_exact_string),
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
