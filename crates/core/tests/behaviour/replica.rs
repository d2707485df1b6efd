//! One replica, for which the test plays the backend and one other replica.

use mcp_sansio::cluster::{Command, Report};

use crate::prelude::*;

/// The node id of the other replica.
pub(crate) const PEER: u64 = 0x99;
pub(crate) const HEARTBEAT: &str = r#"{"heartbeat":{"last":[],"restoring":false,"parts":true}}"#;

pub(crate) struct Replica {
    pub(crate) server: Server,
    /// The numbers of the peer's last message, and of its last one to this replica.
    number: u64,
    after: u64,
    changes: u64,
}

impl Replica {
    /// It is connected, and has heard from the peer.
    pub(crate) fn new(config: ConfigBuilder) -> Self {
        Self::around(Server::new(config.replicated(true)))
    }

    pub(crate) fn around(server: Server) -> Self {
        let mut replica = Self { server, number: 0, after: 0, changes: 0 };
        replica.report(Report::Connected);
        replica.hear_broadcast(HEARTBEAT, "");
        replica.commands();
        replica
    }

    pub(crate) fn report(&mut self, report: Report) {
        self.server.act(|transport, now| transport.handle_backend(now, report));
    }

    /// Takes a message that the peer sent to this replica alone.
    pub(crate) fn hear(&mut self, message: &str, bytes: &str) {
        let report = self.direct(message, bytes);
        self.report(report);
    }

    /// The report of the peer's next message to this replica alone.
    pub(crate) fn direct(&mut self, message: &str, bytes: &str) -> Report {
        let after = std::mem::replace(&mut self.after, self.number + 1);
        self.numbered(&format!(r#""after":{after},"#), message, bytes)
    }

    /// Takes a message that has the bytes of a large message from `offset` on.
    pub(crate) fn hear_part(&mut self, message: &str, offset: usize, bytes: &str) {
        self.hear(&format!(r#"{message},"offset":{offset}"#), bytes);
    }

    pub(crate) fn hear_broadcast(&mut self, message: &str, bytes: &str) {
        self.changes += u64::from(message.starts_with(r#"{"change""#));
        let report = self.numbered("", message, bytes);
        self.report(report);
    }

    pub(crate) fn commands(&mut self) -> Vec<Command> {
        self.server.act(|transport, _| std::iter::from_fn(|| transport.poll_backend()).collect())
    }

    /// Each message sent since the last look, and after a line break its bytes, if it has any.
    pub(crate) fn sent(&mut self) -> Vec<String> {
        let text = |command| match command {
            Command::Broadcast(letter) | Command::Send { message: letter, .. } => {
                let (line, bytes) = str::from_utf8(&letter).unwrap().split_once('\n').unwrap();
                let message = line.split_once(r#""message":"#).unwrap().1.strip_suffix('}');
                format!("{}\n{bytes}", message.unwrap()).trim_end_matches('\n').to_owned()
            }
            other => panic!("{other:?} is not a message"),
        };
        self.commands().into_iter().map(text).collect()
    }

    /// Answers the store's one command, which is a read.
    #[track_caller]
    pub(crate) fn find_record(&mut self, record: Option<&str>) {
        let Command::Read { ticket, .. } = only(self.commands()) else { panic!("no read") };
        self.report(Report::Read { ticket, value: record.map(|it| it.to_owned().into()) });
    }

    /// Lets the store's one command succeed, which is a swap, and gives the new record.
    #[track_caller]
    pub(crate) fn allow_swap(&mut self) -> String {
        let Command::Swap { ticket, value, .. } = only(self.commands()) else { panic!("no swap") };
        self.report(Report::Swapped { ticket, done: true });
        String::from_utf8(value.unwrap().into()).unwrap()
    }

    fn numbered(&mut self, after: &str, message: &str, bytes: &str) -> Report {
        self.number += 1;
        let Self { number, changes, .. } = self;
        let line = format!(
            r#"1{{"from":{PEER},"number":{number},{after}"changes":{changes},"message":{message}}}"#
        );
        Report::Message(format!("{line}\n{bytes}").into())
    }
}

/// A replica keeps time for as long as it is one.
impl Drop for Replica {
    fn drop(&mut self) {
        self.server.transport.leave(self.server.now);
        while self.server.transport.poll_backend().is_some() {}
    }
}
