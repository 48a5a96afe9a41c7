//! What an undo cannot take back, or would set off a second time, by the source's catalog.
//!
//! An undo is played with foreign keys, and on PostgreSQL triggers and rules, turned off. It is then exact if every row
//! that changed is in the log, and nothing runs all the same.

use foldhash::{HashMap, HashSet};

use super::grants::TriggerGrants;
use crate::model::{Action, Edit, Error, LogLocation, Operation, Result, Rows, TableName};

pub const WAIVER: &str = "To print it all the same, set sql.allow.inexact=true";

#[derive(Default)]
pub struct SideEffects {
    by_table: HashMap<TableName, Vec<SideEffect>>,
    /// PostgreSQL's tables that have a trigger, a rule or a foreign key.
    pub triggered: HashSet<TableName>,
    /// PostgreSQL's tables whose key is deferrable, so that two rows may have had the same for a while.
    pub loosely_keyed: HashSet<TableName>,
    /// MySQL's account, where it may not see every trigger.
    pub grants: Option<TriggerGrants>,
}

#[derive(Clone)]
pub struct SideEffect {
    /// The logged change whose undo it spoils.
    pub operation: Operation,
    pub cascade: Option<Cascade>,
    pub cause: String,
    pub remedy: String,
}

#[derive(Clone)]
pub struct Cascade {
    /// The parent's columns, of which an update must change one.
    pub columns: Vec<String>,
    /// The MySQL server that logs the rows of its own cascades, though not those of a primary's.
    pub logged_by: Option<u32>,
}

/// A foreign key that changes the child's rows at this change of the parent's.
pub struct ForeignKey {
    pub name: String,
    pub child: TableName,
    pub operation: Operation,
    pub cascade: Cascade,
}

impl SideEffects {
    pub fn add(&mut self, table: TableName, effect: SideEffect) {
        self.by_table.entry(table).or_default().push(effect);
    }

    /// `what` runs at a statement of the `played` kind.
    pub fn add_trigger(&mut self, table: TableName, what: &str, played: Operation, remedy: &str) {
        let operation = match played {
            Operation::Insert => Operation::Delete,
            Operation::Update => Operation::Update,
            Operation::Delete => Operation::Insert,
        };
        let cause = format!("playing the undo would run {what}");
        self.add(table, SideEffect { operation, cascade: None, cause, remedy: remedy.into() });
    }

    /// For a key whose changes to the child do not reach the undo, for the reason `why`.
    pub fn add_cascade(&mut self, parent: TableName, key: &ForeignKey, why: &str, remedy: &str) {
        let cause = format!("its foreign key {} may have changed rows of {}, {why}", key.name, key.child);
        let operation = key.operation;
        let cascade = Some(key.cascade.clone());
        self.add(parent, SideEffect { operation, cascade, cause, remedy: remedy.into() });
    }

    /// Fails where the inverse of the edit would not give the old state.
    pub fn check(&self, edit: &Edit, rows: &Rows) -> Result<()> {
        let operation = match edit.action {
            Action::Insert(_) => Operation::Insert,
            Action::Update { .. } => Operation::Update,
            Action::Delete(_) => Operation::Delete,
            Action::Declare | Action::Read(_) | Action::Truncate => return Ok(()),
        };
        let table = &edit.table.name;
        let refuse = |cause: &str, remedy: &str| {
            Error::fatal(
                format!("a change of {table} cannot be undone exactly: {cause}"),
                format!("{remedy}. {WAIVER}"),
            )
        };
        if self.grants.as_ref().is_some_and(|grants| !grants.cover(table)) {
            return Err(refuse(
                "this account cannot see whether the table has triggers, which would run again",
                "Run the undo with an account that has the TRIGGER privilege on the table",
            ));
        }
        let mut effects = self.by_table.get(table).into_iter().flatten();
        let applies = |effect: &&SideEffect| {
            effect.operation == operation && effect.cascade.as_ref().is_none_or(|it| it.is_unlogged_at(edit, rows))
        };
        effects.find(applies).map_or(Ok(()), |effect| Err(refuse(&effect.cause, &effect.remedy)))
    }
}

impl Cascade {
    fn is_unlogged_at(&self, edit: &Edit, rows: &Rows) -> bool {
        if let LogLocation::Mysql { checks_foreign_keys, server_id, .. } = edit.origin.location
            && (!checks_foreign_keys || self.logged_by == Some(server_id))
        {
            return false;
        }
        let Action::Update { before: Some(before), after } = edit.action else { return true };
        let values = edit.table.columns.iter().zip(rows.row(before).iter().zip(rows.row(after).iter()));
        let mut changed = values.filter(|(_, (old, new))| new.is_known() && old != new);
        changed.any(|(column, _)| self.columns.iter().any(|name| name.eq_ignore_ascii_case(&column.name)))
    }
}
