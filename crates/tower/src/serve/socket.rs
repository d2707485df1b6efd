//! The socket that hyper reads and writes, which notes its progress.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

use super::activity::Activity;
use super::stall;

/// How a client of HTTP/2 begins (RFC 9113, 3.4).
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// hyper doubles its buffer when a read fills it, and keeps that for the connection's life, where no
/// limit counts it. With reads of at most this size, it stays at 16 KiB.
pub(super) const READ_BYTES: usize = 16 * 1024 - 1;

pub(super) struct Socket {
    stream: TcpStream,
    /// What was read to tell the version, and is still to be read by hyper.
    first: Bytes,
    activity: Activity,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, activity: Activity) -> Self {
        Self { stream, first: Bytes::new(), activity }
    }

    /// Reads until it is clear whether the client speaks HTTP/2.
    pub(super) async fn is_http2(&mut self) -> io::Result<bool> {
        let (mut first, mut length) = ([0; PREFACE.len()], 0);
        while length < PREFACE.len() && PREFACE.starts_with(&first[..length]) {
            match self.read(&mut first[length..]).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => length += count,
            }
        }
        self.first = Bytes::copy_from_slice(&first[..length]);
        Ok(self.first == PREFACE)
    }

    /// Writes `last`, and reads until the client closes. Closing with input unread would send a
    /// reset, which can overtake the last response.
    pub(super) async fn linger(mut self, last: &[u8]) -> io::Result<()> {
        self.stream.write_all(last).await?;
        // This can fail if hyper has done it already.
        let _ = self.stream.shutdown().await;
        tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await.map(drop)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.first.is_empty() {
            let (before, room) = (buffer.filled().len(), buffer.remaining());
            let polled = if room <= READ_BYTES {
                Pin::new(&mut self.stream).poll_read(cx, buffer)
            } else {
                let mut part = ReadBuf::new(buffer.initialize_unfilled_to(READ_BYTES));
                let polled = Pin::new(&mut self.stream).poll_read(cx, &mut part);
                let count = part.filled().len();
                buffer.advance(count);
                polled
            };
            if polled?.is_pending() {
                self.activity.state().note_dry();
                return Poll::Pending;
            }
            self.activity.state().note_read(&buffer.filled()[before..]);
        } else {
            let count = self.first.len().min(buffer.remaining());
            buffer.put_slice(&self.first[..count]);
            self.first.advance(count);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.activity.state().note_write(written.is_pending());
        if written.is_ready() {
            stall::note_write();
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
