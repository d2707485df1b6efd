//! A resource or a template that has been checked, with its function.

use std::sync::Arc;

use mcp_sansio::serde_json::{self, Value};
use mcp_sansio::{CacheHint, Json, Misfit, Reader};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::contents::{Contents, ResourceOutput};
use super::definition::{Lister, Resource};
use super::located::Miss;
use super::template::Template;
use super::uri;
use crate::offer::completion::Completers;
use crate::offer::fields::{self, Fields, Texts};
use crate::offer::function::{Function, Run, erase};

/// Fills the variables' type, and gives what that writes back.
type Rewrite = Arc<dyn Fn(&Json) -> Result<Value, Misfit> + Send + Sync>;

pub(in crate::offer) struct Item {
    /// The URI or the template, as the application wrote it.
    pub(super) uri: String,
    pub(super) template: Template,
    pub(super) media_type: Option<String>,
    pub(super) cache: Option<CacheHint>,
    pub(super) is_listed: bool,
    pub(super) is_page: bool,
    pub(super) lister: Option<Lister>,
    pub(super) completers: Completers,
    pub(super) read: Run<Json, Option<Vec<Contents>>>,
    takes_any_value: bool,
    fields: Fields,
    rewrite: Rewrite,
}

impl Item {
    pub(super) fn new<M, F>(resource: Resource, function: F) -> Result<Self, String>
    where
        F: Function<M, Input: DeserializeOwned + Serialize + JsonSchema, Output: ResourceOutput>,
    {
        let Resource {
            uri,
            cache,
            is_listed,
            is_page,
            takes_any_value,
            lister,
            mut completers,
            ..
        } = resource;
        let (template, fields) = (Template::parse(&uri)?, Fields::of::<F::Input>(F::HAS_INPUT)?);
        if let Some(name) = template.names().find(|name| !fields.has(name)) {
            return Err(format!("the function's second parameter has no field {name:?}"));
        }
        let is_variable = |name: &str| template.names().any(|it| it == name);
        if let Some(field) = fields.iter().find(|field| !is_variable(&field.name)) {
            return Err(format!("there is no variable for the field {:?}", field.name));
        }
        if let Some(field) = fields.iter().find(|field| field.is_compound()) {
            return Err(format!(
                "{:?} must be a string, a number, a boolean or an enum",
                field.name
            ));
        }
        if template.is_fixed() && lister.is_some() {
            return Err("only a template can list resources".into());
        }
        completers.add_choices(&fields)?;
        Ok(Self {
            media_type: resource.definition.get("mimeType").and_then(|it| it.parse().ok()),
            read: erase(function, fields::parse, |output| Ok(output.into_contents())),
            rewrite: Arc::new(|input| {
                let variables: F::Input = Reader::fill(input)?;
                serde_json::to_value(variables).map_err(|error| Misfit::new("", error.to_string()))
            }),
            uri,
            template,
            cache,
            is_listed,
            is_page,
            lister,
            completers,
            takes_any_value,
            fields,
        })
    }

    /// Fails if the function that lists has given other fields than the template's variables.
    pub(super) fn check_listed(&self, variables: &Value) -> Result<(), String> {
        let (texts, uri) = (fields::texts(variables), &self.uri);
        if let Some(name) = texts.keys().find(|name| self.template.names().all(|it| it != *name)) {
            return Err(format!("{uri} has no variable for the listed field {name:?}"));
        }
        match self.template.path_names().find(|name| !texts.contains_key(*name)) {
            Some(name) => Err(format!("a listed resource of {uri} has no value for {name:?}")),
            None => Ok(()),
        }
    }

    pub(super) fn check_values(&self, texts: &Texts) -> Result<(), Miss> {
        let is_short = texts.values().map(String::len).sum::<usize>() <= uri::MOST_BYTES;
        let stays = self.takes_any_value || !texts.values().any(|it| uri::could_leave(it));
        (is_short && stays).then_some(()).ok_or(Miss::Refused)
    }

    /// What fills the variables' type, and the variables as that type writes them.
    pub(super) fn read_variables(&self, texts: &Texts) -> Result<(Json, Texts), Misfit> {
        if self.template.is_fixed() {
            return Ok((Json::empty_object(), Texts::new()));
        }
        let given = texts.iter().map(|(name, text)| (name.clone(), Value::from(&**text)));
        let input = self.fields.read(given.collect())?;
        let written = (self.rewrite)(&input)?;
        Ok((input, fields::texts(&written)))
    }
}
