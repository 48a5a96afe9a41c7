//! From events to typed rows, for the sinks that write tables. It takes the place of the encoder there.

mod seen;
mod view;

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::encoder::NOWHERE;
use super::table::Op;
use crate::config::Config;
use crate::config::record::Skipped;
use crate::config::sink::{RowRules, STATE_TABLE};
use crate::model::{
    Action, AttachmentChange, Attachments, Batch, Change, Edit, Edits, Error, Event, Operation, Result, Row, Rows,
    SchemaChange, SourceInfo, Table, TableName,
};
use crate::monitor::{Counts, Monitor};
use seen::Seen;
use view::{Rules, View};

pub struct RowProjector {
    rules: Rules,
    skipped: Skipped,
    tables: HashMap<TableName, Known>,
    seen: Seen,
    /// The last origin of the log.
    origin: Arc<SourceInfo>,
    /// The tables that have counts.
    counted: Vec<TableName>,
}

/// The latest version of a table. A weak reference keeps its address from being given out again.
struct Known {
    source: Weak<Table>,
    /// `None` for a table of rowtide's own.
    view: Option<View>,
    counts: Counts,
    /// Whether its columns have been noted, and if so whether only for a snapshot.
    noted: Option<bool>,
}

impl RowProjector {
    pub fn new(config: &Config, sink: RowRules) -> Self {
        let (connector, record) = (&config.connector, &config.record);
        let (selection, columns) = (connector.selection.clone(), record.columns.clone());
        Self {
            rules: Rules { engine: connector.engine, selection, columns, sink },
            skipped: record.skipped,
            tables: HashMap::default(),
            seen: Seen::default(),
            origin: Arc::new(NOWHERE),
            counted: Vec::new(),
        }
    }

    /// Takes what it stored out of `attachments`.
    pub fn restore(mut self, attachments: &mut Attachments) -> Result<Self> {
        self.seen = Seen::restore(attachments)?;
        Ok(self)
    }

    /// The table as the sink gets it, if it does.
    pub fn view(&mut self, table: &Arc<Table>) -> Result<Option<Arc<Table>>> {
        Ok(self.known(table)?.view.as_ref().map(|view| view.table.clone()))
    }

    pub fn edit(&mut self, batch: &Batch, out: &mut Edits) -> Result<()> {
        for event in &batch.events {
            match event {
                Event::SourceInfo(origin) => self.origin = Arc::new(origin.clone()),
                Event::Change(change) => self.change(change, &batch.rows, out)?,
                Event::Truncate { table, offset } if !self.skipped.truncate => {
                    self.push(table, Op::Truncate, (self.origin.clone(), *offset), out, |_, _| Ok(Action::Truncate))?;
                }
                Event::Schema(change) => self.review_ddl(change)?,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn declare(&mut self, table: &Arc<Table>, origin: &SourceInfo, out: &mut Edits) -> Result<()> {
        self.note(table, false)?;
        let (action, offset, origin) = (Action::Declare, origin.offset, Arc::new(origin.clone()));
        out.list.extend(self.view(table)?.map(|table| Edit { table, action, origin, offset }));
        Ok(())
    }

    /// Rows that a snapshot has read or, if they `are_gone`, the keys of those that the table turns out to lack.
    pub fn snapshot_rows<'a>(
        &mut self,
        table: &Arc<Table>,
        mut rows: impl Iterator<Item = Row<'a>>,
        are_gone: bool,
        origin: &SourceInfo,
        out: &mut Edits,
    ) -> Result<()> {
        let origin = Arc::new(origin.clone());
        let (op, action): (_, fn(_) -> _) =
            if are_gone { (Op::Delete, Action::Delete) } else { (Op::Read, Action::Read) };
        rows.try_for_each(|row| {
            let copy = |view: &View, out: &mut Rows| view.copy_with_key(Some(row), out).map(action);
            self.push(table, op, (origin.clone(), origin.offset), out, copy)
        })
    }

    /// What the next checkpoint must store, and the tables that must be read again with it.
    pub fn take_column_changes(&mut self) -> (Vec<AttachmentChange>, Vec<TableName>) {
        (std::mem::take(&mut self.seen.changes), std::mem::take(&mut self.seen.stale))
    }

    /// Notes the edits that were made since the last call.
    pub fn report_to(&mut self, monitor: &Monitor) {
        let counts = self.counted.drain(..).filter_map(|name| {
            Some((name.to_string().into(), std::mem::take(&mut self.tables.get_mut(&name)?.counts)))
        });
        monitor.count(counts, 0, self.origin.time);
    }

    /// DDL can remove or rewrite rows, as the drop of a partition does.
    fn review_ddl(&self, change: &SchemaChange) -> Result<()> {
        let starts = |words: &str| change.ddl.get(..words.len()).is_some_and(|start| start.eq_ignore_ascii_case(words));
        if starts("truncate") || starts("create") && !starts("create or replace") {
            return Ok(());
        }
        for name in change.touched.iter().filter(|name| self.rules.selection.captures_table(name)) {
            if self.rules.sink.refuses_ddl {
                return Err(Error::fatal(
                    format!("the range has DDL on {name}, and the log does not have the rows that this changed"),
                    "Undo a range without that, or leave the table out with table.exclude.list. If it changed no row, \
                     set sql.allow.inexact=true",
                ));
            }
            tracing::warn!("DDL on {name} is not passed on; the sink sees only its later rows");
        }
        Ok(())
    }

    fn change(&mut self, change: &Change, rows: &Rows, out: &mut Edits) -> Result<()> {
        let (before, after) = (change.before.map(|id| rows.row(id)), change.after.map(|id| rows.row(id)));
        let op = match change.operation {
            Operation::Insert if !self.skipped.create => Op::Create,
            Operation::Update if !self.skipped.update => Op::Update,
            Operation::Delete if !self.skipped.delete => Op::Delete,
            _ => return Ok(()),
        };
        self.push(&change.table, op, (self.origin.clone(), change.offset), out, |view, out| {
            Ok(match change.operation {
                Operation::Insert => Action::Insert(view.copy_with_key(after, out)?),
                Operation::Delete => Action::Delete(view.copy_with_key(before, out)?),
                Operation::Update => Action::Update {
                    before: before.map(|row| view.copy(row, out)),
                    after: view.copy_with_key(after, out)?,
                },
            })
        })
    }

    fn push(
        &mut self,
        table: &Arc<Table>,
        op: Op,
        (origin, offset): (Arc<SourceInfo>, u64),
        out: &mut Edits,
        action: impl FnOnce(&View, &mut Rows) -> Result<Action>,
    ) -> Result<()> {
        self.note(table, op == Op::Read)?;
        let Some(Known { view: Some(view), counts, .. }) = self.tables.get_mut(&table.name) else { return Ok(()) };
        let action = action(view, &mut out.rows)?;
        out.list.push(Edit { table: view.table.clone(), action, origin, offset });
        let is_first = *counts == Counts::default();
        counts[op.counted_as()] += 1;
        self.counted.extend(is_first.then(|| table.name.clone()));
        Ok(())
    }

    /// A snapshot may spell a type otherwise than the log, and so must not be able to ask for another of itself.
    fn note(&mut self, table: &Arc<Table>, only_if_new: bool) -> Result<()> {
        let keeps_copies = self.rules.sink.keeps_copies;
        if let Known { view: Some(view), noted, .. } = self.known(table)?
            && keeps_copies
            && noted.is_none_or(|for_snapshot| for_snapshot && !only_if_new)
        {
            *noted = Some(only_if_new);
            let view = view.table.clone();
            self.seen.note(&view, only_if_new);
        }
        Ok(())
    }

    fn known(&mut self, table: &Arc<Table>) -> Result<&mut Known> {
        let earlier = self.tables.get(&table.name);
        if !earlier.is_some_and(|known| std::ptr::eq(known.source.as_ptr(), &**table)) {
            let is_own = self.rules.selection.is_signal_table(&table.name) || table.name.name == STATE_TABLE;
            let mut view = (!is_own).then(|| View::of(table, &self.rules)).transpose()?;
            if let Some((view, earlier)) = view.as_mut().zip(earlier.and_then(|known| known.view.as_ref()))
                && view.table == earlier.table
            {
                view.table = earlier.table.clone();
            }
            let counts = earlier.map(|known| known.counts).unwrap_or_default();
            self.tables.insert(table.name.clone(), Known { source: Arc::downgrade(table), view, counts, noted: None });
        }
        Ok(self.tables.get_mut(&table.name).expect("it was there, or has just been put there"))
    }
}
