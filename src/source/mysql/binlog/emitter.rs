//! Turns the released events of a transaction into a batch's events, less those that an earlier connection delivered.

use std::sync::Arc;

use foldhash::HashMap;

use super::assembler::{Stamp, Transaction};
use super::doubts;
use super::events::Statement;
use super::frames::{Frames, kind};
use super::rows::RowsEvent;
use super::spool::Entry;
use super::table_map::Layout;
use crate::client::mysql::cursor::{Cursor, Malformed};
use crate::model::{Batch, Change, Event, LogLocation, Result, Rows, SchemaChange, SourceInfo};
use crate::source::mysql::catalog::{self, Catalog, Doubt, Inquiry, Visibility};
use crate::source::mysql::gtid::Gtid;
use crate::source::mysql::position::PartialTransaction;

#[derive(Default)]
struct Count {
    rows: HashMap<Arc<str>, u64>,
    statements: u64,
}

pub struct Emitter {
    pub catalog: Catalog,
    /// Asked of the server once a write has been logged as a statement.
    pub visibility: Option<Visibility>,
    /// Whether the server may log a row id of its own after a table's columns.
    pub has_row_ids: bool,
    /// By their table maps, less the id: that changes whenever the server reopens a table, as it does all the time
    /// with thousands of them. `None` for what the lists name but is no table, as a MariaDB sequence.
    known: HashMap<Box<[u8]>, Option<Arc<Layout>>>,
    /// By the table ids of the transaction at hand.
    layouts: HashMap<u64, Option<Arc<Layout>>>,
    /// Of the transaction at hand: all that any connection has delivered, and how much of that is still to come again.
    delivered: Count,
    repeated: Count,
    query: Option<Arc<str>>,
    checks_foreign_keys: bool,
    /// The time of the transaction's last origin; `None` if the next event needs a new one.
    announced: Option<i64>,
}

/// The transaction whose events are being emitted, and the file that it lies in.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub transaction: &'a Transaction,
    pub frames: &'a Frames,
}

impl Emitter {
    pub fn new(catalog: Catalog) -> Self {
        let (delivered, repeated, known, layouts) = Default::default();
        Self {
            catalog,
            visibility: None,
            has_row_ids: false,
            known,
            layouts,
            delivered,
            repeated,
            query: None,
            checks_foreign_keys: true,
            announced: None,
        }
    }

    pub fn begin(&mut self, context: Context<'_>, earlier: Option<PartialTransaction>, batch: &mut Batch) {
        for count in [&mut self.delivered, &mut self.repeated] {
            count.rows.clear();
            count.statements = 0;
            if let Some(earlier) = &earlier {
                count.rows.extend(earlier.rows.clone());
                count.statements = earlier.statements;
            }
        }
        (self.query, self.announced) = (None, None);
        self.layouts.clear();
        if let Some(begin) = context.transaction.begin {
            self.announce(context, begin, batch);
            batch.events.push(Event::Begin { offset: begin.offset, resumed: earlier.is_some() });
        }
    }

    pub fn commit(&mut self, context: Context<'_>, end: Stamp, batch: &mut Batch) {
        if context.transaction.begin.is_some() {
            self.announce(context, end, batch);
            batch.events.push(Event::Commit { offset: end.offset });
        }
    }

    pub fn progress(&self, transaction: &Transaction) -> PartialTransaction {
        PartialTransaction {
            gtid: transaction.gtid.as_ref().map(Gtid::text),
            rows: self.delivered.rows.clone().into_iter().collect(),
            statements: self.delivered.statements,
        }
    }

    /// With a doubt, nothing of the entry has been emitted. It must come again after [`Self::conclude`].
    #[inline]
    pub fn emit(&mut self, context: Context<'_>, entry: Entry<'_>, batch: &mut Batch) -> Result<Option<Doubt>> {
        match entry.kind {
            // A statement may have written to tables that know no rollback.
            kind::QUERY | kind::COMPRESSED_QUERY | kind::EXECUTE_LOAD_QUERY => {
                self.statement(context, entry, batch).map(|()| None)
            }
            _ if entry.undone => Ok(None),
            kind::TABLE_MAP => self.table_map(entry.body, batch),
            kind::ROWS_QUERY | kind::ANNOTATE_ROWS => {
                let text = entry.body.get((entry.kind == kind::ROWS_QUERY).into()..).unwrap_or_default();
                (self.query, self.announced) = (Some(catalog::shown_query(text, context.frames.version).into()), None);
                Ok(None)
            }
            _ => self.rows(context, entry, batch),
        }
    }

    pub fn conclude(&mut self, inquiry: &Inquiry, batch: &mut Batch) -> Result<()> {
        self.catalog.conclude(inquiry, &mut batch.attachments)?;
        self.known.clear();
        for layout in self.layouts.values_mut() {
            if let Some(probe) = layout.as_ref().and_then(|layout| layout.probe.as_ref()) {
                *layout = Layout::new(&probe.map, &mut self.catalog, self.has_row_ids)?.map(Arc::new);
            }
        }
        Ok(())
    }

    #[inline]
    fn announce(&mut self, Context { transaction, frames }: Context<'_>, stamp: Stamp, batch: &mut Batch) {
        let time = transaction.time.unwrap_or(i64::from(stamp.time) * 1_000_000);
        if self.announced.replace(time) != Some(time) {
            let mut location = location(transaction, frames.file.clone(), self.query.clone());
            if let LogLocation::Mysql { checks_foreign_keys, .. } = &mut location {
                *checks_foreign_keys = self.checks_foreign_keys;
            }
            batch.events.push(Event::SourceInfo(SourceInfo { time, offset: stamp.offset, location }));
        }
    }

    fn table_map(&mut self, body: &[u8], batch: &mut Batch) -> Result<Option<Doubt>> {
        let mut map = Cursor(body);
        let id = map.uint(6)?;
        let layout = match self.known.get(map.0) {
            Some(layout) => layout.clone(),
            None => {
                if let doubt @ Some(_) =
                    doubts::of_table(body, &mut self.catalog, self.has_row_ids, &mut batch.attachments)?
                {
                    return Ok(doubt);
                }
                let layout = Layout::new(body, &mut self.catalog, self.has_row_ids)?.map(Arc::new);
                self.known.entry(map.0.into()).or_insert(layout).clone()
            }
        };
        self.layouts.insert(id, layout);
        Ok(None)
    }

    fn rows(&mut self, context: Context<'_>, entry: Entry<'_>, batch: &mut Batch) -> Result<Option<Doubt>> {
        let event = RowsEvent::read(entry.kind, entry.body)?;
        if event.checks_foreign_keys != self.checks_foreign_keys {
            (self.checks_foreign_keys, self.announced) = (event.checks_foreign_keys, None);
        }
        self.announce(context, Stamp { time: entry.time, offset: entry.offset }, batch);
        let layout = self.layouts.get(&event.table_id).ok_or(Malformed("rows that came without their table map"))?;
        let Some(layout) = layout else { return Ok(None) };
        if let Some(probe) = &layout.probe
            && let doubt @ Some(_) = probe.doubt(&event, context.frames.version)?
        {
            return Ok(doubt);
        }
        let mut images = event.images(layout, context.frames.version)?;
        let mut row = 0;
        if let Some(repeated) = self.repeated.rows.get_mut(&layout.name) {
            let mut dropped = Rows::default();
            while *repeated > 0 && images.next(&mut dropped)?.is_some() {
                (*repeated, row) = (*repeated - 1, row + 1);
            }
        }
        let first = row;
        while let Some((before, after)) = images.next(&mut batch.rows)? {
            let (table, operation) = (layout.shape.table.clone(), event.operation);
            batch.events.push(Event::Change(Change { table, operation, before, after, offset: entry.offset, row }));
            row += 1;
        }
        *self.delivered.rows.entry(layout.name.clone()).or_default() += u64::from(row - first);
        Ok(None)
    }

    fn statement(&mut self, context: Context<'_>, entry: Entry<'_>, batch: &mut Batch) -> Result<()> {
        if self.repeated.statements > 0 {
            self.repeated.statements -= 1;
            return Ok(());
        }
        self.delivered.statements += 1;
        let (offset, server) = (entry.offset, context.frames.version);
        let mut statement = Statement::read(entry.kind, entry.body)?;
        statement.spell_emptying_as_truncate(server)?;
        let query = statement.query(server)?;
        if let Some(visibility) = &self.visibility {
            self.catalog.check_indirect_writes(&query, statement.databases(server)?.as_deref(), visibility)?;
        }
        let (truncated, changes) = match self.catalog.apply_and_note_triggers(&query, &mut batch.attachments)? {
            catalog::Statement::Write(tables) if !tables.is_empty() => {
                return Err(catalog::logged_as_statement(&tables));
            }
            catalog::Statement::Truncate(table, change) => (Some(table), vec![change]),
            catalog::Statement::Schema(changes) => (None, changes),
            catalog::Statement::Write(_) | catalog::Statement::Ignored => return Ok(()),
        };
        // Each later statement's rows bring their table maps again.
        self.known.clear();
        self.layouts.clear();
        self.announce(context, Stamp { time: entry.time, offset }, batch);
        if let Some(name) = truncated.filter(|name| self.catalog.captures(name)) {
            batch.events.push(Event::Truncate { table: self.catalog.table(&name)?.table.clone(), offset });
        }
        batch
            .events
            .extend(changes.into_iter().map(|change| Event::Schema(Box::new(SchemaChange { offset, ..change }))));
        Ok(())
    }
}

pub fn location(transaction: &Transaction, file: Arc<str>, query: Option<Arc<str>>) -> LogLocation {
    let gtid = transaction.gtid.as_ref().map(Gtid::text);
    LogLocation::Mysql {
        server_id: transaction.server_id,
        gtid,
        file,
        thread: transaction.thread,
        query,
        checks_foreign_keys: true,
    }
}
