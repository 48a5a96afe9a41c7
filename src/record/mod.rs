//! From changes to Debezium's records: topics, keys, envelopes, masks and transforms.
//!
//! Nothing here handles a record as a tree. For each table version and shape of change, a draft describes the record
//! with leaves that name where its values come from. Transforms rewrite the draft, a converter compiles it into a
//! recipe, and each row then only fills in the leaves.

mod column;
mod compiled;
mod context;
mod encoder;
mod envelope;
mod field_map;
mod flat;
mod naming;
mod notices;
mod probe;
mod projector;
mod table;
mod template;
#[cfg(test)]
mod tests;
mod toast;
mod transaction;
mod transform;

pub use encoder::Encoder;
pub use field_map::{FieldMap, MappedField};
pub use projector::RowProjector;
pub use toast::{ToastFields, UnchangedToast};
pub use transaction::TransactionCounts;
