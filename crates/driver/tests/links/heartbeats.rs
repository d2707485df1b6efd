//! A replica shows that it is alive whatever its workers do.

use std::future::poll_fn;
use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::thread;

use mcp_sansio_driver::adapter::{Runtime, Task, Timer, block_on, start};
use mcp_sansio_driver::api::*;
use mcp_sansio_driver::cluster::{Backend, Command, Port, Report};

use crate::rig::{config, secs};

/// No task ever gets a turn.
#[derive(Default)]
struct Stuck(Mutex<Vec<Task>>);

impl Runtime for Stuck {
    fn spawn(&self, task: Task) {
        self.0.lock().unwrap().push(task);
    }

    fn spawn_blocking(&self, _: Box<dyn FnOnce() + Send>) {}

    fn timer(&self) -> Box<dyn Timer> {
        unreachable!("no task runs");
    }
}

struct Bus(Sender<Command>);

impl Backend for Bus {
    fn start(self, port: Port) {
        port.report([Report::Connected]);
        thread::spawn(move || {
            let next = || block_on(poll_fn(|cx| port.poll_commands(cx)));
            let mut commands = std::iter::from_fn(next).flatten();
            commands.try_for_each(|command| self.0.send(command))
        });
    }
}

#[test]
fn heartbeats_go_out_while_no_task_runs() {
    let (sender, commands) = channel();
    let server = Server::builder(config().build().unwrap(), Tools::new()).backend(Bus(sender));
    let server = server.build().unwrap();
    start(&server, Stuck::default);

    // The first is sent on connecting, and needs no timer.
    let commands = std::iter::from_fn(|| commands.recv_timeout(secs(10)).ok());
    assert_eq!(commands.filter(|it| matches!(it, Command::Broadcast(_))).take(2).count(), 2);
}
