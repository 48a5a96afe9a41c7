//! A connector at one moment, as `/status` serves it and `rowtide status` reads it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Counts, Health, SnapshotBacklog, SnapshotWork};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// Connecting, at first or after a failure.
    Starting,
    /// The stream waits for an initial or a blocking snapshot.
    Snapshot,
    CatchUp,
    Streaming,
}

impl Phase {
    pub const ALL: [Self; 4] = [Self::Starting, Self::Snapshot, Self::CatchUp, Self::Streaming];

    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Snapshot => "snapshot",
            Self::CatchUp => "catch-up",
            Self::Streaming => "streaming",
        }
    }
}

/// What has not been measured is `None`. Counts start at 0 with each run.
#[derive(Debug, Serialize, Deserialize)]
pub struct ConnectorStatus {
    pub connector: String,
    pub health: Health,
    pub phase: Phase,
    /// The last checkpoint's.
    pub position: Option<String>,
    pub lag_seconds: Option<f64>,
    pub lag_bytes: Option<u64>,
    pub retained_bytes: Option<u64>,
    pub retries: u64,
    /// Values that their schema could not hold.
    pub unfit_values: u64,
    pub tables: Vec<TableRecords>,
    pub snapshot: Option<SnapshotStatus>,
    pub history: Vec<HistoryPoint>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TableRecords {
    pub table: Arc<str>,
    pub records: Counts,
}

/// All that is read from when a table is first owed until none is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SnapshotStatus {
    pub running: bool,
    pub paused: bool,
    pub reading: Vec<String>,
    pub tables_left: u64,
    /// It grows, since a table is cut into ranges as it is read.
    pub ranges_total: u64,
    pub ranges_done: u64,
    /// Reads of a range that failed. The range is still owed, unless its table was given up.
    pub ranges_failed: u64,
    pub rows: u64,
    /// The server's guess; 0 without one.
    pub estimated_rows: u64,
    pub seconds: f64,
}

impl SnapshotStatus {
    pub fn new(backlog: SnapshotBacklog, estimated_rows: u64) -> Self {
        let mut snapshot = Self { estimated_rows, ..Self::default() };
        snapshot.advance(SnapshotWork::default(), backlog);
        snapshot
    }

    pub(super) fn advance(&mut self, work: SnapshotWork, backlog: SnapshotBacklog) {
        self.rows += work.rows;
        self.ranges_done += work.ranges_done;
        self.ranges_failed += work.ranges_failed;
        self.ranges_total = self.ranges_done + backlog.ranges;
        (self.running, self.paused) = (backlog.tables > 0, backlog.paused);
        (self.tables_left, self.reading) = (backlog.tables, backlog.reading);
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HistoryPoint {
    /// Since 1970.
    pub time_ms: i64,
    /// Of all tables, since the run began.
    pub records: u64,
    pub lag_seconds: Option<f64>,
}
