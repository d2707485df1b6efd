//! HTTP/1.1 for one socket, for callers that have no HTTP stack of their own.

mod body;
mod connection;
mod head;
mod input;
mod output;
mod spare;

pub use self::connection::{Connection, Input, Status};
