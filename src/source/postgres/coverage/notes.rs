//! What the stream shows of a table's shortcomings as it meets them, and what it cannot show of partitions.

use super::flaws::generated_key;
use crate::model::{Error, Result};
use crate::source::postgres::Database;
use crate::source::postgres::catalog::{Definition, Described, Inventory, Publication};

/// The setting that has the plugin send only some changes.
pub fn sieve(database: &Database, publication: Option<&Publication>) -> Option<String> {
    const OPERATIONS: [&str; 3] = ["insert", "update", "delete"];
    let sifts = |(option, value): &&(String, String)| match option.as_str() {
        "origin" => !value.eq_ignore_ascii_case("any"),
        "filter-origins" => !value.is_empty(),
        "actions" => OPERATIONS.iter().any(|operation| !value.contains(operation)),
        _ => false,
    };
    if let Some((option, _)) = database.settings.slot.parameters.iter().find(sifts) {
        return Some(format!("`{option}` in slot.stream.params leaves some changes out"));
    }
    let (publication, name) = (publication?, &database.settings.publication.name);
    let operation = OPERATIONS.iter().find(|operation| !publication.operations.contains(operation))?;
    Some(format!("the publication {name} does not publish {operation}s"))
}

/// Fails where the log lacks a generated column of the key. `described` is the catalog's table as of the same position.
pub fn check_key(database: &Database, streamed: &Definition, described: &Described) -> Result<()> {
    let table = &described.definition.table;
    if !table.columns.iter().any(|column| column.generated) {
        return Ok(());
    }
    let key = match database.settings.verbatim {
        true => table.identity.clone(),
        false => database.selection.key_columns(table),
    };
    let mut columns = key.iter().map(|&index| &table.columns[index]);
    let unsent = columns.find(|column| column.generated && streamed.table.column_index(&column.name).is_none());
    unsent.map_or(Ok(()), |column| {
        Err(Error::fatal(generated_key(&table.name.to_string(), &column.name), "Nothing was skipped"))
    })
}

/// What the changes of a streamed table will lack.
pub fn shortfall(streamed: &Definition, today: Option<&Described>) -> Option<String> {
    let name = &streamed.table.name;
    (streamed.identity_full && today?.key_deferrable).then(|| {
        format!(
            "the key of {name} is deferrable. If two rows ever share it, as `SET id = id + 1` makes them, whatever \
             keeps rows by key loses one. Make it NOT DEFERRABLE, or take a snapshot after such an update"
        )
    })
}

/// The rows that have left a table which is published through its root, between two inventories and with no event.
pub fn partition_changes(before: &Inventory, after: &Inventory) -> Vec<String> {
    let root = |inventory: &Inventory, oid| {
        let root = inventory.streamed_as(inventory.get(oid)?)?;
        after.get(root.oid).filter(|root| root.oid != oid && root.captured && root.streamed)
    };
    let mut changes = Vec::new();
    for table in before.leaves() {
        let Some(root_then) = root(before, table.oid) else { continue };
        let what = match after.get(table.oid).filter(|_| root(after, table.oid) == Some(root_then)) {
            Some(now) if now.file == table.file => continue,
            Some(_) => "was truncated or rewritten; no event deletes any rows that it lost",
            None => "was detached or dropped; no event deletes its rows",
        };
        changes
            .push(format!("the partition {} of {} {what}. See `rowtide verify --repair`", table.name, root_then.name));
    }
    changes
}
