//! The connection on which the server sends its binlog.
//!
//! Nothing reads ahead: when the sink stalls, the socket fills and the server waits.

use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use tokio::time::Instant;

use super::connection::{self, Conn, PATIENCE, Refusal, in_time, unreachable};
use super::cursor::Malformed;
use super::gtid::GtidSet;
use super::resume::lost;
use super::server::Server;
use crate::config::mysql::MysqlSettings;
use crate::model::{Error, Result};

const COM_BINLOG_DUMP: u8 = 0x12;
const COM_REGISTER_SLAVE: u8 = 0x15;
const COM_BINLOG_DUMP_GTID: u8 = 0x1e;
const SEND_ANNOTATIONS: u16 = 2;
const THROUGH_GTID: u16 = 4;

/// The offset of a file's first event.
pub const FILE_START: u32 = 4;

pub enum Request {
    From {
        file: String,
        offset: u32,
    },
    /// Every transaction but these.
    Without(GtidSet),
}

pub struct Dump {
    conn: Conn,
    silence_limit: Duration,
    heard: Instant,
}

impl Dump {
    /// Under the replica id 0 the dump disturbs no other, and ends with the log.
    pub async fn open(settings: &MysqlSettings, server: &Server, replica_id: u32, request: &Request) -> Result<Self> {
        let connecting = async {
            let mut conn = connection::open(settings).await?;
            let identity = if server.mariadb { "SELECT @@server_id" } else { "SELECT @@server_uuid" };
            if conn.value(identity).await? != *server.identity {
                return Err(Error::transient(
                    "two connections reached different servers",
                    "Point database.hostname at one server, or at an address that always leads to the primary",
                ));
            }
            conn.execute(&session(settings, server, request)).await?;
            if replica_id != 0 {
                // So that SHOW REPLICAS lists us. The host, user, password, port, rank and source stay empty.
                conn.command(&[&[COM_REGISTER_SLAVE], &replica_id.to_le_bytes(), &[0; 13]]).await?;
            }
            conn.send(&[&command(settings, server, replica_id, request)]).await?;
            Ok(Self { conn, silence_limit: settings.silence_limit, heard: Instant::now() })
        };
        in_time(settings, connecting).await
    }

    /// Returns once there may be another event. It may be cancelled.
    pub async fn wait(&mut self) -> Result<()> {
        if !self.conn.wire().has_packet() {
            // After a long pause the heartbeats lie in the socket, which is looked at before the deadline.
            let filled = tokio::time::timeout_at(self.heard + self.silence_limit, self.conn.wire().fill()).await;
            filled.unwrap_or_else(|_| {
                Err(unreachable(format_args!("the server sent not even a heartbeat for {:?}", self.silence_limit)))
            })?;
            self.heard = Instant::now();
        }
        Ok(())
    }

    /// The next event, if it has arrived.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            if let Some(mut message) = self.conn.wire().buffered()? {
                if message.first() != Some(&0) {
                    return Err(ending(&message));
                }
                message.advance(1);
                return Ok(Some(message));
            }
            let Some(filled) = self.conn.wire().fill().now_or_never() else { return Ok(None) };
            filled?;
            self.heard = Instant::now();
        }
    }
}

fn session(settings: &MysqlSettings, server: &Server, request: &Request) -> String {
    let heartbeat = (settings.silence_limit / 6).as_nanos();
    let mut sql = format!(
        "SET net_write_timeout = {PATIENCE}, @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', \
         @master_heartbeat_period = {heartbeat}, @source_heartbeat_period = {heartbeat}"
    );
    if server.mariadb {
        sql += ", @mariadb_slave_capability = 4";
        if let Request::Without(gtids) = request {
            sql += &format!(", @slave_connect_state = '{gtids}', @slave_gtid_strict_mode = 0");
        }
    }
    sql
}

fn command(settings: &MysqlSettings, server: &Server, replica_id: u32, request: &Request) -> Vec<u8> {
    let id = replica_id.to_le_bytes();
    let (file, offset) = match request {
        Request::From { file, offset } => (file.as_str(), *offset),
        Request::Without(_) if server.mariadb => ("", FILE_START),
        Request::Without(gtids) => {
            let (gtids, no_file, offset) = (gtids.encode(), [0; 4], u64::from(FILE_START).to_le_bytes());
            let (flags, length) = (THROUGH_GTID.to_le_bytes(), (gtids.len() as u32).to_le_bytes());
            return [&[COM_BINLOG_DUMP_GTID][..], &flags, &id, &no_file, &offset, &length, &gtids].concat();
        }
    };
    let flags = if server.mariadb && settings.include_query { SEND_ANNOTATIONS } else { 0 };
    [&[COM_BINLOG_DUMP][..], &offset.to_le_bytes(), &flags.to_le_bytes(), &id, file.as_bytes()].concat()
}

/// Why the server sent something other than an event.
#[cold]
fn ending(message: &[u8]) -> Error {
    let Some(Refusal { code, text }) = Refusal::read(message) else {
        return match message.first() {
            Some(0xfe) => unreachable("the server ended the binlog stream"),
            _ => Malformed("a packet of the binlog stream").into(),
        };
    };
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let cause = format!("the server stopped sending its binlog: {text}");
    match code {
        _ if code == 4052 || says(&["same server_uuid", "same server_id"]) => Error::fenced(
            cause,
            "Stop the other reader, or give this connector a database.server.id that no replica or connector has",
        ),
        1236 if says(&["purged", "Could not find", "not in the master's binlog", "more GTIDs", "> file size"]) => {
            lost(cause)
        }
        1236 if says(&["anonymous", "GTID_MODE"]) => Error::fatal(
            cause,
            "gtid_mode has changed. Start again; if this comes back, set gtid_mode=ON_PERMISSIVE on the server until \
             the connector has caught up",
        ),
        1236 if says(&["net_write", "net_flush", "Unknown error", "shutdown"]) => unreachable(cause),
        1236 => Error::fatal(cause, "Look at the server's error log, and check the file with mysqlbinlog"),
        _ => Refusal { code, text }.into(),
    }
}
