//! Turning new clients away before a listener closes.

use std::io;
use std::net::TcpListener;

use super::listener::Listener;

/// Lets [`accept_loop`](crate::adapter::accept_loop) close a listener without resetting anyone.
///
/// The kernel takes connections until a listener closes, and resets those that were not accepted.
/// Their requests may have been sent, so a proxy cannot try them elsewhere as it does after a
/// refusal. A shut gate has the kernel refuse new connections and keep those that it has.
///
/// It works on Linux 5.7 and later, for a socket that [`Listener`] has bound.
#[derive(Debug)]
pub struct Gate(Option<TcpListener>);

impl Gate {
    /// The gate of `listener`. It holds a file descriptor.
    pub fn new(listener: &Listener) -> io::Result<Self> {
        listener.own_socket().map(TcpListener::try_clone).transpose().map(Self)
    }

    /// For connections that come from something other than a [`Listener`].
    pub fn none() -> Self {
        Self(None)
    }

    /// Says whether new connections are now refused.
    pub(crate) fn shut(self) -> bool {
        self.0.is_some_and(|socket| refuse_new_connections(&socket))
    }
}

/// A listener that is bound to an interface gets only that interface's connections, and no
/// interface has this index. The option is the same for IPv6.
#[cfg(target_os = "linux")]
fn refuse_new_connections(socket: &TcpListener) -> bool {
    let nowhere = std::num::NonZeroU32::new(i32::MAX.unsigned_abs());
    socket2::SockRef::from(socket).bind_device_by_index_v4(nowhere).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn refuse_new_connections(_: &TcpListener) -> bool {
    false
}
