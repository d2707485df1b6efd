//! The way in: listeners, connections, and the links that carry their requests.

mod accept;
mod connection;
mod gate;
mod host;
mod listener;
mod shutdown;
mod turn;
#[cfg(test)]
mod wakes;

pub use self::accept::accept_loop;
pub use self::connection::Connection;
pub use self::gate::Gate;
pub use self::listener::Listener;
pub use self::turn::Link;
