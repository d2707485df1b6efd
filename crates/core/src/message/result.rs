//! Turns a handler's result into the response that the client's revision expects.

use super::{Error, Request, downgrade, key, wire};
use crate::config::Description;
use crate::json::{Json, Object, Raw, join};

/// What the transport needs to know about a result, found in one pass.
pub(crate) struct Outline<'a> {
    result: Raw<'a>,
    result_type: Option<Raw<'a>>,
    meta: Option<Raw<'a>>,
    has_ttl: bool,
    has_cache_scope: bool,
}

impl<'a> Outline<'a> {
    pub(crate) fn of(result: &'a Json) -> Result<Self, Error> {
        let result = result.raw();
        if !result.is_object() {
            return Err(Error::internal("the server's result is not a JSON object"));
        }
        let mut outline =
            Self { result, result_type: None, meta: None, has_ttl: false, has_cache_scope: false };
        for (key, value) in result.members() {
            match &*key.string().unwrap_or_default() {
                b"resultType" => outline.result_type = Some(value),
                b"_meta" => outline.meta = Some(value),
                b"ttlMs" => outline.has_ttl = true,
                b"cacheScope" => outline.has_cache_scope = true,
                _ => {}
            }
        }
        Ok(outline)
    }

    pub(crate) fn asks_for_input(&self) -> bool {
        self.result_type.is_some_and(|name| name.is_text("input_required"))
    }

    /// The JSON-RPC response to `request`, whose id is `id`.
    pub(crate) fn response(&self, id: Raw<'_>, request: &Request, server: &Description) -> Json {
        if !request.revision().has_handshake() {
            return self.modern(id, request.envelope().method.as_bytes(), server);
        }
        let plain = (self.result_type.is_some() || self.has_ttl || self.has_cache_scope)
            .then(|| Object::copy(self.result, &["resultType", "ttlMs", "cacheScope"]).finish());
        let result = plain.as_ref().map_or(self.result, Json::raw);
        let older = downgrade::result(request.method(), result, request.revision());
        wire::result(id, older.as_ref().map_or(result, Json::raw))
    }

    /// Adds what 2026-07-28 demands and the handler left out, with one copy of the result.
    pub(crate) fn modern(&self, id: Raw<'_>, method: &[u8], server: &Description) -> Json {
        let is_complete = self.result_type.is_none_or(|name| name.is_text("complete"));
        let is_cached = is_complete && is_cacheable(method);
        let when = |wanted: bool, text: &'static [u8]| if wanted { text } else { b"" };

        let rest = self.meta.map(|_| Object::copy(self.result, &["_meta"]).finish());
        let members = wire::inside(rest.as_ref().map_or(self.result, Json::raw));
        let meta = self.meta.filter(|meta| meta.is_object()).unwrap_or(Raw::EMPTY_OBJECT);
        let is_named = self.meta.is_some() && meta.get(key::SERVER_INFO).is_some();
        let meta = wire::inside(meta);
        join(&[
            wire::RESPONSE_START,
            id.as_bytes(),
            br#","result":{"#,
            members,
            when(!members.is_empty(), b","),
            when(self.result_type.is_none(), br#""resultType":"complete","#),
            when(is_cached && !self.has_ttl, br#""ttlMs":0,"#),
            when(is_cached && !self.has_cache_scope, br#""cacheScope":"private","#),
            br#""_meta":{"#,
            meta,
            when(!meta.is_empty() && !is_named, b","),
            if is_named { b"" } else { &server.identity },
            b"}}}",
        ])
    }
}

fn is_cacheable(method: &[u8]) -> bool {
    matches!(
        method,
        b"server/discover"
            | b"tools/list"
            | b"prompts/list"
            | b"resources/list"
            | b"resources/templates/list"
            | b"resources/read"
    )
}
