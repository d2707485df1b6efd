//! The tables that are measured on whole servers.

pub mod pipes;
pub mod relay;
pub mod scale;
pub mod size;
pub mod speed;
pub mod targets;
pub mod tasks;
