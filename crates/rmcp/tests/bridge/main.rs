//! An rmcp handler behind the bridge, as clients of each era see it.

mod calls;
mod client;
mod handler;
mod input;
mod sessions;
mod subscriptions;
mod tasks;
