//! Where records and the state that holds after them leave together.
//!
//! Whoever changes the state here also encodes the records that the change accounts for, before the next `send`.
//! So every checkpoint is true of the records that precede it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tracing::info;

use super::delivery::{Checkpoint, Delivery, Memory};
use super::encoders::{Encoders, PIECE_BYTES};
use super::lag_monitor::LagMonitor;
use super::schema_ids::SchemaIdResolver;
use crate::config::Config;
use crate::config::pipeline::NotificationChannels;
use crate::config::sink::KeyFormat;
use crate::model::{
    AttachmentChange, Attachments, Batch, Error, Position, Records, Result, SchemaChange, SnapshotMarker, SourceInfo,
};
use crate::monitor::Monitor;
use crate::record::{Encoder, RowProjector, TransactionCounts};
use crate::snapshot::{Emission, Meter, Notifier, Progress, SnapshotQueue};
use crate::source::SnapshotTable;

/// How many rows are encoded between two looks at the size of the records.
const SLICE_ROWS: usize = 64;

/// What a checkpoint holds. A new field needs a serde default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State<P> {
    /// `None` says only that this connector has been started, and so owns a slot that it may find.
    pub position: Option<P>,
    tally: TransactionCounts,
    pub snapshots: Progress,
    /// The last signal handled in each partition of the signal topic.
    signal_offsets: BTreeMap<i32, i64>,
    /// How the last run spelt keys. It is stored as an attachment.
    #[serde(skip)]
    pub keys: Option<Arc<KeyFormat>>,
}

impl<P> State<P> {
    /// Completes a stored state, taking its own parts out of `attachments`.
    pub fn restore(&mut self, attachments: &mut Attachments) -> Result<()> {
        self.keys = KeyFormat::restore(attachments)?;
        self.snapshots.restore(attachments)
    }
}

impl<P> Default for State<P> {
    fn default() -> Self {
        let (position, tally, snapshots, signal_offsets, keys) = Default::default();
        Self { position, tally, snapshots, signal_offsets, keys }
    }
}

pub struct Dispatcher<P: Position> {
    pub snapshot_queue: SnapshotQueue,
    pub signal_offsets: BTreeMap<i32, i64>,
    pub keys: Option<Arc<KeyFormat>>,
    position: Option<P>,
    /// The source's, as of the position.
    attachments: Attachments,
    changed: Vec<AttachmentChange>,
    /// `None` before the connector's first checkpoint.
    sent: Option<State<P>>,
    checkpointed: watch::Receiver<Option<P>>,
    encoder: Encoder,
    encoders: Encoders,
    /// Takes the encoder's place for the rows, where the sink wants them typed.
    projector: Option<RowProjector>,
    records: Records,
    schema_ids: SchemaIdResolver,
    delivery: Delivery<State<P>>,
    is_transactional: bool,
    has_failed: bool,
    notifier: Notifier,
    channels: NotificationChannels,
    meter: Meter,
    monitor: Monitor,
}

impl<P: Position> Dispatcher<P> {
    pub async fn open(config: &Config, lag_monitor: &LagMonitor<P>, memory: &Memory<State<P>>) -> Result<Self> {
        let schema_ids = SchemaIdResolver::new(config, &lag_monitor.monitor)?;
        let (tell, checkpointed) = watch::channel(None);
        let (told, watching) = (tell.clone(), lag_monitor.clone());
        let on_stored = move |state: &State<P>| {
            told.send_replace(state.position.clone());
            watching.checkpointed(&state.position);
        };
        let (delivery, stored) = Delivery::open(&config.connector, &config.sink, memory, on_stored).await?;
        let (mut sent, mut attachments) = stored.map_or_else(Default::default, |it| (Some(it.state), it.attachments));
        if let Some(state) = &mut sent {
            state.restore(&mut attachments)?;
        }
        let projector = config.sink.row_rules().map(|rules| RowProjector::new(config, rules).restore(&mut attachments));
        let state = sent.clone().unwrap_or_default();
        tell.send_replace(state.position.clone());
        lag_monitor.found(&state.position);
        let mut encoder = Encoder::new(&config.connector, &config.record, &config.pipeline.database);
        encoder.resume(state.tally);
        Ok(Self {
            snapshot_queue: SnapshotQueue { progress: state.snapshots, ..SnapshotQueue::default() },
            signal_offsets: state.signal_offsets,
            keys: state.keys,
            position: state.position,
            attachments,
            changed: Vec::new(),
            sent,
            checkpointed,
            encoder,
            encoders: Encoders::new(config),
            projector: projector.transpose()?,
            records: Records::default(),
            schema_ids,
            delivery,
            is_transactional: config.sink.is_exactly_once(),
            has_failed: false,
            notifier: Notifier::new(config),
            channels: config.pipeline.notifications.clone(),
            meter: Meter::default(),
            monitor: lag_monitor.monitor.clone(),
        })
    }

    /// Whether this connector has never stored a checkpoint.
    pub fn is_new(&self) -> bool {
        self.sent.is_none()
    }

    /// The state as it was last stored or sent.
    pub fn state(&self) -> Option<&State<P>> {
        self.sent.as_ref()
    }

    pub fn position(&self) -> Option<&P> {
        self.position.as_ref()
    }

    pub fn attachments(&self) -> &Attachments {
        &self.attachments
    }

    /// The positions that have become durable.
    pub fn checkpointed(&self) -> watch::Receiver<Option<P>> {
        self.checkpointed.clone()
    }

    /// Jumps to a position that does not follow from the last one.
    pub fn restart_at(&mut self, position: Option<P>, attachments: Attachments) {
        if position != self.position {
            self.encoder.resume(TransactionCounts::default());
        }
        let gone = self.attachments.keys().filter(|name| !attachments.contains_key(*name)).map(|name| (name, None));
        let new = attachments.iter().map(|(name, content)| (name, Some(content.clone())));
        self.changed.extend(gone.chain(new).map(|(name, content)| AttachmentChange { name: name.clone(), content }));
        (self.position, self.attachments) = (position, attachments);
    }

    /// Takes a batch of the log, which ends at `position`.
    pub fn advance(&mut self, batch: &mut Batch, position: P) -> Result<()> {
        match &mut self.projector {
            Some(projector) => projector.edit(batch, &mut self.records.edits)?,
            None => self.encoder.encode(batch, now(), &mut self.records)?,
        }
        batch.attachments.iter().for_each(|change| change.apply_to(&mut self.attachments));
        self.changed.append(&mut batch.attachments);
        self.position = Some(position);
        Ok(())
    }

    pub async fn emit(&mut self, emissions: &[Emission], origin: &SourceInfo) -> Result<()> {
        let slices: Vec<_> = emissions.iter().flat_map(|emission| emission.slices(SLICE_ROWS)).collect();
        let (mut slices, now) = (&slices[..], now());
        while let [slice, rest @ ..] = slices {
            let (Emission { table, are_gone, .. }, out) = (slice.emission, &mut self.records);
            match &mut self.projector {
                Some(projector) => {
                    projector.snapshot_rows(table, slice.rows(), *are_gone, origin, &mut out.edits)?;
                    slices = rest;
                }
                None => self.encoders.round((&mut self.encoder, out), &mut slices, origin, now)?,
            }
            while self.encoders.has_more() {
                self.deliver(None).await?;
                self.encoders.take_next(&mut self.records);
            }
            if self.records.size() >= PIECE_BYTES {
                self.deliver(None).await?;
            }
        }
        let rows = emissions.iter().map(Emission::len).sum::<usize>() as u64;
        if rows > 0 {
            self.snapshot_queue.work.rows += rows;
            self.meter.advance(rows, &self.snapshot_queue.progress);
        }
        Ok(())
    }

    /// How many cores encode a snapshot's rows.
    pub fn encoders(&self) -> usize {
        self.encoders.count()
    }

    /// Tells a sink of rows which tables there are.
    pub fn declare(&mut self, tables: &[SnapshotTable], origin: &SourceInfo) -> Result<()> {
        let Some(projector) = &mut self.projector else { return Ok(()) };
        tables.iter().try_for_each(|frozen| projector.declare(&frozen.table, origin, &mut self.records.edits))
    }

    /// The last change ends the snapshot where no table is to be read.
    pub fn emit_schema(&mut self, changes: &[SchemaChange], origin: &SourceInfo) -> Result<()> {
        let (has_rows, now) = (self.snapshot_queue.progress.has_work(), now());
        let last = changes.iter().rposition(|change| change.published).filter(|_| !has_rows);
        changes.iter().enumerate().try_for_each(|(index, change)| {
            let marker = if Some(index) == last { SnapshotMarker::Last } else { SnapshotMarker::Middle };
            self.encoder.snapshot_schema(change, origin, marker, now, &mut self.records)
        })
    }

    pub fn heartbeat(&mut self) -> Result<()> {
        self.encoder.heartbeat(now(), &mut self.records)
    }

    fn notify(&mut self) -> Result<()> {
        let NotificationChannels { topic, log } = &self.channels;
        for report in self.snapshot_queue.reports.drain(..).filter(|_| topic.is_some() || *log) {
            let notification = self.notifier.word(&report, &self.snapshot_queue.progress);
            if *log {
                let data = notification.additional_data.iter().map(|(name, value)| format!("{name}={value}"));
                let (what, kind, id) = (notification.aggregate_type, notification.kind, &notification.id);
                info!("notification {id:?}: {what} {kind}: {}", data.collect::<Vec<_>>().join(", "));
            }
            if let Some(topic) = topic {
                self.encoder.notification(topic, &notification, now(), &mut self.records)?;
            }
        }
        Ok(())
    }

    /// Queues what has been encoded, with the state as it is now. Waits while the sink is behind.
    pub async fn send(&mut self) -> Result<()> {
        if let Some((changes, stale)) = self.projector.as_mut().map(RowProjector::take_column_changes) {
            self.changed.extend(changes);
            stale.into_iter().for_each(|table| self.snapshot_queue.read_again(table));
        }
        if !self.snapshot_queue.reports.is_empty() {
            self.meter.advance(0, &self.snapshot_queue.progress);
            self.notify()?;
        }
        let SnapshotQueue { progress, work, .. } = &mut self.snapshot_queue;
        self.monitor.snapshot(std::mem::take(work), progress.debt(), || progress.estimated_rows_left());
        let state = State {
            position: self.position.clone(),
            tally: self.encoder.transaction_counts(),
            snapshots: self.snapshot_queue.progress.clone(),
            signal_offsets: self.signal_offsets.clone(),
            keys: self.keys.clone(),
        };
        if self.sent.as_ref() == Some(&state) && self.changed.is_empty() {
            return if self.records.is_empty() { Ok(()) } else { self.deliver(None).await };
        }
        let earlier = self.sent.replace(state.clone()).unwrap_or_default();
        let mut attachments = std::mem::take(&mut self.changed);
        attachments.extend(state.snapshots.attachments_since(&earlier.snapshots));
        attachments.extend(state.keys.as_deref().filter(|_| state.keys != earlier.keys).map(KeyFormat::attachment));
        let between_transactions = state.position.as_ref().is_none_or(P::is_between_transactions);
        self.deliver(Some(Checkpoint { state, attachments, between_transactions })).await
    }

    async fn deliver(&mut self, checkpoint: Option<Checkpoint<State<P>>>) -> Result<()> {
        match &mut self.projector {
            Some(projector) => projector.report_to(&self.monitor),
            None => self.encoder.report_to(&self.monitor),
        }
        self.encoders.report_to(&self.monitor);
        self.records.edits.overlap_snapshot = !self.snapshot_queue.progress.windowed.is_empty();
        self.monitor.note_topics(&self.records);
        let mut records = std::mem::replace(&mut self.records, self.delivery.buffer());
        self.schema_ids.complete(&mut records).await.inspect_err(|_| self.has_failed = true)?;
        self.delivery.send(records, checkpoint).await.inspect_err(|_| self.has_failed = true)
    }

    /// Waits until all that was sent is durable, with its checkpoint.
    pub async fn flush(&mut self) -> Result<()> {
        self.delivery.flush().await.inspect_err(|_| self.has_failed = true)
    }

    /// The flush of a run that is cut short. Under exactly-once it would commit a part of an unfinished source
    /// transaction, so the sink's transaction is then left to be aborted, and the next run sends its records again.
    pub async fn break_off(&mut self) -> Result<()> {
        if self.would_split() { Ok(()) } else { self.flush().await }
    }

    fn would_split(&self) -> bool {
        self.is_transactional && self.position.as_ref().is_some_and(|position| !position.is_between_transactions())
    }

    /// Flushes, and tells the sink that the run is over; `is_complete` unless it was stopped.
    pub async fn end(&mut self, is_complete: bool) -> Result<()> {
        if !is_complete && self.would_split() {
            return Ok(());
        }
        self.flush().await?;
        self.delivery.end(is_complete).await
    }

    /// Resolves when the sink or the store has failed. It may be cancelled.
    pub async fn failure(&mut self) -> Error {
        let error = self.delivery.failed().await;
        self.has_failed = true;
        error
    }

    /// Whether what was sent may be lost, so that the run can go on only from the stored state.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub async fn close(self) {
        self.delivery.close().await;
    }
}

/// Nanoseconds since 1970.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64)
}
