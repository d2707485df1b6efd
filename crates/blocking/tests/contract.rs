//! The adapter contract.

#[test]
fn the_contract_holds() {
    mcp_sansio_testkit::contract::run(|server, listener| {
        mcp_sansio_blocking::serve(&server, listener)
    });
}
