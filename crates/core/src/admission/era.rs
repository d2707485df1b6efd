//! Reads a POST's body, tells which era it belongs to, and applies that era's rules.

use alloc::format;
use alloc::string::String;

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};

use super::Post;
use super::mirror::Mirror;
use crate::config::{Handshake, Settings};
use crate::http::RequestHead;
use crate::ids::SessionId;
use crate::json::{Json, Object, Raw};
use crate::message::LogLevel;
use crate::refusal::{Reason, Refusal};
use crate::revision::Revision;
use crate::rpc::{Envelope, Error, Field, Invalid, Kind, key};
use crate::text::Quoted;

const VERSION_HEADER: &str = "MCP-Protocol-Version";

pub(super) fn read_post(
    head: &RequestHead,
    body: Bytes,
    settings: &Settings,
) -> Result<Post, Refusal> {
    let json = read_json(body, settings)?;
    if json.raw().is_array() {
        return batch(head, &json, settings);
    }
    let message = Envelope::read(json)?;
    let is_modern = message.get(Field::Version).is_some()
        || (header_is_modern(head) && !message.is_request("initialize"));
    let checked = if is_modern {
        modern(head, &message, settings).map(|revision| (Some(revision), None))
    } else {
        handshake(head, Some(&message), settings)
    };
    let (revision, session) = checked.map_err(|refusal| refusal.addressed_to(&message))?;
    Ok(Post { messages: smallvec![message], is_batch: false, revision, session })
}

/// Whether the version header names anything but a handshake revision.
pub(super) fn header_is_modern(head: &RequestHead) -> bool {
    head.values(VERSION_HEADER)
        .any(|name| !Revision::parse(name).is_some_and(Revision::has_handshake))
}

/// For a request without a body, in which only the header can name a version.
pub(super) fn check_version_known(head: &RequestHead, settings: &Settings) -> Result<(), Refusal> {
    let unknown = head.values(VERSION_HEADER).find(|name| Revision::parse(name).is_none());
    unknown.map_or(Ok(()), |name| Err(unsupported_version(name, settings)))
}

pub(super) fn required_session(head: &RequestHead) -> Result<SessionId, Refusal> {
    match head.single("mcp-session-id") {
        Ok(Some(id)) => SessionId::read(id).ok_or_else(Refusal::unknown_session),
        Ok(None) => Err(Reason::SessionRequired
            .because("the Mcp-Session-Id header is missing; send initialize to get a session")),
        Err(_) => Err(Reason::SessionRequired.because("the Mcp-Session-Id header is repeated")),
    }
}

fn unsupported_version(requested: &[u8], settings: &Settings) -> Refusal {
    let supported = &settings.description.versions;
    let data = Object::new()
        .raw("supported", supported.raw())
        .plain("requested", String::from_utf8_lossy(requested));
    let hint = match Revision::parse(requested) {
        Some(_) if settings.handshake == Handshake::Refuse => {
            "; see the server's handshake setting"
        }
        _ => "",
    };
    let message =
        format!("protocol version {} is not supported, only {supported}{hint}", Quoted(requested));
    Reason::UnsupportedVersion
        .with_error(Error::new(Error::UNSUPPORTED_VERSION, message).with_data(data.finish()))
}

fn read_json(body: Bytes, settings: &Settings) -> Result<Json, Refusal> {
    // A parser may ignore a byte order mark (RFC 8259, 8.1), and some Windows tools write one.
    let body = if body.starts_with(b"\xEF\xBB\xBF") { body.slice(3..) } else { body };
    let json = Json::from_text(body)
        .map_err(|error| Reason::MalformedJson.because(format!("the body is not JSON: {error}")))?;
    let limit = settings.limits.json_depth;
    if json.raw().is_deeper_than(limit) {
        Err(Reason::MalformedJson
            .because(format!("the body is nested more than {limit} deep (limits.json_depth)")))
    } else {
        Ok(json)
    }
}

fn modern(
    head: &RequestHead,
    message: &Envelope,
    settings: &Settings,
) -> Result<Revision, Refusal> {
    let in_meta = message.get(Field::Version).and_then(Raw::string);
    let in_header = head.single(VERSION_HEADER).ok().flatten();
    let named = in_meta.as_deref().or(in_header).unwrap_or_default();
    let revision = Revision::parse(named).filter(|revision| !revision.has_handshake());
    let disagree = in_meta.is_some() && head.values(VERSION_HEADER).any(|header| header != named);
    if revision.is_none() && !disagree && (in_meta.is_some() || in_header.is_some()) {
        return Err(match Revision::parse(named) {
            Some(older) if settings.handshake != Handshake::Refuse => needs_handshake(older),
            _ => unsupported_version(named, settings),
        });
    }
    if message.kind == Kind::Response {
        return Err(Reason::InvalidMessage.because(
            "in this revision a client sends no responses; retry the request with inputResponses",
        ));
    }
    if message.kind == Kind::Request {
        check_meta(message, in_meta.is_some())
            .map_err(|fault| Reason::InvalidMeta.because(fault))?;
    }
    check_mirrors(head, message, in_meta.as_deref())
        .map_err(|fault| Reason::HeaderMismatch.because(fault))?;
    revision
        .ok_or_else(|| Reason::InvalidMeta.because(format!("'{}' must be a string", key::VERSION)))
}

/// A handshake revision was named the modern way. Offering it again would send the client round.
fn needs_handshake(requested: Revision) -> Refusal {
    let modern = Revision::NEWEST_FIRST.into_iter().filter(|revision| !revision.has_handshake());
    let data = Object::new()
        .plain("supported", modern.map(Revision::as_str).collect::<alloc::vec::Vec<_>>())
        .plain("requested", requested.as_str());
    let message =
        format!("protocol version {requested} opens with initialize, and has no version in _meta");
    Reason::UnsupportedVersion
        .with_error(Error::new(Error::UNSUPPORTED_VERSION, message).with_data(data.finish()))
}

fn check_meta(message: &Envelope, has_version: bool) -> Result<(), String> {
    let wanted = |key: &str, kind: &str| Err(format!("params._meta needs '{key}' to be {kind}"));
    if !has_version {
        return wanted(key::VERSION, "a string");
    }
    if !message.get(Field::Capabilities).is_some_and(Raw::is_object) {
        return wanted(key::CAPABILITIES, "an object");
    }
    if message.given(Field::LogLevel).is_some_and(|level| LogLevel::read(level).is_none()) {
        return wanted(key::LOG_LEVEL, "a log level, such as \"info\"");
    }
    Ok(())
}

/// Official clients leave these headers off a notification. Those that are there must be right.
fn check_mirrors(
    head: &RequestHead,
    message: &Envelope,
    version: Option<&[u8]>,
) -> Result<(), String> {
    let is_due = |name: &str| message.kind == Kind::Request || head.header(name).is_some();
    let header = Mirror::read(head, VERSION_HEADER)?;
    if let Some(version) = version.filter(|_| is_due(VERSION_HEADER)) {
        header.expect_equal(version)?;
    }
    if is_due("Mcp-Method") {
        Mirror::read(head, "Mcp-Method")?.expect_equal(message.method.as_bytes())?;
    }
    if message.target_field().is_some() && is_due("Mcp-Name") {
        let header = Mirror::read(head, "Mcp-Name")?.decoded()?;
        match &message.target {
            Some(target) => header.expect_equal(target.as_bytes())?,
            None => header.expect_absent()?,
        }
    }
    Ok(())
}

/// The revision that the header names, and the session. `message` is `None` for a batch.
fn handshake(
    head: &RequestHead,
    message: Option<&Envelope>,
    settings: &Settings,
) -> Result<(Option<Revision>, Option<SessionId>), Refusal> {
    let initialize = message.filter(|message| message.is_request("initialize"));
    let stated = head.header(VERSION_HEADER);
    if settings.handshake == Handshake::Refuse {
        let asked = initialize.and_then(|message| message.param("protocolVersion")?.string());
        return Err(match (asked.as_deref().or(stated), initialize) {
            (Some(version), None) => unsupported_version(version, settings),
            // Even the modern version is not served by way of a handshake.
            (version, Some(_)) => unsupported_version(
                version.unwrap_or(Revision::UNSTATED.as_str().as_bytes()),
                settings,
            ),
            (None, None) => {
                Reason::HeaderMismatch.because(format!("the {VERSION_HEADER} header is missing"))
            }
        });
    }
    if initialize.is_some() {
        return Ok((None, None));
    }
    if head.values(VERSION_HEADER).any(|other| Some(other) != stated) {
        return Err(
            Reason::HeaderMismatch.because(format!("the {VERSION_HEADER} header is repeated"))
        );
    }
    let session = (settings.handshake == Handshake::Sessions).then(|| required_session(head));
    Ok((stated.and_then(Revision::parse), session.transpose()?))
}

fn batch(head: &RequestHead, json: &Json, settings: &Settings) -> Result<Post, Refusal> {
    let invalid = |fault: &str| Err(Reason::InvalidMessage.because(fault));
    let items = json.raw().items();
    let limit = settings.limits.batch_messages;
    if items.is_empty() || items.len() > limit {
        return invalid(&format!(
            "a batch must have 1 to {limit} messages (limits.batch_messages)"
        ));
    }
    let messages = items.into_iter().map(|item| Envelope::read(json.share(item)));
    let messages: SmallVec<[Envelope; 1]> =
        messages.collect::<Result<_, _>>().map_err(|invalid| Invalid { id: None, ..invalid })?;
    if header_is_modern(head) || messages.iter().any(|it| it.get(Field::Version).is_some()) {
        return invalid("only protocol version 2025-03-26 has batches; send one message a POST");
    }
    if messages.iter().any(|message| message.is_request("initialize")) {
        return invalid("initialize cannot be part of a batch");
    }
    let (revision, session) = handshake(head, None, settings)?;
    Ok(Post { messages, is_batch: true, revision, session })
}
