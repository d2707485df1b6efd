//! The head of a request.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::{fmt, str};

use bytes::Bytes;
use smallvec::SmallVec;

use super::url::{host_of, split_scheme};
use super::{Header, Token};
use crate::json::Json;
use crate::time::Instant;

/// The method, target and header fields of a request.
///
/// Its `Debug` form shows no query and no field's value, since those can hold credentials.
#[derive(Clone)]
pub struct RequestHead(Box<Inner>);

#[derive(Clone)]
struct Inner {
    text: Bytes,
    method: Part,
    target: Part,
    fields: SmallVec<[(Part, Part); 12]>,
    /// Where each [`Header`] is among the fields.
    slots: [Slot; Header::COUNT],
    /// The length that its body is declared to have, if `http1` has read it.
    framed_length: Option<usize>,
    context: HostContext,
    attachment: Option<Arc<Json>>,
    original_path: Option<Box<str>>,
    /// When the request came. It is set only if its outcome is to be reported.
    arrival: Option<Instant>,
    /// Whether it only stands in for a head, since its message came on a line.
    is_line: bool,
    /// Whether its exchange takes up a whole connection.
    has_connection: bool,
    is_http10: bool,
    /// Whether its bearer token is what names its principal.
    has_token: bool,
}

/// What the host knows about a request.
#[derive(Clone, Default)]
pub(crate) struct HostContext(Option<Arc<dyn Any + Send + Sync>>);

impl HostContext {
    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.downcast_ref()
    }
}

impl fmt::Debug for HostContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// The index of a header's only field, or else `ABSENT` or `SEARCH`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot(u8);

impl Slot {
    const ABSENT: Self = Self(u8::MAX);
    /// The header is repeated, or too far back for its index to fit.
    const SEARCH: Self = Self(u8::MAX - 1);
}

/// A range of `text`.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    start: u32,
    len: u32,
}

impl Part {
    fn of(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..][..self.len as usize]
    }
}

impl RequestHead {
    /// Copies a head that some HTTP stack has parsed.
    ///
    /// `target` is a path with an optional query, or an absolute URL. Pass every field, since the
    /// transport keeps the limits on a head. The host that the client named must be among them, as
    /// `Host` or `:authority`, or be in the URL. It is the defence against DNS rebinding, so a head
    /// with none gets 400 unless it is [of HTTP/1.0](Self::set_http10).
    pub fn new<N: AsRef<[u8]>, V: AsRef<[u8]>>(
        method: &str,
        target: &str,
        fields: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let mut text = Vec::with_capacity(512);
        let mut append = |bytes: &[u8]| {
            let part = Part { start: text.len() as u32, len: bytes.len() as u32 };
            text.extend_from_slice(bytes);
            part
        };
        let mut head = Self::start(append(method.as_bytes()), append(target.as_bytes()));
        head.set_fields(fields.into_iter(), |(name, value)| {
            let name = name.as_ref();
            (Header::parse(name), append(name), append(value.as_ref().trim_ascii()))
        });
        head.0.text = text.into();
        head
    }

    /// Marks it as a request of HTTP/1.0, the only version that need not name a host.
    pub fn set_http10(&mut self) {
        self.0.is_http10 = true;
    }

    pub(crate) fn is_http10(&self) -> bool {
        self.0.is_http10
    }

    /// Gives the path that the client has named, if a router has changed that in the target, as by
    /// taking a prefix off. The prefix may name a tenant, so sealed state is bound to this path.
    pub fn set_original_path(&mut self, path: &str) {
        self.0.original_path = Some(path.into());
    }

    pub(crate) fn original_path(&self) -> Option<&str> {
        self.0.original_path.as_deref()
    }

    pub(crate) fn for_lines(path: &str) -> Self {
        let mut head = Self::new::<&str, &str>("POST", path, []);
        head.0.is_line = true;
        head
    }

    /// Whether it only stands in for a head, since its message came on a line.
    pub fn is_line(&self) -> bool {
        self.0.is_line
    }

    /// Notes where the parts of `parsed` lie in `text`. [`Self::set_text`] must follow.
    pub(crate) fn locate(text: &[u8], parsed: &httparse::Request<'_, '_>) -> Self {
        // Only an empty part could lie outside the text, and `min` brings it inside.
        let part = |bytes: &[u8]| Part {
            start: bytes.as_ptr().addr().wrapping_sub(text.as_ptr().addr()).min(text.len()) as u32,
            len: bytes.len() as u32,
        };
        // httparse gives the commonest methods as constants, so the method is found by its place.
        let method = part(&text[..parsed.method.unwrap_or_default().len()]);
        let mut head = Self::start(method, part(parsed.path.unwrap_or_default().as_bytes()));
        head.0.is_http10 = parsed.version == Some(0);
        head.set_fields(parsed.headers.iter(), |field| {
            let name = field.name.as_bytes();
            (Header::parse(name), part(name), part(field.value))
        });
        head
    }

    pub(crate) fn set_text(&mut self, text: Bytes) {
        self.0.text = text;
    }

    pub(crate) fn set_framed_length(&mut self, length: usize) {
        self.0.framed_length = Some(length);
        self.set_has_connection();
    }

    /// Says that the request takes up a whole connection, as in HTTP/1.1. It then counts towards its
    /// holder's share of [`connections`](crate::Limits::connections).
    pub fn set_has_connection(&mut self) {
        self.0.has_connection = true;
    }

    pub(crate) fn has_connection(&self) -> bool {
        self.0.has_connection
    }

    /// Whether this crate's own `http1` has read it, and so will write its response.
    pub(crate) fn is_from_http1(&self) -> bool {
        self.0.framed_length.is_some()
    }

    /// The length that the body is declared to have, or zero if none is declared.
    pub(crate) fn declared_length(&self) -> usize {
        self.0.framed_length.unwrap_or_else(|| {
            let length = self.values(Header::ContentLength).next().and_then(super::decimal);
            length.map_or(0, |length| length.try_into().unwrap_or(usize::MAX))
        })
    }

    /// The bytes of its text.
    pub(crate) fn len(&self) -> usize {
        self.0.text.len()
    }

    pub(crate) fn field_count(&self) -> usize {
        self.0.fields.len()
    }

    fn start(method: Part, target: Part) -> Self {
        Self(Box::new(Inner {
            text: Bytes::new(),
            method,
            target,
            fields: SmallVec::new(),
            slots: [Slot::ABSENT; Header::COUNT],
            framed_length: None,
            context: HostContext::default(),
            attachment: None,
            original_path: None,
            arrival: None,
            is_line: false,
            has_connection: false,
            is_http10: false,
            has_token: false,
        }))
    }

    fn set_fields<F>(
        &mut self,
        all: impl Iterator<Item = F>,
        mut read: impl FnMut(F) -> (Option<Header>, Part, Part),
    ) {
        let Inner { fields, slots, .. } = &mut *self.0;
        for (index, field) in all.enumerate() {
            let (header, name, value) = read(field);
            if let Some(header) = header {
                let slot = &mut slots[header as usize];
                let fits = *slot == Slot::ABSENT && index < Slot::SEARCH.0.into();
                *slot = if fits { Slot(index as u8) } else { Slot::SEARCH };
            }
            fields.push((name, value));
        }
    }

    /// Attaches what the host knows about the request, such as the peer's address. It stays in
    /// this process.
    pub fn set_context(&mut self, context: Arc<dyn Any + Send + Sync>) {
        self.0.context.0 = Some(context);
    }

    /// What the host attached, if it is a `T`.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.0.context.get()
    }

    pub(crate) fn host_context(&self) -> &HostContext {
        &self.0.context
    }

    pub(crate) fn arrival(&self) -> Option<Instant> {
        self.0.arrival
    }

    pub(crate) fn set_arrival(&mut self, at: Option<Instant>) {
        self.0.arrival = at;
    }

    /// Attaches a value that goes with the request to whichever replica serves it. No client can
    /// set it.
    pub fn set_attachment(&mut self, attachment: Json) {
        self.0.attachment = Some(Arc::new(attachment));
    }

    /// What was attached, at this replica or at the one that the client called.
    pub fn attachment(&self) -> Option<&Json> {
        self.0.attachment.as_deref()
    }

    /// Notes that its bearer token is what names its principal, if it has a token in UTF-8.
    pub(crate) fn mark_token(&mut self) {
        self.0.has_token = Token::find(self).is_some_and(|token| str::from_utf8(token).is_ok());
    }

    pub(crate) fn has_token(&self) -> bool {
        self.0.has_token
    }

    /// The method, such as `POST`.
    #[inline(always)]
    pub fn method(&self) -> &str {
        let method = self.bytes(self.0.method);
        if method == b"POST" { "POST" } else { string(method) }
    }

    /// The target as it was sent, with its query.
    pub fn target(&self) -> &str {
        string(self.bytes(self.0.target))
    }

    /// The target's path.
    pub fn path(&self) -> &str {
        string(self.path_bytes())
    }

    /// The host that the client has named, in any version of HTTP. It has no port, and its letter
    /// case is the client's.
    pub fn host(&self) -> Option<&str> {
        let authority = self.authority().or_else(|| self.single(Header::Host).ok()?)?;
        str::from_utf8(host_of(authority)?).ok()
    }

    /// The value of the first field called `name`, in any letter case.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.named(name).next()
    }

    /// The name and value of every field, in order.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.fields.iter().map(|&(name, value)| (self.bytes(name), self.bytes(value)))
    }

    /// The value of each field that is `header`.
    // Inlined, a constant header is one lookup. With `single`, `method` and `Values::next`, and
    // with `search` out of line, that saves a small call about 450 instructions.
    #[inline(always)]
    pub(crate) fn values(&self, header: Header) -> Values<'_, 'static> {
        match self.0.slots[header as usize] {
            Slot::ABSENT => Values::AtMostOne(None),
            Slot::SEARCH => self.named(header.name()),
            Slot(index) => Values::AtMostOne(Some(self.bytes(self.0.fields[usize::from(index)].1))),
        }
    }

    /// The value of each field called `name`, for a name that is no [`Header`].
    pub(crate) fn named<'a, 'n>(&'a self, name: &'n str) -> Values<'a, 'n> {
        Values::Search { text: &self.0.text, fields: &self.0.fields, name }
    }

    /// The value of a field that may appear once at most.
    #[inline(always)]
    pub(crate) fn single(&self, header: Header) -> Result<Option<&[u8]>, Repeated> {
        self.values(header).single()
    }

    /// The copies of a field that a proxy may have doubled, on two lines or joined with a comma.
    pub(crate) fn copies(&self, header: Header) -> impl Iterator<Item = &[u8]> {
        self.values(header).flat_map(|line| super::split(line, b','))
    }

    /// Reads a field that a proxy may have doubled. Equal copies count once, and differing ones are
    /// an error. `read` must take no value that has a comma.
    pub(crate) fn agreed<T>(
        &self,
        header: Header,
        read: fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>, Repeated> {
        if let Some(plain) = self.single(header).ok().flatten().and_then(read) {
            return Ok(Some(plain));
        }
        let first = self.copies(header).next();
        if self.copies(header).any(|other| Some(other) != first) {
            return Err(Repeated);
        }
        Ok(first.and_then(read))
    }

    /// The items of a comma-separated field, across all of its lines.
    pub(crate) fn list(&self, header: Header) -> impl Iterator<Item = &[u8]> {
        self.values(header).flat_map(|line| super::split(line, b',')).filter(|it| !it.is_empty())
    }

    pub(crate) fn has(&self, header: Header) -> bool {
        self.0.slots[header as usize] != Slot::ABSENT
    }

    pub(crate) fn lists(&self, header: Header, item: &str) -> bool {
        self.has(header)
            && self.list(header).any(|found| found.eq_ignore_ascii_case(item.as_bytes()))
    }

    pub(crate) fn path_bytes(&self) -> &[u8] {
        let (_, rest) = self.split_target();
        match &rest[..rest.iter().position(|&byte| byte == b'?').unwrap_or(rest.len())] {
            b"" => b"/",
            path => path,
        }
    }

    /// The authority of an absolute target, which outranks `Host` (RFC 9112, 3.2.2).
    pub(crate) fn authority(&self) -> Option<&[u8]> {
        self.split_target().0
    }

    fn split_target(&self) -> (Option<&[u8]>, &[u8]) {
        let target = self.bytes(self.0.target);
        if target.starts_with(b"/") { (None, target) } else { split_absolute(target) }
    }

    fn bytes(&self, part: Part) -> &[u8] {
        part.of(&self.0.text)
    }
}

/// Parts a target that does not start with a path into its authority, if any, and the rest.
fn split_absolute(target: &[u8]) -> (Option<&[u8]>, &[u8]) {
    let Some((_, rest)) = split_scheme(string(target)) else {
        return (None, target);
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    (Some(authority.as_bytes()), path.as_bytes())
}

fn string(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).expect("the method and target were given as str, and are cut at ASCII")
}

impl fmt::Debug for RequestHead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.headers().map(|(name, _)| String::from_utf8_lossy(name)).collect();
        f.debug_struct("RequestHead")
            .field("method", &self.method())
            .field("path", &self.path())
            .field("fields", &names)
            .finish_non_exhaustive()
    }
}

/// The values of one field, in order.
pub(crate) enum Values<'a, 'n> {
    AtMostOne(Option<&'a [u8]>),
    Search { text: &'a [u8], fields: &'a [(Part, Part)], name: &'n str },
}

impl<'a> Values<'a, '_> {
    #[inline(always)]
    pub(crate) fn single(mut self) -> Result<Option<&'a [u8]>, Repeated> {
        match self.next() {
            Some(_) if self.next().is_some() => Err(Repeated),
            value => Ok(value),
        }
    }
}

impl<'a> Iterator for Values<'a, '_> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        match self {
            Self::AtMostOne(value) => value.take(),
            Self::Search { text, fields, name } => search(text, fields, name),
        }
    }
}

/// Takes `fields` up to the first that is called `wanted`, and gives its value.
#[inline(never)]
fn search<'a>(text: &'a [u8], fields: &mut &[(Part, Part)], wanted: &str) -> Option<&'a [u8]> {
    let is_wanted = |name: Part| {
        name.len as usize == wanted.len() && name.of(text).eq_ignore_ascii_case(wanted.as_bytes())
    };
    let mut rest = fields.iter();
    let found = rest.find(|(name, _)| is_wanted(*name));
    *fields = rest.as_slice();
    found.map(|(_, value)| value.of(text))
}

/// A field that may appear once appeared more often.
#[derive(Debug)]
pub(crate) struct Repeated;
