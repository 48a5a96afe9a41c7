//! The read lock that holds commits back for a moment, while the readers begin their transactions.
//!
//! A lock that waits makes later writers wait behind it, so no request lasts more than a second. The server ends the
//! session if we fall silent while we hold one.
//!
//! The global lock also flushes all tables. If one is in use, every later statement on it waits until that use ends,
//! even after we give up. So that lock is only asked for just after the server has shown that no table is in use.

use std::time::Duration;

use super::super::connections::LOCK_WAIT_SECONDS;
use crate::client::mysql::{Connection, MAX_TIMEOUT_SECONDS, MysqlSession};
use crate::config::mysql::{LockingMode, MysqlSettings};
use crate::model::{Error, Result, TableName};
use crate::source::mysql::catalog::quote_table;
use crate::source::mysql::grants::Grants;

const IDLE_POLLS: usize = 20;
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lock {
    /// Nothing commits, and no DDL runs.
    Global,
    /// The tables that were named do not change.
    Tables,
}

/// The locks that are still worth asking for.
pub struct Locks {
    global: bool,
    /// The statement that locks the tables.
    by_table: Option<String>,
}

enum LockOutcome {
    Granted,
    Busy,
    Refused,
}

impl Locks {
    pub async fn permitted(conn: &mut MysqlSession, settings: &MysqlSettings, tables: &[TableName]) -> Result<Self> {
        let grants = Grants::of(conn).await?;
        let flushes = grants.everywhere("RELOAD") || grants.everywhere("FLUSH_TABLES");
        let locks_tables = settings.locking != LockingMode::PerconaNoTableLocks && grants.anywhere("LOCK TABLES");
        let names: Vec<_> = tables.iter().map(|table| format!("{} READ", quote_table(table))).collect();
        Ok(Self {
            // An account is shown only the use of tables on which it has a privilege.
            global: flushes && grants.everywhere("SELECT"),
            by_table: (locks_tables && !names.is_empty()).then(|| format!("LOCK TABLES {}", names.join(", "))),
        })
    }

    pub fn is_empty(&self) -> bool {
        !self.global && self.by_table.is_none()
    }

    pub fn include_tables(&self) -> bool {
        self.by_table.is_some()
    }

    /// Asks once for each.
    pub async fn acquire(&mut self, conn: &mut MysqlSession) -> Result<Option<Lock>> {
        conn.execute("SET lock_wait_timeout = 1, wait_timeout = 10").await?;
        if self.global && is_idle(conn).await? {
            match request(conn, "FLUSH TABLES WITH READ LOCK").await? {
                LockOutcome::Granted => return Ok(Some(Lock::Global)),
                LockOutcome::Busy => {}
                LockOutcome::Refused => self.global = false,
            }
        }
        if let Some(sql) = &self.by_table {
            match request(conn, sql).await? {
                LockOutcome::Granted => return Ok(Some(Lock::Tables)),
                LockOutcome::Busy => {}
                LockOutcome::Refused => self.by_table = None,
            }
        }
        release(conn).await.map(|()| None)
    }
}

/// It fails if the server has ended the session, and with it the lock, in the meantime.
pub async fn release(conn: &mut MysqlSession) -> Result<()> {
    let sql =
        format!("UNLOCK TABLES; SET lock_wait_timeout = {LOCK_WAIT_SECONDS}, wait_timeout = {MAX_TIMEOUT_SECONDS}");
    conn.execute(&sql).await
}

/// Waits briefly for a moment at which no table is in use. Unlike the process list, this needs no `PROCESS`, and also
/// shows an idle session's `LOCK TABLES`.
async fn is_idle(conn: &mut MysqlSession) -> Result<bool> {
    for _ in 0..IDLE_POLLS {
        if conn.try_rows("SHOW OPEN TABLES WHERE In_use > 0").await?.is_ok_and(|in_use| in_use.is_empty()) {
            return Ok(true);
        }
        tokio::time::sleep(IDLE_POLL_INTERVAL).await;
    }
    Ok(false)
}

/// A table that has been dropped since it was named also counts as `Refused`.
async fn request(conn: &mut MysqlSession, sql: &str) -> Result<LockOutcome> {
    match conn.try_rows(sql).await? {
        Ok(_) => Ok(LockOutcome::Granted),
        Err(error) if matches!(error.code, 1205 | 1213) => Ok(LockOutcome::Busy),
        Err(error) => match Error::from(error) {
            error if error.is_transient() => Err(error),
            _ => Ok(LockOutcome::Refused),
        },
    }
}
