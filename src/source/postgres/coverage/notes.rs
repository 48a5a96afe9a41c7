//! What the stream shows of a table's shortcomings as it meets them, and what it cannot show of partitions.

use crate::source::postgres::catalog::{Inventory, Publication};
use crate::source::postgres::database::Database;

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
