//! Warnings of rows that the stream will not show, and of writes that a publication makes the server refuse.

use super::catalog::{Definition, Described, Inventory, Listed};
use super::publication::Publication;
use super::{Database, sql};
use crate::config::Selection;
use crate::config::postgres::Plugin;
use crate::model::Kind;

/// Marks the gaps that harm the database's own users.
pub const WRITES_BLOCKED: &str = "the server refuses to update or delete its rows";

/// What is amiss as things stand.
pub fn gaps(database: &Database, inventory: &Inventory, publication: Option<&Publication>) -> Vec<String> {
    let settings = &database.settings.publication;
    let mut gaps = Vec::new();
    let to_read = inventory.to_read(&database.selection);
    if to_read.is_empty() {
        gaps.push("no table is captured yet. Check table.include.list, whose patterns match `schema.table`".into());
    }
    gaps.extend(to_read.iter().filter_map(|table| unstreamed(database, inventory, table)));
    let checks_identity = publication.map(|publication| publication.operations.iter().any(|name| *name != "insert"));
    for table in inventory.all().filter(|table| !table.partitioned) {
        let Some(carrier) = inventory.streamed_as(table) else { continue };
        let (name, quoted) = (&table.name, sql::table(&table.name));
        let remedy = format!("Give it a primary key, or run ALTER TABLE {quoted} REPLICA IDENTITY FULL");
        if !table.has_identity() && checks_identity == Some(true) {
            let publication = &settings.name;
            gaps.push(format!(
                "{name} has no replica identity, so {WRITES_BLOCKED} while it is in the publication \
                 {publication}. {remedy}"
            ));
        } else if !table.has_identity() && checks_identity.is_none() && table.captured {
            gaps.push(format!(
                "{name} has no replica identity, so the plugin sends nothing of its updates and deletes. {remedy}"
            ));
        } else if table.identity != "f"
            && inventory.lineage(table).any(|above| above.identity == "f")
            && carrier.captured
        {
            gaps.push(format!(
                "the partition {name} does not log whole old rows, though its parent is set to. Run \
                 ALTER TABLE {quoted} REPLICA IDENTITY FULL"
            ));
        }
    }
    let Some(publication) = publication else { return gaps };
    for operation in
        settings.operations.iter().filter(|name| **name != "truncate" && !publication.operations.contains(name))
    {
        gaps.push(format!(
            "the publication {} does not publish {operation}s. Add them with ALTER PUBLICATION ... SET (publish = ...)",
            settings.name
        ));
    }
    if settings.via_root && !publication.via_root {
        gaps.push(format!(
            "publish.via.partition.root has no effect on the publication {}, which exists. Run ALTER \
             PUBLICATION ... SET (publish_via_partition_root = true)",
            settings.name
        ));
    }
    for table in publication.filtered.iter().filter_map(|&oid| inventory.get(oid)).filter(|table| table.captured) {
        gaps.push(format!(
            "the publication has a row filter on {}, which snapshots do not apply. Give them the same \
             condition in snapshot.select.statement.overrides",
            table.name
        ));
    }
    gaps
}

/// The setting that has the plugin send only some changes of a table.
pub fn sieve(database: &Database, publication: Option<&Publication>, table: &Listed) -> Option<String> {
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
    match OPERATIONS.iter().find(|operation| !publication.operations.contains(operation)) {
        Some(operation) => Some(format!("the publication {name} does not publish {operation}s")),
        None => publication.filtered.contains(&table.oid).then(|| format!("the publication {name} filters its rows")),
    }
}

fn unstreamed(database: &Database, inventory: &Inventory, table: &Listed) -> Option<String> {
    let why = match inventory.streamed_as(table) {
        Some(carrier) if carrier.oid == table.oid => return None,
        Some(root) => {
            format!("the log names it after {}, which is not captured. Add that to table.include.list", root.name)
        }
        None if !table.logged => "it is unlogged. Run ALTER TABLE ... SET LOGGED".into(),
        None if table.partitioned => "the log names its partitions, which are not captured. Capture those, or use \
                 publish.via.partition.root=true"
            .into(),
        None if database.ephemeral => {
            "it has no replica identity. Give it a primary key, or REPLICA IDENTITY FULL".into()
        }
        None => {
            let (publication, quoted) = (sql::identifier(&database.settings.publication.name), sql::table(&table.name));
            format!(
                "it is not in the publication. Run ALTER PUBLICATION {publication} ADD TABLE \
                 {quoted}, then {}",
                snapshot(table)
            )
        }
    };
    Some(format!("the changes of {} are not streamed: {why}", table.name))
}

/// What the changes of a streamed table will lack.
pub fn shortfalls(database: &Database, streamed: &Definition, today: Option<&Described>) -> Vec<String> {
    let Database { settings, selection, .. } = database;
    let (table, name, mut shortfalls) = (&streamed.table, &streamed.table.name, Vec::new());
    for column in today.iter().flat_map(|today| &today.definition.table.columns) {
        if column.generated
            && table.column_index(&column.name).is_none()
            && selection.captures_column(name, &column.name)
        {
            shortfalls.push(format!(
                "the generated column {name}.{} is not in the log, so only snapshots have it. Exclude it with \
                 column.exclude.list, or on PostgreSQL 18 set publish_generated_columns on the publication",
                column.name
            ));
        }
    }
    if !streamed.identity_full && table.key.iter().any(|column| !table.identity.contains(column)) {
        shortfalls.push(format!(
            "the replica identity of {name} lacks a column of its key, so a delete cannot name the row. Use REPLICA \
             IDENTITY DEFAULT or FULL, or make the identity the key in message.key.columns"
        ));
    }
    if streamed.identity_full && today.is_some_and(|today| today.key_deferrable) {
        shortfalls.push(format!(
            "the key of {name} is deferrable. If two rows ever share it, as `SET id = id + 1` makes them, whatever \
             keeps rows by key loses one. Make it NOT DEFERRABLE, or take a snapshot after such an update"
        ));
    }
    let may_be_nan = |kind: &Kind| matches!(kind, Kind::Float | Kind::Double | Kind::Decimal { .. });
    if settings.plugin == Plugin::Wal2json
        && table.columns.iter().any(|column| may_be_nan(&column.kind))
        && settings.slot.parameters.iter().all(|(option, _)| option != "numeric-data-types-as-string")
    {
        shortfalls.push(
            "wal2json sends NaN and the infinities as NULL. Use pgoutput, or with wal2json 2.6 or later set \
             slot.stream.params=numeric-data-types-as-string=true"
                .into(),
        );
    }
    shortfalls
}

fn snapshot(table: &Listed) -> String {
    format!("`rowtide snapshot CONFIG {}`", table.name)
}

/// What happened between two inventories that no change event tells of. Tables are compared by OID, since one that
/// is dropped and made again keeps its name but not its place in a publication.
pub fn changes(before: &Inventory, after: &Inventory, selection: &Selection) -> Vec<String> {
    let mut changes = Vec::new();
    if before == after {
        return changes;
    }
    for table in after.to_read(selection) {
        let (name, command) = (&table.name, snapshot(table));
        let earlier = before.get(table.oid);
        match (earlier.map(|earlier| earlier.captured && earlier.streamed), table.streamed) {
            (Some(false), true) => {
                changes.push(format!("{name} has joined the stream, which lacks its earlier rows. Run {command}"));
            }
            (Some(true), false) => {
                changes.push(format!(
                    "{name} has left the publication, so its changes are not streamed. Add it again, then run {command}"
                ));
            }
            (None, false) => {
                changes.push(format!(
                    "the new table {name} is not in the publication, so its changes are not streamed. \
                     Add it, then run {command}"
                ));
            }
            (None, true) if !after.streams_every_table() => {
                changes.push(format!(
                    "the new table {name} has joined the stream, which lacks any rows from before that. Run {command}"
                ));
            }
            _ => {}
        }
    }
    let root = |inventory: &Inventory, oid| {
        let root = inventory.streamed_as(inventory.get(oid)?)?;
        after
            .get(root.oid)
            .filter(|root| root.oid != oid && root.captured && before.get(root.oid).is_some_and(|root| root.streamed))
    };
    for table in after.all().filter(|table| !table.partitioned) {
        let Some(root_now) = root(after, table.oid) else { continue };
        let what = match before.get(table.oid) {
            Some(earlier) if root(before, table.oid) == Some(root_now) && earlier.file == table.file => continue,
            Some(_) if root(before, table.oid) == Some(root_now) => {
                "was truncated or rewritten; no event deletes any rows that it lost"
            }
            _ => "was attached; no event shows any rows that it had",
        };
        changes.push(format!("the partition {} of {} {what}. See {}", table.name, root_now.name, snapshot(root_now)));
    }
    for table in before.all().filter(|table| !table.partitioned) {
        if let Some(root_then) =
            root(before, table.oid).filter(|&then| then.streamed && root(after, table.oid) != Some(then))
        {
            let (name, parent, command) = (&table.name, &root_then.name, snapshot(root_then));
            changes.push(format!(
                "the partition {name} of {parent} was detached or dropped; no event deletes its rows. See {command}"
            ));
        }
    }
    changes
}
