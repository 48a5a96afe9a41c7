//! What several sinks use. No sink imports another.

pub mod console;
pub mod retry;
pub mod statement;
