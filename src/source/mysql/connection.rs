//! Connections for queries, and what a server's errors mean for the run.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, IoError, OptsBuilder};
use secrecy::ExposeSecret;

use super::tls;
use crate::config::mysql::{MysqlSettings, SslMode};
use crate::model::{Error, Result};

/// The protocol's own limit on a row or an event.
pub const MAX_PACKET: usize = 1 << 30;

/// The most that the server's timeouts can be set to, in seconds, on every platform. A slow sink then costs no connection.
pub const PATIENCE: u32 = 2_147_483;

pub const KEEPALIVE: Duration = Duration::from_secs(15);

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
            let outcome = conn.query_drop(statement).await;
            outcome.map_err(|error| classify(error).during("running database.initial.statements"))?;
        }
        conn.query_drop(session).await.map_err(classify)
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

async fn open(settings: &MysqlSettings) -> Result<Conn> {
    let complete = |options: OptsBuilder| {
        options
            .ip_or_hostname(&settings.host)
            .tcp_port(settings.port)
            .user(Some(&settings.user))
            .pass(settings.password.as_ref().map(|password| password.expose_secret()))
            .prefer_socket(false)
            .tcp_keepalive(Some(KEEPALIVE))
            .max_allowed_packet(Some(MAX_PACKET))
            .wait_timeout(Some(PATIENCE as usize))
            .stmt_cache_size(0)
    };
    if settings.tls.mode != SslMode::Disabled {
        let secure = complete(tls::for_queries(&settings.tls)?);
        match Conn::new(secure.enable_cleartext_plugin(settings.tls.mode != SslMode::Preferred)).await {
            Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                if settings.tls.mode == SslMode::Preferred => {}
            outcome => return outcome.map_err(classify),
        }
    }
    Conn::new(complete(OptsBuilder::default())).await.map_err(classify)
}

pub fn classify(error: mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(error) => server_error(error.code, &error.message),
        mysql_async::Error::Io(IoError::Tls(error)) => tls_error(error),
        mysql_async::Error::Io(IoError::Io(error)) => unreachable(error),
        mysql_async::Error::Driver(error @ (DriverError::ConnectionClosed | DriverError::PacketOutOfOrder)) => {
            unreachable(error)
        }
        mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer) => no_tls(),
        mysql_async::Error::Driver(DriverError::UnknownAuthPlugin { name }) => unknown_plugin(&name),
        mysql_async::Error::Driver(DriverError::CleartextPluginDisabled) => unknown_plugin("mysql_clear_password"),
        other => Error::undecodable(format_args!("the server's answer ({:.200})", other.to_string())),
    }
}

pub fn unreachable(cause: impl Display) -> Error {
    Error::transient(cause.to_string(), "Check that the server runs, and database.hostname and database.port")
}

pub fn no_tls() -> Error {
    Error::fatal("the server offers no TLS", "Give the server a certificate, or set database.ssl.mode=preferred")
}

pub fn unknown_plugin(name: &str) -> Error {
    Error::fatal(
        format!("the account authenticates with {name:.64}, which is not supported on this connection"),
        "Use caching_sha2_password or mysql_native_password; mysql_clear_password needs database.ssl.mode=required or stricter",
    )
}

/// OpenSSL tells a refusal from a cut connection only in its text.
pub fn tls_error(error: impl Display) -> Error {
    let cause = format!("TLS failed: {error}");
    if ["certificate", "alert", "protocol", "too small"].iter().any(|word| cause.contains(word)) {
        return Error::fatal(
            cause,
            "Check that database.ssl.truststore holds the server's authority, that under verify_identity its \
             certificate names database.hostname, and that it speaks TLS 1.2 or later; or change database.ssl.mode",
        );
    }
    unreachable(cause)
}

pub fn server_error(code: u16, message: &str) -> Error {
    let cause = format!("{message} (error {code})");
    match code {
        1045 | 1698 => Error::fatal(
            cause,
            "Check database.user and database.password, and whether the account requires TLS or a client certificate",
        ),
        1129 | 1130 => Error::fatal(cause, "Create the account for this host, or unblock the host on the server"),
        1820 | 1862 | 3118 | 4151 => Error::fatal(cause, "Renew the password or unlock the account with ALTER USER"),
        3159 => Error::fatal(cause, "Set database.ssl.mode=required"),
        1044 | 1142 | 1143 | 1227 => Error::fatal(
            cause,
            "Run GRANT SELECT, RELOAD, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO the account; \
             the signal table also needs INSERT and DELETE",
        ),
        1290 | 1836 => {
            Error::fatal(cause, "On a read-only server set read.only=true, and leave out heartbeat.action.query")
        }
        // Out of connections or memory, shutting down, a broken link, a lock wait, a kill, a table changed under a read.
        1037
        | 1038
        | 1040
        | 1041
        | 1043
        | 1047
        | 1053
        | 1135
        | 1152
        | 1154..=1161
        | 1184
        | 1203
        | 1205
        | 1213
        | 1226
        | 1317
        | 1412
        | 1615
        | 1927
        | 1969
        | 3024
        | 3032
        | 3169
        | 4031 => Error::transient(cause, "If this persists, look at the server's load and its error log"),
        _ => Error::fatal(cause, "Mend what the server names, then start again"),
    }
}
