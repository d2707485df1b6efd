//! A client's request or notification, as the application sees it.

use alloc::boxed::Box;
use alloc::format;
use alloc::sync::Arc;
use core::fmt;

use once_cell::race::OnceBox;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::ToolFailure;
use super::state::Carried;
use crate::auth::Principal;
use crate::http::{RequestHead, Token, redacted_uri};
use crate::ids::SessionId;
use crate::json::{Json, Object, Raw};
use crate::reading::{Misfit, fill};
use crate::revision::Revision;
use crate::rpc::{Envelope, Error, Field, key};

/// A request or notification that passed every check. It reads the same in every revision.
///
/// Cloning is cheap. It holds the whole body, so do not keep it after the call.
#[derive(Clone)]
pub struct Request(pub(crate) Arc<Parts>);

#[derive(Clone)]
pub(crate) struct Parts {
    pub(crate) head: RequestHead,
    pub(crate) envelope: Box<Envelope>,
    pub(crate) client: Client,
    pub(crate) input_responses: Option<Json>,
    pub(crate) state: Option<Arc<Carried>>,
    /// How many rounds the server has itself run before this one.
    pub(crate) rounds: usize,
    /// The arguments as a catalogue has read them, if that is not as they were sent.
    pub(crate) respelled: OnceBox<Json>,
}

/// Who sent a message.
#[derive(Clone, Debug)]
pub(crate) struct Client {
    pub(crate) revision: Revision,
    pub(crate) principal: Option<Principal>,
    pub(crate) session: Option<SessionId>,
    pub(crate) capabilities: Option<Json>,
    pub(crate) info: Option<Json>,
    /// Whether the server is set to ask this client although its capabilities are unknown.
    pub(crate) presumed_capable: bool,
}

impl Request {
    pub(crate) fn new(head: RequestHead, envelope: Box<Envelope>, client: Client) -> Self {
        Self(Arc::new(Parts {
            head,
            envelope,
            client,
            input_responses: None,
            state: None,
            rounds: 0,
            respelled: OnceBox::new(),
        }))
    }

    /// The JSON-RPC method.
    pub fn method(&self) -> &str {
        self.0.envelope.method_name()
    }

    /// The JSON-RPC id. A notification has none. Clients repeat ids, so it identifies nothing.
    pub fn id(&self) -> Option<Json> {
        self.0.envelope.share(Field::Id)
    }

    /// The tool or prompt name, resource URI or task id that the method acts on.
    pub fn target(&self) -> Option<&str> {
        self.0.envelope.target()
    }

    /// The bytes of [`target`](Self::target), which spares a check of their UTF-8.
    pub fn target_bytes(&self) -> Option<&[u8]> {
        self.0.envelope.target_bytes()
    }

    /// The params as they were sent, or `{}`. Arguments that were sent as `[]` are left out.
    pub fn params(&self) -> Json {
        let params = self.0.envelope.share(Field::Params).unwrap_or(Json::empty_object());
        match self.0.envelope.odd_arguments() {
            Some(_) => Object::copy(params.raw(), &["arguments"]).finish(),
            None => params,
        }
    }

    /// Deserialises `params.arguments`, or `{}` if there are none. The error is -32602.
    ///
    /// That suits a prompt. A tool does better with [`tool_arguments`](Self::tool_arguments).
    ///
    /// ```
    /// # use mcp_sansio::{Error, Json, Request, text_result};
    /// #[derive(serde::Deserialize)]
    /// struct Greeting {
    ///     name: String,
    /// }
    ///
    /// fn greet(request: &Request) -> Result<Json, Error> {
    ///     let Greeting { name } = request.arguments()?;
    ///     Ok(text_result(&format!("Hello, {name}!")))
    /// }
    /// ```
    pub fn arguments<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        let arguments = self.plain_arguments().parse();
        arguments.map_err(|error| Error::invalid_params(format!("invalid arguments: {error}")))
    }

    /// Deserialises a tool's arguments, as its [`Catalogue`](crate::Catalogue) has
    /// [read](crate::Reader) them. The failure is a result that names the field, so that the model
    /// can try again.
    pub fn tool_arguments<T: DeserializeOwned>(&self) -> Result<T, ToolFailure> {
        Ok(fill(self.plain_arguments())?)
    }

    /// The JSON text that [`arguments`](Self::arguments) deserialises, for a validator.
    pub fn argument_text(&self) -> &[u8] {
        self.plain_arguments().as_bytes()
    }

    /// Has [`InputRequired::answer`](crate::InputRequired::answer) hold the answers that came with
    /// this request to the rules of their forms. `check` gets a schema, and the content of an answer.
    /// The adapters call this with their validator.
    pub fn check_answers_with(&self, check: fn(&Json, &Json) -> Result<(), Misfit>) {
        if let Some(state) = &self.0.state {
            state.check.get_or_init(|| Box::new(check));
        }
    }

    /// A member of `params._meta`, such as `traceparent`.
    pub fn meta(&self, key: &str) -> Option<Json> {
        self.0.envelope.share(Field::Meta)?.get(key)
    }

    /// The client's answer to the input request `key` of the last [`InputRequired`] result.
    ///
    /// A 2026-07-28 client can send one unasked, and the question may have changed since it was
    /// shown. [`InputRequired::answer`] takes neither kind.
    ///
    /// [`InputRequired`]: crate::InputRequired
    /// [`InputRequired::answer`]: crate::InputRequired::answer
    pub fn input_response(&self, key: &str) -> Option<Json> {
        self.0.input_responses.as_ref()?.get(key)
    }

    /// All of those answers, by key.
    pub fn input_responses(&self) -> Option<&Json> {
        self.0.input_responses.as_ref()
    }

    /// The [state](crate::InputRequired::state) that the handler gave with its last question.
    ///
    /// It can be trusted: this server issued it, for this principal, method, target and
    /// arguments, and it has not expired. A client can send it more than once.
    pub fn state(&self) -> Option<&Json> {
        self.0.state.as_ref()?.own.as_ref()
    }

    /// Whether the server is running a call again, now that its questions are answered. It does so
    /// for a task and for a handshake-era client. The client has made no new call and cannot repeat
    /// this one, so a rate limit should let it pass.
    ///
    /// Any other client sends each round as a call of its own, as often as it likes, and this is false.
    pub fn is_later_round(&self) -> bool {
        self.0.rounds > 0
    }

    /// The head of the HTTP request that carried the message. For a [line](crate::lines) it is that
    /// of a POST with no fields.
    pub fn head(&self) -> &RequestHead {
        &self.0.head
    }

    /// The revision that the client speaks.
    pub fn revision(&self) -> Revision {
        self.0.client.revision
    }

    /// Who sent the request, if a token or the application has said so.
    pub fn principal(&self) -> Option<&Principal> {
        self.0.client.principal.as_ref()
    }

    /// The token that the principal was verified by, to exchange at its issuer. It is meant for this
    /// server, so never send it to another service.
    ///
    /// A request that another replica has relayed has it only if the replicas share a state key.
    pub fn token(&self) -> Option<Token> {
        Token::of(&self.0.head)
    }

    /// The client's session, if it has one.
    pub fn session(&self) -> Option<SessionId> {
        self.0.client.session
    }

    /// The client's name and version, if it gave them with this request or its session.
    pub fn client_info(&self) -> Option<&Json> {
        self.0.client.info.as_ref()
    }

    /// The client's capabilities. Unknown for a handshake-era client without a session.
    pub fn client_capabilities(&self) -> Option<&Json> {
        self.0.client.capabilities.as_ref()
    }

    /// Whether the client may be asked to use a capability, such as `["sampling", "tools"]`.
    pub fn client_supports(&self, capability: &[&str]) -> bool {
        self.0.client.supports(capability)
    }

    /// Fails with -32021 unless the client [supports](Self::client_supports) `capability`.
    pub fn require_capability(&self, capability: &[&str]) -> Result<(), Error> {
        self.0.client.require(capability)
    }

    /// The principal, or else [`Error::login_required`].
    pub fn require_login(&self) -> Result<&Principal, Error> {
        self.principal().ok_or_else(Error::login_required)
    }

    /// Fails with [`Error::insufficient_scope`] unless the request's token grants `scope`, which
    /// may list several with spaces between. Each must match exactly.
    ///
    /// A response that has begun can no longer be a 403. The [scopes](crate::Tool::scopes) that a
    /// tool declares are always checked in time.
    pub fn require_scope(&self, scope: &str) -> Result<(), Error> {
        if !self.principal().is_some_and(|who| who.has_scopes(scope)) {
            return Err(Error::insufficient_scope(scope));
        }
        Ok(())
    }

    /// Fails with -32021 unless the client takes tasks, which none of the handshake era does.
    pub(crate) fn require_tasks(&self) -> Result<(), Error> {
        let client = &self.0.client;
        let declared = client.capabilities.clone().filter(|_| !client.revision.has_handshake());
        let capabilities = Some(declared.unwrap_or(Json::empty_object()));
        Client { capabilities, ..client.clone() }.require(&["extensions", key::TASKS])
    }

    pub(crate) fn envelope(&self) -> &Envelope {
        &self.0.envelope
    }

    /// The bytes of its message or batch, and of the input that this round brings.
    pub(crate) fn size(&self) -> usize {
        let Parts { envelope, head, input_responses, state, .. } = &*self.0;
        let input = input_responses.iter().chain(state.as_ref().map(|it| &it.text));
        let input: usize = input.map(|it| it.as_bytes().len()).sum();
        envelope.len().max(head.declared_length()).max(input)
    }

    fn plain_arguments(&self) -> Raw<'_> {
        self.0.respelled.get().map_or_else(|| self.raw_arguments(), Json::raw)
    }

    pub(crate) fn raw_arguments(&self) -> Raw<'_> {
        let given = self.0.envelope.given(Field::Arguments);
        given.filter(|_| self.0.envelope.odd_arguments().is_none()).unwrap_or(Raw::EMPTY_OBJECT)
    }

    /// A copy of the request for its next round, with the client's answers and the opened state.
    pub(crate) fn with_input(&self, input_responses: Option<Json>, state: Option<Json>) -> Self {
        let state = state.map(|state| Arc::new(Carried::new(state, input_responses.clone())));
        Self(Arc::new(Parts { input_responses, state, ..Parts::clone(&self.0) }))
    }

    /// This request with the answers and the state of a round that the server starts itself.
    pub(crate) fn for_later_round(&self, responses: Option<Json>, state: Option<Json>) -> Self {
        let mut request = self.with_input(responses, state);
        Arc::make_mut(&mut request.0).rounds += 1;
        request
    }
}

/// Shows no params and only a part of a URI, since they can hold secrets.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method())
            .field("target", &self.target().map(redacted_uri))
            .field("revision", &self.revision())
            .finish_non_exhaustive()
    }
}

impl Client {
    pub(crate) fn supports(&self, capability: &[&str]) -> bool {
        let Some(declared) = &self.capabilities else {
            return self.presumed_capable;
        };
        let find = |path: &[&str]| path.iter().try_fold(declared.raw(), |at, key| at.get(key));
        // A client from before elicitation had modes means forms.
        let names_no_mode =
            || find(&["elicitation", "url"]).is_none() && self.supports(&["elicitation"]);
        find(capability).is_some_and(|found| found.is_object() || found.is_true())
            || (capability == ["elicitation", "form"] && names_no_mode())
    }

    pub(crate) fn require(&self, capability: &[&str]) -> Result<(), Error> {
        if self.supports(capability) {
            return Ok(());
        }
        let name = capability.join(".");
        let message = match self.capabilities {
            Some(_) => format!("this call needs the client capability '{name}'"),
            None => format!(
                "this call needs the client capability '{name}', and a client without a session \
                 cannot declare it; a server that is not ephemeral asks anyway if it has the \
                 ask_sessionless_clients setting"
            ),
        };
        let required = capability.iter().rev().fold(Json::empty_object(), |inner, key| {
            let mut outer = Object::new();
            outer.insert(key, inner.raw());
            outer.finish()
        });
        let data = Object::new().raw("requiredCapabilities", required.raw()).finish();
        Err(Error::new(Error::MISSING_CAPABILITY, message).with_data(data))
    }
}
