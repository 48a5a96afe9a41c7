//! A record described without its values, so that transforms and converters work once for a table and not for each row.

mod context;
mod json_payload;
mod probe;
mod record;

pub use context::{Derivation, Image, Leaf, RowContext, Shared, Unit};
pub use probe::{Probe, Question};
pub use record::{Data, Node, RecordTemplate};
