//! The consistent snapshot: several readers share one point in time, and read tables by key range while the stream waits.
//!
//! Invariant: a range leaves the progress only in the [`SnapshotAdvance`](super::SnapshotAdvance) that holds its last
//! row, and a cut replaces a range by two that cover the same keys. So at any checkpoint, each row has been published
//! or lies in a range that is still owed. After a crash or a reader's failure those ranges are read again.
//!
//! `scheduler`, `range_scan` and `markers` decide everything, with no socket, task or clock, and the simulation drives
//! them. `driver` gives each reader a task, whose rows reach the scheduler through a `relay`.

mod driver;
mod markers;
pub(super) mod range_scan;
mod reader_task;
mod relay;
pub(super) mod scheduler;
mod spool;

pub use driver::ConsistentSnapshot;
