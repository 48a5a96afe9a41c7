//! The formats other than Debezium's JSON.

mod avro;
mod flat;
