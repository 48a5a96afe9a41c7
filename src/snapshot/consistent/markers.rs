//! Sets `source.snapshot`: Debezium's markers for the first and last row, of each table and of the whole snapshot.
//!
//! Whether a row is a last one shows only later, so each table's latest row is held back. Its range is still owed
//! meanwhile: see [`Markers::holds_row_of`].

use std::ops::Range;
use std::sync::Arc;

use super::range_scan::RangeId;
use crate::model::{RowId, Rows, SnapshotMarker, Table, TableName};
use crate::snapshot::emission::Emission;

struct HeldRow {
    range: RangeId,
    /// It is the last of these.
    rows: Arc<Rows>,
    /// Its marker if the table has more rows.
    marker: SnapshotMarker,
    ends_table: bool,
}

impl HeldRow {
    /// For a row that is not the snapshot's last.
    fn release(self) -> Emission {
        let is_last_in_table = self.ends_table && self.marker != SnapshotMarker::First;
        let marker = if is_last_in_table { SnapshotMarker::LastInTable } else { self.marker };
        self.release_as(marker)
    }

    fn release_as(self, marker: SnapshotMarker) -> Emission {
        emission(&self.range.table, &self.rows, self.rows.len() - 1..self.rows.len(), marker)
    }
}

pub struct Markers {
    /// Only a row of this table can open the snapshot.
    first_table: Option<TableName>,
    held: Vec<HeldRow>,
}

impl Markers {
    pub fn new(first_table: Option<TableName>) -> Self {
        Self { first_table, held: Vec::new() }
    }

    /// Takes some rows of a range, and gives those whose markers are known now.
    pub fn push(&mut self, range: &RangeId, rows: Rows) -> Vec<Emission> {
        let Some(last) = rows.len().checked_sub(1) else { return Vec::new() };
        let table = &range.table;
        let precedes = |held: &HeldRow| held.range.table.name == table.name && !held.ends_table;
        let mut marker = match self.first_table.take() {
            Some(first) if first == table.name => SnapshotMarker::First,
            _ if self.held.iter().any(precedes) => SnapshotMarker::Middle,
            _ => SnapshotMarker::FirstInTable,
        };
        let released = self.held.extract_if(.., |held| held.ends_table || precedes(held));
        let mut out: Vec<_> = released.map(HeldRow::release).collect();
        let rows = Arc::new(rows);
        if last > 0 {
            out.push(emission(table, &rows, 0..1, marker));
            marker = SnapshotMarker::Middle;
            out.push(emission(table, &rows, 1..last, marker));
        }
        self.held.push(HeldRow { range: range.clone(), rows, marker, ends_table: false });
        out
    }

    /// Says that the table has no more rows.
    pub fn end_table(&mut self, table: &TableName) {
        self.held.iter_mut().for_each(|held| held.ends_table |= held.range.table.name == *table);
    }

    /// Whether a row of this range is still to be published.
    pub fn holds_row_of(&self, range: &RangeId) -> bool {
        self.held.iter().any(|held| held.range == *range)
    }

    /// Gives all rows that are held. `is_complete` says that the snapshot has no more.
    pub fn end(&mut self, is_complete: bool) -> Vec<Emission> {
        let last = self.held.pop_if(|_| is_complete).map(|held| held.release_as(SnapshotMarker::Last));
        self.held.drain(..).map(HeldRow::release).chain(last).collect()
    }
}

fn emission(table: &Arc<Table>, rows: &Arc<Rows>, picked: Range<usize>, marker: SnapshotMarker) -> Emission {
    Emission { table: table.clone(), marker, are_gone: false, rows: rows.clone(), picked: picked.map(RowId).collect() }
}
