//! Turns events and snapshot rows into what the sink takes, and holds that until it is sent.

use super::clock::now;
use super::delivery::{Checkpoint, Delivery};
use super::encoders::{Encoders, PIECE_BYTES};
use super::schema_ids::SchemaIdResolver;
use crate::checkpoint::State;
use crate::config::Config;
use crate::model::{
    AttachmentChange, Attachments, Batch, Notification, Records, Result, SchemaChange, SnapshotMarker, SourceInfo,
    TableName,
};
use crate::monitor::Monitor;
use crate::record::{Encoder, RowProjector, TransactionCounts};
use crate::snapshot::{Emission, Progress, SnapshotAdvance};
use crate::source::SnapshotTable;

/// How many rows are encoded between two looks at the size of the records.
const SLICE_ROWS: usize = 64;

pub struct Outbox {
    encoder: Encoder,
    encoders: Encoders,
    /// Takes the encoder's place for the rows, where the sink wants them typed.
    projector: Option<RowProjector>,
    records: Records,
    schema_ids: SchemaIdResolver,
    monitor: Monitor,
}

impl Outbox {
    pub fn new(config: &Config, monitor: &Monitor) -> Result<Self> {
        Ok(Self {
            encoder: Encoder::new(&config.connector, &config.record, &config.pipeline.database),
            encoders: Encoders::new(config),
            projector: None,
            records: Records::default(),
            schema_ids: SchemaIdResolver::new(config, monitor)?,
            monitor: monitor.clone(),
        })
    }

    /// Goes on from a stored state, taking its own parts out of `attachments`.
    pub fn restore(&mut self, config: &Config, counts: TransactionCounts, attachments: &mut Attachments) -> Result<()> {
        self.encoder.resume(counts);
        let projector = config.sink.row_rules().map(|rules| RowProjector::new(config, rules).restore(attachments));
        self.projector = projector.transpose()?;
        Ok(())
    }

    /// How many cores encode a snapshot's rows.
    pub fn encoders(&self) -> usize {
        self.encoders.count()
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn transaction_counts(&self) -> TransactionCounts {
        self.encoder.transaction_counts()
    }

    pub fn forget_transaction(&mut self) {
        self.encoder.resume(TransactionCounts::default());
    }

    /// The attachments that record a change of columns, and the tables whose old rows it has made stale.
    pub fn take_column_changes(&mut self) -> (Vec<AttachmentChange>, Vec<TableName>) {
        self.projector.as_mut().map(RowProjector::take_column_changes).unwrap_or_default()
    }

    pub fn batch(&mut self, batch: &Batch) -> Result<()> {
        match &mut self.projector {
            Some(projector) => projector.edit(batch, &mut self.records.edits),
            None => self.encoder.encode(batch, now(), &mut self.records),
        }
    }

    /// Tells a sink of rows which tables there are, and publishes their DDL. The last statement ends the snapshot
    /// where `progress` has no table to read.
    pub fn snapshot_schema(
        &mut self,
        tables: &[SnapshotTable],
        changes: &[SchemaChange],
        origin: &SourceInfo,
        progress: &Progress,
    ) -> Result<()> {
        if let Some(projector) = &mut self.projector {
            tables.iter().try_for_each(|listed| projector.declare(&listed.table, origin, &mut self.records.edits))?;
        }
        let now = now();
        let last = changes.iter().rposition(|change| change.published).filter(|_| !progress.has_work());
        changes.iter().enumerate().try_for_each(|(index, change)| {
            let marker = if Some(index) == last { SnapshotMarker::Last } else { SnapshotMarker::Middle };
            self.encoder.snapshot_schema(change, origin, marker, now, &mut self.records)
        })
    }

    /// Sends full pieces as it goes, with no checkpoint, so that memory stays bounded.
    pub async fn snapshot_rows<C: State>(
        &mut self,
        advance: &SnapshotAdvance,
        delivery: &mut Delivery<C>,
    ) -> Result<()> {
        let slices: Vec<_> = advance.slices(SLICE_ROWS).collect();
        let mut slices = &slices[..];
        let now = now();
        while let [slice, rest @ ..] = slices {
            let Emission { table, are_gone, .. } = slice.emission;
            match &mut self.projector {
                Some(projector) => {
                    projector.snapshot_rows(table, slice.rows(), *are_gone, slice.origin, &mut self.records.edits)?;
                    slices = rest;
                }
                None => self.encoders.round(&mut self.encoder, &mut self.records, &mut slices, now)?,
            }
            while self.encoders.has_more() {
                self.send(delivery, None, advance.progress()).await?;
                self.encoders.take_next(&mut self.records);
            }
            if self.records.size() >= PIECE_BYTES {
                self.send(delivery, None, advance.progress()).await?;
            }
        }
        Ok(())
    }

    pub fn heartbeat(&mut self) -> Result<()> {
        self.encoder.heartbeat(now(), &mut self.records)
    }

    pub fn notification(&mut self, topic: &str, notification: &Notification) -> Result<()> {
        self.encoder.notification(topic, notification, now(), &mut self.records)
    }

    /// Queues what it holds for the sink. Waits while the sink is behind.
    pub async fn send<C: State>(
        &mut self,
        delivery: &mut Delivery<C>,
        checkpoint: Option<Checkpoint<C>>,
        progress: &Progress,
    ) -> Result<()> {
        match &mut self.projector {
            Some(projector) => projector.report_to(&self.monitor),
            None => self.encoder.report_to(&self.monitor),
        }
        self.encoders.report_to(&self.monitor);
        self.records.edits.overlap_snapshot = !progress.windowed.is_empty();
        self.monitor.note_topics(&self.records);
        let mut records = std::mem::replace(&mut self.records, delivery.buffer());
        self.schema_ids.complete(&mut records).await?;
        delivery.send(records, checkpoint).await
    }
}
