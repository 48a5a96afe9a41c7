//! Keeps copies of the captured tables in PostgreSQL or MySQL.
//!
//! Rows commit in one transaction with the checkpoint that follows them, so no change is applied twice. MySQL commits at
//! any DDL, so that runs only between transactions.

mod catalog;
mod link;
mod misfit;
mod pending;
mod types;

use std::sync::Arc;

use foldhash::HashMap;

use super::statement::Dialect;
use super::{Receipt, Sink};
use crate::client::Halt;
use crate::config::sink::DatabaseSettings;
use crate::model::{Action, Edit, Records, Result, Table, TableName};
pub use catalog::is_table;
use catalog::{Catalog, Copy};
pub use link::{Link, MAX_IDLE_SECONDS, SharedLink};
use misfit::Misfit;
use pending::Pending;

/// Statements are sent once about this many bytes of them have gathered.
const SEND_SIZE: usize = 512 << 10;

pub struct Database {
    link: SharedLink,
    catalog: Catalog,
    dialect: Dialect,
    /// By the address of their table, which each holds.
    copies: HashMap<usize, Arc<Copy>>,
    pending: HashMap<TableName, Pending>,
    pending_size: usize,
}

impl Database {
    pub fn open(settings: &DatabaseSettings, halt: &Halt) -> Result<Self> {
        let link = Link::open(settings, halt)?;
        let catalog = Catalog::new(settings, &mut link.lock())?;
        let dialect = link.lock().dialect;
        Ok(Self { link, catalog, dialect, copies: HashMap::default(), pending: HashMap::default(), pending_size: 0 })
    }

    pub fn link(&self) -> SharedLink {
        self.link.clone()
    }

    /// Fails where the table could not be copied, and changes nothing.
    pub fn check(&mut self, table: &Arc<Table>) -> Result<()> {
        self.catalog.plan(table, &mut self.link.lock()).map(drop)
    }

    /// Finds the copy of each table that has none yet; false where that takes DDL, and it `may_alter` nothing.
    fn prepare(&mut self, records: &Records, may_alter: bool) -> Result<bool> {
        for Edit { table, .. } in &records.edits.list {
            if self.copies.contains_key(&address(table)) {
                continue;
            }
            let mut link = self.link.lock();
            let (copy, ddl) = self.catalog.plan(table, &mut link)?;
            if !may_alter && !ddl.is_empty() {
                return Ok(false);
            }
            for statement in ddl {
                tracing::info!("in the target database: {statement}");
                link.execute(&statement).map_err(|error| error.during(format_args!("preparing {}", copy.name)))?;
            }
            if self.copies.len() == self.copies.capacity() {
                self.copies.retain(|_, copy| Arc::strong_count(&copy.statements.table) > 1);
            }
            self.copies.insert(address(table), Arc::new(copy));
        }
        Ok(true)
    }

    fn add(&mut self, edit: &Edit, records: &Records) -> Result<()> {
        let (name, copy) = (&edit.table.name, &self.copies[&address(&edit.table)]);
        if !self.pending.get(name).is_some_and(|pending| Arc::ptr_eq(&pending.copy, copy))
            && let Some(earlier) = self.pending.insert(name.clone(), Pending::new(copy.clone()))
        {
            self.send(earlier)?;
        }
        if let Some(pending) = self.pending.get_mut(name) {
            if let Action::Read(row) | Action::Insert(row) | Action::Update { after: row, .. } = edit.action
                && self.dialect.from_postgres != self.dialect.to_postgres
                && pending.misfit.is_none()
            {
                pending.misfit = Misfit::find(copy, records.edits.rows.row(row), self.dialect);
            }
            let before = pending.size();
            pending.add(edit.action, &records.edits.rows);
            self.pending_size += pending.size().saturating_sub(before);
        }
        if self.pending_size >= SEND_SIZE { self.send_all() } else { Ok(()) }
    }

    fn send_all(&mut self) -> Result<()> {
        self.pending_size = 0;
        std::mem::take(&mut self.pending).into_values().try_for_each(|pending| self.send(pending))
    }

    fn send(&self, mut pending: Pending) -> Result<()> {
        let misfit = pending.misfit.take();
        let (copy, script) = (pending.copy.clone(), pending.into_script());
        if script.is_empty() {
            return Ok(());
        }
        self.link.lock().change(&script).map_err(|error| {
            let error = error.during(format_args!("writing {}", copy.name));
            if let Some(misfit) = misfit { misfit.explain(error) } else { error }
        })
    }
}

impl Sink for Database {
    fn must_commit_before(&mut self, records: &Records) -> Result<bool> {
        Ok(!self.prepare(records, false)?)
    }

    fn write(&mut self, records: &Records) -> Result<()> {
        self.prepare(records, true)?;
        records.edits.list.iter().try_for_each(|edit| self.add(edit, records))
    }

    fn receipt(&mut self) -> Receipt {
        let (sent, link) = (self.send_all(), self.link());
        Box::new(move || sent.and_then(|()| link.lock().commit()))
    }
}

fn address(table: &Arc<Table>) -> usize {
    Arc::as_ptr(table).addr()
}
