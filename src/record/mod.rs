//! From changes to Debezium's records: topics, keys, envelopes, masks and transforms.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::Connector;
use crate::config::record::RecordSettings;
use crate::model::{Batch, Error, Notification, Origin, Records, Result, Row, SchemaChange, SnapshotMarker, Table};

/// The counts of an unfinished transaction. It is stored with checkpoints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {}

/// Makes records. `now` is nanoseconds since 1970.
pub struct Encoder {}

fn unwritten() -> Result<()> {
    Err(Error::fatal("this build cannot encode records", "Use a later build"))
}

impl Encoder {
    pub fn new(_connector: &Connector, _settings: &RecordSettings, _database: &str) -> Self {
        Self {}
    }

    pub fn encode(&mut self, _batch: &Batch, _now: i64, _out: &mut Records) -> Result<()> {
        unwritten()
    }

    pub fn snapshot_rows<'a>(
        &mut self,
        _table: &Arc<Table>,
        _rows: impl Iterator<Item = Row<'a>>,
        _origin: &Origin,
        _marker: SnapshotMarker,
        _now: i64,
        _out: &mut Records,
    ) -> Result<()> {
        unwritten()
    }

    pub fn snapshot_schema(
        &mut self,
        _change: &SchemaChange,
        _origin: &Origin,
        _marker: SnapshotMarker,
        _now: i64,
        _out: &mut Records,
    ) -> Result<()> {
        unwritten()
    }

    pub fn heartbeat(&mut self, _now: i64, _out: &mut Records) -> Result<()> {
        unwritten()
    }

    pub fn notification(&mut self, _topic: &str, _report: &Notification, _now: i64, _out: &mut Records) -> Result<()> {
        unwritten()
    }

    pub fn tally(&self) -> Tally {
        Tally {}
    }

    pub fn resume(&mut self, _tally: Tally) {}
}
