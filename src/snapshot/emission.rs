//! Snapshot rows that are ready to be published.

use std::sync::Arc;

use crate::model::{Row, RowId, Rows, SnapshotMarker, SourceInfo, Table};

/// Rows of one table to publish as reads, or as deletes.
#[derive(Debug)]
pub struct Emission {
    pub table: Arc<Table>,
    pub marker: SnapshotMarker,
    /// The rows hold only keys, which a repair has found the table to lack.
    pub are_gone: bool,
    pub(super) rows: Arc<Rows>,
    /// Those of `rows` that are published.
    pub(super) picked: Vec<RowId>,
}

impl Emission {
    /// The rows, at most `size` at a time.
    pub(super) fn slices<'a>(&'a self, size: usize, origin: &'a SourceInfo) -> impl Iterator<Item = Slice<'a>> {
        self.picked.chunks(size).map(move |picked| Slice { emission: self, origin, picked })
    }
}

/// Some of an emission's rows.
#[derive(Clone, Copy)]
pub struct Slice<'a> {
    pub emission: &'a Emission,
    pub origin: &'a SourceInfo,
    picked: &'a [RowId],
}

impl<'a> Slice<'a> {
    pub fn rows(self) -> impl Iterator<Item = Row<'a>> {
        self.picked.iter().map(|&row| self.emission.rows.row(row))
    }
}
