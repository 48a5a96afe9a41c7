//! Snapshots, once for both databases. `docs/architecture.md` explains the algorithm and why it is right.
//!
//! [`Progress`] says which rows are still owed. A [`ConsistentSnapshot`] reads them at one point in time while the
//! stream waits; a [`Backfill`] reads them through watermark windows while it runs. Both hand their rows over in the
//! [`SnapshotAdvance`] that takes them off the progress.

mod advance;
mod backfill;
mod chunks;
mod consistent;
mod emission;
mod moved_rows;
mod notifier;
mod paging;
mod progress;
mod progress_meter;
mod report;
mod signal;
#[cfg(test)]
mod simulation;
mod sizing;
mod table_list;
mod window;

pub use advance::SnapshotAdvance;
pub use backfill::Backfill;
pub use chunks::ChunkReader;
pub use consistent::ConsistentSnapshot;
pub use emission::{Emission, Slice};
pub use notifier::Notifier;
pub use progress::{KeyList, Progress};
pub use progress_meter::ProgressMeter;
pub use report::Activity;
pub use signal::{Action, Repair, Request, Signal};
pub use table_list::{TableList, pattern_budget};
