//! The tables of which the stream has had every change since their rows were read, as the checkpoint stores them.
//!
//! A table enters the roster in the same checkpoint that owes its rows. So one that is in the publication but not in
//! the roster still has to be read, whoever added it and whenever the run was killed.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::client::postgres::{Session, column};
use crate::config::Selection;
use crate::model::{AttachmentChange, Attachments, Error, Result, TableName};
use crate::source::postgres::catalog::{self, CatalogTable, Inventory};
use crate::source::postgres::coverage::Harm;
use crate::source::postgres::database::Database;

const HEAD: &str = "roster";
const MEMBER: &str = "roster ";

/// A system column's catalog row is written once, with the table. Renaming or moving the table writes its row type's
/// anew, and attaching it writes those of its own columns. With `$2`, the index that is its replica identity must be
/// as old, since a plugin that sends every table skips the updates of one that has none.
const UNTOUCHED: &str = "SELECT c.oid FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_attribute made ON made.attrelid = c.oid AND made.attnum = -1
JOIN pg_catalog.pg_type t ON t.oid = c.reltype
WHERE c.oid = ANY ($1) AND c.relfilenode = c.oid AND t.xmin = made.xmin AND t.cmin = made.cmin
    AND NOT (c.relispartition AND NOT EXISTS (SELECT FROM pg_catalog.pg_attribute a
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND a.xmin = made.xmin AND a.cmin = made.cmin))
    AND NOT ($2 AND EXISTS (SELECT FROM pg_catalog.pg_index i
        JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indexrelid AND a.attnum = 1
        WHERE i.indrelid = c.oid AND NOT a.xmin = made.xmin
            AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END))";

/// A table with rows of its own, so a partition rather than its root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// The table that the log names its changes after.
    pub carrier: u32,
    pub name: TableName,
    /// The catalog rows through which the publication has it. While one of them lasts, no change is missed. Without
    /// any, some have been.
    pub ways: Vec<u32>,
    /// Its rows were read when it joined. That reading may not have found it under this name any more.
    pub joined_late: bool,
}

impl Member {
    /// The table as it stands, if its changes are streamed and captured.
    pub fn of(inventory: &Inventory, leaf: &CatalogTable) -> Option<Self> {
        let carrier = inventory.streamed_as(leaf).filter(|carrier| carrier.captured && leaf.logged)?;
        let ways = inventory.publication.as_ref().map_or(vec![0], |it| inventory.ways_into(it, leaf).collect());
        Some(Self { carrier: carrier.oid, name: carrier.name.clone(), ways, joined_late: false })
    }

    pub fn goes_on_as(&self, now: &Self, is_renumbered: bool) -> bool {
        self.carrier == now.carrier
            && self.ways.iter().any(|way| is_renumbered || now.ways.contains(way))
            && (self.name == now.name || !self.joined_late)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The include and exclude lists under which the roster was last complete.
    pub lists: [[String; 2]; 2],
    /// `pg_upgrade` gives a publication and its entries new OIDs, and no change is missed for that. One that was
    /// made anew cannot have missed any either, since the server cannot decode a change from when there was none.
    pub publication: Option<u32>,
    /// The names that the publication last had with a column list or a row filter. To add such a table again, or one
    /// that has taken its place, would publish what those hid.
    #[serde(default)]
    pub restricted: BTreeSet<TableName>,
}

impl Head {
    pub fn now(database: &Database, inventory: &Inventory, mut restricted: BTreeSet<TableName>) -> Self {
        if let Some(publication) = &inventory.publication {
            for table in inventory.all().filter(|table| table.entry(publication).is_some()) {
                match table.is_restricted_in(publication) {
                    true => restricted.insert(table.name.clone()),
                    false => restricted.remove(&table.name),
                };
            }
        }
        let publication = inventory.publication.as_ref().map(|publication| publication.oid);
        Self { lists: database.selection.lists(), publication, restricted }
    }

    /// Tells the plans that are made from now on.
    pub fn share(&self, database: &Database) {
        database.restricted().clone_from(&self.restricted);
    }
}

#[derive(Clone)]
pub struct Roster {
    pub head: Head,
    members: BTreeMap<u32, Member>,
    changes: Vec<AttachmentChange>,
}

impl Roster {
    pub fn restore(attachments: &Attachments) -> Result<Option<Self>> {
        let Some(head) = attachments.get(HEAD) else { return Ok(None) };
        let mut members = BTreeMap::new();
        for (name, content) in attachments {
            if let Some(oid) = name.strip_prefix(MEMBER).and_then(|oid| oid.parse().ok()) {
                members.insert(oid, parse(content)?);
            }
        }
        Ok(Some(Self { head: parse(head)?, members, changes: Vec::new() }))
    }

    pub fn get(&self, oid: u32) -> Option<&Member> {
        self.members.get(&oid)
    }

    pub fn oids(&self) -> Vec<u32> {
        self.members.keys().copied().collect()
    }

    pub fn put(&mut self, oid: u32, member: Member) {
        if self.get(oid) != Some(&member) {
            self.changes.push(attachment(format!("{MEMBER}{oid}"), &member));
            self.members.insert(oid, member);
        }
    }

    pub fn remove(&mut self, oid: u32) {
        if self.members.remove(&oid).is_some() {
            self.changes.push(AttachmentChange { name: format!("{MEMBER}{oid}"), content: None });
        }
    }

    pub fn set_head(&mut self, head: Head) {
        if self.head != head {
            self.changes.push(attachment(HEAD.into(), &head));
            self.head = head;
        }
    }

    pub fn take_changes(&mut self) -> Vec<AttachmentChange> {
        std::mem::take(&mut self.changes)
    }

    /// The selection of the last run, if that was another.
    pub fn earlier_selection(&self, database: &Database) -> Option<Selection> {
        (self.head.lists != database.selection.lists()).then(|| database.selection.with_lists(&self.head.lists))
    }
}

fn attachment(name: String, content: &impl Serialize) -> AttachmentChange {
    AttachmentChange { name, content: Some(serde_json::to_vec(content).expect("a roster is plain data").into()) }
}

fn parse<T: DeserializeOwned>(content: &Bytes) -> Result<T> {
    serde_json::from_slice(content).map_err(|error| {
        let remedy = "Run the release that wrote the state, or start once with snapshot.mode=recovery";
        Error::fatal(format!("cannot read the stored list of streamed tables: {error}"), remedy)
    })
}

/// Those of the tables that have been streamed under their present names since they were made.
pub async fn streamed_from_birth(
    session: &Session,
    inventory: &Inventory,
    leaves: &[&CatalogTable],
) -> Result<BTreeSet<u32>> {
    let is_older = |leaf: &CatalogTable| {
        let is_older = |publication| inventory.ways_into(publication, leaf).any(|way| way < leaf.oid);
        inventory.publication.as_ref().is_none_or(is_older)
    };
    let oids: Vec<_> = leaves.iter().filter(|leaf| is_older(leaf)).map(|leaf| leaf.oid).collect();
    if oids.is_empty() {
        return Ok(BTreeSet::new());
    }
    session.query(UNTOUCHED, &[&oids, &inventory.sends_all]).await?.iter().map(|row| column(row, "oid")).collect()
}

/// What a checkpoint must hold before the publication is touched: a first roster, if there is none.
/// It also refuses a table that the lists have been changed to capture, and whose changes cannot arrive.
pub async fn record_streamed_tables(database: &Database, attachments: &Attachments) -> Result<Vec<AttachmentChange>> {
    let Some(roster) = Roster::restore(attachments)? else { return first_roster(database, attachments).await };
    roster.head.share(database);
    if let Some(earlier) = roster.earlier_selection(database) {
        let session = Session::connect(&database.settings).await?;
        let Plan { inventory, gaps, .. } = Plan::preview(database, &session).await?;
        let is_newly_listed = |oid: &u32| {
            inventory.get(*oid).is_some_and(|table| table.captured && !catalog::is_captured(&earlier, &table.name))
        };
        let gaps = gaps.iter().filter(|gap| gap.harm == Harm::Missing && gap.tables.iter().any(is_newly_listed));
        let list: String = gaps.map(|gap| format!("\n- {}", gap.text)).collect();
        if !list.is_empty() {
            return Err(Error::fatal("a newly captured table is not ready", format!("Mend this:{list}")));
        }
    }
    Ok(Vec::new())
}

/// A table that has a stored definition was there for the first snapshot, or has been streamed since.
async fn first_roster(database: &Database, attachments: &Attachments) -> Result<Vec<AttachmentChange>> {
    let defined: BTreeSet<_> = catalog::stored_definitions(attachments)?.values().map(|stored| stored.oid).collect();
    let inventory = database.inventory(&Session::connect(&database.settings).await?).await?;
    let head = Head::now(database, &inventory, BTreeSet::new());
    head.share(database);
    let mut roster = Roster { changes: vec![attachment(HEAD.into(), &head)], head, members: BTreeMap::new() };
    for leaf in inventory.leaves() {
        // Any other is left for the watch to judge, unless it would be wrong to read one that is merely old.
        let is_known =
            |member: &Member| defined.contains(&member.carrier) || !database.settings.publication.fills_listed;
        if let Some(member) = Member::of(&inventory, leaf).filter(is_known) {
            roster.put(leaf.oid, member);
        }
    }
    Ok(roster.take_changes())
}
