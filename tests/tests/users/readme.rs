//! The README's loop, with real clients.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use mcp_sansio::{Config, Seed};
use rmcp::ServiceExt;
use rmcp::transport::StreamableHttpClientTransport;

include!("readme_turn.rs");

#[test]
fn the_readme_has_the_loop_that_is_tested() {
    assert!(include_str!("../../../README.md").contains(include_str!("readme_turn.rs")));
}

#[tokio::test]
async fn a_client_shakes_hands_and_lists_tools() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let serve = |mut socket: std::net::TcpStream| {
        // With a clock that stands still, a message that gets no answer never ends.
        let now = Now::new(Default::default(), Default::default());
        let config = Config::builder("readme", "1").build().unwrap();
        let mut http = http1::Connection::new(config.clone(), now);
        let (mut mcp, mut buffer) = (Transport::new(config, Seed::new([7; 32])), [0; 4096]);
        while let Ok(count @ 1..) = socket.read(&mut buffer) {
            drop(socket.write_all(&turn(now, &buffer[..count], &mut http, &mut mcp)));
        }
        http.close(now, &mut mcp);
    };
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || serve(socket));
        }
    });

    let listed = async {
        let client = ().serve(StreamableHttpClientTransport::from_uri(url)).await.unwrap();
        assert!(client.peer_info().unwrap().protocol_version.has_initialize());
        client.list_all_tools().await.unwrap()
    };
    assert_eq!(tokio::time::timeout(std::time::Duration::from_secs(20), listed).await.unwrap(), []);
}
