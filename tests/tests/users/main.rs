//! The product as its users meet it: whole programs, real sockets and another party's client.

mod callers;
mod jwt;
mod live_tools;
mod logs;
mod manual;
mod offer;
mod rmcp_client;
mod rmcp_parity;
mod schema_properties;
mod schemas;
mod spans;
mod startup;
mod state_key;
mod streams;
mod subscribers;
mod support;
mod test_client;
mod traces;
mod typed_tools;
mod wrapped;
