//! Partition DDL, which removes rows and leaves no change in the log.

use crate::source::postgres::catalog::Inventory;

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
