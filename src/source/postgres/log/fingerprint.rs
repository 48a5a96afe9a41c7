//! Noticing a new key, default, parent or replica identity under decoderbufs and wal2json, whose rows show none of these.
//!
//! One query sums them up for all tables, and its answer holds for every transaction that it saw. In a backlog one
//! answer lasts long. At the log's end the queries are spaced out, and a row waits for the next.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::client::postgres::{Session, column};
use crate::model::Result;
use crate::source::postgres::position::View;

/// Temporary tables come and go too often, and are never in the log.
const FINGERPRINT: &str = "WITH lasting AS MATERIALIZED (SELECT oid, relreplident FROM pg_catalog.pg_class
    WHERE relkind = 'r' AND relpersistence = 'p' AND oid >= 16384)
SELECT pg_catalog.pg_current_snapshot()::text AS view, concat(
    (SELECT sum(oid::int8) FROM lasting WHERE relreplident = 'f'),
    ' ', (SELECT sum(i.xmin::text::int8 + indexrelid::int8) FROM pg_catalog.pg_index i
        WHERE indisunique AND indrelid IN (SELECT oid FROM lasting)),
    ' ', (SELECT sum(xmin::text::int8 + inhrelid::int8) FROM pg_catalog.pg_inherits WHERE inhrelid IN (SELECT oid FROM lasting)),
    ' ', (SELECT sum(d.oid::int8) FROM pg_catalog.pg_attrdef d WHERE adrelid IN (SELECT oid FROM lasting))) AS sums";

const LEAST_GAP: Duration = Duration::from_millis(20);
/// The gap is also so many times as long as the query took, up to the longest.
const GAP_FACTOR: u32 = 10;
const LONGEST_GAP: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Fingerprint {
    /// The sums, the transactions that they hold for, and when they may be asked for again.
    last: Option<(String, View, Instant)>,
    /// The transaction that they were last asked for, which may have been invisible.
    asked_in: u64,
}

impl Fingerprint {
    #[inline]
    pub fn covers(&self, xid: u64) -> bool {
        self.asked_in == xid || self.last.as_ref().is_some_and(|(_, view, _)| view.sees(xid))
    }

    /// Says whether anything has changed since the last call.
    pub async fn renew(&mut self, session: &Session, xid: u64) -> Result<bool> {
        if let Some((_, _, due)) = self.last {
            sleep_until(due).await;
        }
        let began = Instant::now();
        let row = session.query_one(FINGERPRINT, &[]).await?;
        let due = began + (began.elapsed() * GAP_FACTOR).clamp(LEAST_GAP, LONGEST_GAP);
        let sums: String = column(&row, "sums")?;
        let is_changed = self.last.as_ref().is_some_and(|(earlier, ..)| *earlier != sums);
        self.last = Some((sums, column::<&str>(&row, "view")?.parse()?, due));
        self.asked_in = xid;
        Ok(is_changed)
    }
}
