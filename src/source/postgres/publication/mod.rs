//! Keeps the publication and the replica identities as the config wants them.
//!
//! pgoutput reads a publication as of each change. So one made after the slot cannot decode what came before it, and a
//! table that is added later lacks its earlier rows, which [`watch`] has read.

mod identity;
mod plan;
mod roster;
mod watch;

use super::catalog::{self, Inventory, MADE_BY_ROWTIDE, Publication};
use crate::client::postgres::{Session, column, sql};
use crate::model::{Error, Result};
use crate::source::postgres::database::{Database, EPHEMERAL_PREFIX};
use plan::Occasion;
pub use plan::{Plan, wanted};
pub use roster::record_streamed_tables;
pub use watch::watch;

/// The publications of runs that were killed. A live run has a connection with the name of its publication.
const ORPHANS: &str = "SELECT pubname::text FROM pg_catalog.pg_publication
    WHERE pubname ~ ('^' || $1 || '[0-9a-f]{32}$') AND pg_catalog.pg_get_userbyid(pubowner) = current_user
        AND NOT EXISTS (SELECT FROM pg_catalog.pg_stat_activity WHERE application_name = 'rowtide ' || pubname)";

/// A statement that waits for a lock holds up those who want a conflicting one, so it gives up and is tried again.
#[derive(Clone, Copy)]
enum Wait {
    Briefly,
    /// Long enough for an autovacuum to give way. It is only for a publication's locks, which no query or write wants.
    ForAutovacuum,
}

impl Wait {
    /// Nor does the statement keep its locks while a standby is slow to confirm.
    fn settings(self) -> &'static str {
        match self {
            Self::Briefly => "SET LOCAL lock_timeout = '100ms'; SET LOCAL synchronous_commit = local",
            Self::ForAutovacuum => "SET LOCAL lock_timeout = '1500ms'; SET LOCAL synchronous_commit = local",
        }
    }
}

pub async fn find(session: &Session, name: &str) -> Result<Option<Publication>> {
    Ok(catalog::publications(session).await?.into_iter().find(|found| catalog::is_named(found, name)))
}

/// Does what a start has to, before the slot is made or read. Says whether it made the publication.
pub async fn prepare(database: &Database, session: &Session) -> Result<bool> {
    let mut plan = Plan::make(database, session, Occasion::Start).await?;
    if let Some(name) = database.publication().filter(|_| plan.inventory.publication.is_none()) {
        return Err(missing(name));
    }
    for statement in &plan.statements {
        alter(session, statement, Wait::Briefly).await?;
    }
    let creation = plan.creation.take();
    if let Some(creation) = &creation
        && !create(database, session, creation).await?
    {
        plan = Plan::make(database, session, Occasion::Start).await?;
    }
    for statement in plan.entry_changes() {
        match alter(session, &statement, if plan.has_slot { Wait::Briefly } else { Wait::ForAutovacuum }).await {
            // A table that is added after the first snapshot would be read twice.
            Err(fault) if fault.is_transient() && !plan.has_slot => return Err(fault),
            // The watch tries again, and reports what lasts.
            Err(fault) => tracing::debug!("{fault}"),
            Ok(()) => {}
        }
    }
    Ok(creation.is_some())
}

/// As [`prepare`], where the slot exists. If the checks have found nothing to do, the tables are not read again:
/// the watch meets what has changed since, as it would a moment later.
pub async fn prepare_if_needed(database: &Database, session: &Session) -> Result<()> {
    if !Plan::preview(database, session).await?.is_met() {
        prepare(database, session).await?;
    }
    Ok(())
}

/// Sees to it that the publication exists, and says whether it has its tables too. One of them may have been dropped
/// since the plan was made, or another connector may have made the publication.
async fn create(database: &Database, session: &Session, creation: &str) -> Result<bool> {
    let name = &database.settings.publication.name;
    if database.ephemeral {
        for orphan in session.query(ORPHANS, &[&EPHEMERAL_PREFIX]).await? {
            drop(session, column(&orphan, "pubname")?).await?;
        }
    }
    let mark = format!("COMMENT ON PUBLICATION {} IS {}", sql::identifier(name), sql::literal(MADE_BY_ROWTIDE));
    let fault = match alter(session, &format!("{creation}; {mark}"), Wait::ForAutovacuum).await {
        Err(fault) if !fault.is_transient() => fault,
        outcome => return outcome.map(|()| true),
    };
    if find(session, name).await?.is_none() {
        let empty = plan::creation(database, &database.inventory(session).await?.without_tables());
        alter(session, &format!("{empty}; {mark}"), Wait::Briefly).await.map_err(|_| fault)?;
    }
    Ok(false)
}

pub fn missing(name: &str) -> Error {
    let remedy = format!(
        "On the primary, run CREATE PUBLICATION {} FOR TABLE ...; or correct publication.name",
        sql::identifier(name)
    );
    Error::fatal(format!("the publication {name} does not exist"), remedy)
}

/// What the tables' owner has to do for a role that may not make the publication.
pub fn make_by_hand(database: &Database, mut inventory: Inventory) -> String {
    let lacking: Vec<_> = inventory.leaves().filter(|it| it.captured && !it.has_identity()).map(|it| it.oid).collect();
    for &oid in &lacking {
        if let Some(table) = inventory.get_mut(oid) {
            table.identity = "f".into();
        }
    }
    let when = if lacking.is_empty() { "Have" } else { "Once each has the replica identity that it needs, have" };
    format!("{when} their owner run {}", plan::creation(database, &inventory))
}

async fn alter(session: &Session, statement: &str, wait: Wait) -> Result<()> {
    let shown: String = statement.chars().take(300).collect();
    let outcome = session.execute(&format!("{}; {statement}", wait.settings())).await;
    outcome.map(|()| tracing::info!("ran {shown}")).map_err(|error| error.during(format_args!("running {shown}")))
}

pub async fn drop(session: &Session, name: &str) -> Result<()> {
    alter(session, &format!("DROP PUBLICATION IF EXISTS {}", sql::identifier(name)), Wait::ForAutovacuum).await
}
