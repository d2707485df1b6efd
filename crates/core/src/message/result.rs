//! Turns a handler's result into the response that the client's revision expects.

use super::{Description, Request, downgrade};
use crate::json::{Json, Object, Raw, enclose};
use crate::rpc::{Error, Method, wire};

/// A result, and what the transport needs to know about it, found in one pass.
pub(crate) struct Outline {
    pub(crate) result: Json,
    result_type: Option<ResultType>,
    meta: Option<Json>,
    has_ttl: bool,
    has_cache_scope: bool,
    has_structured_content: bool,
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
        let mut has_structured_content = false;
        let mut has_cache_scope = false;
        for (key, value) in result.raw().fields() {
            match &*key {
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
                b"structuredContent" => has_structured_content = true,
                _ => {}
            }
        }
        Ok(Self { result, result_type, meta, has_ttl, has_cache_scope, has_structured_content })
    }

    pub(crate) fn asks_for_input(&self) -> bool {
        self.result_type == Some(ResultType::InputRequired)
    }

    /// The JSON-RPC response to `request`, whose id is `id`.
    pub(crate) fn response(self, id: Raw<'_>, request: &Request, server: &Description) -> Json {
        if !request.revision().has_handshake() {
            return self.modern(id, request.envelope().method, server);
        }
        let result = if self.result_type.is_some() || self.has_ttl || self.has_cache_scope {
            Object::copy(self.result.raw(), &["resultType", "ttlMs", "cacheScope"]).finish()
        } else {
            self.result
        };
        let method = request.envelope().method;
        let fitted = downgrade::result(
            method,
            result.raw(),
            self.has_structured_content,
            request.revision(),
        );
        wire::result(id, fitted.unwrap_or(result))
    }

    /// Adds what 2026-07-28 demands and the handler left out.
    pub(crate) fn modern(self, id: Raw<'_>, method: Method, server: &Description) -> Json {
        let is_cached =
            matches!(self.result_type, None | Some(ResultType::Complete)) && method.is_cacheable();
        let result = match self.meta {
            Some(_) => Object::copy(self.result.raw(), &["_meta"]).finish(),
            None => self.result,
        };
        let meta = self.meta.filter(|meta| meta.raw().is_object());
        let own_ending = meta.map(|meta| server.ending_with(meta.raw()));
        let ending = own_ending.as_deref().unwrap_or(&server.ending);
        let missing: [(bool, &[u8]); 4] = [
            (!wire::inside(result.raw()).is_empty(), b","),
            (self.result_type.is_none(), br#""resultType":"complete","#),
            (is_cached && !self.has_ttl, br#""ttlMs":0,"#),
            (is_cached && !self.has_cache_scope, br#""cacheScope":"private","#),
        ];
        // With no room to spare, the text becomes `Bytes` with no second allocation.
        let more = missing.iter().filter(|it| it.0).map(|it| it.1.len()).sum::<usize>();
        let mut text = enclose(wire::before_result(id), result, more + ending.len());
        for &(is_missing, member) in &missing {
            if is_missing {
                text.extend_from_slice(member);
            }
        }
        text.extend_from_slice(ending);
        Json::assembled(text)
    }
}
