//! What a comparison found, table by table.

use std::collections::{BTreeMap, BTreeSet};

use super::table::{ComparedTable, Difference};
use crate::model::TableName;

#[derive(Default)]
pub struct Report {
    pub tables: Vec<TableReport>,
    /// The tables that were not compared, each with the reason.
    pub refusals: Vec<(TableName, String)>,
    /// Whether the connector is known to have passed the differences.
    pub is_certain: bool,
    pub follows_repair: bool,
}

pub struct TableReport {
    pub table: TableName,
    pub coverage: Coverage,
    /// By the names in [`TableReport::KINDS`].
    pub counts: [u64; 5],
    /// Some of the keys, short ones first: the kind, the key's length, the key, and the columns that differ.
    pub examples: BTreeSet<(usize, usize, String, Vec<String>)>,
}

impl TableReport {
    pub const KINDS: [&str; 5] = ["missing", "stale", "left over", "shared", "split"];

    /// Keeps `listed` examples of each kind.
    pub(super) fn note(&mut self, compared: &ComparedTable, key: &str, difference: Difference, listed: usize) {
        let (kind, fields) = match difference {
            Difference::Missing => (0, Vec::new()),
            Difference::Stale(fields) => (1, fields),
            Difference::LeftOver => (2, Vec::new()),
            Difference::Shared => (3, Vec::new()),
            Difference::Split => (4, Vec::new()),
        };
        self.counts[kind] += 1;
        let columns = fields.into_iter().map(|field| compared.column_name(field).to_owned()).collect();
        self.examples.insert((kind, key.len(), key.into(), columns));
        if self.counts[kind] > listed as u64 {
            let last = self.examples.range(..(kind + 1, 0, String::new(), Vec::new())).next_back().cloned();
            last.map(|last| self.examples.remove(&last));
        }
    }
}

/// How much of a table was compared.
#[derive(Default)]
pub struct Coverage {
    pub rows: u64,
    /// For some columns, the number of rows whose records do not show the value.
    pub blanks: BTreeMap<String, u64>,
}
