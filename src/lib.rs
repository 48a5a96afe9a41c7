//! Change data capture from PostgreSQL and MySQL into Kafka, with Debezium's configs and records.
//!
//! The product is the `rowtide` command; a program can also embed a [`Connector`].

mod checkpoint;
mod cli;
mod config;
mod embed;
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
mod worker;

pub use cli::main;
pub use embed::{Connector, Error, Record};
