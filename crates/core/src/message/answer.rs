//! A user's answer to a form, taken only if this server asked for it.

use alloc::string::String;

use serde::de::DeserializeOwned;

use super::{InputRequired, Request};
use crate::json::{Json, Object, Raw};

/// Our state is `{ASKED: key, ANSWERS: {key: answer}}`. The names carry the format's version.
const ASKED: &str = "asked.1";
const ANSWERS: &str = "answers.1";

/// What the user did with a form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer<T> {
    /// They filled it in.
    Accepted(T),
    /// They said no.
    Declined,
    /// They dismissed it without choosing.
    Cancelled,
}

impl InputRequired {
    /// The user's answer to this one elicitation, if this server has asked it in this call.
    /// Otherwise, or if the answer does not fit `T`, the error is the result that asks it.
    ///
    /// The handler runs from its start in each round, and can ask several questions in turn: the
    /// sealed state keeps the earlier answers. With [`state`](Self::state) of your own it keeps
    /// none, and the answer counts only while you give the same state.
    ///
    /// ```
    /// use mcp_sansio::{Answer, InputRequired, Json, Request, ToolFailure, json, text_result};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Sure {
    ///     ok: bool,
    /// }
    ///
    /// fn delete(request: &Request) -> Result<Json, ToolFailure> {
    ///     let form = json!({ "type": "object", "properties": { "ok": { "type": "boolean" } } });
    ///     Ok(match InputRequired::new().elicit("sure", "Delete it?", form).answer(request)? {
    ///         Answer::Accepted(Sure { ok: true }) => text_result("Deleted."),
    ///         _ => text_result("Kept."),
    ///     })
    /// }
    /// ```
    pub fn answer<T: DeserializeOwned>(self, request: &Request) -> Result<Answer<T>, Self> {
        let Some((key, _)) = self.requests.first() else {
            return Err(self);
        };
        if self.state.is_some() {
            let given =
                request.input_response(key).filter(|_| request.state() == self.state.as_ref());
            return given.and_then(|answer| Answer::read(answer.raw())).ok_or(self);
        }
        let known = answers_so_far(request);
        if let Some(answer) = known.raw().get(key).and_then(Answer::read) {
            return Ok(answer);
        }
        let state = Object::new().plain(ASKED, key).raw(ANSWERS, known.raw()).finish();
        Err(self.state(state))
    }
}

/// Those in the state, and the one that the last round asked for.
fn answers_so_far(request: &Request) -> Json {
    let kept = |name: &str| request.state()?.raw().get(name);
    let Some(asked) = kept(ASKED).and_then(|key| key.parse::<String>().ok()) else {
        return Json::empty_object();
    };
    let mut answers = Object::copy(kept(ANSWERS).unwrap_or(Raw::EMPTY_OBJECT), &[&asked]);
    if let Some(answer) = request.input_response(&asked) {
        answers.insert(&asked, answer.raw());
    }
    answers.finish()
}

impl<T: DeserializeOwned> Answer<T> {
    fn read(answer: Raw<'_>) -> Option<Self> {
        match &*answer.get("action")?.string()? {
            b"accept" => {
                let content = answer.get("content").filter(|it| it.is_object());
                content
                    .unwrap_or(Raw::EMPTY_OBJECT)
                    .parse_forgivingly(true)
                    .ok()
                    .map(Self::Accepted)
            }
            b"decline" => Some(Self::Declined),
            b"cancel" => Some(Self::Cancelled),
            _ => None,
        }
    }
}
