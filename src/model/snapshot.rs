//! How snapshots show in records: the `source.snapshot` marker, and progress notifications.

/// `source.snapshot` of a row that a snapshot read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotMarker {
    First,
    FirstInTable,
    Middle,
    LastInTable,
    Last,
    Incremental,
}

/// Debezium's report of a snapshot's progress.
#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub id: String,
    pub aggregate_type: &'static str,
    pub kind: &'static str,
    pub additional_data: Vec<(&'static str, String)>,
}
