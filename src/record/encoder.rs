//! Which records an event makes.

use std::sync::Arc;

use foldhash::HashMap;

use super::column::defaults;
use super::compiled::{Commons, CompiledRecords, Publisher};
use super::context::RowContext;
use super::envelope::Layout;
use super::field_map::{self, FieldMap};
use super::notices::{self, Notice};
use super::probe::Probe;
use super::table::{Op, Plans};
use super::template::RecordTemplate;
use super::transaction::TransactionCounts;
use super::transform::Chain;
use crate::config::Connector;
use crate::config::pipeline::PipelineSettings;
use crate::config::record::RecordSettings;
use crate::model::{
    Batch, Change, Event, LogLocation, Message, Notification, Operation, Records, Result, Row, Rows, SchemaChange,
    SnapshotMarker, SourceInfo, Table, TableName,
};
use crate::monitor::Monitor;

/// For the records that show no origin.
pub const NOWHERE: SourceInfo = SourceInfo {
    time: 0,
    offset: 0,
    location: LogLocation::Postgres { xid: None, previous_commit: None, xmin: None, replication_origin: None },
};

/// Makes records. `now` is nanoseconds since 1970.
pub struct Encoder {
    layout: Layout,
    publisher: Publisher,
    tables: Plans,
    notices: HashMap<Notice, (CompiledRecords, Commons)>,
    /// The last origin of the log.
    origin: SourceInfo,
    /// Where the open transaction began, if its records are counted.
    begin: Option<u64>,
    transaction_counts: TransactionCounts,
    epoch: u64,
    scratch: [Rows; 2],
}

impl Encoder {
    /// `database` is PostgreSQL's, and empty for MySQL.
    pub fn new(connector: &Connector, settings: &RecordSettings, database: &str) -> Self {
        let settings = Arc::new(settings.clone());
        Self {
            layout: Layout::new(connector, settings.clone(), database),
            publisher: Publisher::new(settings),
            tables: Plans::default(),
            notices: HashMap::default(),
            origin: NOWHERE,
            begin: None,
            transaction_counts: TransactionCounts::default(),
            epoch: 0,
            scratch: Default::default(),
        }
    }

    pub fn encode(&mut self, batch: &Batch, now: i64, out: &mut Records) -> Result<()> {
        let earlier = std::mem::replace(&mut self.origin, NOWHERE);
        let mut context = self.new_epoch(&earlier, now);
        let outcome = batch.events.iter().try_for_each(|event| {
            if let Event::SourceInfo(origin) = event {
                context = self.new_epoch(origin, now);
            }
            self.event(event, &batch.rows, RowContext { begin: self.begin.unwrap_or(0), ..context }, out)
        });
        self.origin = context.origin.clone();
        outcome
    }

    pub fn snapshot_rows<'a>(
        &mut self,
        table: &Arc<Table>,
        rows: impl Iterator<Item = Row<'a>>,
        origin: &SourceInfo,
        marker: SnapshotMarker,
        now: i64,
        out: &mut Records,
    ) -> Result<()> {
        let context = RowContext { marker: Some(marker), ..self.new_epoch(origin, now) };
        let op = if marker == SnapshotMarker::Incremental { Op::Incremental } else { Op::Read };
        let plan = self.tables.get(table, &self.layout);
        for row in rows {
            plan.publish(
                op,
                false,
                &RowContext { after: Some(row), ..context },
                (&self.layout, &mut self.publisher),
                out,
            )?;
        }
        Ok(())
    }

    /// Deletes rows that a table turns out to lack. They hold only their keys.
    pub fn absent_rows<'a>(
        &mut self,
        table: &Arc<Table>,
        rows: impl Iterator<Item = Row<'a>>,
        origin: &SourceInfo,
        now: i64,
        out: &mut Records,
    ) -> Result<()> {
        let context = self.new_epoch(origin, now);
        let plan = self.tables.get(table, &self.layout);
        let tombstone = self.layout.settings.tombstones.then_some(Op::Tombstone);
        for row in rows {
            let context = RowContext { before: Some(row), ..context };
            for op in [Op::Delete].into_iter().chain(tombstone) {
                plan.publish(op, false, &context, (&self.layout, &mut self.publisher), out)?;
            }
        }
        Ok(())
    }

    /// The records of rows as a snapshot has them, from no place in the log.
    pub fn sample_records<'a>(
        &mut self,
        table: &Arc<Table>,
        rows: impl Iterator<Item = Row<'a>>,
        out: &mut Records,
    ) -> Result<()> {
        self.snapshot_rows(table, rows, &NOWHERE, SnapshotMarker::Incremental, 0, out)
    }

    /// Fails where the table's records could not be made, whatever its rows hold.
    pub fn check(&mut self, table: &Arc<Table>) -> Result<()> {
        let template = self.tables.get(table, &self.layout).template(Op::Create, &self.layout)?;
        self.publisher.check(template, &RowContext::new(1, &NOWHERE, 0))
    }

    /// The defaults that differ from Debezium's in these tables, each with the setting that keeps Debezium's.
    pub fn changed_defaults(&self, tables: &[Arc<Table>]) -> Vec<String> {
        defaults::describe(tables, &self.layout)
    }

    /// How the table's records are read back. The error says why they do not fold to its rows.
    pub fn field_map(&mut self, table: &Arc<Table>) -> std::result::Result<FieldMap, String> {
        FieldMap::of(self.tables.get(table, &self.layout), &self.layout, &RowContext::new(1, &NOWHERE, 0))
    }

    /// Where the routers send a table's records.
    pub fn topic_of(&self, table: &TableName) -> Option<String> {
        field_map::topic(table, &self.layout, &RowContext::new(1, &NOWHERE, 0))
    }

    /// The topic of each kind of record that the table's rows make, and whether it has a key. Those that depend on a
    /// row's values are left out.
    pub fn destinations(&mut self, table: &Arc<Table>) -> Vec<(String, bool)> {
        let RecordSettings { skipped, tombstones, .. } = *self.layout.settings;
        let ops = [
            (Op::Read, true),
            (Op::Create, !skipped.create),
            (Op::Delete, !skipped.delete),
            (Op::Tombstone, !skipped.delete && tombstones),
        ];
        let plan = self.tables.get(table, &self.layout);
        let templates =
            ops.into_iter().filter(|(_, is_made)| *is_made).flat_map(|(op, _)| plan.template(op, &self.layout));
        templates.filter_map(|template| destination(template, &self.layout)).collect()
    }

    /// The same for the records that are about no row.
    pub fn other_destinations(&self, pipeline: &PipelineSettings) -> Vec<(String, bool)> {
        let settings = &self.layout.settings;
        let notices = [
            settings.transactions.then_some(Notice::Transaction),
            (settings.schema_changes && !self.layout.is_postgres())
                .then_some(Notice::SchemaChange { in_snapshot: false }),
            pipeline.heartbeat.map(|_| Notice::Heartbeat),
            pipeline.notifications.topic.clone().map(|topic| Notice::Notification { topic }),
        ];
        notices
            .into_iter()
            .flatten()
            .filter_map(|notice| destination(notice.template(&self.layout), &self.layout))
            .collect()
    }

    pub fn snapshot_schema(
        &mut self,
        change: &SchemaChange,
        origin: &SourceInfo,
        marker: SnapshotMarker,
        now: i64,
        out: &mut Records,
    ) -> Result<()> {
        let context = RowContext { marker: Some(marker), ..self.new_epoch(origin, now) };
        self.schema_change(change, context, out)
    }

    pub fn heartbeat(&mut self, now: i64, out: &mut Records) -> Result<()> {
        let nowhere = NOWHERE;
        let context = self.new_epoch(&nowhere, now);
        self.notice(Notice::Heartbeat, |_, _| {}, context, out)
    }

    pub fn notification(&mut self, topic: &str, report: &Notification, now: i64, out: &mut Records) -> Result<()> {
        let nowhere = NOWHERE;
        let context = self.new_epoch(&nowhere, now);
        let notice = Notice::Notification { topic: topic.into() };
        self.notice(notice, |_, cells| notices::push_notification(report, cells), context, out)
    }

    /// Notes the records that were made since the last call.
    pub fn report_to(&mut self, monitor: &Monitor) {
        monitor.count(self.tables.take_counts(), self.layout.losses.take_count(), self.origin.time);
    }

    /// The counts as of the last batch, to be stored with its position.
    pub fn transaction_counts(&self) -> TransactionCounts {
        self.transaction_counts.clone()
    }

    /// Takes up the counts that were stored with the position from which the log is read again.
    pub fn resume(&mut self, transaction_counts: TransactionCounts) {
        (self.transaction_counts, self.begin) = (transaction_counts, None);
    }

    /// Every call starts an epoch, since the clock has moved and the output may be another.
    fn new_epoch<'a>(&mut self, origin: &'a SourceInfo, now: i64) -> RowContext<'a> {
        self.epoch += 1;
        RowContext::new(self.epoch, origin, now)
    }

    fn event<'a>(&mut self, event: &Event, rows: &'a Rows, context: RowContext<'a>, out: &mut Records) -> Result<()> {
        let settings = &self.layout.settings;
        match *event {
            Event::Change(ref change) => self.change(change, rows, context, out),
            Event::Begin { offset, resumed } if settings.transactions => {
                self.begin = Some(offset);
                if resumed {
                    return Ok(());
                }
                self.transaction_counts = TransactionCounts::default();
                let context = RowContext { offset, begin: offset, ..context };
                self.notice(Notice::Transaction, |_, cells| notices::push_begin(cells), context, out)
            }
            Event::Commit { offset } if self.begin.is_some() => {
                self.begin = None;
                let (transaction_counts, context) =
                    (std::mem::take(&mut self.transaction_counts), RowContext { offset, ..context });
                self.notice(Notice::Transaction, |_, cells| notices::push_end(&transaction_counts, cells), context, out)
            }
            Event::Truncate { ref table, offset } if !settings.skipped.truncate => {
                let plan = self.tables.get(table, &self.layout);
                let order = self.begin.map_or((0, 0), |_| self.transaction_counts.count(&plan.label));
                let (context, first) = (RowContext { offset, order, ..context }, out.len());
                plan.publish(Op::Truncate, false, &context, (&self.layout, &mut self.publisher), out)?;
                out.note_truncate(first, &plan.label);
                Ok(())
            }
            Event::Message(ref message) => self.message(message, context, out),
            Event::Schema(ref change) => {
                self.schema_change(change, RowContext { offset: change.offset, ..context }, out)
            }
            Event::SourceInfo(_) | Event::Begin { .. } | Event::Commit { .. } | Event::Truncate { .. } => Ok(()),
        }
    }

    fn change<'a>(
        &mut self,
        change: &Change,
        rows: &'a Rows,
        context: RowContext<'a>,
        out: &mut Records,
    ) -> Result<()> {
        let (before, after) = (change.before.map(|id| rows.row(id)), change.after.map(|id| rows.row(id)));
        let mut context = RowContext { offset: change.offset, row: change.row, before, after, ..context };
        let (settings, plan) = (&self.layout.settings, self.tables.get(&change.table, &self.layout));
        let both = before.zip(after);
        let is_key_change = both.is_some_and(|(before, after)| plan.is_key_change(before, after, &mut self.scratch));

        // Of a key change, PostgreSQL's connector skips each half by its own operation; MySQL's skips the update.
        let skipped = settings.skipped;
        let by_halves = self.layout.is_postgres();
        let steps: &[(Op, bool)] = match change.operation {
            Operation::Insert => &[(Op::Create, skipped.create)],
            Operation::Delete => &[(Op::Delete, skipped.delete)],
            _ if is_key_change && by_halves => &[(Op::Delete, skipped.delete), (Op::Create, skipped.create)],
            _ if is_key_change => &[(Op::Delete, skipped.update), (Op::Create, skipped.update)],
            Operation::Update => {
                let is_idle = |(before, after)| plan.is_unchanged(before, after, &mut self.scratch);
                &[(Op::Update, skipped.update || (settings.skip_unchanged && both.is_some_and(is_idle)))]
            }
        };
        for &(op, _) in steps.iter().filter(|(_, is_skipped)| !is_skipped) {
            if self.begin.is_some() {
                context.order = self.transaction_counts.count(&plan.label);
            }
            plan.publish(op, is_key_change, &context, (&self.layout, &mut self.publisher), out)?;
            if op == Op::Delete && settings.tombstones {
                plan.publish(Op::Tombstone, is_key_change, &context, (&self.layout, &mut self.publisher), out)?;
            }
        }
        Ok(())
    }

    fn message(&mut self, message: &Message, context: RowContext<'_>, out: &mut Records) -> Result<()> {
        let is_counted = message.transactional && self.begin.is_some();
        let order = if is_counted { self.transaction_counts.count(&"LOGICAL_DECODING_MESSAGE".into()) } else { (0, 0) };
        let context = RowContext { offset: message.offset, order, ..context };
        self.notice(
            Notice::Message { is_counted },
            |layout, cells| notices::push_message(message, layout, cells),
            context,
            out,
        )
    }

    fn schema_change(&mut self, change: &SchemaChange, context: RowContext<'_>, out: &mut Records) -> Result<()> {
        if !(change.published && self.layout.settings.schema_changes) {
            return Ok(());
        }
        let push = |layout: &Layout, cells: &mut _| notices::push_schema_change(change, &layout.settings, cells);
        self.notice(Notice::SchemaChange { in_snapshot: context.marker.is_some() }, push, context, out)
    }

    fn notice(
        &mut self,
        notice: Notice,
        push_cells: impl FnOnce(&Layout, &mut Rows),
        context: RowContext<'_>,
        out: &mut Records,
    ) -> Result<()> {
        let [cells, _] = &mut self.scratch;
        cells.clear();
        push_cells(&self.layout, cells);
        let row = cells.finish_row();
        let (compiled_records, commons) = self.notices.entry(notice.clone()).or_default();
        let context = RowContext { after: Some(cells.row(row)), ..context };
        self.publisher.publish(compiled_records, commons, || Ok(notice.template(&self.layout)), &context, out)
    }

    #[cfg(test)]
    pub(super) fn plans_kept(&self) -> usize {
        self.tables.len()
    }
}

fn destination(template: RecordTemplate, layout: &Layout) -> Option<(String, bool)> {
    let (nowhere, mut scratch) = (NOWHERE, Rows::default());
    let context = RowContext::new(1, &nowhere, 0);
    let mut probe = Probe::new(&context, &mut scratch);
    let template = Chain::new(&layout.settings).apply(&layout.settings.transforms, template, &mut probe).ok()??;
    probe.trail.is_empty().then(|| (template.topic, template.key.is_some_and(|key| !key.is_null())))
}
