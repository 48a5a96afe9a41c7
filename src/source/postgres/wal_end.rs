//! The log's end, as a mark that covers every visible commit and that an idle server's stream reaches.
//!
//! An asynchronous commit is visible before it is flushed, so the mark is where the next record would be inserted.
//! The stream ends at the flushed part, though, and an idle server leaves records that commit nothing (pruning, an
//! open transaction's rows) unflushed for up to 15 seconds. An empty commit ends that wait; it is made only then.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::position::View;
use crate::client::postgres::{Lsn, Session, column};
use crate::model::Result;

/// The snapshot is the statement's, so it is older than the LSNs.
const END: &str = "SELECT pg_catalog.pg_current_snapshot()::text AS view,
    CASE WHEN standby THEN pg_catalog.pg_last_wal_replay_lsn() ELSE pg_catalog.pg_current_wal_insert_lsn() END::text AS inserted,
    CASE WHEN NOT standby THEN pg_catalog.pg_current_wal_flush_lsn()::text END AS flushed,
    pg_catalog.current_setting('wal_block_size')::int8 AS page,
    pg_catalog.pg_size_bytes(pg_catalog.current_setting('wal_segment_size')) AS segment
FROM pg_catalog.pg_is_in_recovery() AS standby";

/// A standby shows a commit a moment before it reports the record as replayed.
const SETTLE_TIME: Duration = Duration::from_millis(5);

struct WalSample {
    view: View,
    inserted: Lsn,
    /// `None` on a standby.
    flushed: Option<Lsn>,
}

/// The last mark, which stays right for as long as no transaction ends but our own empty one.
#[derive(Default)]
pub struct WalEnd(Mutex<Option<LastMark>>);

struct LastMark {
    lsn: Lsn,
    view: View,
    /// The empty transaction that was committed to have it flushed.
    own: Option<u64>,
}

impl WalEnd {
    pub async fn find(&self, session: &Session) -> Result<Lsn> {
        let last = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = sample(session).await?;
        let Some(flushed) = now.flushed else {
            tokio::time::sleep(SETTLE_TIME).await;
            return Ok(sample(session).await?.inserted);
        };
        if let Some(LastMark { lsn: mark, view, own }) = &*last()
            && view.horizon <= now.view.horizon
            && *mark <= now.inserted
            && now.view.adds_nothing_to(view, *own)
        {
            return Ok(*mark);
        }
        let mut own = None;
        if flushed < now.inserted {
            tokio::time::sleep(SETTLE_TIME).await;
            let later = sample(session).await?;
            if later.flushed < Some(now.inserted) && later.view.adds_nothing_to(&now.view, None) {
                own = Some(session.value("SELECT pg_catalog.pg_current_xact_id()").await?);
            }
        }
        *last() = Some(LastMark { lsn: now.inserted, view: now.view, own });
        Ok(now.inserted)
    }
}

async fn sample(session: &Session) -> Result<WalSample> {
    let row = session.query_one(END, &[]).await?;
    let page = column::<i64>(&row, "page")? as u64;
    let segment = column::<i64>(&row, "segment")? as u64;
    Ok(WalSample {
        view: column::<&str>(&row, "view")?.parse()?,
        inserted: before_page_header(column::<&str>(&row, "inserted")?.parse()?, page, segment),
        flushed: column::<Option<&str>>(&row, "flushed")?.map(str::parse).transpose()?,
    })
}

/// After a record that fills its page, the next would go behind the next page's header, where no stream ever ends.
fn before_page_header(Lsn(lsn): Lsn, page: u64, segment: u64) -> Lsn {
    match (lsn.checked_rem(segment), lsn.checked_rem(page)) {
        (Some(header @ 40), _) | (_, Some(header @ 24)) => Lsn(lsn - header),
        _ => Lsn(lsn),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_never_lies_behind_a_bare_page_header() {
        let end = |lsn| before_page_header(Lsn(lsn), 0x2000, 0x100_0000).0;
        assert_eq!([end(0x100_0028), end(0x100_2018), end(0x100_2028)], [0x100_0000, 0x100_2000, 0x100_2028]);
    }
}
