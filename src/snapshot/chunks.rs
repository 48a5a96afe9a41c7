//! Carries out a backfill's jobs on a connection of its own, beside the stream.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::backfill::{ChunkJob, ChunkQuery, ChunkReply};
use crate::config::snapshot::Watermarks;
use crate::model::{Error, Key, Result};
use crate::source::{Chunk, ChunkRequest, Part, Reader, Source};

type Outcome<S> = Result<(<S as Source>::Reader, ChunkReply<<S as Source>::Position>)>;

pub struct ChunkReader<S: Source> {
    source: Arc<S>,
    watermarks: Option<Watermarks>,
    idle: Option<S::Reader>,
    running: JoinSet<Outcome<S>>,
}

impl<S: Source> ChunkReader<S> {
    pub fn new(source: Arc<S>, watermarks: Option<Watermarks>) -> Self {
        Self { source, watermarks, idle: None, running: JoinSet::new() }
    }

    pub fn start(&mut self, job: ChunkJob) {
        let source = self.source.clone();
        let watermarks = self.watermarks.clone();
        let idle = self.idle.take();
        self.running.spawn(async move {
            if !job.pause.is_zero() {
                tokio::time::sleep(job.pause).await;
            }
            let mut reader = source.reuse_or_open_reader(idle).await?;
            let reply = match job.query {
                ChunkQuery::Describe(table) => {
                    reader.describe(&table).await?.map_or(ChunkReply::Gone, ChunkReply::Described)
                }
                ChunkQuery::Read { request, id, check_unique } => {
                    read(&mut reader, &request, &id, check_unique, watermarks.as_ref()).await?
                }
            };
            Ok((reader, reply))
        });
    }

    /// The outcome of the job that was started; never, if there is none. It may be cancelled.
    pub async fn reply(&mut self) -> Result<ChunkReply<S::Position>> {
        let Some(outcome) = self.running.join_next().await else { return std::future::pending().await };
        let (reader, reply) = outcome.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))?;
        self.idle = Some(reader);
        Ok(reply)
    }

    pub fn disconnect(&mut self) {
        self.idle = None;
    }
}

/// Reads a chunk between its low and high watermarks.
async fn read<R: Reader>(
    reader: &mut R,
    request: &ChunkRequest,
    id: &str,
    check_unique: bool,
    watermarks: Option<&Watermarks>,
) -> Result<ChunkReply<R::Position>> {
    let low = format!("{id}-open");
    let opened = jiff::Timestamp::now();
    if let Some(Watermarks { table, .. }) = watermarks {
        let data = format!(r#"{{"openWindowTimestamp": "{opened}"}}"#);
        reader.insert_signal(table, &low, "snapshot-window-open", &data).await.map_err(unwritable)?;
    }
    let chunk = reader.chunk(request).await?;
    match watermarks {
        Some(Watermarks { table, closes_by_delete: true }) => {
            reader.delete_signal(table, &low).await.map_err(unwritable)?;
        }
        Some(Watermarks { table, .. }) => {
            let closed = jiff::Timestamp::now();
            let data = format!(r#"{{"openWindowTimestamp": "{opened}", "closeWindowTimestamp": "{closed}"}}"#);
            reader
                .insert_signal(table, &format!("{id}-close"), "snapshot-window-close", &data)
                .await
                .map_err(unwritable)?;
        }
        None => {}
    }
    let Some(chunk) = chunk else { return Ok(ChunkReply::Gone) };
    if check_unique {
        ensure_unique(reader, request, &chunk).await?;
    }
    // This also closes a window whose watermark never comes, as when the signal table is not in the publication.
    Ok(ChunkReply::Read(chunk, reader.end_of_log().await?))
}

fn unwritable(fault: Error) -> Error {
    let remedy = "Create the signal table and grant INSERT and DELETE on it, as in sql/, or set read.only=true";
    let fault = fault.during("cannot write a watermark");
    if fault.is_transient() { fault } else { fault.with_remedy(remedy) }
}

/// Rows that share a key would evict each other, and those past a chunk's end would be skipped.
async fn ensure_unique<R: Reader>(reader: &mut R, request: &ChunkRequest, chunk: &Chunk<R::Position>) -> Result<()> {
    let columns: Vec<_> = request.order.iter().filter_map(|name| chunk.table.column_index(name)).collect();
    let keys: Vec<_> = chunk.rows.iter().map(|row| Key::of(row, &columns)).collect();
    let mut repeats = keys.windows(2).any(|pair| pair[0] == pair[1]);
    if let Some(last) = chunk.more_after.clone() {
        let request = ChunkRequest { part: Part::Keys(vec![last]), find_greatest: false, ..request.clone() };
        repeats |= reader.chunk(&request).await?.is_some_and(|same| same.rows.len() > 1);
    }
    if repeats {
        return Err(Error::fatal(
            format!("several rows have the same {}", request.order.join(", ")),
            "Add a primary key, name a unique column as the surrogate-key, or ask for a blocking snapshot",
        ));
    }
    Ok(())
}
