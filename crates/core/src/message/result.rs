//! Turns a handler's result into the response that the client's revision expects.

use super::{Description, Request, downgrade};
use crate::json::{Json, Object, Raw, enclose};
use crate::rpc::{Error, key, wire};

/// The result of a tool that gives one piece of text.
///
/// ```
/// let result = mcp_sansio::text_result("Hi");
/// assert_eq!(result.to_string(), r#"{"content":[{"type":"text","text":"Hi"}]}"#);
/// ```
pub fn text_result(text: &str) -> Json {
    crate::json::around_string(br#"{"content":[{"type":"text","text":"#, text, b"}]}")
}

/// A result, and what the transport needs to know about it, found in one pass.
pub(crate) struct Outline {
    pub(crate) result: Json,
    result_type: Option<ResultType>,
    meta: Option<Json>,
    has_ttl: bool,
    has_cache_scope: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ResultType {
    Complete,
    InputRequired,
    Other,
}

impl Outline {
    pub(crate) fn of(result: Json) -> Result<Self, Error> {
        if !result.raw().is_object() {
            return Err(Error::internal("the server's result is not a JSON object"));
        }
        let mut result_type = None;
        let mut meta = None;
        let mut has_ttl = false;
        let mut has_cache_scope = false;
        for (key, value) in result.raw().members() {
            match &*key.string().unwrap_or_default() {
                b"resultType" if value.is_text("complete") => {
                    result_type = Some(ResultType::Complete)
                }
                b"resultType" if value.is_text("input_required") => {
                    result_type = Some(ResultType::InputRequired)
                }
                b"resultType" => result_type = Some(ResultType::Other),
                b"_meta" => meta = Some(value.to_json()),
                b"ttlMs" => has_ttl = true,
                b"cacheScope" => has_cache_scope = true,
                _ => {}
            }
        }
        Ok(Self { result, result_type, meta, has_ttl, has_cache_scope })
    }

    pub(crate) fn asks_for_input(&self) -> bool {
        self.result_type == Some(ResultType::InputRequired)
    }

    /// The JSON-RPC response to `request`, whose id is `id`.
    pub(crate) fn response(self, id: Raw<'_>, request: &Request, server: &Description) -> Json {
        if !request.revision().has_handshake() {
            return self.modern(id, request.envelope().method.as_bytes(), server);
        }
        let result = if self.result_type.is_some() || self.has_ttl || self.has_cache_scope {
            Object::copy(self.result.raw(), &["resultType", "ttlMs", "cacheScope"]).finish()
        } else {
            self.result
        };
        wire::result(
            id,
            downgrade::result(request.method(), result.raw(), request.revision()).unwrap_or(result),
        )
    }

    /// Adds what 2026-07-28 demands and the handler left out.
    pub(crate) fn modern(self, id: Raw<'_>, method: &[u8], server: &Description) -> Json {
        let is_cached =
            matches!(self.result_type, None | Some(ResultType::Complete)) && is_cacheable(method);
        let when = |wanted: bool, text: &'static [u8]| if wanted { text } else { b"" };
        let result = match self.meta {
            Some(_) => Object::copy(self.result.raw(), &["_meta"]).finish(),
            None => self.result,
        };
        let meta = self.meta.as_ref().map(Json::raw).filter(|meta| meta.is_object());
        let is_named = meta.is_some_and(|meta| meta.get(key::SERVER_INFO).is_some());
        let meta = meta.map_or(&[][..], wire::inside);
        let after = [
            when(!wire::inside(result.raw()).is_empty(), b","),
            when(self.result_type.is_none(), br#""resultType":"complete","#),
            when(is_cached && !self.has_ttl, br#""ttlMs":0,"#),
            when(is_cached && !self.has_cache_scope, br#""cacheScope":"private","#),
            br#""_meta":{"#,
            meta,
            when(!meta.is_empty() && !is_named, b","),
            if is_named { b"" } else { &server.identity },
            b"}}}",
        ];
        enclose(&wire::before_result(id), result, &after)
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
