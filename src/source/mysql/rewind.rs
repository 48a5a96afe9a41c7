//! Finds the place in the past at which `--from` starts, reading the binlog from there to its end once.

use super::binlog::SchemaValidity;
use super::catalog::Catalog;
use super::dump::{FILE_START, Request};
use super::position::{Mark, place};
use super::resume::files;
use super::scan::Scan;
use super::server::Server;
use super::{BinlogPosition, MysqlSource};
use crate::config::mysql::Publishing;
use crate::config::pipeline::Since;
use crate::model::{Attachments, Error, Result};
use crate::source::{Source, Start};

const SECOND: i64 = 1_000_000;

pub async fn rewind(source: &MysqlSource, since: &Since, until: Option<i64>) -> Result<(BinlogPosition, Attachments)> {
    let Start { position: today, attachments, .. } = source.begin(0).await?;
    let (mut conn, server) = source.connect().await?;
    let files = files(&mut conn).await?;
    drop(conn);
    let file = first_file(source, &server, &files, since).await?;
    let publishing = Publishing { schema_changes: true, ..Publishing::default() };
    let mut schema_validity =
        SchemaValidity::new(Catalog::from_attachments(&attachments, source.selection.clone(), publishing)?);

    let mut scan = open(source, &server, file).await?;
    let (mut start, mut has_started) = ((file.into(), FILE_START.into()), false);
    while scan.is_before(today.after.place()) {
        scan.step().await?;
        let assembler = &mut scan.assembler;
        if let Some(committed) = assembler.transaction.as_ref().map(|transaction| transaction.committed) {
            has_started |= match since {
                Since::Time(time) => committed >= *time,
                Since::Binlog(file, offset) => {
                    place(&assembler.frames.file, assembler.frames.offset) > place(file, *offset)
                }
            };
            if assembler.has_release() {
                if has_started {
                    schema_validity.follow(assembler, until.is_none_or(|until| committed <= until))?;
                }
                assembler.released();
            }
        }
        if !has_started && assembler.transaction.is_none() && !assembler.frames.file.is_empty() {
            start = (assembler.frames.file.clone(), assembler.frames.offset);
        }
    }
    schema_validity.verdict()?;
    let (file, offset) = start;
    Ok((Mark { server: today.after.server, file, offset, gtids: None }.into(), attachments))
}

async fn open(source: &MysqlSource, server: &Server, file: &str) -> Result<Scan> {
    let request = Request::From { file: file.into(), offset: FILE_START };
    Scan::open(&source.settings, &source.selection, server, source.replica_id, &request).await
}

/// The latest file that begins before `since`.
async fn first_file<'a>(
    source: &MysqlSource,
    server: &Server,
    files: &'a [(String, u64)],
    since: &Since,
) -> Result<&'a str> {
    let time = match since {
        Since::Time(time) => *time,
        Since::Binlog(file, offset) => {
            let found = files.iter().find(|(name, size)| name == file && size >= offset);
            return found.map(|(name, _)| name.as_str()).ok_or_else(|| {
                Error::fatal(format!("the server's binlog has no {file}:{offset}"), "Take a file from SHOW BINARY LOGS")
            });
        }
    };
    let mut oldest = 0;
    for (index, (file, _)) in files.iter().enumerate().rev() {
        let mut scan = open(source, server, file).await?;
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
