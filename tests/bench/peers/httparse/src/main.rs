//! The least that can pass for HTTP: finds each request's end, and answers with the JSON that came
//! on standard input.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let reply = io::read_to_string(io::stdin())?;
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length";
    let response: &'static str = format!("{head}: {}\r\n\r\n{reply}", reply.len()).leak();
    let socket = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}/mcp", socket.local_addr()?);
    while let Ok((stream, _)) = socket.accept().await {
        tokio::spawn(answer(stream, response.as_bytes()));
    }
    Err(io::Error::other("cannot accept"))
}

async fn answer(mut stream: TcpStream, response: &[u8]) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut input = Vec::with_capacity(1024);
    while stream.read_buf(&mut input).await? > 0 {
        if let Some(length) = request_length(&input).filter(|&length| length <= input.len()) {
            input.drain(..length);
            stream.write_all(response).await?;
        }
    }
    Ok(())
}

fn request_length(input: &[u8]) -> Option<usize> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(head) = request.parse(input).ok()? else {
        return None;
    };
    let length =
        request.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"))?;
    Some(head + str::from_utf8(length.value).ok()?.parse::<usize>().ok()?)
}
