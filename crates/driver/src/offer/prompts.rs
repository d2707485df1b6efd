//! A registry of prompts.

use std::fmt;
use std::sync::Arc;

use mcp_sansio::serde_json::{Map, Value};
use mcp_sansio::{Access, Change, Error, Json, Request, json};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::completion::{Completers, Completion, Partial};
use super::content::Content;
use super::fields::{self, Fields};
use super::function::{Failure, Function, Run, erase, fail};
use super::handle::RegistryHandle;
use super::registry::Registry;
use super::shelf::{Answer, Entry, Kind, OfferError, Shelf, hinted};
use crate::app::Call;

/// A [`Registry`] that answers `prompts/list`, `prompts/get` and the completion of a prompt's
/// arguments. It needs the feature `schemars`.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Review {
///     /// The code to look at.
///     code: String,
/// }
///
/// let prompts = Prompts::new().prompt(
///     Prompt::new("review", "Asks for a review."),
///     async |_: Call, Review { code }| Ok(format!("Review this:\n{code}")),
/// )?;
/// # Ok::<(), OfferError>(())
/// ```
pub type Prompts = Registry<OfPrompts>;

/// Changes the prompts of a server that runs.
pub type PromptsHandle = RegistryHandle<OfPrompts>;

/// The kind of [`Prompts`].
#[derive(Clone, Debug, Default)]
pub struct OfPrompts;

/// A prompt's entry in `prompts/list`, with who may get it and what completes its arguments.
#[derive(Clone)]
#[must_use]
pub struct Prompt {
    name: String,
    definition: Json,
    access: Access,
    completers: Completers,
}

/// One message of a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(Json);

pub(super) struct Item {
    fields: Fields,
    completers: Completers,
    get: Run<Json, Json>,
}

impl Prompts {
    /// Adds a function as a prompt.
    ///
    /// An async function takes a [`Call`], and one that blocks takes a
    /// [`BlockingCall`](crate::api::BlockingCall). The fields of its second parameter, if it has
    /// one, are the prompt's arguments. Clients send those as strings, which also fill numbers,
    /// booleans and enums. It returns a `Result` whose error is a [`Failure`], and whose value is:
    ///
    /// | Value | Result |
    /// |---|---|
    /// | A string | One message from the user |
    /// | [`Content`], or a `Vec` of it | A message from the user for each block |
    /// | A `Vec` of [`Message`] | Those messages |
    /// | [`Json`] | The whole result, as it is |
    pub fn prompt<M, F>(self, prompt: Prompt, function: F) -> Result<Self, OfferError>
    where
        F: Function<M, Input: DeserializeOwned + JsonSchema, Output: PromptOutput>,
    {
        let Prompt { name, definition, access, mut completers } = prompt;
        let refused = |why| OfferError::Definition(name.clone(), why);
        let fields = Fields::of::<F::Input>(F::HAS_INPUT).map_err(refused)?;
        completers.add_choices(&fields).map_err(refused)?;
        let definition = match definition.get("arguments") {
            Some(_) => definition,
            None => definition.with("arguments", fields.arguments()),
        };
        let get = erase(function, fields::parse, |output| Ok(output.into_result()));
        self.with(Entry::new(
            &name,
            definition,
            access,
            Arc::new(Item { fields, completers, get }),
        )?)
    }
}

impl Prompt {
    /// A prompt that users know by `name`.
    pub fn new(name: &str, description: &str) -> Self {
        let definition = json!({ "name": name, "description": description }).into();
        let (access, completers) = Default::default();
        Self { name: name.into(), definition, access, completers }
    }

    /// Sets a member of the definition, such as `title` or `icons`.
    pub fn with(self, key: &str, value: impl Into<Json>) -> Self {
        Self { definition: self.definition.with(key, value), ..self }
    }

    /// Lists it only for a caller with a token. Any other who asks for it gets a 401.
    pub fn login(self) -> Self {
        self.scopes("")
    }

    /// Lists it only for a caller whose token grants `scopes`, which have spaces between. Any other
    /// who asks for it gets a 401 or a 403.
    pub fn scopes(self, scopes: &str) -> Self {
        Self { access: self.access.and(scopes), ..self }
    }

    /// Completes `argument` with the strings that `function` gives, best first. An enum or a
    /// boolean completes itself. Before you offer a resource's name, ask [`Call::sees`].
    pub fn complete<M, F>(mut self, argument: &str, function: F) -> Self
    where
        F: Function<M, Input = Partial, Output: IntoIterator<Item: Into<String>>>,
    {
        self.completers.add(argument, function);
        self
    }
}

impl fmt::Debug for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Prompt").field(&self.definition).finish()
    }
}

impl Message {
    /// What the user says.
    pub fn user(content: Content) -> Self {
        Self::of("user", &content)
    }

    /// What the model says.
    pub fn assistant(content: Content) -> Self {
        Self::of("assistant", &content)
    }

    fn of(role: &str, content: &Content) -> Self {
        Self(Json::from(json!({ "role": role })).with("content", content.as_json().clone()))
    }
}

impl Kind for OfPrompts {
    type Item = Arc<Item>;

    const NOUN: &str = "prompt";

    fn change() -> Change {
        Change::prompts()
    }

    fn takes(request: &Request) -> bool {
        matches!(request.method(), "prompts/get" | "prompts/list")
            || Completion::is_asked(request, "ref/resource")
    }

    fn dispatch(shelf: &Arc<Shelf<Self>>, call: Call) -> Answer {
        let shelf = shelf.clone();
        Box::pin(async move {
            match call.method() {
                "prompts/list" => list(&shelf, &call),
                "prompts/get" => get(shelf, call).await.or_else(|it| fail(it, "a prompt")),
                _ => complete(shelf, call).await.or_else(|it| fail(it, "a completion")),
            }
        })
    }

    fn check_access(shelf: &Shelf<Self>, call: &Call) -> Result<(), Error> {
        shelf.check_target(call)
    }

    fn declare(shelf: &Shelf<Self>, capabilities: &mut Map<String, Value>) {
        capabilities.insert("prompts".into(), json!({ "listChanged": true }));
        if shelf.is_live || shelf.listing.entries().iter().any(|it| !it.item.completers.is_empty())
        {
            capabilities.insert("completions".into(), json!({}));
        }
    }
}

fn list(shelf: &Shelf<OfPrompts>, call: &Call) -> Result<Json, Error> {
    let caller = call.principal();
    let is_listed = |it: &Entry<OfPrompts>| it.access.allows(caller) && it.is_visible(caller);
    Ok(hinted(shelf.listing.page(call, "prompts", &is_listed)?, shelf.cache, shelf.is_guarded()))
}

async fn get(shelf: Arc<Shelf<OfPrompts>>, call: Call) -> Result<Json, Failure> {
    let entry = shelf.listing.target(&call)?;
    entry.access.check(&call)?;
    let arguments = entry.item.fields.read(call.arguments()?).map_err(fields::invalid)?;
    let running = (entry.item.get)(call, arguments);
    drop(shelf);
    running.await
}

async fn complete(shelf: Arc<Shelf<OfPrompts>>, call: Call) -> Result<Json, Failure> {
    let asked = Completion::read(&call, "ref/prompt", "name")?;
    let entry = shelf.listing.get(&asked.of).filter(|entry| entry.is_visible(call.principal()));
    let unknown = || format!("there is no prompt {:?}", format!("{:.100}", asked.of));
    let entry = entry.ok_or_else(|| Error::invalid_params(unknown()))?;
    entry.access.check(&call)?;
    Ok(Completion::result(entry.item.completers.values(&call, &asked).await?, |_| true))
}

/// What a prompt's function can return.
#[diagnostic::on_unimplemented(
    message = "a prompt cannot return `{Self}`",
    note = "it returns a string, `Content`, `Vec<Content>`, `Vec<Message>` or `Json`"
)]
pub trait PromptOutput {
    fn into_result(self) -> Json;
}

impl PromptOutput for Json {
    fn into_result(self) -> Json {
        self
    }
}

impl PromptOutput for Vec<Message> {
    fn into_result(self) -> Json {
        let messages = Vec::from_iter(self.into_iter().map(|message| message.0));
        Json::empty_object().with("messages", Json::encode(&messages).expect("JSON serialises"))
    }
}

impl PromptOutput for Vec<Content> {
    fn into_result(self) -> Json {
        Vec::from_iter(self.into_iter().map(Message::user)).into_result()
    }
}

impl PromptOutput for Content {
    fn into_result(self) -> Json {
        vec![self].into_result()
    }
}

impl PromptOutput for &str {
    fn into_result(self) -> Json {
        Content::text(self).into_result()
    }
}

impl PromptOutput for String {
    fn into_result(self) -> Json {
        self.as_str().into_result()
    }
}
