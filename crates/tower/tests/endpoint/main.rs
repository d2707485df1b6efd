//! The endpoint under axum, under plain hyper, and called directly.

mod axum_router;
mod direct;
mod http2;
mod support;
