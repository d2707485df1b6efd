//! A client's side of the wire. It shares no code with the server, so it can judge it.

mod request;
mod response;

pub use self::request::HttpRequest;
pub use self::response::{HttpResponse, ResponseReader, SseFrame};
