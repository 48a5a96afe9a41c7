//! Holding commits back for a moment.
//!
//! A lock that waits makes every later writer wait behind it, so no request lasts more than a second, and a pause
//! follows each round. The server ends the session if we fall silent while we hold one.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use crate::config::mysql::{Locking, MysqlSettings};
use crate::model::{Error, Result, TableName};
use crate::source::mysql::catalog::{is_missing, quote_table};
use crate::source::mysql::connection::{Conn, PATIENCE};

const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lock {
    /// Nothing commits, and no DDL runs.
    Global,
    /// The captured tables do not change.
    Tables,
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Granted,
    Busy,
    Refused,
}

/// `None` if the account may take no lock, or none came free in `snapshot.lock.timeout.ms`.
pub async fn acquire(conn: &mut Conn, settings: &MysqlSettings, tables: &[TableName]) -> Result<Option<Lock>> {
    if settings.locking == Locking::None {
        return Ok(None);
    }
    conn.execute("SET lock_wait_timeout = 1, wait_timeout = 10").await?;
    let deadline = Instant::now() + settings.lock_timeout;
    let mut global = Answer::Busy;
    let mut by_table = if settings.locking == Locking::PerconaNoTableLocks { Answer::Refused } else { Answer::Busy };
    loop {
        if global == Answer::Busy && !has_long_statement(conn).await? {
            global = request(conn, "FLUSH TABLES WITH READ LOCK").await?;
            if global == Answer::Granted {
                return Ok(Some(Lock::Global));
            }
        }
        if by_table == Answer::Busy {
            let names: Vec<_> = tables.iter().map(|table| format!("{} READ", quote_table(table))).collect();
            by_table = request(conn, &format!("LOCK TABLES {}", names.join(", "))).await?;
            if by_table == Answer::Granted {
                return Ok(Some(Lock::Tables));
            }
        }
        if global == Answer::Refused && by_table == Answer::Refused {
            info!("the account has neither RELOAD nor LOCK TABLES, so the snapshot is read beside the stream");
            break;
        }
        if Instant::now() >= deadline {
            warn!("no read lock came free in {:?}, so the snapshot is read beside the stream", settings.lock_timeout);
            break;
        }
        tokio::time::sleep(PAUSE).await;
    }
    release(conn).await.map(|()| None)
}

/// It fails if the server has ended the session, and with it the lock, in the meantime.
pub async fn release(conn: &mut Conn) -> Result<()> {
    let sql = format!("UNLOCK TABLES; SET lock_wait_timeout = {}, wait_timeout = {PATIENCE}", super::LOCK_WAIT);
    conn.execute(&sql).await
}

/// A flush that meets a running statement blocks that statement's tables until it ends, even after we give up.
/// The process list shows other accounts only with PROCESS; the performance schema needs only SELECT, but may be off.
async fn has_long_statement(conn: &mut Conn) -> Result<bool> {
    for (table, of) in [("information_schema.processlist", ""), ("performance_schema.threads", "processlist_")] {
        let is_long = format!("{of}command IN ('Query', 'Execute') AND {of}time > 1 AND {of}info IS NOT NULL");
        match conn.value(&format!("SELECT COUNT(*) FROM {table} WHERE {is_long}")).await {
            Ok(count) if count != "0" => return Ok(true),
            Err(fault) if fault.is_transient() => return Err(fault),
            Ok(_) | Err(_) => {}
        }
    }
    Ok(false)
}

async fn request(conn: &mut Conn, sql: &str) -> Result<Answer> {
    match conn.ask(sql).await? {
        Ok(_) => Ok(Answer::Granted),
        Err(refusal) if matches!(refusal.code, 1205 | 1213) => Ok(Answer::Busy),
        Err(refusal) if is_missing(refusal.code) => Err(super::changed("a captured table")),
        Err(refusal) => match Error::from(refusal) {
            error if error.is_transient() => Err(error),
            _ => Ok(Answer::Refused),
        },
    }
}
