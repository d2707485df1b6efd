//! Collects settings and checks them.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use super::{Config, ConfigError, Handshake, Identity, Limits, Settings};
use crate::http::{host_of, normal_origin, normal_path};
use crate::json::{Json, Object, Raw};
use crate::message::{CacheHint, Description, LogLevel, without_promises};
use crate::revision::Revision;
use crate::rpc::key;
use crate::seal::StateKey;

/// Builds a [`Config`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ConfigBuilder {
    /// The settings so far. Those that follow from others are worked out in `build`.
    settings: Settings,
    revisions: Vec<Revision>,
    has_identity: bool,
    /// The error of the first setter whose argument cannot work, which `build` returns.
    error: Option<ConfigError>,
}

impl ConfigBuilder {
    pub(super) fn new(name: &str, version: &str) -> Self {
        let info = Object::new().plain("name", name).plain("version", version).finish();
        let capabilities =
            Json::assembled(br#"{"logging":{},"tools":{"listChanged":true}}"#.into());
        let limits = Limits::default();
        let settings = Settings {
            description: Description::new(info, capabilities, None, &Revision::NEWEST_FIRST, None),
            identity: Identity::new(name, None),
            path: Some("/mcp".into()),
            routes: Vec::new(),
            origins: Vec::new(),
            hosts: Vec::new(),
            any_host: false,
            resource: None,
            checks_heads: false,
            names_principals: false,
            checks_updates: false,
            state_keys: Vec::new(),
            is_ephemeral: false,
            handshake: Handshake::default(),
            offers_setup: false,
            is_replicated: false,
            has_tasks: false,
            // These are mirrored with tasks off too, since a program may then answer them itself.
            mirrors: ["tasks/get", "tasks/update", "tasks/cancel"]
                .map(|method| (method.into(), "taskId".into()))
                .into(),
            lenient_accept: false,
            lenient_version: false,
            log_level: LogLevel::Info,
            ask_sessionless: false,
            cancel_sessionless: true,
            keep_alive: Some(Duration::from_secs(15)),
            retry: Duration::from_secs(1),
            budget: limits.budget(),
            limits,
        };
        Self { has_identity: false, ..Self::from_settings(settings) }
    }

    pub(super) fn from_settings(settings: Settings) -> Self {
        let revisions = settings.description.revisions().collect();
        Self { settings, revisions, has_identity: true, error: None }
    }

    /// Replaces the name and version with a whole `Implementation` object, to add a title or icons.
    pub fn server_info(mut self, info: impl Into<Json>) -> Self {
        self.settings.description.info = info.into();
        self
    }

    /// Gives the server the identity of one that has this name and, with tokens, this resource URL.
    ///
    /// Sealed state, stored sessions and tasks, and the messages of replicas count only for a server
    /// of the same identity. By default that is its own name and the URL in its
    /// [`Authorization`](crate::Authorization). When either changes, give the earlier ones here.
    ///
    /// ```
    /// # use mcp_sansio::Config;
    /// let renamed = Config::builder("forecast", "2.0.0").identity("weather", None).build()?;
    /// # Ok::<(), mcp_sansio::ConfigError>(())
    /// ```
    pub fn identity(mut self, name: &str, resource: Option<&str>) -> Self {
        self.has_identity = true;
        self.set(Identity::check(name, resource), |it, identity| it.identity = identity)
    }

    /// Sets the server's capabilities. The default is tools, with `listChanged`, and logging.
    ///
    /// Clients hear only of those changes that are declared here. With an adapter, a capability that
    /// is left out here follows from what the handler has registered.
    pub fn capabilities(mut self, capabilities: impl Into<Json>) -> Self {
        self.settings.description.capabilities = capabilities.into();
        self
    }

    /// Lets clients keep the result of `server/discover`.
    pub fn cache_discovery(mut self, hint: CacheHint) -> Self {
        self.settings.description.hint = Some(hint);
        self
    }

    /// Tells a client's model how to use the server.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.settings.description.instructions = Some(Json::string(&instructions.into()));
        self
    }

    /// Sets the endpoint's path. The default is `/mcp`. A trailing slash makes no difference.
    pub fn path(self, path: impl Into<String>) -> Self {
        self.set(check_path("path", &path.into()), |it, path| it.path = Some(path))
    }

    /// Takes every path that is not a route for the endpoint. For a host that does the routing.
    ///
    /// Sealed state then opens only at the path at which it was sealed.
    pub fn any_path(mut self) -> Self {
        self.settings.path = None;
        self
    }

    /// Gives requests for `path` to the application, as [`Event::Route`](crate::Event::Route).
    /// They need no token, and their bodies are ignored.
    ///
    /// This is for the bare core. With an adapter, use `ServerBuilder::route`.
    pub fn route(self, path: impl Into<String>) -> Self {
        self.set(check_path("route", &path.into()), |it, path| it.routes.push(path))
    }

    /// Allows a name in `Host`, on every port. `localhost`, names under it and IP addresses
    /// always pass.
    pub fn allow_host(self, name: impl Into<String>) -> Self {
        self.set(check_host(&name.into()), |it, name| it.hosts.push(name))
    }

    /// Turns the `Host` check off. For a server that only a proxy can reach.
    pub fn allow_any_host(mut self) -> Self {
        self.settings.any_host = true;
        self
    }

    /// Allows an `Origin`, such as `https://app.example.com`, and grants it CORS access.
    ///
    /// Loopback origins pass the `Origin` check by default, but get no CORS grant unless listed.
    #[cfg(feature = "auth")]
    pub fn allow_origin(self, origin: impl Into<String>) -> Self {
        self.set(check_origin(&origin.into()), |it, origin| it.origins.push(origin))
    }

    /// Requires a bearer token on each request to the endpoint, unless it is
    /// [optional](crate::Authorization::optional).
    #[cfg(feature = "auth")]
    pub fn authorization(self, authorization: super::Authorization) -> Self {
        self.set(authorization.check(), |it, resource| {
            it.hosts.extend(host_name(&resource.authority));
            it.resource = Some(Arc::new(resource));
        })
    }

    /// Shows the application the head of each request to the endpoint, as
    /// [`Event::Head`](crate::Event::Head), before its token is verified and its body is read.
    ///
    /// This is for the bare core. With an adapter, use `ServerBuilder::check_heads`.
    pub fn check_heads(mut self, check: bool) -> Self {
        self.settings.checks_heads = check;
        self
    }

    /// Lets the application say who calls, by answering [`Event::Head`](crate::Event::Head) with
    /// [`admit_as`](crate::Transport::admit_as). Limits are then shared among principals, and
    /// resources are guarded, as with tokens.
    ///
    /// This is for the bare core. With an adapter, use `ServerBuilder::identify`.
    #[cfg(feature = "auth")]
    pub fn name_principals(mut self, name: bool) -> Self {
        self.settings.names_principals = name;
        self
    }

    /// Says that the application has a rule for who sees a resource. Each update of one then comes
    /// to it as [`Event::Update`](crate::Event::Update) before any client hears. It must apply the
    /// same rule to the filter of each [`Event::Listen`](crate::Event::Listen).
    ///
    /// This is for the bare core. With an adapter, use `Handler::visible_resources`.
    pub fn check_updates(mut self, check: bool) -> Self {
        self.settings.checks_updates = check;
        self
    }

    /// Adds a key for request state. The first key seals, and every key opens.
    ///
    /// Without one, a key comes from the [`Seed`](crate::Seed), and state opens only in this
    /// process. To rotate: add the new key second everywhere, then move it first, then drop the
    /// old one once [`Limits::state_time`] has passed.
    pub fn state_key(mut self, key: StateKey) -> Self {
        self.settings.state_keys.push(key);
        self
    }

    /// For a host that may give each request a new process, such as AWS Lambda or Cloudflare Workers.
    ///
    /// Every process needs the same `key`, which is added as a [`state_key`](Self::state_key). The
    /// server promises no changes, whatever its capabilities say, so a subscription ends at once.
    /// [`build`](Self::build) refuses what would have to outlast a request: sessions, tasks, replicas,
    /// questions to sessionless clients, and calls that go on after a disconnect.
    pub fn ephemeral(mut self, key: StateKey) -> Self {
        self.settings.is_ephemeral = true;
        self.state_key(key)
    }

    /// Sets how handshake-era clients are served. The default is [`Handshake::Stateless`].
    pub fn handshake(mut self, mode: Handshake) -> Self {
        self.settings.handshake = mode;
        self
    }

    /// Asks a handshake-era client without a session for input, though its capabilities are
    /// unknown. Off by default: the answer must reach the process that asked.
    #[cfg(feature = "sessions")]
    pub fn ask_sessionless_clients(mut self, ask: bool) -> Self {
        self.settings.ask_sessionless = ask;
        self
    }

    /// Gives `initialize` and `logging/setLevel` to the application as requests, once they have
    /// passed the transport's checks. Off by default.
    ///
    /// An error refuses the session or the level, but [`method_not_found`](crate::Error::method_not_found)
    /// leaves the answer to the transport. The `protocolVersion` is always the transport's.
    pub fn offer_setup(mut self, offer: bool) -> Self {
        self.settings.offers_setup = offer;
        self
    }

    /// Makes the server one of several replicas, which a [backend](crate::cluster) joins.
    ///
    /// This is for the bare core. With an adapter, use `ServerBuilder::backend`.
    #[cfg(feature = "replicas")]
    pub fn replicated(mut self, is_replicated: bool) -> Self {
        self.settings.is_replicated = is_replicated;
        self
    }

    /// Turns on the tasks extension, so that a call can [become a task](crate::Tool::task). While it
    /// is off, `tasks/*` reaches the application.
    #[cfg(feature = "tasks")]
    pub fn tasks(mut self, is_on: bool) -> Self {
        self.settings.has_tasks = is_on;
        self
    }

    /// For a method of an extension, has `Mcp-Name` mirror the string `param`, which is then the
    /// [target](crate::Request::target). It cannot change that of a tool, a prompt or a resource.
    pub fn mirror_name(mut self, method: &str, param: &str) -> Self {
        self.settings.mirrors.push((method.into(), param.into()));
        self
    }

    /// Serves a client whose `Accept` covers only one of JSON and SSE, in the form that it takes,
    /// and one that sends no `Accept`, in JSON. Off by default.
    pub fn lenient_accept(mut self, lenient: bool) -> Self {
        self.settings.lenient_accept = lenient;
        self
    }

    /// Lets the body alone decide a message's era, whatever its `MCP-Protocol-Version` header
    /// says. The other mirrored headers are still checked. Off by default.
    pub fn lenient_version(mut self, lenient: bool) -> Self {
        self.settings.lenient_version = lenient;
        self
    }

    /// Serves only those revisions for which `is_served` holds. By default it serves all.
    ///
    /// An `initialize` that asks for another gets the newest of its era that is left.
    pub fn revisions(mut self, is_served: impl FnMut(&Revision) -> bool) -> Self {
        self.revisions = Revision::NEWEST_FIRST.into_iter().filter(is_served).collect();
        self
    }

    /// Sets the least level that a handshake-era client hears until it sets one. The default is `Info`.
    pub fn log_level(mut self, level: LogLevel) -> Self {
        self.settings.log_level = level;
        self
    }

    /// Cancels the call of a handshake-era client without a session when it disconnects. On by
    /// default, since the result could never be fetched.
    pub fn cancel_sessionless_on_disconnect(mut self, cancel: bool) -> Self {
        self.settings.cancel_sessionless = cancel;
        self
    }

    /// Sets how long a response may be silent before a comment is sent. `None` sends none. The
    /// default of 15 s is well within the 60 s that proxies commonly allow.
    pub fn keep_alive(mut self, interval: Option<Duration>) -> Self {
        self.settings.keep_alive = interval;
        self
    }

    /// Sets how long a 2025-11-25 client waits before it resumes a stream. The default is 1 s.
    pub fn retry_delay(mut self, delay: Duration) -> Self {
        self.settings.retry = delay;
        self
    }

    /// Changes some limits.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.settings.limits);
        self
    }

    /// Checks the settings.
    pub fn build(self) -> Result<Config, ConfigError> {
        self.check_description()?;
        self.check_limits()?;
        let Self { mut settings, mut revisions, has_identity, error } = self;
        error.map_or(Ok(()), Err)?;
        if !revisions.iter().any(|it| it.has_handshake()) {
            settings.handshake = Handshake::Refuse;
        }
        revisions.retain(|it| !settings.refuses_handshakes() || !it.has_handshake());
        require(!revisions.is_empty(), "revisions: leave one that the handshake setting serves")?;
        if let Some(path) = settings.path.as_ref().filter(|path| settings.routes.contains(path)) {
            return Err(ConfigError(format!("route: {path:?} is the endpoint; pick another path")));
        }
        if settings.is_ephemeral {
            check_ephemeral(&settings)?;
            let capabilities = &mut settings.description.capabilities;
            *capabilities = without_promises(capabilities.raw());
        }
        let Description { info, capabilities, instructions, hint, .. } =
            settings.description.clone();
        if !has_identity {
            let name = info.raw().get("name").and_then(Raw::string).unwrap_or_default();
            let resource = settings.resource().map(|it| &*it.normal_url);
            settings.identity = Identity::new(&String::from_utf8_lossy(&name), resource);
        }
        let extension = settings.has_tasks().then_some(key::TASKS);
        settings.description =
            Description::new(info, capabilities, instructions, &revisions, extension);
        settings.description.hint = hint;
        settings.budget = settings.limits.budget();
        Ok(Config(Arc::new(settings)))
    }

    /// Applies the argument of a setter if it has passed its check, and else keeps the error for `build`.
    fn set<T>(
        mut self,
        checked: Result<T, ConfigError>,
        apply: impl FnOnce(&mut Settings, T),
    ) -> Self {
        match checked {
            Ok(value) => apply(&mut self.settings, value),
            Err(error) => self.error = self.error.or(Some(error)),
        }
        self
    }

    fn check_description(&self) -> Result<(), ConfigError> {
        let has =
            |key: &str| self.settings.description.info.raw().get(key).is_some_and(Raw::is_string);
        require(
            has("name") && has("version"),
            "server_info: give an object with a string \"name\" and a string \"version\"",
        )?;
        require(
            self.settings.description.capabilities.raw().is_object(),
            "capabilities: give a JSON object",
        )
    }

    fn check_limits(&self) -> Result<(), ConfigError> {
        let limits = &self.settings.limits;
        if let Some(name) = limits.first_zero() {
            return Err(ConfigError(format!("limits.{name}: must be more than zero")));
        }
        require(
            self.settings.keep_alive != Some(Duration::ZERO),
            "keep_alive: must be more than zero; None turns it off",
        )?;
        require(limits.body_bytes <= 1 << 30, "limits.body_bytes: must be 1 GiB at most")?;
        require(limits.head_bytes <= 1 << 24, "limits.head_bytes: must be 16 MiB at most")?;
        require(limits.head_fields <= 10_000, "limits.head_fields: must be 10,000 at most")?;
        require(limits.json_depth <= 1024, "limits.json_depth: must be 1,024 at most")?;
        if let Some(name) = limits.first_too_large() {
            return Err(ConfigError(format!(
                "limits.{name}: does not fit in limits.memory_bytes; lower the one or raise the other"
            )));
        }
        require(
            limits.body_bytes <= limits.gathering_bytes,
            "limits.gathering_bytes: must be at least limits.body_bytes",
        )
    }
}

fn check_ephemeral(settings: &Settings) -> Result<(), ConfigError> {
    let lasting = [
        (settings.has_sessions(), "Handshake::Sessions"),
        (settings.has_tasks(), "tasks"),
        (settings.is_replicated(), "a backend of replicas"),
        (settings.asks_sessionless(), "ask_sessionless_clients"),
        (!settings.cancel_sessionless, "cancel_sessionless_on_disconnect(false)"),
    ];
    match lasting.into_iter().find(|(is_on, _)| *is_on) {
        Some((_, name)) => Err(ConfigError(format!(
            "ephemeral: {name} needs a process that outlasts a request; leave out the one or the other"
        ))),
        None => Ok(()),
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), ConfigError> {
    holds.then_some(()).ok_or_else(|| ConfigError(otherwise.to_string()))
}

fn check_path(setting: &str, path: &str) -> Result<String, ConfigError> {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#".contains(&byte));
    if path.starts_with('/') && is_plain {
        Ok(path[..normal_path(path.as_bytes()).len()].to_string())
    } else {
        Err(ConfigError(format!(
            "{setting}: {path:?} must start with \"/\" and be ASCII, with no space, \"?\" or \"#\""
        )))
    }
}

fn check_origin(origin: &str) -> Result<String, ConfigError> {
    normal_origin(origin.strip_suffix('/').unwrap_or(origin)).ok_or_else(|| {
        ConfigError(format!(
            "allow_origin: {origin:?} must be a scheme and a host with an optional port, such as \
             \"https://app.example.com\"; there is no wildcard"
        ))
    })
}

fn check_host(name: &str) -> Result<String, ConfigError> {
    host_name(name).ok_or_else(|| {
        ConfigError(format!(
            "allow_host: {name:?} must be a host name in ASCII, such as \"mcp.example.com\"; \
             allow_any_host turns the check off"
        ))
    })
}

fn host_name(authority: &str) -> Option<String> {
    host_of(authority.as_bytes()).map(|host| authority[..host.len()].into())
}
