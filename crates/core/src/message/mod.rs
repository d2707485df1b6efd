//! What the application is given, and what it gives.

mod change;
mod description;
mod downgrade;
mod filter;
mod input;
mod notification;
mod request;
pub(crate) mod result;

pub use self::change::{Audience, Change, Topic};
pub(crate) use self::description::Description;
pub use self::filter::Filter;
pub use self::input::InputRequired;
pub(crate) use self::input::{InputRequest, check_capability, input_requests};
pub(crate) use self::notification::{Content, ProgressWriter};
pub use self::notification::{LogLevel, Notification};
pub use self::request::Request;
pub(crate) use self::request::{Client, Parts};
pub use self::result::text_result;
