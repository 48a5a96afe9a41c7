//! Lining readers up with the binlog without a lock.
//!
//! If the log ends at the same place before and after their transactions begin, and no commit was under way at first,
//! then that place is theirs. MariaDB also tells a transaction's place on a server that never pauses, but has to read
//! the whole file for its GTIDs.

use std::time::Duration;

use futures_util::future::try_join_all;

use super::super::connections::ControlSession;
use super::super::{BEGIN, MysqlReader};
use crate::model::Result;
use crate::source::mysql::position::Mark;

const TRIES: usize = 200;
const BETWEEN_TRIES: Duration = Duration::from_millis(2);

/// The readers' place; `None` if the server never paused. One reader needs a shorter pause than several, so the others
/// are given up half way.
pub async fn line_up(control: &mut ControlSession, readers: &mut Vec<MysqlReader>) -> Result<Option<Mark>> {
    for attempt in 0..TRIES {
        if attempt == TRIES / 2 {
            readers.truncate(1);
            if control.server.mariadb
                && let [reader] = &mut readers[..]
                && let Some(mark) = as_told(control, reader).await?
            {
                return Ok(Some(mark));
            }
        }
        if let Some(mark) = in_a_lull(control, readers).await? {
            return Ok(Some(mark));
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
    Ok(None)
}

pub async fn in_a_lull(control: &mut ControlSession, readers: &mut [MysqlReader]) -> Result<Option<Mark>> {
    let ControlSession { conn, server, .. } = control;
    // MariaDB's is the place up to which all has committed.
    let before = if server.mariadb { server.snapshot_place(conn).await? } else { server.end_of_log(conn).await? };
    if !server.mariadb && server.commits_under_way(conn).await? > 0 {
        return Ok(None);
    }
    begin(readers).await?;
    Ok(Some(server.end_of_log(conn).await?).filter(|after| after.coordinates() == before.coordinates()))
}

async fn as_told(control: &mut ControlSession, reader: &mut MysqlReader) -> Result<Option<Mark>> {
    let ControlSession { conn, server, .. } = control;
    reader.raw.execute(BEGIN).await?;
    let place = server.snapshot_place(reader.raw.get().await?).await?;
    let gtids = server.gtids_before(conn, &place.file, place.offset).await?;
    Ok(gtids.is_some().then_some(Mark { gtids, ..place }))
}

pub async fn begin(readers: &mut [MysqlReader]) -> Result<()> {
    try_join_all(readers.iter_mut().map(|reader| reader.raw.execute(BEGIN))).await.map(drop)
}
