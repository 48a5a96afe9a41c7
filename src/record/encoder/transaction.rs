//! How many records a transaction has made so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The counts of an unfinished transaction; empty without transaction metadata. It is stored with checkpoints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TransactionCounts {
    pub(super) total: i64,
    pub(super) tables: BTreeMap<Arc<str>, i64>,
}

impl TransactionCounts {
    /// Counts a record, and gives its place in the transaction and among its table's records.
    pub(super) fn count(&mut self, table: &Arc<str>) -> (i64, i64) {
        let in_table = self.tables.entry(table.clone()).or_default();
        *in_table += 1;
        self.total += 1;
        (self.total, *in_table)
    }
}
