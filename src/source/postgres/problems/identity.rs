//! Problems of replica identities and keys: the server would refuse a table's writes, or the log would not say
//! which row has changed.

use super::problem::Severity;
use crate::client::postgres::sql;
use crate::source::postgres::catalog::{CatalogTable, Inventory, Publication};
use crate::source::postgres::database::Database;

/// What is wrong with streaming the rows of `leaf` under the name of `logged_as`, whether they are or not.
pub fn identity_problem(
    database: &Database,
    inventory: &Inventory,
    publication: Option<&Publication>,
    leaf: &CatalogTable,
    logged_as: &CatalogTable,
) -> Option<(Severity, String)> {
    let name = &leaf.name;
    let settings = &database.settings;
    let needs = |operation| settings.publication.required_operations.contains(&operation);
    if let Some(text) = unlogged_column(database, inventory, publication, leaf, logged_as) {
        return Some((Severity::WrongRecords, text));
    }
    match publication {
        Some(publication) if let Some(text) = blocked_writes(inventory, publication, leaf) => {
            return Some((Severity::BlockedWrites, text));
        }
        None if !leaf.has_identity() && (needs("update") || needs("delete")) => {
            let cause =
                format!("{name} has no replica identity, so the plugin sends nothing of its updates and deletes");
            return Some((Severity::MissingChanges, format!("{cause}. {}", give_identity(leaf))));
        }
        _ => {}
    }
    let identity = leaf.identity_index().filter(|_| needs("delete"))?;
    let column = key(database, logged_as).iter().find(|column| !identity.columns.contains(column))?;
    let text = format!(
        "the replica identity of {name} lacks {column}, a column of its records' key, so a delete could not name the \
         row. Set message.key.columns={}:{}, or run ALTER TABLE {} REPLICA IDENTITY FULL",
        logged_as.name,
        identity.columns.join(","),
        sql::table(name)
    );
    Some((Severity::WrongRecords, text))
}

/// The columns by which the sink knows a row.
fn key<'a>(database: &Database, table: &'a CatalogTable) -> &'a [String] {
    let own = table.indexes.first().map(|index| &index.columns[..]);
    let named = Some(&table.named_key[..]).filter(|named| !named.is_empty());
    let key = match database.settings.verbatim {
        true => table.identity_index().map(|index| &index.columns[..]).or(own).or(named),
        false => named.or(own),
    };
    key.unwrap_or_default()
}

/// The generated columns that the plugin does not send.
pub fn unsent<'a>(
    inventory: &'a Inventory,
    publication: Option<&'a Publication>,
    table: &'a CatalogTable,
) -> impl Iterator<Item = &'a String> {
    let is_unsent = move |column: &&String| {
        publication.is_some_and(|publication| {
            let list = inventory.entry_over(publication, table).and_then(|entry| entry.columns.as_ref());
            !list.map_or(publication.generated, |list| list.contains(column))
        })
    };
    table.stored_columns.iter().filter(is_unsent).chain(&table.virtual_columns)
}

fn unlogged_column(
    database: &Database,
    inventory: &Inventory,
    publication: Option<&Publication>,
    leaf: &CatalogTable,
    logged_as: &CatalogTable,
) -> Option<String> {
    let name = &logged_as.name;
    let key = key(database, logged_as);
    if let Some(column) = unsent(inventory, publication, leaf).find(|column| key.contains(column)) {
        return Some(generated_key(&name.to_string(), column));
    }
    let is_published = |column: &&String| publication.is_none() && database.selection.lists_column(name, column);
    let column = leaf.virtual_columns.iter().find(is_published)?;
    Some(format!(
        "the plugin would send NULL for the virtual column {name}.{column}. Leave it out with column.exclude.list, or \
         use plugin.name=pgoutput"
    ))
}

pub fn generated_key(table: &str, column: &str) -> String {
    format!(
        "the key of {table} has the generated column {column}, which the log leaves out, so rows would share a key. \
         Name other unique columns in message.key.columns and set REPLICA IDENTITY FULL, leave the table out with \
         table.exclude.list, or on PostgreSQL 18 set publish_generated_columns = stored on the publication"
    )
}

fn give_identity(table: &CatalogTable) -> String {
    let quoted = sql::table(&table.name);
    match table.indexes.iter().any(|index| index.primary && index.immediate) {
        true => format!("Run ALTER TABLE {quoted} REPLICA IDENTITY DEFAULT"),
        false if table.virtual_columns.is_empty() => {
            format!("Give it a primary key, or run ALTER TABLE {quoted} REPLICA IDENTITY FULL")
        }
        false => format!("Run ALTER TABLE {quoted} ADD PRIMARY KEY (...)"),
    }
}

/// Why the server refuses to update or delete the table's rows while the publication has it, with the remedy.
pub fn blocked_writes(inventory: &Inventory, publication: &Publication, table: &CatalogTable) -> Option<String> {
    if !publication.needs_identity() {
        return None;
    }
    let quoted = sql::table(&table.name);
    let entry = inventory.entry_over(publication, table);
    let identity = table.identity_index().map_or(&[][..], |index| &index.columns);
    let in_identity = |column: &&String| table.logs_whole_rows() || identity.contains(column);
    let list = entry.and_then(|entry| entry.columns.as_ref());
    let mut filtered_by = entry.iter().flat_map(|entry| entry.filtered_by.iter().flatten());
    let use_key = || format!("give it a primary key and run ALTER TABLE {quoted} REPLICA IDENTITY DEFAULT");
    let (cause, remedy) = if !table.has_identity() {
        ("has no replica identity".into(), give_identity(table))
    } else if list.is_some() && table.logs_whole_rows() {
        let remedy = format!("Publish all its columns and use column.exclude.list, or {}", use_key());
        ("has REPLICA IDENTITY FULL beside a column list".into(), remedy)
    } else if let Some(column) = list.and_then(|list| identity.iter().find(|column| !list.contains(column))) {
        (format!("has {column} in its replica identity but not in its column list"), "Add it to that list".into())
    } else if let Some(column) = filtered_by.find(|column| !in_identity(column)) {
        let remedy = format!("Filter by other columns, or run ALTER TABLE {quoted} REPLICA IDENTITY FULL");
        (format!("has a row filter on {column}, which is not in its replica identity"), remedy)
    } else if let Some(column) = table.virtual_columns.iter().find(in_identity) {
        let remedy = format!("Make the column STORED, or {}", use_key());
        (format!("has the virtual generated column {column} in its replica identity"), remedy)
    } else if let Some(column) = unsent(inventory, Some(publication), table).find(in_identity)
        && inventory.knows_generated
    {
        let name = sql::identifier(&publication.name);
        let remedy = format!("Run ALTER PUBLICATION {name} SET (publish_generated_columns = stored)");
        (format!("has the unpublished generated column {column} in its replica identity"), remedy)
    } else {
        return None;
    };
    Some(format!(
        "{} {cause}, so the server refuses to update or delete its rows while it is in the publication {}. {remedy}",
        table.name, publication.name
    ))
}
