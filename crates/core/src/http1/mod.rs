//! HTTP/1.1 for callers that have no HTTP stack of their own.

mod body;
mod connection;
mod connections;
mod head;
mod input;
mod output;
mod spare;

pub use self::connection::{Connection, Input, Status};
pub use self::connections::{Connections, Step};
