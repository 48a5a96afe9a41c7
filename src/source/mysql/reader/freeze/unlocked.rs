//! Lining readers up with the binlog without a lock.
//!
//! MariaDB tells a transaction's place in the binlog. MySQL does not, but if the log ends at the same place before and
//! after the transactions begin, and no commit was under way at first, then that place is theirs.

use std::time::Duration;

use super::super::{BEGIN, MysqlReader};
use crate::model::Result;
use crate::source::mysql::position::Mark;

const TRIES: usize = 200;
const BETWEEN_TRIES: Duration = Duration::from_millis(2);

/// The readers' place; `None` if the server never paused. One reader needs a shorter pause than several, so the others
/// are given up half way.
pub async fn line_up(control: &mut MysqlReader, readers: &mut Vec<MysqlReader>) -> Result<Option<Mark>> {
    for attempt in 0..TRIES {
        if attempt == TRIES / 2 {
            readers.truncate(1);
        }
        if let Some(mark) = try_once(control, readers).await? {
            return Ok(Some(mark));
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
    Ok(None)
}

pub async fn try_once(control: &mut MysqlReader, readers: &mut [MysqlReader]) -> Result<Option<Mark>> {
    if control.server.mariadb { told(control, readers).await } else { in_a_lull(control, readers).await }
}

pub async fn begin(readers: &mut [MysqlReader]) -> Result<()> {
    futures_util::future::try_join_all(readers.iter_mut().map(|reader| reader.conn.execute(BEGIN))).await.map(drop)
}

async fn told(control: &mut MysqlReader, readers: &mut [MysqlReader]) -> Result<Option<Mark>> {
    let MysqlReader { conn, server, .. } = control;
    begin(readers).await?;
    let mut places = Vec::new();
    for reader in readers {
        places.push(server.snapshot_place(&mut reader.conn).await?);
    }
    places.dedup();
    let [place] = &places[..] else { return Ok(None) };
    Ok(Some(Mark { gtids: Some(server.gtids_before(conn, &place.file, place.offset).await?), ..place.clone() }))
}

async fn in_a_lull(control: &mut MysqlReader, readers: &mut [MysqlReader]) -> Result<Option<Mark>> {
    let MysqlReader { conn, server, .. } = control;
    let before = server.end_of_log(conn).await?;
    if server.commits_under_way(conn).await? > 0 {
        return Ok(None);
    }
    begin(readers).await?;
    Ok(Some(server.end_of_log(conn).await?).filter(|after| after.place() == before.place()))
}
