//! Code in the manual that a doctest cannot run.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use mcp_sansio::{Config, Seed};
use rmcp::ServiceExt;
use rmcp::transport::StreamableHttpClientTransport;

include!("one_socket_turn.rs");

#[test]
fn the_manual_has_the_loop_that_is_tested() {
    assert!(include_str!("../../../docs/core.md").contains(include_str!("one_socket_turn.rs")));
}

#[test]
fn each_step_of_the_first_server_is_part_of_the_example() {
    let page = include_str!("../../../docs/getting-started.md");
    let blocks = page.split("```rust,ignore\n").skip(1).filter_map(|rest| rest.split("```").next());
    let steps = Vec::from_iter(blocks);
    assert_eq!(steps.len(), 3);
    for step in steps {
        assert!(include_str!("../../examples/todo.rs").contains(step), "todo.rs lacks:\n{step}");
    }
}

#[tokio::test]
async fn a_client_shakes_hands_and_lists_tools() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let serve = |mut socket: std::net::TcpStream| {
        // With a clock that stands still, a message that gets no answer never ends.
        let now = Now::new(Default::default(), Default::default());
        let config = Config::builder("manual", "1").build().unwrap();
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
