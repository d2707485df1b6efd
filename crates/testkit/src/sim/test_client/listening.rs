//! Subscriptions, and the notifications that have come.

use std::time::{Duration, Instant};

use mcp_sansio::Error;
use serde_json::{Value, json};

use super::sockets::STEP;
use super::{TestClient, error};
use crate::wire::HttpRequest;

/// How much real time the client waits for a notification.
const PATIENCE: Duration = Duration::from_secs(10);

impl TestClient {
    /// Listens for changes to the lists and to the resources at `uris`, until
    /// [`stop_listening`](Self::stop_listening). It does so as its present principal and in its
    /// present revision, whatever it becomes later. In the handshake era it needs a session.
    ///
    /// It fails if the server does not accept one of the `uris`.
    pub fn listen(&mut self, uris: &[&str]) -> Result<(), Error> {
        if !self.revision.has_handshake() {
            let filter = json!({
                "toolsListChanged": true,
                "promptsListChanged": true,
                "resourcesListChanged": true,
                "resourceSubscriptions": uris,
            });
            let params = json!({ "notifications": filter });
            let acknowledged = self.request("subscriptions/listen", params)?;
            let accepted = acknowledged["notifications"]["resourceSubscriptions"].as_array();
            let is_accepted = |uri: &str| accepted.into_iter().flatten().any(|it| it == uri);
            return match uris.iter().find(|uri| !is_accepted(uri)) {
                Some(uri) => Err(Error::invalid_params(format!("{uri} was not accepted"))),
                None => Ok(()),
            };
        }
        self.shake_hands()?;
        let session = self.session.clone().ok_or_else(|| {
            Error::invalid_params("a handshake-era client can listen only with Handshake::Sessions")
        })?;
        for uri in uris {
            self.request("resources/subscribe", json!({ "uri": uri }))?;
        }
        let mut listener = self.send(HttpRequest::listen(&session));
        loop {
            let response = self.receive(&mut listener);
            if response.is_stream() {
                self.listeners.push(listener);
                return Ok(());
            }
            if response.is_complete() {
                return Err(error(&response.json()["error"]));
            }
        }
    }

    /// Closes each stream on which it listens.
    pub fn stop_listening(&mut self) -> &mut Self {
        self.rest(None);
        self.listeners.clear();
        self.rest(None);
        self
    }

    /// Takes the notifications that have come, each with its `method` and `params`.
    ///
    /// They are those of its listeners, and all that its requests got but
    /// [`progress`](Self::progress). If the server ends a subscription, its response is among them.
    pub fn notifications(&mut self) -> Vec<Value> {
        self.rest(None);
        self.notifications.drain(..).collect()
    }

    /// Takes the next of the [`notifications`](Self::notifications), and waits if none has come.
    /// That suits a change that another thread publishes. It panics after 10 s of real time.
    pub fn next_notification(&mut self) -> Value {
        let began = Instant::now();
        loop {
            self.rest(None);
            if let Some(notification) = self.notifications.pop_front() {
                return notification;
            }
            assert!(began.elapsed() < PATIENCE, "no notification has come in {PATIENCE:?}");
            self.idle(STEP);
        }
    }
}
