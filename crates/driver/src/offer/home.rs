//! All that one registry serves: a shelf for each kind, methods of its own, and a handler for the rest.

use std::any::Any;
use std::collections::BTreeMap;
use std::future::ready;
use std::sync::{Arc, Weak};

use mcp_sansio::serde_json::{Map, Value};
use mcp_sansio::{Error, Filter, Json, Request, Topic};

use super::shelf::{Answer, OfferError};
use super::snapshots::Snapshots;
use crate::app::{Call, Erased, Rule, Server, Visibility, WeakServer};

const METHOD_NOT_FOUND: i64 = -32601;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnRepeat {
    Fail,
    Replace,
}

/// The shelf of any kind. A program links the code of only those kinds that it uses.
pub(super) trait Part: Any + Send + Sync {
    fn takes(&self, request: &Request) -> bool;
    /// Whether it has an entry with the name that `request` gives.
    fn knows(&self, request: &Request) -> bool;
    fn defers(&self, request: &Request) -> bool;
    fn is_respelled(&self, uri: &str) -> bool;
    fn dispatch(&self, call: Call) -> Answer;
    fn check_access(&self, call: &Call) -> Result<(), Error>;
    fn declare(&self, capabilities: &mut Map<String, Value>);
    fn visibility(&self) -> Option<Visibility>;
    fn attached(&self, server: &WeakServer);
    /// Takes the rule of the registry that it was merged into.
    fn guard(&self, rule: &Rule);

    fn noun(&self) -> &'static str;
    /// A new shelf of the same kind.
    fn empty(&self, home: Weak<Home>) -> Arc<dyn Part>;
    /// Fails if `other` is of the same kind, and has a name that is taken.
    fn check_keys(&self, other: &dyn Part) -> Result<(), OfferError>;
    /// Takes the entries of `other`, if that is of the same kind.
    fn absorb(&self, other: &dyn Part, on_repeat: OnRepeat) -> Result<(), OfferError>;
    /// Lets go of the handlers, which may hold a handle of this shelf.
    fn clear(&self);
}

pub(super) struct Home(pub(super) Snapshots<Served>);

#[derive(Clone, Default)]
pub(super) struct Served {
    parts: Vec<Arc<dyn Part>>,
    pub(super) methods: BTreeMap<String, Arc<dyn Erased>>,
    /// The settings of each extension, by its identifier.
    pub(super) extensions: Map<String, Value>,
    pub(super) otherwise: Option<Arc<dyn Erased>>,
    servers: Vec<WeakServer>,
}

impl Home {
    pub(super) fn new(part: Arc<dyn Part>) -> Self {
        Self(Snapshots::new(Served { parts: vec![part], ..Served::default() }))
    }

    pub(super) fn servers(&self) -> Vec<WeakServer> {
        self.0.read(|it| it.servers.clone())
    }

    pub(super) fn otherwise(&self) -> Option<Arc<dyn Erased>> {
        self.0.read(|it| it.otherwise.clone())
    }

    /// Takes all that `other` serves. Its entries of the kind of `door` go in through that shelf.
    pub(super) fn merge(
        self: Arc<Self>,
        door: &dyn Part,
        other: &Self,
        on_repeat: OnRepeat,
    ) -> Result<(), OfferError> {
        let (ours, theirs) = (self.0.snapshot(), other.0.snapshot());
        ours.check_merge(&theirs, on_repeat)?;
        for part in &theirs.parts {
            match ours.part_like(&**part) {
                _ if part.noun() == door.noun() => door.absorb(&**part, on_repeat)?,
                Some(own) => own.absorb(&**part, on_repeat)?,
                None => {
                    // The rules of the first registry of a kind must not hold for the next.
                    let own = part.empty(Arc::downgrade(&self));
                    own.absorb(&**part, on_repeat)?;
                    self.0.change(|it| it.parts.push(own));
                }
            }
        }
        if let Some(handler) = &theirs.otherwise {
            ours.servers.iter().for_each(|server| handler.attached(server.clone()));
        }
        self.0.change(|it| {
            it.methods.extend(theirs.methods.clone());
            it.extensions.extend(theirs.extensions.clone());
            it.otherwise = it.otherwise.take().or(theirs.otherwise.clone());
        });
        Ok(())
    }

    pub(super) fn dispatch(&self, call: Call) -> Answer {
        let served = self.0.snapshot();
        let part = served.parts.iter().find(|part| part.takes(&call));
        match (served.methods.get(call.method()), part, served.otherwise.clone()) {
            (Some(method), ..) => method.call(call),
            (None, Some(part), Some(otherwise)) if part.defers(&call) => {
                let part = part.clone();
                Box::pin(async move {
                    match otherwise.call(call.clone()).await {
                        Err(error) if error.code() == METHOD_NOT_FOUND => part.dispatch(call).await,
                        outcome => outcome,
                    }
                })
            }
            (None, Some(part), _) => part.dispatch(call),
            (None, None, Some(otherwise)) => otherwise.call(call),
            (None, None, None) => Box::pin(ready(Err(Error::method_not_found(call.method())))),
        }
    }

    pub(super) fn knows(&self, request: &Request) -> bool {
        let served = self.0.snapshot();
        let needs_entry = matches!(request.method(), "tools/call" | "prompts/get");
        match served.parts.iter().find(|part| part.takes(request)) {
            _ if served.methods.contains_key(request.method()) => !needs_entry,
            Some(part) => part.knows(request),
            None => served.otherwise.as_ref().is_some_and(|it| it.knows(request)),
        }
    }

    /// Leaves out each URI that no change would name, so that its subscriber does not wait in vain.
    pub(super) fn drop_respelled(&self, filter: &mut Filter) {
        let parts = &self.0.snapshot().parts;
        let is_respelled = |uri: &str| parts.iter().any(|part| part.is_respelled(uri));
        filter.retain(|topic| !matches!(topic, Topic::Resource(uri) if is_respelled(uri)));
    }

    pub(super) fn check_access(&self, call: &Call) -> Result<(), Error> {
        let served = self.0.snapshot();
        match (served.parts.iter().find(|part| part.takes(call)), &served.otherwise) {
            (Some(part), _) => part.check_access(call),
            (None, Some(otherwise)) => otherwise.check_access(call),
            (None, None) => Ok(()),
        }
    }

    pub(super) fn capabilities(&self) -> Json {
        let served = self.0.snapshot();
        let mut all: Map<String, Value> = match &served.otherwise {
            Some(otherwise) => otherwise.capabilities().parse().unwrap_or_default(),
            None => Map::from_iter([("tools".into(), Value::Null)]),
        };
        served.parts.iter().for_each(|part| part.declare(&mut all));
        for (identifier, settings) in &served.extensions {
            all.entry("extensions").or_insert(Value::Null)[identifier] = settings.clone();
        }
        Value::from(all).into()
    }

    pub(super) fn visibility(&self) -> Option<Visibility> {
        let served = self.0.snapshot();
        let own = served.parts.iter().filter_map(|part| part.visibility());
        own.chain(served.otherwise.as_ref().and_then(|it| it.visibility())).reduce(Visibility::and)
    }

    /// Puts each kind but that of `own` under `rule`.
    pub(super) fn guard_others(&self, own: &dyn Part, rule: &Rule) {
        let served = self.0.snapshot();
        served.parts.iter().filter(|it| it.noun() != own.noun()).for_each(|it| it.guard(rule));
    }

    /// Learns of the server of a call, in case a handler around the registry has not passed that on.
    pub(super) fn meet(&self, server: &Server) {
        if !self.0.read(|it| it.servers.iter().any(|known| known.is(server))) {
            self.attached(&server.downgrade());
        }
    }

    pub(super) fn attached(&self, server: &WeakServer) {
        let is_new = self.0.change(|it| {
            let is_new = it.servers.iter().all(|known| !known.0.ptr_eq(&server.0));
            it.servers.extend(is_new.then(|| server.clone()));
            is_new
        });
        if !is_new {
            return;
        }
        let served = self.0.snapshot();
        served.parts.iter().for_each(|part| part.attached(server));
        served.otherwise.iter().for_each(|handler| handler.attached(server.clone()));
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.0.snapshot().parts.iter().for_each(|part| part.clear());
    }
}

impl Served {
    fn part_like(&self, other: &dyn Part) -> Option<&Arc<dyn Part>> {
        self.parts.iter().find(|part| part.noun() == other.noun())
    }

    fn check_merge(&self, other: &Self, on_repeat: OnRepeat) -> Result<(), OfferError> {
        if self.otherwise.is_some() && other.otherwise.is_some() {
            return Err(OfferError::Otherwise);
        }
        for part in &other.parts {
            match self.part_like(&**part) {
                Some(own) if on_repeat == OnRepeat::Fail => own.check_keys(&**part)?,
                None if !self.servers.is_empty() => return Err(OfferError::Late(part.noun())),
                _ => {}
            }
        }
        let repeated = other.methods.keys().find(|name| self.methods.contains_key(*name));
        match repeated.filter(|_| on_repeat == OnRepeat::Fail) {
            Some(name) => Err(OfferError::Repeated(name.clone())),
            None => Ok(()),
        }
    }
}
