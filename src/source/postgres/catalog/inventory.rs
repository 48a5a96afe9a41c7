//! The database's tables, how they are partitioned, and under which names the log has their changes.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::Selection;
use crate::model::{Result, TableName};
use crate::source::postgres::connection::{Session, column};

const TABLES: &str = "
SELECT c.oid, n.nspname, c.relname, c.relkind = 'p' AS partitioned, c.relpersistence = 'p' AS logged, c.relfilenode,
    c.relreplident::text AS identity, c.reltuples::int8 AS rows,
    (SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid AND c.relispartition LIMIT 1) AS parent,
    (SELECT x.relname FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid
        WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
            AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END LIMIT 1) AS index,
    c.oid IN (SELECT t.relid FROM (SELECT pubname FROM pg_catalog.pg_publication WHERE pubname = $1::text::name OFFSET 0) p,
        pg_catalog.pg_get_publication_tables(p.pubname::text) t) AS published
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND c.oid >= 16384";

const ALL_TABLES: &str = "SELECT EXISTS (SELECT FROM pg_catalog.pg_publication WHERE pubname = $1::text::name AND puballtables) AS all_tables";

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub oid: u32,
    pub name: TableName,
    pub captured: bool,
    pub partitioned: bool,
    pub parent: Option<u32>,
    pub logged: bool,
    /// It changes when the table is truncated or rewritten.
    pub file: u32,
    /// `relreplident`, and the index that it stands for.
    pub identity: String,
    pub identity_index: Option<String>,
    /// Whether the plugin sends changes under this table's name.
    pub streamed: bool,
    pub estimated_rows: u64,
}

impl Listed {
    pub fn has_identity(&self) -> bool {
        self.identity == "f" || self.identity_index.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    tables: BTreeMap<u32, Listed>,
    every_table: bool,
}

impl Inventory {
    /// Without a `publication`, the plugin is one that sends every table.
    pub async fn take(session: &Session, selection: &Selection, publication: Option<&str>) -> Result<Self> {
        let mut tables = BTreeMap::new();
        for row in session.query(TABLES, &[&publication]).await? {
            let name = TableName::new(column::<&str>(&row, "nspname")?, column::<&str>(&row, "relname")?);
            let (partitioned, logged): (bool, bool) = (column(&row, "partitioned")?, column(&row, "logged")?);
            let listed = Listed {
                oid: column(&row, "oid")?,
                captured: is_captured(selection, &name),
                name,
                partitioned,
                parent: column(&row, "parent")?,
                logged,
                file: column(&row, "relfilenode")?,
                identity: column(&row, "identity")?,
                identity_index: column(&row, "index")?,
                streamed: if publication.is_some() { column(&row, "published")? } else { logged && !partitioned },
                estimated_rows: column::<i64>(&row, "rows")?.max(0) as u64,
            };
            tables.insert(listed.oid, listed);
        }
        let every_table =
            publication.is_none() || column(&session.query_one(ALL_TABLES, &[&publication]).await?, "all_tables")?;
        Ok(Self { tables, every_table })
    }

    pub fn get(&self, oid: u32) -> Option<&Listed> {
        self.tables.get(&oid)
    }

    pub fn all(&self) -> impl Iterator<Item = &Listed> {
        self.tables.values()
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Listed> {
        self.tables.values_mut()
    }

    pub fn captured(&self) -> impl Iterator<Item = &Listed> {
        self.all().filter(|table| table.captured)
    }

    /// Whether a new table's changes are streamed from its first row on.
    pub fn streams_every_table(&self) -> bool {
        self.every_table
    }

    /// The table, its parent, and so on up to its root.
    pub fn lineage<'a>(&'a self, table: &'a Listed) -> impl Iterator<Item = &'a Listed> {
        std::iter::successors(Some(table), |table| self.get(table.parent?)).take(self.tables.len())
    }

    /// The table under whose name the log has this one's changes.
    pub fn streamed_as<'a>(&'a self, table: &'a Listed) -> Option<&'a Listed> {
        self.lineage(table).filter(|table| table.streamed).last()
    }

    /// The tables that a snapshot reads, so that each row comes once, and under the name that the log gives it.
    pub fn to_read(&self, selection: &Selection) -> Vec<&Listed> {
        let above_captured: BTreeSet<u32> =
            self.captured().flat_map(|table| self.lineage(table).skip(1)).map(|ancestor| ancestor.oid).collect();
        let holds_rows = |table: &&Listed| match self.streamed_as(table) {
            Some(carrier) if carrier.captured => carrier.oid == table.oid,
            _ => !above_captured.contains(&table.oid),
        };
        let mut tables: Vec<_> = self.captured().filter(holds_rows).collect();
        selection.sort(&mut tables, |table| &table.name);
        tables
    }
}

/// Like Debezium, this leaves out PostGIS's list of coordinate systems.
pub fn is_captured(selection: &Selection, table: &TableName) -> bool {
    table.name != "spatial_ref_sys" && selection.captures_table(table)
}
