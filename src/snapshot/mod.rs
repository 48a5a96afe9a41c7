//! Snapshots, once for both databases. `docs/snapshots.md` explains the algorithm and why it is right.
//!
//! The [`SnapshotQueue`] says which rows are still owed. A [`ConsistentSnapshot`] reads them at one frozen point in time while the stream
//! waits; a [`Backfill`] reads them through watermark windows while it runs.

mod backfill;
mod chunks;
mod consistent;
mod markers;
mod meter;
mod notifier;
mod paging;
mod progress;
mod queue;
mod range_scan;
mod relay;
mod signal;
#[cfg(test)]
mod simulation;
mod sizing;
mod spool;
mod window;

use std::sync::Arc;

use crate::model::{Row, RowId, Rows, SnapshotMarker, Table};
pub use backfill::{AWAITS_VISIBILITY, Backfill};
pub use chunks::ChunkReader;
pub use consistent::ConsistentSnapshot;
pub use meter::Meter;
pub use notifier::Notifier;
pub use progress::{KeyList, Progress};
pub use queue::SnapshotQueue;
pub use signal::{Action, Repair, Request, Signal, TableList};

/// Rows to publish as reads, or as deletes.
#[derive(Debug)]
pub struct Emission {
    pub table: Arc<Table>,
    pub marker: SnapshotMarker,
    /// The rows hold only keys, which a repair has found the table to lack.
    pub are_gone: bool,
    rows: Arc<Rows>,
    picked: Vec<RowId>,
}

impl Emission {
    pub fn len(&self) -> usize {
        self.picked.len()
    }

    /// The rows, at most `size` at a time.
    pub fn slices(&self, size: usize) -> impl Iterator<Item = Slice<'_>> {
        self.picked.chunks(size).map(|picked| Slice { emission: self, picked })
    }
}

/// Some of an emission's rows.
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub emission: &'a Emission,
    picked: &'a [RowId],
}

impl<'a> Slice<'a> {
    pub fn rows(self) -> impl Iterator<Item = Row<'a>> {
        self.picked.iter().map(|&row| self.emission.rows.row(row))
    }
}
