//! What PostgreSQL runs even for a replica's session, and the cascades into tables that are not captured.

use foldhash::HashMap;

use super::side_effects::{Cascade, ForeignKey, SideEffect, SideEffects};
use crate::client::postgres::Session;
use crate::config::Selection;
use crate::config::postgres::PostgresSettings;
use crate::model::{Error, Operation, Result, TableName};

const INHERITANCE: &str = "SELECT pn.nspname, p.relname, cn.nspname, c.relname, p.relkind
    FROM pg_inherits JOIN pg_class p ON p.oid = inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace
    JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace WHERE p.relkind IN ('r', 'p')";
/// The last column has the bits of `tgtype`, or none for what a replica's session does not run.
const TRIGGERS: &str = "SELECT nspname, relname, what, CASE WHEN enabled IN ('A', 'R') THEN events ELSE 0 END
    FROM (SELECT tgrelid, 'the trigger ' || tgname, tgenabled, tgtype::int FROM pg_trigger UNION ALL
          SELECT ev_class, 'the rule ' || rulename, ev_enabled, CASE ev_type WHEN '3' THEN 4 WHEN '4' THEN 8 ELSE 16 END
          FROM pg_rewrite WHERE ev_type <> '1') t (relation, what, enabled, events)
    JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace";
const EVENTS: [(u16, Operation); 3] = [(4, Operation::Insert), (8, Operation::Delete), (16, Operation::Update)];
/// A row for each column of the parent, and each of the two changes that cascades.
const CASCADES: &str = "SELECT pn.nspname, p.relname, cn.nspname, c.relname, conname, attname, event
    FROM pg_constraint JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
    JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
    JOIN pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey)
    JOIN LATERAL (VALUES ('delete', confdeltype), ('update', confupdtype)) r (event, rule) ON rule IN ('c', 'n', 'd')
    WHERE contype = 'f' AND conparentid = 0";

const DEFERRABLE_KEYS: &str = "SELECT nspname, relname FROM pg_index JOIN pg_class c ON c.oid = indrelid
    JOIN pg_namespace n ON n.oid = relnamespace WHERE indisprimary AND NOT indimmediate";

pub async fn side_effects(settings: &PostgresSettings, selection: &Selection) -> Result<SideEffects> {
    let session = Session::connect(settings).await?;
    let mut effects = SideEffects::default();
    // A partition's changes may come under the name of any table above it.
    let mut parents = Links::default();
    let mut partitions = Links::default();
    for [parent_schema, parent, schema, name, kind] in rows(&session, INHERITANCE).await? {
        let parent = TableName::new(parent_schema, parent);
        let child = TableName::new(schema, name);
        if kind == "p" {
            parents.entry(child.clone()).or_default().push(parent.clone());
            partitions.entry(parent).or_default().push(child);
            continue;
        }
        for (_, operation) in EVENTS {
            let cause = format!("{child} inherits from it, and the statements do not tell their rows apart");
            let remedy = "Leave the table out with table.exclude.list".into();
            effects.add(parent.clone(), SideEffect { operation, cascade: None, cause, remedy });
        }
    }
    for [schema, name, what, events] in rows(&session, TRIGGERS).await? {
        let events: u16 = events.parse().map_err(|_| Error::undecodable("a trigger's events"))?;
        for table in reachable(&parents, TableName::new(schema, name)) {
            for (_, played) in EVENTS.into_iter().filter(|(bit, _)| events & bit != 0) {
                let remedy = "It is enabled for replicas too, so disable it until the undo has been played";
                effects.add_trigger(table.clone(), &what, played, remedy);
            }
            effects.triggered.insert(table);
        }
    }
    for [schema, name] in rows(&session, DEFERRABLE_KEYS).await? {
        effects.loosely_keyed.extend(reachable(&parents, TableName::new(schema, name)));
    }
    let family =
        |table: &TableName| [reachable(&parents, table.clone()), reachable(&partitions, table.clone())].concat();
    for [parent_schema, parent, schema, child, name, column, event] in rows(&session, CASCADES).await? {
        let child = TableName::new(schema, child);
        if family(&child).iter().any(|table| selection.captures_table(table)) {
            continue;
        }
        let operation = if event == "delete" { Operation::Delete } else { Operation::Update };
        let key = ForeignKey { name, child, operation, cascade: Cascade { columns: vec![column], logged_by: None } };
        for table in family(&TableName::new(parent_schema, parent)) {
            effects.add_cascade(table, &key, "which is not captured", "Restore those rows from a backup");
        }
    }
    Ok(effects)
}

type Links = HashMap<TableName, Vec<TableName>>;

/// The table, and all that the links lead to from it.
fn reachable(links: &Links, table: TableName) -> Vec<TableName> {
    let mut found = vec![table];
    let mut next = 0;
    while let Some(table) = found.get(next) {
        found.extend_from_slice(links.get(table).map_or(&[], Vec::as_slice));
        next += 1;
    }
    found
}

async fn rows<const WIDTH: usize>(session: &Session, query: &str) -> Result<Vec<[String; WIDTH]>> {
    let rows = session.texts(query).await?.into_iter();
    rows.map(|row| row.try_into().map_err(|_| Error::undecodable("a row of the catalog"))).collect()
}
