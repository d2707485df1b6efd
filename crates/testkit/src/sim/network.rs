//! The bus and the store between replicas, with their faults.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use mcp_sansio_driver::cluster::{Backend, Bytes, Command, Port, Report};

use super::op::Op;

/// How much later the second copy of a message comes.
const ECHO: Duration = Duration::from_millis(300);

pub(super) struct Network {
    links: Vec<Link>,
    /// Each record, and when it expires.
    records: BTreeMap<String, (Bytes, Duration)>,
    /// What is on its way, by when it arrives and then in order, and on which link.
    transit: BTreeMap<(Duration, u64), (usize, Cargo)>,
    sent: u64,
    ports: (Sender<Port>, Receiver<Port>),
}

/// Between one replica and the backend. Its faults outlast a restart of the replica.
#[derive(Default)]
struct Link {
    port: Option<Port>,
    lag: Duration,
    is_cut: bool,
    to_lose: usize,
    to_repeat: usize,
    /// Whether the replica waits for the end of a batch of commands.
    is_busy: bool,
    /// When the last thing for the replica arrives. A shorter lag lets nothing overtake it.
    clear_at: Duration,
}

enum Cargo {
    Commands(Vec<Command>),
    Outcomes(Vec<Report>),
    Message(Bytes),
}

pub(super) struct Plug(Sender<Port>);

impl Backend for Plug {
    fn start(self, port: Port) {
        drop(self.0.send(port));
    }
}

impl Network {
    pub(super) fn new(replicas: usize) -> Self {
        let links = std::iter::repeat_with(Link::default).take(replicas).collect();
        Self {
            links,
            records: BTreeMap::new(),
            transit: BTreeMap::new(),
            sent: 0,
            ports: channel(),
        }
    }

    pub(super) fn plug(&self) -> Plug {
        Plug(self.ports.0.clone())
    }

    /// Connects the server that was started last.
    pub(super) fn attach(&mut self, link: usize) {
        self.links[link].port = self.ports.1.try_recv().ok();
        self.reset(link);
    }

    pub(super) fn detach(&mut self, link: usize) {
        self.links[link].port = None;
        self.reset(link);
    }

    pub(super) fn apply(&mut self, op: &Op) {
        let count = self.links.len();
        let at = |server: u8| usize::from(server) % count;
        match *op {
            Op::Lag { server, millis } => {
                self.links[at(server)].lag = Duration::from_millis(millis)
            }
            Op::Lose { server, messages } => self.links[at(server)].to_lose = messages,
            Op::Repeat { server, messages } => self.links[at(server)].to_repeat = messages,
            Op::Cut { server } => {
                for link in server.map_or(0..count, |server| at(server)..at(server) + 1) {
                    self.links[link].is_cut = true;
                    self.reset(link);
                }
            }
            Op::Mend => {
                for link in 0..count {
                    if std::mem::take(&mut self.links[link].is_cut) {
                        self.reset(link);
                    }
                }
            }
            Op::Wipe => {
                self.records.clear();
                for link in 0..count {
                    self.report(link, [Report::Disconnected]);
                    self.reset(link);
                }
            }
            _ => unreachable!("{op:?} is not something that happens to the backend"),
        }
    }

    pub(super) fn next_arrival(&self) -> Option<Duration> {
        self.transit.keys().next().map(|(at, _)| *at)
    }

    /// Takes the replicas' commands and delivers what is due. Says whether anything happened.
    pub(super) fn step(&mut self, now: Duration) -> bool {
        let mut has_moved = false;
        for index in 0..self.links.len() {
            let link = &mut self.links[index];
            let port = link.port.as_ref().filter(|_| !link.is_busy);
            let polled =
                port.map(|port| port.poll_commands(&mut Context::from_waker(Waker::noop())));
            if let Some(Poll::Ready(Some(commands))) = polled {
                has_moved = true;
                if !link.is_cut {
                    link.is_busy = true;
                    let at = now + link.lag;
                    self.dispatch(at, index, Cargo::Commands(commands));
                }
            }
        }
        let Some(due) = self.transit.first_entry().filter(|first| first.key().0 <= now) else {
            return has_moved;
        };
        match due.remove() {
            (link, Cargo::Commands(commands)) => {
                let outcomes =
                    commands.into_iter().filter_map(|it| self.execute(now, it)).collect();
                self.send_down(now, link, Cargo::Outcomes(outcomes));
            }
            (link, Cargo::Outcomes(reports)) => {
                self.links[link].is_busy = false;
                self.report(link, reports);
            }
            (link, Cargo::Message(message)) => self.report(link, [Report::Message(message)]),
        }
        true
    }

    fn execute(&mut self, now: Duration, command: Command) -> Option<Report> {
        self.records.retain(|_, (_, expiry)| now < *expiry);
        let (receiver, message) = match command {
            Command::Broadcast(message) => (None, message),
            Command::Send { node, message } => (Some(node), message),
            Command::Read { ticket, key } => {
                return Some(Report::Read {
                    ticket,
                    value: self.records.get(&key).map(|it| it.0.clone()),
                });
            }
            Command::Swap { ticket, key, prefix, or_absent, value, time_to_live } => {
                let done = self.records.get(&key).map_or(or_absent, |it| it.0.starts_with(&prefix));
                match value {
                    _ if !done => None,
                    Some(value) => self.records.insert(key, (value, now + time_to_live)),
                    None => self.records.remove(&key),
                };
                return Some(Report::Swapped { ticket, done });
            }
        };
        let is_receiver = |port: &Port| receiver.is_none_or(|node| node == port.node());
        let count_down = |count: &mut usize| std::mem::replace(count, count.saturating_sub(1)) > 0;
        for index in 0..self.links.len() {
            let link = &mut self.links[index];
            if link.is_cut
                || !link.port.as_ref().is_some_and(is_receiver)
                || count_down(&mut link.to_lose)
            {
                continue;
            }
            if count_down(&mut link.to_repeat) {
                let at = now + link.lag + ECHO;
                self.dispatch(at, index, Cargo::Message(message.clone()));
            }
            self.send_down(now, index, Cargo::Message(message.clone()));
        }
        None
    }

    fn send_down(&mut self, now: Duration, index: usize, cargo: Cargo) {
        let link = &mut self.links[index];
        link.clear_at = link.clear_at.max(now + link.lag);
        self.dispatch(self.links[index].clear_at, index, cargo);
    }

    fn dispatch(&mut self, at: Duration, link: usize, cargo: Cargo) {
        self.sent += 1;
        self.transit.insert((at, self.sent), (link, cargo));
    }

    /// The link's connection ends, with all that is on it, and another is made unless it is cut.
    fn reset(&mut self, link: usize) {
        self.transit.retain(|_, (on, _)| *on != link);
        self.links[link].is_busy = false;
        let state = if self.links[link].is_cut { Report::Disconnected } else { Report::Connected };
        self.report(link, [state]);
    }

    fn report(&self, link: usize, reports: impl IntoIterator<Item = Report>) {
        self.links[link].port.as_ref().inspect(|port| port.report(reports));
    }
}
