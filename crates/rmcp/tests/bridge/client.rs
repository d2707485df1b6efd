//! A server in memory, and a client of either era.

use std::time::Duration;

use mcp_sansio_rmcp::Bridge;
use mcp_sansio_testkit::wire::{HttpRequest, HttpResponse, ResponseReader};
use mcp_sansio_tokio::serde_json::Value;
use mcp_sansio_tokio::{Peer, Server, TaskPolicy, json, serve_connection};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::handler::Subject;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Era {
    Modern,
    Session,
    Sessionless,
}

pub(crate) const ERAS: [Era; 3] = [Era::Modern, Era::Session, Era::Sessionless];

pub(crate) struct Client {
    pub(crate) server: Server,
    era: Era,
    pub(crate) session: Option<String>,
    diary: mpsc::UnboundedReceiver<String>,
}

impl Client {
    pub(crate) async fn new(era: Era) -> Self {
        let (pen, diary) = mpsc::unbounded_channel();
        let mut config = mcp_sansio_rmcp::config(&Subject::new(pen.clone()));
        if era == Era::Sessionless {
            config = config.handshake(Default::default()).ask_sessionless_clients(true);
        }
        let bridge = Bridge::new(move || Ok(Subject::new(pen.clone())));
        let bridge =
            bridge.task("wait", TaskPolicy::at_once()).task("rounds", TaskPolicy::at_once());
        let server = Server::new(config.tasks(true).build().unwrap(), bridge).unwrap();
        let mut client = Self { server, era, session: None, diary };
        if era == Era::Session {
            client.session = Some(client.open_session().await);
        }
        client
    }

    pub(crate) async fn open_session(&self) -> String {
        let request = HttpRequest::initialize("2025-11-25", json!({ "roots": {} }));
        let mut reply = self.send(request).await;
        reply.until(HttpResponse::is_complete).await.header("mcp-session-id").unwrap().into()
    }

    /// With a null `id` it is a notification.
    pub(crate) fn request(&self, id: Value, method: &str, mut params: Value) -> HttpRequest {
        if self.era == Era::Modern {
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({ "roots": {} });
            params["_meta"]["io.modelcontextprotocol/logLevel"] = json!("info");
            return HttpRequest::modern(id, method, params);
        }
        self.in_session(HttpRequest::handshake(id, method, params))
    }

    pub(crate) fn tool(&self, name: &str) -> HttpRequest {
        let params = json!({ "name": name, "_meta": { "progressToken": "mine" } });
        self.request(json!(1), "tools/call", params)
    }

    pub(crate) fn in_session(&self, request: HttpRequest) -> HttpRequest {
        self.session.iter().fold(request, |request, session| request.session(session))
    }

    /// Every connection has the `&str` "acme" among its extensions.
    pub(crate) async fn send(&self, request: HttpRequest) -> Reply {
        let (mut stream, far) = tokio::io::duplex(64 * 1024);
        let mut extensions = http::Extensions::new();
        extensions.insert("acme");
        tokio::spawn(serve_connection(
            &self.server,
            far,
            Peer::unknown().with_extension(extensions),
        ));
        stream.write_all(&request.to_bytes()).await.unwrap();
        Reply { stream, reader: ResponseReader::default() }
    }

    pub(crate) async fn status(&self, request: HttpRequest) -> u16 {
        self.send(request).await.until(HttpResponse::is_complete).await.status()
    }

    pub(crate) async fn response(&self, request: HttpRequest) -> Value {
        self.send(request).await.all().await.pop().unwrap()
    }

    pub(crate) async fn text(&self, request: HttpRequest) -> Value {
        self.response(request).await["result"]["content"][0]["text"].clone()
    }

    /// Answers the `roots/list` that is the first message of `reply`.
    pub(crate) async fn give_roots(&self, reply: &mut Reply) {
        let question = reply.message(0).await;
        assert_eq!(question["method"], "roots/list");
        let answer = self.in_session(HttpRequest::answer(&question["id"], roots()));
        assert_eq!(self.status(answer).await, 202);
    }

    /// Waits for the handler to note `entry`.
    pub(crate) async fn expect_note(&mut self, entry: &str) {
        let search = async { while self.diary.recv().await.unwrap() != entry {} };
        timeout(PATIENCE, search)
            .await
            .unwrap_or_else(|_| panic!("no {entry:?} in {:?}", self.era));
    }
}

pub(crate) fn roots() -> Value {
    json!({ "roots": [{ "uri": "file:///home" }] })
}

pub(crate) struct Reply {
    stream: DuplexStream,
    reader: ResponseReader,
}

impl Reply {
    pub(crate) async fn until(&mut self, holds: impl Fn(&HttpResponse) -> bool) -> &HttpResponse {
        while !self.reader.responses().first().is_some_and(&holds) {
            let mut bytes = Vec::new();
            let read = timeout(PATIENCE, self.stream.read_buf(&mut bytes)).await;
            assert!(matches!(read, Ok(Ok(1..))), "{read:?} after {:?}", self.reader);
            self.reader.push(&bytes);
        }
        &self.reader.responses()[0]
    }

    pub(crate) async fn message(&mut self, index: usize) -> Value {
        self.until(|response| response.messages().len() > index).await.messages().remove(index)
    }

    pub(crate) async fn all(&mut self) -> Vec<Value> {
        self.until(HttpResponse::is_complete).await.messages()
    }
}
