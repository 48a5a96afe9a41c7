//! Finding and altering publications, without keeping the application waiting for a lock.

use crate::client::postgres::{Session, sql};
use crate::model::{Error, Result};
use crate::source::postgres::catalog::{self, Publication};

/// A statement that waits for a lock holds up those who want a conflicting one, so it gives up and is tried again.
#[derive(Clone, Copy)]
pub enum LockWait {
    Briefly,
    /// Long enough for an autovacuum to give way. It is only for a publication's locks, which no query or write wants.
    ForAutovacuum,
}

impl LockWait {
    /// The commit is local, so that the statement does not keep its locks while a standby is slow to confirm.
    pub fn settings(self) -> &'static str {
        match self {
            Self::Briefly => "SET LOCAL lock_timeout = '100ms'; SET LOCAL synchronous_commit = local",
            Self::ForAutovacuum => "SET LOCAL lock_timeout = '1500ms'; SET LOCAL synchronous_commit = local",
        }
    }
}

pub async fn find(session: &Session, name: &str) -> Result<Option<Publication>> {
    Ok(catalog::publications(session).await?.into_iter().find(|found| catalog::is_named(found, name)))
}

pub fn missing(name: &str) -> Error {
    let remedy = format!(
        "On the primary, run CREATE PUBLICATION {} FOR TABLE ...; or correct publication.name",
        sql::identifier(name)
    );
    Error::fatal(format!("the publication {name} does not exist"), remedy)
}

pub async fn alter(session: &Session, statement: &str, wait: LockWait) -> Result<()> {
    let shown: String = statement.chars().take(300).collect();
    let outcome = session.execute(&format!("{}; {statement}", wait.settings())).await;
    outcome.map(|()| tracing::info!("ran {shown}")).map_err(|error| error.during(format_args!("running {shown}")))
}

pub async fn drop(session: &Session, name: &str) -> Result<()> {
    alter(session, &format!("DROP PUBLICATION IF EXISTS {}", sql::identifier(name)), LockWait::ForAutovacuum).await
}
