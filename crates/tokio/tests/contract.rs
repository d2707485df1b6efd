//! The adapter contract.

use mcp_sansio_testkit::contract;
use mcp_sansio_tokio::serve;
use tokio::runtime::Builder;

#[test]
fn the_contract_holds_on_one_thread() {
    contract::run(|server, listener| {
        Builder::new_current_thread().enable_all().build()?.block_on(serve(&server, listener))
    });
}

#[test]
fn the_contract_holds_on_three_threads() {
    contract::run(|server, listener| {
        let runtime = Builder::new_multi_thread().worker_threads(3).enable_all().build()?;
        runtime.block_on(serve(&server, listener))
    });
}
