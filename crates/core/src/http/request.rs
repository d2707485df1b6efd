//! The head of a request.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::{fmt, str};

use bytes::Bytes;

/// The method, target and header fields of a request.
///
/// Its `Debug` form shows no query and no field's value, since those can hold credentials.
#[derive(Clone)]
pub struct RequestHead {
    text: Bytes,
    method: Part,
    target: Part,
    fields: Vec<(Part, Part)>,
    /// Has a bit for the length of each name, so that most lookups of an absent one end at once.
    name_lengths: u32,
    context: Option<Arc<dyn Any + Send + Sync>>,
}

/// A range of `text`.
#[derive(Clone, Copy)]
struct Part {
    start: u32,
    len: u32,
}

impl RequestHead {
    /// Copies a head that some HTTP stack has parsed.
    ///
    /// `target` is a path with an optional query, or an absolute URL. With HTTP/2, pass the
    /// absolute URL, so that the authority is checked as `Host` would be.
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
        let (method, target) = (append(method.as_bytes()), append(target.as_bytes()));
        let fields = fields
            .into_iter()
            .map(|(name, value)| (append(name.as_ref()), append(value.as_ref().trim_ascii())))
            .collect();
        Self::from_parts(text.into(), method, target, fields)
    }

    fn from_parts(text: Bytes, method: Part, target: Part, fields: Vec<(Part, Part)>) -> Self {
        let name_lengths = fields.iter().fold(0, |bits, (name, _)| bits | 1 << (name.len % 32));
        Self { text, method, target, fields, name_lengths, context: None }
    }

    /// Notes where the parts of `parsed` lie in `text`. The caller then hands over those bytes.
    pub(crate) fn locate(
        text: &[u8],
        parsed: &httparse::Request<'_, '_>,
    ) -> impl FnOnce(Bytes) -> Self + use<> {
        let part = |bytes: &[u8]| Part {
            start: bytes.as_ptr().addr().saturating_sub(text.as_ptr().addr()) as u32,
            len: bytes.len() as u32,
        };
        let value = |bytes: &[u8]| if bytes.is_empty() { part(&text[..0]) } else { part(bytes) };
        // httparse gives the commonest methods as constants, so the method is found by its place.
        let method = part(&text[..parsed.method.unwrap_or_default().len()]);
        let target = value(parsed.path.unwrap_or_default().as_bytes());
        let fields = parsed.headers.iter();
        let fields =
            fields.map(|field| (part(field.name.as_bytes()), value(field.value))).collect();
        move |text| Self::from_parts(text, method, target, fields)
    }

    /// Attaches what the host knows about the request, such as the peer's address.
    pub fn set_context(&mut self, context: Arc<dyn Any + Send + Sync>) {
        self.context = Some(context);
    }

    /// What the host attached, if it is a `T`.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.context.as_ref()?.downcast_ref()
    }

    /// The method, such as `POST`.
    pub fn method(&self) -> &str {
        self.string(self.method)
    }

    /// The target as it was sent, with its query.
    pub fn target(&self) -> &str {
        self.string(self.target)
    }

    /// The target's path.
    pub fn path(&self) -> &str {
        let (_, rest) = self.split_target();
        match rest.bytes().position(|byte| byte == b'?').map_or(rest, |query| &rest[..query]) {
            "" => "/",
            path => path,
        }
    }

    /// The value of the first field called `name`, in any letter case.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.values(name).next()
    }

    /// The name and value of every field, in order.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.fields.iter().map(|&(name, value)| (self.bytes(name), self.bytes(value)))
    }

    pub(crate) fn values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let wanted = name.as_bytes();
        let may_exist = self.name_lengths & 1 << (wanted.len() % 32) != 0;
        let mut fields = if may_exist { self.fields.iter() } else { [].iter() };
        core::iter::from_fn(move || {
            let is_wanted = |name: &[u8]| name.eq_ignore_ascii_case(wanted);
            let found = fields.find(|(name, _)| {
                name.len as usize == wanted.len() && is_wanted(self.bytes(*name))
            });
            found.map(|&(_, value)| self.bytes(value))
        })
    }

    /// The value of a field that may appear once at most.
    pub(crate) fn single(&self, name: &str) -> Result<Option<&[u8]>, Repeated> {
        let mut values = self.values(name);
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => Err(Repeated),
        }
    }

    /// The items of a comma-separated field, across all of its lines.
    pub(crate) fn list<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.values(name).flat_map(|line| super::split(line, b',')).filter(|item| !item.is_empty())
    }

    pub(crate) fn lists(&self, name: &str, item: &str) -> bool {
        self.header(name).is_some()
            && self.list(name).any(|found| found.eq_ignore_ascii_case(item.as_bytes()))
    }

    /// The authority of an absolute target, which outranks `Host` (RFC 9112, 3.2.2).
    pub(crate) fn authority(&self) -> Option<&str> {
        self.split_target().0
    }

    fn split_target(&self) -> (Option<&str>, &str) {
        let target = self.target();
        match (!target.starts_with('/')).then(|| target.split_once("://")).flatten() {
            Some((_, rest)) => {
                let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
                (Some(authority), path)
            }
            None => (None, target),
        }
    }

    fn bytes(&self, part: Part) -> &[u8] {
        &self.text[part.start as usize..][..part.len as usize]
    }

    fn string(&self, part: Part) -> &str {
        str::from_utf8(self.bytes(part)).expect("the method and target were given as str")
    }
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

/// A field that may appear once appeared more often.
#[derive(Debug)]
pub(crate) struct Repeated;
