//! What is to be changed on the server, and what will be amiss even then. `check` prints what a run acts on.
//!
//! No step makes the server refuse a write that it takes now. Nothing is taken from a publication while the database
//! has another pgoutput slot, since the server does not record which publication a slot is read with.

use std::collections::BTreeSet;

use super::identity;
use crate::client::postgres::{Session, column, sql};
use crate::config::postgres::Autocreate;
use crate::model::Result;
use crate::source::postgres::catalog::{CatalogTable, Inventory, OPERATIONS, Publication, PublicationEntry};
use crate::source::postgres::coverage::{self, Gap, Harm};
use crate::source::postgres::database::Database;

/// A URL's run reads the publication that has its slot's name.
const SERVER: &str = "SELECT pg_catalog.pg_is_in_recovery() AS standby,
    EXISTS (SELECT FROM pg_catalog.pg_replication_slots WHERE slot_name = $1::text::name) AS has_slot,
    EXISTS (SELECT FROM pg_catalog.pg_replication_slots
        WHERE database = current_database() AND plugin = 'pgoutput' AND slot_name <> $1::text::name
            AND NOT (temporary AND slot_name IN (SELECT pubname FROM pg_catalog.pg_publication))) AS has_neighbours";

#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    Start,
    /// A look while the stream runs, with a test for the tables that the stream has not had yet.
    Round(&'a (dyn Fn(&CatalogTable) -> bool + Sync)),
}

pub struct Plan {
    /// As it is once the plan has been carried out.
    pub inventory: Inventory,
    pub has_slot: bool,
    /// They set replica identities, and the publication's options.
    pub statements: Vec<String>,
    /// It makes the publication, if that is missing.
    pub creation: Option<String>,
    /// `ADD TABLE …` and `DROP TABLE …`, a table each, so that one table's lock holds no other back.
    entries: Vec<String>,
    pub gaps: Vec<Gap>,
}

/// What may be done to the publication.
#[derive(Clone, Copy, Default)]
struct Licence {
    add_tables: bool,
    drop_tables: bool,
    widen_options: bool,
    narrow_options: bool,
}

impl Plan {
    /// A plan to carry out, by the tables as they are now.
    pub async fn make(database: &Database, session: &Session, occasion: Occasion<'_>) -> Result<Self> {
        Self::of(database, session, database.inventory(session).await?, occasion).await
    }

    /// What a start would do, by the inventory that its checks share. It is never carried out.
    pub async fn preview(database: &Database, session: &Session) -> Result<Self> {
        Self::of(database, session, database.checked_inventory(session).await?, Occasion::Start).await
    }

    async fn of(database: &Database, session: &Session, inventory: Inventory, occasion: Occasion<'_>) -> Result<Self> {
        let server = session.query_one(SERVER, &[&database.settings.slot.name]).await?;
        let mut plan = Self {
            inventory,
            has_slot: column(&server, "has_slot")?,
            statements: Vec::new(),
            creation: None,
            entries: Vec::new(),
            gaps: Vec::new(),
        };
        let is_start = matches!(occasion, Occasion::Start);
        if !column::<bool>(&server, "standby")? {
            let licence = licence(database, plan.inventory.publication.as_ref(), column(&server, "has_neighbours")?);
            let setting = plan.set_options(database, licence);
            // An identity is judged under the new options, and must be there before they are.
            plan.set_identities(database, occasion);
            plan.statements.extend(setting);
            if plan.inventory.publication.is_some() {
                plan.drop_tables(licence, is_start);
                plan.add_tables(database, licence);
            } else if is_start {
                plan.create(database);
            }
            plan.inventory.find_streamed();
        }
        plan.gaps.extend(coverage::gaps(database, &plan.inventory, &coverage::distributed(session).await?));
        Ok(plan)
    }

    /// Whether the server is as the config wants it already.
    pub fn is_met(&self) -> bool {
        let has_publication = self.inventory.sends_all || self.inventory.publication.is_some();
        has_publication && self.creation.is_none() && self.statements.is_empty() && self.entries.is_empty()
    }

    pub fn entry_changes(&self) -> impl Iterator<Item = String> {
        let name = self.inventory.publication.as_ref().map(|publication| sql::identifier(&publication.name));
        let name = name.unwrap_or_default();
        self.entries.iter().map(move |change| format!("ALTER PUBLICATION {name} {change}"))
    }

    fn set_identities(&mut self, database: &Database, occasion: Occasion<'_>) {
        if database.settings.identities.is_empty() {
            return;
        }
        let is_due = |table: &&CatalogTable| if let Occasion::Round(is_new) = occasion { is_new(table) } else { true };
        let mut changed = Vec::new();
        for table in self.inventory.all().filter(is_due) {
            match identity::autoset(database, &self.inventory, table) {
                Ok(change) => changed.extend(change),
                Err(text) => {
                    // One that has appeared since the last run does not keep the others back.
                    let is_streamed = self.inventory.streamed_as(table).is_some();
                    let harm = if is_streamed { Harm::Wrong } else { Harm::Missing };
                    self.gaps.push(Gap { tables: vec![table.oid], harm, text });
                }
            }
        }
        for (after, statement) in changed {
            self.statements.push(statement);
            if let Some(table) = self.inventory.get_mut(after.oid) {
                *table = after;
            }
        }
    }

    fn create(&mut self, database: &Database) {
        if self.inventory.sends_all || database.settings.publication.autocreate == Autocreate::Disabled {
            return;
        }
        let publication = new_publication(database, &self.inventory);
        self.creation = Some(creation(database, &self.inventory));
        if database.settings.publication.autocreate == Autocreate::Filtered {
            let listed: Vec<_> = wanted(database, &self.inventory).iter().map(|table| table.oid).collect();
            self.note_entries(&listed, 0);
        }
        self.inventory.publication = Some(publication);
    }

    /// The statement that gives a publication of our making the options that a new one would have.
    fn set_options(&mut self, database: &Database, licence: Licence) -> Option<String> {
        let now = self.inventory.publication.as_ref().filter(|_| licence.widen_options)?;
        let new = new_publication(database, &self.inventory);
        let is_kept = |operation: &&str| {
            new.operations.contains(operation) || (!licence.narrow_options && now.operations.contains(operation))
        };
        let after = Publication {
            operations: OPERATIONS.into_iter().filter(is_kept).collect(),
            via_root: now.via_root || (new.via_root && licence.narrow_options),
            generated: new.generated,
            ..now.clone()
        };
        if after == *now {
            return None;
        }
        let inventory = &self.inventory;
        let newly_blocked = inventory.leaves().filter(|table| inventory.is_in(now, table)).filter_map(|table| {
            let autoset = identity::autoset(database, inventory, table).ok().flatten();
            let blockage = coverage::blockage(inventory, &after, autoset.as_ref().map_or(table, |(table, _)| table))?;
            let text = format!("with the operations that this config needs, {blockage}");
            let gap = Gap { tables: vec![table.oid], harm: Harm::Wrong, text };
            coverage::blockage(inventory, now, table).is_none().then_some(gap)
        });
        let newly_blocked: Vec<_> = newly_blocked.collect();
        if !newly_blocked.is_empty() {
            self.gaps.extend(newly_blocked);
            return None;
        }
        let statement = format!("ALTER PUBLICATION {} SET ({})", sql::identifier(&after.name), options(&after));
        self.inventory.publication = Some(after);
        Some(statement)
    }

    /// Takes out a table whose writes it blocks and, at a start, those that are no longer captured. Another connector
    /// that is starting has listed its tables before it has a slot, so a first start and a round leave the latter.
    fn drop_tables(&mut self, licence: Licence, is_start: bool) {
        let inventory = &self.inventory;
        let Some(publication) = inventory.publication.as_ref().filter(|_| licence.drop_tables && self.has_slot) else {
            return;
        };
        let needed: BTreeSet<_> =
            inventory.captured().flat_map(|table| inventory.lineage(table)).map(|table| table.oid).collect();
        // A root that the log names rows after stays, or one new partition would stop the changes of all the others.
        let blocked = inventory.leaves().filter(|leaf| coverage::blockage(inventory, publication, leaf).is_some());
        let reach = if publication.via_root { 1 } else { usize::MAX };
        let blocking: BTreeSet<_> =
            blocked.flat_map(|leaf| inventory.lineage(leaf).take(reach)).map(|table| table.oid).collect();
        // A column list or a row filter is somebody's own work, and would not come back with the table.
        let blocks = |table: &CatalogTable| {
            publication.made_by_rowtide && blocking.contains(&table.oid) && !table.is_restricted_in(publication)
        };
        let listed = inventory.all().filter(|table| table.entry(publication).is_some());
        let extra: Vec<_> =
            listed.filter(|table| (is_start && !needed.contains(&table.oid)) || blocks(table)).collect();
        self.entries.extend(extra.iter().map(|table| format!("DROP TABLE {}", coverage::table_list([*table]))));
        let (extra, publication): (Vec<_>, _) = (extra.iter().map(|table| table.oid).collect(), publication.oid);
        for oid in extra {
            if let Some(table) = self.inventory.get_mut(oid) {
                table.entries.retain(|entry| entry.publication != publication);
            }
        }
    }

    fn add_tables(&mut self, database: &Database, licence: Licence) {
        let Some(publication) = self.inventory.publication.as_ref().filter(|_| licence.add_tables) else { return };
        let mut lacking = lacking(database, &self.inventory, publication);
        lacking.retain(|table| table.owned);
        self.entries.extend(lacking.iter().map(|table| format!("ADD TABLE {}", coverage::table_list([*table]))));
        let (lacking, publication): (Vec<_>, _) = (lacking.iter().map(|table| table.oid).collect(), publication.oid);
        self.note_entries(&lacking, publication);
    }

    fn note_entries(&mut self, tables: &[u32], publication: u32) {
        for &oid in tables {
            if let Some(table) = self.inventory.get_mut(oid) {
                table.entries.push(PublicationEntry { publication, ..PublicationEntry::default() });
            }
        }
    }
}

fn licence(database: &Database, publication: Option<&Publication>, has_neighbours: bool) -> Licence {
    let settings = &database.settings.publication;
    let Some(publication) = publication.filter(|it| it.owned && settings.autocreate != Autocreate::Disabled) else {
        return Licence::default();
    };
    let is_ours = publication.made_by_rowtide;
    let is_private = database.ephemeral && settings.name == database.settings.slot.name;
    // A URL's run has no state that would tell which of a lasting publication's tables it has seen.
    let is_alone = is_private || !(has_neighbours || database.ephemeral);
    let keeps_list = settings.autocreate == Autocreate::Filtered && !publication.all_tables;
    let is_told = settings.autocreate_is_set && !database.ephemeral;
    Licence {
        // A subscription stops at a table that it does not know, so another's publication grows only if none can read it.
        add_tables: keeps_list && (is_ours || is_told || is_alone || !settings.named),
        drop_tables: keeps_list && is_alone && (is_ours || is_told),
        widen_options: is_ours,
        narrow_options: is_ours && is_alone,
    }
}

fn new_publication(database: &Database, inventory: &Inventory) -> Publication {
    let settings = &database.settings.publication;
    Publication {
        name: settings.name.clone(),
        all_tables: settings.autocreate == Autocreate::AllTables,
        via_root: settings.via_root,
        generated: inventory.knows_generated,
        operations: settings.operations.clone(),
        owned: true,
        made_by_rowtide: true,
        ..Publication::default()
    }
}

fn options(publication: &Publication) -> String {
    let (operations, via_root) = (publication.operations.join(", "), publication.via_root);
    let generated = if publication.generated { ", publish_generated_columns = stored" } else { "" };
    format!("publish = '{operations}', publish_via_partition_root = {via_root}{generated}")
}

/// The statement that makes the publication.
pub fn creation(database: &Database, inventory: &Inventory) -> String {
    let publication = new_publication(database, inventory);
    let tables = match database.settings.publication.autocreate {
        Autocreate::AllTables => " FOR ALL TABLES".into(),
        Autocreate::NoTables => String::new(),
        Autocreate::Filtered | Autocreate::Disabled => match coverage::table_list(wanted(database, inventory)) {
            none if none.is_empty() => none,
            tables => format!(" FOR TABLE {tables}"),
        },
    };
    format!("CREATE PUBLICATION {}{tables} WITH ({})", sql::identifier(&publication.name), options(&publication))
}

/// The tables that a new publication of the captured ones lists.
pub fn wanted<'a>(database: &Database, inventory: &'a Inventory) -> Vec<&'a CatalogTable> {
    lacking(database, inventory, &Publication { all_tables: false, ..new_publication(database, inventory) })
}

/// The captured tables that the publication lacks and can take.
///
/// A partitioned table stands for its partitions, future ones too. Unless the log is to name rows after it, it is
/// listed only if its primary key gives each of those an identity.
fn lacking<'a>(database: &Database, inventory: &'a Inventory, publication: &Publication) -> Vec<&'a CatalogTable> {
    let mut unfit = BTreeSet::new();
    for leaf in inventory.leaves() {
        let is_apart = if leaf.captured { inventory.is_in(publication, leaf) } else { !publication.via_root };
        for above in inventory.lineage(leaf).filter(|above| above.captured) {
            let carrier = if publication.via_root { above } else { leaf };
            if is_apart || coverage::flaw(database, inventory, Some(publication), leaf, carrier).is_some() {
                unfit.insert(above.oid);
            }
        }
    }
    let restricted = database.restricted();
    for table in inventory.all().filter(|table| restricted.contains(&table.name)) {
        unfit.extend(inventory.lineage(table).map(|above| above.oid));
    }
    let is_fit = |table: &CatalogTable| {
        let has_key = table.indexes.iter().any(|index| index.primary && index.immediate);
        table.captured
            && table.logged
            && !unfit.contains(&table.oid)
            && (publication.via_root || !table.partitioned || has_key)
    };
    let stands_for = |above: &CatalogTable| if publication.via_root { above.captured } else { is_fit(above) };
    let is_lacking = |table: &&CatalogTable| {
        is_fit(table) && !inventory.is_in(publication, table) && !inventory.lineage(table).skip(1).any(stands_for)
    };
    inventory.all().filter(is_lacking).collect()
}
