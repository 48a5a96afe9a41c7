//! From the binlog's bytes to changes, with no socket or clock.
//!
//! `frames` checks each event and knows where it lies. The `assembler` holds a transaction's events in a `spool` until
//! their fate is known, the `emitter` decodes those that are released, and the `decoder` keeps the position.

mod assembler;
mod compression;
mod decimal;
mod decoder;
mod doubts;
mod emitter;
mod events;
mod frames;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod hires;
mod json_diff;
mod jsonb;
mod offset_locator;
mod rows;
mod schema_validity;
mod spool;
mod table_map;
mod tear;
mod temporal;
#[cfg(test)]
mod tests;
mod values;

pub use assembler::{Assembler, Outcome};
pub use decoder::{Decoder, PREPARED, Pause};
pub use events::LoggedStatement;
pub use offset_locator::OffsetLocator;
pub use schema_validity::SchemaValidity;
