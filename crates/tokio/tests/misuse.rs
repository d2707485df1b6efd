//! What a server's author can rely on, however the server is put together.

use std::time::Duration;

use mcp_sansio_testkit::wire::{HttpRequest, HttpResponse, ResponseReader};
use mcp_sansio_tokio::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::runtime::Builder;
use tokio::time::timeout;

// What a handler holds can go to another task.
const _: () = {
    const fn crosses_threads<T: Send + Sync + 'static>() {}
    crosses_threads::<(Server, WeakServer, Call, BlockingCall, Subscription, Tools, Peer)>();
    crosses_threads::<(Config, Request, Json, Change, Filter, Notification, Principal, Token)>();
    crosses_threads::<(Error, Ended, BuildError, ConfigError, JsonError, ToolError, TokenError)>();
};

async fn ask(client: &mut DuplexStream, request: HttpRequest) -> HttpResponse {
    client.write_all(&request.to_bytes()).await.unwrap();
    let mut reader = ResponseReader::default();
    loop {
        let byte = timeout(Duration::from_secs(20), client.read_u8()).await.unwrap().unwrap();
        reader.push(&[byte]);
        if let Some(response) = reader.take() {
            return response;
        }
    }
}

#[tokio::test]
async fn a_call_whose_task_is_dropped_still_answers_its_client() {
    let config = Config::builder("misuse", "1").handshake(Handshake::Sessions).build().unwrap();
    let server = Server::new(config, |_: Call| std::future::pending()).unwrap();
    let home = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    home.spawn({
        let server = server.clone();
        async move { start(&server) }
    })
    .await
    .unwrap();
    let (mut client, socket) = duplex(4096);
    tokio::spawn(serve_connection(&server, socket, Peer::unknown()));
    let opened = ask(&mut client, HttpRequest::initialize("2025-11-25", json!({}))).await;
    let call = HttpRequest::handshake(7, "x/wait", json!({}));
    let call = call.session(opened.header("mcp-session-id").unwrap());

    let drop_tasks = async {
        while server.stats().calls == 0 {
            tokio::task::yield_now().await;
        }
        home.shutdown_background();
    };
    let (response, ()) = tokio::join!(ask(&mut client, call), drop_tasks);

    let [answer] = &response.messages()[..] else { panic!("{response:?}") };
    assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!(7), &json!(-32603)));
}
