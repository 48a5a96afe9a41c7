//! Which tables a write that was logged as a statement may reach, through views, triggers and routines too.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Catalog;
use super::store::{Store, program_key, program_prefix};
use crate::model::{Result, TableName};

pub const VIEW: &str = "view";
pub const TRIGGER: &str = "trigger";
pub const ROUTINE_KINDS: [&str; 2] = ["function", "procedure"];

/// The names that some SQL may write and call. Not all of them exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteTargets {
    pub tables: BTreeSet<TableName>,
    pub routines: BTreeSet<TableName>,
}

/// A view, a trigger or a routine. It is stored, without its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub kind: String,
    /// The table that a trigger is on.
    pub table: Option<TableName>,
    pub reach: WriteTargets,
}

/// `reach` with all that it leads to by the programs in `stores`.
pub(super) fn follow(mut reach: WriteTargets, stores: &[&Store]) -> Result<WriteTargets> {
    let mut seen = WriteTargets::default();
    loop {
        let mut programs: Vec<Program> = Vec::new();
        if let Some(table) = reach.tables.pop_first() {
            for store in stores.iter().filter(|_| !seen.tables.contains(&table)) {
                programs.extend(store.get(&program_key(VIEW, &table))?);
                programs.extend(triggers_on(store, &table)?.into_iter().map(|(_, trigger)| trigger));
            }
            seen.tables.insert(table);
        } else if let Some(routine) = reach.routines.pop_first() {
            for store in stores.iter().filter(|_| !seen.routines.contains(&routine)) {
                for kind in ROUTINE_KINDS {
                    programs.extend(store.get(&program_key(kind, &routine))?);
                }
            }
            seen.routines.insert(routine);
        } else {
            return Ok(seen);
        }
        for program in programs {
            reach.tables.extend(program.reach.tables);
            reach.routines.extend(program.reach.routines);
        }
    }
}

fn triggers_on(store: &Store, table: &TableName) -> Result<Vec<(String, Program)>> {
    let mut triggers = Vec::new();
    for key in store.keys(&program_prefix(TRIGGER, &table.namespace)) {
        let trigger = store.get::<Program>(&key)?;
        triggers.extend(trigger.filter(|trigger| trigger.table.as_ref() == Some(table)).map(|found| (key, found)));
    }
    Ok(triggers)
}

impl Catalog {
    /// The captured tables among those that `reach` leads to.
    pub(super) fn reached(&self, reach: WriteTargets) -> Result<Vec<TableName>> {
        Ok(self.captured_among(follow(reach, &[&self.store])?.tables))
    }

    pub(super) fn captured_among(&self, names: impl IntoIterator<Item = TableName>) -> Vec<TableName> {
        let may_exist = |name: &TableName| self.has_table(name) || matches!(self.could_see(&name.namespace), Ok(false));
        names.into_iter().filter(|name| self.captures(name) && may_exist(name)).collect()
    }

    /// Each with its key in the store.
    pub(super) fn triggers_on(&self, table: &TableName) -> Result<Vec<(String, Program)>> {
        if self.has_table(table) { triggers_on(&self.store, table) } else { Ok(Vec::new()) }
    }
}
