//! The way in: listeners, connections, and the links that carry their requests.

mod accept;
mod connection;
mod gate;
mod host;
mod lines;
mod listener;
mod pipes;
mod seat;
mod shutdown;
mod stall;
mod threaded;
mod turn;
mod visit;
#[cfg(test)]
mod wakes;

pub use self::accept::accept_loop;
pub use self::connection::Connection;
pub use self::gate::Gate;
pub use self::host::Host;
pub use self::lines::{serve_blocking_lines, serve_lines, serve_stdio};
pub use self::listener::Listener;
pub use self::seat::{Seat, SeatHandle};
pub use self::turn::Link;
