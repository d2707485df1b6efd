//! Puts a server together.

use std::collections::HashMap;
use std::fmt;
use std::future::ready;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

use mcp_sansio::{
    Config, ConfigError, Error, Outcome, Principal, RequestHead, Response, Seed, Token, TokenError,
    front,
};

use super::blocking::unblock;
use super::capabilities;
use super::cluster::{Backend, Port};
use super::handler::{Erased, Handler, erased};
use super::hooks::Hooks;
use super::server::{Server, Shared, StartBackend};
use super::telemetry::{Telemetry, TraceParent};
use super::turns::Turns;
use crate::cell::Common;
use crate::env::{Env, Mutex, ReadClocks, system_seed};

/// Builds a [`Server`] that verifies tokens, has routes or hooks of its own, or has replicas.
///
/// ```
/// # use mcp_sansio_driver::api::*;
/// let server = Server::builder(Config::builder("notes", "1.0.0").build()?, Tools::new())
///     .route("/readyz", |server, _| Response::empty(if server.is_ready() { 200 } else { 503 }))
///     .build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct ServerBuilder {
    pub(super) config: Config,
    handler: Arc<dyn Erased>,
    hooks: Hooks,
    trace_parent: Option<TraceParent>,
    stdio_principal: Option<Principal>,
    backend: Option<StartBackend>,
    pub(super) environment: Option<(Seed, ReadClocks)>,
}

/// A server that could not work as it was described.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The config requires tokens, and nothing verifies them.
    #[error("the config has authorization, so give ServerBuilder::verify_tokens a verifier")]
    NoVerifier,
    /// There is a verifier, but the config lets every request in.
    #[error("tokens are verified only if they are required; set ConfigBuilder::authorization")]
    NoAuthorization,
    /// A route's path is not valid.
    #[error(transparent)]
    Route(#[from] ConfigError),
    /// The operating system gave no random bytes.
    #[error("cannot get random bytes: {0}")]
    Entropy(String),
}

impl Server {
    /// A server that needs no tokens and has no other routes.
    pub fn new(config: Config, handler: impl Handler) -> Result<Self, BuildError> {
        Self::builder(config, handler).build()
    }

    /// Starts on a server with more parts.
    pub fn builder(config: Config, handler: impl Handler) -> ServerBuilder {
        ServerBuilder {
            config,
            handler: erased(handler),
            hooks: Hooks::default(),
            trace_parent: None,
            stdio_principal: None,
            backend: None,
            environment: None,
        }
    }
}

impl ServerBuilder {
    /// Sets what verifies each request's bearer token, before its body is read.
    ///
    /// It must check that the token was issued for this server.
    pub fn verify_tokens<R>(mut self, verify: impl Fn(Token) -> R + Send + Sync + 'static) -> Self
    where
        R: Future<Output = Result<Principal, TokenError>> + Send + 'static,
    {
        let verify = Arc::new(verify);
        self.hooks.verifier = Some(Box::new(move |_, token| {
            let verify = verify.clone();
            Box::pin(async move { verify(token).await })
        }));
        self
    }

    /// Verifies tokens with a plain function, which runs on a thread where it may block.
    pub fn verify_tokens_blocking(
        mut self,
        verify: impl Fn(Token) -> Result<Principal, TokenError> + Send + Sync + 'static,
    ) -> Self {
        let verify = Arc::new(verify);
        self.hooks.verifier = Some(Box::new(move |server, token| {
            let (server, verify) = (server.clone(), verify.clone());
            Box::pin(async move { unblock(&server, move || verify(token)).await })
        }));
        self
    }

    /// Names whose calls those on standard input are, since they have no token. A server that
    /// requires tokens does not serve stdio without it.
    pub fn stdio_principal(mut self, principal: Principal) -> Self {
        self.stdio_principal = Some(principal);
        self
    }

    /// Answers every request for `path`, such as `/healthz`. It needs no token, and must not block.
    pub fn route(
        self,
        path: &str,
        answer: impl Fn(&Server, &RequestHead) -> Response + Send + Sync + 'static,
    ) -> Self {
        self.route_async(path, move |server, head| ready(answer(&server, &head)))
    }

    /// Answers every request for `path` with a function that may wait, for up to `Limits::decision_time`.
    pub fn route_async<R>(
        mut self,
        path: &str,
        answer: impl Fn(Server, RequestHead) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Future<Output = Response> + Send + 'static,
    {
        let answer = Box::new(move |server, head| Box::pin(answer(server, head)) as _);
        self.hooks.routes.push((path.to_owned(), answer));
        self
    }

    /// Checks each request to the endpoint, before its token is verified and its body is read.
    /// [`Peer::of`](crate::api::Peer::of) gives the head's peer. Several checks run in order.
    ///
    /// An error refuses the request with 403, or with 503 if it is [internal](Error::internal).
    /// [`Error::too_many_requests`] and [`Error::login_required`] keep their own statuses.
    pub fn check_heads<R>(
        mut self,
        check: impl Fn(RequestHead) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Future<Output = Result<(), Error>> + Send + 'static,
    {
        self.hooks.checks.push(Box::new(move |head| Box::pin(check(head))));
        self
    }

    /// Sets what says who sends each request, for a server with API keys or a login of its own. It
    /// runs after the [checks](Self::check_heads), and an error refuses the request as theirs do.
    ///
    /// A principal takes the place of a token. With `None` the request goes on to its token, or,
    /// where tokens are off, is served with no principal.
    pub fn identify<R>(
        mut self,
        identify: impl Fn(RequestHead) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Future<Output = Result<Option<Principal>, Error>> + Send + 'static,
    {
        self.hooks.identify = Some(Box::new(move |head| Box::pin(identify(head))));
        self
    }

    /// Whether [`identify`](Self::identify) has been set.
    pub fn identifies(&self) -> bool {
        self.hooks.identify.is_some()
    }

    /// Shows `observe` how each request has ended, whoever answered it. It must not block. Several
    /// can be given, say one for metrics and one for an audit log.
    pub fn on_outcome(mut self, observe: impl Fn(&Outcome) + Send + Sync + 'static) -> Self {
        self.hooks.observers.push(Box::new(observe));
        self
    }

    /// Gives `adopt` each new span whose request has a `traceparent`, to make that its parent.
    ///
    /// The map has `traceparent`, `tracestate` and `baggage`, from `_meta` or else from the
    /// headers. An OpenTelemetry propagator extracts from it as it is.
    pub fn trace_parent(
        mut self,
        adopt: impl Fn(&tracing::Span, &HashMap<String, String>) + Send + Sync + 'static,
    ) -> Self {
        self.trace_parent = Some(Box::new(adopt));
        self
    }

    /// Joins this server with its other replicas. They all need the same config and handler.
    pub fn backend(mut self, backend: impl Backend) -> Self {
        self.backend = Some(Box::new(|server| backend.start(Port::new(server))));
        self
    }

    /// Checks that the parts fit together.
    pub fn build(mut self) -> Result<Server, BuildError> {
        match (self.config.verifies_tokens(), &self.hooks.verifier) {
            (true, None) => return Err(BuildError::NoVerifier),
            (false, Some(_)) => return Err(BuildError::NoAuthorization),
            _ => {}
        }
        let paths = self.hooks.routes.iter().map(|(path, _)| path);
        let mut config = paths.fold(self.config.to_builder(), |config, path| config.route(path));
        config = config.check_heads(!self.hooks.checks.is_empty());
        config = config.name_principals(self.identifies());
        self.hooks.visibility = self.handler.visibility();
        let has_principals = self.config.verifies_tokens() || self.identifies();
        let rule = self.hooks.visibility.as_mut();
        config = config.check_updates(rule.is_some_and(|it| it.take_charge(has_principals)));
        let offered = self.handler.capabilities();
        config = config.capabilities(capabilities::combine(self.config.capabilities(), &offered));
        config = config.replicated(self.backend.is_some());
        self.config = config.build()?;
        let is_simulated = self.environment.is_some();
        let (seed, read_clocks) = match self.environment.take() {
            Some(environment) => environment,
            None => {
                let seed = system_seed().map_err(|error| BuildError::Entropy(error.to_string()))?;
                (seed, Box::new(|| (Instant::now(), SystemTime::now())) as ReadClocks)
            }
        };
        let server = self.assemble(Env::new(seed, read_clocks, is_simulated));
        server.0.handler.attached(server.downgrade());
        Ok(server)
    }

    fn assemble(self, env: Env) -> Server {
        let env = Arc::new(env);
        Server(Arc::new(Shared {
            common: Common::new(front::Shared::new(self.config.clone(), env.fork_seed())),
            telemetry: Telemetry::new(&self.config, env.clone(), self.trace_parent),
            turns: Turns::default(),
            config: self.config,
            fitted: OnceLock::new(),
            handler: self.handler,
            hooks: self.hooks,
            stdio_principal: self.stdio_principal,
            env,
            is_replica: self.backend.is_some(),
            backend: Mutex::new(self.backend),
            is_ready: AtomicBool::new(true),
        }))
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").field("config", &self.config).finish_non_exhaustive()
    }
}
