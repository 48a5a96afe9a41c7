//! What snapshots have done, for notifications and metrics. None of it is stored.

use super::progress::Cause;
use crate::model::{Key, TableName};
use crate::monitor::SnapshotWork;

#[derive(Debug, Default)]
pub struct Activity {
    pub reports: Vec<Report>,
    pub work: SnapshotWork,
}

#[derive(Debug)]
pub struct Report {
    pub cause: Cause,
    /// The id of the signal that asked for the snapshot.
    pub id: Option<String>,
    pub milestone: Milestone,
}

#[derive(Debug)]
pub enum Milestone {
    Started,
    Skipped,
    /// A table's reading has begun, or a chunk of it has been published.
    Reading {
        table: TableName,
        last: Option<Key>,
        greatest: Option<Key>,
    },
    Scanned {
        table: TableName,
        rows: u64,
        outcome: ScanOutcome,
    },
    Completed,
    Paused,
    Resumed,
    Aborted(Vec<TableName>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanOutcome {
    Succeeded,
    NoKey,
    Gone,
    Failed,
}
