//! What a call carries from one round of input to the next: the handler's own state, the questions
//! that were shown, and the answers that the handler has read.
//!
//! Format 2 is a JSON object:
//!
//! | Member | Value |
//! |---|---|
//! | `asked.2` | The fingerprint of each question of the last round, by its key |
//! | `answers` | Each earlier answer, by the fingerprint of its question |
//! | `salt` | The key of the fingerprints, in 32 hex digits |
//! | `changes` | How many rounds in a row have found the question changed |
//! | `misfit` | Whether the last answer to this question did not fit |
//! | `own` | The handler's state, if it has any |
//!
//! A fingerprint is SipHash-2-4 of 128 bits, in hex, over the canonical JSON of the handler's state,
//! the key and the question, with a line feed before each of the last two.
//!
//! Format 1 is `{"asked.1": key, "answers.1": {key: answer}}`, or else the handler's state alone. It
//! does not say what was shown, so its answers count for any question with their key and state.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::hash::Hasher;
use core::ops::Deref;
use core::sync::atomic::{AtomicBool, Ordering};

use once_cell::race::OnceBox;
use siphasher::sip128::{Hasher128, SipHasher};

use super::Request;
use super::elicitation::check_form;
use super::input::READING;
use crate::json::{Json, Object, Raw};
use crate::reading::Misfit;
use crate::rpc::Error;
use crate::text::Quoted;

/// How often a question may change in a row. Clients give up after about ten rounds with an error
/// of their own, which would hide the cause.
const CHANGES: u32 = 5;

/// Checks a value, which is the second argument, against a schema.
pub(super) type Check = fn(&Json, &Json) -> Result<(), Misfit>;

/// The state that came with one round of a call. A client has sized it, so it is read only when the
/// handler first needs it.
pub(crate) struct Carried {
    pub(super) text: Json,
    responses: Option<Json>,
    read: OnceBox<State>,
    /// The host's validator, if it has one.
    pub(super) check: OnceBox<Check>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(super) own: Option<Json>,
    /// The key of the fingerprints. It is secret, so that nobody can make two questions collide.
    salt: u128,
    /// The key and the fingerprint of each question of the last round.
    asked: Vec<(String, String)>,
    answers: Vec<Given>,
    changes: u32,
    is_after_misfit: bool,
}

/// An answer to a question that was shown.
pub(super) struct Given {
    fingerprint: String,
    pub(super) answer: Json,
    /// Whether the handler has read it in this round. Only then is it kept for the next.
    is_read: AtomicBool,
}

impl Carried {
    pub(super) fn new(text: Json, responses: Option<Json>) -> Self {
        Self { text, responses, read: OnceBox::new(), check: OnceBox::new() }
    }
}

impl Deref for Carried {
    type Target = State;

    fn deref(&self) -> &State {
        self.read.get_or_init(|| Box::new(State::read(self.text.clone(), self.responses.as_ref())))
    }
}

impl State {
    /// Reads state of either format, and takes those of `responses` that it asked for.
    fn read(state: Json, responses: Option<&Json>) -> Self {
        let mut read =
            Self::read_format_2(&state).unwrap_or_else(|| Self::read_format_1(state, responses));
        for (key, fingerprint) in &read.asked {
            let answer = responses.and_then(|all| all.get(key));
            read.answers.extend(answer.map(|answer| Given::new(fingerprint.clone(), answer)));
        }
        read
    }

    fn read_format_2(state: &Json) -> Option<Self> {
        let member = |name: &str| state.raw().get(name);
        let asked = member("asked.2")?.members().map(|(key, it)| Some((text(key)?, text(it)?)));
        let given = |(fingerprint, it)| Some(Given::new(text(fingerprint)?, state.share(it)));
        Some(Self {
            own: state.get("own"),
            salt: u128::from_str_radix(&text(member("salt")?)?, 16).ok()?,
            asked: asked.collect::<Option<_>>()?,
            answers: member("answers")?.members().map(given).collect::<Option<_>>()?,
            changes: member("changes")?.integer()?.try_into().ok()?,
            is_after_misfit: member("misfit")?.is_true(),
        })
    }

    fn read_format_1(state: Json, responses: Option<&Json>) -> Self {
        let asked = state.raw().get("asked.1").and_then(text);
        let (own, answers) = match asked {
            Some(_) => (None, state.get("answers.1")),
            None => (Some(state), responses.cloned()),
        };
        let fingerprints = Fingerprints::new(0, own.as_ref().map(Json::raw));
        let answers = answers.unwrap_or(Json::empty_object());
        let given = |(key, answer): (Raw<'_>, Raw<'_>)| {
            answer.get("action")?;
            Some(Given::new(fingerprints.of(&text(key)?, None), answers.share(answer)))
        };
        Self {
            answers: answers.raw().members().filter_map(given).collect(),
            asked: Vec::from_iter(asked.map(|key| (key.clone(), fingerprints.of(&key, None)))),
            own,
            ..Self::default()
        }
    }

    /// The answer to `question`, if that was shown under `key` and with the handler's state `own`.
    pub(super) fn answer(&self, key: &str, question: &Json, own: Option<&Json>) -> Option<&Given> {
        let fingerprints = Fingerprints::new(self.salt, own.map(Json::raw));
        let exact = fingerprints.of(key, Some(question.raw()));
        let of_format_1 = fingerprints.of(key, None);
        // The newest answer counts, if the question was shown twice.
        self.answers.iter().rfind(|it| it.fingerprint == exact || it.fingerprint == of_format_1)
    }

    /// Counts the changes of a question that is about to be shown, and has no answer that counts.
    fn changes_with(&self, key: &str, fingerprint: &str) -> u32 {
        match self.asked.iter().find(|(asked, _)| asked == key) {
            Some((_, last)) if last == fingerprint => self.changes,
            Some((_, last)) if !self.read_answers().any(|it| it.fingerprint == *last) => {
                self.changes + 1
            }
            _ => 0,
        }
    }

    fn read_answers(&self) -> impl Iterator<Item = &Given> {
        self.answers.iter().filter(|it| it.is_read.load(Ordering::Relaxed))
    }
}

impl Given {
    fn new(fingerprint: String, answer: Json) -> Self {
        Self { fingerprint, answer, is_read: AtomicBool::new(false) }
    }

    pub(super) fn mark_as_read(&self) {
        self.is_read.store(true, Ordering::Relaxed);
    }
}

/// Gives a handler's `input_required` result the state for the next round, unless there is nothing
/// to remember. It fails if asking again would lead nowhere. `draw` gives random bytes.
pub(crate) fn with_next_state(
    result: Json,
    request: &Request,
    is_out_of_rounds: bool,
    draw: impl FnOnce() -> [u8; 16],
) -> Result<Json, Error> {
    let first_round = State::default();
    let last = request.0.state.as_deref().map_or(&first_round, Deref::deref);
    let own = result.raw().get("requestState").filter(|state| !state.is_null());
    let questions = result.raw().get("inputRequests").unwrap_or(Raw::EMPTY_OBJECT);
    let reading = result.raw().get(READING);
    let needs_answers = reading.is_some() || last.read_answers().next().is_some();
    if own.is_none() && !(needs_answers && questions.members().next().is_some()) {
        return Ok(result);
    }

    let salt = request.0.state.as_ref().map_or_else(|| u128::from_be_bytes(draw()), |it| it.salt);
    let fingerprints = Fingerprints::new(salt, own);
    let (mut asked, mut shown, mut answers) = (Object::new(), Object::new(), Object::new());
    let (mut changes, mut is_after_misfit) = (0, false);
    // Only the first question is the one that `InputRequired::answer` reads.
    let mut unread = reading;
    for (key, question) in questions.members() {
        let key: String = key.parse()?;
        let fingerprint = fingerprints.of(&key, Some(question));
        let mut amended = None;
        if let Some(reading) = unread.take() {
            check_form(&key, question)?;
            is_after_misfit =
                last.is_after_misfit && last.asked.iter().any(|(_, it)| *it == fingerprint);
            match reading.get("misfit").and_then(text) {
                Some(reason) if is_after_misfit => return Err(does_not_fit(&key, &reason)),
                Some(reason) => (amended, is_after_misfit) = (with_reason(question, &reason), true),
                None => changes = last.changes_with(&key, &fingerprint),
            }
            if changes >= CHANGES || (changes > 0 && is_out_of_rounds) {
                return Err(keeps_changing(&key, changes));
            }
        }
        asked.insert(&key, Json::string(&fingerprint).raw());
        shown.insert(&key, amended.as_ref().map_or(question, Json::raw));
    }
    for given in last.read_answers() {
        answers.insert(&given.fingerprint, given.answer.raw());
    }

    // A handler that asks through `InputRequired::answer` keeps the state that it had.
    let own = own.or(reading.and(last.own.as_ref()).map(Json::raw));
    let state = Object::new()
        .raw("asked.2", asked.finish().raw())
        .raw("answers", answers.finish().raw())
        .plain("salt", format!("{salt:032x}"))
        .plain("changes", changes)
        .plain("misfit", is_after_misfit)
        .optional("own", own);
    let shown = Some(shown.finish()).filter(|it| *it != Json::empty_object());
    Ok(Object::copy(result.raw(), &["inputRequests", "requestState", READING])
        .optional("inputRequests", shown.as_ref().map(Json::raw))
        .raw("requestState", state.finish().raw())
        .finish())
}

/// Tells the user why they are asked again.
fn with_reason(question: Raw<'_>, reason: &str) -> Option<Json> {
    let params = question.get("params")?;
    let message = text(params.get("message")?)?;
    let message = format!("{message}\n\nYour last answer could not be used: {reason}");
    let params = Object::copy(params, &["message"]).plain("message", message).finish();
    Some(Object::copy(question, &["params"]).raw("params", params.raw()).finish())
}

fn does_not_fit(key: &str, reason: &str) -> Error {
    Error::invalid_params(format!("the answer to {} does not fit its form: {reason}", Quoted(key)))
}

fn keeps_changing(key: &str, changes: u32) -> Error {
    Error::internal(format!(
        "the question {} changed each time that it was answered, {changes} in a row; an answer \
         counts only for the same message, form and state",
        Quoted(key)
    ))
}

/// Makes the fingerprints of questions that are asked with one state of the handler's.
struct Fingerprints(SipHasher);

impl Fingerprints {
    fn new(salt: u128, own: Option<Raw<'_>>) -> Self {
        let mut hasher = SipHasher::new_with_key(&salt.to_be_bytes());
        hasher.write(&canonical(own.filter(|it| !it.is_null())));
        Self(hasher)
    }

    /// The fingerprint of `question`, or with none, of whatever format 1 asked under `key`.
    fn of(&self, key: &str, question: Option<Raw<'_>>) -> String {
        let mut hasher = self.0;
        for part in [Json::string(key).as_bytes(), &canonical(question)] {
            hasher.write(b"\n");
            hasher.write(part);
        }
        format!("{:032x}", hasher.finish128().as_u128())
    }
}

fn canonical(value: Option<Raw<'_>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(value) = value {
        value.write_canonical(&mut bytes);
    }
    bytes
}

fn text(value: Raw<'_>) -> Option<String> {
    value.parse().ok()
}
