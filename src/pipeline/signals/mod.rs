//! Takes signals from their channels and acts on them.
//!
//! A signal counts as handled only in the checkpoint that holds its effect, so a crash repeats it rather than loses it.

mod file;
mod send;

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::{info, warn};

use super::dispatcher::Dispatcher;
use super::flow::Flow;
use super::runner::Run;
use crate::client::SignalRecord;
use crate::client::kafka::SignalTopic;
use crate::client::rocketmq::SignalQueues;
use crate::config::Config;
use crate::model::{Batch, Event, Operation, Position, Result, TableName};
use crate::snapshot::{Action, Backfill, Signal, SnapshotQueue};
use crate::source::{Reader, Source};
use file::{SignalFile, Taken};
pub use send::{room, send};

/// The channels outside the log.
pub struct Channels {
    topic: Option<SignalTopic>,
    queues: Option<SignalQueues>,
    topic_prefix: String,
    file: Option<SignalFile>,
}

pub struct Mail {
    pub signals: Vec<Signal>,
    receipt: Receipt,
}

enum Receipt {
    Offset { partition: i32, offset: i64 },
    File(Taken),
}

impl Channels {
    pub async fn open(config: &Config, offsets: &BTreeMap<i32, i64>) -> Result<Self> {
        let channels = &config.pipeline.signals;
        Ok(Self {
            topic: match &config.sink.signal_topic {
                Some(settings) => Some(SignalTopic::open(settings, offsets).await?),
                None => None,
            },
            queues: config.sink.signal_queues.as_ref().map(|settings| SignalQueues::open(settings, offsets)),
            topic_prefix: config.connector.topic_prefix.clone(),
            file: channels.file.clone().map(|path| SignalFile::new(path, channels.file_poll)),
        })
    }

    /// It may be cancelled.
    pub async fn next(&mut self) -> Result<Mail> {
        tokio::select! {
            Some(message) = async { Some(self.topic.as_mut()?.next().await) } => Ok(self.read(message?)),
            Some(message) = async { Some(self.queues.as_mut()?.next().await) } => Ok(self.read(message?)),
            Some(taken) = async { Some(self.file.as_mut()?.next().await) } => {
                let mut budget = Signal::budget();
                let signals = taken.messages().filter_map(|message| sound(Signal::from_message(message, &mut budget)));
                let signals = signals.collect();
                Ok(Mail { signals, receipt: Receipt::File(taken) })
            }
            else => std::future::pending().await,
        }
    }

    fn read(&self, (partition, offset, key, value): SignalRecord) -> Mail {
        // Connectors share a signal topic, and the key says whose a signal is.
        let ours = value.filter(|_| key.as_deref() == Some(self.topic_prefix.as_bytes()));
        if key.is_none() {
            warn!("a signal without a key is ignored. Give it the key {:?}", self.topic_prefix);
        }
        let signals =
            ours.and_then(|value| sound(Signal::from_message(&value, &mut Signal::budget()))).into_iter().collect();
        Mail { signals, receipt: Receipt::Offset { partition, offset } }
    }
}

impl Mail {
    /// Marks the signals as handled, once they have been applied.
    pub async fn acknowledge<P: Position>(self, dispatcher: &mut Dispatcher<P>) -> Result<()> {
        match self.receipt {
            Receipt::Offset { partition, offset } => drop(dispatcher.signal_offsets.insert(partition, offset)),
            Receipt::File(taken) => {
                dispatcher.send().await?;
                dispatcher.flush().await?;
                taken.remove()?;
            }
        }
        Ok(())
    }
}

fn sound(signal: std::result::Result<Signal, String>) -> Option<Signal> {
    signal.inspect_err(|fault| warn!("{fault}")).ok().filter(|signal| !matches!(signal.action, Action::Watermark))
}

/// The signals that were inserted into the signal table.
pub fn in_batch(batch: &Batch, config: &Config) -> Vec<Signal> {
    if config.pipeline.signals.table.is_none() {
        return Vec::new();
    }
    let inserted = batch.events.iter().filter_map(|event| match event {
        Event::Change(change) if change.operation == Operation::Insert => {
            change.after.filter(|_| config.connector.selection.is_signal_table(&change.table.name))
        }
        _ => None,
    });
    let mut budget = Signal::budget();
    inserted.filter_map(|row| sound(Signal::from_row(batch.rows.row(row), &mut budget))).collect()
}

/// The tables that the signals can choose from, if one of them has to.
pub async fn captured_tables<S: Source>(run: &mut Run<S>, signals: &[Signal]) -> Flow<Vec<TableName>> {
    if !signals.iter().any(|signal| matches!(signal.action, Action::Execute(_))) {
        return Ok(Vec::new());
    }
    run.stop.unless(async { run.source.reader().await?.tables().await }).await
}

pub fn apply<P: Position>(
    signals: &[Signal],
    captured: &[TableName],
    config: &Config,
    snapshot_queue: &mut SnapshotQueue,
    backfill: &mut Backfill<P>,
) {
    let mut matching = Duration::ZERO;
    for signal @ Signal { id, action } in signals {
        if let Err(fault) = signal.time_patterns(captured.iter().chain(snapshot_queue.progress.tables()), &mut matching)
        {
            warn!("{fault}");
            continue;
        }
        match action {
            Action::Execute(request) => snapshot_queue.execute(id, request, captured, &config.snapshot),
            Action::Stop(tables) => {
                snapshot_queue.stop(id, tables.as_ref());
                backfill.rewind();
            }
            Action::Pause => {
                snapshot_queue.pause(id, true);
                backfill.rewind();
            }
            Action::Resume => snapshot_queue.pause(id, false),
            Action::Repair(repair) => snapshot_queue.repair(id, repair),
            Action::Log(message) => info!("signal {id:?}: {message:?}"),
            Action::Watermark => {}
        }
    }
}
