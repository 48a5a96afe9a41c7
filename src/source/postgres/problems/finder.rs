//! One pass over an inventory, which checks each table that has rows and then the publication's options.

use std::collections::{BTreeMap, BTreeSet};

use super::identity::{self, blocked_writes, identity_problem};
use super::problem::{Problem, Severity};
use crate::client::postgres::sql;
use crate::config::postgres::Autocreate;
use crate::source::postgres::catalog::{CatalogTable, Inventory, OPERATIONS, Publication, table_list};
use crate::source::postgres::database::Database;

/// All problems of the inventory's tables and publication.
pub fn find(database: &Database, inventory: &Inventory, distributed: &BTreeSet<u32>) -> Vec<Problem> {
    let publication = inventory.publication.as_ref();
    if publication.is_none() && !inventory.sends_all {
        return Vec::new();
    }
    let mut finder = ProblemFinder::new(database, inventory);
    if finder.to_read.is_empty() {
        let text = "no table is captured yet. Check table.include.list, whose patterns match `schema.table`";
        finder.note(Severity::Warning, None, text.into());
    }
    for table in inventory.captured().filter(|table| distributed.contains(&table.oid)) {
        let text = format!(
            "{} is distributed by Citus, so its changes are not in this server's log under its name. Capture it on \
             the workers with citus.enable_change_data_capture, or leave it out with table.exclude.list",
            table.name
        );
        finder.note(Severity::MissingChanges, Some(table), text);
    }
    inventory.leaves().for_each(|leaf| finder.check_leaf(leaf));
    inventory.foreign.iter().for_each(|table| finder.check_foreign(table));
    if let Some(publication) = publication {
        finder.check_options(publication);
    }
    finder.finish()
}

struct ProblemFinder<'a> {
    database: &'a Database,
    inventory: &'a Inventory,
    publication: Option<&'a Publication>,
    to_read: BTreeSet<u32>,
    problems: Vec<Problem>,
    /// The tables that the publication should list, and those that it must not.
    unlisted: BTreeMap<u32, &'a CatalogTable>,
    unpublishable: BTreeSet<u32>,
    /// For a captured table, the partitions or children under whose names its rows are logged, and which are not
    /// captured.
    uncaptured_children: BTreeMap<u32, (&'a CatalogTable, Vec<&'a CatalogTable>)>,
}

impl<'a> ProblemFinder<'a> {
    fn new(database: &'a Database, inventory: &'a Inventory) -> Self {
        let to_read = inventory.to_read(&database.selection).iter().map(|table| table.oid).collect();
        Self {
            database,
            inventory,
            publication: inventory.publication.as_ref(),
            to_read,
            problems: Vec::new(),
            unlisted: BTreeMap::new(),
            unpublishable: BTreeSet::new(),
            uncaptured_children: BTreeMap::new(),
        }
    }

    fn note(&mut self, severity: Severity, table: Option<&CatalogTable>, text: String) {
        let tables = table.iter().flat_map(|table| self.inventory.lineage(table)).map(|table| table.oid).collect();
        self.problems.push(Problem { tables, severity, text });
    }

    fn check_leaf(&mut self, leaf: &'a CatalogTable) {
        let inventory = self.inventory;
        let name = &leaf.name;
        let logged_as = inventory.streamed_as(leaf).filter(|_| leaf.logged);
        let reach = if self.publication.is_some_and(|publication| publication.via_root) { usize::MAX } else { 1 };
        let topmost = inventory.lineage(leaf).take(reach).filter(|above| above.captured).last();
        let Some(target) = logged_as.filter(|logged_as| logged_as.captured).or(topmost) else {
            return self.check_uncaptured(leaf, logged_as.is_some());
        };
        if !leaf.logged {
            let remedy =
                format!("Leave it out with table.exclude.list, or run ALTER TABLE {} SET LOGGED", sql::table(name));
            return self.note(
                Severity::MissingChanges,
                Some(leaf),
                format!("{name} is unlogged, so the log lacks its changes. {remedy}"),
            );
        }
        if let Some(logged_as) = logged_as.filter(|logged_as| !logged_as.captured) {
            let text = format!(
                "the log names the changes of {name} after {}, which is not captured. Add that to table.include.list",
                logged_as.name
            );
            return self.note(Severity::MissingChanges, Some(leaf), text);
        }
        match (identity_problem(self.database, inventory, self.publication, leaf, target), logged_as) {
            (Some((_, text)), None) => {
                self.unpublishable.insert(target.oid);
                self.note(Severity::MissingChanges, Some(leaf), format!("{} cannot be published: {text}", target.name));
            }
            (Some((Severity::BlockedWrites, text)), Some(_)) if self.publication.is_some_and(|it| it.all_tables) => {
                // Debezium's own setting takes a table that is only ever inserted into.
                let is_asked = self.database.settings.publication.autocreate == Autocreate::AllTables;
                self.note(
                    if is_asked && !leaf.has_identity() { Severity::Warning } else { Severity::FirstStartOnly },
                    Some(leaf),
                    text,
                );
            }
            (Some((severity, text)), Some(_)) => self.note(severity, Some(leaf), text),
            (None, None) if self.was_restricted(target) => {
                let text = format!(
                    "{} had a column list or a row filter, and is no longer in the publication. Put it back with the \
                     one that it should have: ALTER PUBLICATION {} ADD TABLE {} ...",
                    target.name,
                    sql::identifier(&self.database.settings.publication.name),
                    table_list([target])
                );
                self.note(Severity::MissingChanges, Some(target), text);
            }
            (None, None) => drop(self.unlisted.insert(target.oid, target)),
            (None, Some(logged_as)) => self.warn_of_unsent(leaf, logged_as),
        }
    }

    fn was_restricted(&self, table: &CatalogTable) -> bool {
        self.database.restricted().contains(&table.name)
    }

    fn check_uncaptured(&mut self, leaf: &'a CatalogTable, is_published: bool) {
        let publication = self.publication.filter(|_| is_published);
        if let Some(text) = publication.and_then(|publication| blocked_writes(self.inventory, publication, leaf)) {
            self.note(Severity::Warning, Some(leaf), text);
        }
        let Some(above) = self.inventory.captured_above(leaf) else { return };
        // To exclude one by name is a choice, unless a snapshot would read its rows with its parent's all the same.
        if !self.database.selection.excludes(&leaf.name) || (above.partitioned && self.to_read.contains(&above.oid)) {
            self.uncaptured_children.entry(above.oid).or_insert((above, Vec::new())).1.push(leaf);
        }
    }

    fn check_foreign(&mut self, table: &CatalogTable) {
        let Some(above) = self.inventory.captured_above(table) else { return };
        if !self.database.selection.excludes(&table.name) {
            let text = format!(
                "{} holds rows of {} and is a foreign table, so the log lacks its changes. Leave it out with \
                 table.exclude.list",
                table.name, above.name
            );
            self.note(Severity::MissingChanges, Some(above), text);
        }
    }

    fn warn_of_unsent(&mut self, leaf: &CatalogTable, logged_as: &CatalogTable) {
        if !leaf.logs_whole_rows() && self.inventory.lineage(leaf).any(CatalogTable::logs_whole_rows) {
            let text = format!(
                "the partition {} does not log whole old rows, though its parent is set to. Run ALTER TABLE {} \
                 REPLICA IDENTITY FULL",
                leaf.name,
                sql::table(&leaf.name)
            );
            self.note(Severity::Warning, Some(leaf), text);
        }
        let name = &logged_as.name;
        let selection = &self.database.selection;
        for column in identity::unsent(self.inventory, self.publication, leaf) {
            let text = format!(
                "the generated column {name}.{column} is not in the log, so it is left out of all records. Exclude it \
                 with column.exclude.list, or on PostgreSQL 18 store it and set publish_generated_columns on the \
                 publication"
            );
            if selection.lists_column(name, column) && self.problems.last().is_none_or(|last| last.text != text) {
                self.note(Severity::Warning, Some(logged_as), text);
            }
        }
    }

    fn check_options(&mut self, publication: &Publication) {
        let settings = &self.database.settings.publication;
        let quoted = sql::identifier(&publication.name);
        let lacks = |operation: &&str| {
            settings.required_operations.contains(operation) && !publication.operations.contains(operation)
        };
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
            self.note(if is_tolerable { Severity::FirstStartOnly } else { Severity::WrongRecords }, None, text);
        }
        if settings.via_root && !publication.via_root {
            let text = format!(
                "publish.via.partition.root has no effect on the publication {}, which exists. Run ALTER PUBLICATION \
                 {quoted} SET (publish_via_partition_root = true)",
                publication.name
            );
            let matters = self.inventory.captured().any(|table| table.partitioned);
            self.note(if matters { Severity::FirstStartOnly } else { Severity::Warning }, None, text);
        }
    }

    fn finish(mut self) -> Vec<Problem> {
        for (above, uncaptured_children) in std::mem::take(&mut self.uncaptured_children).into_values() {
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
                names(&uncaptured_children)
            );
            self.note(Severity::MissingChanges, Some(above), text);
        }
        let unlisted: Vec<_> =
            self.unlisted.into_values().filter(|table| !self.unpublishable.contains(&table.oid)).collect();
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
            self.problems.push(Problem {
                tables,
                severity: if is_asked { Severity::AwaitingTables } else { Severity::MissingChanges },
                text,
            });
        }
        self.problems.dedup();
        self.problems
    }
}

fn names(tables: &[&CatalogTable]) -> String {
    const MOST: usize = 10;
    let more = (tables.len() > MOST).then(|| format!("{} more", tables.len() - MOST));
    tables.iter().take(MOST).map(|table| table.name.to_string()).chain(more).collect::<Vec<_>>().join(", ")
}
