//! From a record's data to bytes, as Kafka Connect's converters write them.
//!
//! Data is described once, as a [`Schema`] and a tree that says where each value comes from. A [`Writer`] compiles
//! that description for one converter, so that a record costs only its own values.

mod avro;
pub mod calendar;
mod data;
pub mod decimal;
pub mod flat;
mod float;
pub mod json;
mod schema;
mod template;
mod text;
mod writer;

pub use data::{Constant, Data, Input, Node, stage};
pub use schema::{Field, Schema, Type, names};
pub use writer::Writer;
