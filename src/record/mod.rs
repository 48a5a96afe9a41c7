//! From changes to Debezium's records: topics, keys, envelopes, masks and transforms.
//!
//! Nothing here handles a record as a tree. For each table version and shape of change, a draft describes the record
//! with leaves that name where its values come from. Transforms rewrite the draft, a converter compiles it into a
//! recipe, and each row then only fills in the leaves.

mod column;
mod draft;
mod editor;
mod encoder;
mod envelope;
mod facts;
mod flat;
mod legend;
mod naming;
mod notices;
mod probe;
mod recipe;
mod table;
mod tally;
#[cfg(test)]
mod tests;
mod toast;
mod transform;

pub use editor::Editor;
pub use encoder::Encoder;
pub use legend::{Legend, Member};
pub use tally::Tally;
pub use toast::{ToastFields, Unavailable};
