//! Connections to a server, for queries and for its binlog.
//!
//! The client is our own. mysql_async parses each binlog event before it gives it out, inflates a compressed
//! transaction whole, and allocates each value of a query's rows.

pub mod cursor;
mod fault;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod login;
mod queries;
mod rows;
mod tls;
mod wire;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};

use crate::config::mysql::MysqlSettings;
use crate::model::{Error, Result};
pub use fault::{Refusal, unreachable};
pub use queries::{Answer, Conn};
pub use rows::{BinaryRow, Column, Datum, Row};
pub use wire::MAX_PACKET;

/// The most that the server's timeouts can be set to, in seconds, on every platform. A slow sink then costs no connection.
pub const PATIENCE: u32 = 2_147_483;

/// Opens a session as the server and the account set it up.
pub async fn open(settings: &MysqlSettings) -> Result<Conn> {
    login::log_in(settings).await.map(Conn::new)
}

/// Opens a session in UTC and utf8mb4, with autocommit on.
pub async fn connect(settings: &MysqlSettings) -> Result<Conn> {
    let mut conn = in_time(settings, open(settings)).await?;
    let session = format!(
        "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, sql_select_limit = {}, \
         net_write_timeout = {PATIENCE}, wait_timeout = {PATIENCE}",
        u64::MAX
    );
    let setting_up = async {
        for statement in &settings.initial_statements {
            conn.execute(statement).await.map_err(|error| error.during("running database.initial.statements"))?;
        }
        conn.execute(&session).await
    };
    unless_silent(settings.query_timeout, setting_up).await?;
    Ok(conn)
}

/// Gives queries up once nothing has come for `patience`, however long they last. Their connection is then unusable.
///
/// TCP keepalives miss a server that hangs, and one that is gone behind a proxy which answers them.
pub async fn unless_silent<T>(patience: Duration, queries: impl Future<Output = Result<T>>) -> Result<T> {
    const LOOKS: u32 = 4;
    if patience.is_zero() {
        return queries.await;
    }
    let (mut queries, stirred) = (std::pin::pin!(queries), AtomicBool::new(false));
    // The set polls its member only when that was woken, whatever else wakes this task.
    let mut watched = FuturesUnordered::from_iter([std::future::poll_fn(|context| {
        stirred.store(true, Ordering::Relaxed);
        queries.as_mut().poll(context)
    })]);
    let mut quiet_looks = 0;
    while quiet_looks < LOOKS {
        if let Ok(Some(outcome)) = tokio::time::timeout(patience / LOOKS, watched.next()).await {
            return outcome;
        }
        quiet_looks = if stirred.swap(false, Ordering::Relaxed) { 0 } else { quiet_looks + 1 };
    }
    Err(Error::transient(
        format!("the server said nothing for {patience:?}"),
        "Check the server and the network, or raise database.query.timeout.ms",
    ))
}

/// Bounds a step of connecting, and names the server in its error.
pub async fn in_time<T>(settings: &MysqlSettings, connecting: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(settings.connect_timeout, connecting).await;
    outcome
        .unwrap_or_else(|_| Err(unreachable(format_args!("no answer in {:?}", settings.connect_timeout))))
        .map_err(|error| error.during(format_args!("at the server {}:{}", settings.host, settings.port)))
}
