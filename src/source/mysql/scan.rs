//! Reads a stretch of the binlog that is already written, beside the stream or ahead of it.

use std::sync::Arc;
use std::time::Duration;

use super::binlog::{Assembler, LoggedStatement};
use super::catalog::ServerVersion;
use super::dump::{Dump, Request};
use super::position::{Mark, place};
use super::server::Server;
use crate::config::Selection;
use crate::config::mysql::MysqlSettings;
use crate::model::Result;

/// The server names a place as its log's end a moment before it will send up to there.
const WAITS_FOR_SYNC: usize = 100;
const WAIT_FOR_SYNC: Duration = Duration::from_millis(50);

pub struct Scan {
    dump: Dump,
    pub assembler: Assembler,
}

impl Scan {
    /// See [`Dump::open`] for `replica_id`.
    pub async fn open(
        settings: &Arc<MysqlSettings>,
        selection: &Arc<Selection>,
        server: &Server,
        replica_id: u32,
        request: &Request,
    ) -> Result<Self> {
        let version = ServerVersion::parse(&server.version);
        let assembler = Assembler::new(settings, selection.clone(), version, 0);
        Ok(Self { dump: Dump::open(settings, server, replica_id, request).await?, assembler })
    }

    /// The place just after the last event.
    pub fn place(&self) -> (u64, u64) {
        place(&self.assembler.frames.file, self.assembler.frames.offset)
    }

    pub fn is_before(&self, end: (u64, u64)) -> bool {
        self.place() < end || self.assembler.is_inflating()
    }

    /// Takes in one event, and returns its size.
    pub async fn step(&mut self) -> Result<usize> {
        loop {
            if let Some(size) = self.assembler.step(|| self.dump.next())? {
                return Ok(size);
            }
            if self.dump.is_cut_short() {
                self.dump.pass_over(&self.assembler.frames.file, None).await?;
                self.assembler.tear_off();
            } else {
                self.dump.wait().await?;
            }
        }
    }

    /// Adds the statements before `end` that may be DDL, each with the place after its transaction.
    async fn collect_ddl(&mut self, end: (u64, u64), found: &mut Vec<((u64, u64), LoggedStatement)>) -> Result<()> {
        while self.is_before(end) {
            self.step().await?;
            if self.assembler.has_release() {
                let after = self.place();
                let Assembler { spool, frames, .. } = &mut self.assembler;
                while let Some(entry) = spool.next()? {
                    let statement = LoggedStatement::of(entry, frames.version);
                    found.extend(statement.filter(LoggedStatement::may_be_ddl).map(|statement| (after, statement)));
                }
                self.assembler.released();
            }
        }
        Ok(())
    }
}

/// The DDL between two marks of one server, each statement with the place after it.
pub async fn ddl_between(
    settings: &Arc<MysqlSettings>,
    selection: &Arc<Selection>,
    server: &Server,
    from: &Mark,
    to: &Mark,
) -> Result<Vec<((u64, u64), LoggedStatement)>> {
    if from.place() >= to.place() {
        return Ok(Vec::new());
    }
    let (request, read_before) = Request::at(&from.file, from.offset);
    let mut waits = 0;
    loop {
        let mut scan = Scan::open(settings, selection, server, 0, &request).await?;
        scan.assembler.keep_only_statements_after(read_before);
        let mut found = Vec::new();
        match scan.collect_ddl(to.place(), &mut found).await {
            Err(_) if scan.dump.has_run_out() && waits < WAITS_FOR_SYNC => waits += 1,
            outcome => return outcome.map(|()| found),
        }
        tokio::time::sleep(WAIT_FOR_SYNC).await;
    }
}
