//! Which tables a write that was logged as a statement may reach, through views, triggers and routines too.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Catalog;
use super::store::{program_key, program_prefix};
use crate::model::{Result, TableName};

pub const VIEW: &str = "view";
pub const TRIGGER: &str = "trigger";
pub const ROUTINE_KINDS: [&str; 2] = ["function", "procedure"];

/// The names that some SQL may write and call. Not all of them exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    pub tables: BTreeSet<TableName>,
    pub routines: BTreeSet<TableName>,
}

/// A view, a trigger or a routine. It is stored, without its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub kind: String,
    /// The table that a trigger is on.
    pub table: Option<TableName>,
    pub reach: Reach,
}

impl Catalog {
    /// The captured tables among those that `reach` leads to.
    pub(super) fn reached(&self, mut reach: Reach) -> Result<Vec<TableName>> {
        let mut seen = Reach::default();
        loop {
            let mut programs: Vec<Program> = Vec::new();
            if let Some(table) = reach.tables.pop_first() {
                if seen.tables.insert(table.clone()) {
                    programs.extend(self.store.get(&program_key(VIEW, &table))?);
                    programs.extend(self.triggers_on(&table)?.into_iter().map(|(_, trigger)| trigger));
                }
            } else if let Some(routine) = reach.routines.pop_first() {
                if seen.routines.insert(routine.clone()) {
                    for kind in ROUTINE_KINDS {
                        programs.extend(self.store.get(&program_key(kind, &routine))?);
                    }
                }
            } else {
                return Ok(seen
                    .tables
                    .into_iter()
                    .filter(|name| self.has_table(name) && self.captures(name))
                    .collect());
            }
            for program in programs {
                reach.tables.extend(program.reach.tables);
                reach.routines.extend(program.reach.routines);
            }
        }
    }

    /// Each with its key in the store.
    pub(super) fn triggers_on(&self, table: &TableName) -> Result<Vec<(String, Program)>> {
        let mut triggers = Vec::new();
        if self.has_table(table) {
            for key in self.store.keys(&program_prefix(TRIGGER, &table.namespace)) {
                let trigger = self.store.get::<Program>(&key)?;
                triggers
                    .extend(trigger.filter(|trigger| trigger.table.as_ref() == Some(table)).map(|found| (key, found)));
            }
        }
        Ok(triggers)
    }
}
