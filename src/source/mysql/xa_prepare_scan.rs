//! Finds the rows of an XA transaction that was prepared before the connector's first position.
//!
//! No snapshot sees such rows, and they lie behind the stream. Looking for them when the commit comes needs no
//! privilege, and leaves no moment in which a transaction could slip past a check.

use std::sync::Arc;

use bytes::Bytes;

use super::binlog::Outcome;
use super::dump::{FILE_START, Request};
use super::position::place;
use super::resume::{files, lost};
use super::scan::Scan;
use super::server::Server;
use crate::client::mysql::{Connection, MysqlSession, with_idle_timeout};
use crate::config::Selection;
use crate::config::mysql::MysqlSettings;
use crate::model::Result;

pub struct XaPrepareScan {
    pub settings: Arc<MysqlSettings>,
    pub selection: Arc<Selection>,
    pub server: Server,
}

impl XaPrepareScan {
    /// Searches backwards, a file at a time, from the commit that ends at `offset` in `file`.
    pub async fn prepared_rows(&self, xid: &str, file: &str, offset: u64) -> Result<Bytes> {
        tracing::info!("looking back in the binlog for the XA transaction {xid}, prepared before the connector began");
        let mut conn = MysqlSession::connect(&self.settings).await?;
        let files = with_idle_timeout(self.settings.query_timeout, files(&mut conn)).await?;
        drop(conn);
        for (name, size) in files.into_iter().rev().filter(|(name, _)| place(name, 0) <= place(file, 0)) {
            if let Some(rows) = self.search(xid, &name, if name == file { offset } else { size }).await? {
                return Ok(rows);
            }
        }
        Err(lost(format_args!("the XA transaction {xid} commits, but the binlog file with its rows has been purged")))
    }

    /// The rows of the last transaction that was prepared under `xid` before `end`.
    async fn search(&self, xid: &str, file: &str, end: u64) -> Result<Option<Bytes>> {
        let request = Request::From { file: file.into(), offset: FILE_START };
        let mut scan = Scan::open(&self.settings, &self.selection, &self.server, 0, &request).await?;
        let mut found = None;
        while scan.is_before(place(file, end)) {
            scan.step().await?;
            let assembler = &mut scan.assembler;
            if assembler.has_release() {
                let end = assembler.transaction.as_ref().and_then(|transaction| transaction.end.as_ref());
                if matches!(end, Some((Outcome::Prepare(prepared), _)) if prepared == xid) {
                    found = Some(assembler.spool.store()?);
                }
                assembler.released();
            }
        }
        Ok(found)
    }
}
