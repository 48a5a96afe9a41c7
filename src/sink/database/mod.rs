//! Keeps copies of the captured tables in PostgreSQL or MySQL.
//!
//! Rows commit in one transaction with the checkpoint that follows them, so no change is applied twice. MySQL commits at
//! any DDL, so that runs only between transactions.

mod buffer;
mod catalog;
mod types;
mod unsupported;

use std::sync::Arc;

use foldhash::HashMap;

use super::shared::statement::SqlDialect;
use super::{
    Ack, ExpectedOutput, OpenSink, Refusals, RowSink, Sink, SinkContext, SinkFactory, SinkInspector, StateClient,
};
use crate::client::Halt;
use crate::client::target::{SharedConnection, TargetConnection};
use crate::config::sink::{DatabaseSettings, RowRules};
use crate::model::{Action, Edit, Edits, Result, Rows, Table, TableName};
use buffer::TableBuffer;
use catalog::{TargetCatalog, TargetTable};
use unsupported::UnsupportedValue;

/// Statements are sent once about this many bytes of them have gathered.
const SEND_SIZE: usize = 512 << 10;

impl SinkFactory for DatabaseSettings {
    fn open(&self, context: &SinkContext<'_>) -> Result<OpenSink> {
        let sink = Database::open(self, context.halt)?;
        let state_client = Some(StateClient::Table(sink.connection.clone()));
        Ok(OpenSink { state_client, ..OpenSink::rows(sink, RowRules::COPIES) })
    }

    fn inspect(&self, halt: &Halt) -> Result<Box<dyn SinkInspector>> {
        Ok(Box::new(Database::open(self, halt)?))
    }
}

struct Database {
    connection: SharedConnection,
    catalog: TargetCatalog,
    dialect: SqlDialect,
    /// By the address of their version of the table. Each holds its table, so that no address is used again.
    copies: HashMap<usize, Arc<TargetTable>>,
    buffers: HashMap<TableName, TableBuffer>,
    buffered_bytes: usize,
}

impl Database {
    fn open(settings: &DatabaseSettings, halt: &Halt) -> Result<Self> {
        let connection = TargetConnection::open(settings, halt)?;
        let catalog = TargetCatalog::new(settings, &mut connection.lock())?;
        let dialect = SqlDialect::new(settings.source, settings.engine());
        Ok(Self {
            connection,
            catalog,
            dialect,
            copies: HashMap::default(),
            buffers: HashMap::default(),
            buffered_bytes: 0,
        })
    }

    /// Finds the copy of each table that has none yet; false where that takes DDL, and it `may_alter` nothing.
    fn resolve_copies(&mut self, edits: &Edits, may_alter: bool) -> Result<bool> {
        for Edit { table, .. } in &edits.list {
            if self.copies.contains_key(&address(table)) {
                continue;
            }
            let mut connection = self.connection.lock();
            let (copy, ddl) = self.catalog.plan(table, &mut connection)?;
            if !may_alter && !ddl.is_empty() {
                return Ok(false);
            }
            for statement in ddl {
                tracing::info!("in the target database: {statement}");
                connection
                    .execute(&statement)
                    .map_err(|error| error.during(format_args!("preparing {}", copy.name)))?;
            }
            if self.copies.len() == self.copies.capacity() {
                self.copies.retain(|_, copy| Arc::strong_count(&copy.statements.table) > 1);
            }
            self.copies.insert(address(table), Arc::new(copy));
        }
        Ok(true)
    }

    fn add(&mut self, edit: &Edit, rows: &Rows) -> Result<()> {
        let name = &edit.table.name;
        let copy = &self.copies[&address(&edit.table)];
        if !self.buffers.get(name).is_some_and(|buffer| Arc::ptr_eq(&buffer.copy, copy))
            && let Some(earlier) = self.buffers.insert(name.clone(), TableBuffer::new(copy.clone()))
        {
            self.send(earlier)?;
        }
        if let Some(buffer) = self.buffers.get_mut(name) {
            if let Action::Read(row) | Action::Insert(row) | Action::Update { after: row, .. } = edit.action
                && self.dialect.from_postgres != self.dialect.to_postgres
                && buffer.unsupported.is_none()
            {
                buffer.unsupported = UnsupportedValue::find(copy, rows.row(row), self.dialect);
            }
            let before = buffer.size();
            buffer.add(edit.action, rows);
            self.buffered_bytes += buffer.size().saturating_sub(before);
        }
        if self.buffered_bytes >= SEND_SIZE { self.send_all() } else { Ok(()) }
    }

    fn send_all(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        std::mem::take(&mut self.buffers).into_values().try_for_each(|buffer| self.send(buffer))
    }

    fn send(&self, mut buffer: TableBuffer) -> Result<()> {
        let unsupported = buffer.unsupported.take();
        let copy = buffer.copy.clone();
        let script = buffer.into_script();
        if script.is_empty() {
            return Ok(());
        }
        self.connection.lock().change(&script).map_err(|error| {
            let error = error.during(format_args!("writing {}", copy.name));
            if let Some(unsupported) = unsupported { unsupported.explain(error) } else { error }
        })
    }
}

impl RowSink for Database {
    fn must_commit_before(&mut self, edits: &Edits) -> Result<bool> {
        Ok(!self.resolve_copies(edits, false)?)
    }

    fn write(&mut self, edits: &Edits) -> Result<()> {
        self.resolve_copies(edits, true)?;
        edits.list.iter().try_for_each(|edit| self.add(edit, &edits.rows))
    }
}

impl Sink for Database {
    fn ack(&mut self) -> Result<Ack> {
        self.send_all().map(|()| Ack::DONE)
    }

    fn commit(&mut self) -> Result<()> {
        self.connection.lock().commit()
    }
}

impl SinkInspector for Database {
    fn review(&mut self, output: &ExpectedOutput<'_>, refusals: &mut Refusals) -> Result<()> {
        output.tables.iter().try_for_each(|table| refusals.note(self.catalog.plan(table, &mut self.connection.lock())))
    }
}

fn address(table: &Arc<Table>) -> usize {
    Arc::as_ptr(table).addr()
}
