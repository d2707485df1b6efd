//! The two connections, and the two threads that keep them going.
//!
//! One thread listens, and is the one that connects. The other sends commands. When either
//! connection fails, both are made again.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use mcp_sansio_driver::cluster::{Bytes, Port, Report};
use redis::{Client, Connection, RedisError, RedisResult};

use crate::commands::{self, Names};

const TARGET: &str = "mcp_sansio";
/// How long Valkey may take to answer. It is also the longest silence on a subscription, where at
/// least this replica's own heartbeat arrives each second.
const TIMEOUT: Duration = Duration::from_secs(3);
/// The pause before connecting again, and how often the listener looks at the other connection.
const PAUSE: Duration = Duration::from_millis(200);

struct Link {
    client: Client,
    names: Names,
    port: Port,
    /// The connection for commands. Reports of the link's state are made under this lock, so they
    /// stay in order.
    sender: Mutex<Option<Connection>>,
}

pub(crate) fn start(client: Client, names: Names, port: Port) {
    let link = Arc::new(Link { client, names, port, sender: Mutex::new(None) });
    for (name, work) in
        [("mcp-valkey-in", Link::listen as fn(&Link)), ("mcp-valkey-out", Link::send)]
    {
        let own = link.clone();
        if let Err(error) = thread::Builder::new().name(name.into()).spawn(move || work(&own)) {
            tracing::error!(target: TARGET, %error, "cannot start a thread for Valkey");
            return link.port.report([Report::Disconnected]);
        }
    }
}

impl Link {
    fn listen(&self) {
        let mut is_known_down = false;
        while !self.port.is_closed() {
            let outcome = self.connect_and_listen(&mut is_known_down);
            if let (Err(error), false) = (outcome, std::mem::replace(&mut is_known_down, true)) {
                warn(&error);
            }
            self.disconnect(self.sender());
            thread::sleep(PAUSE);
        }
    }

    /// Returns `Ok` if there is nothing to say about why it ended.
    fn connect_and_listen(&self, is_known_down: &mut bool) -> RedisResult<()> {
        let (mut sender, mut receiver) = (self.connect()?, self.connect()?);
        commands::probe(&mut sender, &self.names)?;
        let mut subscription = receiver.as_pubsub();
        subscription.subscribe(self.names.everyone())?;
        subscription.subscribe(self.names.node(self.port.node()))?;
        subscription.set_read_timeout(Some(PAUSE))?;
        {
            let mut slot = self.sender();
            *slot = Some(sender);
            self.port.report([Report::Connected]);
        }
        tracing::info!(target: TARGET, "connected to Valkey");
        *is_known_down = false;

        let mut heard_at = Instant::now();
        while !self.port.is_closed()
            && self.sender.try_lock().map_or(true, |sender| sender.is_some())
        {
            match subscription.get_message() {
                Ok(message) => {
                    heard_at = Instant::now();
                    self.port.report([Report::Message(Bytes::copy_from_slice(
                        message.get_payload_bytes(),
                    ))]);
                }
                Err(error) if error.is_timeout() && heard_at.elapsed() < TIMEOUT => {}
                Err(error) => {
                    // Leaving the subscription takes a round trip, which the server need not wait for.
                    self.disconnect(self.sender());
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn send(&self) {
        while let Some(batch) = self.port.wait_for_commands() {
            let mut sender = self.sender();
            match sender.as_mut().map(|connection| commands::run(connection, &self.names, &batch)) {
                Some(Ok(reports)) => self.port.report(reports),
                Some(Err(error)) => {
                    warn(&error);
                    self.disconnect(sender);
                }
                None => {}
            }
        }
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }

    fn disconnect(&self, mut sender: MutexGuard<'_, Option<Connection>>) {
        *sender = None;
        self.port.report([Report::Disconnected]);
    }

    fn sender(&self) -> MutexGuard<'_, Option<Connection>> {
        self.sender.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn warn(error: &RedisError) {
    tracing::warn!(target: TARGET, %error, "Valkey cannot be used; connecting again until it can");
}
