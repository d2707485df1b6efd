//! What a client asks to hear about.

use alloc::borrow::Cow;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{Description, Topic};
use crate::json::{Json, Object, Raw};
use crate::rpc::Error;

const URIS: &str = "resourceSubscriptions";

#[derive(serde::Deserialize)]
struct Uri<'a>(#[serde(borrow)] Cow<'a, str>);

/// The topics of a subscription, which the application may narrow before it is accepted.
///
/// It starts as what the client asked for and the server's capabilities offer. An extension's key
/// is left out unless the application [accepts](Self::accept_extension) it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    topics: BTreeSet<Topic>,
    extensions: BTreeMap<Arc<str>, Json>,
}

impl Filter {
    /// The topics that will be honoured.
    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics.iter()
    }

    /// Drops the topics for which `allowed` is false.
    pub fn retain(&mut self, allowed: impl FnMut(&Topic) -> bool) {
        self.topics.retain(allowed);
    }

    /// What the client put under a key that MCP itself does not define.
    pub fn extension(&self, key: &str) -> Option<&Json> {
        self.extensions.get(key)
    }

    /// Honours an extension's key, if the client asked for it.
    pub fn accept_extension(&mut self, key: &str) {
        if let Some((key, _)) = self.extensions.get_key_value(key) {
            self.topics.insert(Topic::Extension(key.clone()));
        }
    }

    /// Honours those of the strings that the client has listed under an extension's key for which
    /// `allowed` holds. Each becomes a [`Topic::Keyed`].
    pub fn accept_keys(&mut self, filter_key: &str, mut allowed: impl FnMut(&str) -> bool) {
        if let Some((filter_key, list)) = self.extensions.get_key_value(filter_key) {
            let keys = list.raw().items().filter_map(|key| key.parse::<String>().ok());
            let keys = keys.filter(|key| allowed(key));
            self.topics.extend(keys.map(|key| Topic::Keyed(filter_key.clone(), key.into())));
        }
    }

    /// Reads the `notifications` param of `subscriptions/listen`.
    pub(crate) fn read(
        filter: Option<Raw<'_>>,
        limit: usize,
        server: &Description,
    ) -> Result<Self, Error> {
        let wrong =
            |key: &str, kind: &str| Error::invalid_params(format!("'{key}' must be {kind}"));
        let filter = filter
            .filter(|it| it.is_object())
            .ok_or_else(|| wrong("notifications", "an object"))?;
        if filter.as_bytes().len() > limit {
            return Err(Error::invalid_params(format!(
                "the filter is larger than {limit} bytes (limits.filter_bytes)"
            )));
        }
        let (mut topics, mut extensions) = (Vec::new(), Vec::new());
        for (key, value) in filter.members().filter(|(_, value)| !value.is_null()) {
            let key: String = key.parse()?;
            if let Some((topic, _)) = Topic::LISTS.into_iter().find(|(_, name)| *name == key) {
                let wanted: bool = value.parse().map_err(|_| wrong(&key, "a boolean"))?;
                topics.extend(wanted.then_some(topic));
            } else if key == URIS {
                let uris: Vec<Uri<'_>> =
                    value.parse().map_err(|_| wrong(URIS, "a list of strings"))?;
                topics.extend(uris.into_iter().map(|uri| Topic::Resource(uri.0.into())));
            } else {
                extensions.push((key.into(), value.to_json()));
            }
        }
        topics.retain(|topic| topic.is_offered(server));
        Ok(Self {
            topics: topics.into_iter().collect(),
            extensions: extensions.into_iter().collect(),
        })
    }

    /// How many topics and extensions it has, and the bytes of their text.
    pub(crate) fn size(&self) -> (usize, usize) {
        let extensions = self.extensions.iter().map(|(key, it)| key.len() + it.as_bytes().len());
        let bytes = self.topics.iter().map(Topic::len).chain(extensions).sum();
        (self.topics.len() + self.extensions.len(), bytes)
    }

    pub(crate) fn of(topics: impl IntoIterator<Item = Topic>) -> Self {
        Self { topics: topics.into_iter().collect(), extensions: BTreeMap::new() }
    }

    /// The honoured part, as the acknowledgement states it.
    pub(crate) fn to_json(&self) -> Json {
        let mut filter = Object::new();
        let mut lists = BTreeMap::<&str, Vec<&str>>::new();
        for topic in &self.topics {
            match topic {
                Topic::Resource(uri) => lists.entry(URIS).or_default().push(uri),
                Topic::Keyed(list, _) if self.topics.contains(&Topic::Extension(list.clone())) => {}
                Topic::Keyed(list, key) => lists.entry(list).or_default().push(key),
                Topic::Extension(key) => filter.insert(key, self.extensions[key].raw()),
                list => {
                    let names = Topic::LISTS.into_iter().filter(|(topic, _)| topic == list);
                    filter = names.fold(filter, |filter, (_, name)| filter.plain(name, true));
                }
            }
        }
        for (key, list) in lists {
            filter.insert(key, Json::encode(&list).expect("strings always serialise").raw());
        }
        filter.finish()
    }
}
