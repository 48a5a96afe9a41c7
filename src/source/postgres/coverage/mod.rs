//! Which captured tables' changes cannot arrive, and whose writes a publication makes the server refuse.

mod flaws;
mod notes;

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::{CatalogTable, Inventory, OPERATIONS, Publication};
use crate::client::postgres::{Session, sql};
use crate::config::postgres::Autocreate;
use crate::model::{Error, Result};
use crate::source::postgres::database::Database;
pub use flaws::{blockage, flaw, generated_key};
pub use notes::{partition_changes, sieve};

/// A Citus worker logs a shard's changes under its table's name if it is told to. The coordinator has no shards.
const HAS_CITUS: &str = "SELECT concat_ws(' ', pg_catalog.to_regclass('pg_dist_partition') IS NOT NULL,
    pg_catalog.current_setting('citus.enable_change_data_capture', true))";
const DISTRIBUTED: &str = "SELECT logicalrelid::oid FROM pg_dist_partition";
const ON_COORDINATOR: &str = "WHERE NOT EXISTS (SELECT FROM pg_dist_local_group WHERE groupid <> 0)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// Going on would publish wrong records or do harm, so every start is refused.
    Wrong,
    /// Changes do not arrive. A first start is refused. Later the other tables go on, and the health is red.
    Missing,
    /// The server refuses writes, but the stream lacks nothing. It is met as `Missing` is.
    Blocked,
    /// The config asks for an empty publication. The health is red until somebody has listed the tables.
    Awaited,
    /// It keeps a first start back, and is no reason to alarm a connector that has run without it.
    AtFirst,
    /// It is only warned of.
    Slight,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    /// None for a gap of the whole publication.
    pub tables: Vec<u32>,
    pub harm: Harm,
    /// The cause and the remedy.
    pub text: String,
}

/// The tables whose rows Citus keeps in shards.
pub async fn distributed(session: &Session) -> Result<BTreeSet<u32>> {
    let query = match session.value::<String>(HAS_CITUS).await?.as_str() {
        "t on" => format!("{DISTRIBUTED} {ON_COORDINATOR}"),
        answer if answer.starts_with('t') => DISTRIBUTED.into(),
        _ => return Ok(BTreeSet::new()),
    };
    session.texts(&query).await?.iter().flatten().map(|oid| oid.parse().map_err(Error::undecodable)).collect()
}

/// The tables as a publication's statements list them.
pub fn table_list<'a>(tables: impl IntoIterator<Item = &'a CatalogTable>) -> String {
    let item =
        |table: &CatalogTable| format!("{}{}", if table.has_heirs { "ONLY " } else { "" }, sql::table(&table.name));
    tables.into_iter().map(item).collect::<Vec<_>>().join(", ")
}

/// What is amiss as things stand.
pub fn gaps(database: &Database, inventory: &Inventory, distributed: &BTreeSet<u32>) -> Vec<Gap> {
    let publication = inventory.publication.as_ref();
    if publication.is_none() && !inventory.sends_all {
        return Vec::new();
    }
    let mut survey = Survey::new(database, inventory);
    if survey.to_read.is_empty() {
        let text = "no table is captured yet. Check table.include.list, whose patterns match `schema.table`";
        survey.note(Harm::Slight, None, text.into());
    }
    for table in inventory.captured().filter(|table| distributed.contains(&table.oid)) {
        let text = format!(
            "{} is distributed by Citus, so its changes are not in this server's log under its name. Capture it on \
             the workers with citus.enable_change_data_capture, or leave it out with table.exclude.list",
            table.name
        );
        survey.note(Harm::Missing, Some(table), text);
    }
    inventory.leaves().for_each(|leaf| survey.leaf(leaf));
    inventory.foreign.iter().for_each(|table| survey.foreign(table));
    if let Some(publication) = publication {
        survey.options(publication);
    }
    survey.finish()
}

struct Survey<'a> {
    database: &'a Database,
    inventory: &'a Inventory,
    publication: Option<&'a Publication>,
    to_read: BTreeSet<u32>,
    gaps: Vec<Gap>,
    /// The tables that the publication should list, and those that it must not.
    unlisted: BTreeMap<u32, &'a CatalogTable>,
    flawed: BTreeSet<u32>,
    /// For a captured table, the partitions or heirs under whose names its rows are logged, and which are not captured.
    strays: BTreeMap<u32, (&'a CatalogTable, Vec<&'a CatalogTable>)>,
}

impl<'a> Survey<'a> {
    fn new(database: &'a Database, inventory: &'a Inventory) -> Self {
        let to_read = inventory.to_read(&database.selection).iter().map(|table| table.oid).collect();
        let (gaps, unlisted, flawed, strays) = Default::default();
        Self {
            database,
            inventory,
            publication: inventory.publication.as_ref(),
            to_read,
            gaps,
            unlisted,
            flawed,
            strays,
        }
    }

    fn note(&mut self, harm: Harm, table: Option<&CatalogTable>, text: String) {
        let tables = table.iter().flat_map(|table| self.inventory.lineage(table)).map(|table| table.oid).collect();
        self.gaps.push(Gap { tables, harm, text });
    }

    fn leaf(&mut self, leaf: &'a CatalogTable) {
        let (inventory, name) = (self.inventory, &leaf.name);
        let carrier = inventory.streamed_as(leaf).filter(|_| leaf.logged);
        let reach = if self.publication.is_some_and(|publication| publication.via_root) { usize::MAX } else { 1 };
        let topmost = inventory.lineage(leaf).take(reach).filter(|above| above.captured).last();
        let Some(target) = carrier.filter(|carrier| carrier.captured).or(topmost) else {
            return self.uncaptured(leaf, carrier.is_some());
        };
        if !leaf.logged {
            let remedy =
                format!("Leave it out with table.exclude.list, or run ALTER TABLE {} SET LOGGED", sql::table(name));
            return self.note(
                Harm::Missing,
                Some(leaf),
                format!("{name} is unlogged, so the log lacks its changes. {remedy}"),
            );
        }
        if let Some(carrier) = carrier.filter(|carrier| !carrier.captured) {
            let text = format!(
                "the log names the changes of {name} after {}, which is not captured. Add that to table.include.list",
                carrier.name
            );
            return self.note(Harm::Missing, Some(leaf), text);
        }
        match (flaw(self.database, inventory, self.publication, leaf, target), carrier) {
            (Some((_, text)), None) => {
                self.flawed.insert(target.oid);
                self.note(Harm::Missing, Some(leaf), format!("{} cannot be published: {text}", target.name));
            }
            (Some((Harm::Blocked, text)), Some(_)) if self.publication.is_some_and(|it| it.all_tables) => {
                // Debezium's own setting takes a table that is only ever inserted into.
                let is_asked = self.database.settings.publication.autocreate == Autocreate::AllTables;
                self.note(
                    if is_asked && !leaf.has_identity() { Harm::Slight } else { Harm::AtFirst },
                    Some(leaf),
                    text,
                );
            }
            (Some((harm, text)), Some(_)) => self.note(harm, Some(leaf), text),
            (None, None) if self.was_restricted(target) => {
                let text = format!(
                    "{} had a column list or a row filter, and is no longer in the publication. Put it back with the \
                     one that it should have: ALTER PUBLICATION {} ADD TABLE {} ...",
                    target.name,
                    sql::identifier(&self.database.settings.publication.name),
                    table_list([target])
                );
                self.note(Harm::Missing, Some(target), text);
            }
            (None, None) => drop(self.unlisted.insert(target.oid, target)),
            (None, Some(carrier)) => self.shortfalls(leaf, carrier),
        }
    }

    fn was_restricted(&self, table: &CatalogTable) -> bool {
        self.database.restricted().contains(&table.name)
    }

    fn uncaptured(&mut self, leaf: &'a CatalogTable, is_published: bool) {
        let publication = self.publication.filter(|_| is_published);
        if let Some(text) = publication.and_then(|publication| blockage(self.inventory, publication, leaf)) {
            self.note(Harm::Slight, Some(leaf), text);
        }
        let Some(above) = self.inventory.captured_above(leaf) else { return };
        // To exclude one by name is a choice, unless a snapshot would read its rows with its parent's all the same.
        if !self.database.selection.excludes(&leaf.name) || (above.partitioned && self.to_read.contains(&above.oid)) {
            self.strays.entry(above.oid).or_insert((above, Vec::new())).1.push(leaf);
        }
    }

    fn foreign(&mut self, table: &CatalogTable) {
        let Some(above) = self.inventory.captured_above(table) else { return };
        if !self.database.selection.excludes(&table.name) {
            let text = format!(
                "{} holds rows of {} and is a foreign table, so the log lacks its changes. Leave it out with \
                 table.exclude.list",
                table.name, above.name
            );
            self.note(Harm::Missing, Some(above), text);
        }
    }

    fn shortfalls(&mut self, leaf: &CatalogTable, carrier: &CatalogTable) {
        if !leaf.logs_whole_rows() && self.inventory.lineage(leaf).any(CatalogTable::logs_whole_rows) {
            let text = format!(
                "the partition {} does not log whole old rows, though its parent is set to. Run ALTER TABLE {} \
                 REPLICA IDENTITY FULL",
                leaf.name,
                sql::table(&leaf.name)
            );
            self.note(Harm::Slight, Some(leaf), text);
        }
        let (name, selection) = (&carrier.name, &self.database.selection);
        for column in flaws::unsent(self.inventory, self.publication, leaf) {
            let text = format!(
                "the generated column {name}.{column} is not in the log, so it is left out of all records. Exclude it \
                 with column.exclude.list, or on PostgreSQL 18 store it and set publish_generated_columns on the \
                 publication"
            );
            if selection.lists_column(name, column) && self.gaps.last().is_none_or(|last| last.text != text) {
                self.note(Harm::Slight, Some(carrier), text);
            }
        }
    }

    fn options(&mut self, publication: &Publication) {
        let (settings, quoted) = (&self.database.settings.publication, sql::identifier(&publication.name));
        let lacks =
            |operation: &&str| settings.needed.contains(operation) && !publication.operations.contains(operation);
        let lacking: Vec<_> = OPERATIONS.into_iter().filter(lacks).collect();
        if !lacking.is_empty() {
            let all: Vec<_> =
                OPERATIONS.into_iter().filter(|it| lacks(it) || publication.operations.contains(it)).collect();
            let text = format!(
                "the publication {} does not publish {}s. Name them in skipped.operations, or run ALTER PUBLICATION \
                 {quoted} SET (publish = '{}')",
                publication.name,
                lacking.join("s or "),
                all.join(", ")
            );
            // Debezium skips truncates unless told otherwise, so a publication that was made for it may lack them.
            let is_tolerable = lacking == ["truncate"] && !settings.operations_are_set;
            self.note(if is_tolerable { Harm::AtFirst } else { Harm::Wrong }, None, text);
        }
        if settings.via_root && !publication.via_root {
            let text = format!(
                "publish.via.partition.root has no effect on the publication {}, which exists. Run ALTER PUBLICATION \
                 {quoted} SET (publish_via_partition_root = true)",
                publication.name
            );
            let matters = self.inventory.captured().any(|table| table.partitioned);
            self.note(if matters { Harm::AtFirst } else { Harm::Slight }, None, text);
        }
    }

    fn finish(mut self) -> Vec<Gap> {
        for (above, strays) in std::mem::take(&mut self.strays).into_values() {
            let (kind, other) = match (above.partitioned, self.publication) {
                (true, Some(_)) => {
                    ("partitions", ", or set publish.via.partition.root=true to publish them under its name")
                }
                (true, None) => ("partitions", ", or use pgoutput with publish.via.partition.root=true"),
                (false, _) => ("child tables", ", or name them in table.exclude.list if only its own rows are wanted"),
            };
            let text = format!(
                "the log names the changes of {} after its {kind}, of which some are not captured: {}. Add them to \
                 the include lists{other}",
                above.name,
                names(&strays)
            );
            self.note(Harm::Missing, Some(above), text);
        }
        let unlisted: Vec<_> = self.unlisted.into_values().filter(|table| !self.flawed.contains(&table.oid)).collect();
        if let Some(publication) = self.publication.filter(|_| !unlisted.is_empty()) {
            let text = format!(
                "the changes of {} are not streamed: the publication {} lacks them, and rowtide may not add them. Leave \
                 them out with table.exclude.list, or have their owner run ALTER PUBLICATION {} ADD TABLE {}",
                names(&unlisted),
                publication.name,
                sql::identifier(&publication.name),
                table_list(unlisted.iter().copied())
            );
            let is_asked = self.database.settings.publication.autocreate == Autocreate::NoTables;
            let tables = unlisted.iter().map(|table| table.oid).collect();
            self.gaps.push(Gap { tables, harm: if is_asked { Harm::Awaited } else { Harm::Missing }, text });
        }
        self.gaps.dedup();
        self.gaps
    }
}

fn names(tables: &[&CatalogTable]) -> String {
    const MOST: usize = 10;
    let more = (tables.len() > MOST).then(|| format!("{} more", tables.len() - MOST));
    tables.iter().take(MOST).map(|table| table.name.to_string()).chain(more).collect::<Vec<_>>().join(", ")
}
