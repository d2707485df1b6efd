//! What the application is given, and what it gives.

mod answer;
mod cache;
mod change;
mod content;
mod description;
mod downgrade;
mod elicitation;
mod failure;
mod filter;
mod input;
mod notification;
mod request;
pub(crate) mod result;
mod state;
mod task;

pub use self::answer::Answer;
pub use self::cache::CacheHint;
pub use self::change::{Audience, Change, Topic};
pub use self::content::{structured_result, text_block, text_result};
pub(crate) use self::description::Description;
pub(crate) use self::downgrade::{without_changes, without_promises};
pub(crate) use self::elicitation::{fit_question, urls_as_input};
pub use self::failure::ToolFailure;
pub use self::filter::Filter;
pub use self::input::InputRequired;
pub(crate) use self::input::{InputRequest, check_capability, input_requests};
pub use self::notification::{LogLevel, Notification};
pub(crate) use self::notification::{NotificationKind, ProgressWriter};
pub(crate) use self::request::Client;
pub use self::request::Request;
pub(crate) use self::state::with_next_state;
pub use self::task::TaskPolicy;
