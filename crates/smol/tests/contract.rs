//! The adapter contract.

use std::sync::Arc;
use std::{io, thread};

use mcp_sansio_smol::{Listener, Server, serve};
use mcp_sansio_testkit::contract;
use smol::Executor;

#[test]
fn the_contract_holds_on_one_thread() {
    contract::run(|server, listener| serve_on(1, &server, listener));
}

#[test]
fn the_contract_holds_on_three_threads() {
    contract::run(|server, listener| serve_on(3, &server, listener));
}

fn serve_on(threads: usize, server: &Server, listener: Listener) -> io::Result<()> {
    let executor = Arc::new(Executor::new());
    let (running, stopped) = smol::channel::bounded::<()>(1);
    thread::scope(|scope| {
        // Dropping this ends the other threads.
        let _running = running;
        for _ in 1..threads {
            scope.spawn(|| smol::block_on(executor.run(stopped.recv())));
        }
        smol::block_on(executor.run(serve(&executor, server, listener)))
    })
}
