//! What becomes of a listener, and of the connections in its queue, at a shutdown.

use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use mcp_sansio_driver::adapter::{Gate, accept_loop};
use mcp_sansio_tokio::{Config, Listener, Server, Tools, serve, start};

fn server() -> Server {
    let server = Server::new(Config::builder("closing", "1").build().unwrap(), Tools::new());
    server.inspect(start).unwrap()
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_client_that_comes_after_the_last_accept_is_refused_rather_than_reset() {
    let (server, listener) = (server(), Listener::localhost(0).unwrap());
    let (address, gate) = (listener.address(), Gate::new(&listener).unwrap());
    let (socket, early) = (listener.into_std(), TcpStream::connect(address).unwrap());
    let (mut accepted, mut late) = (Vec::new(), None);
    server.shutdown();

    accept_loop(&server, gate, |_| {
        let Ok((_, peer)) = socket.accept() else {
            late = TcpStream::connect(address).err().map(|error| error.kind());
            return Poll::Pending;
        };
        accepted.push(peer);
        Poll::Ready(Ok(()))
    })
    .await;

    assert_eq!(accepted, [early.local_addr().unwrap()]);
    assert_eq!(late, Some(ErrorKind::ConnectionRefused));
}

#[test]
fn a_port_can_be_taken_again_once_its_listener_has_closed() {
    let first = Listener::localhost(0).unwrap();
    let (address, socket) = (first.address(), first.into_std());
    assert_eq!(Listener::bind(address).unwrap_err().kind(), ErrorKind::AddrInUse);
    let _client = TcpStream::connect(address).unwrap();
    socket.set_nonblocking(false).unwrap();
    drop((socket.accept().unwrap(), socket));

    assert_eq!(Listener::bind(address).unwrap().address(), address);
}

#[tokio::test]
async fn a_service_managers_socket_goes_on_listening_for_the_next_process() {
    let (server, managed) = (server(), TcpListener::bind("127.0.0.1:0").unwrap());
    server.shutdown();
    serve(&server, Listener::from_std(managed.try_clone().unwrap()).unwrap()).await.unwrap();

    let client = TcpStream::connect(managed.local_addr().unwrap()).unwrap();

    managed.set_nonblocking(false).unwrap();
    assert_eq!(managed.accept().unwrap().1, client.local_addr().unwrap());
}

#[tokio::test]
async fn a_client_that_gave_up_does_not_strand_those_behind_it() {
    let server = server();
    let mut queue = [Err(io::Error::from(ErrorKind::ConnectionAborted)), Ok(())].into_iter();
    server.shutdown();
    accept_loop(&server, Gate::none(), |_| queue.next().map_or(Poll::Pending, Poll::Ready)).await;
    assert_eq!(queue.len(), 0);
}

#[tokio::test]
async fn a_server_has_not_stopped_while_a_listener_is_open() {
    let (server, mut cx) = (server(), Context::from_waker(Waker::noop()));
    let mut accepting = pin!(accept_loop(&server, Gate::none(), |_| Poll::Pending));
    assert!(accepting.as_mut().poll(&mut cx).is_pending());
    server.shutdown();

    assert!(pin!(server.stopped()).poll(&mut cx).is_pending());

    accepting.await;
    assert!(pin!(server.stopped()).poll(&mut cx).is_ready());
}
