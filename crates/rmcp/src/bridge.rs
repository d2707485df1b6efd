//! Our `Handler`, which picks the instance of rmcp's that serves each message.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fmt, io};

use mcp_sansio_driver::api::{
    Call, Error, Filter, Handler, HeaderBindings, Json, Request, SessionEnd, SessionId,
    Subscription, TaskPolicy, Topic, WeakServer,
};
use rmcp::ServerHandler;
use rmcp::model::{ClientRequest, SubscriptionFilter};
use tokio::sync::OnceCell;

use crate::conversation::Conversation;
use crate::outlet::Caller;
use crate::{convert, lock};

/// A [`Handler`] that passes each message to an [`rmcp::ServerHandler`]. It needs tokio.
///
/// The handler finds in its context's extensions the [`http::request::Parts`], as under rmcp's own
/// server, and also our [`Request`], which has the principal. As under rmcp, a cancelled call is
/// told by its token and is not dropped.
///
/// A change that a peer announces goes to that peer's session. During a call without a session it
/// goes to all who listen for it, or only to the caller's principal if there is one.
///
/// The transport answers `server/discover` and `ping` itself, so the
/// handler's methods for those are never called. Nor are `initialize` and `set_level`, without the
/// settings of [`config`](crate::config). Its `unsubscribe` is called whenever a session drops a URI,
/// with no extensions, and its answer goes nowhere.
pub struct Bridge<H> {
    make: Box<dyn Fn() -> io::Result<H> + Send + Sync>,
    server: OnceLock<WeakServer>,
    sessions: Mutex<HashMap<SessionId, Slot<H>>>,
    tasks: HashMap<String, TaskPolicy>,
}

/// It is filled at a session's first message.
type Slot<H> = Arc<OnceCell<Arc<Conversation<H>>>>;

impl<H: ServerHandler> Bridge<H> {
    /// Takes the function that rmcp's `StreamableHttpService::new` takes.
    ///
    /// It makes a handler for each session, and for each request that has none. So it should be
    /// cheap, and what all clients share belongs behind an `Arc`.
    pub fn new(make: impl Fn() -> io::Result<H> + Send + Sync + 'static) -> Self {
        Self {
            make: Box::new(make),
            server: OnceLock::new(),
            sessions: Mutex::default(),
            tasks: HashMap::new(),
        }
    }

    /// Says when a call to the tool `name` becomes a task of the transport's, once
    /// [tasks are on](mcp_sansio_driver::api::ConfigBuilder::tasks). The tool stays as it is.
    #[must_use]
    pub fn task(mut self, name: &str, policy: TaskPolicy) -> Self {
        self.tasks.insert(name.into(), policy);
        self
    }

    async fn conversation(&self, request: &Request) -> Result<Arc<Conversation<H>>, Error> {
        let slot = request.session().and_then(|id| lock(&self.sessions).get(&id).cloned());
        match slot {
            Some(slot) => slot.get_or_try_init(async || self.start(request)).await.cloned(),
            None => self.start(request),
        }
    }

    fn start(&self, request: &Request) -> Result<Arc<Conversation<H>>, Error> {
        let server = self.server.get().cloned();
        Ok(Arc::new(Conversation::start(self.make()?, server, request)))
    }

    fn make(&self) -> Result<H, Error> {
        (self.make)().map_err(|error| {
            tracing::error!(%error, "cannot make an rmcp handler");
            Error::internal("the server cannot make a handler")
        })
    }
}

impl<H: ServerHandler> Handler for Bridge<H> {
    async fn call(&self, call: Call) -> Result<Json, Error> {
        let conversation = self.conversation(&call).await?;
        check_headers(conversation.handler(), &call)?;
        let tool = call.target().filter(|_| call.method() == "tools/call");
        let policy = tool.and_then(|name| self.tasks.get(name));
        let run = |call: Call| async move {
            call.starts_elsewhere();
            conversation.request(convert::message(&call)?, Caller::Call(call)).await
        };
        match policy {
            Some(policy) => call.run_as_task(policy, run).await,
            None => run(call).await,
        }
    }

    async fn notification(&self, request: Request) -> Result<(), Error> {
        let notification = convert::message(&request)?;
        self.conversation(&request).await?.notify(notification, &request).await;
        Ok(())
    }

    async fn listen(&self, request: Request, mut filter: Filter) -> Result<Filter, Error> {
        if request.revision().has_handshake() {
            let conversation = self.conversation(&request).await?;
            return subscribe(&conversation, &request, filter).await;
        }
        let accepted = self.make()?.accepted_subscription_filter(&convert::filter(&filter));
        let has_tasks = filter.topics().any(|topic| matches!(topic, Topic::Keyed(..)));
        let accepted = accepted.or_else(|| has_tasks.then(SubscriptionFilter::new));
        let accepted = accepted.ok_or_else(|| Error::method_not_found(request.method()))?;
        filter.retain(convert::is_among(&accepted));
        Ok(filter)
    }

    /// rmcp has no such question about a prompt.
    fn knows(&self, request: &Request) -> bool {
        let Some(name) = request.target().filter(|_| request.method() == "tools/call") else {
            return false;
        };
        let slot = request.session().and_then(|id| lock(&self.sessions).get(&id).cloned());
        match slot.as_ref().and_then(|slot| slot.get()) {
            Some(conversation) => conversation.handler().get_tool(name).is_some(),
            None => self.make().is_ok_and(|handler| handler.get_tool(name).is_some()),
        }
    }

    fn attached(&self, server: WeakServer) {
        self.server.get_or_init(|| server);
    }

    fn subscription_opened(&self, subscription: Subscription) {
        let request = subscription.request();
        let (Ok(conversation), Ok(listen)) = (self.start(request), convert::message(request))
        else {
            return subscription.end();
        };
        let subscription = Arc::new(subscription);
        tokio::spawn(async move {
            let caller = Caller::Subscription(subscription.clone());
            // Tasks are not the handler's, so their subscription outlasts its `listen`.
            let has_tasks = subscription.filter().topics().any(|it| matches!(it, Topic::Keyed(..)));
            tokio::select! {
                _ = conversation.request(listen, caller) => if !has_tasks { subscription.end() },
                () = subscription.ended() => {}
            }
        });
    }

    fn session_opened(&self, session: SessionId) {
        lock(&self.sessions).insert(session, Slot::default());
    }

    fn resource_unsubscribed(&self, session: SessionId, uri: &str) {
        let slot = lock(&self.sessions).get(&session).cloned();
        if let Some(conversation) = slot.as_ref().and_then(|slot| slot.get()) {
            conversation.unsubscribe(uri);
        }
    }

    fn session_ended(&self, session: SessionId, _: SessionEnd) {
        let slot = lock(&self.sessions).remove(&session);
        // The handler's destructor may run here, so the lock is released first.
        drop(slot);
    }
}

impl<H> fmt::Debug for Bridge<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bridge").field("sessions", &lock(&self.sessions).len()).finish()
    }
}

/// After a login the filter has all of the session's URIs. Only if none is accepted is that an error.
async fn subscribe<H: ServerHandler>(
    conversation: &Conversation<H>,
    request: &Request,
    mut filter: Filter,
) -> Result<Filter, Error> {
    let mut refused = BTreeMap::new();
    for topic in filter.topics() {
        let mut message = convert::message(request)?;
        if let (ClientRequest::SubscribeRequest(it), Topic::Resource(uri)) = (&mut message, topic) {
            it.params.uri = uri.to_string();
        }
        if let Err(error) = conversation.request(message, Caller::Uri(request.clone())).await {
            refused.insert(topic.clone(), error);
        }
    }
    filter.retain(|topic| !refused.contains_key(topic));
    match refused.pop_first() {
        Some((_, error)) if filter.topics().next().is_none() => Err(error),
        _ => Ok(filter),
    }
}

fn check_headers(handler: &impl ServerHandler, request: &Request) -> Result<(), Error> {
    let is_param =
        |name: &[u8]| name.get(..10).is_some_and(|it| it.eq_ignore_ascii_case(b"mcp-param-"));
    let is_mirrored = request.method() == "tools/call"
        && (!request.revision().has_handshake()
            || request.head().headers().any(|it| is_param(it.0)));
    let Some(tool) = request.target().filter(|_| is_mirrored).and_then(|it| handler.get_tool(it))
    else {
        return Ok(());
    };
    HeaderBindings::from_schema(&convert::json(&tool.input_schema))
        .map_err(|error| Error::internal(format!("in the tool's schema, {error}")))?
        .verify(request)
}
