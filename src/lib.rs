//! Change data capture from PostgreSQL and MySQL into Kafka, with Debezium's configs and records.
//!
//! The product is the `rowtide` command; the library exports only its entry point.

mod checkpoint;
mod cli;
mod config;
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod http;
mod model;
mod monitor;
mod pipeline;
mod record;
mod sink;
mod snapshot;
mod source;

pub use cli::main;
