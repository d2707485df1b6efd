//! The socket-level suite that any adapter runs.
