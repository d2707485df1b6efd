//! Sockets that do not block, behind the traits that the driver uses.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use mcp_sansio_driver::adapter::{AsyncRead, AsyncWrite};

use crate::reactor::Reactor;

/// An accepted TCP or Unix socket, for [`serve_connection`](crate::serve_connection).
#[derive(Clone, Debug)]
pub struct Socket(Arc<Kind>);

#[derive(Debug)]
enum Kind {
    Tcp(mio::net::TcpStream),
    #[cfg(unix)]
    Unix(mio::net::UnixStream),
}

/// Does the same with either kind.
macro_rules! either {
    ($kind:expr, $stream:pat => $action:expr) => {
        match $kind {
            Kind::Tcp($stream) => $action,
            #[cfg(unix)]
            Kind::Unix($stream) => $action,
        }
    };
}

impl Socket {
    pub(crate) fn tcp(stream: mio::net::TcpStream) -> Self {
        Self(Arc::new(Kind::Tcp(stream)))
    }

    pub(crate) fn reactor(&mut self) -> io::Result<Reactor> {
        let kind = Arc::get_mut(&mut self.0)
            .ok_or_else(|| io::Error::other("the socket is being served"))?;
        either!(kind, stream => Reactor::new(stream))
    }
}

impl TryFrom<std::net::TcpStream> for Socket {
    type Error = io::Error;

    fn try_from(stream: std::net::TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self::tcp(mio::net::TcpStream::from_std(stream)))
    }
}

#[cfg(unix)]
impl TryFrom<std::os::unix::net::UnixStream> for Socket {
    type Error = io::Error;

    fn try_from(stream: std::os::unix::net::UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self(Arc::new(Kind::Unix(mio::net::UnixStream::from_std(stream)))))
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        either!(&*self.0, stream => Read::read(&mut &*stream, buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        either!(&*self.0, stream => Write::write(&mut &*stream, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A layer, and the socket under it. No waker is kept: a reactor watches the socket.
pub(crate) struct Stream<S> {
    layer: S,
    socket: Socket,
}

impl<S> Stream<S> {
    pub(crate) fn new(layer: S, socket: Socket) -> Self {
        Self { layer, socket }
    }
}

impl<S: Read + Unpin> AsyncRead for Stream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        when_ready(self.layer.read(buffer))
    }
}

impl<S: Write + Unpin> AsyncWrite for Stream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        when_ready(self.layer.write(bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        when_ready(self.layer.flush())
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(either!(&*self.socket.0, stream => stream.shutdown(Shutdown::Write)))
    }
}

pub(crate) fn when_ready<T>(result: io::Result<T>) -> Poll<io::Result<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
        result => Poll::Ready(result),
    }
}
