//! MySQL's triggers, which cannot be turned off, and its cascades, which the binlog lacks.

use std::collections::BTreeMap;

use super::grants::TriggerGrants;
use super::side_effects::{Cascade, ForeignKey, SideEffects, WAIVER};
use crate::client::mysql::{Connection, MysqlSession, Row};
use crate::config::Selection;
use crate::config::mysql::MysqlSettings;
use crate::model::{Error, Operation, Result, TableName};

const TRIGGERS: &str = "SELECT event_object_schema, event_object_table, trigger_name, event_manipulation
    FROM information_schema.triggers";
const KEY_COLUMNS: &str = "SELECT table_schema, table_name, constraint_name,
    referenced_table_schema, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL";
/// Some servers hide these from an account that may only SELECT.
const KEY_RULES: &str = "SELECT constraint_schema, table_name, constraint_name, delete_rule, update_rule
    FROM information_schema.referential_constraints";
/// From 9.6 on, cascades are run above the storage engine, and logged.
const LOGS_CASCADES: &str =
    "SHOW GLOBAL VARIABLES WHERE Variable_name = 'innodb_native_foreign_keys' AND Value = 'OFF'";

pub async fn side_effects(settings: &MysqlSettings, selection: &Selection) -> Result<SideEffects> {
    let mut conn = MysqlSession::connect(settings).await?;
    let mut effects = SideEffects::default();
    effects.grants = Some(TriggerGrants::read(conn.rows("SHOW GRANTS").await?.iter().map(|row| row.text(0))));
    for row in conn.rows(TRIGGERS).await? {
        let played = match row.text(3).as_str() {
            "INSERT" => Operation::Insert,
            "DELETE" => Operation::Delete,
            _ => Operation::Update,
        };
        let remedy = "MySQL cannot turn a trigger off, so drop it until the undo has been played";
        effects.add_trigger(table(&row, 0), &format!("the trigger {}", row.text(2)), played, remedy);
    }
    for (parent, mut key) in cascading_keys(&mut conn).await? {
        match (selection.captures_table(&parent), selection.captures_table(&key.child)) {
            (true, is_child_captured) => {
                key.cascade.logged_by.take_if(|_| !is_child_captured);
                let remedy = "Undo a range without that change, or restore those rows from a backup";
                effects.add_cascade(parent, &key, "and the undo does not have those", remedy);
            }
            (false, true) if key.cascade.logged_by.is_none() => {
                return Err(Error::fatal(
                    format!(
                        "{} cannot be undone exactly: its foreign key {} changes its rows along with those of {parent}, \
                         which is not captured, and the binlog does not show that",
                        key.child, key.name
                    ),
                    format!("Capture {parent} too. {WAIVER}"),
                ));
            }
            (false, _) => {}
        }
    }
    Ok(effects)
}

/// Each with its parent. A key whose rules are hidden counts as cascading.
async fn cascading_keys(conn: &mut MysqlSession) -> Result<Vec<(TableName, ForeignKey)>> {
    let logged_by = match conn.rows(LOGS_CASCADES).await?.is_empty() {
        true => None,
        false => conn.value("SELECT @@server_id").await?.parse().ok(),
    };
    let rules: BTreeMap<_, _> = (conn.rows(KEY_RULES).await?.iter())
        .map(|row| ((table(row, 0), row.text(2)), [row.text(3), row.text(4)]))
        .collect();
    let mut columns = BTreeMap::<_, Vec<_>>::new();
    for row in conn.rows(KEY_COLUMNS).await? {
        columns.entry(((table(&row, 0), row.text(2)), table(&row, 3))).or_default().push(row.text(5));
    }
    let mut keys = Vec::new();
    for ((id, parent), columns) in columns {
        for (index, operation) in [Operation::Delete, Operation::Update].into_iter().enumerate() {
            if !rules.get(&id).is_some_and(|rules| ["RESTRICT", "NO ACTION"].contains(&rules[index].as_str())) {
                let (child, name) = id.clone();
                let cascade = Cascade { columns: columns.clone(), logged_by };
                keys.push((parent.clone(), ForeignKey { name, child, operation, cascade }));
            }
        }
    }
    Ok(keys)
}

fn table(row: &Row, first: usize) -> TableName {
    TableName::new(row.text(first), row.text(first + 1))
}
