//! What must be in place before a slot is made: replica identities, and the publication.
//!
//! pgoutput reads a publication as of each change, so one made after the slot cannot decode what came before it.

use std::collections::BTreeSet;

use super::catalog::{Inventory, Listed};
use super::connection::{Session, column};
use super::{Database, EPHEMERAL_PREFIX, coverage, sql};
use crate::config::postgres::{Autocreate, ReplicaIdentity};
use crate::model::{Error, Result};

const PUBLICATION: &str = "SELECT puballtables, pubviaroot, pubinsert, pubupdate, pubdelete,
    ARRAY(SELECT prrelid FROM pg_catalog.pg_publication_rel WHERE prpubid = p.oid) AS members,
    ARRAY(SELECT prrelid FROM pg_catalog.pg_publication_rel r
        WHERE prpubid = p.oid AND to_jsonb(r) ->> 'prqual' IS NOT NULL) AS filtered
FROM pg_catalog.pg_publication p WHERE pubname = $1::text::name";

/// The publications of runs that were killed. A live run has a connection with the name of its publication.
const ORPHANS: &str = "SELECT pubname::text FROM pg_catalog.pg_publication
    WHERE pubname ~ ('^' || $1 || '[0-9a-f]{32}$') AND pg_catalog.pg_get_userbyid(pubowner) = current_user
        AND NOT EXISTS (SELECT FROM pg_catalog.pg_stat_activity WHERE application_name = 'rowtide ' || pubname)";

#[derive(Debug)]
pub struct Publication {
    pub all_tables: bool,
    pub via_root: bool,
    /// Which of `insert`, `update` and `delete` it publishes.
    pub operations: Vec<&'static str>,
    /// The tables that it lists by name, and those of them that have a row filter.
    pub members: Vec<u32>,
    pub filtered: Vec<u32>,
}

pub async fn find(session: &Session, name: &str) -> Result<Option<Publication>> {
    let Some(row) = session.query(PUBLICATION, &[&name]).await?.pop() else { return Ok(None) };
    let mut operations = Vec::new();
    for operation in ["insert", "update", "delete"] {
        operations.extend(column::<bool>(&row, &format!("pub{operation}"))?.then_some(operation));
    }
    Ok(Some(Publication {
        all_tables: column(&row, "puballtables")?,
        via_root: column(&row, "pubviaroot")?,
        operations,
        members: column(&row, "members")?,
        filtered: column(&row, "filtered")?,
    }))
}

/// Makes what the settings ask for, and warns of what the stream will lack. Says whether it made the publication.
pub async fn prepare(database: &Database, session: &Session) -> Result<bool> {
    let mut created = false;
    if !session.is_standby().await? {
        set_identities(database, session).await?;
        if let Some(name) = database.publication() {
            match find(session, name).await? {
                Some(publication) => align(database, session, name, &publication).await?,
                None => {
                    create(database, session, name).await?;
                    created = true;
                }
            }
        }
    }
    let publication = match database.publication() {
        Some(name) => Some(find(session, name).await?.ok_or_else(|| missing(name))?),
        None => None,
    };
    let inventory = database.inventory(session).await?;
    coverage::gaps(database, &inventory, publication.as_ref()).into_iter().for_each(|gap| database.warn_once(gap));
    Ok(created)
}

pub fn missing(name: &str) -> Error {
    let remedy = format!(
        "On the primary, run CREATE PUBLICATION {} FOR TABLE ...; or correct publication.name",
        sql::identifier(name)
    );
    Error::fatal(format!("the publication {name} does not exist"), remedy)
}

/// A statement that waits for a lock holds up everybody who comes after it, so it gives up soon and is tried again.
async fn alter(session: &Session, statement: &str) -> Result<()> {
    let shown: String = statement.chars().take(300).collect();
    let outcome = session.execute(&format!("SET LOCAL lock_timeout = '2s'; {statement}")).await;
    outcome.map(|()| tracing::info!("ran {shown}")).map_err(|error| error.during(format_args!("running {shown}")))
}

async fn set_identities(database: &Database, session: &Session) -> Result<()> {
    let rules = &database.settings.identities;
    if rules.is_empty() {
        return Ok(());
    }
    for table in database.inventory(session).await?.captured() {
        let name = table.name.to_string();
        let mut matching = rules.iter().filter(|(tables, _)| tables.matches(&name)).map(|(_, identity)| identity);
        let Some(wanted) = matching.next() else { continue };
        if matching.any(|other| other != wanted) {
            let cause = format!("replica.identity.autoset.values gives {name} two identities");
            return Err(Error::fatal(cause, "Change its patterns so that only one matches"));
        }
        let clause = match (wanted, table.identity.as_str()) {
            (ReplicaIdentity::Default, "d") | (ReplicaIdentity::Full, "f") | (ReplicaIdentity::Nothing, "n") => {
                continue;
            }
            (ReplicaIdentity::Index(index), "i") if table.identity_index.as_ref() == Some(index) => continue,
            (ReplicaIdentity::Default, _) => "DEFAULT".into(),
            (ReplicaIdentity::Full, _) => "FULL".into(),
            (ReplicaIdentity::Nothing, _) => "NOTHING".into(),
            (ReplicaIdentity::Index(index), _) => format!("USING INDEX {}", sql::identifier(index)),
        };
        alter(session, &format!("ALTER TABLE {} REPLICA IDENTITY {clause}", sql::table(&table.name))).await?;
    }
    Ok(())
}

/// The tables that a publication of the captured ones lists.
pub fn wanted<'a>(database: &Database, inventory: &'a Inventory) -> Vec<&'a Listed> {
    let lacking = inventory.all().filter(|table| database.ephemeral && !table.partitioned && !table.has_identity());
    let would_block: BTreeSet<u32> =
        lacking.flat_map(|table| inventory.lineage(table)).map(|table| table.oid).collect();
    inventory.captured().filter(|table| table.logged && !would_block.contains(&table.oid)).collect()
}

fn table_list<'a>(tables: impl IntoIterator<Item = &'a Listed>) -> String {
    tables.into_iter().map(|table| format!("ONLY {}", sql::table(&table.name))).collect::<Vec<_>>().join(", ")
}

async fn create(database: &Database, session: &Session, name: &str) -> Result<()> {
    let settings = &database.settings.publication;
    if database.ephemeral {
        for orphan in session.query(ORPHANS, &[&EPHEMERAL_PREFIX]).await? {
            drop(session, column(&orphan, "pubname")?).await?;
        }
    }
    let tables = match settings.autocreate {
        Autocreate::Disabled => return Err(missing(name)),
        Autocreate::AllTables => " FOR ALL TABLES".into(),
        Autocreate::NoTables => String::new(),
        Autocreate::Filtered => match table_list(wanted(database, &database.inventory(session).await?)) {
            none if none.is_empty() => none,
            tables => format!(" FOR TABLE {tables}"),
        },
    };
    let options =
        format!("publish = '{}', publish_via_partition_root = {}", settings.operations.join(", "), settings.via_root);
    alter(session, &format!("CREATE PUBLICATION {}{tables} WITH ({options})", sql::identifier(name))).await
}

/// Adds and drops single tables, which keeps the others' column lists and row filters.
async fn align(database: &Database, session: &Session, name: &str, publication: &Publication) -> Result<()> {
    if database.settings.publication.autocreate != Autocreate::Filtered || publication.all_tables || database.ephemeral
    {
        return Ok(());
    }
    let inventory = database.inventory(session).await?;
    let members: BTreeSet<u32> = publication.members.iter().copied().collect();
    let extra: Vec<_> = inventory.all().filter(|table| !table.captured && members.contains(&table.oid)).collect();
    let mut lacking = wanted(database, &inventory);
    lacking
        .retain(|table| !members.contains(&table.oid) && (!extra.is_empty() || inventory.streamed_as(table).is_none()));
    let statements: Vec<_> = [("ADD", lacking), ("DROP", extra)]
        .into_iter()
        .filter(|(_, tables)| !tables.is_empty())
        .map(|(verb, tables)| {
            format!("ALTER PUBLICATION {} {verb} TABLE {}", sql::identifier(name), table_list(tables))
        })
        .collect();
    if !statements.is_empty() {
        alter(session, &statements.join("; ")).await?;
        let after = database.inventory(session).await?;
        coverage::changes(&inventory, &after, &database.selection)
            .into_iter()
            .for_each(|change| database.warn_once(change));
    }
    Ok(())
}

pub async fn drop(session: &Session, name: &str) -> Result<()> {
    alter(session, &format!("DROP PUBLICATION IF EXISTS {}", sql::identifier(name))).await
}
