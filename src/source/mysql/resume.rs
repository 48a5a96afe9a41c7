//! Whether the server still has everything after a position, and how to ask for it.

use super::dump::{DumpRequest, FILE_START};
use super::gtid::GtidSet;
use super::position::{BinlogPosition, position_lost};
use super::server::{Server, binlog_files};
use crate::client::mysql::{Connection, MysqlSession};
use crate::config::mysql::MysqlSettings;
use crate::model::{Error, Result};

pub struct ResumePlan {
    /// The stored position, in this server's terms.
    pub position: BinlogPosition,
    pub request: DumpRequest,
    /// The offset up to which the dump repeats events, where it cannot start at the position itself; else 0.
    pub read_before: u64,
    /// From these coordinates on the position is aligned: no transaction in its GTID set can lie further on.
    pub aligned_from: (u64, u64),
}

pub async fn plan(
    conn: &mut MysqlSession,
    server: &Server,
    settings: &MysqlSettings,
    stored: &BinlogPosition,
) -> Result<ResumePlan> {
    match &stored.after.gtids {
        Some(read) if server.has_gtids && !settings.ignore_gtids => by_gtid(conn, server, settings, stored, read).await,
        _ => by_file(conn, server, stored).await,
    }
}

async fn by_gtid(
    conn: &mut MysqlSession,
    server: &Server,
    settings: &MysqlSettings,
    stored: &BinlogPosition,
    read: &GtidSet,
) -> Result<ResumePlan> {
    let counts = |source: &str| settings.gtid_sources.includes(source);
    let end = server.end_of_log(conn).await?;
    let executed = end.gtids.clone().unwrap_or_default();
    let moved = stored.after.server != server.identity;
    let mut seen = read.clone();
    if let Some(gtid) = stored.unfinished.as_ref().and_then(|unfinished| unfinished.gtid.as_ref()) {
        seen.extend(&gtid.parse()?);
    }
    if moved && seen.is_empty() {
        return Err(another_server(server, stored, "no transaction shows that they share a history"));
    }

    // A server sends a transaction before it counts it as executed, so on the same server the files count too.
    let file_is_intact = !moved && has_file(conn, stored).await?;
    // The dump then checks that it is the same file.
    let in_files = file_is_intact && stored.file_created.is_some();
    let lacking = seen.without(&executed).of_sources(counts);
    if !lacking.is_empty() && !in_files {
        let cause = format!("the server {} lacks the transactions {lacking}, which were read", server.identity);
        return Err(if moved && server.is_read_only() {
            Error::transient(cause, "It is a replica and may yet catch up; else point the connector at the primary")
        } else {
            position_lost(format_args!(
                "{cause}: it is another server, was reset or restored, or was promoted before it had them"
            ))
        });
    }

    // Asked by GTID, the server reads a file from its head, and passes over whole files written while GTIDs were off.
    if in_files && stored.aligned && stored.after.offset <= u32::MAX.into() {
        return by_file(conn, server, stored).await;
    }

    let purged = purged(conn, server).await?;
    // Files are purged in order, so what was read went with the position's file at the latest. If the server still has
    // GTIDs of its own that were read, it has lost that part of its history and counted anew.
    if !moved && !file_is_intact && !stored.after.file.is_empty() {
        let own = &*server.identity;
        let is_own = |source: &str| source == own || source.split_once('-').is_some_and(|(_domain, id)| id == own);
        let reused = seen.without(&purged).of_sources(|source| counts(source) && is_own(source));
        if !reused.is_empty() {
            return Err(position_lost(format_args!(
                "the server no longer has {} as it was read, and has given out some of the GTIDs {reused} a second \
                 time: it was reset or restored, or lost the end of its binlog in a crash",
                stored.after.file
            )));
        }
    }
    let gone = purged.without(read);
    let missed = gone.of_sources(counts);
    if !missed.is_empty() {
        return Err(position_lost(format_args!(
            "the server has purged binlog files with unread transactions ({missed})"
        )));
    }
    let mut position = stored.clone();
    let mut read = read.clone();
    read.extend(&gone);
    position.after.gtids = Some(read.clone());
    if moved || end.coordinates() < stored.after.coordinates() {
        tracing::info!("going on by GTID at the server {}, after {}", server.identity, stored.after.server);
        position.after.server = server.identity.clone();
        position.after.file = "".into();
        position.after.offset = 0;
        position.file_created = None;
        position.aligned = false;
    }
    Ok(ResumePlan { position, request: DumpRequest::Without(read), read_before: 0, aligned_from: end.coordinates() })
}

/// Whether a file with the name of the position's is there, and long enough.
async fn has_file(conn: &mut MysqlSession, stored: &BinlogPosition) -> Result<bool> {
    let needed = stored.after.offset + u64::from(stored.unfinished.is_some());
    Ok(binlog_files(conn).await?.iter().any(|(name, size)| **name == *stored.after.file && *size >= needed))
}

/// The transactions that are no longer in the server's files.
async fn purged(conn: &mut MysqlSession, server: &Server) -> Result<GtidSet> {
    if !server.mariadb {
        return conn.value("SELECT @@GLOBAL.gtid_purged").await?.parse();
    }
    let oldest = binlog_files(conn).await?.into_iter().next().map(|(name, _)| name).unwrap_or_default();
    server.gtids_before(conn, &oldest, FILE_START.into()).await.map(Option::unwrap_or_default)
}

async fn by_file(conn: &mut MysqlSession, server: &Server, stored: &BinlogPosition) -> Result<ResumePlan> {
    let file = &stored.after.file;
    let offset = stored.after.offset;
    if stored.after.server != server.identity {
        return Err(another_server(server, stored, "without GTIDs a position holds on one server only"));
    }
    match binlog_files(conn).await?.iter().find(|(name, _)| **name == **file) {
        None => {
            return Err(position_lost(format_args!(
                "the binlog file {file} has been purged, or the server's logs were reset"
            )));
        }
        Some((_, size)) if *size < offset => {
            return Err(position_lost(format_args!(
                "{file} ends before the stored offset {offset}: the server was reset or restored"
            )));
        }
        Some(_) => {}
    }
    let mut position = stored.clone();
    if !server.has_gtids {
        position.after.gtids = None;
    }
    let (request, read_before) = DumpRequest::at(file, offset);
    Ok(ResumePlan { position, request, read_before, aligned_from: (0, 0) })
}

fn another_server(server: &Server, stored: &BinlogPosition, why_not: &str) -> Error {
    let found = &server.identity;
    let expected = &stored.after.server;
    position_lost(format_args!("another server answers at this address ({found}, not {expected}), and {why_not}"))
}
