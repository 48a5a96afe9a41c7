//! Ends a consistent snapshot's transaction on MariaDB once DDL waits for one of its tables.
//!
//! While its binlog is on, MariaDB keeps every metadata lock until the transaction ends, whatever is rolled back. So a
//! snapshot's reader still holds the tables that it has finished with, also while it waits for the sink. The reader may
//! be blocked then, so its connection is killed from another one. The rest goes through the watermark window.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tracing::debug;

use super::connections::LOCK_WAIT_TIMEOUT;
use crate::client::mysql::{Connection, MysqlSession, RawConnection, with_idle_timeout};
use crate::config::mysql::MysqlSettings;
use crate::model::{Error, Result, TableName};
use crate::source::mysql::catalog::quote_table;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The kill waits so long for a read that is under way, whose rows would otherwise be published twice.
const GRACE: Duration = Duration::from_secs(3);
const TABLES_PER_REQUEST: usize = 100;

#[derive(Default)]
struct WatchState {
    /// The tables that the reader has locked, quoted.
    locked: BTreeSet<String>,
    is_reading: bool,
    ddl_waits: bool,
}

#[derive(Clone, Default)]
struct SharedState(Arc<Mutex<WatchState>>);

impl SharedState {
    fn get(&self) -> MutexGuard<'_, WatchState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct DdlWatchdog {
    state: SharedState,
    /// Dropping it ends the watch.
    _task: JoinSet<()>,
}

impl DdlWatchdog {
    pub async fn start(settings: Arc<MysqlSettings>, watched: &mut RawConnection) -> Result<Self> {
        let id = watched.value("SELECT CONNECTION_ID()").await?;
        let id: u64 = id.parse().map_err(|_| Error::undecodable("the connection's id"))?;
        let state = SharedState::default();
        let mut task = JoinSet::new();
        let shared = state.clone();
        task.spawn(async move {
            while let Err(error) = watch(&settings, &shared, id).await {
                debug!("cannot see whether DDL waits for the snapshot: {}", error.cause);
            }
        });
        Ok(Self { state, _task: task })
    }

    /// Before a table is locked.
    pub fn begin_read(&self, table: &TableName) -> Result<()> {
        let mut state = self.state.get();
        state.check()?;
        state.locked.insert(quote_table(table));
        state.is_reading = true;
        Ok(())
    }

    pub fn end_read(&self) {
        self.state.get().is_reading = false;
    }

    /// Fails once the reader has lost its point, or is about to.
    pub fn check(&self) -> Result<()> {
        self.state.get().check()
    }
}

impl WatchState {
    fn check(&self) -> Result<()> {
        if self.ddl_waits {
            return Err(Error::transient("DDL waits for a table that the snapshot has read", "The rest is read anew"));
        }
        Ok(())
    }
}

async fn watch(settings: &MysqlSettings, state: &SharedState, id: u64) -> Result<()> {
    tokio::time::sleep(POLL_INTERVAL).await;
    let mut conn = MysqlSession::connect(settings).await?;
    with_idle_timeout(settings.query_timeout, conn.execute("SET lock_wait_timeout = 0")).await?;
    while !state.get().ddl_waits {
        let began = Instant::now();
        let tables: Vec<_> = state.get().locked.iter().cloned().collect();
        if with_idle_timeout(settings.query_timeout, has_lock_waiter(&mut conn, &tables)).await? {
            state.get().ddl_waits = true;
        } else {
            tokio::time::sleep(POLL_INTERVAL.max(2 * began.elapsed())).await;
        }
    }
    let began = Instant::now();
    while state.get().is_reading && began.elapsed() < GRACE {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    // The only error to expect is that the connection has ended already.
    with_idle_timeout(settings.query_timeout, conn.try_rows(&format!("KILL CONNECTION {id}"))).await.map(drop)
}

/// A read queues behind DDL that waits.
async fn has_lock_waiter(conn: &mut MysqlSession, tables: &[String]) -> Result<bool> {
    for tables in tables.chunks(TABLES_PER_REQUEST) {
        let reads: Vec<_> = tables.iter().map(|table| format!("SELECT 1 FROM {table} LIMIT 0")).collect();
        if let Err(error) = conn.try_rows(&reads.join("; ")).await? {
            if error.code == LOCK_WAIT_TIMEOUT {
                return Ok(true);
            }
            // A table that was gone before its turn hides those after it.
            for read in &reads {
                if conn.try_rows(read).await?.is_err_and(|error| error.code == LOCK_WAIT_TIMEOUT) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}
