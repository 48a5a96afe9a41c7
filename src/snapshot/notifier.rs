//! Words a snapshot's steps as Debezium's notifications.

use super::agenda::{Report, Status, Step};
use super::progress::{Cause, Progress};
use crate::model::{Key, Notification, TableName};

pub struct Notifier {
    connector: String,
}

impl Notifier {
    pub fn new(topic_prefix: &str) -> Self {
        Self { connector: topic_prefix.into() }
    }

    pub fn word(&self, report: &Report, progress: &Progress) -> Notification {
        let is_incremental = report.cause == Cause::Incremental;
        let tasks = progress.frozen.tasks().chain(progress.windowed.tasks());
        let owed = || tasks.filter(|task| task.cause == report.cause).map(|task| &task.table);
        let mut data = vec![("connector_name", self.connector.clone())];
        let kind = match &report.step {
            Step::Skipped => "SKIPPED",
            Step::Completed => "COMPLETED",
            Step::Started | Step::Paused | Step::Resumed => {
                data.extend(is_incremental.then(|| collections(owed())));
                match report.step {
                    Step::Paused => "PAUSED",
                    Step::Resumed => "RESUMED",
                    _ => "STARTED",
                }
            }
            Step::Aborted(tables) => {
                data.push(collections(tables.iter()));
                "ABORTED"
            }
            Step::Reading { table, last, greatest } => {
                data.extend([collections(owed()), ("current_collection_in_progress", table.to_string())]);
                let keys = [("maximum_key", greatest), ("last_processed_key", last)];
                data.extend(keys.into_iter().filter_map(|(name, key)| Some((name, spell(key.as_ref()?)))));
                "IN_PROGRESS"
            }
            Step::Scanned { table, rows, status } => {
                let status = match status {
                    Status::Succeeded if is_incremental && *rows == 0 => "EMPTY",
                    Status::Succeeded => "SUCCEEDED",
                    Status::NoKey => "NO_PRIMARY_KEY",
                    Status::Gone => "UNKNOWN_SCHEMA",
                    Status::Failed => "SQL_EXCEPTION",
                };
                data.extend([
                    collections([table].into_iter().chain(owed())),
                    ("scanned_collection", table.to_string()),
                    ("total_rows_scanned", rows.to_string()),
                    ("status", status.into()),
                ]);
                "TABLE_SCAN_COMPLETED"
            }
        };
        Notification {
            id: report.id.clone().filter(|_| is_incremental).unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
            aggregate_type: if is_incremental { "Incremental Snapshot" } else { "Initial Snapshot" },
            kind,
            additional_data: data,
        }
    }
}

fn collections<'a>(tables: impl Iterator<Item = &'a TableName>) -> (&'static str, String) {
    ("data_collections", tables.map(TableName::to_string).collect::<Vec<_>>().join(","))
}

fn spell(key: &Key) -> String {
    key.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}
