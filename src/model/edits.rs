//! The batch that a sink of rows takes: changes as typed rows.

use std::sync::Arc;

use super::{RowId, Rows, SourceInfo, Table};

/// Edits in the source's order, with the rows that they name.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    pub list: Vec<Edit>,
    pub rows: Rows,
    /// A snapshot is under way, so a changed row may not have been delivered yet, and never will be by the snapshot.
    pub overlap_snapshot: bool,
}

#[derive(Clone, Debug)]
pub struct Edit {
    /// The table as the sink may see it: only the published columns, masked, and the key by which the log names a
    /// row. It is the same `Arc` until one of those changes.
    pub table: Arc<Table>,
    pub action: Action,
    pub origin: Arc<SourceInfo>,
    /// `source.lsn` or `source.pos`.
    pub offset: u64,
}

/// Every row but `before` has the table's key. `before` has it if it changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The table is captured, whether or not it has rows.
    Declare,
    Read(RowId),
    Insert(RowId),
    Update {
        before: Option<RowId>,
        after: RowId,
    },
    Delete(RowId),
    Truncate,
}

impl Edits {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// The memory in use, in bytes.
    pub fn size(&self) -> usize {
        self.list.len() * size_of::<Edit>() + self.rows.size()
    }

    pub fn clear(&mut self) {
        self.list.clear();
        self.rows.clear();
    }
}
