//! What a server offers: registries of tools, resources and prompts, with one mechanism for all.
//!
//! A `Shelf` holds the entries of one `Kind`, and a `RegistryHandle` changes it while it serves. A `Home`
//! holds a registry's own shelf, and those of the other kinds that were merged into it.

// Users name a registry by its alias, and cannot add a kind.
#![expect(private_bounds)]
// Tools alone leave some of the shared mechanism unused.
#![cfg_attr(not(feature = "schemars"), allow(dead_code))]

mod content;
mod handle;
mod home;
mod listing;
mod registry;
mod shelf;
mod snapshots;
mod state;
mod tools;

#[cfg(feature = "schemars")]
mod apps;
#[cfg(feature = "schemars")]
mod completion;
#[cfg(feature = "schemars")]
mod extension;
#[cfg(feature = "schemars")]
mod fields;
#[cfg(feature = "schemars")]
mod function;
#[cfg(feature = "schemars")]
mod prompts;
#[cfg(feature = "schemars")]
mod resources;
#[cfg(feature = "schemars")]
mod schema;

pub use self::content::Content;
pub use self::handle::RegistryHandle;
pub use self::registry::Registry;
pub use self::shelf::OfferError;
pub use self::state::with_state;
pub use self::tools::{Tools, ToolsHandle};
#[cfg(feature = "schemars")]
pub use self::{
    completion::Partial,
    function::Failure,
    prompts::{Message, Prompt, Prompts, PromptsHandle},
    resources::{
        Contents, Listed, Resource, Resources, ResourcesHandle, escape_path, escape_segment,
    },
    tools::Reply,
};
