//! A connection that never blocks, and reads a response in less time than a server takes to write it.

use std::io::{ErrorKind, Read, Write};
use std::net::{self, SocketAddr};

use anyhow::{Context, Result, bail, ensure};
use httparse::Status;
use mio::net::TcpStream;

pub struct Connection {
    pub stream: TcpStream,
    /// How much of the request has been written.
    written: usize,
    /// Its first `filled` bytes are the response so far.
    input: Vec<u8>,
    filled: usize,
    /// The body of the last whole response, without its framing.
    body: Vec<u8>,
}

impl Connection {
    pub fn open(address: SocketAddr) -> Result<Self> {
        let stream = net::TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let stream = TcpStream::from_std(stream);
        Ok(Self { stream, written: 0, input: vec![0; 4096], filled: 0, body: Vec::new() })
    }

    /// Writes as much of the rest of `request` as the socket takes.
    pub fn write(&mut self, request: &[u8]) -> Result<()> {
        while self.written < request.len() {
            match self.stream.write(&request[self.written..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                count => self.written += count?,
            }
        }
        Ok(())
    }

    /// Gives the response's body once all of it has come. The next request can then be written.
    pub fn read(&mut self) -> Result<Option<&[u8]>> {
        loop {
            if self.filled == self.input.len() {
                self.input.resize(2 * self.filled, 0);
            }
            match self.stream.read(&mut self.input[self.filled..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Ok(0) => bail!("the server closed the connection"),
                count => self.filled += count?,
            }
            if self.take_body()? {
                (self.written, self.filled) = (0, 0);
                return Ok(Some(&self.body));
            }
        }
    }

    /// Fills `body` if the response is whole, and says whether it is.
    fn take_body(&mut self) -> Result<bool> {
        let input = &self.input[..self.filled];
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut head = httparse::Response::new(&mut headers);
        let Status::Complete(start) = head.parse(input)? else { return Ok(false) };
        ensure!(head.code == Some(200), "a refusal: {:.500}", String::from_utf8_lossy(input));
        let mut rest = &input[start..];
        self.body.clear();
        match head.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length")) {
            Some(length) if rest.len() < str::from_utf8(length.value)?.parse()? => {
                return Ok(false);
            }
            Some(_) => self.body.extend_from_slice(rest),
            // No body here has a carriage return, so only the last chunk looks like this.
            None if !rest.ends_with(b"\r\n0\r\n\r\n") => return Ok(false),
            None => {
                while let Ok(Status::Complete((line, size))) = httparse::parse_chunk_size(rest) {
                    let end = line + usize::try_from(size)?;
                    self.body.extend_from_slice(rest.get(line..end).context("a chunk is short")?);
                    rest = rest.get(end + 2..).context("a chunk has no end")?;
                }
                ensure!(rest.is_empty(), "a chunk has no size");
            }
        }
        Ok(true)
    }
}
