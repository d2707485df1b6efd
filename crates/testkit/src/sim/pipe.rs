//! A connection in memory, which fills up as a socket does.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use mcp_sansio_driver::adapter::{AsyncRead, AsyncWrite};

use super::lock;

/// The bytes that can be on their way in each direction.
const CAPACITY: usize = 4096;

#[derive(Debug, Default)]
struct Pipe {
    to_server: VecDeque<u8>,
    to_client: VecDeque<u8>,
    client_is_gone: bool,
    server_is_done: bool,
    server: Option<Waker>,
}

/// Dropping it closes the connection.
#[derive(Debug)]
pub(super) struct ClientEnd(Arc<Mutex<Pipe>>);

#[derive(Debug)]
pub(super) struct ServerEnd(Arc<Mutex<Pipe>>);

pub(super) fn pipe() -> (ClientEnd, ServerEnd) {
    let pipe = Arc::<Mutex<Pipe>>::default();
    (ClientEnd(pipe.clone()), ServerEnd(pipe))
}

impl ClientEnd {
    /// Gives how many of the bytes there was room for.
    pub(super) fn write(&self, bytes: &[u8]) -> usize {
        let mut pipe = lock(&self.0);
        let count = bytes.len().min(CAPACITY - pipe.to_server.len());
        pipe.to_server.extend(&bytes[..count]);
        pipe.server.take_if(|_| count > 0).into_iter().for_each(Waker::wake);
        count
    }

    pub(super) fn read(&self, most: usize) -> Vec<u8> {
        let mut pipe = lock(&self.0);
        let count = most.min(pipe.to_client.len());
        pipe.server.take_if(|_| count > 0).into_iter().for_each(Waker::wake);
        pipe.to_client.drain(..count).collect()
    }

    /// Whether the server has closed its side, and all that it sent has been read.
    pub(super) fn has_ended(&self) -> bool {
        let pipe = lock(&self.0);
        pipe.server_is_done && pipe.to_client.is_empty()
    }
}

impl Drop for ClientEnd {
    fn drop(&mut self) {
        let mut pipe = lock(&self.0);
        pipe.client_is_gone = true;
        pipe.server.take().into_iter().for_each(Waker::wake);
    }
}

impl AsyncRead for ServerEnd {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut pipe = lock(&self.0);
        if pipe.to_server.is_empty() && !pipe.client_is_gone {
            pipe.server = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(pipe.to_server.read(buffer))
    }
}

impl AsyncWrite for ServerEnd {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut pipe = lock(&self.0);
        assert!(!pipe.server_is_done, "the server wrote after it had closed the connection");
        match bytes.len().min(CAPACITY - pipe.to_client.len()) {
            _ if pipe.client_is_gone => Poll::Ready(Err(ErrorKind::BrokenPipe.into())),
            0 => {
                pipe.server = Some(cx.waker().clone());
                Poll::Pending
            }
            count => {
                pipe.to_client.extend(&bytes[..count]);
                Poll::Ready(Ok(count))
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        lock(&self.0).server_is_done = true;
        Poll::Ready(Ok(()))
    }
}

impl Drop for ServerEnd {
    fn drop(&mut self) {
        lock(&self.0).server_is_done = true;
    }
}
