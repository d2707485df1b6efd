//! Turns a handler's result into the response that the client's revision expects.

use super::content::is_text_result;
use super::{Description, Request, downgrade};
use crate::json::{Json, Object, Raw, enclose};
use crate::rpc::{Error, Method, wire};

const COMPLETE: &[u8] = br#""resultType":"complete","#;
const NO_TTL: &[u8] = br#""ttlMs":0,"#;
const PRIVATE: &[u8] = br#""cacheScope":"private","#;

/// A result, and what the transport needs to know about it, found in one pass.
pub(crate) struct Outline {
    pub(crate) result: Json,
    pub(crate) is_tool_error: bool,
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
    Task,
    Other,
}

impl Outline {
    pub(crate) fn of(result: Json) -> Result<Self, Error> {
        if !result.raw().is_object() {
            return Err(Error::internal("the server's result is not a JSON object"));
        }
        let mut outline = Self {
            result,
            is_tool_error: false,
            result_type: None,
            meta: None,
            has_ttl: false,
            has_cache_scope: false,
            has_structured_content: false,
        };
        if !is_text_result(outline.result.raw()) {
            outline.read_members();
        }
        Ok(outline)
    }

    fn read_members(&mut self) {
        for (key, value) in self.result.raw().fields() {
            match &*key {
                b"resultType" if value.is_text("complete") => {
                    self.result_type = Some(ResultType::Complete)
                }
                b"resultType" if value.is_text("input_required") => {
                    self.result_type = Some(ResultType::InputRequired)
                }
                b"resultType" if value.is_text("task") => self.result_type = Some(ResultType::Task),
                b"resultType" => self.result_type = Some(ResultType::Other),
                b"_meta" => self.meta = Some(value.to_json()),
                b"isError" => self.is_tool_error = value.is_true(),
                b"ttlMs" => self.has_ttl = true,
                b"cacheScope" => self.has_cache_scope = true,
                b"structuredContent" => self.has_structured_content = true,
                _ => {}
            }
        }
    }

    pub(crate) fn asks_for_input(&self) -> bool {
        self.result_type == Some(ResultType::InputRequired)
    }

    pub(crate) fn is_task(&self) -> bool {
        self.result_type == Some(ResultType::Task)
    }

    /// The JSON-RPC response to `request`, whose id is `id`.
    pub(crate) fn response(self, id: Raw<'_>, request: &Request, server: &Description) -> Json {
        let method = request.envelope().method;
        if !request.revision().has_handshake() {
            return self.modern(id, method, server);
        }
        if method == Method::Other {
            // In the result of a method that MCP does not define, no name has our meaning.
            return wire::result(id, self.result);
        }
        let result = if self.result_type.is_some() || self.has_ttl || self.has_cache_scope {
            Object::copy(self.result.raw(), &["resultType", "ttlMs", "cacheScope"]).finish()
        } else {
            self.result
        };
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
        let has_members = !wire::inside(result.raw()).is_empty();
        let lacks_type = self.result_type.is_none();
        let lacks_ttl = is_cached && !self.has_ttl;
        let lacks_scope = is_cached && !self.has_cache_scope;
        // With no room to spare, the text becomes `Bytes` with no second allocation.
        let room = |is_added: bool, text: &[u8]| if is_added { text.len() } else { 0 };
        let more = room(has_members, b",")
            + room(lacks_type, COMPLETE)
            + room(lacks_ttl, NO_TTL)
            + room(lacks_scope, PRIVATE);
        let mut text = enclose(wire::before_result(id), result, more + ending.len());
        if has_members {
            text.push(b',');
        }
        if lacks_type {
            text.extend_from_slice(COMPLETE);
        }
        if lacks_ttl {
            text.extend_from_slice(NO_TTL);
        }
        if lacks_scope {
            text.extend_from_slice(PRIVATE);
        }
        text.extend_from_slice(ending);
        Json::assembled(text)
    }
}
