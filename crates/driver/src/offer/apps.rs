//! The Apps extension: a page that a chat host shows for a tool's result.

use std::future::ready;
use std::sync::Arc;

use mcp_sansio::{Json, json};

use super::home::OnRepeat;
use super::resources::{Contents, Resource, Resources};
use super::shelf::OfferError;
use super::tools::Tools;
use crate::app::Call;

const EXTENSION: &str = "io.modelcontextprotocol/ui";
const MEDIA_TYPE: &str = "text/html;profile=mcp-app";

impl Tools {
    /// Gives the tool called `tool` a page, which a host that has the Apps extension shows for its
    /// results. It needs the feature `schemars`. Several tools can have the same page.
    ///
    /// The URI of `page` begins with `ui://`. Its `_meta` can tell the host more, such as the
    /// origins that the page may reach. Hosts find it through the tool, so it is not listed. It is
    /// hidden from a caller who [sees](Self::visible) none of its tools.
    ///
    /// ```
    /// # use mcp_sansio_driver::api::*;
    /// let page = Resource::new("ui://clock/face", "Clock")
    ///     .with("_meta", json!({ "ui": { "prefersBorder": true } }));
    /// let tools = Tools::new()
    ///     .typed(Tool::new("time", "Tells the time."), async |_: Call| Ok("12:00"))?
    ///     .app("time", page, "<!doctype html><title>Clock</title>")?;
    /// # Ok::<(), OfferError>(())
    /// ```
    pub fn app(self, tool: &str, page: Resource, html: &str) -> Result<Self, OfferError> {
        let refused = |why: &str| OfferError::Definition(page.uri().into(), why.into());
        if !page.uri().starts_with("ui://") {
            return Err(refused("the URI of an app's page must begin with ui://"));
        }
        let entry = self.own.0.read(|it| it.listing.get(tool).cloned());
        let mut entry = entry.ok_or_else(|| refused(&format!("there is no tool {tool:?}")))?;
        let member = |of: &Json, key: &str| of.get(key).unwrap_or(Json::empty_object());
        let meta = member(&entry.definition, "_meta");
        let ui = member(&meta, "ui").with("resourceUri", json!(page.uri()));
        entry.definition = entry.definition.with("_meta", meta.with("ui", ui));
        self.own.put(&[entry], OnRepeat::Replace)?;

        // A host takes the page's policy from what it reads, and not from the list.
        let meta = page.definition().get("_meta");
        let contents = Arc::new(meta.into_iter().fold(Contents::text(html), Contents::meta));
        let (tools, uri) = (self.own.clone(), Json::from(json!(page.uri())));
        let read = move |call: Call| {
            let tools = tools.owner().0.snapshot();
            let mut seen =
                tools.listing.entries().iter().filter(|it| it.is_visible(call.principal()));
            let is_seen = seen.any(|tool| page_of(&tool.definition).as_ref() == Some(&uri));
            ready(Ok(is_seen.then(|| Contents::clone(&contents))))
        };
        let pages = Resources::new().resource(page.media_type(MEDIA_TYPE).into_page(), read)?;
        self.own.merge(&pages.extension(EXTENSION, json!({})).home, OnRepeat::Replace)?;
        Ok(self)
    }
}

fn page_of(tool: &Json) -> Option<Json> {
    tool.get("_meta")?.get("ui")?.get("resourceUri")
}

impl Call {
    /// Whether the client has said that it shows the [page](Tools::app) of a tool. It needs the
    /// feature `schemars`. A handshake-era client without a session cannot have said so.
    pub fn shows_apps(&self) -> bool {
        let declared =
            self.client_capabilities().and_then(|it| it.get("extensions")?.get(EXTENSION));
        let types = declared.and_then(|it| it.get("mimeTypes")?.parse::<Vec<String>>().ok());
        types.iter().flatten().any(|it| it.replace(' ', "").eq_ignore_ascii_case(MEDIA_TYPE))
    }
}
