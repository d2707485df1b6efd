//! A user's answer, taken only for the question that was shown.

use alloc::string::ToString;

use serde::de::DeserializeOwned;
use serde::de::value::{self, UnitDeserializer};

use super::input::Reading;
use super::state::Check;
use super::{InputRequired, Request};
use crate::json::{Json, Raw};
use crate::reading::{Misfit, Reader, fill};

/// What the user did with a form or a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer<T> {
    /// They filled in the form, or agreed to open the URL.
    Accepted(T),
    /// They said no.
    Declined,
    /// They dismissed it without choosing.
    Cancelled,
}

impl InputRequired {
    /// The user's answer to this one elicitation, if they have been shown it in this call.
    /// Otherwise the error is the result that asks it. For a URL, `T` is `()`.
    ///
    /// An answer counts only for the same key, message, form and [`state`](Self::state). If one of
    /// those has changed, the user is asked the new question, and the fifth change in a row fails
    /// the call. An answer that does not fit `T`, or under an adapter breaks a rule of the form, is
    /// asked for once more, with the reason, and then fails the call. So does, at once, a form with a
    /// field that no client can show.
    ///
    /// The handler runs from its start in each round, and can ask several questions in turn. Each
    /// answer that it reads in one round is kept for the next.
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
        let form = |(_, it): &(_, Json)| it.get("params")?.get("requestedSchema");
        let form = self.requests.first().and_then(form);
        self.answer_by(request, &form.unwrap_or(Json::empty_object()), Reader::new)
    }

    /// Like [`answer`](Self::answer), but it reads and checks the answer by `schema`, which can have
    /// rules that a form cannot show, such as `pattern`. `reader` makes the reader of that schema.
    pub fn answer_by<T: DeserializeOwned>(
        self,
        request: &Request,
        schema: &Json,
        reader: fn(&Json) -> Reader,
    ) -> Result<Answer<T>, Self> {
        let Some((key, question)) = self.requests.first() else {
            return Err(self);
        };
        let state = request.0.state.as_deref();
        let Some(given) = state.and_then(|it| it.answer(key, question, self.state.as_ref())) else {
            return Err(Self { reading: Some(Reading::Unanswered), ..self });
        };
        let check = state.and_then(|it| it.check.get());
        Answer::read(&given.answer, |it| read_content(it, &reader(schema), schema, check))
            .inspect(|_| given.mark_as_read())
            .map_err(|misfit| Self { reading: Some(Reading::Misfit(misfit.to_string())), ..self })
    }
}

impl<T: DeserializeOwned> Answer<T> {
    fn read(
        answer: &Json,
        read: impl Fn(Option<Json>) -> Result<T, Misfit>,
    ) -> Result<Self, Misfit> {
        match answer.raw().get("action").and_then(Raw::string).as_deref() {
            Some(b"accept") => read(answer.get("content")).map(Self::Accepted),
            Some(b"decline") => Ok(Self::Declined),
            Some(b"cancel") => Ok(Self::Cancelled),
            _ => Err(Misfit::new("action", "expected accept, decline or cancel")),
        }
    }
}

fn read_content<T: DeserializeOwned>(
    content: Option<Json>,
    reader: &Reader,
    schema: &Json,
    check: Option<&Check>,
) -> Result<T, Misfit> {
    let content = content.filter(|it| !it.raw().is_null() && !it.raw().is_empty_array());
    let content = content.unwrap_or(Json::empty_object());
    if !content.raw().is_object() {
        return Err(Misfit::new("content", "expected an object"));
    }
    let content = reader.read(&content)?;
    let value = fill(content.raw()).or_else(|misfit| {
        // The answer to a URL has no content, which is `()` as well as a form with no fields.
        let unit = T::deserialize(UnitDeserializer::<value::Error>::new()).ok();
        unit.filter(|_| content.raw().members().next().is_none()).ok_or(misfit)
    })?;
    check.map_or(Ok(()), |check| check(schema, &content)).map(|()| value)
}
