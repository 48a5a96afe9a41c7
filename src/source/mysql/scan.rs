//! Reads a stretch of the binlog that is already written, beside the stream or ahead of it.

use std::sync::Arc;
use std::time::Duration;

use super::binlog::{Assembler, LoggedStatement};
use super::catalog::ServerVersion;
use super::dump::{Dump, DumpRequest, FILE_START};
use super::position::{Mark, coordinates};
use super::server::Server;
use crate::config::Selection;
use crate::config::mysql::MysqlSettings;
use crate::model::Result;

/// The server reports a position as its binlog's end a moment before it will send up to there.
const WAITS_FOR_SYNC: usize = 100;
const WAIT_FOR_SYNC: Duration = Duration::from_millis(50);

/// A statement that may be DDL, with the coordinates after its transaction.
pub type LoggedDdl = ((u64, u64), LoggedStatement);

/// Opens scans of one server's binlog.
#[derive(Clone)]
pub struct BinlogScanner {
    pub settings: Arc<MysqlSettings>,
    pub selection: Arc<Selection>,
    pub server: Server,
}

impl BinlogScanner {
    /// See [`Dump::open`] for `replica_id`.
    pub async fn open(&self, replica_id: u32, request: &DumpRequest) -> Result<BinlogScan> {
        let version = ServerVersion::parse(&self.server.version);
        let assembler = Assembler::new(&self.settings, self.selection.clone(), version, 0);
        Ok(BinlogScan { dump: Dump::open(&self.settings, &self.server, replica_id, request).await?, assembler })
    }

    pub async fn open_file(&self, replica_id: u32, file: &str) -> Result<BinlogScan> {
        self.open(replica_id, &DumpRequest::From { file: file.into(), offset: FILE_START }).await
    }

    pub async fn ddl_between(&self, from: &Mark, to: &Mark) -> Result<Vec<LoggedDdl>> {
        if from.coordinates() >= to.coordinates() {
            return Ok(Vec::new());
        }
        let (request, read_before) = DumpRequest::at(&from.file, from.offset);
        let mut waits = 0;
        loop {
            let mut scan = self.open(0, &request).await?;
            scan.assembler.keep_only_statements_after(read_before);
            let mut found = Vec::new();
            match scan.collect_ddl(to.coordinates(), &mut found).await {
                Err(_) if scan.dump.has_ended() && waits < WAITS_FOR_SYNC => waits += 1,
                outcome => return outcome.map(|()| found),
            }
            tokio::time::sleep(WAIT_FOR_SYNC).await;
        }
    }
}

pub struct BinlogScan {
    dump: Dump,
    pub assembler: Assembler,
}

impl BinlogScan {
    /// The coordinates just after the last event.
    pub fn coordinates(&self) -> (u64, u64) {
        coordinates(&self.assembler.frames.file, self.assembler.frames.offset)
    }

    pub fn is_before(&self, end: (u64, u64)) -> bool {
        self.coordinates() < end || self.assembler.is_inflating()
    }

    /// Reads one event, and returns its size.
    pub async fn step(&mut self) -> Result<usize> {
        loop {
            if let Some(size) = self.assembler.step(|| self.dump.next())? {
                return Ok(size);
            }
            if self.dump.is_truncated() {
                self.dump.skip_truncated_file(&self.assembler.frames.file, None).await?;
                self.assembler.note_torn_file();
            } else {
                self.dump.wait().await?;
            }
        }
    }

    /// Adds the statements before `end` that may be DDL.
    async fn collect_ddl(&mut self, end: (u64, u64), found: &mut Vec<LoggedDdl>) -> Result<()> {
        while self.is_before(end) {
            self.step().await?;
            if self.assembler.has_ended_transaction() {
                let after = self.coordinates();
                let Assembler { spool, frames, .. } = &mut self.assembler;
                while let Some(entry) = spool.next()? {
                    let statement = LoggedStatement::of(entry, frames.version);
                    found.extend(statement.filter(LoggedStatement::may_be_ddl).map(|statement| (after, statement)));
                }
                self.assembler.take_transaction();
            }
        }
        Ok(())
    }
}
