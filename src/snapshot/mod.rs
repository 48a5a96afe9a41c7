//! Snapshots, once for both databases. `docs/snapshots.md` explains the algorithm and why it is right.
//!
//! The [`Agenda`] says which rows are still owed. A [`Pass`] reads them at one frozen point in time while the stream
//! waits; a [`Backfill`] reads them through watermark windows while it runs.

mod agenda;
mod backfill;
mod chunks;
mod markers;
mod meter;
mod notifier;
mod paging;
mod pass;
mod progress;
mod signal;
#[cfg(test)]
mod simulation;
mod sizing;
mod window;

use std::sync::Arc;

use crate::model::{Row, RowId, Rows, SnapshotMarker, Table};
pub use agenda::Agenda;
pub use backfill::{AWAITS_VISIBILITY, Backfill};
pub use chunks::ChunkReader;
pub use meter::Meter;
pub use notifier::Notifier;
pub use pass::Pass;
pub use progress::{KeyList, Progress};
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

    /// The rows in runs of at most `size`.
    pub fn runs(&self, size: usize) -> impl Iterator<Item = impl Iterator<Item = Row<'_>>> {
        self.picked.chunks(size).map(|run| run.iter().map(|&row| self.rows.row(row)))
    }
}
