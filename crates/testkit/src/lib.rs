//! Tools for testing what is built on mcp-sansio.
//!
//! # Features
//!
//! `validation`, which is on by default, has [`TestClient`] fail on a result that an official client
//! would reject.

#![forbid(unsafe_code)]

pub mod bare;
pub mod contract;
pub mod sim;
pub mod wire;

pub use self::sim::test_client::TestClient;
