//! JSON-RPC messages, read and written only as far as a transport needs.

mod change;
mod downgrade;
mod envelope;
mod error;
mod filter;
mod input;
mod notification;
mod request;
pub(crate) mod result;
pub(crate) mod wire;

pub use self::change::{Audience, Change, Topic};
pub(crate) use self::envelope::{Envelope, Field, Kind};
pub use self::error::Error;
pub use self::filter::Filter;
pub use self::input::InputRequired;
pub(crate) use self::input::{InputRequest, check_capability, input_requests};
pub(crate) use self::notification::Content;
pub use self::notification::{LogLevel, Notification};
pub use self::request::Request;
pub(crate) use self::request::{Client, Parts};
pub use self::result::text_result;

/// The keys of `_meta` that the protocol reserves.
pub(crate) mod key {
    pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
}
