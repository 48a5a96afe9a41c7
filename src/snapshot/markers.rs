//! Gives a frozen snapshot's rows Debezium's markers for the first and last row, of each table and of all.
//!
//! Whether a row is a last one shows only later, so each table's latest row is held back.

use std::ops::Range;
use std::sync::Arc;

use super::emission::Emission;
use crate::model::{Key, RowId, Rows, SnapshotMarker, Table, TableName};

struct Held {
    table: Arc<Table>,
    rows: Arc<Rows>,
    /// Its marker if the table has more rows.
    marker: SnapshotMarker,
    /// Where the range that it came from starts.
    range: Option<Key>,
    ends_table: bool,
}

impl Held {
    fn release(self, last: Option<SnapshotMarker>) -> Emission {
        let marker = match (last, self.marker) {
            (Some(last), _) => last,
            (None, marker) if marker == SnapshotMarker::First || !self.ends_table => marker,
            (None, _) => SnapshotMarker::LastInTable,
        };
        emission(&self.table, &self.rows, self.rows.len() - 1..self.rows.len(), marker)
    }
}

pub struct Markers {
    /// Only a row of this table can open the snapshot.
    first_table: Option<TableName>,
    held: Vec<Held>,
}

impl Markers {
    pub fn new(first_table: Option<TableName>) -> Self {
        Self { first_table, held: Vec::new() }
    }

    /// Takes some rows of the range that starts after `range`.
    pub fn push(&mut self, table: &Arc<Table>, range: &Option<Key>, rows: Rows, out: &mut Vec<Emission>) {
        let Some(last) = rows.len().checked_sub(1) else { return };
        let is_open = |held: &Held| held.table.name == table.name && !held.ends_table;
        let mut marker = match self.first_table.take() {
            Some(first) if first == table.name => SnapshotMarker::First,
            _ if self.held.iter().any(is_open) => SnapshotMarker::Middle,
            _ => SnapshotMarker::FirstInTable,
        };
        out.extend(self.held.extract_if(.., |held| held.ends_table || is_open(held)).map(|held| held.release(None)));
        let rows = Arc::new(rows);
        if last > 0 {
            out.push(emission(table, &rows, 0..1, marker));
            marker = SnapshotMarker::Middle;
            out.push(emission(table, &rows, 1..last, marker));
        }
        self.held.push(Held { table: table.clone(), rows, marker, range: range.clone(), ends_table: false });
    }

    /// Says that the table has no more rows.
    pub fn end_table(&mut self, table: &TableName) {
        self.held.iter_mut().for_each(|held| held.ends_table |= held.table.name == *table);
    }

    /// Whether a row of this range is still to be handed out.
    pub fn holds(&self, table: &TableName, range: &Option<Key>) -> bool {
        self.held.iter().any(|held| held.table.name == *table && held.range == *range)
    }

    /// Hands out all that is held. `complete` says that the snapshot has no more rows.
    pub fn end(&mut self, complete: bool, out: &mut Vec<Emission>) {
        let last = self.held.pop_if(|_| complete);
        out.extend(self.held.drain(..).map(|held| held.release(None)));
        out.extend(last.map(|held| held.release(Some(SnapshotMarker::Last))));
    }
}

fn emission(table: &Arc<Table>, rows: &Arc<Rows>, picked: Range<usize>, marker: SnapshotMarker) -> Emission {
    Emission { table: table.clone(), marker, are_gone: false, rows: rows.clone(), picked: picked.map(RowId).collect() }
}
