//! Who the server is, and where its binlog ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};

use super::catalog::ServerVersion;
use super::connection::classify;
use super::gtid::GtidSet;
use super::position::{Mark, View};
use crate::model::{Error, Result};

/// What holds for as long as a connection lasts.
#[derive(Clone, Debug)]
pub struct Server {
    pub mariadb: bool,
    /// `VERSION()`.
    pub version: String,
    /// 8.4.2 is 80402.
    pub number: u32,
    pub id: u32,
    /// See [`Mark::server`].
    pub identity: Arc<str>,
    /// Whether every transaction gets a GTID, which `ON_PERMISSIVE` does not promise.
    pub has_gtids: bool,
    variables: BTreeMap<String, String>,
}

impl Server {
    pub async fn identify(conn: &mut Conn) -> Result<Self> {
        let sql = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', 'server_uuid', 'gtid_mode', \
                   'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_rows_query_log_events', 'read_only', \
                   'binlog_annotate_row_events', 'log_slave_updates', 'log_replica_updates', 'binlog_order_commits')";
        let variables: BTreeMap<_, _> = rows(conn, sql).await?.iter().map(|row| (text(row, 0), text(row, 1))).collect();
        let value = |name: &str| variables.get(name).map_or("", String::as_str);
        let version = value("version").to_owned();
        let ServerVersion { mariadb, number } = ServerVersion::parse(&version);
        Ok(Self {
            mariadb,
            number,
            id: value("server_id").parse().unwrap_or(0),
            identity: value(if mariadb { "server_id" } else { "server_uuid" }).into(),
            has_gtids: mariadb || value("gtid_mode") == "ON",
            version,
            variables,
        })
    }

    /// One of the global variables that `identify` reads.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// A mark past every visible transaction. Under a lock that holds commits back, it is past no other.
    pub async fn end_of_log(&self, conn: &mut Conn) -> Result<Mark> {
        // The GTIDs come first, so that they name nothing beyond the offset.
        let gtids = if self.has_gtids { Some(self.executed(conn).await?) } else { None };
        let sql = if !self.mariadb && self.number >= 80200 { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        let status = rows(conn, sql).await?;
        let status = status.first().ok_or_else(|| {
            Error::fatal("the server keeps no binlog", "Start it with log_bin=binlog and binlog_format=ROW")
        })?;
        self.mark(&text(status, 0), &text(status, 1), gtids)
    }

    /// What a snapshot that starts after this call will see. Call it outside a transaction.
    pub async fn view(&self, conn: &mut Conn) -> Result<View> {
        if self.mariadb {
            let status = rows(conn, "SHOW SESSION STATUS LIKE 'Binlog\\_snapshot\\_%'").await?;
            let find = |name| status.iter().find(|row| text(row, 0).ends_with(name)).map(|row| text(row, 1));
            let (file, offset) = (find("file").unwrap_or_default(), find("position").unwrap_or_default());
            self.mark(&file, &offset, None).map(View::Before)
        } else if self.has_gtids {
            self.executed(conn).await.map(View::Executed)
        } else {
            self.end_of_log(conn).await.map(View::Before)
        }
    }

    pub async fn executed(&self, conn: &mut Conn) -> Result<GtidSet> {
        let sql = if self.mariadb { "SELECT @@GLOBAL.gtid_binlog_pos" } else { "SELECT @@GLOBAL.gtid_executed" };
        value(conn, sql).await?.parse()
    }

    fn mark(&self, file: &str, offset: &str, gtids: Option<GtidSet>) -> Result<Mark> {
        let offset = offset.parse().map_err(|_| Error::undecodable(format_args!("the binlog offset `{offset}`")))?;
        Ok(Mark { server: self.identity.clone(), file: file.into(), offset, gtids })
    }
}

pub async fn rows(conn: &mut Conn, sql: &str) -> Result<Vec<Row>> {
    conn.query(sql).await.map_err(classify)
}

/// The first column of the first row; empty for NULL or no row.
pub async fn value(conn: &mut Conn, sql: &str) -> Result<String> {
    Ok(rows(conn, sql).await?.first().map(|row| text(row, 0)).unwrap_or_default())
}

/// A column of a text result; empty for NULL.
pub fn text(row: &Row, column: usize) -> String {
    match row.as_ref(column) {
        Some(mysql_async::Value::Bytes(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
        _ => String::new(),
    }
}
