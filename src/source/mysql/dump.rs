//! The connection on which the server sends its binlog.
//!
//! Nothing reads ahead: when the sink stalls, the socket fills and the server waits.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use tokio::time::Instant;

use super::gtid::GtidSet;
use super::position::{coordinates, position_lost};
use super::server::{Server, binlog_files};
use crate::client::mysql::cursor::Malformed;
use crate::client::mysql::{
    Connection, MAX_TIMEOUT_SECONDS, MysqlSession, RawConnection, ServerError, connection_error, with_connect_timeout,
};
use crate::config::mysql::MysqlSettings;
use crate::model::{Error, Result};

const COM_BINLOG_DUMP: u8 = 0x12;
const COM_REGISTER_SLAVE: u8 = 0x15;
const COM_BINLOG_DUMP_GTID: u8 = 0x1e;
const SEND_ANNOTATIONS: u16 = 2;
const THROUGH_GTID: u16 = 4;

/// The offset of a file's first event.
pub const FILE_START: u32 = 4;

pub enum DumpRequest {
    /// From a file and an offset.
    From { file: String, offset: u32 },
    /// Every transaction but these.
    Without(GtidSet),
}

impl DumpRequest {
    /// Also gives the offset up to which events will come again, since a request has only 32 bits for one; else 0.
    pub fn at(file: &str, offset: u64) -> (Self, u64) {
        let (offset, read_before) = u32::try_from(offset).map_or((FILE_START, offset), |offset| (offset, 0));
        (Self::From { file: file.into(), offset }, read_before)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum DumpState {
    Sending,
    /// The file ends in the middle of an event, and the server sends no more.
    Truncated,
    /// The server has sent all that it will, and said so.
    Ended,
}

pub struct Dump {
    conn: RawConnection,
    state: DumpState,
    last_received: Instant,
    settings: Arc<MysqlSettings>,
    server: Server,
    replica_id: u32,
    /// The last file that was found truncated.
    skipped_file: Option<String>,
}

impl Dump {
    /// Under the replica id 0 the dump disturbs no other, and ends with the log.
    pub async fn open(
        settings: &Arc<MysqlSettings>,
        server: &Server,
        replica_id: u32,
        request: &DumpRequest,
    ) -> Result<Self> {
        let connecting = async {
            let mut conn = RawConnection::log_in(settings).await?;
            server.check_identity(&mut conn).await?;
            conn.execute(&variables(settings, server, request)).await?;
            if replica_id != 0 {
                // So that SHOW REPLICAS lists us. The host, user, password, port, rank and source stay empty.
                conn.command(&[&[COM_REGISTER_SLAVE], &replica_id.to_le_bytes(), &[0; 13]]).await?;
            }
            conn.send(&[&command(settings, server, replica_id, request)]).await?;
            Ok(Self {
                conn,
                state: DumpState::Sending,
                last_received: Instant::now(),
                settings: settings.clone(),
                server: server.clone(),
                replica_id,
                skipped_file: None,
            })
        };
        with_connect_timeout(settings, connecting).await
    }

    /// Whether [`Self::skip_truncated_file`] must be called before there are more events.
    pub fn is_truncated(&self) -> bool {
        self.state == DumpState::Truncated
    }

    pub fn has_ended(&self) -> bool {
        self.state == DumpState::Ended
    }

    /// Goes on after `file`, which is truncated. `read` is for a position whose GTIDs may also lie in later files: the
    /// server then chooses the file, and comes back to this one if it has lost a transaction there.
    pub async fn skip_truncated_file(&mut self, file: &str, read: Option<GtidSet>) -> Result<()> {
        let mut conn = MysqlSession::connect(&self.settings).await?;
        let files = with_connect_timeout(&self.settings, binlog_files(&mut conn)).await?;
        drop(conn);
        let next = files.into_iter().map(|(name, _)| name).find(|name| coordinates(name, 0) > coordinates(file, 0));
        let cause = format!("{file} ends in the middle of an event");
        let request = match (next, read) {
            (None, _) => return Err(Error::transient(cause, "Look at the server's error log and its free disk space")),
            _ if self.skipped_file.as_deref() == Some(file) => {
                return Err(position_lost(format_args!("{cause}, and the server has committed more")));
            }
            (Some(_), Some(read)) => DumpRequest::Without(read),
            (Some(file), None) => DumpRequest::From { file, offset: FILE_START },
        };
        *self = Self::open(&self.settings, &self.server, self.replica_id, &request).await?;
        self.skipped_file = Some(file.into());
        Ok(())
    }

    /// Returns once there may be another event. It may be cancelled.
    pub async fn wait(&mut self) -> Result<()> {
        if !self.conn.wire().has_packet() {
            let limit = self.settings.dump_idle_timeout;
            // After a long pause the heartbeats lie in the socket, which is looked at before the deadline.
            let filled = tokio::time::timeout_at(self.last_received + limit, self.conn.wire().fill()).await;
            filled.unwrap_or_else(|_| {
                Err(connection_error(format_args!("the server sent not even a heartbeat for {limit:?}")))
            })?;
            self.last_received = Instant::now();
        }
        Ok(())
    }

    /// The next event, if it has arrived.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            if let Some(mut message) = self.conn.wire().buffered()? {
                if message.first() != Some(&0) {
                    return self.end(&message).map(|()| None);
                }
                message.advance(1);
                return Ok(Some(message));
            }
            let Some(filled) = self.conn.wire().fill().now_or_never() else { return Ok(None) };
            filled?;
            self.last_received = Instant::now();
        }
    }

    /// Handles the packet that ends the dump: an error, or EOF.
    #[cold]
    fn end(&mut self, message: &[u8]) -> Result<()> {
        match ServerError::read(message) {
            Some(ServerError { code: 1236, text }) if text.contains("truncated in the middle of event") => {
                self.state = DumpState::Truncated;
                Ok(())
            }
            Some(error) => Err(dump_error(error)),
            None if message.first() == Some(&0xfe) => {
                self.state = DumpState::Ended;
                Err(connection_error("the server ended the binlog stream"))
            }
            None => Err(Malformed("a packet of the binlog stream").into()),
        }
    }
}

fn variables(settings: &MysqlSettings, server: &Server, request: &DumpRequest) -> String {
    let heartbeat = (settings.dump_idle_timeout / 6).as_nanos();
    let mut sql = format!(
        "SET net_write_timeout = {MAX_TIMEOUT_SECONDS}, @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', \
         @master_heartbeat_period = {heartbeat}, @source_heartbeat_period = {heartbeat}"
    );
    if server.mariadb {
        sql += ", @mariadb_slave_capability = 4";
        if let DumpRequest::Without(gtids) = request {
            sql += &format!(", @slave_connect_state = '{gtids}', @slave_gtid_strict_mode = 0");
        }
    }
    sql
}

fn command(settings: &MysqlSettings, server: &Server, replica_id: u32, request: &DumpRequest) -> Vec<u8> {
    let id = replica_id.to_le_bytes();
    let (file, offset) = match request {
        DumpRequest::From { file, offset } => (file.as_str(), *offset),
        DumpRequest::Without(_) if server.mariadb => ("", FILE_START),
        DumpRequest::Without(gtids) => {
            let flags = THROUGH_GTID.to_le_bytes();
            let no_file = [0; 4];
            let offset = u64::from(FILE_START).to_le_bytes();
            let gtids = gtids.encode();
            let length = (gtids.len() as u32).to_le_bytes();
            return [&[COM_BINLOG_DUMP_GTID][..], &flags, &id, &no_file, &offset, &length, &gtids].concat();
        }
    };
    // From 11.4 on, a transaction's inner events do not tell their offsets. These are counted, so none may be left out.
    let needs_annotations = server.mariadb && (settings.include_query || server.version_number >= 11_04_00);
    let flags = if needs_annotations { SEND_ANNOTATIONS } else { 0 };
    [&[COM_BINLOG_DUMP][..], &offset.to_le_bytes(), &flags.to_le_bytes(), &id, file.as_bytes()].concat()
}

fn dump_error(ServerError { code, text }: ServerError) -> Error {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let cause = format!("the server stopped sending its binlog: {text}");
    match code {
        _ if code == 4052 || says(&["same server_uuid", "same server_id"]) => Error::fenced(
            cause,
            "Stop the other reader, or give this connector a database.server.id that no replica or connector has",
        ),
        1236 if says(&["purged", "Could not find", "not in the master's binlog", "more GTIDs", "> file size"]) => {
            position_lost(cause)
        }
        1236 if says(&["anonymous", "GTID_MODE"]) => Error::fatal(
            cause,
            "gtid_mode has changed. Start again; if this comes back, set gtid_mode=ON_PERMISSIVE on the server until \
             the connector has caught up",
        ),
        1236 if says(&["net_write", "net_flush", "Unknown error", "shutdown"]) => connection_error(cause),
        1236 => Error::fatal(cause, "Look at the server's error log, and check the file with mysqlbinlog"),
        _ => ServerError { code, text }.into(),
    }
}
