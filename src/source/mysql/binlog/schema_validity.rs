//! Checks that today's catalog can decode the rows from an earlier binlog position on, as `--from` needs.
//!
//! It can for a table that has had no DDL since, and for one whose `CREATE TABLE` is in that stretch of the binlog.

use foldhash::HashMap;

use super::assembler::Assembler;
use super::events::QueryEvent;
use super::frames::kind;
use super::table_map::TableMapHeader;
use crate::client::mysql::cursor::{Cursor, utf8};
use crate::model::{Error, Result, SchemaChange, TableChangeKind, TableName};
use crate::source::mysql::catalog::{self, Catalog};

#[derive(Clone, Copy, PartialEq)]
enum Validity {
    /// It has had rows, which are read by today's definition.
    Assumed,
    /// The log has its definition.
    Created,
    Uncertain,
}

pub struct SchemaValidity {
    /// Today's, and used only to tell which tables a statement touches.
    catalog: Catalog,
    tables: HashMap<TableName, Validity>,
    /// The tables with rows that cannot be read for certain.
    unreadable: Vec<TableName>,
    /// The binlog position just after each table's last DDL.
    last_ddl: HashMap<TableName, String>,
}

impl SchemaValidity {
    pub fn new(catalog: Catalog) -> Self {
        Self { catalog, tables: HashMap::default(), unreadable: Vec::new(), last_ddl: HashMap::default() }
    }

    /// Reads the transaction that has just ended. Rows count only if they are `wanted`.
    pub fn follow(&mut self, Assembler { spool, frames, .. }: &mut Assembler, wanted: bool) -> Result<()> {
        while let Some(entry) = spool.next()? {
            match entry.kind {
                kind::TABLE_MAP if wanted => {
                    let head = TableMapHeader::read(&mut Cursor(entry.body))?;
                    let table = self.catalog.name(utf8(head.database)?, utf8(head.table)?);
                    if *self.tables.entry(table.clone()).or_insert(Validity::Assumed) == Validity::Uncertain {
                        self.mark_unreadable(&table);
                    }
                }
                kind::QUERY | kind::COMPRESSED_QUERY => {
                    let statement = QueryEvent::read(entry.kind, entry.body)?;
                    let effect = self.catalog.apply(&statement.query(frames.version)?, &mut Vec::new())?;
                    if let catalog::StatementEffect::Schema(changes) = effect {
                        let after = format!("{}:{}", frames.file, frames.offset);
                        changes.iter().for_each(|change| self.note(change, &after));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn note(&mut self, change: &SchemaChange, after: &str) {
        // A definition that comes from another table is only as certain as that table's.
        let is_own = change.touched.len() == 1
            && !change
                .ddl
                .split(|it: char| !it.is_alphanumeric() && it != '_')
                .any(|it| it.eq_ignore_ascii_case("like"));
        let creates = change.changes.iter().any(|change| change.kind == TableChangeKind::Create);
        for table in &change.touched {
            let earlier = self.tables.get(table).copied();
            if earlier == Some(Validity::Assumed) {
                self.mark_unreadable(table);
            }
            let is_known = is_own && (creates || earlier == Some(Validity::Created));
            self.tables.insert(table.clone(), if is_known { Validity::Created } else { Validity::Uncertain });
            self.last_ddl.insert(table.clone(), after.into());
        }
    }

    fn mark_unreadable(&mut self, table: &TableName) {
        if !self.unreadable.contains(table) {
            self.unreadable.push(table.clone());
        }
    }

    pub fn verdict(self) -> Result<()> {
        let describe = |table| format!("{table} (last at {})", self.last_ddl.get(table).map_or("", String::as_str));
        match self.unreadable.iter().map(describe).collect::<Vec<_>>().join(", ") {
            tables if tables.is_empty() => Ok(()),
            tables => Err(Error::fatal(
                format!("DDL since --from makes the columns uncertain for the rows of {tables}"),
                "Give that position or a later one to --from, or leave the table out with table.exclude.list",
            )),
        }
    }
}
