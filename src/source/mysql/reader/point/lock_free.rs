//! Aligns the readers' transactions with the binlog without a lock.
//!
//! If the binlog ends at the same position before and after their transactions begin, and no commit was under way at first,
//! then that position is theirs. MariaDB also tells a transaction's position on a server that never pauses, but has to read
//! the whole file for its GTIDs.

use std::time::Duration;

use futures_util::future::try_join_all;

use super::super::connections::{BEGIN, ControlSession};
use crate::client::mysql::{Connection, RawConnection};
use crate::model::Result;
use crate::source::mysql::position::Mark;

const TRIES: usize = 200;
const BETWEEN_TRIES: Duration = Duration::from_millis(2);

/// The readers' position; `None` if the server never paused. One reader needs a shorter pause than several, so the others
/// are given up half way.
pub async fn align(control: &mut ControlSession, readers: &mut Vec<RawConnection>) -> Result<Option<Mark>> {
    for attempt in 0..TRIES {
        if attempt == TRIES / 2 {
            readers.truncate(1);
            if control.server.mariadb
                && let [reader] = &mut readers[..]
                && let Some(mark) = reported_position(control, reader).await?
            {
                return Ok(Some(mark));
            }
        }
        if let Some(mark) = align_while_idle(control, readers).await? {
            return Ok(Some(mark));
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
    Ok(None)
}

/// One attempt, which succeeds if nothing commits meanwhile.
pub async fn align_while_idle(control: &mut ControlSession, readers: &mut [RawConnection]) -> Result<Option<Mark>> {
    let ControlSession { conn, server, .. } = control;
    // On MariaDB this is the position up to which all has committed.
    let before = if server.mariadb { server.snapshot_position(conn).await? } else { server.end_of_log(conn).await? };
    if !server.mariadb && server.commits_under_way(conn).await? > 0 {
        return Ok(None);
    }
    begin_transactions(readers).await?;
    Ok(Some(server.end_of_log(conn).await?).filter(|after| after.coordinates() == before.coordinates()))
}

/// The position that MariaDB reports for the reader's transaction.
async fn reported_position(control: &mut ControlSession, reader: &mut RawConnection) -> Result<Option<Mark>> {
    let ControlSession { conn, server, .. } = control;
    reader.execute(BEGIN).await?;
    let mark = server.snapshot_position(reader).await?;
    let gtids = server.gtids_before(conn, &mark.file, mark.offset).await?;
    Ok(gtids.is_some().then_some(Mark { gtids, ..mark }))
}

pub async fn begin_transactions(readers: &mut [RawConnection]) -> Result<()> {
    try_join_all(readers.iter_mut().map(|reader| reader.execute(BEGIN))).await.map(drop)
}
