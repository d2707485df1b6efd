//! The methods and the capability of an extension.

use mcp_sansio::serde_json::Value;
use mcp_sansio::{Error, Json};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::function::{Function, erase, fail};
use super::registry::Registry;
use super::shelf::{Kind, OfferError};
use crate::app::{Call, erased};

impl<K: Kind> Registry<K> {
    /// Declares an extension in the server's capabilities, with its `settings`. It needs the
    /// feature `schemars`.
    #[must_use]
    pub fn extension(self, identifier: &str, settings: Value) -> Self {
        self.home.0.change(|it| it.extensions.insert(identifier.into(), settings));
        self
    }

    /// Answers a method that MCP does not define. It needs the feature `schemars`.
    ///
    /// The function's second parameter, if it has one, gets the params. Its value is the result,
    /// and must serialise as an object. No rule covers it, so ask [`Call::sees`] before it names
    /// a resource.
    ///
    /// ```
    /// # use mcp_sansio_driver::api::*;
    /// let clock = Resources::new()
    ///     .extension("com.example/clock", json!({}))
    ///     .method("clock/zones", async |_: Call| Ok(json!({ "zones": ["UTC"] })))?;
    /// let all = Tools::new().merge(clock)?;
    /// # Ok::<(), OfferError>(())
    /// ```
    pub fn method<M, F>(self, name: &str, function: F) -> Result<Self, OfferError>
    where
        F: Function<M, Input: DeserializeOwned, Output: Serialize>,
    {
        if self.home.0.read(|it| it.methods.contains_key(name)) {
            return Err(OfferError::Repeated(name.into()));
        }
        let read = |params: Json| Ok(params.parse().map_err(Error::from)?);
        let run = erase(function, read, |result| Ok(Json::encode(&result)?));
        let handler = move |call: Call| {
            let running = run(call.clone(), call.params());
            async move { running.await.or_else(|failure| fail(failure, "a method")) }
        };
        self.home.0.change(|it| it.methods.insert(name.into(), erased(handler)));
        Ok(self)
    }
}
