//! Finds the binlog position in the past at which `--from` starts, reading the binlog from there to its end once.

use super::binlog::SchemaValidity;
use super::catalog::Catalog;
use super::dump::FILE_START;
use super::position::{Mark, coordinates};
use super::scan::BinlogScanner;
use crate::config::mysql::SchemaChangeSettings;
use crate::config::pipeline::Since;
use crate::model::{Attachments, Error, Result};

const SECOND: i64 = 1_000_000;

pub struct Rewind<'a> {
    pub scanner: BinlogScanner,
    pub replica_id: u32,
    /// The binlog files with their sizes, oldest first.
    pub files: Vec<(String, u64)>,
    pub since: &'a Since,
    pub until: Option<i64>,
}

impl Rewind<'_> {
    /// `attachments` hold the catalog as of `today`. It fails if DDL in between makes that wrong for the range's rows.
    pub async fn find_start(&self, today: Mark, attachments: &Attachments) -> Result<Mark> {
        let file = self.first_file().await?;
        let publishing = SchemaChangeSettings { schema_changes: true, ..SchemaChangeSettings::default() };
        let mut schema_validity =
            SchemaValidity::new(Catalog::from_attachments(attachments, self.scanner.selection.clone(), publishing)?);

        let mut scan = self.scanner.open_file(self.replica_id, file).await?;
        let mut start = (file.into(), FILE_START.into());
        let mut has_started = false;
        while scan.is_before(today.coordinates()) {
            scan.step().await?;
            let assembler = &mut scan.assembler;
            if let Some(committed) = assembler.transaction.as_ref().map(|transaction| transaction.committed) {
                has_started |= match self.since {
                    Since::Time(time) => committed >= *time,
                    Since::Binlog(file, offset) => {
                        coordinates(&assembler.frames.file, assembler.frames.offset) > coordinates(file, *offset)
                    }
                };
                if assembler.has_ended_transaction() {
                    if has_started {
                        schema_validity.follow(assembler, self.until.is_none_or(|until| committed <= until))?;
                    }
                    assembler.take_transaction();
                }
            }
            if !has_started && assembler.transaction.is_none() && !assembler.frames.file.is_empty() {
                start = (assembler.frames.file.clone(), assembler.frames.offset);
            }
        }
        schema_validity.verdict()?;
        let (file, offset) = start;
        Ok(Mark { server: today.server, file, offset, gtids: None })
    }

    /// The latest file that begins before `since`.
    async fn first_file(&self) -> Result<&str> {
        let time = match self.since {
            Since::Time(time) => *time,
            Since::Binlog(file, offset) => {
                let found = self.files.iter().find(|(name, size)| name == file && size >= offset);
                return found.map(|(name, _)| name.as_str()).ok_or_else(|| {
                    Error::fatal(
                        format!("the server's binlog has no {file}:{offset}"),
                        "Take a file from SHOW BINARY LOGS",
                    )
                });
            }
        };
        let mut oldest = 0;
        for (index, (file, _)) in self.files.iter().enumerate().rev() {
            let mut scan = self.scanner.open_file(self.replica_id, file).await?;
            oldest = loop {
                if let Some(created) = scan.assembler.frames.file_created {
                    break i64::from(created) * SECOND;
                }
                scan.step().await?;
            };
            // A file's time is cut to the second, within which the file before it may have had commits too.
            if oldest + if index == 0 { 0 } else { SECOND } <= time {
                return Ok(file);
            }
        }
        let oldest = jiff::Timestamp::from_microsecond(oldest).unwrap_or_default();
        Err(Error::fatal(
            format!("the server's binlog goes back only to {oldest}"),
            "Give that time or a later one to --from",
        ))
    }
}
