//! Finds the rows of an XA transaction that was prepared before the connector's first position.
//!
//! No snapshot sees such rows, and they lie behind the stream. Looking for them when the commit comes needs no
//! privilege, and leaves no moment in which a transaction could slip past a check.

use bytes::Bytes;

use super::binlog::TransactionEnd;
use super::position::{coordinates, position_lost};
use super::scan::BinlogScanner;
use super::server::binlog_files;
use crate::client::mysql::{Connection, MysqlSession, with_idle_timeout};
use crate::model::Result;

pub struct XaPrepareScan<'a> {
    pub scanner: &'a BinlogScanner,
    pub xid: &'a str,
}

impl XaPrepareScan<'_> {
    /// Searches backwards, a file at a time, from the commit that ends at `offset` in `file`.
    pub async fn prepared_rows(&self, file: &str, offset: u64) -> Result<Bytes> {
        let Self { scanner, xid } = self;
        tracing::info!("looking back in the binlog for the XA transaction {xid}, prepared before the connector began");
        let mut conn = MysqlSession::connect(&scanner.settings).await?;
        let files = with_idle_timeout(scanner.settings.query_timeout, binlog_files(&mut conn)).await?;
        drop(conn);
        for (name, size) in files.into_iter().rev().filter(|(name, _)| coordinates(name, 0) <= coordinates(file, 0)) {
            if let Some(rows) = self.search(&name, if name == file { offset } else { size }).await? {
                return Ok(rows);
            }
        }
        Err(position_lost(format_args!(
            "the XA transaction {xid} commits, but the binlog file with its rows has been purged"
        )))
    }

    /// The rows of the last transaction that was prepared under `xid` before `end`.
    async fn search(&self, file: &str, end: u64) -> Result<Option<Bytes>> {
        let mut scan = self.scanner.open_file(0, file).await?;
        let mut found = None;
        while scan.is_before(coordinates(file, end)) {
            scan.step().await?;
            let assembler = &mut scan.assembler;
            if assembler.has_ended_transaction() {
                let end = assembler.transaction.as_ref().and_then(|transaction| transaction.end.as_ref());
                if matches!(end, Some((TransactionEnd::Prepare(prepared), _)) if prepared == self.xid) {
                    found = Some(assembler.spool.store()?);
                }
                assembler.take_transaction();
            }
        }
        Ok(found)
    }
}
