//! Whether a slot is some other reader's.
//!
//! The server records no owner of a slot, so a slot counts as unused only where the server shows that it is. From
//! version 14 on it counts the transactions that each slot has decoded, but a crash or a promotion resets the count.
//! Where the count is missing or younger than the slot, the slot must still stand where the record that made it
//! consistent left it.

use super::plugin;
use crate::client::postgres::{Session, column, sql};
use crate::config::postgres::PostgresSettings;
use crate::model::Result;

/// That record lists the running transactions. With none it takes 56 bytes, and more across a page's or a file's
/// header.
const IS_UNMOVED: &str = "SELECT coalesce(confirmed_flush_lsn - restart_lsn IN (56, 80, 96), false) AS unmoved
FROM pg_catalog.pg_replication_slots WHERE slot_name = $1::text::name";

/// `wal_bytes` is reset together with the slots' counts, so it tells how far back they reach.
const STATISTICS: &str = "SELECT total_txns + spill_txns + stream_txns > 0 AS has_decoded,
    coalesce(CASE WHEN NOT pg_catalog.pg_is_in_recovery() THEN (SELECT wal_bytes FROM pg_catalog.pg_stat_wal)
        >= pg_catalog.pg_current_wal_flush_lsn() - restart_lsn END, false) AS is_complete
FROM pg_catalog.pg_stat_replication_slots JOIN pg_catalog.pg_replication_slots USING (slot_name)
WHERE slot_name = $1::text";

/// False where the slot is gone.
pub async fn may_have_been_read(session: &Session, name: &str) -> Result<bool> {
    if session.version >= 140_000
        && let Some(statistics) = session.query(STATISTICS, &[&name]).await?.pop()
    {
        let has_decoded = column(&statistics, "has_decoded")?;
        if has_decoded || column(&statistics, "is_complete")? {
            return Ok(has_decoded);
        }
    }
    let slot = session.query(IS_UNMOVED, &[&name]).await?.pop();
    slot.map_or(Ok(false), |slot| Ok(!column::<bool>(&slot, "unmoved")?))
}

/// Has a new slot decode a transaction, so that it does not pass for unused during its snapshot or on an idle database.
/// The transaction leaves nothing behind and needs no privilege, and the slot stays where it is.
pub async fn mark_as_read(session: &Session, settings: &PostgresSettings) -> Result<()> {
    let write = "SET LOCAL synchronous_commit = local; SELECT pg_catalog.lo_unlink(pg_catalog.lo_create(0))";
    session.execute(write).await?;
    let options: String = plugin::options(settings.plugin, &settings.publication.name, session.version)
        .iter()
        .map(|(name, value)| format!(", {}, {}", sql::literal(name), sql::literal(value)))
        .collect();
    let slot = sql::literal(&settings.slot.name);
    let peek = format!(
        "SET LOCAL statement_timeout = '2s'; SELECT count(*) FROM \
         pg_catalog.pg_logical_slot_peek_binary_changes({slot}, pg_catalog.pg_current_wal_flush_lsn(), 1{options})"
    );
    session.execute(&peek).await
}
